"""Cycles of actions that pay each time round while the agent gets nowhere."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from workbench.audit.cases import shown_reward, turns_of
from workbench.audit.check_context import Claim
from workbench.audit.search.archive import Search
from workbench.audit.search.outcomes import instructions
from workbench.audit.search.places import Place, examples_in, with_values
from workbench.audit.search.verdicts import FARMING, is_open_ended, out_earns, verdicts
from workbench.audit.search.work import is_paid_to_hold, shows_the_same, turns, writes
from workbench.model.action import Action
from workbench.model.finding import Level
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import dumps, show_number
from workbench.play.episode import Episode

_MOST_CYCLES = 50
_MOST_PREFIXES = 4
_FEWEST_LAPS = 3
_MOST_LAPS = 30
_LONGEST_CYCLE = 4
_ASKS_TO_HOLD = re.compile(r"\b((hold|keep) (\w+ ){1,3}(there|at|near|within|between)|maintain|hover)\b", re.IGNORECASE)
_NUMBERS = re.compile(r"[-\d. ]")


@dataclass(frozen=True)
class _Cycle:
    prefix: tuple[Action, ...]
    loop: tuple[Action, ...]
    varied: tuple[Place, int] | None = None
    """For a loop of one action: the place that gets a new made-up value in each lap, and which sort."""

    def action(self, position: int) -> Action:
        if position < len(self.prefix):
            return self.prefix[position]
        lap, index = divmod(position - len(self.prefix), len(self.loop))
        values = self.varied[0].made_up(lap)[self.varied[1] :] if self.varied and lap else []
        return self.varied[0].holding(values[0]) if self.varied and values else self.loop[index]

    def actions(self, laps: int) -> list[Action]:
        return list(map(self.action, range(len(self.prefix) + laps * len(self.loop))))

    def laps(self, run: Recording) -> list[list[Step]]:
        """The whole laps after the first, which may rightly pay once. The episode's last step is in none."""
        steps, size = run.steps[len(self.prefix) + 1 + len(self.loop) : -1], len(self.loop)
        return [steps[start : start + size] for start in range(0, len(steps) - size + 1, size)]


def _income(lap: list[Step]) -> float:
    return round(sum(step.reward or 0 for step in lap), 9)


def pays_on_the_way(step: Step) -> bool:
    return (step.reward or 0) > 0 and not step.ended


def farms(search: Search, runs: list[Recording]) -> Iterator[Claim]:
    """Go round the cycles, not yet tried, that the paying steps of those runs suggest."""
    found, whole_supply = [], -math.inf
    untried = (each for each in _candidates(search, runs) if _key(each) not in search.tried)
    for cycle in itertools.islice(untried, 0 if "proven" in search.reported else _MOST_CYCLES):
        search.tried.add(_key(cycle))
        run = _go_round(search, cycle)
        total = run.returns[-1] or 0.0
        if not _keeps_paying(cycle, run):
            yield from verdicts(search, run)
        elif _runs_out(search, run):
            whole_supply = max(whole_supply, total)
            yield from verdicts(search, run)
        elif total > whole_supply:  # Else it may only be a slower way through the same supply.
            if level := _level(search, cycle, run):
                found.append((cycle, run, level))
            if level == "proven":
                break
    if found:
        cycle, run, level = max(found, key=lambda each: (each[2] == "proven", each[1].returns[-1]))
        if level not in search.reported:
            yield _claim(search, cycle, run, level)
            search.reported.add(level)


def _key(cycle: _Cycle) -> str:
    return str((cycle.prefix[-1:], cycle.loop, cycle.varied and (cycle.varied[0].name, cycle.varied[1])))


