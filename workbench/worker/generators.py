"""The process-wide random generators, which a fork inherits."""

from __future__ import annotations

import functools
import os
import random
import sqlite3
import sys
from types import ModuleType
from typing import Any

from workbench.worker.import_hooks import after_import

_SETTERS = {
    "random": ("seed", "setstate"),
    "numpy.random": ("seed", "set_state"),
    "torch": ("manual_seed", "set_rng_state"),
}


def reseed(seeded: dict[str, Any]) -> None:
    """In a fork. Else an unseeded environment would seem to repeat. The `seeded` ones go on from those states."""
    if "random" in seeded:  # Python reseeds it in each fork.
        random.setstate(seeded["random"])
    for name in ("numpy.random", "torch"):
        if name not in seeded and (module := sys.modules.get(name)):
            module.seed()


def reseed_sqlite() -> None:
    """In a fork. SQLite notices that it is one, and reseeds `random()`, only when it next opens a file."""
    sqlite3.Connection(f"file:{os.devnull}?mode=ro", uri=True).close()


class Seeding:
    """While `watching`, tells which generators are seeded, and whether one was drawn from before it was."""

    def __init__(self) -> None:
        self._unseeded: dict[str, Any] = {}
        self._seeded: set[str] = set()
        self._drew_first = self.watching = False
        after_import(dict.fromkeys(_SETTERS, self._watch))

    def seeded(self) -> dict[str, Any]:
        return {name: _state_of(name) for name in self._seeded}

    def drew_unseeded(self) -> bool:
        others = self._unseeded.keys() - self._seeded
        return self._drew_first or any(_state_of(name) != self._unseeded[name] for name in others)

    def is_unseeded_draw(self, function: Any) -> bool:
        return getattr(function, "__self__", None) is vars(random)["_inst"] and "random" not in self._seeded

    def pass_over(self, event: str) -> None:
        """Call this before and after a draw from `random` that is not to count."""
        if event == "c_call":
            self._drew_first = self.drew_unseeded()
        self._unseeded["random"] = random.getstate()

    def _watch(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self._unseeded or (state := _state_of(name)) is None:
            return
        self._unseeded[name] = state
        plain_seed, plain_restore = (getattr(module, each) for each in _SETTERS[name])

        @functools.wraps(plain_seed)
        def seed(*arguments: Any, **named: Any) -> Any:
            if self.watching:
                self._drew_first = self.drew_unseeded() or next(iter((*arguments, *named.values())), None) is None
                self._seeded.add(name)
            return plain_seed(*arguments, **named)

        @functools.wraps(plain_restore)
        def restore(*arguments: Any, **named: Any) -> None:
            if self.watching:
                self._drew_first = self.drew_unseeded()
            plain_restore(*arguments, **named)
            if self.watching and _state_of(name) == self._unseeded[name]:
                self._seeded.discard(name)

        vars(module).update(zip(_SETTERS[name], (seed, restore), strict=True))


def _state_of(name: str) -> Any:
    """None for a module of the user's that only has the name."""
    module = sys.modules[name]
    try:
        if name == "numpy.random":
            return [each.tobytes() if hasattr(each, "tobytes") else each for each in module.get_state()]
        return module.getstate() if name == "random" else module.get_rng_state().tolist()
    except AttributeError:
        return None
