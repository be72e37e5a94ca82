"""A term of the reward, traced: the state that it read, and its code with the values that it met."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

from workbench.model.cancellation import Cancelled
from workbench.model.errors import NeedsPermission, WorkbenchError
from workbench.model.session import Recording
from workbench.model.text import clip, counted
from workbench.model.trace import Series
from workbench.model.values import show_number
from workbench.play import trace_view, why
from workbench.play.scratch import Explanation
from workbench.play.trace_view import TracedFunction
from workbench.reports.blocks import RAN, RAN_ELSEWHERE, Block, Code, CodeLine, Paragraph, Section, Table

_MOST_ROWS = 20
_MOST_READS = 20
_WIDEST_CELL = 44
_THE_REST = "which `sessions show --why --json` lists"


class TermTrace:
    """One term, traced on one step if that can be done."""

    def __init__(self, recording: Recording, account: why.Account, step: int | None) -> None:
        self.recording, self.account, self.step = recording, account, step or account.main_step
        self.explanation: Explanation | None = None
        self.reads: list[why.Read] = []
        self.notes: list[str] = []

    def trace(self, run: Callable[[int, str], Explanation]) -> None:
        if self.step is None:
            return
        try:
            self.explanation = explanation = run(self.step, self.account.key)
        except Cancelled:
            raise
        except NeedsPermission as needed:
            self.notes = [f"Not traced: {needed.question.message} {needed.question.hint}"]
            return
        except WorkbenchError as error:
            self.notes = [f"Not traced: {error}"]
            return
        self.reads = why.reads(self.recording, self.step, explanation.trace)
        self.notes = why.caveats(self.recording, explanation.trace, self.reads)
        if explanation.difference:
            self.notes.insert(
                0, f"This is a trace of another run: it differs from the record at {explanation.difference}"
            )

    def to_json(self) -> dict[str, Any]:
        account, trace = self.account, self.explanation and self.explanation.trace
        return {
            "name": account.key,
            "total": account.total,
            "steps": [
                {"step": index, "status": term.status, "score": term.score, "contribution": term.contribution}
                | {"reason": term.reason}
                for index, term in account.scored
            ],
            "traced_step": self.step if trace else None,
            "reads": list(map(asdict, self.reads)) if trace and trace.calls else None,
            "trace": trace and {name: trace.to_json()[name] for name in ("code", "calls")},
            "notes": self.notes,
        }

    def sections(self) -> list[Section]:
        """None for a term that was never scored."""
        if self.step is None:
            return []
        term = dict(self.account.scored)[self.step]
        title = f"{term.key} on step {self.step}: score {show_number(term.score)}{term.reason and f', {term.reason}'}"
        return [Section(title, [*map(Paragraph, self.notes), *self._reads(), *self._calls()])]

    def _reads(self) -> Iterator[Block]:
        rows = [
            (
                read.path,
                clip(read.text, _WIDEST_CELL),
                f"step {read.written}: {clip(read.action, 60)}" if read.written else "the reset",
            )
            for read in self.reads[:_MOST_READS]
        ]
        if rows:
            yield Table(("state that it read", "value", "last written by"), rows, names=(0, 1))
        if more := len(self.reads[_MOST_READS:]):
            yield Paragraph(f"and {more:,} more, {_THE_REST}", is_muted=True)

    def _calls(self) -> Iterator[Block]:
        functions = iter(self.explanation.functions if self.explanation else ())
        shown = []
        for function in itertools.islice(functions, trace_view.MOST_FUNCTIONS):
            if (call := (function.source, function.series.runs)) not in shown:
                shown.append(call)
                yield _code(function)
                for series in (function.series, *function.loops):
                    if series.count > 1 and series.runs:
                        yield from _passes(series)
        if more := sum(1 for _ in functions):
            yield Paragraph(f"and {counted(more, 'more call')}, {_THE_REST}", is_muted=True)


def totals(accounts: list[why.Account]) -> Table:
    rows = [(each.key, show_number(each.total, signed=True), each.story) for each in accounts]
    return Table(("term", "total", "steps"), rows, names=(0,))


def _at(series: Series) -> str:
    if series.count < 2 or not series.runs:
        return trace_view.summary(series)
    return f"{series.noun} {series.runs[series.focus].number:,} of {series.count:,}"


def _code(function: TracedFunction) -> Code:
    title = f"{function.source.function}  {function.place}" + f"  {_at(function.series)}" * (function.series.count > 1)
    code = textwrap.dedent("\n".join(line.text for line in function.lines)).split("\n")
    lines = []
    for line, text in zip(function.lines, code, strict=False):
        loops = (_at(series) for series in line.series if series.function is None)
        lost = (f"{each.label}: {_at(each)}" for each in line.series if each.function is not None and not each.runs)
        mark = RAN if line.ran else RAN_ELSEWHERE if line.ran_elsewhere else " "
        lines.append(CodeLine(line.number, text, mark, " · ".join((*loops, *line.values, *lost))))
    returned = f"returned {function.returned}" if function.returned else ""
    return Code(title, lines, f"raised {function.raised}" if function.raised else returned)


def _passes(series: Series) -> Iterator[Block]:
    positions = trace_view.rows_near(series, series.focus, _MOST_ROWS)
    columns = trace_view.columns(series, positions)
    listed = f"; {len(positions)} are listed" if len(positions) < len(series.runs) else ""
    yield Paragraph(f"{series.label}: {trace_view.summary(series)}{listed}")
    rows = [
        (
            f"{series.runs[at].number:,}",
            *(cell.cut(_WIDEST_CELL) if (cell := column.cells[row]) else "·" for column in columns),
            series.runs[at].remark,
        )
        for row, at in enumerate(positions)
    ]
    header = (series.noun, *(clip(column.heading, _WIDEST_CELL) for column in columns), "")
    yield Table(header, rows, names=tuple(range(1, len(columns) + 1)))
