"""Jobs and results as bytes."""

from __future__ import annotations

import io
import pickle
from pathlib import Path
from typing import Any

from workbench.model.errors import WorkbenchError
from workbench.model.pointer import MISSING


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # Their constructors differ, so pickle cannot rebuild them from their arguments.
        if isinstance(value, WorkbenchError):
            return _error, (type(value), value.args), vars(value)
        return (_missing, ()) if value is MISSING else NotImplemented


def _missing() -> Any:
    return MISSING


def _error(kind: type[WorkbenchError], args: tuple[Any, ...]) -> WorkbenchError:
    return kind.__new__(kind, *args)


class _MirrorPickler(_Pickler):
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
    """Paths in the `mirror`, a node's copy of the origin's files, become the origin's own wherever they appear."""
    stream = io.BytesIO()
    pickler = _MirrorPickler(stream, 5) if mirror else _Pickler(stream, 5)
    if isinstance(pickler, _MirrorPickler):
        pickler.mirror = mirror
    pickler.dump(message)
    return stream.getvalue()


def decode(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()
