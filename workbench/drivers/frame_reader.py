"""The frames that a worker sends, sorted into one inbox for each instance.

Whoever waits for a frame reads the pipe, for everyone, since handing a frame from one thread to another takes as long
as a small step. A thread of our own reads when nobody else does.
"""

from __future__ import annotations

import os
import select
import threading
import time
import weakref
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from workbench.model.lines import complete_lines

if TYPE_CHECKING:
    import asyncio

Frame = dict[str, Any]

_READ_SIZE = 1 << 16
_DOZE_SECONDS = 0.05


class Inbox:
    def __init__(self) -> None:
        self.frames: SimpleQueue[Frame] = SimpleQueue()
        self.arrival: asyncio.Future[None] | None = None


class FrameReader:
    def __init__(self, descriptor: int, sort: Callable[[bytes], None]) -> None:
        """`sort` is given each line, and calls `put`."""
        self._descriptor, self._sort = descriptor, sort
        self._readable = select.poll()
        self._readable.register(descriptor, select.POLLIN)
        self._pending = bytearray()
        self._reading = threading.Lock()
        self._waiting: set[Inbox] = set()
        self._wanted = threading.Event()
        self._hurried = self._ended = False
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_thread = 0

    def read_to_the_end(self) -> None:
        """For the thread of our own. Even beside an event loop, whose write may be stuck until the worker is read."""
        while not self._ended:
            if not (self._waiting or self._pending or self._hurried):
                self._wanted.wait(_DOZE_SECONDS)
                self._wanted.clear()
            with self._reading:
                self._read(None)

    def hurry(self) -> None:
        """The end is near, and someone waits for it."""
        self._hurried = True
        self._wanted.set()

    def put(self, inbox: Inbox, frame: Frame) -> None:
        self._waiting.discard(inbox)  # First: once it has the frame, its owner may be waiting for the next.
        inbox.frames.put(frame)
        if (arrival := inbox.arrival) is None:
            return
        if threading.get_ident() == self._loop_thread:
            _announce(arrival)
        elif not (loop := arrival.get_loop()).is_closed():
            loop.call_soon_threadsafe(_announce, arrival)

    def take(self, inbox: Inbox, timeout: float) -> Frame:
        """The next frame. Raises Empty if there is none in time."""
        deadline = time.monotonic() + timeout
        self._waiting.add(inbox)
        try:
            if self._reading.acquire(blocking=False):
                try:
                    while inbox.frames.empty() and not self._ended and (left := deadline - time.monotonic()) > 0:
                        self._read(left)
                finally:
                    self._reading.release()
                    self._waiting.discard(inbox)
                    if self._waiting:
                        self._wanted.set()
            elif self._loop is not None:  # If the loop is reading, it will not wait for our frame.
                self._wanted.set()
            return inbox.frames.get(timeout=max(0.0, deadline - time.monotonic()))
        finally:
            self._waiting.discard(inbox)

    async def take_on_loop(self, inbox: Inbox, timeout: float) -> Frame | None:
        """The same, letting the event loop run meanwhile. None if there is none in time."""
        import asyncio

        loop = asyncio.get_running_loop()
        if loop is not self._loop:
            self._read_on(loop)
        arrival = inbox.arrival = loop.create_future()
        timer = loop.call_later(timeout, _announce, arrival)
        try:
            if inbox.frames.empty():
                await arrival
        finally:
            inbox.arrival = None
            timer.cancel()
        return None if inbox.frames.empty() else inbox.frames.get_nowait()

    def _read_on(self, loop: asyncio.AbstractEventLoop) -> None:
        def read() -> None:
            if self._reading.acquire(blocking=False):
                try:
                    self._read(0)
                finally:
                    self._reading.release()
            if self._ended:
                loop.remove_reader(copy)

        self._loop, self._loop_thread = loop, threading.get_ident()
        if not self._ended:
            # A descriptor of its own, since the first is closed on another thread.
            copy = os.dup(self._descriptor)
            weakref.finalize(self, os.close, copy)
            loop.add_reader(copy, read)

    def _read(self, timeout: float | None) -> None:
        if self._ended or not self._readable.poll(None if timeout is None else timeout * 1000):
            return
        if not (data := os.read(self._descriptor, _READ_SIZE)):
            self._ended = True
            self._wanted.set()
        for line in complete_lines(self._pending, data):
            self._sort(line)


def _announce(arrival: asyncio.Future[None]) -> None:
    if not arrival.done():
        arrival.set_result(None)
