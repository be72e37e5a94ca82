"""Seeding an environment that draws from the process-wide generators, or takes its seed only when constructed."""

from __future__ import annotations

import contextlib
import functools
import random
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from workbench.frameworks.shared.frames import seed_generators
from workbench.model.failure import is_user_code

_DEEPEST = 3
Undo = list[Callable[[], Any]]


class SharedSeed:
    """Seeds the process-wide generators for each call, and puts them back if the call leaves them alone.

    Otherwise our own seeding would look like state that every environment shares with its neighbours.
    """

    def __init__(self, seed: int | None) -> None:
        self.unused = seed
        """None once the environment has drawn from them, and goes on from there."""

    @contextlib.contextmanager
    def offered(self) -> Iterator[None]:
        if self.unused is None:
            yield
            return
        undo = _remembered(_shared())
        seed_generators(self.unused)
        seeded = _position()
        yield
        if _position() != seeded:
            self.unused = None
        else:
            for each in undo:
                each()


def remember(subject: Any, with_shared: bool) -> Undo:
    """Calls that put its generators back to where they are now."""
    return _remembered([*(_shared() if with_shared else ()), *_held(subject, 0)])


def _shared() -> list[Any]:
    return [random, sys.modules.get("numpy.random")]


def _position() -> Any:
    numpy_random = sys.modules.get("numpy.random")
    state = numpy_random.get_state() if numpy_random else None
    return random.getstate(), state and (state[1].tobytes(), *state[2:])


def _remembered(values: Iterable[Any]) -> Undo:
    numpy_random = sys.modules.get("numpy.random")
    undo: Undo = []
    for each in values:
        if each is random or type(each) is random.Random:
            undo.append(functools.partial(each.setstate, each.getstate()))
        elif numpy_random and (each is numpy_random or isinstance(each, numpy_random.RandomState)):
            undo.append(functools.partial(each.set_state, each.get_state()))
        elif numpy_random and isinstance(each, numpy_random.Generator):
            undo.append(functools.partial(setattr, each.bit_generator, "state", each.bit_generator.state))
    return undo


def _held(owner: Any, depth: int) -> Iterator[Any]:
    for value in getattr(owner, "__dict__", {}).values():
        yield value
        home = getattr(sys.modules.get(type(value).__module__), "__file__", None)
        if depth < _DEEPEST and home and is_user_code(home):
            yield from _held(value, depth + 1)
