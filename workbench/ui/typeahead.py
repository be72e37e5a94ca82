"""Keeping keys in order across a change of focus or screen.

Textual sends a key to whatever has the focus when it arrives, but runs the key's binding later. So in a quick burst,
the letters after a key that opens a dialog would reach the screen below it, and act as commands there.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import deque

from textual import events
from textual.app import App
from textual.message_pump import MessagePump
from textual.screen import Screen
from textual.widget import Widget

_WAITED_FOR = ("play.", "line.form")
"""The ids of the bindings that later keys wait for."""
_POLL_SECONDS = 0.005
_PATIENCE_SECONDS = 1.0
"""How long a new screen may take to focus something."""
_LONGEST_HANDLER_SECONDS = 5.0


async def _drained(node: MessagePump) -> None:
    """Wait until it has handled what is in its queue now."""
    reached = asyncio.Event()
    deadline = time.monotonic() + _LONGEST_HANDLER_SECONDS
    if node.call_later(reached.set):
        # The key may remove the node, and its queue with it.
        while node.is_running and not reached.is_set() and time.monotonic() < deadline:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(reached.wait(), 4 * _POLL_SECONDS)


class OrderedKeysApp(App[None]):
    """A screen sets `opening` while it prepares a dialog. Keys typed ahead never answer a question."""

    _held: deque[events.Key | events.Paste] | None = None

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, (events.Key, events.Paste)) or event.is_forwarded:
            await super().on_event(event)
        elif self._held is None or self._interrupts(event):
            waits = self._held is None and self._waits_for(event)
            await self._pass_on(event, waits)
            if waits:
                self._held = deque()
                self.run_worker(self._release(self._held, self.screen, self.focused), group="keys")
        else:
            self._held.append(event)

    async def _pass_on(self, event: events.Event, waits: bool) -> None:
        if waits and self.screen.is_modal and self.focused is not None:
            await _drained(self.focused)  # A priority binding, such as Send, would overtake the last letters.
        await super().on_event(event)

    def _interrupts(self, event: events.Event) -> bool:
        """Quitting never waits, and Escape can cancel an environment that is slow to open."""
        key = event.key if isinstance(event, events.Key) else ""
        return key == "ctrl+q" or (key == "escape" and getattr(self.screen, "opening", False))

    def _waits_for(self, event: events.Event) -> bool:
        if not isinstance(event, events.Key):
            return False
        if self.focused is not None and self.focused.check_consume_key(event.key, event.character):
            return False
        active = self.screen.active_bindings.get(event.key)
        if active is None:
            return event.is_printable  # The play screen takes it to the action line.
        # In a dialog's text field, letters would overtake the arrow or the Tab before them.
        in_field = self.screen.is_modal and self.focused is not None and self.focused.check_consume_key("a", "a")
        return in_field or (active.binding.id or "").startswith(_WAITED_FOR)

    async def _release(
        self, held: deque[events.Key | events.Paste], screen: Screen[object], focused: Widget | None
    ) -> None:
        from workbench.ui.screens.dialog import ConfirmDialog

        try:
            await self._settle(screen, focused)
            while held and not isinstance(self.screen, ConfirmDialog):
                event, screen, focused = held.popleft(), self.screen, self.focused
                waits = self._waits_for(event)
                await self._pass_on(event, waits)
                if waits:
                    await self._settle(screen, focused)
        finally:
            self._held = None

    async def _settle(self, screen: Screen[object], focused: Widget | None) -> None:
        """Wait until the key has bubbled up and been acted on, and whatever it opened can take keys."""
        # `focus` takes effect through the app's queue, hence the app twice.
        for node in (*(focused or screen).ancestors_with_self, self):
            await _drained(node)
        while getattr(screen, "opening", 0) and self.screen is screen:
            await asyncio.sleep(_POLL_SECONDS)
        while self.screen is not screen and self.screen.is_running and not self.screen.is_mounted:
            await asyncio.sleep(_POLL_SECONDS)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.screen is not screen and self.focused is None and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
