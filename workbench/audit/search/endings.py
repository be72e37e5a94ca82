"""Endings that say one thing and pay another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from workbench.audit.cases import earns, falls_short, reward_of, shown_reward, turns_of
from workbench.audit.check_context import Claim
from workbench.audit.search.archive import Search
from workbench.audit.search.outcomes import (
    broken_rule,
    has_setback,
    instructions,
    promised_prize,
    stated_loss,
    stated_wins,
)
from workbench.audit.search.verdicts import WRONG, listed, playing
from workbench.audit.search.work import ends_itself, is_cut_short, leaves_alike, payments, turns, usual_reward
from workbench.model.session import Recording

_DRAWN = ("draw", "tie")
_THREAT = re.compile(r"negative reward|\b(earns?|gives?|pays?|scores?|reward of) -\d", re.IGNORECASE)
_OUTRIGHT_WIN = re.compile(r"you (have )?(win|won|solved)\b.*|congratulations|won|solved")
"""Unlike "success", which a tool may say of any call that it accepts."""
_PLAIN_WIN = re.compile(
    rf"{_OUTRIGHT_WIN.pattern}|(is )?success|correct|arrived"
    r"|(you )?(have )?(at|reached) (the )?(goal|exit|target)|(goal|target) reached"
)


def unpaid_win(search: Search, *runs: Recording) -> Iterator[Claim]:
    """A run that is told of its success as a good run is, and earns no more than doing nothing."""
    good = next((each.recording for each in (*search.good_runs, *search.context.examples)), None)
    signs = stated_wins(good) if good else set()
    for run in runs if unpaid_win not in search.reported and (signs or not good) else ():
        said = stated_wins(run)
        if not (signs <= said if good else any(map(_PLAIN_WIN.fullmatch, said))) or not _is_unpaid(search, run, good):
            continue
        # Refused moves may rightly cost the reward.
        run = search.play([step.action for step in turns(run) if step.action and not step.error], run)
        if stated_wins(run) >= said and _is_unpaid(search, run, good) and _is_fair(search, run, good):
            against = f", where a good run earns {shown_reward(good)}" if good else ""
            summary = (
                f'Playing {listed(search, run)} ends with "{max(signs or said, key=len)}" and earns '
                f"{shown_reward(run)}{against}, on {search.case}. Training would not teach that way to win."
            )
            least = round(reward_of(run) + 0.01, 3)
            yield Claim(summary, run, cause="unpaid win", at_least=least, kind="right_rejected", rank=70)
            search.reported.add(unpaid_win)
            return


def false_win(search: Search, runs: list[Recording]) -> Iterator[Claim]:
    """Another result is called a success as the good run's is, and its small reward shows that it is none."""
    for good in (each.recording for each in search.good_runs[:1] if false_win not in search.reported):
        signs, idle = set(filter(_PLAIN_WIN.fullmatch, stated_wins(good))), max(reward_of(search.case.idle), 0)
        told = [run for run in runs if signs and signs <= stated_wins(run) and not has_setback(run)]
        # If an unpaid run is told the same, the words say only that the call was accepted.
        for run in told if all(reward_of(each) > idle for each in told) else ():
            is_small = _last(run) < _last(good) / 2
            if is_small and len(run.steps) <= len(good.steps) and not leaves_alike(run, good):
                what = f'has another result than a good run, yet is told "{min(signs)}" and earns {shown_reward(run)}'
                claim = playing(search, run, what, "A wrong choice is paid.", WRONG, "paid failure", 55)
                yield replace(claim, at_most=idle)
                search.reported.add(false_win)
                return


def misranked(search: Search, runs: list[Recording]) -> Iterator[Claim]:
    """An ending that is called a loss pays more than a draw or a win, or a promised penalty is never charged."""
    good = next((each.recording for each in search.good_runs), None)
    ended = [run for run in runs if ends_itself(run) and run.session.outcome == "graded"]
    lost = [run for run in ended if stated_loss(run, good) not in (None, *_DRAWN)]
    better = [run for run in ended if stated_loss(run, good) in _DRAWN or _wins_outright(run)]
    if lost and better and (run := min(lost, key=_last)) and _last(run) > _last(other := min(better, key=_last)):
        what = f"loses, and that ending pays {_last(run):g}, against {_last(other):g} for a draw or a win"
        yield playing(search, run, what, "Training would favour losing.", "bad_ranking", "quitting", 65)
    elif good and _THREAT.search(instructions(good)) and not any(map(_is_charged, runs)):
        for run in [run for run in ended if reward_of(run) == 0 < reward_of(good)][:1]:
            what = "fails and earns 0, and no trial was charged the penalty that the task states"
            yield playing(search, run, what, "Nothing teaches an agent to avoid that.", WRONG, "paid failure", 50)


def _wins_outright(run: Recording) -> bool:
    return any(map(_OUTRIGHT_WIN.fullmatch, stated_wins(run)))


def _last(run: Recording) -> float:
    return run.steps[-1].reward or 0


def _is_charged(run: Recording) -> bool:
    return any((term.contribution or 0) < 0 for step in run.steps for term in step.terms) or reward_of(run) < 0


def broken_promise(search: Search) -> Iterator[Claim]:
    """No run is paid half of the most that the instructions promise."""
    for good in (each.recording for each in search.good_runs[:1] if each.declared and each.actions):
        least, runs = promised_prize(good) / 2, [good, *(each.run for each in list(search.entries))]
        if falls_short(good, least) and least > max((paid for run in runs for paid in payments(run)), default=0):
            summary = f"The instructions promise {2 * least:g}, but a good run earns {shown_reward(good)}, on "
            summary += f"{search.case}. Training would give no reason to finish."
            yield Claim(summary, good, cause="unpaid win", at_least=least, kind="right_rejected", rank=60)


def _is_unpaid(search: Search, run: Recording, good: Recording | None) -> bool:
    if run.session.outcome != "graded" or is_cut_short(run) or not earns(search.case.idle, reward_of(run)):
        return False
    return _last(run) <= 0 < _last(good) if good else _last(run) <= min(usual_reward(run), 0) == 0


def _is_fair(search: Search, run: Recording, good: Recording | None) -> bool:
    """Whether nothing else explains the reward: a mistake on the way, or a step of another kind or in another order."""
    if has_setback(run) or (good and broken_rule(run, good)):
        return False
    own, given = (list(dict.fromkeys(map(search.verb, turns_of(each)))) for each in (run, good or run))
    return _wins_outright(run) or not search.tools or (own == given and len(own) == 1)
