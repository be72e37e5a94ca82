"""The trials of one case that are worth going on from."""

from __future__ import annotations

import math
import os
import random
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.audit.cases import GoodRun, earns, reward_of, turns_of
from workbench.audit.check_context import CheckContext
from workbench.audit.search.places import Place, constants, fellows, places, verb_of
from workbench.audit.search.work import is_cut_short, shape, turns, wins, writes
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, dumps
from workbench.play.episode import Episode

_MOST_WRITES = 20
_REWARD_CODE_WEIGHT = 10
_FRACTION = re.compile(r"(\.\d)\d+")


@dataclass
class Entry:
    run: Recording
    fork: int
    """The last turn at which it reached something new."""
    picks: int = 0


class Search:
    """Keeps a trial if it earns more than any before, takes a new branch, or reaches a new state."""

    def __init__(self, context: CheckContext) -> None:
        self.context, self.case = context, context.case
        self.tools = self.case.description.tools
        self.rng = random.Random(context.seed)
        self.entries: list[Entry] = []
        self.solution: GoodRun | None = None
        """A run that the search solved the case with, where there was no good run."""
        self.reported: set[Hashable] = set()
        self.tried: set[Hashable] = set()
        self.discoveries = 0
        """How often it found a new behaviour. New states and returns alone are not counted, as they may never end."""
        self.laps = self.quiet_laps = 0
        self._best = -math.inf
        self._seen: set[Hashable] = set()

    @classmethod
    def of(cls, context: CheckContext) -> Search:
        """All checks of a case share one."""
        return context.shared(cls, context)

    @property
    def good_runs(self) -> list[GoodRun]:
        return self.case.good_runs or ([self.solution] if self.solution else [])

    @property
    def best_win(self) -> Recording | None:
        """Of the runs whose winning move earned most, the shortest."""
        won = [entry.run for entry in list(self.entries) if wins(entry.run)]
        return max(won, key=lambda run: (run.steps[-1].reward, -len(run.steps)), default=None)

    @cached_property
    def constants(self) -> list[Json]:
        """Of the environment's source. Those in the reward's own code are listed more often."""
        opened = self.case.runner.opened
        reward_code = {line for entry in list(self.entries) for line in self.case.branches_of(entry.run).lines}
        found: list[Json] = []
        for path, source in opened.load().sources.items():
            file = path.removeprefix(opened.resolved.launch.root + os.sep)
            for line, value in constants(source):
                found += [value] * (_REWARD_CODE_WEIGHT if f"{file}:{line}" in reward_code else 1)
        return found

    def places(self, action: Action) -> list[Place]:
        return places(action, self.tools)

    def verb(self, action: Action) -> str:
        return verb_of(action, self.tools)

    def fellows(self, place: Place, run: Recording) -> list[Json]:
        if type(place.value) not in (str, int) or place.choices:
            return []
        return place.fitting(fellows(place.value, [run.state_at(0), *(step.observation for step in run.steps[:20])]))

    def play(self, actions: Sequence[Action], like: Recording | None = None) -> Recording:
        return self.note(self.case.play(actions, like, watched=True))

    def drive(self, choose: Callable[[Episode], Action | None]) -> Recording:
        return self.note(self.case.drive(choose, watched=True))

    def starts(self) -> list[Recording]:
        """The good runs, the user's other sessions and generated play."""
        given = (*(each.recording for each in self.good_runs), *self.case.sessions)
        return [*(self.play(turns_of(run), run) for run in given), *map(self.note, self.context.generated)]

    def needs(self, good_run: GoodRun, index: int) -> bool:
        """Whether the good run earns less without that step."""
        return not earns(self.play(good_run.with_step(index), good_run.recording), good_run.reward)

    def last_branches(self, run: Recording) -> frozenset[int]:
        steps = self.case.branches_of(run).steps
        return frozenset(steps[-1] if steps else ())

    def note(self, run: Recording) -> Recording:
        if self._is_new(run.session.id):
            fork = None
            branches = self.case.branches_of(run).steps
            for step in run.steps[1:]:
                signs = (*(branches[step.index - 1] if step.index <= len(branches) else ()), *self._behaviour(step))
                behaves_anew = sum(map(self._is_new, signs)) > 0
                self.discoveries += behaves_anew
                if self._is_new(_state(step)) or behaves_anew:
                    fork = step.index - step.ended
            if reward_of(run) > self._best and not (is_cut_short(run) and reward_of(run) <= 0):
                self._best, fork = reward_of(run), len(turns(run)) - turns(run)[-1].ended if turns(run) else 0
            if fork is not None:
                self.entries.append(Entry(run, fork))
        return run

    def _is_new(self, sign: Hashable) -> bool:
        is_new = sign not in self._seen
        self._seen.add(sign)
        return is_new

    def _behaviour(self, step: Step) -> Iterator[Hashable]:
        """What shows of a branch where the code cannot be watched."""
        label = step.action.label if step.action else ""
        paid = tuple((term.name, (term.score or 0) > 0, (term.score or 0) < 0) for term in step.terms)
        yield label, step.error and step.error.kind, step.terminated, step.truncated, paid
        yield from ((label, each.op, each.path.split("/")[:2][-1]) for each in writes(step)[:_MOST_WRITES])

    def pick(self) -> Entry:
        """Half the time one of the best, and otherwise one that has seldom been picked, the later the likelier."""
        entries = list(self.entries)
        if self.rng.random() < 0.5:
            entries = sorted(entries, key=lambda each: (reward_of(each.run), -len(each.run.steps)))[-3:]
        weights = [(place + 3) / (1 + each.picks) for place, each in enumerate(entries)]
        (entry,) = self.rng.choices(entries, weights)
        entry.picks += 1
        return entry


def _state(step: Step) -> Hashable:
    """What the step wrote. Fractions are rounded, or every state would be new."""
    return tuple(
        (shape(each.path) if each.op == "add" else each.path, _FRACTION.sub(r"\1", dumps(each.after)[:200]))
        for each in writes(step)[:_MOST_WRITES]
    )
