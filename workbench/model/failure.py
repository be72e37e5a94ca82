"""An exception in an environment as a StepError that points at the author's line."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import traceback
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Literal

from workbench.model.description import Source
from workbench.model.step import ErrorKind, StepError
from workbench.model.text import clip

if TYPE_CHECKING:
    import asyncio

_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__))) + os.sep
_BUNDLED = os.path.join(_PACKAGE, "bundled") + os.sep
# Not from sysconfig, which imports a module when first asked: `is_user_code` runs inside our import and audit hooks.
_STANDARD_LIBRARY = os.path.dirname(traceback.__file__) + os.sep
# The app reads stack dumps from other interpreters than its own.
_ANY_STANDARD_LIBRARY = re.compile(r"/lib/python3\.\d+t?/")
_LONGEST_MESSAGE = 2000
_LONGEST_TRACEBACK = 20_000


class Interruption(BaseException):
    """Raised inside the environment's code to stop a step. Not an Exception, so that few handlers swallow it."""

    def __init__(self, kind: Literal["timeout", "cancelled"]) -> None:
        super().__init__("The step ran out of time here." if kind == "timeout" else "The step was cancelled here.")
        self.kind = kind


@functools.cache
def is_workbench_code(file: str) -> bool:
    return file.startswith(_PACKAGE) and not file.startswith(_BUNDLED)


@functools.cache
def is_user_code(file: str) -> bool:
    """Whether a file is the author's own: not ours, not Python's and not an installed package's."""
    if file.startswith(_BUNDLED):
        return True
    standard = file.startswith((_STANDARD_LIBRARY, "<")) or _ANY_STANDARD_LIBRARY.search(file)
    return not (_is_installed(file) or standard or is_workbench_code(file))


def _is_installed(file: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.split(os.sep))


def source_of(function: Any) -> Source | None:
    """Where a function or method is written, seen through decorators and partials."""
    while isinstance(function, functools.partial):
        function = function.func
    code = getattr(inspect.unwrap(function), "__code__", None)
    return None if code is None else Source(code.co_filename, code.co_firstlineno, code.co_name)


def describe_failure(failure: BaseException, kind: ErrorKind = "crash") -> StepError:
    """The error, with our own frames left out of its traceback."""
    report = traceback.TracebackException.from_exception(failure)
    link: traceback.TracebackException | None = report
    while link is not None:
        link.stack[:] = [frame for frame in link.stack if not _is_plumbing(frame.filename)]
        link = link.__cause__ or link.__context__
    frames = [frame for frame in report.stack if is_user_code(frame.filename)]
    frames = frames or [frame for frame in report.stack if _is_installed(frame.filename)] or report.stack
    source = Source(frames[-1].filename, frames[-1].lineno or 0, frames[-1].name) if frames else None
    message = next((line for line in report.format_exception_only() if not line.startswith(" ")), "").strip()
    text = "".join(report.format())
    if isinstance(failure, SyntaxError) and failure.filename and os.path.isfile(failure.filename):
        source = Source(failure.filename, failure.lineno or 0)
    elif isinstance(failure, Interruption):
        text = text.replace(message, str(failure))
        kind, message = failure.kind, str(failure)
    elif isinstance(failure, EOFError) and "reading a line" in message:
        message += " (an environment has no standard input)"
    if len(text) > _LONGEST_TRACEBACK:
        text = f"{text[: _LONGEST_TRACEBACK // 2]}\n  …\n{text[-_LONGEST_TRACEBACK // 2 :]}"
    return StepError(kind, clip(message, _LONGEST_MESSAGE), text, source)


@contextlib.contextmanager
def locating_interruptions(task: asyncio.Future[Any] | None) -> Iterator[None]:
    """An interruption that finds the event loop idle is given the lines on which the task is waiting."""
    try:
        yield
    except Interruption as interruption:
        frames = []
        waiting = task.get_coro() if task is not None and hasattr(task, "get_coro") and not task.done() else None
        while (frame := getattr(waiting, "cr_frame", None)) is not None:
            frames.append(frame)
            waiting = getattr(waiting, "cr_await", None)
        stack = None
        for frame in reversed(frames):
            stack = types.TracebackType(stack, frame, frame.f_lasti, frame.f_lineno)
        if stack is None:
            raise
        raise Interruption(interruption.kind).with_traceback(stack) from None


def _is_plumbing(file: str) -> bool:
    carriers = (os.path.join(_STANDARD_LIBRARY, name) for name in ("asyncio", "contextlib.py", "importlib"))
    return is_workbench_code(file) or file.startswith(("<frozen importlib", *carriers))
