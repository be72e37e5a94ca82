"""The states of random generators, as short digests."""

from __future__ import annotations

import hashlib
import random
import sys
from typing import Any

from workbench.model.values import Json

try:
    import ctypes
except ImportError:
    _CAN_READ_MEMORY = False
else:
    _CAN_READ_MEMORY = sys.implementation.name == "cpython"

_STATE_SIZE = random.Random.__mro__[1].__basicsize__ - object.__basicsize__
_MOST_WATCHED = 32


class _Watched:
    """`getstate` makes 625 integers, a tenth of a small step. The object's own bytes tell when that is needed."""

    def __init__(self, generator: random.Random) -> None:
        self.generator = generator  # Held, so that the memory stays its own.
        self.memory: Any = (ctypes.c_char * _STATE_SIZE).from_address(id(generator) + object.__basicsize__)
        self.last_memory = bytearray()
        self.digest: Json = None


_watched: dict[int, _Watched] = {}


def standard_generator(generator: random.Random) -> Json:
    if not _CAN_READ_MEMORY or type(generator) is not random.Random:  # A subclass may mind being kept alive.
        return _digest(generator)
    if (watched := _watched.get(key := object.__hash__(generator))) is None:
        if len(_watched) > _MOST_WATCHED:
            _watched.clear()
        watched = _watched[key] = _Watched(generator)
    if watched.last_memory != watched.memory:
        watched.last_memory, watched.digest = bytearray(watched.memory), _digest(generator)
    return watched.digest


def _digest(generator: random.Random) -> Json:
    return {"$rng": f"{hash(random.Random.getstate(generator)[1]) & 0xFFFFFFFFFFFF:012x}"}


def numpy_generator(state: dict[str, Any]) -> Json:
    return {"$rng": hashlib.sha256(_state_bytes(state)).hexdigest()[:12]}


def _state_bytes(state: Any) -> bytes:
    if isinstance(state, dict):
        return b",".join(map(_state_bytes, state.values()))
    return bytes(state.tobytes()) if hasattr(state, "tobytes") else repr(state).encode()
