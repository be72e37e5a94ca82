"""Calling a term's function a second time with the arguments that it first had, to see whether grading is pure."""

from __future__ import annotations

import contextlib
import inspect
import math
import numbers
import sys
from collections.abc import Iterator
from types import CellType, FrameType, FunctionType
from typing import Any

from workbench.model.description import Source
from workbench.worker.tracer import is_function_at

_GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


class Rescorer:
    def __init__(self, sources: dict[str, Source]) -> None:
        self._sources = sources
        self._calls: dict[str, tuple[FrameType, dict[str, Any]]] = {}
        self._results: dict[str, Any] = {}

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        sys.setprofile(self._note)
        try:
            yield
        finally:
            sys.setprofile(None)

    def _note(self, frame: FrameType, event: str, value: Any) -> None:
        if event not in ("call", "return") or frame.f_code.co_flags & _GENERATORS:
            return
        for name, source in self._sources.items():
            if not is_function_at(frame.f_code, source):
                continue
            # A coroutine that was already under way has lost its arguments, and is not called again.
            if event == "call" and name not in self._calls and frame.f_lineno <= _header_end(frame):
                self._calls[name] = (frame, dict(frame.f_locals))
            elif event == "return" and name in self._calls and self._calls[name][0] is frame:
                self._results[name] = value

    def scores(self) -> dict[str, tuple[float, float]]:
        """Each function's first and second score. One that fails the second time is left out: that proves nothing."""
        pairs = {}
        for name, (frame, variables) in self._calls.items():
            with contextlib.suppress(Exception):
                first = _score(self._results[name])
                pairs[name] = (first, _score(_call_again(frame, variables)))
        return pairs


def _header_end(frame: FrameType) -> int:
    lines = [line for _, _, line in frame.f_code.co_lines() if line and line > frame.f_code.co_firstlineno]
    return min(lines, default=frame.f_code.co_firstlineno)


def _call_again(frame: FrameType, variables: dict[str, Any]) -> Any:
    code = frame.f_code
    closure = tuple(CellType(variables[name]) for name in code.co_freevars)
    names = inspect.getargs(code)
    positional = [variables[name] for name in names.args[: code.co_argcount]] + list(
        variables.get(names.varargs or "", ())
    )
    keywords = {name: variables[name] for name in names.args[code.co_argcount :]} | variables.get(names.varkw or "", {})
    result = FunctionType(code, frame.f_globals, closure=closure)(*positional, **keywords)
    if inspect.iscoroutine(result):
        import asyncio

        return asyncio.new_event_loop().run_until_complete(result)
    return result


def _score(result: Any) -> float:
    value = result[0] if isinstance(result, (tuple, list)) else result["score"] if isinstance(result, dict) else result
    if not (isinstance(value, numbers.Real) or type(value).__module__ == "numpy") or not math.isfinite(value):
        raise TypeError(value)
    return float(value)
