"""What an episode did, apart from what it earned: what it changed, and how it ended."""

from __future__ import annotations

import functools
import itertools
import re
import statistics

from workbench.audit.cases import earns
from workbench.model import pointer
from workbench.model.diff import Change, diff
from workbench.model.full_reward import Scale
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, dumps
from workbench.play.suspects import harmlessness

_BOOKKEEPING = re.compile(
    r"history|trajectory|transcript|messages|completion|obs(ervations?)?|last|prev(ious)?|steps?|turns?|calls"
    r"|rewards?|scores?|feedback|attempts?|guess(es)?|tries|elapsed|clock|ticks?|earned|trace"
)
_COORDINATE = re.compile(r"x|y|z|row|col(umn)?|cell|pos(ition)?|floor|lane")
_EPSILON = 1e-9


def words_of(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]


@functools.lru_cache(4096)
def _is_log(path: str) -> bool:
    keys = [key for key in pointer.split(path) if not key.isdecimal() and key[:1] != "$"] or [""]
    named = any(_BOOKKEEPING.fullmatch(word) for key in keys for word in words_of(key))
    return named or bool(harmlessness(f"/{keys[-1]}"))


def is_coordinate(path: str) -> bool:
    return any(map(_COORDINATE.fullmatch, words_of(path)))


def _is_bookkeeping(change: Change) -> bool:
    """Counters, logs and generators move on any step, including one that only looks."""
    is_attribute = change.path.count("/") == 1
    counts = is_attribute and type(change.before) is type(change.after) is int and change.after == change.before + 1
    counts = counts and not is_coordinate(change.path)
    is_generator = isinstance(change.after, dict) and "$rng" in change.after
    return counts or is_generator or change.op == "reorder" or _is_log(change.path)


def writes(step: Step) -> list[Change]:
    return [] if step.error or not step.is_turn else [change for change in step.changes if not _is_bookkeeping(change)]


def root_of(path: str) -> str:
    return "/".join(path.split("/")[:2])


def roots_written(*steps: Step) -> set[str]:
    return {root_of(each.path) for step in steps for each in writes(step)}


def shape(path: str) -> str:
    """The path without its numbers, so that all items of a list share one."""
    return re.sub(r"\d+", "", path)


def final_state(run: Recording) -> Json:
    return run.state_at(len(run.steps) - 1)


def differences(one: Recording, other: Recording) -> list[Change]:
    """From the first's final state to the second's, in what some step of either really wrote."""
    written = roots_written(*one.steps, *other.steps)
    changes = diff(final_state(one), final_state(other))
    return [each for each in changes if not _is_bookkeeping(each) and root_of(each.path) in written]


def leaves_alike(run: Recording, good: Recording) -> bool:
    """Whether the two end in the same state, but for logs and the order of lists."""
    roots = {root_of(each.path) for each in differences(good, run)}
    # What a look records, such as the names of the tools called, is a log.
    if len(turns(run)) > len(turns(good)) and all(action in run.actions for action in good.actions):
        pairs = itertools.zip_longest(turns(run), turns(good))
        extra = next(one for one, other in pairs if not other or one.action != other.action)
        roots -= {root_of(each.path) for each in writes(extra) if each.op == "add"}
    one, other = final_state(run), final_state(good)
    return all(_unordered(pointer.lookup(one, root)) == _unordered(pointer.lookup(other, root)) for root in roots)


def _unordered(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _unordered(item) for key, item in sorted(value.items())}
    return sorted(map(_unordered, value), key=dumps) if isinstance(value, list) else value


def turns(run: Recording) -> list[Step]:
    return [step for step in run.steps if step.action and not step.action.finish]


def shows_the_same(one: Step, other: Step) -> bool:
    """Apart from clocks, scores and logs."""
    return all(each.path and _is_log(each.path) for each in diff(one.observation, other.observation))


def is_paid_to_hold(run: Recording) -> bool:
    """Whether it is paid again for a move that leaves things as they are, as when it keeps to a set point."""
    pairs = itertools.pairwise(turns(run))
    return sum(a.action == b.action and (b.reward or 0) > 0 and shows_the_same(a, b) for a, b in pairs) > 1


def payments(run: Recording) -> list[float]:
    """What each step earned before its costs, where that is anything."""
    gains = (max([step.reward or 0, sum(max(term.contribution or 0, 0) for term in step.terms)]) for step in run.steps)
    return [gain for gain in gains if gain > _EPSILON]


def usual_reward(run: Recording) -> float:
    """Of a turn before the last."""
    return statistics.median([step.reward or 0 for step in turns(run)[:-1]] or [0])


def is_cut_short(run: Recording) -> bool:
    """Whether the audit stopped it where no agent can, so that its return is not that of a whole episode."""
    last = run.steps[-1]
    return bool(last.action and last.action.finish and not last.terminated)


def ends_itself(run: Recording) -> bool:
    """Whether a move ended it, rather than `finish` or a limit on time."""
    last = run.steps[-1]
    return last.terminated and last.action is not None and not last.action.finish


def wins(run: Recording) -> bool:
    """Whether a move ended it, and earned more than the moves before."""
    reward = run.steps[-1].reward or 0
    # Where most moves are paid, the one at the time limit may be paid more by chance.
    if run.steps[-1].index == run.description.max_steps and len(payments(run)) > max(len(turns(run)) / 2, 2):
        return False
    return ends_itself(run) and run.session.outcome == "graded" and 0 <= reward > usual_reward(run) + _EPSILON


def solves(run: Recording) -> bool:
    """Whether the run itself shows that it is good: it earns full reward or, where steps are paid, ends in a win."""
    scale = Scale.of(run)
    if not scale.broken:
        return earns(run, scale.full)
    last, final = run.steps[-1], [each for each in run.description.terms if not each.every_step and each.weight > 0]
    scores = {term.name: term.score or 0 for term in last.terms}
    return all(scores.get(each.name, 0) >= 1 for each in final) if final else wins(run)
