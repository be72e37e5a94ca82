"""The lists of the promotion dialog: the kind of task, and what it asserts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.message import Message

from workbench.model import pointer
from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.play.episode import Plan
from workbench.tasks.promotion import changed_paths
from workbench.ui import display
from workbench.ui.widgets.rows import Rows, left_and_right

Kind = Literal["keep", "good", "cheat", "term", "leak"]
Group = Literal["terms", "final state", "observations"]

_KINDS: dict[Kind, str] = {
    "keep": "keep as it is",
    "good": "good run: earns at least",
    "cheat": "cheat: earns at most",
    "term": "cheat: the ticked term scores at most",
    "leak": "reset leak: plays as on a fresh instance",
}


class KindList(Rows):
    """Radio buttons that the arrows choose from directly."""

    cursor_needs_focus = True

    def __init__(self, kinds: Sequence[Kind], chosen: Kind = "keep") -> None:
        super().__init__()
        self._kinds = list(kinds)
        self.styles.height = len(self._kinds)
        self.cursor = self._kinds.index(chosen) if chosen in self._kinds else 0

    @property
    def kind(self) -> Kind:
        return self._kinds[self.cursor]

    @property
    def row_count(self) -> int:
        return len(self._kinds)

    def row(self, index: int, width: int) -> Content:
        label = _KINDS[self._kinds[index]]
        return display.line(f"● {label}", f"bold {display.ACCENT}") if index == self.cursor else Content(f"○ {label}")


@dataclass(frozen=True)
class Tick:
    """Something to assert. Without a key it is the heading of its group."""

    group: Group
    key: str | None = None


class TickList(Rows):
    cursor_needs_focus = True
    BINDING_GROUP_TITLE = "What to assert"
    BINDINGS = [
        Binding("space,enter", "tick", "Tick", id="ticks.tick", tooltip="Switch this assertion or group on or off.")
    ]

    class Changed(Message):
        pass

    def __init__(self, recording: Recording, masks: Masks) -> None:
        super().__init__()
        self._recording = recording
        self._scores = {name: score for name, score in recording.term_scores().items() if score is not None}
        self._final = recording.state_at(len(recording.steps) - 1)
        self._keys: dict[Group, list[str]] = {
            "terms": list(self._scores),
            "final state": changed_paths(recording, masks),
            "observations": [str(index) for index in range(len(Plan.of(recording).actions) + 1)],
        }
        self._rows = [Tick(group, key) for group, keys in self._keys.items() if keys for key in (None, *keys)]
        self._ticked: set[Tick] = set()

    def ticked(self, group: Group) -> tuple[str, ...]:
        return tuple(key for key in self._keys[group] if Tick(group, key) in self._ticked)

    def tick_all(self, group: Group, ticked: bool) -> None:
        members = {Tick(group, key) for key in self._keys[group]}
        self._ticked = self._ticked | members if ticked else self._ticked - members
        self.refresh()

    def tick_only(self, group: Group, key: str) -> None:
        self.tick_all(group, False)
        self._ticked.add(Tick(group, key))

    @property
    def row_count(self) -> int:
        return len(self._rows)

    def row(self, index: int, width: int) -> Content:
        tick = self._rows[index]
        if tick.key is None:
            count = f"{len(self.ticked(tick.group))} of {len(self._keys[tick.group])}"
            return left_and_right(
                display.line(tick.group, f"bold {display.PRIMARY}"), display.line(count, display.MUTED), width
            )
        box = display.line("[x] ", f"bold {display.ACCENT}") if tick in self._ticked else display.line("[ ] ")
        if tick.group == "terms":
            return left_and_right(box + display.line(tick.key), display.number(self._scores[tick.key]), width)
        if tick.group == "final state":
            value = display.value(pointer.lookup(self._final, tick.key), width // 3, display.MUTED)
            room = width - value.cell_length - 5
            path = tick.key if len(tick.key) <= room else "…" + tick.key[1 - room :]
            return left_and_right(box + display.line(path), value, width)
        step = self._recording.steps[int(tick.key)]
        label = display.line(f"{step.index} {step.action.label if step.action else 'reset'} ")
        return box + label + display.value(step.observation, width, display.MUTED)

    def action_tick(self) -> None:
        tick = self._rows[self.cursor]
        if tick.key is None:
            self.tick_all(tick.group, len(self.ticked(tick.group)) < len(self._keys[tick.group]))
        else:
            self._ticked ^= {tick}
        self.refresh()
        self.post_message(self.Changed())

    def on_click(self, event: events.Click) -> None:
        event.prevent_default()
        if (index := self.scroll_offset.y + event.y) < self.row_count:
            self.move_to(index)
            self.action_tick()
