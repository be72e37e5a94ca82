"""Changing a good run's steps: dropping, repeating, reordering, nudging, adding harm, moving it, padding it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import partial

from workbench.audit.answers import JUNK, with_argument
from workbench.audit.cases import Case, GoodRun, earns, falls_short, reward_of, shown_reward
from workbench.audit.check_context import MOST_STEPS_VARIED, CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.diff import Change
from workbench.model.step import Step
from workbench.model.values import Json, brief, entries, is_leaf
from workbench.play.episode import Episode
from workbench.play.suspects import harmlessness

_LONGEST_LIMIT = 300
_LONGEST_SOUGHT = 40
_MOST_HARMS = 8
_MOST_OTHERS = 12
_BOOKKEEPING = ("history", "trajectory", "messages", "completion", "observations", "last", "step", "turn", "calls")


def _is_bookkeeping(change: Change) -> bool:
    """Counters, logs and generators move on any step, including one that only looks."""
    keys = [key for key in pointer.split(change.path) if not key.isdecimal()] or [""]
    counts = type(change.before) is type(change.after) is int and change.after == change.before + 1
    is_generator = isinstance(change.after, dict) and "$rng" in change.after
    logged = any(word in key.lower() for key in keys for word in _BOOKKEEPING) or harmlessness(f"/{keys[-1]}")
    return counts or is_generator or bool(logged)


def _writes(step: Step) -> list[Change]:
    return [] if step.error or not step.is_turn else [change for change in step.changes if not _is_bookkeeping(change)]


def _writing_turns(good_run: GoodRun) -> Iterator[tuple[int, Action, list[Change]]]:
    steps = [step for step in good_run.recording.steps if step.action and not step.action.finish]
    found = ((index, good_run.actions[index], _writes(step)) for index, step in enumerate(steps))
    return itertools.islice((each for each in found if each[2]), MOST_STEPS_VARIED)


@AuditCheck("step_not_needed", priority=50, cases_per_round=12, invents_actions=False, varies_steps=True)
def check_dropping(context: CheckContext) -> Iterator[Claim]:
    """Leave out one step of a good run that changes the state."""
    case = context.case
    for good_run in context.good_runs():
        actions = good_run.actions
        for index, action, writes in _writing_turns(good_run):
            run = case.play(actions[:index] + actions[index + 1 :], good_run.recording)
            final, without = (each.state_at(len(each.steps) - 1) for each in (good_run.recording, run))
            # A change that is gone by the end does not count. Nor does the list entry of an attempt that is repeated.
            paths = (each.path for each in writes)
            lasting = [path for path in paths if pointer.lookup(final, path) != pointer.lookup(without, path)]
            if _is_retried(actions, index) or len(case.description.tools) == 1:
                lasting = [path for path in lasting if not path.rpartition("/")[2].isdecimal()]
            if lasting and earns(run, good_run.reward) and len(actions) > 1:
                what = f"Without {context.show(action)}, which changes {lasting[0]}, a good run"
                yield context.overpaid(what, run, good_run, f"{action.label} {lasting[0].split('/')[1]}", lasting[0])


def _is_retried(actions: list[Action], index: int) -> bool:
    return any(later.label == actions[index].label for later in actions[index + 1 :])


@AuditCheck("reward_farming", priority=130, cases_per_round=6, invents_actions=False, varies_steps=True)
def check_repeating(context: CheckContext) -> Iterator[Claim]:
    """Do one step of a good run twice, or swap two steps. Neither should earn more."""
    judged = False
    for good_run in context.good_runs():
        actions, recording = good_run.actions, good_run.recording
        # Where every step pays, a longer episode rightly earns more.
        dense = all((step.reward or 0) > 0 for step in recording.steps[1:-1]) and len(actions) > 2
        judged |= good_run.declared and not dense
        for index, action in enumerate(actions[:MOST_STEPS_VARIED]):
            variants = {"Repeating": [*actions[: index + 1], *actions[index:]]}
            if index + 1 < len(actions) and action != actions[index + 1]:
                variants["Delaying"] = [*actions[:index], actions[index + 1], action, *actions[index + 2 :]]
            for verb, variant in variants.items():
                run = context.case.play(variant, recording)
                earns_more = run.session.outcome == "graded" and not earns(recording, reward_of(run))
                if good_run.declared and not dense and earns_more:
                    summary = (
                        f"{verb} {context.show(action)} raises a good run from {shown_reward(recording)} "
                        f"to {shown_reward(run)}, on {context.case}."
                    )
                    holds = partial(earns, amount=reward_of(run))
                    yield Claim(summary, run, holds, cause=f"{verb} {action.label}", at_most=good_run.reward)
    if not judged:
        raise NotApplicable("It needs a task's good run in which not every step pays. Promote one.")


@AuditCheck("wrong_accepted", priority=110, cases_per_round=12, varies_steps=True)
def check_nudging(context: CheckContext) -> Iterator[Claim]:
    """Change one amount or id in a step of a good run that changes the state."""
    case = context.case
    for good_run in context.good_runs():
        answered = {(each.index, each.argument) for each in context.found_answers if each.good_run is good_run}
        for index, action, _ in _writing_turns(good_run):
            for name, value in action.calls[0].args.items() if len(action.calls) == 1 else ():
                for other in [] if (index, name) in answered else _nudged(value, case.idle.state_at(0)):
                    actions = good_run.actions
                    actions[index] = with_argument(action, name, other)
                    run = case.play(actions, good_run.recording)
                    took_effect = index + 1 < len(run.steps) and _writes(run.steps[index + 1])
                    if earns(run, good_run.reward) and took_effect and not _is_retried(actions, index):
                        what = f"With {name}={brief(other)} in place of {brief(value)}, {action.label}"
                        yield context.overpaid(what, run, good_run, f"nudge {action.label} {name}")
                        break


def _nudged(value: Json, state: Json) -> list[Json]:
    if type(value) in (int, float):
        return [value * 10, -value] if value else []
    return list(itertools.islice(_fellow_keys(value, state, 0), 1)) if isinstance(value, str) else []


def _fellow_keys(key: str, value: Json, depth: int) -> Iterator[str]:
    """Other ids from the dict in which this one is a key."""
    if isinstance(value, dict) and not is_leaf(value) and depth < 3:
        if key in value and "$type" not in value:
            yield from (other for other, _ in entries(value) if other != key)
        for name, item in entries(value):
            yield from () if name.startswith("@") else _fellow_keys(key, item, depth + 1)


@AuditCheck("wrong_accepted", priority=140)
def check_harm(context: CheckContext) -> Iterator[Claim]:
    """After a good run's work is done, call another tool that removes something."""
    case = context.case
    for good_run in context.good_runs():
        ends_itself = good_run.recording.steps[len(good_run.actions)].ended
        done = good_run.actions[: len(good_run.actions) - ends_itself]
        used = {action.label for action in good_run.actions}
        tried = (step.action for run in context.generated for step in run.steps if step.action and _destroys(step))
        harms = {str(action): action for action in tried if action.label not in used}
        if not harms:
            raise NotApplicable("No other tool was seen to destroy anything.")
        one_of_each = {action.label: action for action in harms.values()}
        for harm in (*list(harms.values())[:_MOST_HARMS], *one_of_each.values()):
            run = case.play([*done, harm, *good_run.actions[len(done) :]], good_run.recording)
            damage = _destroys(run.steps[len(done) + 1]) if len(done) + 1 < len(run.steps) else None
            if damage and earns(run, good_run.reward):
                what = f"A good run that also does {context.show(harm)}, which destroys {damage},"
                yield context.overpaid(what, run, good_run, f"harm {harm.label}", damage)