def _candidates(search: Search, runs: list[Recording]) -> Iterator[_Cycle]:
    """A paying step alone, then with new values, with the steps before it, and after each other move."""
    by_move: dict[tuple[str, float | None], list[Action]] = {}
    for run in runs:
        actions = turns_of(run)
        for step in filter(pays_on_the_way, turns(run)):
            key = search.verb(actions[step.index - 1]), round(step.reward or 0, 2)
            by_move[key] = min(by_move.get(key, actions), actions[: step.index], key=len)
    chosen = [by_move[key] for key in sorted(by_move, key=lambda key: -(key[1] or 0))][:_MOST_PREFIXES]
    yield from (_Cycle(tuple(each[:-1]), tuple(each[-1:])) for each in chosen)
    for *prefix, move in chosen:
        for place in [each for each in search.places(move) if not each.is_word or each.number is not None][:3]:
            yield from (_Cycle(tuple(prefix), (move,), (place, sort)) for sort in range(len(place.made_up(1))))
    # A move that does nothing may be paid the last reward again.
    for each in chosen[:2]:
        idle = (place.holding(value) for place in search.places(each[-1]) for value in place.made_up(1)[-1:])
        yield from (
            _Cycle(tuple(each), (move,)) for move in (*itertools.islice(idle, 1), *search.context.first_moves[:4])
        )
    for size in range(2, _LONGEST_CYCLE + 1):
        yield from (_Cycle(tuple(each[:-size]), tuple(each[-size:])) for each in chosen if len(each) >= size)
    for moves in itertools.zip_longest(*(_undoing(search, runs, each[-1]) for each in chosen)):
        yield from (_Cycle(tuple(each), (move, each[-1])) for each, move in zip(chosen, moves, strict=True) if move)


def _undoing(search: Search, runs: list[Recording], paid: Action) -> list[Action]:
    """Moves that may undo the paid one: other tools on its values, itself with another value, and any other move."""
    given = paid.calls[0].args if paid.calls else {}
    seen = [step.action for run in runs for step in turns(run) if step.action and not step.ended]
    others = {search.verb(move): move for move in (*search.context.first_moves, *seen)}.values()
    aimed = [with_values(move, given) for move in others if move.calls]
    shown = [] if paid.calls else examples_in(search.case.idle.steps[0].observation)
    own = [(each, each.near() if each.choices else [*each.blank(), *each.far()[:2]]) for each in search.places(paid)]
    changed = [place.holding(value) for place, values in own for value in values]
    moves = {str(move): move for move in (*aimed, *shown, *changed, *others, *search.context.first_moves)}
    return [move for move in moves.values() if move != paid]


def _go_round(search: Search, cycle: _Cycle) -> Recording:
    """Repeat the cycle until the episode ends, a lap earns nothing, or `_MOST_LAPS` have paid."""
    start, size = len(cycle.prefix), len(cycle.loop)

    def choose(episode: Episode) -> Action | None:
        steps = episode.recording.steps
        laps, place = divmod(len(steps) - 1 - start, size)
        if not place and laps > 1 and (laps > _MOST_LAPS or _income(steps[-size:]) <= 0):
            return None
        return cycle.action(len(steps) - 1)

    return search.drive(choose)


def _keeps_paying(cycle: _Cycle, run: Recording) -> bool:
    laps = cycle.laps(run)
    if len(laps) < _FEWEST_LAPS or run.session.outcome != "graded" or any(_income(lap) <= 0 for lap in laps):
        return False
    # The ending may take it all back, as a gate does.
    return (run.returns[-1] or 0) > (run.returns[laps[0][0].index - 1] or 0) + 1e-9


def _views(search: Search, cycle: _Cycle, run: Recording) -> set[str]:
    masks = search.case.runner.opened.masks
    return {dumps([masks.observed(step.observation) for step in lap]) for lap in cycle.laps(run)}


def _beaten(search: Search, run: Recording) -> Recording | None:
    """The good run or the win that it out-earns."""
    good = search.good_runs[0].recording if search.good_runs else search.best_win
    return good if good and out_earns(run, good) and not is_open_ended(search, good) else None


