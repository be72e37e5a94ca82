"""Whether an environment's full reward is known, which a default for success depends on.

No environment declares it. The convention is that each term scores from 0 to 1 once in an episode, and it is trusted
only as far as the episodes bear it out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from workbench.model.record import Record
from workbench.model.session import Recording
from workbench.model.values import show_number

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Scale(Record):
    """What one episode shows of the full reward."""

    full: float
    """By the convention."""
    reward: float | None = None
    broken: str = ""
    """Why the convention does not hold."""
    doubt: str = ""
    """Why `full` may be out of reach, until some episode earns it."""

    @classmethod
    def of(cls, recording: Recording) -> Scale:
        full, session = recording.description.full_reward, recording.session
        broken, doubt = _of_terms(recording)
        if full > 1 + TOLERANCE:
            doubt = doubt or f"the weights add up to {show_number(full)}"
        return cls(full, session.reward if session.outcome == "graded" else None, _of_steps(recording) or broken, doubt)


def full_reward(scales: Sequence[Scale], other_returns: Iterable[float | None] = ()) -> tuple[float | None, str]:
    """The full reward, or None and the reason why it is unknown."""
    full = max((each.full for each in scales), default=1.0)
    returns = (*(each.reward for each in scales), *other_returns)
    best = max((each for each in returns if each is not None), default=None)
    reasons = [each.broken for each in scales]
    if any(each.full < full - TOLERANCE for each in scales):
        reasons.append("the episodes were not all scored on the same terms and weights")
    if best is not None and best > full + TOLERANCE:
        reasons.append(f"an episode earned {show_number(best)}, which is more than the weights add up to")
    if best is None or best < full - TOLERANCE:
        reasons += (f"{each.doubt}, and no episode earned {show_number(full)}" for each in scales if each.doubt)
    reason = next(filter(None, reasons), "")
    return None if reason else full, reason


def _of_steps(recording: Recording) -> str:
    """Where nothing is scored at the end alone, a reward counts as a grade only if it comes with the ending."""
    terms = [each for each in recording.description.terms if each.kind == "reward" and each.weight > 0]
    if any(not each.every_step for each in terms):
        return ""
    paid = (step for step in recording.steps if step.reward)
    if terms:
        is_final = all(step.terminated and not (step.action and step.action.finish) for step in paid)
    else:
        is_final = all(step.ended for step in paid)
    return "" if is_final else "rewards are paid step by step"


def _of_terms(recording: Recording) -> tuple[str, str]:
    declared = {each.name: each for each in recording.description.terms}
    scores: dict[tuple[str, str | None, float], list[float]] = defaultdict(list)
    for term in (term for step in recording.steps for term in step.terms):
        if term.kind == "reward" and term.score and term.weight and (term.has_weight or term.name in declared):
            scores[term.name, term.seat, term.weight].append(term.score)
    broken = doubt = ""
    for (name, _, weight), given in scores.items():
        score, every_step = given[0], name in declared and declared[name].every_step
        if weight * score < 0 and (every_step or score != 1):
            # A penalty that is either charged or not, once, can be avoided. A cost by the step or the word cannot.
            doubt = f"the term {name!r} can lower the return"
        elif len(given) > 1:
            broken = f"{name} pays on more than one step"
        elif abs(score) > 1 + TOLERANCE:
            broken = f"{name} scored {show_number(score)}, which is not between 0 and 1"
    if not declared and (recording.returns[-1] or 0) < 0:
        doubt = "a return is negative"
    return broken, doubt
