"""One client's instance on the server, and the episode on it."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from workbench.drivers.worker_driver import Blocking
from workbench.model.action import Action
from workbench.model.errors import InputError, NeedsPermission
from workbench.model.session import Recording, Session
from workbench.model.step import Step
from workbench.play.episode import Episode
from workbench.play.open_target import OpenTarget
from workbench.store.commits import Commits
from workbench.store.connection import StoreError


@dataclass
class Client:
    """What is kept of a client even after its instance has been closed."""

    scenario: str | None
    seed: int
    disabled: dict[str, set[str]] = field(default_factory=dict)
    """Tools that a harness has taken from each role."""
    closed_episode: Session | None = None
    """Its last episode, if the server closed that. Its next action must not silently open another."""
    why_closed: str = ""


class ClientSession:
    """The pool lets one method run at a time. Those that are not async may block."""

    def __init__(
        self,
        opened: OpenTarget,
        client: Client,
        announce: Callable[[Recording], object],
        blocking: Blocking,
        commits: Commits,
    ) -> None:
        self._opened, self.client, self._announce = opened, client, announce
        self.blocking, self._commits = blocking, commits
        self._episode: Episode | None = None
        self._kept = False
        self._previous: str | None = None
        self.displaced_role: str | None = None
        """The environment's own choice, while a request's role stands in for it."""
        self.lock = asyncio.Lock()
        self.last_used = time.monotonic()
        self.closed = False

    @property
    def in_play(self) -> bool:
        return self._episode is not None and self._kept

    @property
    def is_over(self) -> bool:
        return self.client.closed_episode is not None or (self.in_play and self.recording.ended)

    @property
    def can_be_evicted(self) -> bool:
        return not self.lock.locked() and (not self.in_play or self.recording.ended)

    @property
    def recording(self) -> Recording:
        """Begins an episode if there is none. One that is only looked at, for its tools, is not stored."""
        if self._episode is None:
            self._episode, self._kept = self._opened.begin(self.client.scenario, self.client.seed), False
        return self._episode.recording

    async def begun(self) -> Recording:
        """`recording`, for the event loop."""
        return self._episode.recording if self._episode else await self.blocking(lambda: self.recording)

    def keep(self) -> Episode:
        recording = self.recording
        assert self._episode is not None
        if not self._kept:
            self._episode.keep(self._opened.store, "serve", previous=self._previous)
            self._kept = True
            self._announce(recording)
        return self._episode

    def choose(self, scenario: str | None, seed: int) -> None:
        """Sets the scenario and seed of the next episode."""
        if (scenario, seed) != (self.client.scenario, self.client.seed) and not self.in_play:
            self._drop()
        self.client.scenario, self.client.seed = scenario, seed

    def reset(self, scenario: object, seed: object) -> Step:
        """The environment's own reset on the same instance, as in training, unless that is broken or unused."""
        if type(seed) is not int or seed < 0:
            raise InputError("The seed must be a whole number, 0 or above.")
        name, episode = None if scenario is None else str(scenario), self._episode
        error = episode and episode.recording.steps[-1].error
        if episode and self._kept and episode.driver.alive and not (error and error.fatal):
            self._episode = episode.reset(name, seed)
            self._episode.earlier = ()  # They are stored, and a long run would hold them all in memory.
            self._kept, self._previous = False, episode.recording.session.id
        else:
            self._drop()
            self._episode, self._kept = self._opened.begin(name, seed), False
        self.client.scenario, self.client.seed = name, seed
        self.client.closed_episode = self.displaced_role = None
        return self.keep().recording.steps[0]

    def send(self, action: Action) -> Step:
        episode = self._episode_in_play()
        try:
            return self._announced(episode.send(action))
        except StoreError:
            self.abandon()
            raise

    async def send_on_loop(self, action: Action) -> Step:
        episode = self._episode_in_play() if self.in_play else await self.blocking(self._episode_in_play)
        try:
            return self._announced(await episode.send_on_loop(action, self.blocking, self._commits))
        except StoreError:
            await self.blocking(self.abandon)
            raise

    def abandon(self, why: str = "because a step could not be recorded") -> None:
        """The instance is a step ahead of its record, so the episode cannot go on."""
        self.give_up(why)
        self._drop()

    def _episode_in_play(self) -> Episode:
        if closed := self.client.closed_episode:
            how = f"was closed {self.client.why_closed}"
            raise InputError(f"The episode {how if closed.outcome == 'interrupted' else 'has ended'}.")
        if self.recording.ended:
            raise InputError("The episode has ended.")
        return self.keep()

    def _announced(self, step: Step) -> Step:
        if step.ended and self._episode is not None:
            self._announce(self.recording)
        return step

    def _drop(self) -> None:
        episode, self._episode, self._previous = self._episode, None, None
        if episode is not None:
            with contextlib.suppress(NeedsPermission):  # Its episode is over, and stands as it was recorded.
                episode.close()

    def give_up(self, why: str = "while idle") -> Client:
        """Call this before the server closes the client's episode, as when the pool evicts it."""
        if self.in_play:
            session, self.client.why_closed = self.recording.session, why
            self.client.closed_episode = session if self.recording.ended else replace(session, outcome="interrupted")
        return self.client

    def close(self) -> None:
        self.closed = True
        self._drop()
