"""What the play screen asks of the widget behind one of its tabs."""

from __future__ import annotations

from textual.content import Content
from textual.widget import Widget

from workbench.model.session import Recording


class Pane(Widget):
    def show(self, recording: Recording, index: int) -> None:
        """Show that step. This is called only while the pane is in view."""
        raise NotImplementedError

    def is_listed(self, recording: Recording | None) -> bool:
        """Whether the tab's name is shown. Its number key opens it either way."""
        return True

    def mark(self, recording: Recording, index: int) -> Content:
        """A symbol after the tab's name, for when the pane holds something that the user should look at."""
        return Content()

    @property
    def focus_target(self) -> Widget:
        return self
