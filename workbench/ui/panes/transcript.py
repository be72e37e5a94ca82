"""What the agent has seen and done, and nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from textual.content import Content

from workbench.formats.conversation import read_conversation
from workbench.model.action_text import format_action
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.text import counted
from workbench.model.values import same
from workbench.ui import display
from workbench.ui.panes.document import Block, Document, advice
from workbench.ui.panes.json_lines import json_lines, json_start, to_json
from workbench.ui.panes.seats import mover, seat_names, seat_to_move

_STEPS_AT_FIRST = 100
_STEPS_ON_REQUEST = 1000
_CHARACTERS_AT_FIRST = 30_000
_EARLIER = object()


@dataclass(frozen=True)
class Observed:
    """A part of one step's observation."""

    step: int
    path: str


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
        """The seat that the user keeps to. Without one, the view follows whoever is to move."""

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

    def _seat_title(self, seat: str | None) -> Content:
        if seat is None:
            return Content()
        name = display.line(f"seat {seat}", f"bold {display.ACCENT}", 24)
        return name + display.hint(f"{', kept' if self._chosen_seat else ''} · `S` next")

    def next_seat(self, recording: Recording, index: int) -> None:
        """Keep to each seat in turn, starting with those that wait, and then follow the moves again."""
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
        return super().copy_text(index).removeprefix("› ")


def _alike(old: Step, new: Step) -> bool:
    before, after = ([step.action and step.action.to_json(), step.observation] for step in (old, new))
    return old.seat is None and new.seat is None and same(before, after)


def _blocks(recording: Recording, step: Step, width: int, seat: str | None, in_full: bool) -> list[Block]:
    """That seat's part in the step. An observation that names no seat goes to all."""
    blocks = []
    if step.action is not None:
        if not step.is_turn:
            return []
        if seat is None or mover(recording, step.index) == seat:
            action = step.action if seat is None else replace(step.action, seat=None)
            typed = format_action(action, recording.tools_at(step.index - 1))
            blocks.append(Block(f"› {typed}", f"bold {display.ACCENT}"))
    if step.observation is None or (seat is not None and step.seat not in (None, seat)):
        return blocks
    observed = _observed(step, width, in_full)
    return [*blocks, *(observed if in_full else _start_of(observed, step.index))]


def _observed(step: Step, width: int, in_full: bool) -> Iterator[Block]:
    if isinstance(step.observation, str):
        yield Block(step.observation, item=Observed(step.index, ""))
    elif messages := read_conversation(step.observation):
        for position, message in enumerate(messages):
            yield Block(message.role, f"bold {display.PRIMARY}", item=Observed(step.index, f"/{position}"))
            yield from (Block(text, indent=2, item=Observed(step.index, path)) for path, text in message.parts)
    elif not in_full and len(start := json_start(step.observation, _CHARACTERS_AT_FIRST + 1)) > _CHARACTERS_AT_FIRST:
        yield Block(start, item=Observed(step.index, ""))
    else:
        yield from (Block(text, item=Observed(step.index, path)) for text, path in json_lines(step.observation, width))


def _start_of(blocks: Iterable[Block], step: int) -> Iterator[Block]:
    room = _CHARACTERS_AT_FIRST
    for block in blocks:
        if len(block.text) > room:
            yield Block(block.text[:room], block.style, block.indent, block.item)
            yield advice("… The agent saw more: `Enter` shows it all", item=_Rest(step, ""))
            return
        room -= len(block.text)
        yield block
