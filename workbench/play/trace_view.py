"""A trace as it is read: source with the values of one chosen pass of each loop, and tables of the passes."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from workbench.model.description import Source
from workbench.model.trace import DIFFERS, ENDED, RAISED, Note, Run, Series, Trace

MOST_FUNCTIONS = 60

Choices = Mapping[int, int]
"""By a series' `id`: the position of the run to show, where that is not its focus."""


@dataclass(frozen=True)
class TracedLine:
    number: int
    text: str
    ran: bool
    ran_elsewhere: bool
    """In another pass or call."""
    notes: tuple[Note, ...]
    series: tuple[Series, ...]
    """The loops that begin here, and the calls made here."""

    @property
    def values(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(str, self.notes)))


@dataclass(frozen=True)
class TracedFunction:
    """One call."""

    source: Source
    lines: tuple[TracedLine, ...]
    series: Series
    run: Run

    @property
    def returned(self) -> str | None:
        return self.run.returned.text if self.run.returned else None

    @property
    def raised(self) -> str | None:
        return self.run.raised

    @property
    def place(self) -> str:
        """An installed file's path would fill the line."""
        return (
            f"…/{'/'.join(str(self.source).split('/')[-2:])}" if self.source.file.startswith("/") else str(self.source)
        )

    @property
    def loops(self) -> list[Series]:
        return [series for line in self.lines for series in line.series if series.function is None]


def position(series: Series, choices: Choices) -> int:
    return choices.get(id(series), series.focus)


def functions(trace: Trace, choices: Choices) -> Iterator[TracedFunction]:
    """Each function is followed by those that it called in the chosen passes."""
    waiting = list(reversed(trace.calls))
    while waiting:
        series = waiting.pop()
        if not series.runs or series.function is None:
            continue
        code, call = trace.code[series.function], series.runs[position(series, choices)]
        runs = list(_with_passes(call, choices))
        inner = [each for run in runs for each in run.inner]
        ran = {number for run in runs for number in run.lines}
        lines = tuple(
            TracedLine(
                number,
                text,
                number in ran,
                number in code.ran and number not in ran,
                tuple(note for run in reversed(runs) for note in run.notes if note.line == number),
                tuple(each for each in inner if each.line == number),
            )
            for number, text in enumerate(code.text, code.source.line)
        )
        yield TracedFunction(code.source, lines, series, call)
        waiting += sorted((each for each in inner if each.function is not None), key=lambda each: each.line)[::-1]


def _with_passes(run: Run, choices: Choices) -> Iterator[Run]:
    yield run
    for series in run.inner:
        if series.function is None and series.runs:
            yield from _with_passes(series.runs[position(series, choices)], choices)


def is_telling(series: Series) -> bool:
    """Some pass is always the largest, so that alone is no reason to look."""
    return bool(series.runs) and series.runs[series.focus].remark in (RAISED, ENDED, DIFFERS)


def deciding(trace: Trace) -> Series | None:
    """The passes or calls to look at first: the term's own before its helpers', and the nearest to the result."""
    shown = list(itertools.islice(functions(trace, {}), MOST_FUNCTIONS))
    # In a trace of a whole step, another function's loop may have nothing to do with the reward.
    for function in shown[:1] if trace.whole_step else shown:
        made = [series for line in function.lines for series in line.series]
        for series in [*sorted(made, key=lambda each: (-each.last_line, -each.line)), function.series]:
            if is_telling(series):
                return series
    return None


def summary(series: Series) -> str:
    left_out = series.count - len(series.runs)
    return series.counted(series.count) + (f", {left_out:,} left out" if left_out else "")


def rows_near(series: Series, chosen: int, most: int) -> list[int]:
    """The positions of the runs to list: the chosen one, those that stand out, and then its neighbours."""
    notable = [at for at, run in enumerate(series.runs) if run.remark][: most // 3]
    near = sorted(range(max(0, chosen - most), min(len(series.runs), chosen + most)), key=lambda at: abs(at - chosen))
    return sorted(list(dict.fromkeys((chosen, series.focus, *notable, *near)))[:most]) if series.runs else []


@dataclass(frozen=True)
class Column:
    heading: str
    cells: tuple[Note | None, ...]
    importance: int


def columns(series: Series, positions: list[int]) -> list[Column]:
    """One for each expression. A pass that did not reach it has no cell."""
    rows = [dict(_cells(series.runs[at])) for at in positions]
    keys: list[tuple[str, int, str, str]] = []
    for row in rows:  # In the order of evaluation, though no row may have them all.
        after = 0
        for key in row:
            if key not in keys:
                keys.insert(after, key)
            after = keys.index(key) + 1
    found: dict[tuple[object, ...], Column] = {}
    for key in keys:
        helper, _, label, sign = key
        cells = tuple(row.get(key) for row in rows)
        varies = len({cell and cell.text for cell in cells}) > 1
        is_flag = {cell.text for cell in cells if cell} == {"True", "False"}
        decides = is_flag or len({cell.truth for cell in cells if cell}) > 1
        importance = 9 if key == keys[0] else 4 * decides + 2 * varies + (sign not in ("=", "→"))
        heading = label if sign in ("", "=", "→") else f"{label} {sign}"
        if varies or not helper:
            found.setdefault((heading, *(cell and cell.text for cell in cells)), Column(heading, cells, importance))
    return list(found.values())


def _cells(run: Run) -> Iterator[tuple[tuple[str, int, str, str], Note]]:
    for note in (*run.notes, *filter(None, [run.returned])):
        yield ("", 0 if note is run.returned else note.line, note.label, note.sign), note
    for series in run.inner:
        if series.function is None:
            yield ("", series.line, series.label, ""), Note(series.line, series.label, "", series.counted(series.count))
        elif series.count == 1 and series.runs:
            comparisons = (note for note in series.runs[0].notes if not note.sign)
            yield from (((series.label, note.line, note.label, ""), note) for note in comparisons)
