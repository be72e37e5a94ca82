"""The Scenarios screen: what each policy and agent earned on each scenario."""

from __future__ import annotations

import contextlib
import itertools
import math
import threading
from collections import Counter
from collections.abc import Iterator
from functools import partial

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from workbench.agents.scenario_table import REASONS, Row, ScenarioTable
from workbench.agents.standings import PERSON, Standings, standings_of
from workbench.model.cancellation import Cancelled
from workbench.model.description import Description
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.session import Recording
from workbench.model.text import counted
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.play.stored_sessions import sessions_of
from workbench.targets.consent import NeedsConsent
from workbench.ui import display
from workbench.ui.jobs import ask_consent, attempt, open_for_play, stream, until_stopped
from workbench.ui.keybar import KeyBar
from workbench.ui.screens.agents_rows import ScenarioRows, TotalRows, Widths, reason_badge
from workbench.ui.screens.compare import CompareScreen
from workbench.ui.screens.dialog import ErrorDialog, PromptDialog
from workbench.ui.screens.report import ReportScreen
from workbench.ui.task_report import progress_bar
from workbench.ui.widgets.rows import Rows

_PAGE = 200
_MOST_FOR_TOTALS = 2000
"""The totals read every step of every episode, so beyond this many they wait to be asked for."""
_OF_ENDLESS = 1000
"""How many scenarios a policy plays where they may never end."""
_HOW_TO_PLAY = "`n` plays every scenario by doing nothing, and `r` with the environment's own solution."


