"""For environments that are one suspended function: its local variables as state, and the line that it is stuck on."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import inspect
import random
import sys
from collections.abc import Iterator
from traceback import walk_tb
from types import FrameType, ModuleType, TracebackType
from typing import Any

from workbench.model.errors import InputError, suggest
from workbench.model.failure import Interruption, is_user_code


class Variables(dict[str, Any]):
    """A frame's local variables as they are now. Assigning to one changes the frame."""

    def __init__(self, frame: FrameType | None) -> None:
        super().__init__(frame.f_locals if frame else {})
        self._frame = frame

    def __setitem__(self, name: str, value: Any) -> None:
        if self._frame is None or name not in self:
            raise InputError(f"There is no local variable '{name}' yet.", suggest(name, self))
        self._frame.f_locals[name] = value
        if sys.version_info < (3, 13):  # Until then, f_locals is a copy.
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self._frame), ctypes.c_int(0))

    def __delitem__(self, name: str) -> None:
        raise InputError(f"The local variable '{name}' cannot be removed.", "Set it to null instead.")


class Locals:
    """Holds on to one call's frame, which keeps its variables readable after it has ended."""

    def __init__(self) -> None:
        self.frame: FrameType | None = None

    @contextlib.contextmanager
    def catching(self, function: Any) -> Iterator[None]:
        """Take the frame of the function's next call, behind whatever decorators and tasks."""
        code, self.frame = getattr(inspect.unwrap(function), "__code__", None), None

        def watch(frame: FrameType, event: str, argument: Any) -> None:
            if frame.f_code is code:
                self.frame = frame
                sys.setprofile(None)

        sys.setprofile(watch)
        try:
            yield
        finally:
            sys.setprofile(None)

    def variables(self) -> Variables:
        return Variables(self.frame)


def module_of(function: Any) -> list[ModuleType]:
    module = sys.modules.get(getattr(inspect.unwrap(function), "__module__", ""))
    return [module] if module else []


def seed_generators(seed: int) -> None:
    """These frameworks have no seed, and their environments draw from the process-wide generators."""
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed % 2**32)


def awaiting(coroutine: Any) -> Iterator[FrameType]:
    """The frames of a suspended coroutine and of those that it awaits, outermost first."""
    while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
        yield frame
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)


@contextlib.contextmanager
def locating_interruptions(loop: asyncio.AbstractEventLoop, own: Locals) -> Iterator[None]:
    """An interruption that finds the loop idle gets the traceback of the user's code that it was waiting for."""
    earlier = asyncio.all_tasks(loop)
    try:
        yield
    except Interruption as interruption:
        hit = [frame for frame, _ in walk_tb(interruption.__traceback__)]
        if any(map(_is_users, hit)):
            raise
        stacks = [_stack(frame) for frame in sys._current_frames().values()]
        stacks += [list(awaiting(task.get_coro())) for task in asyncio.all_tasks(loop) - earlier]
        stacks = [stack for stack in stacks if any(map(_is_users, stack))]
        traceback = None
        for frame in reversed(stacks[0] if stacks else [own.frame] if own.frame else []):
            traceback = TracebackType(traceback, frame, frame.f_lasti, frame.f_lineno)
        # A new one, since contextlib would restore the traceback of the old.
        raise Interruption(interruption.kind).with_traceback(traceback) from None


def _is_users(frame: FrameType) -> bool:
    return is_user_code(frame.f_code.co_filename)


def _stack(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]
