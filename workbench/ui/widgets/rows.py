"""A scrolling list that draws only the rows in view, so that its length costs nothing."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from rich.segment import Segment
from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from workbench.model.text import counted, encodable
from workbench.ui import display

T = TypeVar("T")

_GUTTER = 1
_SIDEWAYS = 8


class Rows(ScrollView, can_focus=True):
    """Subclasses give `row_count` and `row`, and call `rows_changed` when either would answer differently."""

    COMPONENT_CLASSES = {"rows--cursor"}
    DEFAULT_CSS = """
    Rows {
        height: 1fr;
        overflow-x: hidden;
        overflow-y: scroll;
        scrollbar-size: 1 1;
        scrollbar-background: $background;
        scrollbar-color: $foreground 20%;
        background: $background;
        & > .rows--cursor { background: $foreground 8%; }
        &:focus > .rows--cursor { background: $primary 30%; }
    }
    """
    BINDINGS = [
        Binding("down,j", "move(1)", "Down", show=False, id="rows.down", tooltip="Go to the next row."),
        Binding("up,k", "move(-1)", "Up", show=False, id="rows.up", tooltip="Go to the row above."),
        Binding("pagedown", "page(1)", "Page down", show=False, id="rows.page_down", tooltip="Go down a page."),
        Binding("pageup", "page(-1)", "Page up", show=False, id="rows.page_up", tooltip="Go up a page."),
        Binding("home,g", "first", "First row", show=False, id="rows.first", tooltip="Go to the first row."),
        Binding("end,G", "last", "Last row", show=False, id="rows.last", tooltip="Go to the last row."),
        Binding("left,h", "sideways(-1)", "Left", show=False, id="rows.left", tooltip="Scroll left, or fold."),
        Binding("right,l", "sideways(1)", "Right", show=False, id="rows.right", tooltip="Scroll right, or unfold."),
        Binding("enter", "choose", "Open", show=False, id="rows.choose", tooltip="Open what the cursor is on."),
        Binding("y", "copy", "Copy", show=False, id="rows.copy", tooltip="Copy what the cursor is on."),
    ]

    cursor_needs_focus = False
    """Whether the cursor is hidden while the focus is elsewhere, as suits running text."""
    has_header = False
    """Whether `header` gives a first line that stays in place."""

    @dataclass
    class _RowMessage(Message):
        rows: Rows
        index: int

        @property
        def control(self) -> Rows:
            return self.rows

    class Highlighted(_RowMessage):
        """The user moved the cursor."""

    class Chosen(_RowMessage):
        """The user pressed Enter on a row, or clicked it twice."""

    class Overrun(_RowMessage):
        """The user tried to move past either end. `index` is the row that is not there."""

    def __init__(self, *, empty: str = "", id: str | None = None, classes: str | None = None) -> None:
        """`empty` is shown while there are no rows, with keys between backticks."""
        super().__init__(id=id, classes=classes)
        self.empty = empty
        self.cursor = 0
        self._painting_width = 0

    @property
    def row_count(self) -> int:
        raise NotImplementedError

    def row(self, index: int, width: int) -> Content:
        """One line, from `display`. What is wider than `width` is cut, unless `full_width` makes room."""
        raise NotImplementedError

    def header(self) -> Content:
        return Content()

    @property
    def full_width(self) -> int:
        """The width of the widest row, for a list that scrolls sideways."""
        return 0

    @property
    def row_width(self) -> int:
        return self._painting_width or max(1, self.scrollable_content_region.width - _GUTTER)

    def copy_text(self, index: int) -> str:
        return self.row(index, max(self.row_width, self.full_width)).plain.strip()

    def rows_changed(self, cursor: int | None = None) -> None:
        """Redraw, and put the cursor there if a row is given. Posts no message."""
        count = self.row_count
        self.virtual_size = Size(self.full_width + _GUTTER, count + self.has_header)
        self.cursor = max(0, min(self.cursor if cursor is None else cursor, count - 1))
        if cursor is not None:
            self.reveal(self.cursor)
        elif self.scroll_y > self.max_scroll_y:
            self.scroll_to_row(self.max_scroll_y)
        self.refresh()

    def move_to(self, index: int) -> None:
        """Move the cursor as the user would."""
        before = self.cursor
        self.rows_changed(index)
        if self.cursor != before:
            self.post_message(self.Highlighted(self, self.cursor))

    def reveal(self, index: int) -> None:
        height, top = self.scrollable_content_region.height - self.has_header, self.scroll_offset.y
        if height > 0:
            self.scroll_to_row(min(index, max(top, index - height + 1)))

    def scroll_to_row(self, top: int) -> None:
        self.scroll_to(y=top, animate=False, force=True, immediate=True)

    def on_resize(self) -> None:
        self.rows_changed(self.cursor)

    def render_lines(self, crop: Region) -> list[Strip]:
        """Textual takes as long to work out the width as to draw a row, so it is asked once for them all."""
        self._painting_width = self.row_width
        try:
            return super().render_lines(crop)
        finally:
            self._painting_width = 0

    def render_line(self, y: int) -> Strip:
        y -= self.has_header
        width, index = self.row_width, self.scroll_offset.y + y
        style, marked = self.visual_style, False
        if y < 0:
            content = self.header().truncate(max(width, self.full_width)) if self.row_count else Content()
        elif index < self.row_count:
            room = max(width, self.full_width)
            content = self.row(index, room).truncate(room, ellipsis=True)
            marked = index == self.cursor and (self.has_focus or not self.cursor_needs_focus)
        elif not self.row_count and y < len(advice := _advice(self.empty, width)):
            content = advice[y]
        else:
            return Strip.blank(width + _GUTTER, style.rich_style)
        if marked:
            style = self.get_visual_style("rows--cursor")
        gutter = display.plain("▌", display.PRIMARY if self.has_focus else display.MUTED) if marked else Content(" ")
        left = self.scroll_offset.x
        segments: Iterable[Segment] = content.render_segments(style)
        if self.full_width > width:
            runs_on = content.cell_length > left + width
            shown = Strip(segments).crop(left, left + width - runs_on)
            segments = [*shown, *display.plain("→" * runs_on, display.ACCENT).render_segments(style)]
        return Strip([*gutter.render_segments(style), *segments]).adjust_cell_length(width + _GUTTER, style.rich_style)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is None or offset.y < self.has_header:
            return
        if (index := self.scroll_offset.y + offset.y - self.has_header) < self.row_count:
            self.move_to(index)
            if event.chain == 2:
                self.action_choose()

    def action_move(self, distance: int) -> None:
        if not 0 <= self.cursor + distance < self.row_count:
            self.post_message(self.Overrun(self, self.cursor + distance))
        self.move_to(self.cursor + distance)

    def action_page(self, direction: int) -> None:
        self.move_to(self.cursor + direction * max(1, self.scrollable_content_region.height - 1))

    def action_first(self) -> None:
        self.move_to(0)

    def action_last(self) -> None:
        self.move_to(self.row_count - 1)

    def action_sideways(self, direction: int) -> None:
        self.scroll_to(x=self.scroll_x + direction * _SIDEWAYS, animate=False, force=True)

    def action_choose(self) -> None:
        if self.row_count:
            self.post_message(self.Chosen(self, self.cursor))

    def action_copy(self) -> None:
        if self.row_count:
            self.copy(self.copy_text(self.cursor))

    def copy(self, text: str) -> None:
        # A lone surrogate cannot be encoded for the clipboard.
        self.app.copy_to_clipboard(encodable(text))
        self.notify(f"Copied {counted(len(text), 'character')}.", timeout=2)


class ItemRows(Rows, Generic[T]):
    """One row for each item of a list."""

    def __init__(self, *, empty: str = "", id: str | None = None) -> None:
        super().__init__(empty=empty, id=id)
        self.items: list[T] = []

    @property
    def row_count(self) -> int:
        return len(self.items)

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.cursor < len(self.items) else None


@functools.lru_cache(maxsize=16)
def _advice(text: str, width: int) -> list[Content]:
    return display.hint(text).wrap(width)


def left_and_right(left: Content, right: Content, width: int) -> Content:
    """A row with one part at each end. The right one, usually a number, is never the one that is cut."""
    if not right:
        return left
    room = width - right.cell_length - 1
    return (
        Content.assemble(left.truncate(room, ellipsis=True, pad=True), " ", right)
        if room > 0
        else right.truncate(width, ellipsis=True)
    )
