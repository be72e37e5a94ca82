"""Calling a term's function a second time with the arguments that it first had, as the checks of graders do."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import numbers
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CellType, FrameType, FunctionType
from typing import Any

from workbench.model.description import Source
from workbench.worker.tracer import is_function_at

_GENERATORS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


@dataclass(frozen=True)
class Call:
    """A call that was made, with each argument under its name, so that it can be made again."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    positional: tuple[str, ...]
    """The arguments that go by position, before `rest`."""
    rest: tuple[Any, ...]
    is_async: bool
    loop: Any

    def start(self) -> Any:
        keywords = {name: value for name, value in self.arguments.items() if name not in self.positional}
        return self.function(*(self.arguments[name] for name in self.positional), *self.rest, **keywords)

    def __call__(self) -> Any:
        return self.loop.run_until_complete(result) if inspect.isawaitable(result := self.start()) else result

    def is_given(self, subject: object) -> bool:
        values = [*self.arguments.values(), *self.rest]
        inner = (item for value in values if type(value) is list for item in value)
        return any(value is subject for value in (*values, *inner))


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

    def calls(self) -> dict[str, tuple[Call, float]]:
        """Each function's call and its score, where it gave one."""
        found = {}
        for name, (frame, variables) in self._calls.items():
            with contextlib.suppress(Exception):
                found[name] = _call_of(frame, variables), score_in(self._results[name])
        return found

    def scores(self) -> dict[str, tuple[float, float]]:
        """Each function's first and second score. One that fails the second time is left out: that proves nothing."""
        pairs = {}
        for name, (call, first) in self.calls().items():
            with contextlib.suppress(Exception):
                pairs[name] = (first, score_in(call()))
        return pairs


def _header_end(frame: FrameType) -> int:
    lines = [line for _, _, line in frame.f_code.co_lines() if line and line > frame.f_code.co_firstlineno]
    return min(lines, default=frame.f_code.co_firstlineno)


@functools.cache
def _loop() -> Any:
    import asyncio

    return asyncio.new_event_loop()


def _call_of(frame: FrameType, variables: dict[str, Any]) -> Call:
    code, names = frame.f_code, inspect.getargs(frame.f_code)
    arguments = {name: variables[name] for name in names.args} | variables.get(names.varkw or "", {})
    rest = tuple(variables.get(names.varargs or "", ()))
    # A decorator may hold a lock or set a deadline, so the call goes through it where it can be found.
    holders = (frame.f_globals, *(vars(kind) for name in names.args[:1] for kind in type(variables[name]).__mro__))
    named = (each for holder in holders if isinstance(each := holder.get(code.co_name), FunctionType))
    function = next((each for each in named if getattr(inspect.unwrap(each), "__code__", None) is code), None)
    if function is None:
        closure = tuple(CellType(variables[name]) for name in code.co_freevars)
        function = FunctionType(code, frame.f_globals, closure=closure)
    is_async = inspect.iscoroutinefunction(function) or bool(code.co_flags & inspect.CO_COROUTINE)
    return Call(function, arguments, tuple(names.args[: code.co_argcount]), rest, is_async, is_async and _loop())


def score_in(result: Any) -> float:
    value = result[0] if isinstance(result, (tuple, list)) else result["score"] if isinstance(result, dict) else result
    if not (isinstance(value, numbers.Real) or type(value).__module__ == "numpy") or not math.isfinite(value):
        raise TypeError(value)
    return float(value)
