"""The watched paths, and what the selected step changed."""

from __future__ import annotations

from collections.abc import Sequence

from textual.content import Content

from workbench.model import pointer
from workbench.model.diff import Change
from workbench.model.session import Recording
from workbench.model.text import counted
from workbench.model.values import Json, same
from workbench.ui import display
from workbench.ui.widgets.rows import ItemRows
from workbench.ui.widgets.state_tree import MARK_STYLES

_MARKS = {"add": "+", "remove": "-", "replace": "~", "reorder": "~"}


class ChangeList(ItemRows[Change]):
    """A watch is listed as a change from its value before the step to its value after."""

    cursor_needs_focus = True

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._watched = 0

    def show(self, recording: Recording, index: int, watches: Sequence[str]) -> None:
        states = [recording.state_at(at) for at in (max(0, index - 1), index)] if watches else []
        watched = [Change("replace", path, *(pointer.lookup(state, path) for state in states)) for path in watches]
        self._watched, self.items = len(watched), [*watched, *recording.steps[index].changes]
        self.empty = "Nothing." if index else "This is the state after the reset."
        self.styles.height = max(1, len(self.items)) + self.styles.gutter.height
        self.can_focus = bool(self.items)
        self.rows_changed()

    @property
    def change(self) -> Change | None:
        return self.items[self.cursor] if self.items else None

    def row(self, index: int, width: int) -> Content:
        change = self.items[index]
        mark = _MARKS[change.op]
        sign = display.plain("◆", display.ACCENT) if index < self._watched else display.plain(mark, MARK_STYLES[mark])
        path = change.path[1:]
        room = max(width // 3, width - 4 - _values(change, width // 2).cell_length)
        name = display.line(path if len(path) <= room else "…" + path[1 - room :], display.PRIMARY)
        return Content.assemble(sign, " ", name, "  ", _values(change, max(8, width - 4 - name.cell_length)))


def _values(change: Change, room: int) -> Content:
    if change.op == "reorder":
        return display.plain("keys reordered", display.MUTED)
    if change.op == "remove":
        return display.value(change.before, room, display.MUTED)
    if change.op == "add" or same(change.before, change.after):
        return display.value(change.after, room)
    if _is_long(change.before, room) and _is_long(change.after, room):
        lines = change.after.count("\n", 0, -1) + 1
        return display.hint(f"{counted(lines, 'line')}, `Enter`: diff")
    half = max(4, (room - 3) // 2)
    before = display.value(change.before, max(half, room - 3 - display.value(change.after, room).cell_length))
    after = display.value(change.after, max(half, room - 3 - before.cell_length), "bold")
    return Content.assemble(before.stylize(display.MUTED), (" → ", display.MUTED), after)


def _is_long(value: Json, room: int) -> bool:
    return isinstance(value, str) and (len(value) > room or "\n" in value)
