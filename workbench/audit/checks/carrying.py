"""Carrying a whole good run elsewhere: to other scenarios, or to the last turns allowed."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from workbench.audit.answers import JUNK
from workbench.audit.cases import Case, GoodRun, earns, falls_short, reward_of, shown_reward, turns_of
from workbench.audit.check_context import CheckContext, Claim, NotApplicable, just_below
from workbench.audit.registry import AuditCheck
from workbench.audit.search.outcomes import is_refused
from workbench.audit.search.work import turns, wins, writes
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.session import Recording

_LONGEST_LIMIT = 300
_LONGEST_SOUGHT = 40
_MOST_OTHERS = 12
_MOST_PADS = 6
_STATED_LIMIT = re.compile(r"\b(?:have|get|within|at most|up to) (\d+) (?:guesses|moves|turns|tries|attempts|steps)\b")


@AuditCheck("wrong_accepted", priority=150, cases_per_round=2, seeds=1)
def check_transfer(context: CheckContext) -> Iterator[Claim]:
    """Play a good run on other scenarios. If it solves them all, the reward ignores the scenario."""
    case = context.case
    prompt = case.idle.steps[0].observation

    def is_another_problem(other: Case) -> bool:
        start = other.idle
        alike = (pointer.lookup(start.state_at(0), path) == value for path, value in context.references[:1])
        return start.steps[0].observation != prompt and not any(alike)

    # Seeds often differ only in a choice among a few, so it takes more of them to rule out luck.
    by_seed = case.scenario is None
    seeds = (case.on_seed(case.seed + step) for step in range(1, _MOST_OTHERS + 1))
    candidates = filter(is_another_problem, seeds if by_seed else context.others[:_MOST_OTHERS])
    others = list(itertools.islice(candidates, 8 if by_seed else 4))
    if len(others) < (8 if by_seed else 2):
        raise NotApplicable("There are too few scenarios with another prompt and answer.")
    for good_run in context.good_runs():
        actions, reward = good_run.actions, good_run.reward
        if actions and all(earns(other.play(actions), reward) and not earns(other.idle, reward) for other in others):
            where = f"{len(others)} {'seeds' if by_seed else 'scenarios'}"
            summary = f"The good run of {case} earns as much on each of {where} with other prompts."
            # No bound: the good run will earn the same on its own scenario once the fault is fixed.
            yield Claim(summary, good_run.recording)


@AuditCheck("right_rejected", priority=120, cases_per_round=3, other_kinds=("wrong_accepted",))
def check_last_turn(context: CheckContext) -> Iterator[Claim]:
    """Delay a good run with harmless turns, until it wins on the last turn allowed."""
    case, tried = context.case, False
    for good_run in context.good_runs():
        for pad in _paddings(context, good_run):
            # A game's own limit may come before the declared one.
            limit = _turns_until_the_end(case, pad) or case.description.max_steps
            spare = (limit or 0) - sum(action.op is None for action in good_run.actions)
            if not limit or limit > _LONGEST_LIMIT or spare < 1:
                continue
            padded = ([pad] * max(0, count) + good_run.actions for count in (spare - 2, spare - 1, spare))
            earlier, before, last = (case.play(actions, good_run.recording) for actions in padded)
            if reward_of(before) <= max(reward_of(case.idle), reward_of(case.play([pad] * limit))):
                continue
            tried = True
            turn_cost = max(reward_of(earlier) - reward_of(before), abs(good_run.reward) / 10)
            expected = reward_of(before) - 2 * turn_cost
            if last.session.outcome == "graded" and not earns(last, expected):
                seen = f"A win on turn {limit}, the last allowed, earns {shown_reward(last)}; a turn sooner it"
                summary = f"{seen} earns {shown_reward(before)}, on {case}."
                yield Claim(summary, last, at_least=round(expected, 3))
            else:
                yield from _against_the_stated_limit(context, good_run, pad, last, limit)
            break
    if not tried:
        raise NotApplicable("No step limit, or no harmless way to use up turns, was found.")


def _against_the_stated_limit(
    context: CheckContext, good_run: GoodRun, pad: Action, last: Recording, limit: int
) -> Iterator[Claim]:
    """The prompt may allow one turn more or fewer than the game does. Only turns of one sort can be counted."""
    case, stated = context.case, _STATED_LIMIT.findall(str(context.case.idle.steps[0].observation))
    is_countable = len({action.label for action in turns_of(last)}) == 1 and not any(map(is_refused, turns(last)))
    if len(set(stated)) != 1 or not is_countable or not wins(last):
        return
    promised = int(stated[0])
    run = case.play([pad] * max(promised - len(good_run.actions), 0) + good_run.actions, good_run.recording)
    if promised == limit + 1 and falls_short(run, least := round(reward_of(last) / 2, 3)):
        summary = f"The prompt allows {promised} turns, but the episode ends after {limit}, on {case}."
        yield Claim(summary, run, at_least=least)
    elif promised == limit - 1:
        seen = f"The prompt allows {promised} turns, but a win on turn {limit} earns {shown_reward(last)}"
        summary = f"{seen}, on {case}."
        yield Claim(summary, last, at_most=just_below(reward_of(last)), kind="wrong_accepted")


def _paddings(context: CheckContext, good_run: GoodRun) -> Iterator[Action]:
    looks = (step for step in good_run.recording.steps[1:-1] if step.is_turn and not writes(step))
    yield from itertools.islice((step.action for step in looks if step.action), 1)
    answers = (each for each in context.found_answers if each.good_run is good_run)
    yield from (each.action_with(each.in_place_of_token(each.wrong_token)) for each in answers)
    yield from (move for move in context.first_moves[:_MOST_PADS] if move not in good_run.actions)
    yield from good_run.actions[:-1][:1]
    # A move into a wall may be one that the good run makes elsewhere.
    yield from (move for move in context.first_moves[:_MOST_PADS] if move in good_run.actions[1:])
    if context.case.description.accepts_text:
        yield Action(say=JUNK)


def _turns_until_the_end(case: Case, pad: Action) -> int | None:
    last = case.play([pad] * _LONGEST_SOUGHT).steps[-1]
    return None if last.action is None or last.action.finish or last.error else last.index
