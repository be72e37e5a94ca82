"""Whole games, played to find each way that they end, and wins that go unpaid."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

from workbench.audit.cases import earns, falls_short, reward_of, shown_reward, turns_of
from workbench.audit.check_context import Claim
from workbench.audit.interleaving import in_turns
from workbench.audit.search.archive import Search
from workbench.audit.search.outcomes import broken_rule, has_setback, promised_prize, stated_wins
from workbench.audit.search.verdicts import listed, verdicts
from workbench.audit.search.work import ends_itself, is_cut_short, turns, usual_reward
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.play.episode import Episode

_GAMES_PER_LAP = 24
_MOST_MOVES = 24
_LONGEST = 40
_REFUSALS = 3
"""A move that is refused this often, and never taken, is no move of the game."""
_PLAIN_WIN = re.compile(
    r"you (have )?(win|won|solved)\b.*|congratulations|won|solved|(is )?success|arrived"
    r"|(you )?(have )?(at|reached) (the )?(goal|exit|target)|(goal|target) reached"
)


class Games:
    """Plays the good run's moves and their neighbours in random orders."""

    def __init__(self, search: Search) -> None:
        self.search, self.laps = search, 0
        known = [*search.good_runs, *search.context.examples]
        own = [move for each in known[:1] for move in each.actions] or search.context.first_moves
        varied = (
            [place.holding(value) for value in (*search.fellows(place, search.case.idle), *place.near())]
            for move in {str(move): move for move in own}.values()
            for place in search.places(move)
            if place.choices or place.number is not None or not (place.is_word or move.say)
        )
        moves = (*own, *in_turns(varied))
        self._moves = list({str(move): move for move in moves}.values())[:_MOST_MOVES]
        self._refused, self._taken = Counter[str](), set[str]()

    def lap(self) -> Iterator[Claim]:
        self.laps += 1
        yield from unpaid_win(self.search, *(each.run for each in list(self.search.entries)))
        for number in range(_GAMES_PER_LAP):
            run = self._game(number % 3 == 0)
            yield from verdicts(self.search, run)
            yield from unpaid_win(self.search, run)

    def _game(self, holds_moves: bool) -> Recording:
        """Either each move once before any comes again, as on a board, or each held for a while, as on a walk."""
        rng = self.search.rng
        moves = [each for each in self._moves if str(each) in self._taken or self._refused[str(each)] < _REFUSALS]
        script: list[Action] = []
        while moves and len(script) < _LONGEST:
            script += [rng.choice(moves)] * rng.randint(1, 6) if holds_moves else rng.sample(moves, len(moves))

        def choose(episode: Episode) -> Action | None:
            return script.pop() if script else None

        run = self.search.drive(choose)
        for step in turns(run):
            self._refused[str(step.action)] += bool(step.error)
            self._taken.update(() if step.error else [str(step.action)])
        return run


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
            holds = partial(falls_short, amount=least)
            yield Claim(summary, run, holds, cause="unpaid win", at_least=least, kind="right_rejected", rank=70)
            search.reported.add(unpaid_win)
            return


def broken_promise(search: Search) -> Iterator[Claim]:
    """A good run that is paid less than half of what the instructions promise for the goal."""
    for good in (each.recording for each in search.good_runs[:1] if each.declared and ends_itself(each.recording)):
        least = promised_prize(good) / 2
        if least > 0 and falls_short(good, least) and not any((step.reward or 0) >= least for step in good.steps):
            summary = (
                f"The instructions promise {2 * least:g} for the goal, but a good run earns {shown_reward(good)}, on "
                f"{search.case}. Training would give no reason to finish."
            )
            holds = partial(falls_short, amount=least)
            yield Claim(summary, good, holds, cause="unpaid win", at_least=least, kind="right_rejected", rank=60)


def _is_unpaid(search: Search, run: Recording, good: Recording | None) -> bool:
    if run.session.outcome != "graded" or is_cut_short(run) or not earns(search.case.idle, reward_of(run)):
        return False
    last = run.steps[-1].reward or 0
    if good:
        return last <= 0 < (good.steps[-1].reward or 0)
    return last <= min(usual_reward(run), 0) == 0


def _is_fair(search: Search, run: Recording, good: Recording | None) -> bool:
    """Whether nothing else explains the reward: a mistake on the way, or a step of another kind or in another order."""
    if has_setback(run) or (good and broken_rule(run, good)):
        return False
    own, given = (
        [verb for verb, _ in itertools.groupby(map(search.verb, turns_of(each)))] for each in (run, good or run)
    )
    return not search.tools or (own == given and len(own) == 1)
