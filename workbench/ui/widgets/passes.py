"""The table of a loop's passes, or of a function's calls."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len
from textual.content import Content

from workbench.model.trace import Note, Series
from workbench.play import trace_view
from workbench.play.trace_view import Column
from workbench.ui import display

_HEADING, _VALUE, _COMPARISON = 12, 18, 34
"""The least room for each, unless it is shorter."""
_WIDEST = 60
_GAP = 2
_MORE = 5
"""The room for the count of columns that do not fit."""


def note_text(note: Note, text: str, style: str = "") -> Content:
    """The outcome of a condition is coloured."""
    shown = display.line(text, style)
    if note.truth is None or not text.endswith(word := str(note.truth)):
        return shown
    return shown.stylize(display.GOOD if note.truth else display.BAD, len(shown) - len(word))


def table_rows(series: Series, chosen: int, width: int, height: int) -> Iterator[tuple[Content, int | None]]:
    """Each row, with the position of its run."""
    positions = trace_view.rows_near(series, chosen, height)
    runs = [series.runs[at] for at in positions]
    first = max(len(series.noun), len(f"{series.count:,}") + 2)
    remarks = max(len(run.remark) and len(run.remark) + _GAP for run in runs)
    columns = trace_view.columns(series, positions)
    if len(fitted := _fit(columns, width - first - remarks - 2)) < len(columns):
        fitted = _fit(columns, width - first - max(remarks, _MORE) - 2)
    more = f"+{len(columns) - len(fitted)}" * (len(fitted) < len(columns))

    def row(number: Content, cells: list[Content], remark: str = "") -> Content:
        padded = (cell.truncate(room, ellipsis=True, pad=True) for cell, (_, room) in zip(cells, fitted, strict=True))
        parts = (number.pad_left(first - number.cell_length), *padded, display.line(remark, f"bold {display.WARN}"))
        return Content.assemble(("│ ", display.PRIMARY), Content(" " * _GAP).join(parts))

    def gap(count: int) -> Iterator[tuple[Content, None]]:
        if count:
            yield Content.assemble(("│ ", display.PRIMARY), (f"{'⋮':>{first}}  {count:,} more", display.MUTED)), None

    bold = f"bold {display.MUTED}"
    yield row(display.line(series.noun, bold), [display.line(column.heading, bold) for column, _ in fitted], more), None
    before = 0
    for index, (at, run) in enumerate(zip(positions, runs, strict=True)):
        yield from gap(run.number - before - 1)
        before, style = run.number, "bold" if at == chosen else ""
        number = display.line(f"▸ {run.number:,}", f"bold {display.ACCENT}") if style else Content(f"{run.number:,}")
        yield row(number, [_cell(column.cells[index], room, style) for column, room in fitted], run.remark), at
    yield from gap(series.count - before)


def _cell(note: Note | None, room: int, style: str) -> Content:
    return note_text(note, note.cut(room), style) if note else display.plain("·", display.MUTED)


def _fit(columns: list[Column], room: int) -> list[tuple[Column, int]]:
    """The most important columns that fit, with their widths."""
    values = [min(_WIDEST, max(cell_len(cell.text) for cell in column.cells if cell)) for column in columns]
    headings = [min(_WIDEST, cell_len(column.heading)) for column in columns]
    widths: dict[int, int] = {}
    for at in sorted(range(len(columns)), key=lambda at: -columns[at].importance):
        compares = any(cell and cell.truth is not None for cell in columns[at].cells)
        least = max(min(values[at], _COMPARISON if compares else _VALUE), min(headings[at], _HEADING))
        if least + _GAP <= room:
            widths[at], room = least, room - least - _GAP
    for wanted in (headings, values):
        while room > 0 and (short := [at for at in widths if widths[at] < wanted[at]]):
            widths[min(short, key=widths.__getitem__)] += 1
            room -= 1
    return [(columns[at], widths[at]) for at in sorted(widths)]
