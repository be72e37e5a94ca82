"""The environments of the workspace and the bundled ones."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content

from workbench.drivers.workspace import EnvironmentEntry, Workspace
from workbench.ui import columns, display
from workbench.ui.home.page import Page
from workbench.ui.home.readme import ReadmePane
from workbench.ui.jobs import app_of, attempt, open_for_play
from workbench.ui.panes.rows import Rows, spread

if TYPE_CHECKING:
    from workbench.play.bench import Bench
    from workbench.play.player import Player

_TARGETS = "A name, a folder, `FILE.py`, `FILE.py:Name`, `module:Name` or `gym:Taxi-v4`."


class EnvironmentList(Rows):
    BINDINGS = [Binding("enter", "choose", "Play", id="environments.play", tooltip="Sit in the agent's seat.")]
    BINDING_GROUP_TITLE = "Environments"

    def __init__(self) -> None:
        super().__init__(empty="No environments here. `n` makes one, and `o` opens any target.")
        self.entries: list[EnvironmentEntry] = []
        self._summaries: dict[str, str] = {}
        self._name_width = 0

    def show(self, entries: list[EnvironmentEntry], name: str | None = None) -> None:
        self.entries, self._summaries = entries, {}
        self._name_width = min(32, max((len(entry.name) for entry in entries), default=0))
        self.styles.height = max(1, len(entries)) + 2
        self.rows_changed(next((at for at, entry in enumerate(entries) if entry.name == name), None))

    @property
    def current(self) -> EnvironmentEntry | None:
        return self.entries[self.cursor] if self.entries else None

    @property
    def row_count(self) -> int:
        return len(self.entries)

    def row(self, index: int, width: int) -> Content:
        entry = self.entries[index]
        if entry.name not in self._summaries:
            self._summaries[entry.name] = entry.summary
        name = columns.left(display.line(entry.name, "bold"), self._name_width)
        place = display.line("bundled" if entry.bundled and width > 90 else "", display.MUTED)
        return spread(columns.cells(name, display.line(self._summaries[entry.name])), place, width)

    def copy_text(self, index: int) -> str:
        return self.entries[index].name


class EnvironmentsPage(Page):
    BLANK = True
    DEFAULT_CSS = "EnvironmentsPage > EnvironmentList { max-height: 55%; }"
    BINDING_GROUP_TITLE = "Environments"
    BINDINGS = [
        Binding("o", "open", "Open target", id="environments.open", tooltip="Play a file, folder, module or gym:ID."),
        Binding("n", "new", "New", id="environments.new", tooltip="Start an environment from a small working one."),
        Binding("s", "scenario", "Scenario", id="environments.scenario", tooltip="Choose scenario and seed, and play."),
        Binding("e", "edit", "Edit", id="environments.edit", tooltip="Open its source in $EDITOR."),
        Binding("A", "audit", "Audit", id="environments.audit", tooltip="Hunt for faults in its reward."),
        Binding(
            "V", "agents", "Agents", show=False, id="environments.agents", tooltip="Compare the agents that played."
        ),
        Binding("R", "regrade", "Regrade", id="environments.regrade", tooltip="Score its sessions by today's code."),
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

    def _bench(self, target: str) -> Bench:
        from workbench.play.bench import Bench

        return Bench(self.workspace, target)

    def _player(self, target: str, scenario: str | None = None, seed: int = 0) -> Player:
        from workbench.play.player import Player

        return Player.for_target(self._bench(target), scenario, seed)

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

        if (bench := await self._current_bench()) is None:
            return
        choice = None
        try:
            choice = await self.app.push_screen_wait(ScenarioDialog(bench, None, 0))
        finally:
            if choice is None:
                bench.close()
        if choice is not None:
            app_of(self).play(Player.for_target(bench, *choice))

    @work
    async def action_regrade(self) -> None:
        from workbench.ui.screens.regrade import RegradeScreen

        if bench := await self._current_bench():
            with bench:
                await self.app.push_screen_wait(RegradeScreen(bench))

    @work
    async def action_audit(self) -> None:
        from workbench.ui.screens.audit import AuditScreen

        if bench := await self._current_bench():
            with bench:
                await self.app.push_screen_wait(AuditScreen(bench))

    @work
    async def action_agents(self) -> None:
        from workbench.ui.screens.agents import AgentsScreen

        if bench := await self._current_bench():
            with bench:
                await self.app.push_screen_wait(AgentsScreen(bench))

    @work
    async def action_edit(self) -> None:
        from workbench.ui.terminal import open_in_editor

        entry = self._list.current
        if entry and entry.bundled:
            self.notify("A bundled environment is part of the installed package. Press n to start your own.")
        elif entry and (bench := await self._current_bench()):
            launch = bench.resolved.launch
            open_in_editor(self.app, launch.location if launch.scheme == "file" else entry.folder / "environment.toml")
            self.enter()

    async def _current_bench(self) -> Bench | None:
        entry = self._list.current
        return await attempt(self, "Cannot open it", lambda: self._bench(entry.name)) if entry else None
