"""Playing the same actions again under a changed condition, and comparing observations and rewards."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from workbench.llm.asking import pooled
from workbench.model.action import Action
from workbench.model.cancellation import (
    Cancelled,
    InnerStop,
    cancellable,
    current_stop,
    raise_if_cancelled,
)
from workbench.model.episode_ids import random_words
from workbench.model.errors import WorkbenchError
from workbench.model.finding import Check, Coverage
from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.model.step import ModelReply, Step
from workbench.model.values import Json
from workbench.play.comparison import Difference, cut_observation, reward_differences, step_divergence
from workbench.play.coverage import scenario_total
from workbench.play.episode import Episode, Plan
from workbench.play.masking import Aliases
from workbench.play.open_target import OpenTarget
from workbench.play.outside import SourceFolder
from workbench.play.replies import stored_replies
from workbench.play.stored_sessions import sessions_of

PATIENCE_SECONDS = 5.0
_GRADING_FACTOR = 4
_NEIGHBOUR = "neighbour"
_QUICK_SECONDS = 0.25
_SESSIONS_WITH_REPLIES = 100

BEFORE_RESET = -1
Meddling = Callable[[Episode, int], None]
"""Called with BEFORE_RESET after the last earlier episode, then with each move's position before the next is sent."""


@dataclass(frozen=True)
class Condition:
    """The default is a pristine instance."""

    earlier: tuple[Plan, ...] = ()
    hash_seed: int = 0
    interleaved: bool = False


PRISTINE = Condition()


@dataclass(frozen=True)
class Run:
    recording: Recording
    moves: tuple[Step, ...]
    """The steps, without the operations that set up a condition. A move's position is its place in here."""
    earlier: tuple[Recording, ...] = ()
    id_words: frozenset[str] = frozenset()
    """The labels under which other runs showed a random id. Among hundreds, two will have no letter by chance."""

    @classmethod
    def of(cls, recording: Recording) -> Run:
        own = (step for step in recording.steps if not (step.action and step.action.op == _NEIGHBOUR))
        return cls(recording, tuple(step for step in own if not (step.error and step.error.kind == "cancelled")))

    @property
    def plan(self) -> Plan:
        session, actions = self.recording.session, tuple(step.action for step in self.moves if step.action)
        return Plan(session.scenario, session.seed, actions, seen=tuple(step.observation for step in self.moves))

    @property
    def seconds(self) -> float:
        return sum(step.duration for step in self.moves)

    @property
    def is_quick(self) -> bool:
        """Whether playing it dozens of times is affordable."""
        return self.seconds < _QUICK_SECONDS

    def state_at(self, position: int) -> Json:
        """The state that the next move meets, so after any operations in between."""
        is_last = position + 1 == len(self.moves)
        return self.recording.state_at(self.moves[position].index if is_last else self.moves[position + 1].index - 1)

    def position_of(self, difference: Difference) -> int:
        return [step.index for step in self.moves].index(difference.step)

    def difference_from(self, baseline: Run, masks: Masks, start: int = 0) -> Difference | None:
        """The first thing that an agent or a trainer could notice, at this run's own step number."""
        for old, new in zip(baseline.moves[start:], self.moves[start:], strict=False):
            # A reward that is known on one side only is no difference between them.
            rewards = reward_differences(old, replace(new, replies=old.replies) if old.unasked else new)
            if found := step_divergence(old, new, masks, known=self.id_words) or next(rewards, None):
                return replace(found, step=new.index)
        return None


class Inconclusive(Exception):
    """A run could not be played out, so it shows nothing either way."""


def is_stalled(step: Step) -> bool:
    return step.error is not None and step.error.kind in ("timeout", "cancelled")


def judges_check(unjudged: set[str], total: int | None) -> tuple[Check, ...]:
    reason = f"No model is called, so {', '.join(sorted(unjudged))} went unscored where no stored reply fits."
    return (Check("judges", "skipped", reason, Coverage(total)),) if unjudged else ()