class AgentsScreen(ReportScreen):
    """The caller closes the target."""

    HELP = "A cell is an agent's mean return on today's code. A dash means that it has not played that scenario."
    DEFAULT_CSS = """
    AgentsScreen {
        & > #summary { max-height: 6; }
        & > TotalRows { max-height: 30%; display: none; }
        & > #notes { height: auto; max-height: 15%; padding: 0 1; display: none; }
    }
    """
    AUTO_FOCUS = "#problems"
    BINDING_GROUP_TITLE = "Scenarios"
    BINDINGS = [
        Binding("n", "run('nothing')", "Run nothing", id="agents.nothing", tooltip="Finish every scenario at once."),
        Binding("r", "run('reference')", "Run reference", id="agents.reference", tooltip="Play each one's solution."),
        Binding("x", "cancel", "Cancel", id="agents.cancel", tooltip="Stop, and keep the episodes so far."),
        Binding("slash", "find", "Find", id="agents.find", tooltip="Go to the next row whose name holds some text."),
        Binding("c", "compare", "Compare", id="agents.compare", tooltip="Compare its best and worst episodes."),
        Binding("t", "totals", "Totals", id="agents.totals", tooltip="Show or hide each agent's totals."),
        Binding("s", "threshold", "Success at", id="agents.threshold", tooltip="Set the return for a success."),
        Binding("p", "person", "With yours", id="agents.person", tooltip="Add your own play, or leave it out."),
    ]

    def __init__(self, opened: OpenTarget) -> None:
        super().__init__()
        self._opened = opened
        self._rows, self._totals = ScenarioRows(self._want_more), TotalRows()
        self._threshold: float | None = None
        self._with_person = False
        self._with_totals: bool | None = None
        self._today: Description | None = None
        self._unloadable = self._sought = ""
        self._unplayed: Iterator[Row] | None = None
        self._playing: threading.Event | None = None
        self._left = threading.Event()
        self._status = Content()
        self.finished = False

    def compose(self) -> ComposeResult:
        yield Static(self._title(), id="title")
        yield Static(display.hint("Loading the environment…"), id="summary")
        yield self._rows
        yield self._totals
        yield Static(id="notes")
        yield KeyBar()

    def _title(self, version: str = "") -> Content:
        code = display.line(version and f"code {version[:6]}", display.MUTED)
        return display.joined(display.line("Scenarios", "bold"), display.line(self._opened.resolved.target), code)

    @work
    async def on_mount(self) -> None:
        self._totals.border_title = "Totals"
        try:
            self._today = await until_stopped(self._left, lambda: self._opened.description)
        except WorkbenchError as error:
            self._unloadable = f"These results may be outdated, since the environment does not load: {error.message}"
        self._read()

    def on_unmount(self) -> None:
        self._left.set()
        self.action_cancel()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("run", "cancel") or (action == "cancel") == bool(self._playing)

    @work(exclusive=True, group="read")
    async def _read(self) -> None:
        def read() -> tuple[ScenarioTable, Widths]:
            of = partial(ScenarioTable, self._opened, today=self._today, success=self._threshold)
            table = of([*of().agents, PERSON]) if self._with_person else of()
            return table, Widths.of(table)

        if found := await attempt(self, "Cannot read the sessions", read, self._left):
            table = found[0]
            self._unplayed = table.unplayed(self._opened) if self._today else None
            self._rows.empty = f"Nothing has played it yet. {_HOW_TO_PLAY}"
            self._rows.show(*found)
            self.query_one("#title", Static).update(self._title(table.version))
            self._summarise()
            self._describe()
            await self._read_totals(table)
        self.finished = True

    async def _read_totals(self, table: ScenarioTable) -> None:
        opened, notes = self._opened, self.query_one("#notes", Static)
        wanted = table.episodes <= _MOST_FOR_TOTALS if self._with_totals is None else self._with_totals
        self._totals.display = notes.display = wanted and table.episodes > 0
        if not self._totals.display:
            return

        def read() -> Standings:
            sessions = sessions_of(opened)
            return standings_of(opened.store, sessions, table.agents, self._threshold, opened.workspace, table.version)

        self._totals.empty = f"Reading {counted(table.episodes, 'episode')}…"
        self._totals.show(Standings([]))
        notes.update()
        if standings := await attempt(self, "Cannot compare them", read, self._left):
            self._totals.empty = standings.why_empty
            self._totals.show(standings)
            advice = " Press s to say what return is a success." * (standings.threshold is None)
            notes.update(display.plain(" ".join([standings.summary + advice, *standings.notes]), display.MUTED))
            self._rows.success = standings.threshold
            self._rows.refresh()

    def on_resize(self) -> None:
        if self._rows.table:
            self._summarise()

    def _summarise(self) -> None:
        lines = [self._status, display.plain(self._unloadable, display.WARN)]
        if table := self._rows.table:
            found = [reason_badge(key) + f" {table.suspects[key]:,}" for key in REASONS if table.suspects[key]]
            clean = display.plain("No row is suspect." * (table.coverage.checked > 0), display.GOOD)
            lines.append(display.plain(table.played, "bold"))
            for part in found or [clean]:  # A count stays on one line with its reason.
                fits = lines[-1].cell_length + part.cell_length + 4 <= self.size.width
                lines[-1:] = [lines[-1] + "  " + part] if fits else [lines[-1], part]
            lines += [display.plain(" ".join(table.notes), display.MUTED)]
            lines += [display.hint(_HOW_TO_PLAY * (not table.episodes and not self._playing))]
        self.query_one("#summary", Static).update(display.joined(*lines, separator="\n"))

    @on(Rows.Highlighted, "#problems")
    def _describe(self) -> None:
        rows, opens = self._rows, ""
        if row := rows.current:
            opens = "Enter opens the marked episode · ← → other agents" if rows.agent else "Enter plays it"
        rows.border_title = display.line(f"{row.name}: {row.why}" if row and row.suspect else row.name if row else "")
        rows.border_subtitle = display.line(opens)

    def _want_more(self) -> None:
        unplayed, self._unplayed = self._unplayed, None
        if unplayed:
            self.call_later(self._list_unplayed, unplayed, self._rows.table)

    @work(group="unplayed")
    async def _list_unplayed(self, unplayed: Iterator[Row], table: ScenarioTable) -> None:
        page = await attempt(self, "Cannot list them", lambda: list(itertools.islice(unplayed, _PAGE)), self._left)
        if page and table is self._rows.table:
            self._unplayed = unplayed
            self._rows.items += page
            self._rows.rows_changed()
            self._describe()

    def _fresh_target(self) -> OpenTarget:
        """The screen's own target may have loaded its code before a save, and is not ours to close."""
        opened = self._opened
        return OpenTarget(opened.workspace, opened.resolved.target, opened.given, base=opened.workspace.root)

    def _player_for(self, session: str) -> Player:
        """A replay supplies the state, where that was not recorded."""
        return Player.for_session(self._opened.workspace, session, resume=self._opened.store.load(session).lacks_state)

    @on(Rows.Chosen, "#problems")
    def _open(self) -> None:
        row, agent = self._rows.current, self._rows.agent
        if row and agent and (episode := row.episode(agent)):
            open_for_play(self, lambda: self._player_for(episode.session))
        elif row:
            open_for_play(self, lambda: Player.for_target(self._fresh_target(), row.scenario, row.seed))

    @work(group="run")
    async def action_run(self, policy: str) -> None:
        self._playing = stop = threading.Event()
        self.refresh_bindings()
        troubles, played = Counter[str](), 0
        self._say(display.hint(f"Starting {policy}…"))
        try:
            async for batch in stream(stop, partial(self._play, policy)):
                troubles.update(trouble for _, trouble in batch if trouble)
                played += len(batch)
                self._say(display.plain(f"Playing {policy} ") + progress_bar(played, batch[-1][0]))
        except NeedsConsent as question:
            if await ask_consent(self, question):
                self.call_later(self.action_run, policy)
        except Cancelled:
            pass
        except WorkbenchError as error:
            self.app.push_screen(ErrorDialog(f"Cannot play {policy}", error))
        self._playing = None
        self.refresh_bindings()
        first = next(iter(troubles), "")
        failed = first and f"{policy} could not play {counted(troubles.total(), 'scenario')}: {first}"
        self._say(display.line(failed, display.WARN))
        self._read()

    def _play(self, policy: str) -> Iterator[tuple[int, str]]:
        """For each episode, how many there are in all, and what stopped it if anything did."""
        from workbench.agents.policies import PolicyPlan, PolicySeat
        from workbench.agents.rollouts import roll_out, scenario_starts
        from workbench.jobs.options import LOCALLY

        with self._fresh_target() as opened, contextlib.closing(PolicySeat(PolicyPlan(policy), opened)) as seat:
            opened.live = True
            self._today, self._unloadable = opened.description, ""
            starts = scenario_starts(opened, ["*"], 0, _OF_ENDLESS if self._today.scenario_count is None else None)
            for rollout in roll_out(seat, starts, 1, LOCALLY):
                yield len(starts), rollout.error.message if rollout.error else ""

    def _say(self, status: Content) -> None:
        self._status = status
        self._summarise()

    def action_cancel(self) -> None:
        if self._playing:
            self._playing.set()

    @work(exclusive=True, group="compare")
    async def action_compare(self) -> None:
        store, row = self._opened.store, self._rows.current
        if row is None or (pair := row.contrast()) is None:
            self.notify("There are no two episodes here to compare.")
            return

        def load() -> tuple[Recording, Recording]:
            return store.load(pair[0]), store.load(pair[1])

        if both := await attempt(self, "Cannot open them", load):
            self.app.push_screen(CompareScreen(*both, self._opened.masks))

    @work
    async def action_find(self) -> None:
        if typed := await self.app.push_screen_wait(
            PromptDialog("Find", "Part of a row's name.", "Find", self._sought)
        ):
            rows, self._sought = self._rows, typed
            places = itertools.chain(range(rows.cursor + 1, rows.row_count), range(rows.row_count))
            found = next((at for at in places if typed.casefold() in rows.items[at].name.casefold()), None)
            if found is None:
                self.notify(f"None of the {counted(rows.row_count, 'row')} listed so far has that in its name.")
            else:
                rows.move_to(found)

    def action_totals(self) -> None:
        self._with_totals = not self._totals.display
        if table := self._rows.table:
            self.run_worker(self._read_totals(table), group="read", exclusive=True)

    def action_person(self) -> None:
        self._with_person = not self._with_person
        self._read()

    @work
    async def action_threshold(self) -> None:
        typed = await self.app.push_screen_wait(PromptDialog("Success", "The lowest return that counts.", "Count"))
        try:
            if typed and not math.isfinite(float(typed)):
                raise ValueError
            self._threshold = float(typed) if typed else self._threshold
        except ValueError:
            self.app.push_screen(ErrorDialog("Success", InputError(f"'{typed}' is not a number.")))
        else:
            self._read()
