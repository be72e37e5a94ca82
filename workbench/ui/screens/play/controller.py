"""What the play screen's controllers share. Each controller has one group of keys and the state that they need."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import ClassVar

from textual.binding import Binding

from workbench.ui.screens.play.base import PlayBase


class Controller:
    TITLE: ClassVar[str]
    """The heading of its keys in the help."""
    BINDINGS: ClassVar[list[Binding]]
    """As in a widget, the action `reset(1)` calls `action_reset(1)`."""

    def __init__(self, screen: PlayBase) -> None:
        self.screen, self.player, self.view = screen, screen.player, screen.view

    def replays_first(self, then: Callable[[], object]) -> bool:
        """True for an imported rollout, which has no environment. `then` is called once its replay is on show."""
        recording = self.screen.recording
        if recording is None or recording.session.origin != "import":
            return False
        from workbench.ui.screens.play.imported import replay_then

        replay_then(self.screen, recording.session, then)
        return True


def key(keys: str, action: str, name: str, tooltip: str, show: bool = False) -> Binding:
    return Binding(keys, action, name, show=show, id=f"play.{name.lower().replace(' ', '_')}", tooltip=tooltip)


def delegated(controllers: Mapping[str, type[Controller]]) -> Iterator[Binding]:
    """The controllers' keys, as keys of a screen that holds each controller in the attribute of that name."""
    for name, controller in controllers.items():
        group = Binding.Group(controller.TITLE)
        for binding in controller.BINDINGS:
            yield replace(binding, action=f"delegate({name!r}, {binding.action!r})", group=group)
