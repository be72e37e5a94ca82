"""The model's seat in a framework's own rollout, for frameworks that call a model rather than being stepped."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from typing import Any, Generic, TypeVar

from workbench.model.action import Action
from workbench.model.failure import locating_interruptions

Q = TypeVar("Q")
T = TypeVar("T")


class PausingLoop(asyncio.SelectorEventLoop):
    """A loop whose clock stands still while it is not running, so no timeout counts a person's thinking."""

    def __init__(self) -> None:
        self._paused_for = 0.0
        self._paused_at: float | None = time.monotonic()
        super().__init__()

    def time(self) -> float:
        return (self._paused_at or time.monotonic()) - self._paused_for

    def run_forever(self) -> None:
        self._paused_for += time.monotonic() - (self._paused_at or time.monotonic())
        self._paused_at = None
        try:
            super().run_forever()
        finally:
            self._paused_at = time.monotonic()


class Seat(Generic[Q]):
    """Runs a rollout on the calling thread, a turn at a time. Between turns nothing runs, so its state can be read.

    The rollout awaits `ask` where it would call a model. `start` and `answer` return its next question, or None once
    it has ended; `result` then returns or raises what it did.
    """

    def __init__(self) -> None:
        self.loop = PausingLoop()
        asyncio.set_event_loop(self.loop)
        self.rollout: asyncio.Task[Any] | None = None
        self._questions: list[tuple[Q, asyncio.Future[Action]]] = []
        self._progress: asyncio.Future[None] | None = None

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self.loop.run_until_complete(work)

    async def ask(self, question: Q) -> Action:
        reply: asyncio.Future[Action] = self.loop.create_future()
        self._questions.append((question, reply))
        self._wake()
        return await reply

    def start(self, rollout: Coroutine[Any, Any, Any]) -> Q | None:
        self.abandon()
        self.rollout = self.loop.create_task(rollout)
        self.rollout.add_done_callback(lambda _: self._wake())
        return self._advance()

    def answer(self, action: Action) -> Q | None:
        if not (reply := self._questions.pop(0)[1]).cancelled():  # The rollout's time may have run out during `run`.
            reply.set_result(action)
        return self._advance()

    def result(self) -> Any:
        assert self.rollout is not None
        return self.rollout.result()

    def abandon(self) -> None:
        """Cancel the rollout, and let its clean-up run."""
        rollout, self.rollout = self.rollout, None
        for _, reply in self._questions:
            reply.cancel()
        self._questions.clear()
        if rollout is not None and not rollout.done():
            rollout.cancel()
            with contextlib.suppress(Exception, asyncio.CancelledError):
                self.loop.run_until_complete(rollout)

    def _advance(self) -> Q | None:
        assert self.rollout is not None
        while not self._questions and not self.rollout.done():
            self._progress = self.loop.create_future()
            with locating_interruptions(self.rollout):
                self.loop.run_until_complete(self._progress)
        return None if self.rollout.done() else self._questions[0][0]

    def _wake(self) -> None:
        if self._progress is not None and not self._progress.done():
            self._progress.set_result(None)
