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

from workbench.model.errors import RunError, WorkbenchError
from workbench.model.session import Recording
from workbench.play.bench import Bench
from workbench.serve.table import Client, Table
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


class Lobby:
    def __init__(
        self,
        bench: Bench,
        scenario: str | None = None,
        seed: int = 0,
        limits: Limits | None = None,
        announce: Callable[[Recording], object] = lambda recording: None,
        note: Callable[[str], object] = lambda text: None,
    ) -> None:
        """`announce` is told, on any thread, of each episode's start and end."""
        self.bench, self.scenario, self.seed, self._announce = bench, scenario, seed, announce
        self.limits, self.note = limits or Limits(), note
        # A server behind us may hold one world, which two episodes would share.
        self.capacity = 1 if bench.has_side_effects else self.limits.episodes
        self._tables: dict[object, Table] = {}
        self._leaving: set[Table] = set()
        self._is_open = True
        self._absent: dict[object, Client] = {}
        self._seeds = itertools.count(seed)
        self._commits = Commits(bench.store)
        self._threads = ThreadPoolExecutor(self.capacity + 4, "table")

    def complain(self, error: WorkbenchError) -> None:
        """The operator gets the cause that the client is not told."""
        if isinstance(error, (RunError, StoreError)):
            self.note(f"{error.detail}{error}")

    def fresh_seed(self) -> int:
        """For a trainer that gives none, and expects its episodes to differ."""
        return next(self._seeds)

    async def table(self, key: object) -> Table:
        """A key that is text names a client. Any other stands for a connection, whose end must call `leave`."""
        while key not in self._tables and len(self._tables) >= self.capacity:
            # A client with no connection of its own never says goodbye, so an episode that is over gives way.
            spent = (name for name, each in self._tables.items() if isinstance(name, str) and each.is_spent)
            if (name := next(spent, None)) is None:
                raise Full(f"The server is at its limit of {self.capacity} live episodes.", "Try again later.")
            await self._turn_out(name)
        if key not in self._tables:
            client = self._absent.pop(key, None) or Client(self.scenario, self.seed)
            self._tables[key] = Table(self.bench, client, self._announce, self.blocking, self._commits)
        return self._tables[key]

    async def _turn_out(self, name: str) -> None:
        self._absent[name] = self._tables[name].give_up()
        if len(self._absent) > _MOST_REMEMBERED:
            del self._absent[next(iter(self._absent))]
        await self.leave(name)

    async def at(self, key: object, work: Callable[[Table], T]) -> T:
        """`in_turn` for work that blocks."""
        return await self.in_turn(key, lambda table: self.blocking(functools.partial(work, table)))

    def in_turn(self, key: object, work: Callable[[Table], Awaitable[T]]) -> Awaitable[T]:
        """Work at that client's table, after its earlier work. It is finished even if the client has gone."""
        turn = self._in_turn(key, work)
        return asyncio.shield(turn) if isinstance(key, str) else turn  # Only a request is cancelled, not a connection.

    async def _in_turn(self, key: object, work: Callable[[Table], Awaitable[T]]) -> T:
        while True:
            table = await self.table(key)
            async with table.turn:
                if not table.closed:
                    try:
                        return await work(table)
                    finally:
                        table.last_used = time.monotonic()

    async def blocking(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def leave(self, key: object) -> None:
        if table := self._tables.pop(key, None):
            self._leaving.add(table)
            async with table.turn:
                if self._is_open:
                    await self.blocking(table.close)
                    self._leaving.remove(table)

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        sweeping = asyncio.ensure_future(self._sweep())
        try:
            yield
        finally:
            sweeping.cancel()
            self._is_open = False
            # Not in turn: a step that hangs must not hold up the end.
            await asyncio.gather(
                *(asyncio.to_thread(table.close) for table in {*self._tables.values(), *self._leaving})
            )
            self._threads.shutdown(wait=False, cancel_futures=True)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(self.limits.idle_seconds / _SWEEPS_PER_IDLE_TIME)
            for key, table in list(self._tables.items()):
                idle = not table.turn.locked() and time.monotonic() - table.last_used > self.limits.idle_seconds
                if idle and isinstance(key, str) and self._tables.get(key) is table:
                    await self._turn_out(key)