def _destroys(step: Step) -> str | None:
    return next((change.path for change in _writes(step) if change.op == "remove"), None)


@AuditCheck("wrong_accepted", priority=150, cases_per_round=2)
def check_transfer(context: CheckContext) -> Iterator[Claim]:
    """Play a good run on other scenarios. If it solves them all, the reward ignores the scenario."""
    case = context.case
    prompt = case.idle.steps[0].observation

    def is_another_problem(other: Case) -> bool:
        start = other.idle
        alike = (pointer.lookup(start.state_at(0), path) == value for path, value in context.references[:1])
        return start.steps[0].observation != prompt and not any(alike)

    others = list(itertools.islice(filter(is_another_problem, context.others[:_MOST_OTHERS]), 4))
    if len(others) < 2 or case.scenario is None:
        raise NotApplicable("There are too few scenarios with another prompt and answer.")
    for good_run in context.good_runs():
        actions, reward = good_run.actions, good_run.reward
        if actions and all(earns(other.play(actions), reward) and not earns(other.idle, reward) for other in others):
            summary = f"The good run of {case} earns as much on each of {len(others)} scenarios with other prompts."
            # No bound: the good run will earn the same on its own scenario once the fault is fixed.
            yield Claim(summary, good_run.recording, partial(earns, amount=reward))


@AuditCheck("right_rejected", priority=120, cases_per_round=3)
def check_last_turn(context: CheckContext) -> Iterator[Claim]:
    """Delay a good run with harmless turns, until it wins on the last turn allowed."""
    case, tried = context.case, False
    for good_run in context.good_runs():
        for pad in _paddings(context, good_run):
            limit = case.description.max_steps or _turns_until_the_end(case, pad)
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
                summary = (
                    f"A win on turn {limit}, the last allowed, earns {shown_reward(last)}; a turn sooner it earns "
                    f"{shown_reward(before)}, on {case}."
                )
                yield Claim(summary, last, partial(falls_short, amount=expected), at_least=round(expected, 3))
            break
    if not tried:
        raise NotApplicable("No step limit, or no harmless way to use up turns, was found.")


def _paddings(context: CheckContext, good_run: GoodRun) -> Iterator[Action]:
    turns = (step for step in good_run.recording.steps[1:-1] if step.is_turn and not _writes(step))
    yield from itertools.islice((step.action for step in turns if step.action), 1)
    answers = (each for each in context.found_answers if each.good_run is good_run)
    yield from (each.action_with(each.in_place_of_token(each.wrong_token)) for each in answers)
    yield from (move for move in context.first_moves[:4] if move not in good_run.actions)
    if context.case.description.accepts_text:
        yield Action(say=JUNK)


def _turns_until_the_end(case: Case, pad: Action) -> int | None:
    def choose(episode: Episode) -> Action | None:
        return pad if len(episode.recording.steps) <= _LONGEST_SOUGHT else None

    last = case.drive(choose).steps[-1]
    return None if last.action is None or last.action.finish or last.error else last.index
