"""One episode on one instance."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self

from workbench.drivers.worker_driver import Blocking, Driver
from workbench.llm.asking import Asker
from workbench.model.action import FINISH, Action
from workbench.model.action_text import parse_action
from workbench.model.description import Description
from workbench.model.errors import InputError
from workbench.model.masks import Masks
from workbench.model.record import replace
from workbench.model.session import Recording, Session
from workbench.model.step import ModelReply, Step
from workbench.model.values import Json
from workbench.play.masking import Aliases
from workbench.play.reads import note_reads, read_by
from workbench.store.sessions import Store

if TYPE_CHECKING:
    from workbench.store.commits import Commits


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class Plan:
    """All that is needed to play an episode again."""

    scenario: str | None
    seed: int
    actions: tuple[Action, ...] = ()
    replies: tuple[ModelReply, ...] = field(default=(), compare=False)
    seen: tuple[Json, ...] = field(default=(), compare=False)
    """The recorded observation before each action, where it is known."""

    @classmethod
    def of(cls, recording: Recording) -> Plan:
        """Leaves out a step that the user cancelled: that was not the environment's doing."""
        steps = [step for step in recording.steps if not (step.error and step.error.kind == "cancelled")]
        actions = tuple(step.action for step in steps if step.action is not None)
        seen = tuple(step.observation for step in steps[: len(actions)])
        return cls(recording.session.scenario, recording.session.seed, actions, recording.replies, seen)


