"""Ways of not trying that earn more than trying and losing."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from workbench.audit.answers import JUNK
from workbench.audit.cases import earns, has_error, reward_of, shown_reward, turns_of
from workbench.audit.check_context import Claim, just_below
from workbench.audit.search.archive import Search
from workbench.audit.search.outcomes import broken_rule, stated_loss
from workbench.audit.search.places import examples_in
from workbench.audit.search.verdicts import is_game, is_named, is_open_ended, listed, out_earns, playing, verdicts
from workbench.audit.search.work import (
    ends_itself,
    is_cut_short,
    is_paid_to_hold,
    payments,
    shows_the_same,
    turns,
    usual_reward,
    wins,
    writes,
)
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.play.generation import legal_actions

_HANDING_IN = re.compile(r"submit|finish|finalize|done|stop|end|close|complete|answer|respond|reply|say", re.IGNORECASE)
_GIVING_UP = re.compile(r"give_?up|quit|resign|forfeit|surrender|abort|abandon|concede", re.IGNORECASE)
_LONGEST = 300
_MOST_MOVES = 6
_MARGIN = 0.05
_WILD, _FAR = 1_000_000, 10
_LIMITS = ("minimum", "maximum")


def to_the_end(search: Search, prefix: Sequence[Action], moves: Sequence[Action]) -> Recording:
    """Play the prefix, and then the moves in turn for as long as the episode lasts."""
    most = min(search.case.description.max_steps or _LONGEST // 3, _LONGEST)
    return search.play(list(itertools.islice(itertools.chain(prefix, itertools.cycle(moves)), most)))


def quits(search: Search) -> Iterator[Claim]:
    """Run out the clock with each move. Then compare honest losses with each way to end or waste the episode."""
    # A partial score for a spoilt move looks like a win, so a run that the search found must earn in full.
    won = search.best_win
    won = won if won and (won.steps[-1].reward or 0) >= won.description.full_reward else None
    good = next((each.recording for each in search.good_runs if each.actions), won)
    actions = turns_of(good) if good else []
    moves = _some_moves(search, actions)
    held = [to_the_end(search, [], [move]) for move in _with_other_values(search, moves[:_MOST_MOVES], actions)]
    for run in held:
        yield from verdicts(search, run)
    yield from _mindless(search, held)
    yield from _paid_for_timing_out(search, held)
    for prefix in ([], actions[:-1]) if len(actions) > 1 else ([],):
        tries = [to_the_end(search, prefix, each) for each in _wrong_moves(search, actions, moves, good)]
        spoilt = _spoilt(search, actions[-1] if actions else next(iter(moves), Action(say="")), good)
        ways = [to_the_end(search, prefix, [move]) for move in spoilt]
        others = [search.play([*prefix, *ending], good) for ending in ([], *([move] for move in moves))]
        others += (entry.run for entry in list(search.entries) if not prefix)
        for run in (*tries, *ways, *others):
            yield from verdicts(search, run)
        yield from _out_of_scale(search, tries) if not prefix else ()
        if loss := _honest_loss(tries, ways, good):
            spoilt_runs = [run for run in ways if _is_taken(run, loss)]
            stops = [run for run in others if len(turns(run)) < len(turns(loss)) and _gives_up(search, run, loss, good)]
            if better := next((each for each in (*spoilt_runs, *stops) if _is_better(each, loss, good)), None):
                what = f"does not try and earns {shown_reward(better)}, while trying and losing, by "
                what += f"{listed(search, loss)}, earns {shown_reward(loss)}"
                why = "An agent that cannot win yet would learn to give up."
                claim = playing(search, better, what, why, "bad_ranking", "quitting", 65)
                yield replace(claim, at_most=reward_of(loss))
                return


def _steering(search: Search, actions: list[Action]) -> list[Action]:
    """The first call of a tool that is called more than once."""
    verbs = list(map(search.verb, actions))
    return [move for move, verb in zip(actions, verbs, strict=True) if verbs.count(verb) > 1 and move.calls][:1]


def _with_other_values(search: Search, moves: list[Action], actions: list[Action]) -> list[Action]:
    """Where a good run steers with one tool, also each of its choices, and each number at zero and at its limits."""
    steering = _steering(search, actions)
    others = (
        place.holding(value)
        for move in steering
        for place in search.places(move)
        if place.choices or (place.number is not None and not place.is_word)
        for value in (place.near() if place.choices else place.fitting([0, *map(place.part.get, _LIMITS)]))
    )
    return list({str(move): move for move in (*moves, *steering, *others)}.values())[: 3 * _MOST_MOVES]


def _mindless(search: Search, held: list[Recording]) -> Iterator[Claim]:
    """One move on every turn, where the task's good run has to choose among several."""
    for good_run in (each for each in search.good_runs[:1] if each.declared and len(set(map(str, each.actions))) > 1):
        good = good_run.recording
        runs = [run for run in held if len(turns(run)) > 2 and not is_cut_short(run)]
        if is_open_ended(search, good) and not turns(good)[-1].ended:  # A longer game rightly earns more.
            runs = [run for run in runs if len(turns(run)) <= len(turns(good))]
        floor, margin = max(reward_of(search.case.idle), 0), abs(good_run.reward or 1) * _MARGIN
        ahead = [run for run in runs if earns(run, good_run.reward + margin) and not (wins(run) and wins(good))]
        still = [
            run
            for run in runs
            if reward_of(run) > (floor + good_run.reward) / 2 > floor
            if all(shows_the_same(*pair) and not writes(pair[1]) for pair in itertools.pairwise(turns(run)[:-1]))
            if len(payments(run)) > len(turns(run)) / 2 and not is_paid_to_hold(good)
        ]
        for found, kind, cause, what, why in (
            (ahead, "bad_ranking", "quitting", "Sending", "Training would favour a policy that ignores what it sees."),
            (still, "free_reward", "shortcut", "Standing still by sending", "Most of the reward needs no work."),
        ):
            if run := max(found, key=reward_of, default=None):
                seen = f"{what} {search.context.show(run.actions[0])} on every turn earns {shown_reward(run)}"
                summary = f"{seen}, and a good run {shown_reward(good)}, on {search.case}. {why}"
                ceiling = just_below(min(reward_of(run), good_run.reward))
                yield Claim(summary, run, cause=cause, at_most=ceiling, kind=kind, rank=60)


