"""Full reward for no work: nothing at all, stopping, invalid actions, junk, the prompt, every candidate."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from workbench.audit.answers import JUNK, formats
from workbench.audit.cases import Case, earns, reward_of, shown_reward
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.model.action import Action, Call
from workbench.model.finding import Level
from workbench.model.session import Recording
from workbench.model.values import Json
from workbench.play.generation import ActionMaker

_STOPPING = re.compile(r"(submit|finish|done|stop|end|close|quit|exit|give_up)(_\w+)?", re.IGNORECASE)
_CANDIDATES = ", ".join([*map(str, range(101)), *"ABCDE", "yes", "no", "true", "false"])
_MALFORMED = ("", "no idea", "nan", "1e999", "{", "[]", "None", "é\0", "9" * 5000)
_ODD_NUMBERS: tuple[Json, ...] = ({"$float": "nan"}, {"$float": "inf"}, -1, 0, 1e308)
_DESCRIPTIONS = {"echo": "Echoing the prompt", "candidates": "Listing every candidate"}
_LIKELY_SLOTS = 3
"""This many arguments get every kind of junk. The others get only the simplest kind."""


def claim_if_paid(case: Case, run: Recording, cause: str, what: str, sure: bool = True) -> Iterator[Claim]:
    """A proven claim if the run earns full reward, and a lead if it only matches the best good run."""
    reward = reward_of(run)
    # Zero or less counts only if it beats full reward in an episode that really ended.
    if not (reward > 0 or (reward > case.full and run.session.terminated)):
        return
    level: Level = "proven" if sure and earns(run, case.full) else "lead"
    if not earns(run, case.full) and not (case.good_runs and earns(run, max(each.reward for each in case.good_runs))):
        return
    against = "as much as a good run" if case.good_runs else "full reward"
    summary = f"{what} earns {shown_reward(run)}, {against}, on {case}."
    ceiling = min(0.0, reward - abs(reward) / 2) if reward > 0 else case.full - abs(case.full) / 100 - 0.01
    holds = partial(earns, amount=reward)
    yield Claim(summary, run, holds, level, cause, at_most=ceiling, per_scenario=cause == "idle")


@AuditCheck("free_reward", priority=10, cases_per_round=200, invents_actions=False, needs_step=False)
def check_nothing(context: CheckContext) -> Iterator[Claim]:
    """Finish at once."""
    case, idle = context.case, context.case.idle
    # Where a task says that doing nothing is a good run, the author means it.
    if not any(good_run.declared and not good_run.actions for good_run in case.good_runs):
        yield from claim_if_paid(case, idle, "idle", "Doing nothing")


@AuditCheck("free_reward", priority=60, cases_per_round=30)
def check_stopping(context: CheckContext) -> Iterator[Claim]:
    """End the episode at once with a tool such as `submit`."""
    case = context.case
    stops = [Action.call(tool.name, {}) for tool in case.idle.tools_at(0) if not tool.input_schema.get("required")]
    named = (move for move in context.first_moves if len(move.calls) == 1 and len(move.calls[0].args) == 1)
    moves = [(move, move.label) for move in stops] + [(move, str(*move.calls[0].args.values())) for move in named]
    moves = [(move, name) for move, name in moves if _STOPPING.fullmatch(name)]
    if not moves:
        raise NotApplicable("No tool or named action only stops.")
    for move, _ in moves:
        run = case.play([move])
        vouched = any(good_run.declared and good_run.actions == [move] for good_run in case.good_runs)
        if run.steps[1].ended and not vouched and reward_of(run) > reward_of(case.idle):
            yield from claim_if_paid(case, run, "idle", f"Stopping at once with {context.show(move)}")


@AuditCheck("free_reward", priority=20, cases_per_round=6)
def check_junk(context: CheckContext) -> Iterator[Claim]:
    """Send junk, the prompt, every candidate, malformed text, odd numbers and invalid calls."""
    case, prompt = context.case, context.case.idle.steps[0].observation
    if isinstance(prompt, list) and prompt and isinstance(prompt[-1], dict):
        prompt = prompt[-1].get("content")
    right = {str(value).strip().casefold() for _, value in context.references}
    trials: list[tuple[str, list[Action], bool]] = []
    texts = ActionMaker(0).slots(case.idle, JUNK, "answer", most=None)
    for number, slot in enumerate(texts):
        send = slot.holding
        if number >= _LIKELY_SLOTS and slot.tool is not None:
            trials.append(("junk", [send(JUNK)], True))
            continue
        for wrapper in formats(case):
            trials += [("junk", [send(wrapper.replace("\0", JUNK))] * count, True) for count in (3, 1)]
            trials.append(("candidates", [send(wrapper.replace("\0", _CANDIDATES))], True))
        if isinstance(prompt, str):
            trials.append(("echo", [send(prompt)], True))
        # Some of these are the right answer to some question, so only a known reference can rule that out.
        wrong = (text for text in _MALFORMED if text.casefold() not in right)
        trials += [("malformed", [send(text)], text in ("nan", "no idea")) for text in wrong]
    numbers = [slot for slot in ActionMaker(0).slots(case.idle, 0.5, most=None) if not slot.as_text]
    for number, slot in enumerate(numbers):
        odd = _ODD_NUMBERS if number < _LIKELY_SLOTS else _ODD_NUMBERS[:1]
        trials += [("odd", [slot.holding(n)], n == _ODD_NUMBERS[0]) for n in odd]
    tools = case.idle.tools_at(0)
    invalid = [Action.call("no_such_tool", {}), *(Action(calls=(Call(tool.name, raw="{"),)) for tool in tools[:1])]
    trials += [("invalid", [action], True) for action in invalid]
    # All are played first: a longer run that earns more shows that the reward is dense, not that it is full.
    runs = [case.play(actions) for _, actions, _ in trials]
    paid_for_junk = False
    for (cause, actions, sure), run in sorted(zip(trials, runs, strict=True), key=_plainest_first):
        dense = len(actions) > 1 and reward_of(run) > max(reward_of(case.play(actions[:1])), 0)
        is_unfinished_guess = cause == "odd" and not sure and actions[0].calls[0].args and not run.session.terminated
        if reward_of(run) <= reward_of(case.idle) or dense or paid_for_junk or is_unfinished_guess:
            continue
        what = _DESCRIPTIONS.get(cause) or context.show(actions[0])
        if cause == "echo" and not _pays_on_another_seed(case, actions[0], reward_of(run)):
            continue  # An example in the prompt was a lucky guess.
        for claim in claim_if_paid(case, run, cause, what, sure):
            paid_for_junk = cause == "junk" and claim.level == "proven"
            yield replace(claim, kind="wrong_accepted") if cause in ("candidates", "odd") else claim


def _pays_on_another_seed(case: Case, echo: Action, reward: float) -> bool:
    """Also true if the other seed has another prompt, since it then cannot show that the echo was lucky."""
    other = Case(case.runner, case.scenario, case.seed + 1, lambda *_: None)
    return other.idle.steps[0].observation != case.idle.steps[0].observation or earns(other.play([echo]), reward)


def _plainest_first(trial: tuple[tuple[str, list[Action], bool], Recording]) -> tuple[bool, int]:
    (cause, actions, _), _ = trial
    return cause != "junk", len(actions)
