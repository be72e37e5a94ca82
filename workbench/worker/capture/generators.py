"""The states of random generators, as short digests."""

from __future__ import annotations

import hashlib
import random
import sys
from typing import Any

from workbench.model.values import Json

try:
    from ctypes import string_at
except ImportError:
    _CAN_READ_MEMORY = False
else:
    _CAN_READ_MEMORY = sys.implementation.name == "cpython"

_STATE_SIZE = random.Random.__mro__[1].__basicsize__ - object.__basicsize__
_MOST_KEPT = 32
_digests: dict[bytes, Json] = {}


def standard_generator(generator: random.Random) -> Json:
    """`getstate` makes 625 integers, a tenth of a small step. The object's own bytes tell when that is needed."""
    memory = string_at(id(generator) + object.__basicsize__, _STATE_SIZE) if _CAN_READ_MEMORY else b""
    if not memory or memory not in _digests:
        if len(_digests) > _MOST_KEPT:
            _digests.clear()
        _digests[memory] = {"$rng": f"{hash(random.Random.getstate(generator)[1]) & 0xFFFFFFFFFFFF:012x}"}
    return _digests[memory]


def numpy_generator(state: dict[str, Any]) -> Json:
    return {"$rng": hashlib.sha256(_state_bytes(state)).hexdigest()[:12]}


def _state_bytes(state: Any) -> bytes:
    if isinstance(state, dict):
        return b",".join(map(_state_bytes, state.values()))
    return bytes(state.tobytes()) if hasattr(state, "tobytes") else repr(state).encode()
