"""The two tables of the Scenarios screen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from rich.cells import cell_len
from textual.binding import Binding
from textual.content import Content

from workbench.agents.scenario_table import REASONS, Cell, Row, ScenarioTable
from workbench.agents.standings import COLUMNS, Standings
from workbench.agents.statistics import reaches
from workbench.model.text import counted
from workbench.ui import columns, display
from workbench.ui.widgets.rows import ItemRows

_WIDEST_NAME = 32
_WIDEST_AGENT = 20
_MOST_MARKS = 8
_ROWS_AHEAD = 30
_GAP = 2


def reason_badge(reason: str, text: str = "") -> Content:
    """A tie may be innocent, so it is only a lead."""
    kind = "lead" if reason == "all_tie" else "proven"
    return display.symbol(kind) + display.line(f" {text or REASONS[reason]}", display.badge_style(kind))


@dataclass(frozen=True)
class Widths:
    """Measured on a thread, since it takes a look at every row."""

    name: int
    agents: tuple[int, ...]
    tasks: int
    why: int

    @classmethod
    def of(cls, table: ScenarioTable) -> Widths:
        def width(agent: str) -> int:
            cells = (row.cells[agent] for row in table.rows if agent in row.cells)
            unlike = {(each.total, each.scored, each.episodes, each.ties): each for each in cells}.values()
            texts = (len(each.text()) + len(_repeats(each, 0.0, agent in table.policies)) for each in unlike)
            return max(min(cell_len(agent), _WIDEST_AGENT), *texts)

        names = list(map(table.label, table.rows))
        names += (each.id for each in table.description.scenarios) if table.description else ()
        longest = max(map(cell_len, names), default=0)
        why = max((len(row.why) + 2 for row in table.rows[: table.suspect_rows]), default=0)
        tasks = len(counted(max(table.tasks.values(), default=0), "task"))
        return cls(max(len("scenario"), min(longest + 2, _WIDEST_NAME)), tuple(map(width, table.agents)), tasks, why)


def _repeats(cell: Cell, success: float | None, is_built_in: bool) -> Content:
    """What a mean hides: how many episodes it is of, and which of them succeeded."""
    if cell.scored < 2 or (is_built_in and cell.ties):  # Such a policy is expected to repeat itself.
        return Content()
    marks = display.plain(f"×{cell.scored:,}", display.MUTED)
    if success is not None and cell.scored <= _MOST_MARKS:
        rewards = (each.reward for each in cell.results() if each.reward is not None)
        marks = Content("").join(display.symbol("passed" if reaches(each, success) else "failed") for each in rewards)
    return " " + marks + display.plain(" tie" * cell.ties, display.MUTED)


class ScenarioRows(ItemRows[Row]):
    """The cursor is on one agent's cell of a row. What is too wide scrolls sideways, so that no number is cut."""

    has_header = True
    BINDING_GROUP_TITLE = "Scenarios"
    BINDINGS = [
        Binding("enter", "choose", "Open", id="agents.open", tooltip="Open the episode, or play an unplayed scenario."),
        Binding("left,h", "sideways(-1)", "Left", show=False, id="agents.left", tooltip="Go to the agent on the left."),
        Binding("right,l", "sideways(1)", "Right", show=False, id="agents.right", tooltip="Go to the next agent."),
    ]

    def __init__(self, wants_more: Callable[[], object]) -> None:
        super().__init__(empty="Reading the sessions…", id="problems")
        self.table: ScenarioTable | None = None
        self.success: float | None = None
        self._widths = Widths(0, (), 0, 0)
        self._chosen: str | None = None
        self._wants_more = wants_more

    def show(self, table: ScenarioTable, widths: Widths) -> None:
        self.table, self._widths, self.items = table, widths, list(table.rows)
        self.rows_changed(0)
        if len(self.items) < _ROWS_AHEAD:
            self._wants_more()

    @property
    def agent(self) -> str | None:
        """The one that the user chose, or else the one whose episode shows why the row is suspect."""
        if self.table is None or (row := self.current) is None:
            return None
        played = [agent for agent in self.table.agents if agent in row.cells and row.cells[agent].episodes]
        return next((each for each in (self._chosen, *row.suspect.values(), *played[::-1]) if each in played), None)

    def action_sideways(self, direction: int) -> None:
        row, agents = self.current, self.table.agents if self.table else []
        beyond = agents[agents.index(self.agent) :: direction][1:] if self.agent else []
        following = next((each for each in beyond if row and each in row.cells and row.cells[each].episodes), None)
        if following is None:
            super().action_sideways(direction)
            return
        self._chosen, place = following, agents.index(following)
        left = self._widths.name + _GAP + sum(width + _GAP for width in self._widths.agents[:place])
        right = left + self._widths.agents[place] + _GAP
        self.scroll_to(x=max(right - self.row_width, min(self.scroll_x, left * bool(place))), animate=False, force=True)
        self.refresh()
        self.post_message(self.Highlighted(self, self.cursor))

    @property
    def full_width(self) -> int:
        widths = self._widths
        return sum(width + _GAP for width in (widths.name, *widths.agents, widths.tasks)) + widths.why

    def _line(self, name: Content, cells: list[Content], tasks: Content, why: Content) -> Content:
        widths = self._widths
        numbers = map(columns.right, cells, widths.agents)
        return columns.cells(columns.left(name, widths.name), *numbers, columns.left(tasks, widths.tasks), why)

    def header(self) -> Content:
        names = [display.line(each) for each in (self.table.agents if self.table else ())]
        names = [each.truncate(width, ellipsis=True) for each, width in zip(names, self._widths.agents, strict=True)]
        why = Content("suspect" * bool(self._widths.why))
        return self._line(Content("scenario"), names, Content("tasks"), why).stylize(display.MUTED)

    def row(self, index: int, width: int) -> Content:
        assert self.table is not None
        if index + _ROWS_AHEAD > len(self.items):
            self._wants_more()
        row, selected = self.items[index], self.agent if index == self.cursor else None
        cells = [self._cell(row, agent, agent == selected) for agent in self.table.agents]
        count = self.table.tasks[row.scenario]
        tasks = display.plain(counted(count, "task"), display.PRIMARY) if count else display.plain("—", display.MUTED)
        why = reason_badge(next(iter(row.suspect)), row.why) if row.suspect else Content()
        name = display.line(self.table.label(row), "bold" if row.suspect else "" if row.is_played else display.MUTED)
        return self._line(name, cells, tasks, why)

    def _cell(self, row: Row, agent: str, is_selected: bool) -> Content:
        cell = row.cells.get(agent, Cell())
        reason = next((reason for reason, shown_by in row.suspect.items() if shown_by == agent), None)
        style = "" if cell.reward else display.MUTED
        if reason and reason != "all_tie":
            style = f"bold {display.BAD}"
        text = display.line(cell.text(), f"{style} reverse" if is_selected else style)
        return text + _repeats(cell, self.success, self.table is not None and agent in self.table.policies)


class TotalRows(ItemRows[Content]):
    """A row for each agent."""

    has_header = True
    cursor_needs_focus = True
    _header = Content()

    def show(self, standings: Standings) -> None:
        rows = [list(map(display.line, cells)) for cells in (COLUMNS, *(each.cells() for each in standings.agents))]
        widths = [max(cell.cell_length for cell in column) for column in zip(*rows, strict=True)]
        widths[0] = min(widths[0], _WIDEST_NAME)
        self._header, *self.items = [columns.cells(*map(columns.left, row, widths)) for row in rows]
        self.styles.height = max(1, len(self.items)) + 3
        self.rows_changed(0)

    @property
    def full_width(self) -> int:
        return self._header.cell_length

    def header(self) -> Content:
        return self._header.stylize(display.MUTED)

    def row(self, index: int, width: int) -> Content:
        return self.items[index]