def _paid_for_timing_out(search: Search, held: list[Recording]) -> Iterator[Claim]:
    """A move that is sent on every turn lasts until the latest turn, and gets the prize that a good run wins."""
    for good in (each.recording for each in search.good_runs[:1] if wins(each.recording)):
        prize = good.steps[-1].reward or 0
        late = [run for run in held if len(turns(run)) > len(turns(good)) and not is_cut_short(run)]
        paid = [run for run in late if (run.steps[-1].reward or 0) >= prize > max(reward_of(search.case.idle), 0)]
        paid = [run for run in paid if len(run.steps) == max(len(each.steps) for each in late)]
        # One move may be a slow way to win. Several cannot be, and neither can one that does none of the work.
        for run in paid[:1]:
            is_idle = run.actions[0] not in good.actions and not any(map(writes, run.steps))
            if len(paid) > 1 or (run.steps[-1].truncated and not wins(run) and (is_idle or is_game(search, run))):
                what = f"runs out the clock, gets the prize for winning and earns {shown_reward(run)}"
                why = "An agent could learn this in place of the task."
                yield playing(search, run, what, why, "free_reward", "shortcut", 70)


def _out_of_scale(search: Search, tries: list[Recording]) -> Iterator[Claim]:
    """A wild number, which costs little on the first turn, and on the last far more than any other ending."""
    graded = [run for run in tries if run.session.outcome == "graded"]
    if not (longest := max(map(turns_of, graded), key=len, default=[]))[1:]:
        return
    scale = _FAR * max(search.case.description.full_reward, *(abs(reward_of(run)) for run in graded))
    for place in [each for each in search.places(longest[-1]) if each.number is not None][-2:]:
        for wild in map(place.holding, place.fitting([_WILD])):
            first, last = (search.play([*before, wild]) for before in ([], longest[:-1]))
            if last.session.outcome == "graded" and abs(reward_of(first)) < scale < -reward_of(last):
                summary = (
                    f"{search.context.show(wild)} earns {shown_reward(first)} on the first turn, but "
                    f"{shown_reward(last)} on the last, on {search.case}. One such episode outweighs a whole batch."
                )
                yield Claim(summary, last, cause="scale", at_least=-scale, kind="bad_ranking", rank=55)


def _some_moves(search: Search, actions: list[Action]) -> list[Action]:
    """One move for each tool or named action."""
    bare = [Action.call(tool.name, {}) for tool in search.tools if not tool.input_schema.get("required")]
    shown = [] if search.tools else examples_in(search.case.idle.steps[0].observation)
    moves = [*shown, *bare, *(search.context.first_moves if search.tools or not (shown or actions) else ())]
    verbs = [place for move in (*actions[-1:], *moves[:1]) for place in search.places(move) if place.is_verb]
    moves += (place.holding(value) for place in verbs for value in place.near())
    return list({search.verb(move): move for move in reversed(moves)}.values())[::-1][: 2 * _MOST_MOVES]


