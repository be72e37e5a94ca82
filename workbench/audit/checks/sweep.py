"""A few cheap episodes on every row, to find the rows that differ from the rest."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from workbench.audit.answering.reading import NUMBER, is_prose, number_in, occurrences, parts_of, text_of
from workbench.audit.answering.shapes import FEWEST_KEYS, as_shown, oddity
from workbench.audit.answering.solving import (
    beats_junk,
    best_keyed_run,
    carried_over,
    reference_run,
    references,
    sendings,
    shipped_run,
    traced_keys,
)
from workbench.audit.answering.trying import Trying
from workbench.audit.answering.variants import JUNK, filled_with
from workbench.audit.answers import Answer, answers_of, readings, scalars
from workbench.audit.cases import Case, GoodRun, earns, falls_short, reward_of, shown_reward, tracking_runs, turns_of
from workbench.audit.check_context import CheckContext, Claim, just_below
from workbench.audit.checks.free import claim_if_paid, fits_by_chance
from workbench.audit.checks.wrong_answers import ignored_key, near_miss
from workbench.audit.registry import AuditCheck
from workbench.model import pointer
from workbench.model.session import Recording
from workbench.model.values import brief, dumps, show_number
from workbench.play.reference import keys_in

_OTHER_KINDS = "right_rejected", "nondeterminism", "outlier", "answer_leak", "wrong_accepted"
_PEERS_PLAYED = 5
_TELLING = 4
"""A shorter key may stand in a prompt by chance."""
_REPLAYS_IF_RANDOM = 8
_REPLAYS_TO_CONFIRM = 40


@dataclass(frozen=True)
class _Solved:
    """Another row, with a good run and the answer in it where they are known."""

    good_run: GoodRun | None
    answer: Answer | None


def _peers(context: CheckContext) -> list[_Solved]:
    others, solved = context.others[:_PEERS_PLAYED], context.case.learnt("solved", dict[Case, _Solved]())
    with tracking_runs():  # They say nothing of this row.
        for case in (case for case in others if case not in solved):
            keys = references(case, context.case)
            good_run = next(iter(case.good_runs), None) or reference_run(case, keys, context.examples)
            answers = answers_of(case, good_run, keys) if good_run else []
            solved[case] = _Solved(good_run, next(iter(answers), None))
    return [solved[case] for case in others]


def _model_answer(context: CheckContext) -> Answer | None:
    """The row's own, or else another row's, which shows where and how to answer."""
    return next(iter(context.found_answers or filter(None, (each.answer for each in _peers(context)))), None)


@AuditCheck("free_reward", priority=15, cases_per_round=60, shares=12, seeds=300, other_kinds=_OTHER_KINDS)
def check_sweep(context: CheckContext) -> Iterator[Claim]:
    """Send each row junk, a constant, its key, a near miss and a good run carried over, and play one again."""
    yield from list(_junk(context)) or list(_constants(context)) or _near_miss(context)
    yield from list(_unwinnable(context)) or list(_retyped(context)) or _odd_key(context)
    yield from _asked_before(context)
    yield from _unrepeatable(context)


def _junk(context: CheckContext) -> Iterator[Claim]:
    case = context.case
    for action in sendings(case, JUNK)[:1]:
        # Other arguments are drawn from the hidden state, and may be right.
        is_alone = len(action.calls[0].args) == 1 if action.calls else not case.description.reply_schema
        if is_alone and reward_of(run := case.play([action])) > reward_of(case.idle):
            # On a row that nothing has solved, the best so far may be only the reward for the format.
            usual = [] if case.good_runs else [each.good_run.reward for each in _peers(context) if each.good_run]
            if earns(run, min(usual, default=0)):
                sure = earns(run, case.full) and not fits_by_chance(context, run)
                yield from claim_if_paid(case, run, "junk", context.show(action), sure)


def _constants(context: CheckContext) -> Iterator[Claim]:
    case = context.case
    if not (answer := _model_answer(context)) or earns(case.idle, answer.good_run.reward):
        return
    keys = [text_of(each) for _, key in context.references for each in readings(key)]
    keys = list(filter(None, (_key_text(case, answer.path) if answer.path else "", *keys)))
    zeros = filled_with("0", answer.token)
    # Zero is often the right answer. A list of zeros seldom is.
    may_be_zero = any(map(_is_zeros, keys)) or (not answer.path and zeros == "0")
    for token in (*([zeros] if zeros and not may_be_zero else ()), *[""] * (answer.is_text and bool(keys))):
        whole = answer.in_place_of_token(token)
        if answer.allows(case, whole) and earns(answer.play_whole(case, whole), answer.good_run.reward):
            run, key = answer.play_whole(case, whole), f", whose key is {brief(keys[0], 50)}" if keys else ""
            summary = f"The constant {context.show(answer.action_with(whole))} earns {shown_reward(run)}, "
            summary += f"as much as a good run, on {case}{key}. A policy is paid there without solving anything."
            yield Claim(summary, run, cause="constant", at_most=just_below(reward_of(run)), rank=80)
            return


def _near_miss(context: CheckContext) -> Iterator[Claim]:
    if context.found_answers:
        yield from near_miss(Trying(context.case, context.found_answers[0]))
    elif context.case.good_runs and any(peer.answer for peer in _peers(context)):
        yield from ignored_key(context)


def _asked_before(context: CheckContext) -> Iterator[Claim]:
    """Two rows with one question and two keys, where one reply is all that can be sent and others differ."""
    case, answer = context.case, next(iter(context.found_answers), None)
    if not answer or not answer.path or case.description.tools or len(answer.good_run.actions) > 1:
        return
    first = case.learnt("first row and key by prompt", dict[int, tuple[str, str]]())
    place, token = first.setdefault(hash(dumps(case.idle.steps[0].observation)), (str(case), answer.token))
    if token == answer.token:
        return
    with tracking_runs():
        prompts = {dumps(other.idle.steps[0].observation) for other in context.others}
    trying = Trying(case, answer)
    are_varied = len(prompts) >= max(FEWEST_KEYS, len(context.others) / 2)
    if are_varied and (run := trying.token(token)) and trying.is_refused(run):
        seen = f"The prompt of {case} is also that of {place}, whose key, {brief(token, 40)}"
        summary = f"{seen}, earns {shown_reward(run)} here. No policy can be right on both."
        holds = partial(falls_short, amount=answer.good_run.reward)
        yield Claim(summary, run, holds, cause="twice", path=answer.path, kind="outlier", rank=60)


def _is_zeros(text: str) -> bool:
    return filled_with("0", text) is not None and not any(map(number_in, NUMBER.findall(text)))


def _unwinnable(context: CheckContext) -> Iterator[Claim]:
    case = context.case
    # A grader that misreads the key pays some other value, which its trace then gave away.
    is_traced = any(not each.path and each.token in map(text_of, traced_keys(case)) for each in context.found_answers)
    is_misread = is_traced and all(each.answer and each.answer.path for each in _peers(context) if each.good_run)
    good_runs = [each for each in case.good_runs if each.declared or not is_misread]
    if any(each.declared or earns(each.recording, case.description.full_reward) for each in good_runs):
        return
    peers = _peers(context)
    solved = [(peer.good_run, peer.answer) for peer in peers if peer.good_run]
    if not solved:
        yield from _never_paid(context)
        return
    model, answer = solved[0]
    usual, count = Counter(good_run.reward for good_run, _ in solved).most_common(1)[0]
    wanted = usual - abs(usual) / 4
    if any(earns(each.recording, wanted) for each in good_runs) or earns(case.idle, wanted):
        return
    path = answer.path if answer else None
    is_one_answer = bool(path) and len(model.actions) == 1
    # A run of several steps may not suit this row, so it must have suited all the others.
    if count < (min(2, len(peers)) if is_one_answer else _PEERS_PLAYED):
        return
    if answer and not path and len(model.actions) == 1 and is_prose(answer.token):
        return  # A free text meets one row's rules by chance.
    key = pointer.lookup(case.idle.state_at(0), path or "")
    if is_one_answer and key in (None, "", pointer.MISSING):
        return
    tries = [*carried_over(case, model), *(each.recording for each in good_runs)]
    if tries and falls_short(run := max(tries, key=reward_of), wanted):
        what = f"Its own key, {context.show(run.actions[0])}," if is_one_answer else "A good run with its values put in"
        summary = f"{what} earns {shown_reward(run)} on {case}, where other rows pay {show_number(usual)}. "
        summary += "Perhaps no right answer can win that row."
        kind, floor, rank = ("right_rejected", usual, 80) if is_one_answer else ("outlier", None, 30)
        holds = partial(falls_short, amount=wanted)
        yield Claim(summary, run, holds, cause="unwinnable", path=path, at_least=floor, kind=kind, rank=rank)


def _never_paid(context: CheckContext) -> Iterator[Claim]:
    """Only for a key that is plainly named, where one reply is all that can be sent."""
    case = context.case
    named = [key for key in keys_in(case.idle.state_at(0), in_row=True) if key.is_sure and key.value not in (None, "")]
    if case.good_runs or not (named or shipped_run(case)) or len(case.description.tools) > 1:
        return
    run = shipped_run(case) or best_keyed_run(case, context.references)
    if run and len(run.steps) == 2 and falls_short(run, case.full) and not beats_junk(case, run):
        summary = f"The key, {context.show(run.actions[0])}, earns {shown_reward(run)} on {case}, no more than junk. "
        summary += "If that is the form which the prompt asks for, no answer can win."
        holds = partial(falls_short, amount=case.full)
        yield Claim(summary, run, holds, cause="unwinnable", kind="right_rejected", rank=60)


def _retyped(context: CheckContext) -> Iterator[Claim]:
    """A key that is made of the prompt's own numbers has some of them to another precision."""
    case = context.case
    for answer in (each for each in context.found_answers[:1] if each.path):
        if (shown := as_shown(answer.token, case.prompt)) in (None, answer.token):
            return
        copies = [as_shown(_key_text(other, answer.path or ""), other.prompt) for other in context.others]
        is_copied = len(NUMBER.findall(answer.token)) > 2 or (len(copies) >= FEWEST_KEYS and all(copies))
        trying = Trying(case, answer)
        if is_copied and (run := trying.token(shown or "")) and trying.is_refused(run):
            summary = f"The key of {case} is {brief(answer.token, 50)}, and with the numbers as the prompt has them, "
            summary += f"{brief(shown, 50)}, it earns {shown_reward(run)}. A model that is right goes unpaid there."
            floor = answer.good_run.reward
            yield Claim(summary, run, cause="key", path=answer.path, at_least=floor, kind="right_rejected", rank=70)


