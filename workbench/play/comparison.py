"""How two recordings differ: in the world's behaviour, in reward, and in hidden state."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any, Literal

from workbench.model import pointer
from workbench.model.diff import Change, diff
from workbench.model.episode_ids import is_other_episode_id
from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.model.step import Step, Term
from workbench.model.values import (
    ATTRIBUTES,
    NATIVE,
    Json,
    brief,
    cuts,
    is_attributes,
    is_cut,
    is_machinery,
    same,
    show_number,
)
from workbench.play.renames import last_name, with_last_names
from workbench.play.replies import unasked_line

Verdict = Literal["same", "reward_changed", "diverged", "error", "skipped"]

_MOST_STATE_DIFFERENCES = 200
_CONTEXT = 20
_LISTS_MOVES = re.compile(
    r"mask|legal|(valid|avail|available|allowed|admissible)_?(action|move|command)", re.IGNORECASE
)


@dataclass(frozen=True)
class Difference:
    """`path` points into the step (/action, /observation/…, /terminated, /reward), or into the state."""

    step: int
    path: str
    before: Json
    after: Json

    def __str__(self) -> str:
        before, after = contrast(self.before, self.after)
        return f"step {self.step}: {self.path} {before} → {after}"

    def to_json(self) -> dict[str, Any]:
        before, after = (None if value is pointer.MISSING else value for value in (self.before, self.after))
        return {"step": self.step, "path": self.path, "before": before, "after": after}


class Uncompared(Difference):
    """A part that was cut at a limit or is opaque, and so may differ or not."""

    def __str__(self) -> str:
        return f"step {self.step}: cannot tell whether {self.path or 'the state'} is the same: {brief(self.after)}"


class ToolChange(Difference):
    """`path` is /tools/NAME, or leads into that tool's description or schema."""

    def __str__(self) -> str:
        _, name, *inner = pointer.split(self.path)
        what = "is new" if self.before is pointer.MISSING else "is no longer offered"
        if inner:
            what = "has /{} {} → {}".format("/".join(inner), *contrast(self.before, self.after))
        return f"step {self.step}: the agent is told something else: the tool {name} {what}"


@dataclass(frozen=True)
class TermChange:
    """A term that scored or weighed differently. A side is None where the step had no such term."""

    step: int
    name: str
    before: Term | None
    after: Term | None

    def __str__(self) -> str:
        if (
            self.before
            and self.after
            and self.before.weight != self.after.weight
            and self.before.score == self.after.score
        ):
            return f"step {self.step}: {self.name} weight {self.before.weight:g} → {self.after.weight:g}"
        return f"step {self.step}: {self.name} {_score_text(self.before)} → {_score_text(self.after)}"


