"""An environment's README, with just enough of Markdown to read well. Textual's widget is slow to load."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from textual.content import Content

from workbench.drivers.workspace import EnvironmentEntry, Workspace
from workbench.model.errors import WorkbenchError
from workbench.model.text import read_text
from workbench.ui import display
from workbench.ui.panes.document import Block, Document, advice, heading

_LONGEST = 20_000
_WIDEST_COLUMN = 32
_FENCE = re.compile(r"^```.*\n?", re.MULTILINE)
_SOFT_BREAK = re.compile(r"(?<=\S)\n *(?![-*|#]\s|##|\||\d+\. |\s|$)")


class ReadmePane(Document):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace

    def show(self, entry: EnvironmentEntry | None) -> None:
        self.display = entry is not None
        if entry is None:
            return
        place = f"{entry.name} (bundled)" if entry.bundled else self._workspace.shorten(entry.folder)
        self.border_title = display.line(place)
        try:
            blocks = list(_blocks(read_text(entry.folder / "README.md")))
        except WorkbenchError:
            blocks = [Block(entry.summary), Block(), advice("`enter` plays it. A README.md in its folder shows here.")]
        self.set_blocks(blocks, cursor=0)


def _blocks(text: str) -> Iterator[Block]:
    for position, part in enumerate(_FENCE.split(text[:_LONGEST])):
        if position % 2:
            yield Block(part.rstrip("\n"), display.MUTED, indent=2)
            continue
        lines = _SOFT_BREAK.sub(" ", part).splitlines()
        for is_table, group in itertools.groupby(lines, lambda line: line.startswith("|")):
            run = list(group)
            yield from _table(run) if is_table else map(_paragraph, run)


def _paragraph(text: str) -> Block:
    return heading(text.lstrip("# ")) if text.startswith("#") else Block(_inline(text))


def _inline(text: str) -> Content:
    pieces = enumerate(text.replace("**", "").split("`"))
    return Content().join(display.plain(piece, display.ACCENT if position % 2 else "") for position, piece in pieces)


def _table(lines: list[str]) -> Iterator[Block]:
    rows = [[_inline(cell.strip()) for cell in line.strip("| ").split("|")] for line in lines if line.strip("|-: ")]
    by_column = itertools.zip_longest(*rows, fillvalue=Content())
    widths = [min(_WIDEST_COLUMN, max(cell.cell_length for cell in column)) for column in by_column]
    for position, row in enumerate(rows):
        padded = (_filling(cell, widths[: at + 1]) for at, cell in enumerate(row))
        line = Content("  ").join(padded).rstrip()
        yield Block(line if position else line.stylize(display.MUTED), indent=2)


def _filling(cell: Content, widths: list[int]) -> Content:
    """Padded to the end of the last of these columns. After a cell that is too wide, that is on the next row."""
    if cell.cell_length <= widths[-1]:
        return cell.pad_right(widths[-1] - cell.cell_length)
    return cell + "\n" + " " * (sum(widths) + 2 * (len(widths) - 1))
