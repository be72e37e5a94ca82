"""The two lists of the compare screen: the steps side by side, and one step's values side by side."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from textual.content import Content

from workbench.model.action_text import format_action
from workbench.model.diff import diff
from workbench.model.masks import Masks
from workbench.model.pointer import MISSING
from workbench.model.session import Recording
from workbench.model.step import Step, Term
from workbench.model.values import Json, same
from workbench.play.comparison import (
    contrast,
    either_cuts,
    is_unknown,
    reward_differences,
    state_changes,
    step_divergence,
    uncompared,
)
from workbench.ui import columns, display
from workbench.ui.widgets.rows import ItemRows, Rows, left_and_right

_MOST_PATHS = 200
_MOST_LINES = 4
_RULE = display.plain(" │ ", "$foreground 25%")


@dataclass(frozen=True)
class Pair:
    label: str
    left: Content
    right: Content
    differs: bool


def step_at(recording: Recording, index: int) -> Step | None:
    return recording.steps[index] if index < len(recording.steps) else None


def difference_at(left: Recording, right: Recording, index: int, masks: Masks) -> str:
    """The first kind of difference that the step shows, or nothing. Hidden state does not count."""
    old, new = step_at(left, index), step_at(right, index)
    if old is None or new is None or old.action != new.action:
        return "action"
    if step_divergence(old, new, masks, stored=True):
        return "result"
    return "reward" if any(reward_differences(old, new)) else ""


def action_text(recording: Recording, index: int) -> Content:
    step = step_at(recording, index)
    if step is None or step.action is None:
        return display.line("reset" if step else "", display.MUTED)
    return display.line(format_action(step.action, recording.tools_at(index - 1)), limit=400)


class StepPairs(Rows):
    has_header = True

    def __init__(self, left: Recording, right: Recording, masks: Masks, names: tuple[str, str]) -> None:
        super().__init__()
        self._sides, self._masks, self._names = (left, right), masks, names

    @property
    def row_count(self) -> int:
        return max(len(side.steps) for side in self._sides)

    def _laid_out(self, lead: Content, left: tuple[Content, Content], right: tuple[Content, Content]) -> Content:
        half = (self.row_width - 13 - 6) // 2
        return _RULE.join(
            [columns.left(lead, 13), *(columns.left(left_and_right(*side, half), half) for side in (left, right))]
        )

    def header(self) -> Content:
        left, right = ((display.line(name, "bold"), Content()) for name in self._names)
        return self._laid_out(display.line("step", display.MUTED), left, right)

    def row(self, index: int, width: int) -> Content:
        kind = difference_at(*self._sides, index, self._masks)
        mark = display.line(f"≠ {kind}", display.WARN) if kind else display.line("=", display.MUTED)
        if not kind and uncompared(self._sides[0].steps[index], self._sides[1].steps[index], self._masks):
            mark = display.line("? unknown", display.WARN)
        left, right = ((action_text(side, index), _result(step_at(side, index))) for side in self._sides)
        return self._laid_out(Content(f"{index:>4} ") + mark, left, right)


def _result(step: Step | None) -> Content:
    if step is None:
        return Content()
    reward = display.number(step.reward, signed=True) if step.reward else None
    return display.joined(display.symbol(step.error.kind) if step.error else None, reward, separator=" ")


class ValuePairs(ItemRows[tuple[Pair, Content]]):
    cursor_needs_focus = True

    def __init__(self) -> None:
        super().__init__()
        self.pairs: list[Pair] = []

    def show(self, pairs: list[Pair]) -> None:
        self.pairs = pairs
        self._lay_out()
        self.rows_changed(0)

    def on_resize(self) -> None:
        self._lay_out()

    def _lay_out(self) -> None:
        label_width = min(max((len(pair.label) + 2 for pair in self.pairs), default=0), self.row_width // 3)
        half = max(4, (self.row_width - label_width - 6) // 2)
        self.items = []
        for pair in self.pairs:
            text = pair.label if len(pair.label) <= label_width - 2 else "…" + pair.label[3 - label_width :]
            label = display.line(
                ("≠ " if pair.differs else "  ") + text, display.WARN if pair.differs else display.MUTED
            )
            sides = (_wrapped(side, half) for side in (pair.left, pair.right))
            for parts in itertools.zip_longest([label], *sides, fillvalue=Content()):
                self.items.append((pair, _RULE.join(map(columns.left, parts, (label_width, half, half)))))

    def row(self, index: int, width: int) -> Content:
        return self.items[index][1]

    def copy_text(self, index: int) -> str:
        pair = self.items[index][0]
        return f"{pair.label}\n{pair.left.plain}\n{pair.right.plain}"


def _wrapped(content: Content, width: int) -> list[Content]:
    lines = content.wrap(width) if content.cell_length > width else [content]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [lines[_MOST_LINES - 1].rstrip().truncate(width - 1) + "…"]
    return lines


def pairs_at(left: Recording, right: Recording, index: int, masks: Masks) -> list[Pair]:
    """What the two sides show at a step. One that has already ended shows its last state and return."""
    old, new = step_at(left, index), step_at(right, index)
    pairs = [_pair("action", action_text(left, index), action_text(right, index))]
    pairs += _observations(old, new, masks)
    if any(step and (step.error or step.ended) for step in (old, new)):
        pairs.append(_pair("result", _ending(old), _ending(new)))
    terms = [{(term.name, term.seat): term for term in step.terms} if step else {} for step in (old, new)]
    for name, seat in {**terms[0], **terms[1]}:
        label = f"term {name}" + (f"[{seat}]" if seat else "")
        pairs.append(_pair(label, _term(terms[0].get((name, seat))), _term(terms[1].get((name, seat)))))
    pairs.append(_numbers("reward", old.reward if old else None, new.reward if new else None))
    ends = [min(index, len(side.steps) - 1) for side in (left, right)]
    pairs.append(_numbers("return so far", left.returns[ends[0]], right.returns[ends[1]]))
    return [*pairs, *_states(left.state_at(ends[0]), right.state_at(ends[1]), masks)]


def _pair(label: str, left: Content, right: Content) -> Pair:
    return Pair(label, left, right, left.plain != right.plain)


def _numbers(label: str, left: float | None, right: float | None) -> Pair:
    shown = display.number(left), display.number(right)
    if left != right and shown[0].plain == shown[1].plain:
        shown = Content(repr(left)), Content(repr(right))
    return Pair(label, *shown, left != right)


def _values(label: str, left: Json, right: Json, differs: bool = True) -> Pair:
    texts = contrast(left, right, 60) if differs and isinstance(left, str) and isinstance(right, str) else None
    if texts and texts[0].startswith('"…'):
        return Pair(label, display.line(texts[0]), display.line(texts[1]), True)
    return Pair(label, display.value(left, 300), display.value(right, 300), differs)


def _untold(label: str, mark: Json) -> Pair:
    return Pair(label, display.line("cannot tell", display.WARN), display.value(mark, 300), False)


def _observations(old: Step | None, new: Step | None, masks: Masks) -> list[Pair]:
    left, right = (step.observation if step else MISSING for step in (old, new))
    if old is None or new is None or old.action != new.action:
        return [_values("observation", left, right, left is MISSING or right is MISSING or not same(left, right))]
    changes = itertools.islice(diff(*masks.pair(left, right), "observation"), _MOST_PATHS)
    differing = [_values(change.path, change.old, change.new) for change in changes if not is_unknown(change)]
    differing += [_untold(cut.path[1:], cut.after) for cut in filter(None, [uncompared(old, new, masks)])]
    return differing or [_values("observation", left, right, differs=False)]


def _ending(step: Step | None) -> Content:
    if step is None:
        return Content()
    error = display.badge(step.error.kind) + " " + display.line(step.error.message, limit=200) if step.error else None
    return display.joined(error, Content("terminated" * step.terminated), Content("truncated" * step.truncated))


def _term(term: Term | None) -> Content:
    if term is None:
        return display.line("(absent)", display.MUTED)
    score = display.number(term.score) if term.status == "ok" else display.badge(term.status)
    weight = "gate" if term.kind == "gate" else f"× {term.weight:g}"
    return score + " " + display.line(f"{weight}  {term.reason}".rstrip(), display.MUTED, 200)


def _states(left: Json, right: Json, masks: Masks) -> Iterator[Pair]:
    if left is None or right is None:
        shown = (display.line("hidden" if state is None else "captured", display.MUTED) for state in (left, right))
        yield Pair("state", next(shown), next(shown), False)
        return
    changes = list(
        itertools.islice(itertools.filterfalse(is_unknown, state_changes(left, right, masks)), _MOST_PATHS + 1)
    )
    yield from (_values(change.path or "state", change.old, change.new) for change in changes[:_MOST_PATHS])
    cuts = list(itertools.islice(either_cuts(left, right, masks), _MOST_PATHS))
    yield from itertools.starmap(_untold, cuts)
    if not (changes or cuts) or len(changes) > _MOST_PATHS:
        note = display.line("and more paths" if changes else "the same", display.MUTED)
        yield Pair("state", note, note, bool(changes))
