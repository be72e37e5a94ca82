"""A database table or a data frame, with the rows and cells that a step changed marked."""

from __future__ import annotations

import itertools

from textual.content import Content

from workbench.model.pointer import MISSING
from workbench.model.values import ATTRIBUTES, Json, entries, is_cut, is_leaf, same, unescape_key
from workbench.ui import display
from workbench.ui.widgets.json_lines import to_json
from workbench.ui.widgets.rows import ItemRows
from workbench.ui.widgets.state_nodes import is_table
from workbench.ui.widgets.state_tree import MARK_STYLES

_WIDEST_COLUMN = 40
_ROWS_MEASURED = 300


class TableView(ItemRows[str]):
    """Rows that the step removed come last."""

    has_header = True
    DEFAULT_CSS = "TableView { overflow-x: auto; }"

    def __init__(self, before: Json, table: Json) -> None:
        super().__init__(empty="The table has no rows.")
        self._before = before if is_table(before) else {}
        self._table = table
        self._columns: list[str] = table["$table"]
        self.items = [key for key, _ in entries(table)] + [key for key, _ in entries(self._before) if key not in table]
        self._key_width = max(map(len, self.items), default=1)
        sample = [
            self._cells(key) for key in itertools.chain(self.items[:_ROWS_MEASURED], self.items[-_ROWS_MEASURED:])
        ]
        self._widths = [
            max([display.line(name).cell_length, *(_cell(row.get(name)).cell_length for row in sample)])
            for name in self._columns
        ]

    def on_mount(self) -> None:
        self.cursor = next((row for row, key in enumerate(self.items) if self._mark(key) != " "), 0)

    def _cells(self, key: str) -> dict[str, Json]:
        cells: dict[str, Json] = self._table[key] if key in self._table else self._before[key]
        return cells

    def _mark(self, key: str) -> str:
        if key not in self._table or key not in self._before:
            return "+" if key in self._table else "-"
        return " " if same(self._table[key], self._before[key]) else "~"

    @property
    def full_width(self) -> int:
        return self._key_width + 2 + sum(width + 2 for width in self._widths)

    def _line(self, lead: Content, cells: list[Content]) -> Content:
        fitted = (
            cell.truncate(width, ellipsis=True, pad=True) for cell, width in zip(cells, self._widths, strict=True)
        )
        return Content("  ").join([lead, *fitted])

    def row(self, index: int, width: int) -> Content:
        key = self.items[index]
        mark, row, old = self._mark(key), self._cells(key), self._before.get(key, {})
        style = MARK_STYLES.get(mark, "")
        lead = display.line(f"{mark} {key:>{self._key_width}}", style or display.MUTED)
        if is_leaf(row) or key == ATTRIBUTES:
            return Content.assemble(
                lead, "  ", display.value(row, style=display.WARN if is_cut(row) else display.MUTED)
            )
        cells = []
        for name in self._columns:
            changed = mark in "+-" or not same(row.get(name), old.get(name, MISSING))
            cells.append(_cell(row.get(name)).stylize(f"bold {style}" if changed else ""))
        return self._line(lead, cells)

    def copy_text(self, index: int) -> str:
        return to_json(self._cells(self.items[index]))

    def header(self) -> Content:
        names = [display.line(unescape_key(name), f"bold {display.PRIMARY}") for name in self._columns]
        return self._line(Content(" " * (self._key_width + 2)), names)


def _cell(value: Json) -> Content:
    if value is None:
        return display.plain("NULL", f"italic {display.MUTED}")
    # Text is quoted, because '7' and 7, or 'a' and 'a ', are the very differences that one looks for here.
    return display.value(value, _WIDEST_COLUMN)
