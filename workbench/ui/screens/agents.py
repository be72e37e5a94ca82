"""The agents that have played an environment, on the same scenarios."""

from __future__ import annotations

import math
from functools import partial

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Static

from workbench.agents.standings import COLUMNS, PERSON, Attempt, Standings, standings_of
from workbench.agents.statistics import balanced_mean
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.play.open_target import OpenTarget
from workbench.play.stored_sessions import sessions_of
from workbench.ui import columns, display
from workbench.ui.jobs import attempt
from workbench.ui.keybar import KeyBar
from workbench.ui.screens.compare import CompareScreen
from workbench.ui.screens.dialog import ErrorDialog, PromptDialog
from workbench.ui.screens.report import ReportScreen
from workbench.ui.widgets.rows import ItemRows, Rows

_WIDEST_NAME = 32
_MOST_MARKS = 12


class _Table(ItemRows[Content]):
    """The first row is the header. What is too wide scrolls sideways, so that no number is cut."""

    has_header = True
    _header = Content()

    def fill(self, rows: list[list[Content]]) -> None:
        widths = [max(cell.cell_length for cell in column) for column in zip(*rows, strict=True)]
        widths[0] = min(widths[0], _WIDEST_NAME)
        self._header, *self.items = [columns.cells(*map(columns.left, row, widths)) for row in rows]
        self.rows_changed(0)

    @property
    def full_width(self) -> int:
        return self._header.cell_length

    def header(self) -> Content:
        return self._header.stylize(display.MUTED)

    def row(self, index: int, width: int) -> Content:
        return self.items[index]


class AgentsScreen(ReportScreen):
    """Reads stored sessions only. The caller closes the target."""

    HELP = "Each problem counts the same. An episode with no reward is left out of the success rate and the mean."
    DEFAULT_CSS = "AgentsScreen > #summary { max-height: 8; }"
    AUTO_FOCUS = "#problems"
    BINDING_GROUP_TITLE = "Agents"
    BINDINGS = [
        Binding("enter", "compare", "Two paths", id="agents.compare", tooltip="Compare its best and worst episodes."),
        Binding("s", "threshold", "Success at", id="agents.threshold", tooltip="Set the return for a success."),
        Binding("p", "person", "With yours", id="agents.person", tooltip="Add your own play, or leave it out."),
    ]

    def __init__(self, opened: OpenTarget) -> None:
        super().__init__()
        self._opened = opened
        self._totals, self._problems = _Table(), _Table()
        self._problems.id = "problems"
        self._threshold: float | None = None
        self._with_person = False
        self.standings: Standings | None = None

    def compose(self) -> ComposeResult:
        yield Static(
            display.joined(display.line("Agents", "bold"), display.line(self._opened.resolved.target)), id="title"
        )
        yield Static(display.hint("Reading the sessions…"), id="summary")
        yield self._totals
        yield self._problems
        yield KeyBar()

    def on_mount(self) -> None:
        self._read()

    @work(exclusive=True)
    async def _read(self) -> None:
        def read() -> Standings:
            store, sessions = self._opened.store, sessions_of(self._opened)
            compare = partial(
                standings_of, store, sessions, threshold=self._threshold, workspace=self._opened.workspace
            )
            models = compare()
            return compare([*models.attempts, PERSON]) if self._with_person else models

        if standings := await attempt(self, "Cannot compare them", read):
            self._show(standings)
        else:
            self._with_person = False

    def _show(self, standings: Standings) -> None:
        self.standings, agents = standings, standings.agents
        advice = " Press s to say what return is a success." * (standings.threshold is None)
        lines = [standings.summary + advice, *standings.notes] if standings.attempts else []
        self.query_one("#summary", Static).update(display.plain("\n".join(lines), display.MUTED))
        # Agents are columns in both tables, so that two or three fit a narrow terminal.
        measures = list(zip(COLUMNS, *(each.cells() for each in agents), strict=True))
        self._totals.fill([[display.line(name, display.MUTED), *map(display.line, rest)] for name, *rest in measures])
        self._totals.display = bool(agents)
        self._totals.styles.height = len(measures) + 2
        self._problems.empty = "No model has played it yet. `workbench run TARGET --model NAME` records rollouts."
        if standings.attempts:
            self._problems.empty = "These agents have no problem in common. `workbench agents --agent NAME` picks some."
        header = [display.line(name) for name in ("problem", *(each.agent for each in agents))]
        rows = (
            [
                display.line(problem),
                *(_cell(standings.attempts[each.agent][problem], standings, problem in each.ties) for each in agents),
            ]
            for problem in standings.problems
        )
        self._problems.fill([header, *rows])

    @on(Rows.Chosen)
    @work(exclusive=True, group="compare")
    async def action_compare(self) -> None:
        if self.standings is None or not self.standings.problems:
            return
        pair, store = self.standings.contrast(self.standings.problems[self._problems.cursor]), self._opened.store
        if pair is None:
            self.notify("This problem was played only once.")
            return

        def load() -> tuple[Recording, Recording]:
            return store.load(pair[0].id), store.load(pair[1].id)

        if both := await attempt(self, "Cannot open them", load):
            self.app.push_screen(CompareScreen(*both, self._opened.masks))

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


def _cell(attempts: list[Attempt], standings: Standings, ties: bool) -> Content:
    wins = [each.succeeded(standings.threshold) for each in attempts]
    kinds = (
        "error" if each.reward is None else "graded" if won is None else "passed" if won else "failed"
        for each, won in zip(attempts, wins, strict=True)
    )
    marks = Content("").join(map(display.symbol, kinds)) if len(attempts) <= _MOST_MARKS else None
    rewards = [each.reward for each in attempts if each.reward is not None]
    if not rewards:
        tally = display.plain("unscored", display.MUTED)
    elif standings.threshold is None:
        tally = display.number(balanced_mean([rewards]))
    else:
        tally = Content(f"{wins.count(True)}/{len(rewards)}")
    return display.joined(tally, marks, display.plain("all tie" if ties else "", display.WARN), separator=" ")