class Runner:
    def __init__(
        self,
        opened: OpenTarget,
        replies: Sequence[ModelReply] = (),
        seen: Callable[[Episode], None] = lambda episode: None,
    ) -> None:
        """Judges are answered from `replies` and from recent sessions, and never by a model."""
        self.opened, self._seen = opened, seen
        self._given_replies = replies
        self._unjudged: set[str] = set()
        self._id_words: set[str] = set()
        opened.load()
        # A worker that is elsewhere writes to copies, and must not get the originals changed by naming them.
        self.folder = SourceFolder("" if opened.resolved.options.runs_elsewhere else opened.resolved.launch.root)

    @functools.cached_property
    def _replies(self) -> tuple[ModelReply, ...]:
        store, groups = self.opened.store, [self._given_replies]
        for session in sessions_of(self.opened, _SESSIONS_WITH_REPLIES):
            with contextlib.suppress(WorkbenchError):
                groups.append(stored_replies(store, store.load(session.id)))
        return pooled(groups)

    def judges_check(self) -> tuple[Check, ...]:
        """A skipped check, if any episode's judge had no stored reply."""
        return judges_check(self._unjudged, scenario_total(self.opened))

    @contextlib.contextmanager
    def episodes(self, scenario: str | None, seed: int, hash_seed: int = 0) -> Iterator[list[Episode]]:
        """A pristine instance's first episode, in a list. Add to the list those that follow it."""
        with self.opened.turn(), self.folder.kept() as played:
            chain = [self.opened.begin(scenario, seed, hash_seed=hash_seed, replies=lambda: self._replies)]
            try:
                yield chain
            finally:
                chain[-1].close()
                played += (episode.recording for episode in chain)
                for episode in chain:
                    self._seen(episode)
        raise_if_cancelled()

    def send(self, episode: Episode, action: Action, extra_seconds: float = 0) -> Step:
        """Gives up long before the default timeout, which would be paid again on every run that hangs."""
        # A task in a container sets its own limits, and may well take minutes.
        if self.opened.resolved.options.timeout or self.opened.description.in_container:
            step = episode.send(action)
        else:
            patience = PATIENCE_SECONDS * (_GRADING_FACTOR if action.finish else 1)
            with cancellable(InnerStop(current_stop(), patience + extra_seconds)):
                step = episode.send(action)
        raise_if_cancelled()
        self._unjudged.update(reply.term or reply.model for reply in step.replies or () if reply.text is None)
        return step

    def again(self, baseline: Run, condition: Condition = PRISTINE, meddle: Meddling = lambda *_: None) -> Run:
        """The baseline's actions under the condition. Raises Inconclusive."""
        plans = (*condition.earlier, baseline.plan)

        def send(episode: Episode, action: Action) -> Step:
            step = self.send(episode, action, 10 * baseline.seconds)
            if is_stalled(step):
                raise Inconclusive("a step did not answer in time")
            # On its other seed, the neighbour may crash on our action. That only ends its own episode.
            if action.op == _NEIGHBOUR and step.error and (step.error.fatal or "seed" in action.args):
                raise Inconclusive(f"the second instance failed: {step.error.message}")
            return step

        try:
            with self.episodes(plans[0].scenario, plans[0].seed, condition.hash_seed) as chain:
                for number, following in enumerate(plans[1:], 1):
                    chain[-1].play_again(plans[number - 1], self.opened.masks, send)
                    if number == len(condition.earlier):
                        meddle(chain[-1], BEFORE_RESET)
                    chain.append(chain[-1].reset(following.scenario, following.seed))
                if is_stalled(chain[-1].recording.steps[0]):
                    raise Inconclusive("a reset did not answer in time")
                run = _follow(chain[-1], baseline, self.opened.masks, send, condition.interleaved, meddle)
            self._id_words.update(random_words(*(step.observation for step in run.moves)))
            return replace(run, id_words=frozenset(self._id_words))
        except Cancelled:
            raise
        except WorkbenchError as error:
            raise Inconclusive(error.message) from None


def _follow(
    episode: Episode,
    leader: Run,
    masks: Masks,
    send: Callable[[Episode, Action], Step] = Episode.send,
    interleaved: bool = False,
    meddle: Meddling = lambda *_: None,
) -> Run:
    plan, aliases, moves = leader.plan, Aliases(masks), [episode.recording.steps[0]]
    for position, action in enumerate(plan.actions):
        aliases.learn(leader.moves[position].observation, moves[-1].observation)
        for operation in _neighbours_moves(plan, position) if interleaved else ():
            if not episode.ended:
                send(episode, operation)
        if not episode.ended:
            meddle(episode, position)
        if episode.ended:
            break
        moves.append(send(episode, aliases.apply(action)))
    return Run(episode.recording, tuple(moves), episode.earlier)


def _neighbours_moves(plan: Plan, position: int) -> Sequence[Action]:
    """It starts after our reset, on another seed, and makes each move just before we do."""
    scenario = {} if plan.scenario is None else {"scenario": plan.scenario}
    moves: list[Json] = [] if position else [{**scenario, "seed": plan.seed + 1}]
    if (action := plan.actions[position]).op is None:
        moves.append({"action": action.to_json()})
    return [Action(op=_NEIGHBOUR, args=arguments) for arguments in moves]


def difference_from_fresh(opened: OpenTarget, recording: Recording) -> Difference | None:
    """How a session differs from its actions played alone: no earlier episode, no neighbour, the usual hash seed."""
    run = Run.of(recording)
    scenario, seed = recording.session.scenario, recording.session.seed
    with opened.turn(), opened.begin(scenario, seed, capture=False, replies=lambda: recording.replies) as episode:
        fresh = _follow(episode, run, opened.masks)
    raise_if_cancelled()
    cuts = (cut_observation(step, opened.masks) for step in run.moves)
    return run.difference_from(fresh, opened.masks) or next(filter(None, cuts), None)
