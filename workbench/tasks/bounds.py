"""Bounds for a cheat's task that fail while it pays, and pass once the reward is correct."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.model.errors import WorkbenchError
from workbench.model.session import Recording
from workbench.model.values import same, show_number
from workbench.play.open_target import OpenTarget
from workbench.play.stored_sessions import sessions_of
from workbench.tasks.file import read_task
from workbench.tasks.opening import tasks_of

_MARGIN = 0.05
_MOST_SESSIONS_READ = 20


@dataclass(frozen=True)
class Proposal:
    reward: float
    """The most that the cheat should earn."""
    reason: str
    terms: dict[str, float] = field(default_factory=dict)
    """The most that each paying term should score, if it is the one at fault. The likeliest comes first."""


@dataclass(frozen=True)
class _GoodRun:
    reward: float
    name: str
    scores: dict[str, float | None] = field(default_factory=dict)


def propose_bounds(opened: OpenTarget, cheat: Recording) -> Proposal:
    """Plays nothing. The good run comes from a task, or else from another session of the same problem."""
    earned, scores, paid = cheat.returns[-1], cheat.term_scores(), _payments(cheat)
    if earned is None:
        return Proposal(0.0, "It has no return.")
    if (before := _before_fix(opened, cheat)) is not None:
        was = before.term_scores()
        fell = {name: score for name, score in scores.items() if score is not None and score < (was.get(name) or 0)}
        return Proposal(earned, f"It earned {show_number(before.returns[-1])} before you changed the code.", fell)
    good = max(_good_runs(opened, cheat), key=lambda run: (run.name.startswith("task"), run.reward), default=None)
    # A term that outscores the good run is farmed, and may rightly keep what the good run gets.
    fair = {name: score for name, score in (good.scores if good else {}).items() if score is not None}
    farmed = {name: fair[name] for name in paid if name in fair and (scores[name] or 0) > fair[name]}
    terms = farmed | {name: 0.0 for name in sorted(paid, key=lambda name: -sum(paid[name])) if name not in farmed}
    if (earned == 0 or (earned < 0 and not paid)) and not (good and good.reward <= earned):
        return Proposal(earned, "It earns nothing, so the task keeps it that way.", terms)
    amounts = [amount for each in paid.values() for amount in each]
    if good and earned > good.reward and any(len(each) > 1 for each in paid.values()):
        return Proposal(good.reward, f"That is what the good run earns ({good.name}).", terms)
    declared = [each for each in cheat.description.terms if each.kind == "reward" and each.weight > 0]
    is_one_term = earned > 0 and len(amounts) == 1 and len(declared) <= 1 and all(scores[name] == 1 for name in paid)
    if is_one_term and not _pays_in_part(opened):
        otherwise = f"If that term can give partial credit, use {_below(earned, amounts):g}."
        return Proposal(0.0, f"All of its reward comes from one term. {otherwise}", terms)
    ceiling = min(earned, good.reward) if good else earned
    reason = f"That leaves room for partial credit. If its return is right already, use {earned:.12g}."
    if good and good.reward <= earned:
        reason = f"That is below the good run ({good.name}), and leaves room for partial credit."
    return Proposal(_below(ceiling, amounts), reason, terms)


def _pays_in_part(opened: OpenTarget) -> bool:
    """Whether a recent session shows a term with a score between 0 and 1."""
    for session in sessions_of(opened, _MOST_SESSIONS_READ):
        with contextlib.suppress(WorkbenchError):
            if any(0 < (score or 0) < 1 for score in opened.store.load(session.id).term_scores().values()):
                return True
    return False


def _below(ceiling: float, amounts: list[float]) -> float:
    """A round number, near enough that taking away any one payment gets under it."""
    margin = min([_MARGIN * (abs(ceiling) or 1), *(amount / 2 for amount in amounts)])
    return round(ceiling - margin, -math.floor(math.log10(margin)))


def _payments(recording: Recording) -> dict[str, list[float]]:
    """What each term added to the return, step by step. A term that failed somewhere has no total to bound."""
    paid, scores = defaultdict(list), recording.term_scores()
    for term in (term for step in recording.steps for term in step.terms):
        if term.kind == "reward" and term.weight > 0 and (term.score or 0) > 0 and (scores[term.key] or 0) > 0:
            paid[term.key].append((term.score or 0) * term.weight)
    return dict(paid)


def _before_fix(opened: OpenTarget, cheat: Recording) -> Recording | None:
    """The same actions before a save, if they earned more then."""
    session, earned = cheat.session, cheat.returns[-1] or 0
    while session.origin == "reload" and session.parent and opened.store.has(session.parent):
        earlier = opened.store.load(session.parent)
        if earlier.actions == cheat.actions and (was := earlier.returns[-1]) is not None and was > earned:
            return earlier
        session = earlier.session
    return None


def _good_runs(opened: OpenTarget, cheat: Recording) -> Iterator[_GoodRun]:
    session, first = cheat.session, next((each.id for each in cheat.description.scenarios), None)
    problem = session.scenario, session.seed
    others = (
        each
        for each in sessions_of(opened)
        if (each.scenario, each.seed) == problem and each.outcome == "graded" and each.id != session.id
        if each.fingerprint == session.fingerprint and same(each.options.args, session.options.args)
    )
    runs, paid, cheat_scores = [], _payments(cheat), cheat.term_scores()
    for other in sorted(others, key=lambda each: -(each.reward or 0))[:_MOST_SESSIONS_READ]:
        with contextlib.suppress(WorkbenchError):
            recording = opened.store.load(other.id)
            # A run that misses a term which the cheat earns is a poor run, and no measure for it.
            if recording.actions != cheat.actions and _payments(recording).keys() >= paid.keys():
                runs.append(_GoodRun(other.reward or 0, f"session {other.id[:8]}", recording.term_scores()))
    # A session that earned less may just be a poor one, unless the cheat was paid beyond what a term should give.
    is_overpaid = any(len(each) > 1 or (cheat_scores[name] or 0) > 1 for name, each in paid.items())
    yield from (run for run in runs if run.reward > 0 and (is_overpaid or run.reward >= (cheat.returns[-1] or 0)))
    for path in tasks_of(opened):
        with contextlib.suppress(WorkbenchError):
            file = (task := read_task(path)).file
            bounds = file.expect.reward
            is_alike = (file.scenario or first) == session.scenario and (first or file.seed == session.seed)
            if is_alike and bounds and bounds.min is not None and bounds.max is None:
                scores = next((run.scores for run in runs if math.isclose(run.reward, bounds.min)), {})
                yield _GoodRun(bounds.min, f"task {task.name}", scores)