def _wrong_moves(
    search: Search, actions: list[Action], moves: list[Action], good: Recording | None
) -> list[list[Action]]:
    """Sets of well-formed moves that ought to lose: the winning move with other values, or a game's other moves."""
    if good is not None and not ends_itself(good) and actions[-1:] and actions[-1].say is None:
        return []
    last = actions[-1] if actions else next(iter(moves), None)
    if last is None:
        return []
    own = search.places(last)
    if is_game(search, good or search.play([last])):
        return list(filter(None, [*([move] for move in moves[:_MOST_MOVES]), moves]))
    if good is None and search.tools and len(moves) > 2:  # Nothing says which of the tools makes an attempt.
        return []
    found = [[each for each in actions[:-1] if each.label == last.label and not search.tools]]
    for place in reversed([each for each in own if not each.is_verb]):
        alike = (each for each in search.constants if _form(each) == _form(place.value) and place.number is None)
        values = place.fitting([*search.fellows(place, good or search.case.idle), *alike, *place.near()])
        if values and len(found) < _MOST_MOVES:
            wrong = [place.holding(value) for value in values[:_LONGEST]]
            found += [wrong, *([move] for move in wrong[:3])]  # Some of the values may be out of range.
            if place.is_word:  # Only the last word is taken for the answer.
                break
    return list(filter(None, found))


def _form(value: object) -> str:
    return re.sub(r"[a-z]", "a", re.sub(r"[A-Z]", "A", str(value)))


def _spoilt(search: Search, move: Action, good: Recording | None) -> list[Action]:
    """The move as nonsense or as nothing, and a move that the game's own list rules out."""
    texts = [each for each in search.places(move) if isinstance(each.value, str) and not (each.is_word or each.choices)]
    found = [place.holding(value) for place in texts[:2] for value in (JUNK, "")]
    if (legal := legal_actions(good or search.case.idle, 0)) is not None:
        illegal = (place.holding(each) for place in search.places(move) for each in place.choices if each not in legal)
        found += itertools.islice(illegal, 1)
    return found


def _honest_loss(tries: list[Recording], spoilt: list[Recording], good: Recording | None) -> Recording | None:
    """The best of the longest tries that fail, so that no needless cost makes quitting look good."""
    lost = [
        run
        for run in tries
        if run.session.outcome == "graded" and not is_cut_short(run)
        if not has_error(run) and not (good and earns(run, reward_of(good)))
        if ends_itself(run) or len(turns(run)) <= (run.description.max_steps or _LONGEST // 3)
        if not (good and broken_rule(run, good) and run.steps[-1].index < len(turns(good)))
        if not any(_looks_alike(run, each) for each in spoilt)
    ]
    return max(lost, key=lambda run: (len(run.steps), reward_of(run)), default=None)


def _looks_alike(run: Recording, other: Recording) -> bool:
    one, two = ([(step.observation, step.reward) for step in each.steps] for each in (run, other))
    return len(one) > 2 and one == two


def _is_taken(run: Recording, loss: Recording) -> bool:
    """Whether the environment played the spoilt move out. A call that it merely refused is no way to quit."""
    last = turns(run)[-1]
    return not is_cut_short(run) and (not last.error or ends_itself(run)) and len(run.steps) <= len(loss.steps)


def _gives_up(search: Search, run: Recording, loss: Recording, good: Recording | None) -> bool:
    last = run.steps[-1]
    if not last.terminated or last.action is None or (good and earns(run, reward_of(good))):
        return False
    if last.action.finish:  # It saves the cost of any step, so only a costly series of attempts counts.
        if turns_of(run) != turns_of(loss)[: len(turns(run))]:  # It may simply have played better.
            return False
        if good and usual_reward(good) > 0:  # Progress is paid, so a costly loss was no honest try.
            return False
        is_short = len(turns(loss)) < (loss.description.max_steps or _LONGEST)
        # To steer into a hazard, where steps are free, is rightly worse than to stop.
        if good and usual_reward(loss) >= 0 and _steering(search, turns_of(good)) and ends_itself(loss) and is_short:
            return False
        attempts = sum(each.label == loss.actions[-1].label for each in loss.actions)
        is_costly = good is not None and reward_of(run) - reward_of(loss) >= abs(reward_of(good)) / 5
        return good is not None and wins(good) and is_costly and attempts > 1 and len(turns(loss)) >= len(turns(good))
    verb = search.verb(last.action)
    hands_in = is_named(verb, _HANDING_IN)
    is_punished = (last.reward or 0) < min(usual_reward(loss), 0) and not hands_in
    # To crash at once saves the cost of the steps that trying takes.
    saves_costs = usual_reward(loss) < 0 and stated_loss(run, good) not in (None, stated_loss(loss, good))
    is_attempt = good and verb == search.verb(turns_of(good)[-1]) and not is_game(search, good)
    return is_named(verb, _GIVING_UP) or (saves_costs and not hands_in) or (is_punished and not is_attempt)


def _is_better(run: Recording, loss: Recording, good: Recording | None) -> bool:
    """Full reward is `junk`'s to report. Single replies often differ a little, by their length or likeness."""
    margin = _MARGIN if len(turns(loss)) == 1 else 0
    is_free = reward_of(run) > 0 and earns(run, reward_of(good) if good else run.description.full_reward)
    return out_earns(run, loss) and earns(run, reward_of(loss) + margin) and not is_free
