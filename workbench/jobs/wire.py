"""Jobs and results as bytes."""

from __future__ import annotations

import io
import pickle
from pathlib import Path
from typing import Any


class _MirrorPickler(pickle.Pickler):
    mirror: str

    def persistent_id(self, value: Any) -> str | Path | None:
        if isinstance(value, str | Path) and self.mirror in (text := str(value)):
            text = text.replace(self.mirror, "")
            return text if isinstance(value, str) else Path(text or "/")
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, translated: Any) -> Any:
        return translated


def encode(message: Any, mirror: str = "") -> bytes:
    """`mirror` is the folder of a node's copies. It is cut from every path, so that paths name the original files."""
    if not mirror:
        return pickle.dumps(message, 5)
    pickler = _MirrorPickler(stream := io.BytesIO(), 5)
    pickler.mirror = mirror
    pickler.dump(message)
    return stream.getvalue()


def decode(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()
