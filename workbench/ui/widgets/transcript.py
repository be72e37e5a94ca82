"""What the agent has seen and done, and nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from textual.content import Content

from workbench.model.action import Action
from workbench.model.action_text import format_action
from workbench.model.description import Tool
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.text import counted
from workbench.model.values import same
from workbench.ui import display
from workbench.ui.widgets.document import Block, Document, advice, text_blocks
from workbench.ui.widgets.json_lines import to_json
from workbench.ui.widgets.moves import move_name, moves_of
from workbench.ui.widgets.observation import Observed, observation_blocks
from workbench.ui.widgets.seats import mover, seat_names, seat_to_move

_STEPS_AT_FIRST = 100
_STEPS_ON_REQUEST = 1000
_CHARACTERS_AT_FIRST = 30_000
_EARLIER = object()


class _Rest(Observed):
    """What is left out of a long observation."""


class Transcript(Document):
    """Lays out only the latest steps, and the start of a long observation. Enter brings in the rest."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(empty="The agent has been shown nothing so far.", id=id)
        self._recording: Recording | None = None
        self._index = 0
        self._span = _STEPS_AT_FIRST
        self._cache: dict[int, list[Block]] = {}
        self._cached_width = 0
        self._in_full: set[int] = set()
        self._seat: str | None = None
        self._chosen_seat: str | None = None
        """The seat that the user chose to watch. Without one, the view follows whoever is to move."""

    def show(self, recording: Recording, index: int) -> None:
        seat = self._chosen_seat or seat_to_move(recording, index)
        self.border_subtitle = self._seat_title(seat)
        if (recording, index, seat) == (self._recording, self._index, self._seat):
            return
        if seat != self._seat:
            self._cache = {}
        if recording is not self._recording:
            # After a reload or a branch, most steps read as they did.
            old, new = self._recording.steps if self._recording else [], recording.steps
            self._cache = {at: own for at, own in self._cache.items() if at < len(new) and _alike(old[at], new[at])}
            self._span, self._in_full = _STEPS_AT_FIRST, self._in_full & self._cache.keys()
        self._recording, self._index, self._seat = recording, index, seat
        self._build(index)

    @property
    def step_rows(self) -> int:
        """How many rows the selected step takes."""
        return sum(len(block.rows(self._cached_width)) for block in self._cache.get(self._index, ()))

    def _seat_title(self, seat: str | None) -> Content:
        if seat is None:
            return Content()
        name = display.line(f"seat {seat}", f"bold {display.ACCENT}", 24)
        return name + display.hint(f"{', kept' if self._chosen_seat else ''} · `S` next")

    def next_seat(self, recording: Recording, index: int) -> None:
        """Show each seat in turn, starting with those that wait, and then follow the moves again."""
        names, to_move = seat_names(recording), seat_to_move(recording, index)
        order = [None, *sorted(names, key=lambda name: name == to_move)]
        position = order.index(self._chosen_seat) if self._chosen_seat in order else 0
        self._chosen_seat = order[(position + 1) % len(order)]

    def on_resize(self) -> None:
        if self.row_width != self._cached_width:
            self._build(self._index)
        elif self.blocks and not self.has_focus:
            self.show_from(self.block_at(self.cursor))

    def _build(self, anchor: int) -> None:
        recording, width = self._recording, self.row_width
        if width != self._cached_width:
            self._cache, self._cached_width = {}, width
        if recording is None or width <= 1:
            return
        first = max(0, self._index - self._span)
        blocks = [advice(f"↑ {counted(first, 'earlier step')}: `Enter` shows more", item=_EARLIER)] if first else []
        position = 0
        for step in recording.steps[first : self._index + 1]:
            if step.index not in self._cache:
                self._cache[step.index] = _blocks(recording, step, width, self._seat, step.index in self._in_full)
            if own := self._cache[step.index]:
                blocks += [Block()] if blocks else []
                position = len(blocks) if step.index <= anchor else position
                blocks += own
        self.set_blocks(blocks)
        self.show_from(position)

    def action_choose(self) -> None:
        if self.item is _EARLIER:
            first = self._index - self._span
            self._span += _STEPS_ON_REQUEST
            self._build(first)
        elif isinstance(rest := self.item, _Rest):
            row = self.cursor
            self._in_full.add(rest.step)
            self._cache.pop(rest.step, None)
            self._build(rest.step)
            self.rows_changed(row)

    def copy_text(self, index: int) -> str:
        item = self.blocks[self.block_at(index)].item
        if isinstance(item, Observed) and self._recording:
            observation = self._recording.steps[item.step].observation
            return observation if isinstance(observation, str) else to_json(observation)
        if isinstance(item, Action) and self._recording:
            return format_action(item, self._recording.description.tools)
        return super().copy_text(index)


def _alike(old: Step, new: Step) -> bool:
    before, after = ([step.action and step.action.to_json(), step.observation] for step in (old, new))
    return old.seat is None and new.seat is None and same(before, after)


def _blocks(recording: Recording, step: Step, width: int, seat: str | None, in_full: bool) -> list[Block]:
    """That seat's part in the step. An observation that names no seat goes to all."""
    blocks: list[Block] = []
    if step.action is not None:
        if not step.is_turn:
            return []
        if seat is None or mover(recording, step.index) == seat:
            action = step.action if seat is None else replace(step.action, seat=None)
            blocks += _action_blocks(action, recording.tools_at(step.index - 1))
    if step.observation is None or (seat is not None and step.seat not in (None, seat)):
        return blocks
    observed = observation_blocks(step, width, None if in_full else _CHARACTERS_AT_FIRST)
    return [*blocks, *(observed if in_full else _start_of(observed, step.index))]


def _action_blocks(action: Action, tools: Sequence[Tool]) -> Iterator[Block]:
    """As it is typed, except that an argument of several lines, such as a file, follows as those lines."""
    arguments = action.calls[0].args if len(action.calls) == 1 and action.say is None else {}
    texts = {name: text for name, text in arguments.items() if isinstance(text, str) and "\n" in text.strip()}
    short = {name: value for name, value in arguments.items() if name not in texts}
    shown = Action.call(action.calls[0].tool, short) if texts else action
    typed = move_name(action, moves_of(tools)) or format_action(shown, tools)
    yield Block(f"› {typed}", f"bold {display.ACCENT}", item=action)
    for name, text in texts.items():
        yield Block(f"{name}=", display.ACCENT, 2, action)
        yield from text_blocks(text, short.values(), 2, action)


def _start_of(blocks: Iterable[Block], step: int) -> Iterator[Block]:
    room = _CHARACTERS_AT_FIRST
    for block in blocks:
        if len(block.text) > room:
            yield replace(block, body=block.text[:room])
            yield advice("… The agent saw more: `Enter` shows it all", item=_Rest(step, ""))
            return
        room -= len(block.text)
        yield block
