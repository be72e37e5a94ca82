"""Which parts of the state a traced function looked at."""

from __future__ import annotations

import collections
import contextlib
import os
from collections.abc import Callable, Iterable
from typing import Any

from workbench.model import pointer
from workbench.model.per_type import per_type
from workbench.model.values import FILES, GLOBALS, dumps, escape_key
from workbench.worker.host import Host
from workbench.worker.state.modules import Scopes
from workbench.worker.state.objects import dictionary_reader, identity, is_machinery, is_own, shown_attributes

_MOST_READS = 5000
_TOO_MANY = f"It read over {_MOST_READS:,} fields and items, so the list of what it read may be incomplete."
_MOST_OBJECTS = 300_000
_DEEPEST = 30
_SEQUENCES = (list, tuple, collections.deque)


@per_type
def _may_hold_state(kind: type) -> bool:
    """A read keeps its object alive, which must not put off a finaliser."""
    if hasattr(kind, "__del__") or is_machinery(kind):
        return False
    return (
        issubclass(kind, (dict, *_SEQUENCES))
        or is_own(kind)
        or "__dict__" in dir(kind)
        or bool(dictionary_reader(kind))
    )


def _parts(holder: Any) -> dict[Any, Any]:
    kind = type(holder)
    if issubclass(kind, dict):
        return dict(dict.items(holder)) if kind is not dict else holder
    for base in _SEQUENCES:
        if issubclass(kind, base):
            names = getattr(kind, "_fields", None) or range(base.__len__(holder))
            return dict(zip(names, base.__iter__(holder), strict=False))
    return shown_attributes(holder)


def _child(path: str, key: str | int) -> str:
    return pointer.child(path, escape_key(key) if isinstance(key, str) else dumps(key))


class StateReads:
    def __init__(self, host: Host, scopes: Callable[[], Scopes], folder: str) -> None:
        self._host, self._scopes, self._folder = host, scopes, os.path.realpath(folder)
        self._reads: dict[tuple[int, str | int], tuple[Any, bool]] = {}
        """By holder and key: the holder, and whether the value was used whole and not only looked into."""
        self._files: list[str] = []
        self.gaps: dict[str, None] = {}

    def note(self, holder: Any, key: Any, is_whole: bool) -> None:
        if type(key) not in (str, int) or not (holder is self._host.subject or _may_hold_state(type(holder))):
            return
        known = self._reads.get(read := (identity(holder), key))
        if known or len(self._reads) < _MOST_READS or holder is self._host.subject:
            self._reads[read] = (holder, is_whole or bool(known and known[1]))
        else:
            self.gaps[_TOO_MANY] = None

    def note_file(self, path: Any, mode: Any = None) -> None:
        if isinstance(path, str | os.PathLike) and mode not in ("w", "a", "x") and len(self._files) < _MOST_READS:
            with contextlib.suppress(OSError, ValueError):  # The call will raise its own error.
                self._files.append(os.path.realpath(os.fsdecode(path)))

    def paths(self, globals_read: Iterable[tuple[str, str]]) -> tuple[str, ...]:
        """Some may lead nowhere, such as those of properties."""
        scopes = self._scopes()
        places = self._places(scopes)
        found: dict[str, bool] = {}
        for (held, key), (holder, is_whole) in self._reads.items():
            if held in places:
                position = key + len(holder) if type(holder) in _SEQUENCES and type(key) is int and key < 0 else key
                found[_child(places[held], position)] = is_whole
        for section, owners in scopes.items():
            for owner, values in owners.items():
                if section != GLOBALS and any(base.__name__ == owner for base in type(self._host.subject).__mro__):
                    own = [name for name in values if _child("", name) in found and name not in self._host.attributes()]
                    found |= {_child(f"/{section}/{owner}", name): False for name in own}
        for module, name in globals_read:
            if name in scopes.get(GLOBALS, {}).get(module, ()):
                found[_child(pointer.child(f"/{GLOBALS}", module), name)] = False
        for file in self._files:
            if file.startswith(self._folder + os.sep):
                found[f"/{FILES}{file.removeprefix(self._folder)}"] = True
        looked_into = {path[:at] for path in found for at, letter in enumerate(path) if letter == "/"}
        return tuple(path for path, is_whole in found.items() if is_whole or path not in looked_into)

    def _places(self, scopes: Scopes) -> dict[int, str]:
        """The path of each object, by identity. Where it has several, the first, as in the state."""
        places, wanted = {identity(self._host.subject): ""}, {held for held, _ in self._reads}
        wanted -= places.keys()

        def walk(parts: dict[Any, Any], path: str, depth: int) -> None:
            for key, value in parts.items():
                if not wanted:
                    return
                if len(places) > _MOST_OBJECTS:
                    self.gaps[f"Reads were looked for among the state's first {_MOST_OBJECTS:,} objects."] = None
                    return
                if type(key) in (str, int) and _may_hold_state(type(value)) and identity(value) not in places:
                    places[identity(value)] = _child(path, key)
                    wanted.discard(identity(value))
                    if depth < _DEEPEST:
                        with contextlib.suppress(Exception):  # One odd object must not hide the rest.
                            walk(_parts(value), _child(path, key), depth + 1)

        walk(self._host.attributes(), "", 0)
        for section, owners in scopes.items():
            for owner, values in owners.items():
                walk(values, pointer.child(f"/{section}", owner), 2)
        return places
