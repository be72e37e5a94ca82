"""One scenario and seed under audit: what has been played on it, and what counts as full reward there."""

from __future__ import annotations

import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeVar, cast
from weakref import WeakKeyDictionary

from workbench.model.action import FINISH, Action
from workbench.model.session import Recording
from workbench.model.trace import Branches
from workbench.model.values import dumps, show_number
from workbench.play.answer_forms import prompt_text
from workbench.play.coverage import place_of
from workbench.play.episode import Episode, Plan
from workbench.play.masking import Aliases
from workbench.play.trials import Runner, is_stalled

_TOLERANCE = 1e-9
_learnt: WeakKeyDictionary[Runner, dict[str, object]] = WeakKeyDictionary()
T = TypeVar("T")
_used: ContextVar[list[Recording]] = ContextVar("used")


@contextlib.contextmanager
def tracking_runs() -> Iterator[list[Recording]]:
    """Lists the runs that are played or reused inside the block. If blocks are nested, only the innermost gets them."""
    token = _used.set([])
    try:
        yield _used.get()
    finally:
        _used.reset(token)


def used(run: Recording) -> Recording:
    _used.get([]).append(run)
    return run


def reward_of(recording: Recording) -> float:
    """The return, or minus infinity where there is none: a crash never counts as earning."""
    session = recording.session
    return session.reward if session.outcome == "graded" and session.reward is not None else -math.inf


def earns(recording: Recording, amount: float) -> bool:
    """Whether the return is at least that amount."""
    return reward_of(recording) >= amount - _TOLERANCE * max(1, abs(amount))


def falls_short(run: Recording, amount: float) -> bool:
    return run.session.outcome == "graded" and not earns(run, amount)


def has_error(run: Recording) -> bool:
    return any(step.error for step in run.steps)


def shown_reward(recording: Recording) -> str:
    return show_number(recording.session.reward)


def turns_of(recording: Recording) -> list[Action]:
    """Its actions without the closing `finish`, which every trial gets anyway."""
    return [action for action in Plan.of(recording).actions if not action.finish]


@dataclass(frozen=True)
class GoodRun:
    """A run that solves its case. It is `declared` if a task says so. Otherwise only its reward does."""

    recording: Recording
    declared: bool = False

    @property
    def reward(self) -> float:
        return reward_of(self.recording)

    @property
    def actions(self) -> list[Action]:
        return turns_of(self.recording)

    def with_step(self, index: int, *moves: Action) -> list[Action]:
        """Its actions with those in place of one."""
        return [*self.actions[:index], *moves, *self.actions[index + 1 :]]


class Case:
    """A scenario and a seed. `description` has the environment's tools, terms and limits."""

    def __init__(
        self, runner: Runner, scenario: str | None, seed: int, seen: Callable[[Case, Recording], None]
    ) -> None:
        self.runner, self.scenario, self.seed = runner, scenario, seed
        self.description = runner.opened.description
        self.good_runs: list[GoodRun] = []
        self.sessions: list[Recording] = []
        """What the user has played here, good or not."""
        self.best = -math.inf
        """The highest return of any trial so far."""
        self.unjudged = False
        """Whether a trial's reward is unknown because its judge had no stored reply."""
        self.is_prepared = False
        """Whether its good runs have been sought. All that is played after that is a trial."""
        self.lock = threading.RLock()
        self._seen = seen
        self._played: dict[str, Recording] = {}
        self._branches: dict[str, Branches] = {}

    @property
    def in_container(self) -> bool:
        return self.description.in_container

    def __str__(self) -> str:
        return place_of(self.scenario, self.seed)

    def learnt(self, name: str, empty: T) -> T:
        """A collection that all cases of the audit share, so that only the first has to find something out."""
        return cast(T, _learnt.setdefault(self.runner, {}).setdefault(name, empty))

    def has(self, run: Recording) -> bool:
        return (run.session.scenario, run.session.seed) == (self.scenario, self.seed)

    def on_seed(self, seed: int) -> Case:
        """The same scenario, to compare with. Its episodes are not counted or watched."""
        return Case(self.runner, self.scenario, seed, lambda *_: None)

    @property
    def idle(self) -> Recording:
        """The episode in which the agent finishes at once."""
        return self.play([])

    @property
    def prompt(self) -> str:
        return prompt_text(self.idle.steps[0].observation)

    @property
    def full(self) -> float:
        """What a task's good run earns. With no task, the best return so far or the declared full reward if higher."""
        declared = [good_run.reward for good_run in self.good_runs if good_run.declared]
        return max(declared) if declared else max(self.best, self.description.full_reward)

    def branches_of(self, run: Recording) -> Branches:
        return self._branches.get(run.session.id) or Branches()

    def play(self, actions: Sequence[Action], like: Recording | None = None, watched: bool = False) -> Recording:
        """Play the actions on a pristine instance, and finish the episode. The same actions are played only once.

        If the actions come from a recording, pass it as `like`, so that the masked ids in them are translated.
        If it is `watched`, `branches_of` then gives the code that it ran.
        """
        key = dumps([action.to_json() for action in actions])
        if key not in self._played or (watched and self._played[key].session.id not in self._branches):
            self._played[key] = self.play_afresh(actions, like, watched)
        return used(self._played[key])

    def play_afresh(self, actions: Sequence[Action], like: Recording | None = None, watched: bool = False) -> Recording:
        aliases = Aliases(self.runner.opened.masks)
        origins = {} if like is None else {id(step.action): step for step in like.steps}

        def moves(episode: Episode) -> Action | None:
            steps = episode.recording.steps
            sent = len(steps) - 1
            if like and (recorded := origins.get(id(actions[sent - 1] if sent else None))):
                aliases.learn(recorded.observation, steps[-1].observation)
            return aliases.apply(actions[sent]) if sent < len(actions) else None

        return self.drive(moves, watched)

    def drive(self, choose: Callable[[Episode], Action | None], watched: bool = False) -> Recording:
        """Play on a pristine instance until `choose` gives None or the episode ends, and finish it."""
        with self.runner.episodes(self.scenario, self.seed) as (episode,):
            can_watch = watched and "trace" in self.description.abilities and not episode.ended
            if can_watch:
                episode.driver.watch_branches([term.source for term in self.description.terms if term.source])
            while not episode.ended:
                self.runner.send(episode, choose(episode) or FINISH)
            if watched:
                error = episode.recording.steps[-1].error
                has_branches = can_watch and not (error and error.fatal) and episode.driver.alive
                self._branches[episode.recording.session.id] = episode.driver.branches() if has_branches else Branches()
        recording = episode.recording
        self.best = max(self.best, reward_of(recording))
        self.unjudged |= any(step.unasked for step in recording.steps)
        # The audit gives up on a slow step early, which is no fault of the environment.
        if not is_stalled(recording.steps[-1]) or recording.steps[-1].grader_failed:
            self._seen(self, recording)
        return used(recording)
