"""The text box of the action line."""

from __future__ import annotations

from collections.abc import Callable

from textual import events
from textual.widgets import Input


class Entry(Input):
    """An Input that acts on keys in the order they were pressed, and loses nothing that is pasted.

    Textual inserts characters at once but runs bindings only after the key has bubbled up to the app. In a burst, as
    from a slow link or a script, the next action's first letters would land on the line before Enter had cleared it.
    """

    def __init__(self, submit: Callable[[str], None], fold: Callable[[str], None], move: Callable[[str], bool]) -> None:
        """`fold` is given the line as it would be with pasted text that cannot be shown on one row.

        `move` is offered each key that is pressed on an empty line, and says whether it took it.
        """
        super().__init__(placeholder="Type an action", compact=True, select_on_focus=False)
        self._submit, self._fold, self._move = submit, fold, move

    async def on_key(self, event: events.Key) -> None:
        if not self.value and self._move(event.key):
            event.prevent_default().stop()
            return
        active = None if event.is_printable else self.screen.active_bindings.get(event.key)
        if active is None or active.node not in (self, self.parent):
            return
        if await self.app.run_action(active.binding.action, active.node):
            event.prevent_default().stop()

    async def action_submit(self) -> None:
        self._submit(self.value)

    def on_paste(self, event: events.Paste) -> None:
        text = event.text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n")
        if not text.isprintable():
            # Input would keep the first line and drop the rest.
            event.prevent_default().stop()
            start, end = sorted(self.selection)
            self._fold(self.value[:start] + text + self.value[end:])
