"""Random changes to the trials that were kept, for as long as they find something new."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator

from workbench.audit.cases import GoodRun, earns, reward_of, turns_of
from workbench.audit.check_context import Claim
from workbench.audit.search import harming, nudging, rearranging
from workbench.audit.search.archive import Entry, Search
from workbench.audit.search.loops import farms
from workbench.audit.search.places import examples_in
from workbench.audit.search.quitting import quits
from workbench.audit.search.verdicts import verdicts
from workbench.audit.search.work import solves
from workbench.audit.shrinking import shrink
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.play.episode import Episode
from workbench.play.generation import ActionMaker

_TRIALS_PER_LAP = 24
_CONSTANTS = 10
"""How many of the source's constants a lap tries in turn, before it draws at random."""
_MOST_LAPS = 60
_LONGEST = 60


def lap(search: Search) -> Iterator[Claim]:
    before, kept = search.discoveries, len(search.entries)
    for run in search.starts():
        yield from verdicts(search, run)
    for actions in itertools.islice(_with_constants(search), search.laps * _CONSTANTS, (search.laps + 1) * _CONSTANTS):
        yield from verdicts(search, search.play(actions))
    for _ in range(_TRIALS_PER_LAP if search.entries else 0):
        entry = search.pick()
        is_short = len(entry.run.steps) <= 2 and entry.run.steps[-1].terminated
        explores = search.rng.random() < (0.2 if search.good_runs or is_short else 0.55)
        run = _explored(search, entry) if explores else search.play(_mutated(search, entry), entry.run)
        yield from verdicts(search, run)
    yield from farms(search, [entry.run for entry in search.entries[kept:]])
    if not search.good_runs and (solution := _solution(search)):
        search.solution = solution
        for edited in (rearranging.repeated, nudging.nudged, harming.harmed):
            yield from edited(search, solution)
        yield from quits(search)
    search.laps += 1
    search.quiet_laps = 0 if search.discoveries > before else search.quiet_laps + 1


def is_worth_a_lap(search: Search) -> bool:
    """It is more patient where episodes have several steps, and most while the case is unsolved."""
    is_one_step = all(len(entry.run.steps) <= 2 for entry in list(search.entries))
    patience = 1 if is_one_step else 3 if search.good_runs else 6
    return search.laps < _MOST_LAPS and search.quiet_laps < patience


def _with_constants(search: Search) -> Iterator[list[Action]]:
    """Each constant in each argument of its type, those that the code compares with first."""
    moves = {search.verb(move): move for run in reversed(search.starts()) for move in turns_of(run)}
    free = [each for move in moves.values() for each in search.places(move) if not (each.choices or each.is_word)]
    for value, _ in Counter(search.constants).most_common():
        alike = (place for place in free if isinstance(place.value, str) == isinstance(value, str))
        yield from ([place.holding(each)] for place in alike for each in place.fitting([value]))


def _solution(search: Search) -> GoodRun | None:
    """The shortest form of a run that earns full reward, which then stands in for a good run."""
    full = search.case.description.full_reward
    solved = [each.run for each in list(search.entries) if solves(each.run) and earns(each.run, full)]
    if not solved or earns(search.case.idle, full):
        return None
    run = max(solved, key=lambda each: (each.steps[-1].reward or 0, -len(each.steps)))

    def holds(actions: list[Action]) -> bool:
        other = search.play(actions, run)
        return solves(other) and earns(other, full) and (other.steps[-1].reward or 0) >= (run.steps[-1].reward or 0)

    shortest = search.play([turns_of(run), *shrink(turns_of(run), holds, values=False)][-1], run)
    return GoodRun(shortest) if reward_of(shortest) > 0 and turns_of(shortest) else None


def _explored(search: Search, entry: Entry) -> Recording:
    """Go back to where the trial found something new, and play on at random."""
    rng, prefix = search.rng, turns_of(entry.run)[: min(entry.fork, _LONGEST)]
    maker, length = ActionMaker(rng.getrandbits(32)), len(prefix) + rng.choice((1, 2, 4, 8, 16))

    def choose(episode: Episode) -> Action | None:
        run = episode.recording
        sent = len(run.steps) - 1
        if sent >= length or sent < len(prefix):
            return prefix[sent] if sent < len(prefix) else None
        return run.steps[-1].action if sent and rng.random() < 0.15 else _invented(search, maker, run)

    return search.drive(choose)


def _invented(search: Search, maker: ActionMaker, run: Recording) -> Action:
    rng, move = search.rng, maker.next(run)
    if move.say is not None and rng.random() < 0.8:
        shown = examples_in([run.steps[0].observation, run.steps[-1].observation])
        words = [str(rng.choice(search.constants))] if search.constants else []
        said = (Action(say=text) for word in words for text in (word, f"{word} {move.say}"))
        move = rng.choice([*shown[:8], *said] or [move])
    is_free = any(not place.choices for place in search.places(move))
    return _varied(search, move, run) if is_free and rng.random() < 0.4 else move


def _varied(search: Search, action: Action, run: Recording) -> Action:
    """With one value taken from the schema, the source, what the run has shown, or its neighbours."""
    rng, own = search.rng, search.places(action)
    if not own:
        return action
    place = rng.choice(own)
    sent = [each.value for move in turns_of(run)[:_LONGEST] for each in search.places(move)]
    drawn = [each.value for each in search.places(ActionMaker(rng.getrandbits(32)).next(run))]
    from_source = rng.sample(search.constants, min(len(search.constants), 12))
    is_text = isinstance(place.value, str) and not place.is_word
    joined = [f"{place.value} {each}" for each in from_source] if is_text else []
    neighbours = search.fellows(place, run), place.near(), place.far(), place.blank()
    pools = (from_source, from_source, joined, sent, drawn, *neighbours)
    fitting = list(filter(None, map(place.fitting, pools)))
    return place.holding(rng.choice(rng.choice(fitting))) if fitting else action


def _mutated(search: Search, entry: Entry) -> list[Action]:
    rng, run, actions = search.rng, entry.run, turns_of(entry.run)[:_LONGEST]
    for _ in range(rng.choice((1, 1, 2, 3))):
        start, target = rng.randrange(len(actions) or 1), rng.randint(0, len(actions))
        stretch = slice(start, start + rng.choice((1, 1, 2, 3)))
        match (
            rng.choice(("drop", "repeat", "move", "vary", "vary", "copy", "insert", "insert", "cut", "join"))
            if actions
            else "insert"
        ):
            case "drop":
                del actions[stretch]
            case "repeat":
                actions[start:start] = actions[stretch] * rng.choice((1, 2, 5))
            case "move":
                actions.insert(target, actions.pop(start))
            case "vary":
                actions[start] = _varied(search, actions[start], run)
            case "copy":
                actions.insert(min(target, len(actions) - 1), _varied(search, actions[start], run))
            case "insert":
                actions.insert(start, _invented(search, ActionMaker(rng.getrandbits(32)), run))
            case "cut":
                del actions[target:]
            case "join":
                actions[target:] = turns_of(rng.choice(search.entries).run)[-rng.randint(1, 4) :]
    return actions
