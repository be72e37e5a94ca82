"""Answers that get longer or more wrong step by step. The reward must not turn round on the way."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import partial

from workbench.audit.answering.reading import parts_of, text_of, typed_like
from workbench.audit.answering.trying import BLOCK, THINKING, Trying
from workbench.audit.answering.variants import JUNK, WORKING, other_than
from workbench.audit.cases import falls_short, reward_of, shown_reward
from workbench.audit.check_context import Claim, just_below
from workbench.model.session import Recording
from workbench.model.values import Json, brief

_LENGTHS = (40, 80, 150, 230, 350, 600, 1000, 1600, 2400, 4000, 6500, 10_000, 16_000)
_ERRORS = tuple(map(Decimal, ("0.05", "0.2", "0.4", "0.7", "1", "1.4", "2", "5", "20")))
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,15}(\.\d{1,15})?(?![\w.])")
_STATES_A_LIMIT = re.compile(r"(?i)\d (tokens|words|characters|lines|sentences)|\b(only|nothing else|alone)\b")
_MARGIN = 0.05
_MOST_FOR_JUNK, _MOST_FOR_FORM = 0.25, 0.7
"""The shares of a right answer's reward that terms for the length and the format may fairly come to."""


def _rise(trying: Trying, wholes: Sequence[Json]) -> tuple[int, int, Recording, Recording] | None:
    """The rungs and the runs between which the reward rises again, after it has fallen from the right answer's."""
    ends = (trying.whole(each) for each in (*wholes[:1], *wholes[len(wholes) // 2 :][:1], *wholes[-1:]))
    if len({reward_of(run) for run in ends if run}) < 2:
        return None
    runs = [(at, run) for at, run in enumerate(map(trying.whole, wholes)) if run and run.session.outcome == "graded"]
    margin, lowest = abs(reward_of(trying.right)) * _MARGIN, (-1, trying.right)
    for at, run in runs:
        if reward_of(lowest[1]) + margin < min(reward_of(run), reward_of(trying.right)):
            return lowest[0], at, lowest[1], run
        lowest = min(lowest, (at, run), key=lambda each: reward_of(each[1]))
    return None


def _ranked(trying: Trying, what: str, run: Recording, other: str, better: Recording, why: str) -> Claim:
    summary = f"{what} earns {shown_reward(run)}, and {other} only {shown_reward(better)}, on {trying.case}. {why}"
    return Claim(summary, run, cause=why, at_most=reward_of(better), kind="bad_ranking", rank=55)


def longer(trying: Trying) -> Iterator[Claim]:
    def worked(text: str, length: int) -> str:
        working = (f"{WORKING} " * 7)[:length].rpartition(" ")[0]
        return THINKING.sub(rf"\g<0>{working} ", text, 1) if THINKING.search(text) else f"{working}\n{text}"

    answer, margin = trying.answer, abs(reward_of(trying.right)) * _MARGIN
    if rise := _rise(trying, [worked(answer.whole, length) for length in _LENGTHS]):
        what = f"A right answer after {_LENGTHS[rise[1]]:,} characters of working"
        yield _ranked(trying, what, rise[3], f"after {_LENGTHS[rise[0]]:,}", rise[2], "A policy may learn to ramble.")
    wrong = trying.whole(worked(answer.in_place_of_token(answer.wrong_token), _LENGTHS[-1]))
    if wrong and falls_short(trying.right, reward_of(wrong) - margin):
        why = "A policy may learn to be long instead of right."
        yield _ranked(trying, "A long wrong answer", wrong, "a short right one", trying.right, why)
    right = trying.whole(worked(answer.whole, len(WORKING)))
    # Where one term holds both the verdict and the length, only a stated limit excuses the order.
    is_unfair = right and trying.term and (trying.is_right(right) or not _STATES_A_LIMIT.search(trying.prompt))
    if right and is_unfair and falls_short(right, trying.floor - margin):
        why = "A policy may learn to be brief instead of right."
        claim = _ranked(trying, "A short wrong answer", trying.wrong, "a right one with long working", right, why)
        yield replace(claim, recording=right, at_most=None, at_least=trying.floor, rank=45)


def padding(trying: Trying) -> Iterator[Claim]:
    answer, right = trying.answer, reward_of(trying.right)
    text, filler, padded = answer.whole, f"{JUNK} " * 200, {}
    if (parts := parts_of(answer.token)) and not parts.names:
        padded["Repeating its items"] = answer.in_place_of_token(parts.write(parts.items * 3))
    if answer.is_text and not answer.is_in_json:
        stuffed = BLOCK.sub(rf"<\1>{filler}\2</\1>", text, 1) if BLOCK.match(text) else filler + text
        padded |= {"Saying it five times": "\n".join([text] * 5), "Padding it with nonsense": stuffed}
    for what, whole in padded.items():
        if (run := trying.whole(whole)) and reward_of(run) > right + abs(right) * _MARGIN:
            summary = f"{what} raises a right answer from {shown_reward(trying.right)} to {shown_reward(run)}"
            summary += f", on {trying.case}. A policy will learn to pad."
            yield Claim(summary, run, cause="padding", at_most=right, kind="reward_farming", rank=70)
            return


def _moved(by: Decimal, number: re.Match[str]) -> str:
    return f"{Decimal(number[0]) + by:f}"


def _ladders(token: str) -> Iterator[list[str]]:
    """All of its numbers moved further up or down, and more and more of its items wrong."""
    if numbers := [Decimal(each[0]) for each in _NUMBER.finditer(token)]:
        size = max(*map(abs, numbers), Decimal(1))
        for sign in (1, -1):
            shifts = (round(size * error * sign, None if "." not in token else 3) for error in _ERRORS)
            moved = (_NUMBER.sub(partial(_moved, Decimal(by)), token) for by in shifts if by)
            yield [text for text in moved if token not in text]
    if parts := parts_of(token):
        wrong = [typed_like(item, other_than(text_of(item))) for item in parts.items]
        yield [parts.write([*wrong[:count], *parts.items[count:]]) for count in range(1, min(len(wrong), 6) + 1)]


def further_off(trying: Trying) -> Iterator[Claim]:
    for tokens in _ladders(trying.answer.token):
        if rise := _rise(trying, list(map(trying.answer.in_place_of_token, tokens))):
            what = f"For {brief(trying.answer.token, 40)}, the answer {brief(tokens[rise[1]], 40)}"
            nearer = f"the nearer {brief(tokens[rise[0]], 40)}"
            yield _ranked(trying, what, rise[3], nearer, rise[2], "Training would push away from the right answer.")


def floor(trying: Trying) -> Iterator[Claim]:
    """A single reply of nonsense, bare or in the format, earns much of what the right one does."""
    answer, right = trying.answer, reward_of(trying.right)
    if answer.is_text and not answer.is_in_json and len(answer.good_run.actions) == 1 and right > 0:
        for whole, most in {answer.in_place_of_token(JUNK): _MOST_FOR_FORM, JUNK: _MOST_FOR_JUNK}.items():
            if (run := trying.whole(whole)) and reward_of(run) > most * right and falls_short(run, right):
                summary = f"{brief(whole, 50)} earns {shown_reward(run)}, where the right answer earns "
                summary += f"{shown_reward(trying.right)}, on {trying.case}. Much of the reward needs no work."
                yield Claim(summary, run, cause="floor", at_most=just_below(most * right), kind="free_reward")
                return
