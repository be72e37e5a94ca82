"""The steps of a session, with the branches that leave it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from textual.content import Content
from textual.message import Message

from workbench.model.action import Action
from workbench.model.action_text import format_action
from workbench.model.description import Tool
from workbench.model.session import Recording, Session
from workbench.model.step import Step
from workbench.model.values import Json, brief
from workbench.ui import display
from workbench.ui.widgets.family import Family, Relative, relatives
from workbench.ui.widgets.moves import Move, move_name, moves_of
from workbench.ui.widgets.rows import Rows, left_and_right
from workbench.ui.widgets.seats import mover

_LONGEST_ARGUMENT = 30
_LONGEST_SEAT = 8


class Timeline(Rows):
    @dataclass
    class StepSelected(Message):
        index: int

    @dataclass
    class BranchEntered(Message):
        session: Session

    def __init__(self, id: str | None = None) -> None:
        super().__init__(empty="No steps yet.", id=id)
        self._recording: Recording | None = None
        self._entries: list[int | Relative] = []
        self._relatives: list[Relative] = []
        self._built_for: tuple[object, ...] = ()
        self._digits = 1
        self._moves: list[Move] = []
        self.verdicts: dict[int, str] = {}
        """For the steps that a replay did not repeat: how they differ."""

    def show(self, recording: Recording, index: int, family: Family | None = None) -> None:
        count = len(recording.steps)
        if self._built_for != (recording, count, family):
            self._recording, self._built_for, self._digits = recording, (recording, count, family), len(str(count - 1))
            self._moves = moves_of(recording.description.tools)
            found = relatives(recording.session, recording.actions, family) if family and family.sessions[1:] else []
            self._relatives = sorted(found, key=lambda relative: relative.step)
            self._entries = list(range(count))
            for relative in reversed(self._relatives):
                self._entries.insert(min(relative.step + 1, count), relative)
        elif self._step_of(self.cursor) == index:
            self.refresh()
            return
        row = index + sum(relative.step < index for relative in self._relatives)
        self.rows_changed(row + sum(relative.step == index for relative in self._relatives))
        self.rows_changed(row)

    @property
    def relative(self) -> Relative | None:
        """The branch under the cursor."""
        entry = self._entries[self.cursor] if self._entries else None
        return entry if isinstance(entry, Relative) else None

    @property
    def row_count(self) -> int:
        return len(self._entries)

    def _step_of(self, row: int) -> int:
        entry = self._entries[row]
        return entry if isinstance(entry, int) else entry.step

    def row(self, index: int, width: int) -> Content:
        entry = self._entries[index]
        assert self._recording is not None
        tools = self._recording.description.tools
        if isinstance(entry, Relative):
            return _branch_row(entry, tools, self._moves, self._digits, width)
        step, seat = self._recording.steps[entry], mover(self._recording, entry)
        left = Content.assemble(
            (f"{entry:>{self._digits}} ", display.MUTED),
            display.line("" if seat is None else f"{seat[:_LONGEST_SEAT]}› ", display.ACCENT),
            display.plain("◇ " if step.agent else "", display.PRIMARY),
            _label(step.action, tools, self._moves),
        )
        marks = [display.symbol(self.verdicts[entry])] if entry in self.verdicts else []
        return left_and_right(left, Content(" ").join([*marks, *_result(step)]), width)

    def copy_text(self, index: int) -> str:
        entry = self._entries[index]
        if isinstance(entry, Relative):
            return entry.session.id
        action = self._recording.steps[entry].action if self._recording else None
        return "reset" if action is None else format_action(action)

    def on_rows_highlighted(self, event: Rows.Highlighted) -> None:
        event.stop()
        self.post_message(self.StepSelected(self._step_of(self.cursor)))

    def on_rows_chosen(self, event: Rows.Chosen) -> None:
        event.stop()
        if relative := self.relative:
            self.post_message(self.BranchEntered(relative.session))


def _label(action: Action | None, tools: Sequence[Tool], moves: Sequence[Move]) -> Content:
    if action is None:
        return display.line("reset", display.MUTED)
    if move := move_name(action, moves):
        return display.line(move)
    values = list(_arguments(action).values())[:4] or [action.say or ""]
    if len(tools) == len(values) == 1 and action.label == tools[0].name and values[0] and isinstance(values[0], str):
        return display.line(values[0])  # The only tool's name says nothing, and the room is short.
    name = display.line(action.label, f"italic {display.WARN}" if action.op is not None else "")
    return Content.assemble(name, " ", display.line(_words(values), display.MUTED)).rstrip()


def _words(values: Iterable[Json]) -> str:
    words = (each[:_LONGEST_ARGUMENT] if isinstance(each, str) else brief(each, _LONGEST_ARGUMENT) for each in values)
    return " ".join(" ".join(words).split())


def _arguments(action: Action) -> dict[str, Json]:
    return action.calls[0].args if action.calls else action.args


def _result(step: Step) -> Iterator[Content]:
    if step.error is not None:
        yield display.symbol(step.error.kind)
    elif step.grader_failed:
        yield display.symbol("grader")
    elif step.breaches:
        yield display.plain("!", display.WARN)
    if step.reward or (step.reward is not None and step.ended) or (step.reward is None and step.grader_failed):
        yield display.number(step.reward, signed=True)


def _branch_row(relative: Relative, tools: Sequence[Tool], moves: Sequence[Move], digits: int, width: int) -> Content:
    session, action, other = relative.session, relative.action, relative.instead_of
    place = "" if relative.at is None else f"@{relative.at} "
    guide = display.line(f"{' ' * (digits - 1)}{relative.guide} {place}", display.MUTED)
    result = display.number(session.reward) if session.outcome == "graded" else display.symbol(session.outcome)
    name = relative.label if action is None else _label(action, tools, moves).plain
    room = width - guide.cell_length - result.cell_length - 1
    if action and other and action.label == other.label and len(name) > room:
        # Cutting the end off could hide the one argument that tells the two apart.
        before = _arguments(other)
        changed = [value for key, value in _arguments(action).items() if key not in before or before[key] != value]
        name = f"…{_words(changed)}" if changed else name
    return left_and_right(guide + display.line(name, display.PRIMARY), result, width)
