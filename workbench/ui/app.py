"""The app: wiring only. What the first frame does not need is imported on use."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING
from weakref import WeakSet

from textual.binding import Binding
from textual.notifications import SeverityLevel

from workbench.model.text import clip, encodable, visible
from workbench.ui.settings import load_settings, save_setting
from workbench.ui.typeahead import OrderedKeysApp

if TYPE_CHECKING:
    from textual.await_complete import AwaitComplete
    from textual.command import Provider

    from workbench.agents.policies import AgentPlan
    from workbench.play.player import Player
    from workbench.store.sessions import Store
    from workbench.targets.workspace import Workspace

_LONGEST_NOTICE = 600
# The light theme's own are too pale to read on a selected row.
_LIGHT_TEXT = {
    "text-accent": "#7a3e00",
    "text-warning": "#6b4a00",
    "text-success": "#14592b",
    "foreground-muted": "#4d4d4d",
}


def _key_commands() -> type[Provider]:
    from workbench.ui.help import KeyCommands

    return KeyCommands


class WorkbenchApp(OrderedKeysApp):
    TITLE = "workbench"
    BINDING_GROUP_TITLE = "Everywhere"
    COMMANDS = {_key_commands}
    CSS = """
    Toast { margin-top: 0; padding: 0 1; width: 64; max-width: 90%; }
    ToastRack { margin-bottom: 3; }
    CommandPalette > Vertical { width: 90; max-width: 100%; margin-top: 1; }
    """
    BINDINGS = [
        Binding("f1", "help", "Help", id="app.help", priority=True, tooltip="List the keys. ? does too, outside text."),
        Binding("question_mark", "help", "Help", show=False),
        Binding(
            "ctrl+p",
            "command_palette",
            "Commands",
            show=False,
            id="app.palette",
            priority=True,
            tooltip="Search everything that can be done here.",
        ),
        Binding("ctrl+t", "change_theme", "Theme", show=False, id="app.theme", tooltip="Choose the colours."),
        Binding("ctrl+q", "quit", "Quit", id="app.quit", priority=True, tooltip="Leave. Every step is already stored."),
    ]

    def __init__(self, workspace: Workspace, player: Player | None = None, plan: AgentPlan | None = None) -> None:
        """`plan` names the model that the user can let play."""
        super().__init__()
        self._plan = plan
        self.workspace = workspace
        self.animation_level = "none"
        self._first_player = player
        self._players: WeakSet[Player] = WeakSet()
        light = self.available_themes["textual-light"]
        self.register_theme(replace(light, variables=light.variables | _LIGHT_TEXT))
        if isinstance(theme := load_settings().get("theme"), str) and theme in self.available_themes:
            self.theme = theme

    @cached_property
    def store(self) -> Store:
        from workbench.store.sessions import Store

        return Store(self.workspace.database)

    def on_mount(self) -> None:
        self.watch(self, "theme", lambda theme: save_setting("theme", theme), init=False)
        if self._first_player is not None:
            self.play(self._first_player)
        else:
            self._go_home()

    def _go_home(self) -> None:
        from workbench.ui.screens.home.screen import HomeScreen

        self.push_screen(HomeScreen(self.workspace))

    def play(self, player: Player) -> None:
        """Open the play screen over the current one."""
        from workbench.ui.screens.play.screen import PlayScreen

        self._players.add(player)
        # Started by `play`, the app has no home screen yet to go back to.
        self.push_screen(
            PlayScreen(player, self._plan), lambda _: self._go_home() if player is self._first_player else None
        )

    def pop_screen(self) -> AwaitComplete:
        """Textual removes a screen's widgets before it stops its work, which would crash on looking for them."""
        self.workers.cancel_node(self.screen)
        return super().pop_screen()

    def close_resources(self) -> None:
        """End whatever is still running, however the app ended."""
        for player in list(self._players):
            player.close()
        if "store" in vars(self):
            self.store.close()

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Never markup, whatever the caller asks: notices quote environments, files and errors."""
        message = visible(clip(message, _LONGEST_NOTICE))
        super().notify(message, title=visible(title), severity=severity, timeout=timeout, markup=False)

    def copy_to_clipboard(self, text: str) -> None:
        super().copy_to_clipboard(encodable(text))

    def action_help_quit(self) -> None:
        """Textual's own answer to ctrl+c is written in markup."""
        self.notify("Press ctrl+q to quit.")

    def action_help(self) -> None:
        from workbench.ui.help import HelpDialog

        if isinstance(self.screen, HelpDialog):
            self.screen.close(None)
        else:
            self.push_screen(HelpDialog(self.screen))


def run_app(workspace: Workspace, player: Player | None = None, plan: AgentPlan | None = None) -> int:
    """Run until the user quits, and return the exit code."""
    app = WorkbenchApp(workspace, player, plan)
    try:
        app.run()
    finally:
        app.close_resources()
    return app.return_code or 0
