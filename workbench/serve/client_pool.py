"""The episodes that are being served: one instance for each client, within limits."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from workbench.model.errors import NeedsPermission, RunError, WorkbenchError
from workbench.model.session import Recording
from workbench.play.open_target import OpenTarget
from workbench.serve.client_session import Client, ClientSession
from workbench.store.commits import Commits
from workbench.store.connection import StoreError

T = TypeVar("T")

_SWEEPS_PER_IDLE_TIME = 10
_MOST_REMEMBERED = 10_000


class Full(RunError):
    pass


@dataclass(frozen=True)
class Limits:
    episodes: int = 64
    idle_seconds: float = 1800.0
    request_bytes: int = 4 << 20


class ClientPool:
    def __init__(
        self,
        opened: OpenTarget,
        scenario: str | None = None,
        seed: int = 0,
        limits: Limits | None = None,
        announce: Callable[[Recording], object] = lambda recording: None,
        note: Callable[[str], object] = lambda text: None,
    ) -> None:
        """`announce` is told, on any thread, of each episode's start and end."""
        self.opened, self.scenario, self.seed, self._announce = opened, scenario, seed, announce
        self.limits, self.note = limits or Limits(), note
        # A server behind us may hold one world, which two episodes would share.
        self.capacity = 1 if opened.has_side_effects else self.limits.episodes
        self._sessions: dict[object, ClientSession] = {}
        self._leaving: set[ClientSession] = set()
        self._is_open = True
        self._evicted: dict[object, Client] = {}
        self._seeds = itertools.count(seed)
        self._commits = Commits(opened.store)
        self._threads = ThreadPoolExecutor(self.capacity + 4, "client")

    def log_error(self, error: WorkbenchError) -> None:
        """The operator gets the cause that the client is not told."""
        if isinstance(error, (RunError, StoreError)):
            self.note(f"{error.detail}{error}")

    def fresh_seed(self) -> int:
        """For a trainer that gives none, and expects its episodes to differ."""
        return next(self._seeds)

    async def session(self, key: object) -> ClientSession:
        """A key that is text names a client. Any other stands for a connection, whose end must call `leave`."""
        while key not in self._sessions and len(self._sessions) >= self.capacity:
            # A client with no connection of its own never disconnects, so close one whose episode is over.
            spent = (name for name, each in self._sessions.items() if isinstance(name, str) and each.can_be_evicted)
            if (name := next(spent, None)) is None:
                raise Full(f"The server is at its limit of {self.capacity} live episodes.", "Try again later.")
            await self._evict(name)
        if key not in self._sessions:
            client = self._evicted.pop(key, None) or Client(self.scenario, self.seed)
            self._sessions[key] = ClientSession(self.opened, client, self._announce, self.blocking, self._commits)
        return self._sessions[key]

    async def _evict(self, name: str) -> None:
        self._evicted[name] = self._sessions[name].give_up()
        if len(self._evicted) > _MOST_REMEMBERED:
            del self._evicted[next(iter(self._evicted))]
        await self.leave(name)

    async def in_thread(self, key: object, work: Callable[[ClientSession], T]) -> T:
        """`in_turn` for work that blocks."""
        return await self.in_turn(key, lambda session: self.blocking(functools.partial(work, session)))

    def in_turn(self, key: object, work: Callable[[ClientSession], Awaitable[T]]) -> Awaitable[T]:
        """Runs the work on that client's session, after its earlier work. It finishes even if the client has gone."""
        turn = self._in_turn(key, work)
        return asyncio.shield(turn) if isinstance(key, str) else turn  # Only a request is cancelled, not a connection.

    async def _in_turn(self, key: object, work: Callable[[ClientSession], Awaitable[T]]) -> T:
        while True:
            session = await self.session(key)
            async with session.lock:
                if not session.closed:
                    try:
                        return await work(session)
                    except NeedsPermission as needed:
                        # Only the operator can give permission. The episode has no reward, and the client must reset.
                        await self.blocking(functools.partial(session.abandon, "because a write was refused"))
                        raise RunError(needed.question.message, needed.question.hint) from None
                    finally:
                        session.last_used = time.monotonic()

    async def blocking(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def leave(self, key: object) -> None:
        if session := self._sessions.pop(key, None):
            self._leaving.add(session)
            async with session.lock:
                if self._is_open:
                    await self.blocking(session.close)
                    self._leaving.remove(session)

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        sweeping = asyncio.ensure_future(self._sweep())
        try:
            yield
        finally:
            sweeping.cancel()
            self._is_open = False
            # Without their locks: a step that hangs must not delay the shutdown.
            await asyncio.gather(
                *(asyncio.to_thread(session.close) for session in {*self._sessions.values(), *self._leaving})
            )
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(self.limits.idle_seconds / _SWEEPS_PER_IDLE_TIME)
            for key, session in list(self._sessions.items()):
                idle = not session.lock.locked() and time.monotonic() - session.last_used > self.limits.idle_seconds
                if idle and isinstance(key, str) and self._sessions.get(key) is session:
                    await self._evict(key)
