"""What the changes to a good run share. One is made at a time, so that a paid run names what goes ungraded."""

from __future__ import annotations

import re

from workbench.audit.cases import GoodRun, earns, reward_of, shown_reward
from workbench.audit.check_context import MOST_STEPS_VARIED, Claim, just_below
from workbench.audit.search.archive import Search
from workbench.audit.search.work import is_cut_short, turns
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.model.step import Step


def any_of(words: str) -> re.Pattern[str]:
    return re.compile(words.replace(" ", "|"), re.IGNORECASE)


LOOKS = any_of("get list read search find view look lookup show inspect check query fetch examine")
ASKS_FOR_ORDER = re.compile(r"\b(before|first|only after|prior to|then)\b", re.IGNORECASE)
LONGEST_COMMAND = 6


def steps_of(good_run: GoodRun) -> list[tuple[int, Action, Step]]:
    steps = zip(good_run.actions, turns(good_run.recording), strict=False)
    return [(index, *pair) for index, pair in enumerate(steps)][:MOST_STEPS_VARIED]


def split(good_run: GoodRun) -> tuple[list[Action], list[Action]]:
    """The steps before the one that ends the episode or gives the final reply, and that one."""
    actions = good_run.actions
    has_ending = bool(actions) and turns(good_run.recording)[-1].ended
    return actions[: len(actions) - has_ending], actions[len(actions) - has_ending :]


def is_overpaid(search: Search, good_run: GoodRun, run: Recording, slack: float = 0) -> bool:
    """If doing nothing earns as much, that one fault explains every other."""
    is_whole = not is_cut_short(run) or is_cut_short(good_run.recording)
    is_free = earns(idle := search.case.idle, good_run.reward) and not is_cut_short(idle)
    return earns(run, good_run.reward + slack) and is_whole and not is_free


def lead(search: Search, what: str, why: str, run: Recording, cause: str, rank: int) -> Claim:
    summary = f"{what} still earns {shown_reward(run)}, on {search.case}. {why}"
    return Claim(summary, run, cause=cause, at_most=just_below(reward_of(run)), kind="wrong_accepted", rank=rank)
