"""What the home screen's pages share: a framed list, and a frame of detail about its current row."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual.widget import Widget

if TYPE_CHECKING:
    from workbench.targets.workspace import Workspace


class Page(Widget):
    DEFAULT_CSS = """
    Page {
        height: 1fr;
        & > Rows {
            border: round $foreground 25%;
            border-title-color: $foreground-muted; border-subtitle-color: $foreground-muted;
            &:focus { border: round $primary; border-title-color: $text-primary; border-title-style: bold; }
        }
    }
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace

    def enter(self) -> None:
        """The page has come into view, and what it lists may have changed: take the focus and read it again."""
        raise NotImplementedError
