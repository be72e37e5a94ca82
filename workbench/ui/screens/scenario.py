"""Choosing a scenario and a seed."""

from __future__ import annotations

import asyncio
import contextlib
import random
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Button, Input, Static

from workbench.model.errors import WorkbenchError
from workbench.model.text import counted
from workbench.play.scenario_search import ScenarioRow, search_rows
from workbench.play.stored_sessions import sessions_of
from workbench.ui import columns, display
from workbench.ui.background import in_thread
from workbench.ui.screens.dialog import Dialog, buttons, labelled
from workbench.ui.widgets.rows import Rows, left_and_right

if TYPE_CHECKING:
    from workbench.play.open_target import OpenTarget

_PAGE = 200
_ROWS_AHEAD = 30
_SETTLE_SECONDS = 0.1


class ScenarioList(Rows, can_focus=False):
    def __init__(self, playing: str | None, wants_more: Callable[[], object]) -> None:
        super().__init__(empty="Loading…")
        self.scenarios: list[ScenarioRow] = []
        self.marks: dict[str, Counter[str | None]] = {}
        """How many tasks, and how many sessions, each scenario has."""
        self.id_width = 0
        self._playing, self._wants_more = playing, wants_more

    @property
    def row_count(self) -> int:
        return len(self.scenarios)

    def row(self, index: int, width: int) -> Content:
        if index + _ROWS_AHEAD > len(self.scenarios):
            self._wants_more()
        scenario = self.scenarios[index]
        name = display.line(scenario.id, f"bold {display.ACCENT}" if scenario.id == self._playing else "bold")
        about = scenario.summary or " · ".join(text for key, text in scenario.fields.items() if key != "id")
        summary = display.line(" ".join(about[:400].split()), display.MUTED)
        counts = (counted(each[scenario.id], noun) for noun, each in self.marks.items() if each[scenario.id])
        marks = display.plain(", ".join(counts), display.PRIMARY)
        return left_and_right(columns.cells(columns.left(name, min(self.id_width, width // 2)), summary), marks, width)


def _marks(opened: OpenTarget) -> dict[str, Counter[str | None]]:
    from workbench.tasks.opening import tasks_by_scenario

    tasks = tasks_by_scenario(opened, opened.description)
    return {"task": tasks, "session": Counter(each.scenario for each in sessions_of(opened) if each.step_count)}


class ScenarioDialog(Dialog[tuple[str | None, int]]):
    """Dismisses with the scenario and the seed."""

    DEFAULT_CSS = """
    ScenarioDialog {
        & > #frame { width: 100; }
        .label { width: 6; }
        ScenarioList { height: 2; max-height: 30vh; margin: 1 0 0 0; }
        #preview { height: 33vh; max-height: 12; border-top: solid $foreground 20%; display: none; }
        ScenarioList > .rows--cursor { background: $primary 30%; }
    }
    """
    BINDINGS = [
        Binding("enter", "confirm", "Start", id="scenario.start", priority=True, tooltip="Start from this scenario."),
        Binding("down", "move(1)", "Next", show=False, id="scenario.next", tooltip="Go to the next scenario."),
        Binding("up", "move(-1)", "Previous", show=False, id="scenario.previous", tooltip="Go to the one above."),
        Binding("pagedown", "move(10)", show=False),
        Binding("pageup", "move(-10)", show=False),
        Binding("ctrl+r", "random_seed", "Random seed", id="scenario.random", tooltip="Pick another seed."),
    ]

    def __init__(self, opened: OpenTarget, scenario: str | None, seed: int) -> None:
        super().__init__("Scenario and seed")
        self._opened, self._scenario = opened, scenario
        self._query = Input(placeholder="words in any field", compact=True, id="query")
        self._seed = Input(str(seed), compact=True, id="seed")
        self._list = ScenarioList(scenario, self._want_more)
        self._more = False
        self._offset = 0
        self._listed_for: str | None = None
        self._confirm_when_listed = False

    def compose_body(self) -> ComposeResult:
        yield labelled("find", self._query)
        yield self._list
        yield Static(id="preview")
        yield labelled("seed", self._seed)
        yield Static(id="status")
        yield buttons("Start")

    def on_mount(self) -> None:
        self._read()
        self._mark()

    @work(group="marks")
    async def _mark(self) -> None:
        with contextlib.suppress(WorkbenchError):  # The list says so if the environment does not load.
            self._list.marks = await in_thread(lambda: _marks(self._opened))
            self._list.refresh()

    @on(Rows.Highlighted)
    def _preview(self) -> None:
        """The row's fields, starting with those that hold a word of the search."""
        rows, preview, words = self._list, self.query_one("#preview", Static), self._query.value.casefold().split()
        scenario = rows.scenarios[rows.cursor] if rows.scenarios else ScenarioRow("")
        fields = {name: " ".join(text.split()) for name, text in scenario.fields.items() if name != "id"}
        fields = fields or ({"prompt": scenario.summary} if scenario.summary else {})
        names = sorted(fields, key=lambda name: not any(word in f"{name}={fields[name]}".casefold() for word in words))
        room = max(1, min(11, self.app.size.height // 3 - 1) // max(1, len(names))) * (rows.row_width - 8)
        lines = (
            (display.line(f"{name} ", display.PRIMARY, 30) + display.line(fields[name])).truncate(room, ellipsis=True)
            for name in names
        )
        preview.update(Content("\n").join(lines))
        preview.display = preview.display or bool(fields)

    @on(Input.Changed, "#query")
    def _searched(self) -> None:
        self._read()

    def _want_more(self) -> None:
        if self._more:
            self._more = False
            self.call_later(self._read, more=True)

    @work(exclusive=True)
    async def _read(self, more: bool = False) -> None:
        rows, query = self._list, self._query.value.strip()
        earlier, offset = (rows.scenarios, self._offset) if more else ([], 0)
        self._more = False
        if query and not more:
            await asyncio.sleep(_SETTLE_SECONDS)  # Each search starts an instance.
        try:
            found = await in_thread(lambda: search_rows(self._opened, query, offset, _PAGE))
            total = (await in_thread(lambda: self._opened.description)).scenario_count
            rows.empty = "No scenario holds that." if query else "This environment has no scenarios, only seeds."
        except WorkbenchError as error:
            found, total, rows.empty = [], None, str(error)
        self._more, self._offset = len(found) == _PAGE, offset + len(found)
        if self._more and not (query or more) and self._scenario and all(each.id != self._scenario for each in found):
            # It lies on a later page, and changing only the seed must not change the scenario.
            earlier = [ScenarioRow(self._scenario, "the current one")]
        rows.scenarios = earlier + found
        self._show(query, total, more)

    def _show(self, query: str, total: int | None, more: bool) -> None:
        rows = self._list
        rows.id_width = max((len(scenario.id) for scenario in rows.scenarios), default=0)
        rows.styles.height = min(total or rows.row_count, _PAGE) or (1 if total == 0 else 6)
        playing = (at for at, scenario in enumerate(rows.scenarios) if scenario.id == self._scenario and not query)
        rows.rows_changed(None if more else next(playing, 0))
        matching = f"{rows.row_count:,}{' or more' if self._more else ''} of " if query else ""
        self.query_one("#frame").border_subtitle = matching + counted(total, "scenario") if total else ""
        self._preview()
        if total == 0:
            self._seed.focus()
            self._query.disabled = True
        self._listed_for = query
        if self._confirm_when_listed:
            self._confirm_when_listed = False
            self.action_confirm()

    def action_move(self, distance: int) -> None:
        self._list.action_move(distance)

    def action_random_seed(self) -> None:
        self._seed.value = str(random.randrange(100_000))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "confirm" or not isinstance(self.focused, Button)

    @on(Rows.Chosen)
    @on(Button.Pressed, "#confirm")
    def action_confirm(self) -> None:
        rows, query, seed = self._list, self._query.value.strip(), self._seed.value.strip()
        if not (seed.isascii() and seed.isdecimal() and len(seed) <= 18):
            self.query_one("#status", Static).update(
                display.line("✗ A seed is a whole number, 0 or more.", display.BAD)
            )
            self._seed.focus()
        elif self._listed_for != query:
            # The list still shows an earlier search, whose first row is not what was asked for.
            self._confirm_when_listed = True
        elif rows.scenarios:
            self.close((rows.scenarios[rows.cursor].id, int(seed)))
        elif not query:
            self.close((self._scenario, int(seed)))
