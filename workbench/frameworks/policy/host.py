"""Runs one generator for one episode. Each step sends it an observation, and gives back what it yields."""

from __future__ import annotations

import inspect
import json
import os
import random
from collections.abc import Generator
from typing import Any

from workbench.model.action import Action
from workbench.model.description import Description, Source
from workbench.model.errors import InputError, suggest
from workbench.model.failure import source_of
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.model.values import tag_numbers, untag
from workbench.worker.host import Context, Host
from workbench.worker.importing import import_file


class PolicyHost(Host):
    abilities = ("cancel",)

    def __init__(self, candidate: str, context: Context) -> None:
        name, file = context.launch.attribute or "", os.path.basename(candidate)
        self.subject = import_file(candidate, context.launch.root)
        if not callable(function := getattr(self.subject, name, None)):
            generators = (key for key, value in vars(self.subject).items() if inspect.isgeneratorfunction(value))
            raise InputError(f"{file} has no function '{name}'.", suggest(name, generators))
        self._function, self._name = function, name
        self._shape = f"Write it as `def {name}(observation, scenario):`, and yield each action."
        try:
            inspect.signature(function).bind(None, None)
        except TypeError:
            raise InputError(f"{file}:{name} does not take an observation and a scenario.", self._shape) from None
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise InputError(f"{file}:{name} is async.", self._shape)
        self._generator: Generator[Any, Any, Any] | None = None

    def describe(self) -> Description:
        """The summary is the number of the function's first line."""
        return Description(self._name, "user-policy", summary=str(self._line().line))

    def reset(self, scenario: str | None, seed: int) -> Step:
        raise NotImplementedError  # The first step begins it, which saves a round trip.

    def step(self, action: Action) -> Step:
        """The step's observation is the action, and its info the line that yielded it."""
        given = untag(action.calls[0].args)
        if self._generator is None:
            random.seed(given["seed"])
            if not inspect.isgenerator(made := self._function(given.pop("observation"), given["scenario"])):
                return self._junk(f"It returned {clip(repr(made), 80)}, and is no generator. {self._shape}")
            self._generator = made
        try:
            yielded = self._generator.send(given.get("observation"))
        except StopIteration as end:
            if end.value is not None:
                return self._junk(f"It returned {clip(repr(end.value), 80)}. Yield an action to send it.")
            return Step(terminated=True)
        try:
            if not isinstance(yielded, (str, dict)):
                raise TypeError
            plain = json.loads(json.dumps(yielded, default=_plain))
        except (TypeError, ValueError, RecursionError):
            hint = 'Yield a line such as "say 4", or a dict of JSON such as {"tool": NAME, "args": {…}}.'
            return self._junk(f"It yielded {clip(repr(yielded), 80)}, which is not an action. {hint}")
        return Step(observation=tag_numbers(plain), info=self._line().to_json())

    def _junk(self, message: str) -> Step:
        return Step(error=StepError("crash", message, source=self._line()))

    def _line(self) -> Source:
        """Of the innermost generator that is waiting, or else of the function."""
        inner: Any = self._generator
        while inspect.isgenerator(getattr(inner, "gi_yieldfrom", None)):
            inner = inner.gi_yieldfrom
        if frame := getattr(inner, "gi_frame", None):
            return Source(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)
        return source_of(self._function) or Source(self.subject.__file__, 1)

    def close(self) -> None:
        if self._generator is not None:
            self._generator.close()


def _plain(value: Any) -> Any:
    """For the numbers and arrays of numpy and torch."""
    if not hasattr(value, "tolist"):
        raise TypeError
    return value.tolist()
