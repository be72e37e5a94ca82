"""The table of a regrade: a row for each session and task, with those that changed at the top."""

from __future__ import annotations

from dataclasses import dataclass

from textual.binding import Binding
from textual.content import Content

from workbench.play.replay import Replay
from workbench.tasks.runner import TaskResult
from workbench.ui import columns, display
from workbench.ui.task_report import advice_blocks, result_blocks, task_name
from workbench.ui.widgets.document import Block
from workbench.ui.widgets.rows import ItemRows

ORDER = (
    "error",
    "env_error",
    "timeout",
    "grader_error",
    "failed",
    "diverged",
    "rose",
    "fell",
    "reward_changed",
    "skipped",
    "tools_changed",
    "same",
    "passed",
)
_MOST_LINES = 200


@dataclass(frozen=True)
class Entry:
    result: Replay | TaskResult

    @property
    def movement(self) -> str:
        return self.result.movement if isinstance(self.result, Replay) else self.result.status

    @property
    def name(self) -> Content:
        if isinstance(self.result, TaskResult):
            return display.line("task ", display.MUTED) + display.line(task_name(self.result.path))
        session = self.result.session
        return display.line(f"{session.id[:8]} ", display.MUTED) + display.line(
            session.scenario or f"seed {session.seed}"
        )

    @property
    def step(self) -> int | None:
        """The step to look at first."""
        if isinstance(self.result, TaskResult):
            return self.result.step
        difference = self.result.first_difference
        return min(difference.step, self.result.session.step_count) if difference else None

    @property
    def lines(self) -> list[str]:
        result = self.result
        if isinstance(result, Replay):
            return [*result.lines, *result.notes]
        return result.lines() or list(map(str, result.ceilings))

    def blocks(self) -> list[Block]:
        result = self.result
        if isinstance(result, TaskResult):
            return result_blocks(result) or [Block("It passes.", display.MUTED)]
        blocks = [Block(line) for line in result.lines[:_MOST_LINES]] or [Block("The same as recorded.", display.MUTED)]
        blocks = [*advice_blocks(result.advice), *blocks, *(Block(note, display.WARN) for note in result.notes)]
        if result.outcome not in (None, "running", result.session.outcome):
            blocks.append(Block(display.badge(result.session.outcome) + " → " + display.badge(result.outcome or "")))
        if result.session.outcome in ("running", "interrupted"):
            blocks.append(Block("It was not played to the end, so these are its returns so far.", display.MUTED))
        return blocks + [Block(f"state only: {each}", display.MUTED) for each in result.state_differences]


def movement_badge(movement: str) -> Content:
    # Neither direction is coloured good or bad, since a fix should lower a cheat's reward.
    arrows = {"rose": "▲ rose", "fell": "▼ fell"}
    return display.line(arrows[movement], display.WARN) if movement in arrows else display.badge(movement)


class RegradeList(ItemRows[Entry]):
    has_header = True
    BINDING_GROUP_TITLE = "Regrade"
    BINDINGS = [Binding("enter", "choose", "Open step", id="regrade.open", tooltip="Open it where it first differs.")]

    def __init__(self) -> None:
        super().__init__()
        self._verdict_width = len("verdict")

    def add(self, entries: list[Entry]) -> None:
        """Keeps the cursor on its entry, unless it is still at the top."""
        current = self.current if self.cursor else None
        self.items = sorted([*self.items, *entries], key=lambda entry: ORDER.index(entry.movement))
        widths = (movement_badge(entry.movement).cell_length for entry in entries)
        self._verdict_width = max(self._verdict_width, *widths)
        position = next((at for at, entry in enumerate(self.items) if entry is current), 0)
        self.rows_changed(None if position == self.cursor else position)

    def _laid_out(self, verdict: Content, name: Content, was: Content, now: Content, change: Content) -> Content:
        width = max(28, self.row_width // 4)
        numbers = (columns.right(number, 7) for number in (was, now))
        return columns.cells(columns.left(verdict, self._verdict_width), columns.left(name, width), *numbers, change)

    def header(self) -> Content:
        names = ("verdict", "session or task", "was", "now", "first change")
        return self._laid_out(*map(Content, names)).stylize(display.MUTED) if self.items else Content()

    def row(self, index: int, width: int) -> Content:
        entry = self.items[index]
        if isinstance(entry.result, Replay):
            was, now = entry.result.returns
            # A session that could not be replayed has no pair of returns, but its record still has one.
            numbers = display.number(entry.result.session.reward if was is None else was), display.number(now)
        else:
            numbers = Content(), display.number(entry.result.reward)
        return self._laid_out(
            movement_badge(entry.movement), entry.name, *numbers, display.line("".join(entry.lines[:1]))
        )
