"""One value of the state in full: a table, a text, a diff or JSON."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterator

from textual.binding import Binding
from textual.widget import Widget

from workbench.model.pointer import MISSING
from workbench.model.values import Json, same
from workbench.ui import display
from workbench.ui.background import in_thread
from workbench.ui.widgets.document import Block, Document, advice, text_blocks
from workbench.ui.widgets.json_lines import json_lines
from workbench.ui.widgets.sheet import Sheet
from workbench.ui.widgets.state_nodes import is_table
from workbench.ui.widgets.table import TableView

_DIFF_STYLES = {"+": display.GOOD, "-": display.BAD, "@": display.PRIMARY, "\\": display.MUTED}
_JSON_WIDTH = 70


class ValueScreen(Sheet):
    BINDINGS = [
        Binding(
            "d", "toggle_diff", "Diff or content", id="value.diff", tooltip="Switch between the diff and the value."
        ),
        Binding("Y", "copy_all", "Copy all", id="value.copy", tooltip="Copy the whole value."),
    ]

    def __init__(self, path: str, step: int, before: Json, after: Json) -> None:
        super().__init__(f"{path} after step {step}")
        self._path, self._before, self._after = path, before, after
        self._changed = self._as_diff = not is_table(after) and not same(before, after)
        self._view = TableView(before, after) if is_table(after) else Document(empty="Comparing…")

    def body(self) -> Iterator[Widget]:
        yield self._view

    def on_mount(self) -> None:
        self._fill()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "toggle_diff" or self._changed

    def action_toggle_diff(self) -> None:
        self._as_diff = not self._as_diff
        self._fill()

    def action_copy_all(self) -> None:
        self._view.copy(_text(self._after))

    def _fill(self) -> None:
        if self._as_diff:
            # difflib can take seconds on a large file.
            self.run_worker(self._compare(), exclusive=True)
        elif isinstance(self._view, Document):
            nothing = advice("(absent)" if self._after is MISSING else "(empty)")
            self._view.set_blocks(
                text_blocks(text, [self._path]) if (text := _text(self._after)) else [nothing], cursor=0
            )

    async def _compare(self) -> None:
        blocks = await in_thread(lambda: diff_blocks(_text(self._before), _text(self._after)))
        if self._as_diff and isinstance(self._view, Document):
            values = f"{display.value(self._before).plain} → {display.value(self._after).plain}"
            self._view.set_blocks(blocks or [Block(values)], cursor=0)


def _text(value: Json) -> str:
    if value is MISSING:
        return ""
    return value if isinstance(value, str) else "\n".join(text for text, _ in json_lines(value, _JSON_WIDTH))


def diff_blocks(before: str, after: str) -> list[Block]:
    """A unified diff, without its file names."""
    old, new = (text.removesuffix("\n").split("\n") if text else [] for text in (before, after))
    if before and after and before.endswith("\n") != after.endswith("\n"):
        (new if before.endswith("\n") else old)[-1] += "\n\\ No newline at the end"
    lines = itertools.islice(difflib.unified_diff(old, new, lineterm=""), 2, None)
    runs = itertools.groupby(lines, key=lambda line: line[0])
    return [Block("\n".join(run), _DIFF_STYLES.get(sign, "")) for sign, run in runs]
