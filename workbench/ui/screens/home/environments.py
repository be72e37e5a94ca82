"""The environments of the workspace and the bundled ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from workbench.targets.workspace import EnvironmentEntry, Workspace
from workbench.ui import columns, display
from workbench.ui.jobs import app_of, attempt, open_for_play
from workbench.ui.screens.home.page import Page
from workbench.ui.screens.home.readme import ReadmePane
from workbench.ui.widgets.rows import ItemRows, Rows, left_and_right

if TYPE_CHECKING:
    from workbench.play.open_target import OpenTarget
    from workbench.play.player import Player

_TARGETS = "A name, a folder, `FILE.py`, `FILE.py:Name`, `module:Name` or `gym:Taxi-v4`."


class EnvironmentList(ItemRows[EnvironmentEntry]):
    BINDINGS = [Binding("enter", "choose", "Play", id="environments.play", tooltip="Play it as the agent.")]
    BINDING_GROUP_TITLE = "Environments"

    def __init__(self) -> None:
        super().__init__(empty="No environments here. `n` makes one, and `o` opens any target.")
        self._summaries: dict[str, str] = {}
        self._name_width = 0

    def show(self, entries: list[EnvironmentEntry], name: str | None = None) -> None:
        self.items, self._summaries = entries, {}
        self._name_width = min(32, max((len(entry.name) for entry in entries), default=0))
        self.styles.height = max(1, len(entries)) + 2
        self.rows_changed(next((at for at, entry in enumerate(entries) if entry.name == name), None))

    def row(self, index: int, width: int) -> Content:
        entry = self.items[index]
        if entry.name not in self._summaries:
            self._summaries[entry.name] = entry.summary
        name = columns.left(display.line(entry.name, "bold"), self._name_width)
        place = display.line("bundled" if entry.bundled and width > 90 else "", display.MUTED)
        return left_and_right(columns.cells(name, display.line(self._summaries[entry.name])), place, width)

    def copy_text(self, index: int) -> str:
        return self.items[index].name


class EnvironmentsPage(Page):
    BLANK = True
    DEFAULT_CSS = "EnvironmentsPage > EnvironmentList { max-height: 55%; }"
    BINDING_GROUP_TITLE = "Environments"
    BINDINGS = [
        Binding("o", "open", "Open target", id="environments.open", tooltip="Play a file, folder, module or gym:ID."),
        Binding("n", "new", "New", id="environments.new", tooltip="Start an environment from a small working one."),
        Binding("V", "agents", "Scenarios", id="environments.agents", tooltip="See what is earned on each scenario."),
        Binding("A", "audit", "Audit", id="environments.audit", tooltip="Look for faults in its reward."),
        Binding("s", "scenario", "Start at", id="environments.scenario", tooltip="Choose scenario and seed, and play."),
        Binding("e", "edit", "Edit", id="environments.edit", tooltip="Open its source in $EDITOR."),
        Binding("R", "regrade", "Regrade", id="environments.regrade", tooltip="Score its sessions with today's code."),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._list = EnvironmentList()
        self._about = ReadmePane(workspace)
        self._list.border_title = "Environments"
        self._typed = ""

    def compose(self) -> ComposeResult:
        yield from (self._list, self._about)

    def enter(self, name: str | None = None) -> None:
        current = self._list.current
        try:
            self._list.show(self.workspace.environments(), name or (current.name if current else None))
        except OSError as error:
            self.notify(f"Cannot list the environments: {error}", severity="error")
        self.screen.set_focus(self._list)
        self._describe()

    @on(Rows.Highlighted, "EnvironmentList")
    def _describe(self) -> None:
        self._about.show(self._list.current)

    def _opened(self, target: str) -> OpenTarget:
        from workbench.play.open_target import OpenTarget

        return OpenTarget(self.workspace, target)

    def _player(self, target: str, scenario: str | None = None, seed: int = 0) -> Player:
        from workbench.play.player import Player

        return Player.for_target(self._opened(target), scenario, seed)

    @on(Rows.Chosen, "EnvironmentList")
    def _play(self) -> None:
        if entry := self._list.current:
            open_for_play(self, lambda: self._player(entry.name))

    @work
    async def action_open(self) -> None:
        from workbench.ui.screens.dialog import PromptDialog

        if target := await self.app.push_screen_wait(PromptDialog("Open a target", _TARGETS, "Play", self._typed)):
            self._typed = target
            open_for_play(self, lambda: self._player(target))

    @work
    async def action_new(self) -> None:
        from workbench.play.scaffold import create_environment
        from workbench.ui.screens.dialog import PromptDialog

        prompt = PromptDialog("New environment", "Its name, which is also its folder in `environments/`.", "Create")
        if not (name := await self.app.push_screen_wait(prompt)):
            return
        if await attempt(self, "Cannot create it", lambda: create_environment(self.workspace, name)):
            self.enter(name)
            self.notify(f"Created environments/{name}. Enter plays it, and e edits it.")

    @work
    async def action_scenario(self) -> None:
        from workbench.play.player import Player
        from workbench.ui.screens.scenario import ScenarioDialog

        if (opened := await self._open_current()) is None:
            return
        choice, opened.loads_by_hand = None, True
        try:
            choice = await self.app.push_screen_wait(ScenarioDialog(opened, None, 0))
        finally:
            if choice is None:
                opened.close()
        if choice is not None:
            app_of(self).play(Player.for_target(opened, *choice))

    @work
    async def action_regrade(self) -> None:
        from workbench.ui.screens.regrade import RegradeScreen

        if opened := await self._open_current():
            with opened:
                await self.app.push_screen_wait(RegradeScreen(opened))

    @work
    async def action_audit(self) -> None:
        from workbench.ui.screens.audit import AuditScreen

        if opened := await self._open_current():
            with opened:
                await self.app.push_screen_wait(AuditScreen(opened))

    @work
    async def action_agents(self) -> None:
        from workbench.ui.screens.agents import AgentsScreen

        if opened := await self._open_current():
            with opened:
                await self.app.push_screen_wait(AgentsScreen(opened))

    @work
    async def action_edit(self) -> None:
        from workbench.ui.terminal import open_in_editor

        entry = self._list.current
        if entry and entry.bundled:
            self.notify("A bundled environment is part of the installed package. Press n to start your own.")
        elif entry and (opened := await attempt(self, "Cannot open it", lambda: self._opened(entry.name))):
            launch = opened.resolved.launch
            open_in_editor(self.app, launch.location if launch.scheme == "file" else entry.folder / "environment.toml")
            self.enter()

    async def _open_current(self) -> OpenTarget | None:
        from workbench.targets.interpreters import ask_about_declared

        def agreed(name: str) -> OpenTarget:
            ask_about_declared((opened := self._opened(name)).resolved)
            return opened

        entry = self._list.current
        return await attempt(self, "Cannot open it", lambda: agreed(entry.name)) if entry else None