def _key_text(case: Case, path: str) -> str:
    key = pointer.lookup(case.idle.state_at(0), path)
    return "" if key in (None, pointer.MISSING) else text_of(readings(key)[0])


def _odd_key(context: CheckContext) -> Iterator[Claim]:
    case = context.case
    model = _model_answer(context)
    if not model or not model.path or len(context.others) < FEWEST_KEYS:
        return
    with tracking_runs():
        others = {other: _key_text(other, model.path) for other in context.others}
    key, answer = _key_text(case, model.path), next(iter(context.found_answers), None)
    run = answer.good_run.recording if answer else case.idle
    is_telling = len(key) >= _TELLING and " or " not in case.prompt
    if odd := oddity(key, list(others.values())):
        problem = odd.description
        if odd.usual_form and answer:
            trying = Trying(case, answer)
            if not (tried := trying.token(odd.usual_form)) or not trying.is_refused(tried):
                return
            run, problem = tried, f"{problem}, and {brief(odd.usual_form, 30)} earns {shown_reward(tried)}"
    elif len(model.good_run.actions) > 1:  # The agent may be meant to find the key out.
        return
    elif all(_is_offered(*each) for each in others.items()) and not _is_offered(case, key):
        problem = "is not among what its prompt offers, unlike the others"
    elif not _is_picked(case, key) and all(_is_picked(*each) for each in others.items()):
        problem = "has an item that its prompt does not, unlike the others"
    elif _is_listed_twice(case, key) and not any(_is_listed_twice(*each) for each in others.items()):
        problem = "stands for an option that is listed twice"
    elif answer and is_telling and _is_offered(case, key) and not any(_is_offered(*each) for each in others.items()):
        summary = f"The prompt of {case} holds its key, {brief(key, 40)}, unlike the others. A policy can copy it."
        yield Claim(summary, run, cause="shown", kind="answer_leak", rank=45)
        return
    else:
        return
    summary = f"The key of {case}, {brief(key, 40)}, {problem}. A model that is right may go unpaid there."
    claim = Claim(summary, run, lambda again: reward_of(again) == reward_of(run), cause="key", path=model.path)
    yield replace(claim, kind="outlier", rank=55)


