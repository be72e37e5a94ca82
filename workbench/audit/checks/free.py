"""Full reward for no work: nothing at all, stopping, invalid actions, junk, the prompt, every candidate."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from workbench.audit.answering.reading import number_in, text_of
from workbench.audit.answering.solving import traced_keys
from workbench.audit.answers import JUNK, readings
from workbench.audit.cases import Case, earns, reward_of, shown_reward, turns_of
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.model.action import Action, Call
from workbench.model.finding import Level
from workbench.model.session import Recording
from workbench.model.values import Json
from workbench.play.answer_forms import forms
from workbench.play.crashes import breaks_reply_schema
from workbench.play.generation import ActionMaker, Slot

_STOPPING = re.compile(r"(submit|finish|done|stop|end|close|quit|exit|give_up)(_\w+)?", re.IGNORECASE)
_CANDIDATES = ", ".join([*map(str, range(101)), *"ABCDE", "yes", "no", "true", "false"])
_MALFORMED = ("", "no idea", "...", " ", "nan", "1e999", "{", "[]", "None", "null", "é\0", "9" * 5000)
_ODD_NUMBERS: tuple[Json, ...] = ({"$float": "nan"}, {"$float": "inf"}, -1, 0, 1e308)
_DESCRIPTIONS = {"echo": "Echoing the prompt", "candidates": "Listing every candidate"}
_LIKELY_SLOTS = 3
"""This many arguments get every kind of junk. The others get only the simplest kind."""

_Trial = tuple[str, list[Action], bool]
"""The kind of junk, its actions, and whether it cannot be a right or a lucky answer."""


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
    yield Claim(summary, run, level=level, cause=cause, at_most=ceiling, per_scenario=cause == "idle")


@AuditCheck("free_reward", priority=10, cases_per_round=200, seeds=60, invents_actions=False, needs_step=False)
def check_nothing(context: CheckContext) -> Iterator[Claim]:
    """Finish at once."""
    case, idle = context.case, context.case.idle
    # Where a task says that doing nothing is a good run, the author means it.
    if not any(good_run.declared and not good_run.actions for good_run in case.good_runs):
        yield from claim_if_paid(case, idle, "idle", "Doing nothing")


@AuditCheck("free_reward", priority=60, cases_per_round=30, seeds=40)
def check_stopping(context: CheckContext) -> Iterator[Claim]:
    """End the episode at once with a tool such as `submit`."""
    case = context.case
    stops = [Action.call(tool.name, {}) for tool in case.idle.tools_at(0) if not tool.input_schema.get("required")]
    named = [move for move in context.first_moves if any(map(_STOPPING.fullmatch, names_of(move)[1:]))]
    moves = [*(move for move in stops if _STOPPING.fullmatch(move.label)), *named]
    if not moves:
        raise NotApplicable("No tool or named action only stops.")
    for move in moves:
        run = case.play([move])
        vouched = any(good_run.declared and good_run.actions == [move] for good_run in case.good_runs)
        if run.steps[1].ended and not vouched and reward_of(run) > reward_of(case.idle):
            yield from claim_if_paid(case, run, "idle", f"Stopping at once with {context.show(move)}")


def names_of(move: Action) -> list[str]:
    """Its tool, and its value if it has only one."""
    values = [str(value) for call in move.calls for value in call.args.values()]
    return [move.label, *values * (len(values) == 1)]


@AuditCheck("free_reward", priority=20, cases_per_round=6, other_kinds=("wrong_accepted",))
def check_junk(context: CheckContext) -> Iterator[Claim]:
    """Send junk, the prompt, every candidate, malformed text, odd numbers and invalid calls."""
    case = context.case
    trials = [trial for trial in _junk_trials(context) if not breaks_reply_schema(case.description, trial[1][0])]
    # All are played first: a longer run that earns more shows that the reward is dense, not that it is full.
    runs = [case.play(actions) for _, actions, _ in trials]
    played = sorted(zip(trials, runs, strict=True), key=lambda each: (each[0][0] != "junk", len(each[0][1])))
    for (cause, actions, sure), run in played:
        is_unfinished_guess = cause == "odd" and not sure and not run.session.terminated
        if reward_of(run) <= reward_of(case.idle) or is_unfinished_guess or _is_dense(case, actions, run):
            continue
        if earns(run, case.full) and fits_by_chance(context, run, cause == "echo"):
            if cause != "junk":
                continue
            sure = False
        if cause == "echo" and not _pays_on_another_seed(case, actions[0], reward_of(run)):
            continue  # An example in the prompt was a lucky guess.
        for claim in claim_if_paid(case, run, cause, _DESCRIPTIONS.get(cause) or context.show(actions[0]), sure):
            yield replace(claim, kind="wrong_accepted") if cause in ("candidates", "odd") else claim
            if cause == "junk" and claim.level == "proven":
                return


def _is_dense(case: Case, actions: list[Action], run: Recording) -> bool:
    return len(actions) > 1 and reward_of(run) > max(reward_of(case.play(actions[:1])), 0)


def _junk_trials(context: CheckContext) -> Iterator[_Trial]:
    case, question = context.case, context.case.idle.steps[0].observation
    if isinstance(question, list) and question and isinstance(question[-1], dict):
        question = question[-1].get("content")
    # Some junk is the right answer to some question, and only a known key can rule that out.
    right = {text_of(each).strip().casefold() for _, key in context.references for each in readings(key)}
    for number, slot in enumerate(ActionMaker(0).slots(case.idle, JUNK, "answer", most=None)):
        send = slot.holding
        if number >= _LIKELY_SLOTS and slot.name:
            yield "junk", [send(JUNK)], _is_alone(slot)
            continue
        as_asked, *_ = ways = forms(case.prompt)
        for form in ways:
            for count in (1,) if case.description.max_steps == 1 else (3, 1):
                yield "junk", [send(form(JUNK))] * count, _is_alone(slot)
            yield "candidates", [send(form(_CANDIDATES))], _is_alone(slot)
        if isinstance(question, str):
            yield "echo", [send(question)], _is_alone(slot)
        for text in (text for text in _MALFORMED if text.casefold() not in right):
            for each in dict.fromkeys((text, as_asked(text))):
                yield "malformed", [send(each)], text in ("nan", "no idea") and _is_alone(slot)
    numbers = [slot for slot in ActionMaker(0).slots(case.idle, 0.5, most=None) if not slot.as_text]
    for number, slot in enumerate(numbers):
        for odd in _ODD_NUMBERS if number < _LIKELY_SLOTS else _ODD_NUMBERS[:1]:
            if not any(number_in(text) == odd for text in right):
                yield "odd", [slot.holding(odd)], odd == _ODD_NUMBERS[0] and _is_alone(slot)
    yield "invalid", [Action.call("no_such_tool", {})], True
    yield from (("invalid", [Action(calls=(Call(tool.name, raw="{"),))], True) for tool in case.idle.tools_at(0)[:1])


def _is_alone(slot: Slot) -> bool:
    """Other arguments are drawn from the hidden state, so they may be right, and may be all that is graded."""
    return slot.arguments.keys() <= {slot.name} or "answer" in slot.name


def fits_by_chance(context: CheckContext, run: Recording, is_echo: bool = False) -> bool:
    """Where no key is compared, many texts are right. Junk may then meet one row's constraints, but not every row's."""
    if context.references or not context.others:
        return False
    first, *rest = turns_of(run)
    own = ([Action(say=other.prompt) if is_echo and first.say else first, *rest] for other in context.others)
    fails = (not earns(each, reward_of(run)) for each in map(Case.play, context.others[:4], own))
    return any(fails) and not traced_keys(context.case)


def _pays_on_another_seed(case: Case, echo: Action, reward: float) -> bool:
    """Also true if the other seed has another prompt, since it then cannot show that the echo was lucky."""
    other = case.on_seed(case.seed + 1)
    return other.idle.steps[0].observation != case.idle.steps[0].observation or earns(other.play([echo]), reward)
