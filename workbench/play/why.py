"""Why an episode earned what it did: each term, the steps that paid or cost, and the state that a term read."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import dataclass

from workbench.model import pointer
from workbench.model.action_text import format_action
from workbench.model.session import Recording
from workbench.model.step import Term
from workbench.model.text import counted
from workbench.model.trace import Trace
from workbench.model.values import TAGS, Json, brief, show_number

_MOST_ALIKE = 4
_MOST_GROUPS = 6


@dataclass(frozen=True)
class Account:
    """One term over the whole episode."""

    key: str
    scored: tuple[tuple[int, Term], ...]
    """With the index of each step."""

    @property
    def total(self) -> float | None:
        """None where it failed, or the framework does not say what it added."""
        terms = [term for _, term in self.scored]
        added = [term.contribution for term in terms if term.contribution is not None]
        return math.fsum(added) if added and not any(term.crashed for term in terms) else None

    @property
    def notable(self) -> list[tuple[int, Term]]:
        """The steps on which it paid, cost or failed."""
        return [(index, term) for index, term in self.scored if _effect(term)]

    @property
    def main_step(self) -> int | None:
        """Where it failed, else where it weighed most, else where it was last scored."""

        def weight(scored: tuple[int, Term]) -> tuple[bool, bool, float, int]:
            index, term = scored
            return term.crashed, term.kind == "gate" and term.score == 0, abs(term.contribution or 0), index

        return max(self.scored, key=weight)[0] if self.scored else None

    @property
    def story(self) -> str:
        """Such as `-0.10 on steps 1-3, 5 · +1.00 on step 6`."""
        if not self.scored:
            return "never scored"
        groups: dict[str, list[int]] = {}
        for index, term in self.notable:
            groups.setdefault(_effect(term), []).append(index)
        if not groups:
            _, last = self.scored[-1]
            nothing = "not scored" if last.score is None else "passed" if last.kind == "gate" else "paid nothing"
            groups[nothing] = [index for index, _ in self.scored]
        told = [f"{effect} on {_steps(indexes)}" for effect, indexes in groups.items()]
        rest = sum(map(len, list(groups.values())[_MOST_GROUPS:]))
        return " · ".join(told[:_MOST_GROUPS] + [f"and {counted(rest, 'more step')}"] * bool(rest))


def _effect(term: Term) -> str:
    if term.crashed:
        return "crashed"
    if term.kind == "gate" and term.score == 0:
        return "failed"
    if term.contribution:
        return show_number(term.contribution, signed=True)
    return f"scored {show_number(term.score)}" if term.score and term.kind != "gate" else ""


def _steps(indexes: list[int]) -> str:
    runs = [[index for _, index in run] for _, run in itertools.groupby(enumerate(indexes), lambda at: at[1] - at[0])]
    spans = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    if len(spans) > _MOST_GROUPS:
        return f"{len(indexes):,} steps from {indexes[0]} to {indexes[-1]}"
    return f"step{'s' * (len(indexes) > 1)} {', '.join(spans)}"


def accounts(recording: Recording) -> list[Account]:
    scored: dict[str, list[tuple[int, Term]]] = {}
    for step in recording.steps:
        for term in step.terms:
            scored.setdefault(term.key, []).append((step.index, term))
    names = {terms[0][1].name for terms in scored.values()}
    scored |= {spec.name: [] for spec in recording.description.terms if spec.name not in names}
    return [Account(key, tuple(terms)) for key, terms in scored.items()]


def remainder(recording: Recording, found: list[Account]) -> str:
    """A sentence, if the terms do not explain the return."""
    total = recording.returns[-1]
    if not any(account.scored for account in found):
        return (
            "No term has been scored." if total is None else "The environment does not say how its reward is made up."
        )
    added = math.fsum(account.total or 0 for account in found)
    if total is None or any(step.rewards for step in recording.steps) or math.isclose(added, total, abs_tol=1e-9):
        return ""
    if not any(term.has_weight for account in found for _, term in account.scored):
        return "It is not known how these terms make up the reward."
    return f"The terms account for {show_number(added)} of {show_number(total)}. The framework does not say more."


@dataclass(frozen=True)
class Read:
    """A part of the state that a term read. With a `*` in the path, `count` parts that are alike."""

    path: str
    value: Json
    """After the step."""
    written: int
    """The last step that changed it, or any of them. 0 is the reset."""
    action: str
    count: int = 1
    absent: bool = False
    """Whether the term looked up a key that was not there."""

    @property
    def text(self) -> str:
        return (
            f"{self.count:,} values" if self.count > 1 else brief(pointer.MISSING if self.absent else self.value, 200)
        )


def reads(recording: Recording, index: int, trace: Trace) -> list[Read]:
    """What the agent changed comes first."""
    state = recording.state_at(index)
    values = {path: pointer.lookup(state, path) for path in trace.reads if _is_in(state, path)}
    written = _last_writes(recording, index, list(values))
    patterns = {path: _patterns(path) for path in values}
    sizes = Counter(pattern for each in patterns.values() for pattern in each)
    groups: dict[str, list[str]] = {}
    for path in sorted(values, key=lambda path: -written[path]):
        groups.setdefault(max(patterns[path], key=sizes.__getitem__, default=path), []).append(path)
    found = []
    for pattern, paths in groups.items():
        alone = [path for path in paths if written[path] or values[path] is pointer.MISSING][:_MOST_ALIKE]
        alone = paths if len(paths) - len(alone) < 3 else alone
        for path in alone:
            absent, action = values[path] is pointer.MISSING, _action(recording, written[path])
            found.append(Read(path, None if absent else values[path], written[path], action, absent=absent))
        if rest := [path for path in paths if path not in alone]:
            found.append(Read(pattern, None, written[rest[0]], _action(recording, written[rest[0]]), len(rest)))
    return sorted(found, key=lambda read: (-read.written, not read.absent, read.path))


def _is_in(state: Json, path: str) -> bool:
    """A key that a plain dict lacks counts. An object's missing attribute is a property, which is no state."""
    holder = pointer.lookup(state, path.rpartition("/")[0])
    is_plain = isinstance(holder, dict) and TAGS.isdisjoint(holder.keys() - {"$keys"}) and '"…"' not in holder
    return is_plain or pointer.lookup(state, path) is not pointer.MISSING


