"""Stopping work from another thread, however many instances and steps it involves."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar

from workbench.model.errors import RunError

_current: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


class Cancelled(RunError):
    def __init__(self) -> None:
        super().__init__("Cancelled.")


class InnerStop(threading.Event):
    """For a part of some work: it also counts as set once the whole work's stop is, or its time is up."""

    def __init__(self, outer: threading.Event | None, seconds: float = math.inf) -> None:
        super().__init__()
        self._outer, self._end = outer, time.monotonic() + seconds

    def is_set(self) -> bool:
        return super().is_set() or time.monotonic() > self._end or (self._outer is not None and self._outer.is_set())


@contextlib.contextmanager
def cancellable(stop: threading.Event) -> Iterator[None]:
    """Inside this block, setting the event interrupts the step under way, and later requests raise Cancelled."""
    token = _current.set(stop)
    try:
        yield
    finally:
        _current.reset(token)


def current_stop() -> threading.Event | None:
    return _current.get()


def is_cancelled() -> bool:
    stop = current_stop()
    return stop is not None and stop.is_set()


def raise_if_cancelled() -> None:
    if is_cancelled():
        raise Cancelled