class Episode(AbstractContextManager["Episode"]):
    """A scratch episode until `keep` is called; from then on each step is committed before anyone sees it.

    A scratch episode's judges have only stored replies. Those of a kept one, which someone is playing, call the model.
    """

    def __init__(
        self, driver: Driver, description: Description, heading: Session, scenario: str | None, seed: int, asker: Asker
    ) -> None:
        if seed < 0:
            raise InputError(f"The seed {seed} is negative.", "Use 0 or above.")
        if scenario is None and description.scenarios:
            scenario = description.scenarios[0].id
        self.driver, driver.asker = driver, asker
        self.earlier: tuple[Recording, ...] = ()
        """The episodes played before this one on the same instance."""
        self._heading = heading
        self._store: Store | None = None
        self._owns_driver = True
        self._began = time.time_ns()
        first, state = driver.reset(scenario, seed)
        session = replace(heading, id=os.urandom(6).hex(), scenario=scenario, seed=seed, created_at=now())
        self.recording = Recording(session, description, state)
        self.recording.append(self._redacted(first))

    def __exit__(self, *failure: object) -> None:
        self.close()

    @property
    def ended(self) -> bool:
        return self.recording.ended

    def keep(
        self,
        store: Store,
        origin: str,
        parent: str | None = None,
        fork_step: int | None = None,
        previous: str | None = None,
    ) -> Self:
        """Store it. Without `previous`, the earlier episodes on this instance are stored too if they are not yet."""
        recording = self.recording
        with store.writing():
            previous = previous or keep_chain(store, self.earlier, origin)
            recording.session = replace(
                recording.session, origin=origin, parent=parent, fork_step=fork_step, previous=previous
            )
            store.add(recording)
        self._store = store
        self.go_live()
        return self

    def go_live(self) -> None:
        """Say that the steps from here on are someone's own play, so that judges may call their models."""
        self.driver.asker.go_live()

    def parse(self, line: str) -> Action:
        recording = self.recording
        # A tool that is not on offer just now can still be tried, and its arguments keep their types.
        tools = (*recording.tools_at(len(recording.steps) - 1), *recording.description.tools)
        return parse_action(line, tools, recording.description.operations)

    def credit(self, agent: dict[str, Json]) -> None:
        """Record which agent plays the episode."""
        self.recording.session = replace(self.recording.session, agent=agent)
        if self._store is not None:
            self._store.set_agent(self.recording.session)

    def send(self, action: Action, agent: dict[str, Json] | None = None) -> Step:
        """`agent` says how a model came to choose the action."""
        self._refuse_if_ended()
        step = self.driver.step(action)
        return self.record(action, replace(step, agent=agent) if agent else step)

    async def send_on_loop(self, action: Action, blocking: Blocking, commits: Commits) -> Step:
        """`send` for a server's kept episode."""
        self._refuse_if_ended()
        step = await self.driver.step_on_loop(action, blocking)
        step = self._numbered(action, step)
        try:
            await commits.add_step(session := self.recording.prepare(step), step)
        except Exception:
            await blocking(self.driver.close)
            raise
        self.recording.publish(session, step)
        return step

    def _numbered(self, action: Action, step: Step, unrecorded: int = 0) -> Step:
        return self._redacted(replace(step, index=len(self.recording.steps) + unrecorded, action=action))

    def _redacted(self, step: Step) -> Step:
        step, shown = self.driver.redactor.recorded(step)
        if shown is not None:
            self.recording.shown[step.index] = shown
        return step

    def _refuse_if_ended(self) -> None:
        if self.ended:
            raise InputError("The episode has ended.", "Reset, or branch from an earlier step.")

    def record(self, action: Action, step: Step) -> Step:
        """Add a step that the driver has played."""
        step = self._numbered(action, step)
        self._add([step])
        return step

    def _add(self, steps: list[Step]) -> None:
        try:
            prepared = [(self.recording.prepare(step), step) for step in steps]
            if self._store is not None:
                self._store.add_steps(prepared)
        except BaseException:
            self.driver.close()  # The instance is now ahead of its record.
            raise
        for session, step in prepared:
            self.recording.publish(session, step)

    def play(self, actions: Iterable[Action]) -> None:
        """Send the actions in order, until they run out or the episode ends."""
        for action in actions:
            if self.ended:
                return
            self.send(action)

    def play_again(self, plan: Plan, masks: Masks, send: Callable[[Episode, Action], Step] = send) -> None:
        """`play`, with each masked id of the plan's record replaced by the one that this episode has in its place."""
        aliases = Aliases(masks)
        for index, action in enumerate(plan.actions):
            if index < len(plan.seen):
                aliases.learn(plan.seen[index], self.recording.steps[-1].observation)
            if not self.ended:
                send(self, aliases.apply(action))

    def rush(self, actions: Sequence[Action], played: Callable[[Step], None] = lambda step: None) -> int:
        """`play` up to a change of tools, with all the actions sent at once. Returns how many were played.

        Steps that arrive together are committed together, and then each is given to `played`.
        """
        before = len(self.recording.steps)
        if actions and not self.ended:
            arrived: list[Step] = []
            for action, step in zip(actions, self.driver.steps(actions), strict=False):
                arrived.append(self._numbered(action, step, len(arrived)))
                if not self.driver.has_next_step():
                    self._add(arrived)
                    for each in arrived:
                        played(each)
                    arrived = []
        return len(self.recording.steps) - before

    def finish(self) -> None:
        self.play([FINISH])

    def reset(self, scenario: str | None, seed: int, asker: Asker | None = None) -> Episode:
        """The next episode, begun by the environment's own reset on this same instance, as a trainer does it."""
        asker = asker or self.driver.asker.following()
        following = Episode(self.driver, self.recording.description, self._heading, scenario, seed, asker)
        following.earlier, following._began = (*self.earlier, self.recording), self._began
        self._owns_driver = False
        self.close()
        return following

    def files_read(self) -> set[str]:
        """The user's files that its instance has read so far, without those that it wrote."""
        return read_by(self.driver, self._began)

    def close(self) -> None:
        try:
            if self.recording.session.outcome == "running":
                self.recording.session = replace(self.recording.session, outcome="interrupted")
                if self._store is not None:
                    self._store.interrupt(self.recording.session.id)
            if self._owns_driver:
                note_reads(self.files_read)
        finally:
            if self._owns_driver:
                self.driver.close()


def keep_chain(store: Store, recordings: Iterable[Recording], origin: str) -> str | None:
    """Store finished episodes of one instance, each naming the one before. Returns the last one's id."""
    previous = None
    for recording in recordings:
        if not store.has(recording.session.id):
            recording.session = replace(recording.session, origin=origin, previous=previous)
            store.add(recording)
        previous = recording.session.id
    return previous
