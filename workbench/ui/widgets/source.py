"""A traced function: its source, the lines that ran, and the values that they saw."""

from __future__ import annotations

import functools
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

from textual.content import Content
from textual.highlight import highlight

from workbench.model.description import Source
from workbench.model.trace import Note, Series
from workbench.play import trace_view
from workbench.play.trace_view import Choices, TracedFunction, TracedLine
from workbench.ui import display
from workbench.ui.widgets.document import Block
from workbench.ui.widgets.passes import note_text, table_rows

_FEW_ROWS, _MOST_ROWS = 5, 9
_VALUE_STYLE = f"italic {display.ACCENT}"


@dataclass(frozen=True)
class Place:
    """What a block of a trace stands for. Equal places are the same spot, whichever pass is shown."""

    source: Source
    part: str = "line"
    """Or `heading`, `call`, `result`, or `table` with the loop's heading."""
    run: int | None = None
    """In a table: the position of the row's run."""
    notes: tuple[Note, ...] = field(default=(), compare=False)
    series: Series | None = field(default=None, compare=False)
    """The passes or calls to step among."""
    calls: Series | None = field(default=None, compare=False)
    """For a call, and for the heading of the function that it leads to."""


class Listing:
    def __init__(self, choices: Choices, width: int, is_tall: bool) -> None:
        self._choices, self._width, self._is_tall = choices, width, is_tall

    def blocks(self, function: TracedFunction) -> Iterator[Block]:
        source, calls = function.source, function.series
        own = calls if calls.count > 1 else None
        name = display.line(source.function, f"bold {display.PRIMARY}")
        title = display.joined(
            name, display.line(function.place, display.MUTED), self._at(own) if own else None, separator="  "
        )
        yield Block(title, item=Place(source, "heading", series=own, calls=calls))
        digits = len(str(function.lines[-1].number))
        margin = digits + 3
        yield from self._table(calls, source, margin)
        loops = function.loops
        coloured = _highlighted("\n".join(line.text for line in function.lines))
        for line, text in zip(function.lines, coloured, strict=False):
            at = Source(source.file, line.number, source.function)
            around = [loop for loop in loops if loop.line <= line.number <= loop.last_line and loop.count > 1]
            place = Place(at, notes=line.notes, series=around[-1] if around else own)
            indent = min(self._width // 3, margin + len(text.plain) - len(text.plain.lstrip()))
            yield from self._line(line, text, digits, indent, place)
            for series in line.series:
                if series.function is not None:
                    item = Place(
                        at, f"call {series.label}", series=series if series.count > 1 else place.series, calls=series
                    )
                    yield Block(self._call(series), indent=indent, item=item, wraps=False)
            for loop in reversed(loops):
                if loop.last_line == line.number:
                    yield from self._table(loop, Source(source.file, loop.line, source.function), margin)
        result = Place(source, "result", notes=tuple(filter(None, [function.run.returned])), series=own)
        if function.raised is not None:
            yield Block(f"raised {function.raised}", f"bold {display.BAD}", margin, result)
        elif function.returned is not None:
            yield Block(f"returned {function.returned}", "bold", margin, result)

    def _line(self, line: TracedLine, text: Content, digits: int, indent: int, place: Place) -> Iterator[Block]:
        shown = Content.assemble(
            (f"{line.number:>{digits}} ", display.MUTED),
            ("▶ ", display.GOOD) if line.ran else ("▷ " if line.ran_elsewhere else "  ", display.MUTED),
            text if line.ran else display.plain(text.plain, display.MUTED),
        )
        passes = [self._at(series) for series in line.series if series.function is None]
        told = {str(note): note for note in line.notes if not any(_is_call(note, each) for each in line.series)}
        told.pop(line.text.strip(), None)  # `total = 0` needs no note.
        notes = [note_text(note, text, _VALUE_STYLE) for text, note in told.items()]
        for beside in ([*passes, *notes], passes, []):
            values = display.joined(*beside)
            if not beside or shown.cell_length + values.cell_length + 4 <= self._width:
                break
        yield Block(Content.assemble(shown, ("  ◂ " if values else "", display.MUTED), values), item=place)
        rows: list[Content] = []
        for note in [*passes, *notes][len(beside) :]:
            if rows and indent + rows[-1].cell_length + note.cell_length + 3 <= self._width:
                rows[-1] = display.joined(rows[-1], note)
            else:
                rows.append(Content.assemble(("↳ ", display.MUTED), note))
        # A value that is cut short anyway is not worth a second row.
        yield from (Block(row, indent=indent, item=place, wraps=not row.plain.endswith("…")) for row in rows)

    def _at(self, series: Series) -> Content:
        """Such as `pass 2 of 3`."""
        if series.count < 2 or not series.runs:
            return display.line(trace_view.summary(series), display.WARN)
        run = series.runs[trace_view.position(series, self._choices)]
        return display.line(f"{series.noun} {run.number:,} of {series.count:,}", f"bold {display.WARN}")

    def _call(self, series: Series) -> Content:
        name = display.line(f"⤷ {series.label}", display.PRIMARY)
        if not series.runs:
            return display.joined(name, self._at(series))
        run = series.runs[trace_view.position(series, self._choices)]
        result = f"raised {run.raised}" if run.raised else f"→ {run.returned.text}" if run.returned else ""
        many = self._at(series) if series.count > 1 else None
        return display.joined(name, many, display.line(result, _VALUE_STYLE), separator=" ")

    def _table(self, series: Series, source: Source, indent: int) -> Iterator[Block]:
        if series.count < 2 or not series.runs:
            return
        part = f"table {series.label}"
        title = Content.assemble(
            ("╭ ", display.PRIMARY),
            display.line(trace_view.summary(series), "bold"),
            display.line(f"  {series.label}", display.MUTED),
        )
        yield Block(title, indent=indent, item=Place(source, part, series=series), wraps=False)
        chosen = trace_view.position(series, self._choices)
        height = _MOST_ROWS if self._is_tall and trace_view.is_telling(series) else _FEW_ROWS
        for row, at in table_rows(series, chosen, self._width - indent, height):
            run = None if at is None else series.runs[at]
            notes = (*run.notes, *filter(None, [run.returned])) if run else ()
            yield Block(row, indent=indent, item=Place(source, part, at, notes, series), wraps=False)


def _is_call(note: Note, calls: Series) -> bool:
    """Whether the note only repeats what the row of the call says."""
    returned = calls.runs[0].returned if calls.count == 1 and calls.runs else None
    is_named = note.label.partition("(")[0].rpartition(".")[2] == calls.label
    return bool(note.sign and is_named and returned and returned.text == note.text)


@functools.lru_cache(maxsize=2 * trace_view.MOST_FUNCTIONS)
def _highlighted(source: str) -> list[Content]:
    code = textwrap.dedent(display.printable(source))
    # The highlighter drops blank lines at either end.
    return highlight(f"#\n{code}\n#", language="python").split("\n", allow_blank=True)[1:]
