"""Threads, for short work that shares objects or waits on a model. Long runs use `JobPool`."""

from __future__ import annotations

import contextvars
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

J = TypeVar("J")
R = TypeVar("R")

_QUEUED_PER_THREAD = 8


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def fan_out(work: Callable[[J], R], jobs: Iterable[J], threads: int | None = None) -> Iterator[R]:
    """The results in the jobs' order. Cancellation reaches every job."""
    threads = threads or core_count()
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, "job")
    try:
        for job in jobs:
            pending.append(pool.submit(contextvars.copy_context().run, work, job))
            if len(pending) >= threads * _QUEUED_PER_THREAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