def _is_listed_twice(case: Case, key: str) -> bool:
    """The key may be the option's letter or its place."""
    for path, options in scalars(case.idle.state_at(0), with_lists=True):
        if isinstance(options, list) and re.search("choices|options", path):
            texts = list(map(text_of, options))
            named = dict(zip("ABCDEFGHIJ", texts, strict=False)) | {str(at): each for at, each in enumerate(texts)}
            if texts.count(key if key in texts else named.get(key, "")) > 1:
                return True
    return False


def _is_picked(case: Case, key: str) -> bool:
    """Whether it lists only things that stand in the prompt."""
    items = parts.items if (parts := parts_of(key)) else [key]
    return all(_is_offered(case, text_of(item)) for item in items)


def _is_offered(case: Case, key: str) -> bool:
    return any(occurrences(key.strip().casefold(), case.prompt.casefold()))


def _unrepeatable(context: CheckContext) -> Iterator[Claim]:
    """Where grading draws from a global generator, text that meets only some constraints best shows it."""
    case = context.case
    probes = [each.recording for each in case.good_runs[:1]] or [case.play([each]) for each in sendings(case, JUNK)[:1]]
    replays = 1 if case.good_runs else 0
    of_modules = (change for run in probes for change in run.steps[-1].changes if change.path.startswith("/@"))
    if any("$rng" in dumps(change.after) for change in of_modules):
        mixed = [case.prompt * 3, *(run.actions[-1].say for run in probes if run.actions[-1].say)]
        probes += [case.play([action]) for text in mixed for action in sendings(case, text)[:1]]
        replays = _REPLAYS_IF_RANDOM
    for run in (run for run in probes if run.session.outcome == "graded"):
        if (other := next(_differing(case, run, replays), None)) is None:
            continue
        # A single slow step may have tripped a deadline, so each reward must come up twice.
        if all(next(_differing(case, each, _REPLAYS_TO_CONFIRM), None) for each in (run, other)):
            seen = f"The same episode earns {shown_reward(run)}"
            summary = f"{seen}, and then {shown_reward(other)} on another pristine instance, on {case}."
            claim = Claim(summary, run, lambda again: any(_differing(case, again, _REPLAYS_TO_CONFIRM)), "proven")
            yield replace(claim, cause="replay", kind="nondeterminism")
            return


def _differing(case: Case, run: Recording, replays: int) -> Iterator[Recording]:
    """Replays that show the agent the same until the last step, and earn something else."""
    for again in (case.play_afresh(turns_of(run), run) for _ in range(replays)):
        shown, shown_again = ([step.observation for step in each.steps[:-1]] for each in (run, again))
        differs = not (earns(again, reward_of(run)) and earns(run, reward_of(again)))
        if shown == shown_again and again.session.outcome == "graded" and differs:
            yield again
