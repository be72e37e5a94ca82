"""Wrapped text of any size, as blocks that may each stand for something."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from rich.cells import cell_len
from textual.content import Content

from workbench.ui import display
from workbench.ui.widgets import code
from workbench.ui.widgets.rows import Rows, left_and_right
from workbench.ui.widgets.wrapping import wrap

if TYPE_CHECKING:
    from workbench.model.step import StepError

_LONG_LINE = re.compile(r"[^\n]{240}(?=[^\n])")
_LONGEST_WRAPPED_SQL = 10_000


@dataclass(eq=False)
class Block:
    """A `str` body is untrusted text of any length. With `right`, or without `wraps`, a block is a single row."""

    body: str | Content = ""
    style: str = ""
    indent: int = 0
    item: object = None
    """What keys act on while the cursor is in this block."""
    right: Content | None = None
    wraps: bool = True
    _width: int = field(default=0, init=False)
    _rows: Sequence[str | Content] = field(default=(), init=False)

    def rows(self, width: int) -> Sequence[str | Content]:
        if width != self._width:
            self._width, self._rows = width, self._lay_out(width - self.indent)
        return self._rows

    def _lay_out(self, width: int) -> Sequence[str | Content]:
        body = self.body
        if self.right is not None or not self.wraps:
            left = display.line(body, self.style) if isinstance(body, str) else body
            return [left_and_right(left, self.right or Content(), width)]
        if isinstance(body, str):
            return wrap(display.printable(body), width)
        pieces = wrap(body.plain, width)
        return [body] if len(pieces) == 1 else body.divide(list(itertools.accumulate(map(len, pieces[:-1]))))

    def row(self, index: int, width: int) -> Content:
        row = self.rows(width)[index]
        return (display.plain(row, self.style) if isinstance(row, str) else row).rstrip().pad_left(self.indent)

    @property
    def text(self) -> str:
        body = self.body if isinstance(self.body, str) else self.body.plain
        return f"{body}  {self.right.plain}" if self.right else body


@dataclass(eq=False)
class Code(Block):
    """Lines that keep their layout: the document scrolls sideways. Only a line of extreme length is broken."""

    language: str = code.TEXT

    @cached_property
    def _text(self) -> str:
        if not isinstance(self.body, str):
            return self.body.plain
        return _LONG_LINE.sub("\\g<0>\n", display.printable(self.body).removesuffix("\n"))

    @cached_property
    def _lines(self) -> list[str]:
        return self._text.split("\n")

    @cached_property
    def _coloured(self) -> list[Content]:
        """Made when a row is first drawn: a long session holds much code that is never in view."""
        return code.coloured(self._text, self.language) if isinstance(self.body, str) else [self.body]

    @cached_property
    def width(self) -> int:
        return self.indent + max(map(cell_len, self._lines))

    def rows(self, width: int) -> Sequence[str | Content]:
        return self._lines

    def row(self, index: int, width: int) -> Content:
        return self._coloured[index].rstrip().pad_left(self.indent)


def text_blocks(text: str, paths: Iterable[object] = (), indent: int = 0, item: object = None) -> Iterator[Block]:
    """Text that may be or hold code. `paths` are values that may name its file."""
    for part, language in code.parts(text, paths):
        if language == "sql" and len(part) < _LONGEST_WRAPPED_SQL:
            # A statement is often one long line, and its layout means nothing.
            yield Block(Content("\n").join(code.coloured(display.printable(part), language)), "", indent, item)
        else:
            yield Code(part, "", indent, item, language=language) if language else Block(part, "", indent, item)


def heading(text: str, right: Content | None = None) -> Block:
    return Block(display.line(text, f"bold {display.PRIMARY}"), right=right)


def advice(text: str, indent: int = 0, item: object = None) -> Block:
    return Block(display.hint(text), indent=indent, item=item)


def error_blocks(error: StepError, indent: int = 0, item: object = None) -> list[Block]:
    """An error's message, the author's line and the traceback."""
    blocks = [Block(error.message, display.badge_style(error.kind), indent, item or error.source)]
    if error.source:
        blocks.append(Block(f"at {error.source}", "bold", indent, item or error.source))
    if error.traceback:
        blocks.append(Code(error.traceback, "", indent, item or error.source, language="pytb"))
    return blocks


def _widest(blocks: Iterable[Block]) -> int:
    return max((block.width for block in blocks if isinstance(block, Code)), default=0)


class Document(Rows):
    cursor_needs_focus = True

    def __init__(
        self, blocks: Iterable[Block] = (), *, empty: str = "", id: str | None = None, classes: str | None = None
    ) -> None:
        super().__init__(empty=empty, id=id, classes=classes)
        self.blocks = list(blocks)
        self._code_width = _widest(self.blocks)
        self._starts = [0]
        self._laid_out_for = 0

    def set_blocks(self, blocks: Iterable[Block], cursor: int | None = None) -> None:
        self.blocks = list(blocks)
        self._laid_out_for, self._code_width = 0, _widest(self.blocks)
        self.rows_changed(cursor)

    @property
    def full_width(self) -> int:
        return self._code_width

    @property
    def starts(self) -> list[int]:
        """The first row of each block, and then the count of rows. A pane that has no size yet has no rows."""
        width = self.row_width
        if width != self._laid_out_for:
            heights = (len(block.rows(width)) if width > 1 else 0 for block in self.blocks)
            self._laid_out_for, self._starts = width, [0, *itertools.accumulate(heights)]
        return self._starts

    @property
    def row_count(self) -> int:
        return self.starts[-1]

    @property
    def item(self) -> object:
        """What the block under the cursor stands for."""
        return self.blocks[self.block_at(self.cursor)].item if self.cursor < self.row_count else None

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks)

    def block_at(self, row: int) -> int:
        return bisect.bisect_right(self.starts, row) - 1

    def row(self, index: int, width: int) -> Content:
        position = self.block_at(index)
        return self.blocks[position].row(index - self.starts[position], self.row_width)

    def copy_text(self, index: int) -> str:
        return self.blocks[self.block_at(index)].text

    def show_from(self, position: int) -> None:
        """Show as much as fits of that block and those after it, starting with its first row."""
        row = self.starts[position]
        self.rows_changed(row)
        self.scroll_to_row(min(row, self.max_scroll_y))

    def action_move(self, distance: int) -> None:
        # After the wheel has moved the view, go on from what is in it.
        top = self.scroll_offset.y
        self.cursor = max(top, min(self.cursor, top + self.scrollable_content_region.height - 1))
        super().action_move(distance)