@dataclass(frozen=True)
class Comparison:
    left: Recording
    right: Recording
    action_difference: Difference | None
    """Where the two first took different actions. Later steps are not compared."""
    divergence: Difference | None
    """The first observation or ending that differs, outside the masks."""
    reward_differences: tuple[Difference, ...]
    term_changes: tuple[TermChange, ...]
    state_differences: tuple[Difference, ...]
    """Each path at the first step where it differs. These never decide the verdict."""
    cut_observation: Uncompared | None = None
    cut_state: Uncompared | None = None
    """The first unmasked part of an observation, and of the state, that cannot be compared."""
    tool_changes: tuple[ToolChange, ...] = ()
    """Of a replay. They leave `verdict` alone, which says whether play can go on from the replay as from the record."""

    @property
    def only_tools_differ(self) -> bool:
        return bool(self.tool_changes) and self.verdict == "same"

    @property
    def verdict(self) -> Verdict:
        if self.divergence and (last := self.right.steps[-1]).index == self.divergence.step:
            recorded = self.left.steps[last.index].error
            if last.error and last.error.fatal and not (recorded and recorded.fatal):
                return "error"
        if self.divergence or self.action_difference:
            return "diverged"
        unasked = any(new.unasked for _, new in zip(self.left.steps, self.right.steps, strict=False))
        if self.reward_differences or unasked:
            return "reward_changed"
        return "skipped" if self.cut_observation else "same"

    @property
    def may_be_same(self) -> bool:
        """Whether nothing is known to differ."""
        return self.verdict in ("same", "skipped") or self.only_unasked

    @property
    def only_unasked(self) -> bool:
        """Whether nothing is known to differ, but a reward is unknown because a judge had no stored reply."""
        return self.verdict == "reward_changed" and not self.reward_differences

    @property
    def first_difference(self) -> Difference | None:
        """The difference that explains the verdict."""
        return self.divergence or self.action_difference or next(iter(self.reward_differences), None)

    @property
    def earliest_difference(self) -> Difference | None:
        found = filter(None, (self.divergence, self.action_difference, *self.reward_differences[:1]))
        return min(found, key=lambda difference: difference.step, default=None)

    def lines(self) -> list[str]:
        """What differs, most important first, one difference a line."""
        lines = []
        if self.verdict == "error" and (error := self.right.steps[-1].error):
            lines.append(f"step {self.right.steps[-1].index}: {error.message}")
        elif self.divergence or self.action_difference:
            lines.append(str(self.first_difference))
        explained = {change.step for change in self.term_changes}
        lines += filter(None, [unasked_line(self.right)])
        lines += map(str, self.term_changes)
        lines += (str(difference) for difference in self.reward_differences if difference.step not in explained)
        lines += (str(cut) for cut in (self.cut_observation, self.cut_state) if cut)
        return lines


def compare(left: Recording, right: Recording, masks: Masks, replayed: bool = False) -> Comparison:
    """With `replayed`, the right side was given the left's actions and may stop short of its end."""
    action_difference = divergence = cut = None
    rewards: list[Difference] = []
    terms: list[TermChange] = []
    compared = 0
    for old, new in zip(left.steps, right.steps, strict=False):
        if not replayed and old.action != new.action:
            before, after = (step.action and step.action.to_json() for step in (old, new))
            action_difference = Difference(old.index, "/action", before, after)
            break
        compared += 1
        # An earlier version's record may hold a token that is redacted today.
        if not divergence and step_divergence(old, right.as_shown(new), masks, stored=True):
            divergence = step_divergence(old, new, masks, stored=True)
        cut = cut or uncompared(old, new, masks)
        rewards += reward_differences(old, new)
        terms += _term_changes(old, new) if old.terms != new.terms else ()
    if not replayed and not action_difference and len(left.steps) != len(right.steps):
        before, after = (_action_at(side, compared) for side in (left, right))
        action_difference = Difference(compared, "/action", before, after)
    states = tuple(itertools.islice(_state_differences(left, right, compared, masks), _MOST_STATE_DIFFERENCES))
    unread = (Uncompared(0, path, mark, mark) for path, mark in either_cuts(left.state_at(0), right.state_at(0), masks))
    cut_parts = cut, cut_state(right, compared, masks) or (None if right.state_at(0) is None else next(unread, None))
    return Comparison(left, right, action_difference, divergence, tuple(rewards), tuple(terms), states, *cut_parts)


def cut_observation(step: Step, masks: Masks) -> Uncompared | None:
    """The first part of it that cannot be compared with another step's."""
    found = cuts(masks.observed(step.observation), "/observation") if is_cut(step.observation) else ()
    return next((Uncompared(step.index, path, mark, mark) for path, mark in found), None)


def cut_state(recording: Recording, steps: int, masks: Masks) -> Uncompared | None:
    """The same for the states of the first so many steps."""
    written = ((step.index, each.path, each.after) for step in recording.steps[1:steps] for each in step.changes)
    for index, place, value in itertools.chain([(0, "", recording.state_at(0))], written):
        for path, mark in state_cuts(value, masks, place):
            return Uncompared(index, path, mark, mark)
    return None


def state_cuts(state: Json, masks: Masks, path: str = "") -> Iterator[tuple[str, Json]]:
    return (cut for cut in cuts(state, path) if not (is_machinery(cut[1]) or masks.hides_state(cut[0])))