def _patterns(path: str) -> list[str]:
    """The path with each of its parts but the first as a star."""
    parts = path.split("/")
    first = 4 if path.startswith("/@") else 2
    return ["/".join([*parts[:at], "*", *parts[at + 1 :]]) for at in range(first, len(parts))]


def _last_writes(recording: Recording, index: int, paths: list[str]) -> dict[str, int]:
    """Only paths near a change are worth a search through the steps."""
    changes = [change for step in recording.steps[1 : index + 1] for change in step.changes]
    # An insertion or removal shifts the later items of a list.
    changed = {change.path if change.op == "replace" else change.path.rpartition("/")[0] for change in changes}
    above = {ancestor for path in changed for ancestor in _lineage(path)}
    return {
        path: recording.last_write(path, index) if path in above or not changed.isdisjoint(_lineage(path)) else 0
        for path in paths
    }


def _lineage(path: str) -> list[str]:
    return [*(path[:at] for at, letter in enumerate(path) if letter == "/"), path]


def _action(recording: Recording, index: int) -> str:
    action = recording.steps[index].action
    if action is None:
        return "reset"
    return format_action(action, recording.tools_at(index - 1), recording.description.operations)


def caveats(recording: Recording, trace: Trace, found: list[Read]) -> list[str]:
    """What the trace cannot tell."""
    if not trace.calls:
        return [*trace.gaps, "The term's code did not run in Python on this step, or its source cannot be read."]
    told = list(trace.gaps)
    if recording.state_at(0) is None:
        told.append("The session holds no state, so what the term read is not known.")
    elif not found:
        told.append("No read of the state was seen. The term may use only its arguments or the agent's messages.")
    elif trace.whole_step:
        told.append("The reward is computed inside the step, so these are the reads of the whole step.")
    return told
