"""Undoing what a call changes in plain data, in generators, and in the user's own objects, classes and modules."""

from __future__ import annotations

import collections
import contextlib
import inspect
import operator
import random
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy

from workbench.model.failure import is_user_code
from workbench.worker.state.objects import attributes, identity, is_own

_CONSTANT = {str, bytes, int, float, bool, type(None)}
_MOST_ITEMS_ENTERED = 400
"""A longer container is restored, but not the insides of its items: a data set would slow every frame."""
_Undo = list[Callable[[], object]]


@contextlib.contextmanager
def undoing(*roots: object) -> Iterator[None]:
    """Afterwards, restores all that the roots lead to. It stops at a library's objects, which may hold native state."""
    undo: _Undo = []
    pending, seen = list(roots), {}
    while pending:
        if type(value := pending.pop()) not in _CONSTANT and (key := identity(value)) not in seen:
            seen[key] = value
            if len(items := _save_contents(value, undo)) <= _MOST_ITEMS_ENTERED:
                pending += items
            pending += _save_attributes(value, undo)
    try:
        yield
    finally:
        for each in undo:
            each()


def _save_contents(value: Any, undo: _Undo) -> list[Any]:
    """Adds to `undo`, and returns what the value holds."""
    kind = type(value)
    if issubclass(kind, (tuple, frozenset)):
        return list(value)
    if issubclass(kind, (list, collections.deque, bytearray, set)):
        items = list(value)
        refill = value.update if issubclass(kind, set) else value.extend
        undo.append(lambda: _same(items, list(value)) or (value.clear(), refill(items)))
        return items
    if issubclass(kind, dict):
        held = dict(value)
        flat = [*held, *held.values()]
        undo.append(lambda: _same(flat, [*value, *value.values()]) or (value.clear(), value.update(held)))
        return list(held.values())
    if kind is numpy.ndarray and value.flags.writeable:
        copy = value.copy()
        undo.append(lambda: numpy.copyto(value, copy))
        return list(copy.flat) if copy.dtype == object else []
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        state = value.getstate()
        undo.append(lambda: value.setstate(state))
    elif kind is numpy.random.RandomState:
        legacy = value.get_state(legacy=False)
        undo.append(lambda: value.set_state(legacy))
    elif kind is numpy.random.Generator:
        bits = value.bit_generator.state
        undo.append(lambda: setattr(value.bit_generator, "state", bits))
    elif kind is types.CellType:
        with contextlib.suppress(ValueError):  # It is empty.
            contents = value.cell_contents
            undo.append(lambda: setattr(value, "cell_contents", contents))
            return [contents]
    elif kind in (types.MethodType, staticmethod, classmethod):
        return [value.__func__, getattr(value, "__self__", None)]
    return []


def _save_attributes(value: Any, undo: _Undo) -> list[Any]:
    kind = type(value)
    read: Any = attributes
    base: Any = type if issubclass(kind, type) else object
    if issubclass(kind, type) and is_own(value):
        read, more = vars, list(value.__bases__)
    elif kind is types.FunctionType and is_user_code(value.__code__.co_filename):
        more = [value.__closure__, value.__defaults__, value.__kwdefaults__, inspect.getmodule(value)]
    elif kind is types.ModuleType and is_user_code(vars(value).get("__file__") or "<none>"):
        more = []
    elif kind is types.SimpleNamespace or is_own(kind):
        more = [kind]
    else:
        return []
    held = dict(read(value))

    def restore() -> None:
        now = dict(read(value))
        for name in now.keys() - held.keys():
            if type(now[name]) is not types.ModuleType:  # Python would not bind an imported submodule again.
                base.__delattr__(value, name)
        for name, item in held.items():
            if now.get(name, held) is not item:
                base.__setattr__(value, name, item)

    undo.append(restore)
    return [*more, *(item for name, item in held.items() if name != "__builtins__")]


def _same(before: list[Any], after: list[Any]) -> bool:
    return len(before) == len(after) and all(map(operator.is_, before, after))
