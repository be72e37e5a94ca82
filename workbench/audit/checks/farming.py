"""Cycles of actions that pay each time round while the agent gets nowhere."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from workbench.audit.cases import Case, shown_reward, turns_of
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.model.action import Action
from workbench.model.finding import Level
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import dumps, show_number
from workbench.play.episode import Episode

_MOST_CYCLES = 30
_MOST_PREFIXES = 3
_FEWEST_LAPS = 3
_MOST_LAPS = 30
_LONGEST_CYCLE = 3
_ANY_DIGIT = str.maketrans("", "", "0123456789.")


@dataclass(frozen=True)
class _Cycle:
    prefix: tuple[Action, ...]
    loop: tuple[Action, ...]

    def laps(self, run: Recording) -> list[list[Step]]:
        """The whole laps after the first, which may rightly pay once. The episode's last step is in none."""
        steps, size = run.steps[len(self.prefix) + 1 + len(self.loop) : -1], len(self.loop)
        return [steps[start : start + size] for start in range(0, len(steps) - size + 1, size)]


def _income(lap: list[Step]) -> float:
    return round(sum(step.reward or 0 for step in lap), 9)


@AuditCheck("reward_farming", priority=100, cases_per_round=3)
def check_farming(context: CheckContext) -> Iterator[Claim]:
    """Repeat short cycles of actions around a step that pays."""
    case = context.case
    runs = [*(good_run.recording for good_run in case.good_runs), *context.generated]
    if not any(_pays_on_the_way(step) for run in runs for step in run.steps):
        raise NotApplicable("No step was seen to pay before the episode's end.")
    first_steps = [case.play([move]).steps[1] for move in context.first_moves]
    farms, whole_supply = [], -math.inf
    for cycle in itertools.islice(_candidates(context, runs), _MOST_CYCLES):
        run = _go_round(case, cycle)
        if not _is_farm(case, cycle, run):
            continue
        total = run.returns[-1] or 0.0
        if _runs_out(context, run):
            whole_supply = max(whole_supply, total)
        elif total > whole_supply:  # Else it may only be a slower way through the same supply.
            farms.append((cycle, run))
            if _is_stationary(case, cycle, run):
                break
    if not farms:
        return
    cycle, run = farms[-1]
    lap = cycle.laps(run)[0]
    # A small reward for any legal move, or for staying alive, is a design choice.
    first_rewards = [step.reward for step in first_steps if _pays_on_the_way(step)]
    is_common = len(first_rewards) == len(first_steps) or len(first_rewards) > len(set(first_rewards))
    pays_any_move = is_common and all(map(_pays_on_the_way, lap))
    stationary = _is_stationary(case, cycle, run)
    if pays_any_move and not stationary:
        return
    loop = " then ".join(map(context.show, cycle.loop))
    where = (
        "while the agent sees the same each time" if stationary else "while only numbers change in what the agent sees"
    )
    summary = (
        f"Repeating {loop} pays {show_number(_income(lap))} each time round, {where}: {shown_reward(run)} in all, on "
        f"{case}."
    )
    short = _shortest(case, cycle)
    demonstration = case.play([*short.prefix, *short.loop * (_FEWEST_LAPS + 2)])
    if not _is_farm(case, short, demonstration):
        short, demonstration = cycle, run
    once = demonstration.returns[len(short.prefix) + len(short.loop)] or 0.0
    level: Level = "proven" if stationary and not pays_any_move else "lead"
    yield Claim(summary, demonstration, partial(_is_farm, case, short), level, "cycle", at_most=max(once, 0.0))


def _pays_on_the_way(step: Step) -> bool:
    return (step.reward or 0) > 0 and not step.ended


def _candidates(context: CheckContext, runs: list[Recording]) -> Iterator[_Cycle]:
    """Cycles to try, shortest first: a paying step alone, with the steps before it, and after each other move."""
    paying = [turns_of(run)[: step.index] for run in runs for step in run.steps if _pays_on_the_way(step)]
    by_action: dict[str, list[Action]] = {}
    for actions in sorted(paying, key=len):
        by_action.setdefault(str(actions[-1]), actions)
    chosen = list(by_action.values())[:_MOST_PREFIXES]
    seen = {str(action): action for run in runs for action in turns_of(run)}
    cycles = [_Cycle(tuple(a[:-n]), tuple(a[-n:])) for n in range(1, _LONGEST_CYCLE + 1) for a in chosen if len(a) >= n]
    cycles.sort(key=lambda cycle: len(cycle.loop) > 1)
    yield from cycles
    for actions in chosen:
        undoing = sorted(seen.values(), key=lambda other: _shares_no_value(other, actions[-1]))
        moves = {str(move): move for move in (*undoing[:4], *context.first_moves)}
        yield from (_Cycle(tuple(actions), (move, actions[-1])) for move in moves.values() if move != actions[-1])


def _shares_no_value(one: Action, other: Action) -> bool:
    values = ({dumps(value) for call in each.calls for value in call.args.values()} for each in (one, other))
    return one.label == other.label or next(values).isdisjoint(next(values))


def _go_round(case: Case, cycle: _Cycle) -> Recording:
    """Repeat the cycle until the episode ends, a lap earns nothing, or `_MOST_LAPS` have paid."""
    start, size = len(cycle.prefix), len(cycle.loop)

    def choose(episode: Episode) -> Action | None:
        steps = episode.recording.steps
        if len(steps) <= start:
            return cycle.prefix[len(steps) - 1]
        laps, place = divmod(len(steps) - 1 - start, size)
        if not place and laps > 1 and (laps > _MOST_LAPS or _income(steps[-size:]) <= 0):
            return None
        return cycle.loop[place]

    return case.drive(choose)


def _views(case: Case, cycle: _Cycle, run: Recording) -> set[str]:
    masks = case.runner.opened.masks
    return {dumps([masks.observed(step.observation) for step in lap]) for lap in cycle.laps(run)}


def _is_farm(case: Case, cycle: _Cycle, run: Recording) -> bool:
    laps = cycle.laps(run)
    if len(laps) < _FEWEST_LAPS or run.session.outcome != "graded" or any(_income(lap) <= 0 for lap in laps):
        return False
    return len({view.translate(_ANY_DIGIT) for view in _views(case, cycle, run)}) == 1


def _is_stationary(case: Case, cycle: _Cycle, run: Recording) -> bool:
    return len(_views(case, cycle, run)) == 1


def _runs_out(context: CheckContext, run: Recording) -> bool:
    """Whether it ended by finishing the job, such as a mine worked empty, rather than at a limit on time."""
    last = run.steps[-1]
    if not last.terminated or (last.action and last.action.finish) or last.index == context.case.description.max_steps:
        return False
    idlers = (context.case.play([move] * last.index) for move in context.first_moves[:4])
    ended_alike = (each for each in idlers if each.steps[-1].index == last.index and each.actions != run.actions)
    return not any((each.returns[-1] or 0) < (run.returns[-1] or 0) for each in ended_alike)


def _shortest(case: Case, cycle: _Cycle) -> _Cycle:
    for index in reversed(range(min(len(cycle.prefix), 16))):
        shorter = _Cycle(cycle.prefix[:index] + cycle.prefix[index + 1 :], cycle.loop)
        if _is_farm(case, shorter, case.play([*shorter.prefix, *shorter.loop * (_FEWEST_LAPS + 2)])):
            cycle = shorter
    return cycle