def either_cuts(left: Json, right: Json, masks: Masks) -> Iterator[tuple[str, Json]]:
    """The parts of two states that cannot be compared, because one side or both does not hold them."""
    ours = dict(state_cuts(right, masks))
    yield from ours.items()
    # An earlier version did not mark machinery as such.
    theirs = (cut for cut in state_cuts(left, masks) if not is_machinery(pointer.lookup(right, cut[0])))
    yield from (cut for cut in theirs if cut[0] not in ours)


def uncompared(old: Step, new: Step, masks: Masks) -> Uncompared | None:
    """The first part of two observations that one side or both does not hold."""
    if same(old.observation, new.observation) and same(old.info, new.info):
        return cut_observation(new, masks)
    unknown = filter(is_unknown, _observation_changes(old, new, masks))
    marks = (Uncompared(old.index, each.path, each.old, {"$opaque": "not recorded"}) for each in unknown)
    return cut_observation(new, masks) or cut_observation(old, masks) or next(marks, None)


def _observation_changes(old: Step, new: Step, masks: Masks, known: Set[str] = frozenset()) -> Iterator[Change]:
    if not same(old.observation, new.observation):
        yield from diff(*masks.pair(old.observation, new.observation, known), "/observation")
    if not same(old.info, new.info):
        before, after = (masks.without_patterns(_moves_in(step.info)) for step in (old, new))
        yield from diff(before, after, "/info")


def _moves_in(info: Json) -> dict[str, Json]:
    """The part of `info` that tells the agent what it may do. The rest is for logs, and often holds times."""
    if not isinstance(info, dict):
        return {}
    parts = ((key, value, bool(_LISTS_MOVES.search(key))) for key, value in info.items())
    return {key: value if is_one else _moves_in(value) for key, value, is_one in parts if is_one or _moves_in(value)}


def tool_changes(left: Recording, right: Recording, masks: Masks, renamed: Mapping[str, str]) -> Iterator[ToolChange]:
    """Each tool that the agent is told of differently, at the first step where it is. Declared renames do not count."""
    found: set[str] = set()
    for old, new in zip(left.steps, right.steps, strict=False):
        is_as_before = old.index and old.tools is None and new.tools is None
        if is_as_before or left.tools_at(old.index) == right.tools_at(old.index):
            continue
        after = {tool.name: tool.to_json() for tool in right.tools_at(old.index)}
        before = {
            tool.name if tool.name in after else last_name(tool.name, renamed, after): tool.to_json()
            for tool in left.tools_at(old.index)
        }
        for name in (each for each in {**before, **after} if each not in found):
            sides = [
                masks.without_patterns(side[name]) if name in side else pointer.MISSING for side in (before, after)
            ]
            if name in before and name in after:
                changes = diff(*(with_last_names(side, renamed) for side in sides))
                if (change := next((each for each in changes if each.op != "reorder"), None)) is None:
                    continue
                path, sides = change.path, [change.old, change.new]
            else:
                path = ""
            found.add(name)
            yield ToolChange(old.index, pointer.child("/tools", name) + path, *sides)


def is_unknown(change: Change) -> bool:
    """Whether the two sides may be one value, of which more was read on one side than on the other.

    A record made by an earlier version holds less of some values.
    """
    before, after = change.before, change.after
    if change.op != "replace":
        return change.op == "add" and (change.path.endswith(f"/{ATTRIBUTES}") or is_attributes(after))
    if not (isinstance(before, (dict, list)) and isinstance(after, (dict, list))):
        return False
    names = [side.get("$opaque") if isinstance(side, dict) else None for side in (before, after)]
    if all(names):
        return bool(names[0] == names[1])
    if any(names):
        return True
    if isinstance(before, dict) and isinstance(after, dict):
        return (is_cut(before) and not is_cut(after)) or (NATIVE in after and NATIVE not in before)
    return False


