"""Values as they were when a trace met them. Taking one is cheap, since most belong to passes that are not kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.model.secret_shapes import is_credential_name
from workbench.model.trace import Value
from workbench.model.values import Json, brief, dumps
from workbench.worker.state.encoder import Encoder
from workbench.worker.state.leaves import redacted

_SCALARS = frozenset({str, int, float, bool, type(None)})
_MOST_PARTS, _FEW_PARTS = 2000, 40
_MOST_PARTS_IN_ALL = 200_000
_MOST_TEXT_IN_ALL = 4_000_000
_SHORT_TEXT = 300


class _Encoded(NamedTuple):
    content: Json


class _OneOff(Encoder):
    def _remembering(self, contents: Any, path: str, read: Callable[[], Json], holders: int = 0) -> Json:
        """Remembering would read all of a large value."""
        return read()


class Snapshots:
    def __init__(self) -> None:
        self._parts_left, self._text_left = _MOST_PARTS_IN_ALL, _MOST_TEXT_IN_ALL

    def take(self, value: Any, name: str = "") -> Any:
        kind = type(value)
        if kind in _SCALARS:
            is_secret = kind is str and value and is_credential_name(name.rpartition(".")[2])
            return _Encoded(redacted(value)) if is_secret else value
        if kind is dict and len(value) <= _FEW_PARTS:
            if _SCALARS.issuperset(map(type, value.values())) and _SCALARS.issuperset(map(type, value)):
                return value.copy()
        elif (kind is list or kind is tuple) and len(value) <= _FEW_PARTS and _SCALARS.issuperset(map(type, value)):
            return tuple(value)
        encoder = _OneOff(as_state=True, most_nodes=_MOST_PARTS if self._parts_left > 0 else _FEW_PARTS)
        content = encoder.encode(value)
        self._parts_left -= encoder._nodes
        return _Encoded(content)

    def show(self, snapshot: Any, name: str, limit: int = 60) -> tuple[str, tuple[Value, ...]]:
        """In a few characters, and in full where that is longer."""
        if snapshot is None or type(snapshot) is bool:
            return repr(snapshot), ()
        content = snapshot.content if type(snapshot) is _Encoded else _OneOff(as_state=True).encode(snapshot)
        text = brief(content, limit)
        if not text.endswith("…"):
            return text, ()
        if self._text_left > 0 and (size := len(dumps(content))) <= _MOST_TEXT_IN_ALL // 4:
            self._text_left -= size if size > _SHORT_TEXT else 0
        elif (content := brief(content, _SHORT_TEXT)).endswith("…"):
            content += "\n(The trace has no room for the rest. The console can show it.)"
        return text, (Value(name, content),)