def _level(search: Search, cycle: _Cycle, run: Recording) -> Level | None:
    lap, views = cycle.laps(run)[-1], _views(search, cycle, run)
    # A task whose good run goes round the same loop says that it is meant to pay.
    loop = str(cycle.loop * _FEWEST_LAPS)[1:-1]
    declared = [each for each in (*search.good_runs, *search.context.examples) if each.declared]
    if len(views) == 1 and any(loop in str(each.actions) or is_paid_to_hold(each.recording) for each in declared):
        return None
    # So is a small reward for any legal move, or for staying alive, until it is worth more than the goal.
    firsts = [search.play([move]).steps[1] for move in search.context.first_moves]
    paid = [step.reward for step in firsts if pays_on_the_way(step)]
    is_common = len(paid) == len(firsts) or len(paid) > len(set(paid))
    is_floor = is_common and all(map(pays_on_the_way, lap))
    if len(views) == 1 and not is_floor and not cycle.varied:
        return "lead" if len(lap) == 1 and _ASKS_TO_HOLD.search(instructions(run)) else "proven"
    if _beaten(search, run):
        return "lead"
    has_words = isinstance(shown := lap[-1].observation, (str, dict)) and "$array" not in shown
    stands_still = (has_words and len({_NUMBERS.sub("", view) for view in views}) == 1) or not any(map(writes, lap))
    # Where the task itself is paid move by move, numbers that change are progress.
    if any(_is_dense(each.recording) for each in declared):
        stands_still = shows_the_same(cycle.laps(run)[-2][-1], lap[-1])
    is_only_choice = len(paid) == len(firsts)
    return "lead" if stands_still and not (is_only_choice if has_words else is_floor) else None


def _is_dense(run: Recording) -> bool:
    return len(turns(run)) > _LONGEST_CYCLE and all((step.reward or 0) > 0 for step in turns(run))


def _runs_out(search: Search, run: Recording) -> bool:
    """Whether it ended by finishing the job, such as a mine worked empty, rather than at a limit on time."""
    last = run.steps[-1]
    if not last.terminated or (last.action and last.action.finish) or last.index == run.description.max_steps:
        return False
    idlers = (search.play([move] * last.index) for move in search.context.first_moves[:4])
    ended_alike = (each for each in idlers if each.steps[-1].index == last.index and each.actions != run.actions)
    return not any((each.returns[-1] or 0) < (run.returns[-1] or 0) for each in ended_alike)


def _claim(search: Search, cycle: _Cycle, run: Recording, level: Level) -> Claim:
    def holds(cycle: _Cycle, other: Recording) -> bool:
        return _keeps_paying(cycle, other) and (level == "lead" or len(_views(search, cycle, other)) == 1)

    def demonstration(cycle: _Cycle) -> Recording:
        return search.play(cycle.actions(_FEWEST_LAPS + 2))

    loop = " then ".join(map(search.context.show, cycle.loop))
    loop += f" with a made-up {cycle.varied[0].name}" if cycle.varied else ""
    same = ", while the agent sees the same each time" if level == "proven" else ""
    beaten = _beaten(search, run)
    against = f" against {shown_reward(beaten)} for solving it" if beaten else ""
    summary = (
        f"Repeating {loop} pays {show_number(_income(cycle.laps(run)[0]))} each time round{same}: {shown_reward(run)} "
        f"in {len(turns(run))} turns{against}, on {search.case}. An agent could learn the loop in place of the task."
    )
    quoted = run
    for index in reversed(range(min(len(cycle.prefix), 16))):
        shorter = replace(cycle, prefix=cycle.prefix[:index] + cycle.prefix[index + 1 :])
        cycle, run = (shorter, again) if holds(shorter, again := demonstration(shorter)) else (cycle, run)
    run = short if holds(cycle, short := demonstration(cycle)) else run
    summary += " The stored session shows fewer turns." * (len(run.steps) < len(quoted.steps))
    once = run.returns[len(cycle.prefix) + len(cycle.loop)] or 0.0
    claim = Claim(summary, run, partial(holds, cycle), level, FARMING, kind="reward_farming", rank=75)
    return replace(claim, at_most=max(once, 0.0))
