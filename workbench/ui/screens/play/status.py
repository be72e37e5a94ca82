"""The row above the action line: what is running, or else what an action would do."""

from __future__ import annotations

import time

from textual.content import Content
from textual.widget import Widget

from workbench.ui import display
from workbench.ui.widgets.rows import left_and_right

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_TICK = 0.1
# Escape also leaves the action line, and may be pressed for that right after Enter.
_CANCELLABLE_AFTER = 0.5


class StatusLine(Widget):
    DEFAULT_CSS = "StatusLine { height: 1; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self) -> None:
        super().__init__()
        self._idle = Content()
        self._activity: str | None = None
        self._progress = ""
        self._since = 0.0
        self._typing = False

    def on_mount(self) -> None:
        self._ticks = self.set_interval(_TICK, self.refresh, pause=True)

    def set_idle(self, content: Content) -> None:
        self._idle = content
        self.refresh()

    def set_typing(self, typing: bool) -> None:
        self._typing = typing
        self.refresh()

    @property
    def cancellable(self) -> bool:
        return self._activity is not None and time.monotonic() - self._since >= _CANCELLABLE_AFTER

    def work(self, activity: str | None) -> None:
        """Work shows from the first tick on, so that a quick step does not flash."""
        self._activity, self._progress, self._since = activity, "", time.monotonic()
        if activity is None:
            self._ticks.pause()
            self.refresh()
        else:
            self._ticks.resume()

    def report(self, progress: str) -> None:
        """Say how the work is going, from the next tick on. May be called from any thread."""
        self._progress = progress

    def render(self) -> Content:
        elapsed = time.monotonic() - self._since
        if self._activity is None or elapsed < _TICK:
            escape_hint = display.hint("`esc` for letter keys" if self._typing else "")
            fits = self._idle.cell_length + escape_hint.cell_length + 2 <= self.size.width
            return left_and_right(self._idle, escape_hint, self.size.width) if fits else self._idle
        return Content.assemble(
            display.line(f"{_SPINNER[int(elapsed / _TICK) % len(_SPINNER)]} {self._activity}", display.ACCENT, 120),
            display.hint(f" {elapsed:.1f} s" + (" · `esc` cancels" if self.cancellable else "")),
            display.line(f" · {self._progress}" if self._progress else ""),
        )