def step_divergence(
    old: Step, new: Step, masks: Masks, stored: bool = False, known: Set[str] = frozenset()
) -> Difference | None:
    """How the world behaved differently on a step, if it did. A `stored` step may hold less than is read today.

    `known` is as for `Masks.pair`.
    """
    if old.unsent or new.unsent:
        return None
    before, after = (step.error.kind if step.error and step.error.fatal else None for step in (old, new))
    if before != after:
        return Difference(old.index, "/error", before, after)
    for change in _observation_changes(old, new, masks, known):
        if not (stored and is_unknown(change)):
            return Difference(old.index, change.path, change.old, change.new)
    # A gate that was not scored might have ended the episode.
    open_gate = any(term.kind == "gate" and term.status == "not_evaluated" for term in (*old.terms, *new.terms))
    for field in () if open_gate and (old.unasked or new.unasked) else ("terminated", "truncated", "seat"):
        if getattr(old, field) != getattr(new, field):
            return Difference(old.index, f"/{field}", getattr(old, field), getattr(new, field))
    # An edit that no longer applies leaves the world on another course.
    if not old.is_turn and bool(old.error) != bool(new.error):
        return Difference(old.index, "/error", old.error and old.error.message, new.error and new.error.message)
    return None


def reward_differences(old: Step, new: Step) -> Iterator[Difference]:
    if new.unasked or (old.unasked and new.reward is None):
        # The sum is unknown, but the other terms can still be compared.
        before = {term.key: term for term in old.terms if term.status != "not_evaluated"}
        for term in (term for term in new.terms if term.status != "not_evaluated" and term.key in before):
            if (was := before[term.key].score) != term.score:
                yield Difference(old.index, pointer.child("/terms", term.key), was, term.score)
    elif old.reward != new.reward or old.grader_failed != new.grader_failed:
        yield Difference(old.index, "/reward", old.reward, new.reward)
    elif old.rewards != new.rewards:
        yield Difference(old.index, "/rewards", old.rewards, new.rewards)


def state_changes(left: Json, right: Json, masks: Masks) -> Iterator[Change]:
    """The differences between two states, outside the masks. None means equal only without `state_cuts`."""
    if left is None or right is None or same(left, right):
        return
    for change in diff(masks.without_patterns(left), masks.without_patterns(right)):
        if not (masks.hides_state(change.path) or is_other_episode_id(change.path, change.before, change.after)):
            yield change


def contrast(before: Json, after: Json, limit: int = 60) -> tuple[str, str]:
    """Two values for one line. Long texts are shown from just before the place where they part."""
    if isinstance(before, str) and isinstance(after, str):
        pairs = enumerate(zip(before, after, strict=False))
        parting = next((index for index, (old, new) in pairs if old != new), min(len(before), len(after)))
        if parting > limit - _CONTEXT:
            before, after = ("…" + text[parting - _CONTEXT :] for text in (before, after))
    return brief(before, limit), brief(after, limit)


def _action_at(recording: Recording, index: int) -> Json:
    action = recording.steps[index].action if index < len(recording.steps) else None
    return action.to_json() if action else pointer.MISSING


def _term_changes(old: Step, new: Step) -> Iterator[TermChange]:
    before, after = ({(term.name, term.seat): term for term in step.terms} for step in (old, new))
    for key in {**before, **after}:
        pair = before.get(key), after.get(key)
        left, right = (term and (term.score, term.weight, term.status) for term in pair)
        if left != right:
            yield TermChange(old.index, key[0], *pair)


def _score_text(term: Term | None) -> str:
    if term is None:
        return "(absent)"
    return show_number(term.score) if term.status == "ok" else term.status.replace("_", " ")


def _state_differences(left: Recording, right: Recording, steps: int, masks: Masks) -> Iterator[Difference]:
    if left.state_at(0) is None or right.state_at(0) is None:
        return
    seen: set[str] = set()
    for index in range(steps):
        old, new = left.steps[index].changes, right.steps[index].changes
        if index and same(list(map(vars, old)), list(map(vars, new))):
            continue
        for change in state_changes(left.state_at(index), right.state_at(index), masks):
            if change.path not in seen and not is_unknown(change):
                seen.add(change.path)
                yield Difference(index, change.path, change.old, change.new)
