"""A framed screen over another, which Escape closes."""

from __future__ import annotations

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget

from workbench.ui import display
from workbench.ui.keybar import KeyBar


class Sheet(ModalScreen[None]):
    DEFAULT_CSS = """
    Sheet { background: transparent; }
    Sheet > .sheet {
        margin-top: 1;
        height: 1fr;
        border: round $primary;
        border-title-style: bold;
        background: $background;
    }
    """
    BINDINGS = [Binding("escape", "back", "Back", id="sheet.back", tooltip="Go back to the play screen.")]

    def __init__(self, title: str) -> None:
        super().__init__()
        self._heading = title

    def body(self) -> Iterable[Widget]:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        frame = Vertical(*self.body(), classes="sheet")
        frame.border_title = display.line(self._heading)
        yield frame
        yield KeyBar()

    def action_back(self) -> None:
        if self.is_active:
            self.dismiss()
