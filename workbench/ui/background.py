"""Calling the core without stopping the screen."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from textual.dom import DOMNode
from textual.worker import Worker

from workbench.model.errors import as_question

T = TypeVar("T")


async def in_thread(work: Callable[[], T]) -> T:
    """The result of the work. Unlike `asyncio.to_thread`, work that hangs does not hold up quitting."""
    future: Future[T] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                with as_question():
                    result = work()
                future.set_result(result)
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(future)


def poll(
    node: DOMNode, seconds: float, look: Callable[[], Coroutine[Any, Any, None]], when: Callable[[], object]
) -> None:
    """Look at intervals. A slow look is left to end, because cancelling it would lose what it found."""
    last: Worker[None] | None = None

    def tick() -> None:
        nonlocal last
        if (last is None or last.is_finished) and when():
            last = node.run_worker(look, group="poll")

    node.set_interval(seconds, tick)
