"""Any Python object as tagged JSON. Uses only built-in types' own methods, so no property or iterator runs."""

from __future__ import annotations

import collections
import hashlib
import itertools
import marshal
import sqlite3
import types
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from workbench.model import pointer
from workbench.model.per_type import per_type
from workbench.model.secrets import is_credential, is_credential_name
from workbench.model.values import LARGEST_PLAIN_INT, Json, brief, dumps, escape_key, tag_number
from workbench.worker.capture.databases import Databases
from workbench.worker.capture.leaves import leaf_reader
from workbench.worker.capture.objects import dictionary_reader, identity, is_opaque, shown_attributes

MOST_NODES = 2_000_000
DEEPEST = 100
LONGEST_TEXT = 16 << 20
MOST_TEXT = 128 << 20
"""In all: the characters of long texts, keys, bytes, arrays and huge numbers."""

_PLAIN_CONTAINERS = (dict, list, tuple, set, frozenset)
_SCALARS = frozenset({str, int, float, bool, type(None)})
_SHORTEST_CREDENTIAL = 19
_CUT_KEY = '"…"'
_RUN = 64
_SHORT_TEXT = 64
_MOST_NODES_REMEMBERED_WHOLE = 4000


class Encoder:
    """Reuse one encoder for one changing thing: what has not changed comes back as the very same object.

    With `as_state`, objects carry their type, credentials are redacted, and an object met twice is a reference.
    Otherwise the result is what an agent would be sent.
    """

    def __init__(self, as_state: bool, most_nodes: int = MOST_NODES) -> None:
        self.databases = Databases()
        self._as_state = as_state
        self._most_nodes = most_nodes
        self._memo: dict[str, tuple[bytes, Json, int, int] | None] = {}
        self._run_paths: dict[str, list[str]] = {}
        self.begin()

    def begin(self) -> None:
        self._nodes = 0
        self._text = 0
        self._unusual = 0
        self._repeatable: dict[tuple[int, int], tuple[Json, int, int, object]] = {}
        """Large plain containers by identity and depth, since sharing can multiply them beyond any walk."""
        self._seen: dict[int, tuple[str, object]] = {}
        self.databases.begin()

    def alias(self, value: object, path: str) -> None:
        """Show further references to the value as that path."""
        self._seen[identity(value)] = (path, value)

    def encode(self, value: Any, path: str = "", depth: int = 0) -> Json:
        kind = type(value)
        self._nodes += 1
        if kind is str:
            return value if len(value) < _SHORTEST_CREDENTIAL else self._long_text(value)
        if value is None or kind is bool or (kind is int and -LARGEST_PLAIN_INT <= value <= LARGEST_PLAIN_INT):
            return value
        if kind is float:
            return tag_number(value)
        if kind is int:
            return self._leaf(partial(tag_number, value))
        if met := self._seen.get(identity(value)):
            self._unusual += 1
            return {"$same": met[0]}
        if depth > DEEPEST or self._nodes > self._most_nodes:
            return self._cut(f"nested over {DEEPEST} deep" if depth > DEEPEST else "too many values")
        if kind in _PLAIN_CONTAINERS:
            if not self._as_state:
                return self._plain_container(value, path, depth)
            return self._remembering(value, path, lambda: self._plain_container(value, path, depth))
        self._unusual += 1
        try:
            if self._as_state and (read_fields := dictionary_reader(kind)):
                self._seen[identity(value)] = (path, value)
                return self._remembered_object(kind, read_fields(value), path, depth)
            return self._other(value, path, depth)
        except Exception:  # One odd object must not hide the rest.
            return {"$opaque": kind.__name__}

    def _long_text(self, text: str) -> Json:
        if len(text) > LONGEST_TEXT:
            return {**self._cut(f"text of {len(text):,} characters"), "start": text[:1000]}
        if len(text) > _SHORT_TEXT:
            if self._text > MOST_TEXT:
                return self._cut("too much text")
            self._text += len(text)
        return _redacted(text) if self._as_state and is_credential(text) else text

    def _leaf(self, read: Callable[[], Json]) -> Json:
        if self._text > MOST_TEXT:
            return self._cut("too much text")
        if type(leaf := read()) is dict:
            self._text += len(leaf.get("$bytes") or leaf.get("$packed") or leaf.get("$int") or leaf.get("$value") or "")
        return leaf

    def _fits_again(self, nodes: int, text: int) -> bool:
        """Count something that was read before, if there is room for it."""
        if self._nodes + nodes > self._most_nodes or (text and self._text + text > MOST_TEXT):
            return False
        self._nodes += nodes
        self._text += text
        return True

    def _cut(self, reason: str) -> Json:
        self._unusual += 1
        return {"$cut": reason}

    def _remembering(self, contents: Any, path: str, read: Callable[[], Json], objects: int = 0) -> Json:
        """marshal reads built-in data at C speed and type-exactly, so equal bytes mean unchanged contents.

        `objects` is the number of objects whose fields the contents hold.
        """
        remembered = self._memo.get(path, ())
        try:
            image = b"" if remembered is None else marshal.dumps(contents)
        except ValueError:
            image = b""
        if remembered and remembered[0] == image and self._fits_again(remembered[2], remembered[3]):
            self._unusual += objects
            return remembered[1]
        unusual, nodes, text = self._unusual + objects, self._nodes, self._text
        encoded = read()
        nodes = self._nodes - nodes
        # A large value is remembered in its parts alone, or each level above a change would read all of it again.
        is_small = nodes <= _MOST_NODES_REMEMBERED_WHOLE
        is_worth_it = image and self._unusual == unusual and is_small and self._nodes < self._most_nodes
        self._memo[path] = (image, encoded, nodes, self._text - text) if is_worth_it else None
        return encoded

    def _plain_container(self, value: Any, path: str, depth: int) -> Json:
        known = self._repeatable and self._repeatable.get((identity(value), depth))
        if known and self._fits_again(known[1], known[2]):
            return known[0]
        unusual, nodes, text = self._unusual, self._nodes, self._text
        self.alias(value, path)
        encoded = self._container(value, path, depth)
        if self._nodes - nodes > _RUN and self._unusual == unusual:
            self._repeatable[identity(value), depth] = (encoded, self._nodes - nodes, self._text - text, value)
        if self._unusual == unusual or not self._as_state:
            del self._seen[identity(value)]
        return encoded

    def _container(self, value: Any, path: str, depth: int) -> Json:
        base, room = _base_of(type(value)), max(0, self._most_nodes - self._nodes)
        is_long = self._as_state and 2 * _RUN < base.__len__(value) <= room
        if issubclass(base, dict):
            if is_long and base is dict:
                whole = dict(dict.items(value)) if type(value) is not dict else value.copy()
                if set(map(type, whole)) in ({str}, {int}):
                    return self._long_mapping(whole, path, depth)
            return self.mapping(base.items(value), path, depth)
        values = list(itertools.islice(base.__iter__(value), room))
        items = self._long_list(values, path, depth) if len(values) > 2 * _RUN else self._items(values, 0, path, depth)
        if left_out := max(0, base.__len__(value) - len(items)):
            items.append(self._cut(f"{left_out:,} more"))
        return {"$set": sorted(items, key=_set_order)} if base in (set, frozenset) else items

    def _items(self, values: list[Any], start: int, path: str, depth: int) -> list[Json]:
        return [self.encode(item, f"{path}/{index}", depth + 1) for index, item in enumerate(values, start)]

    def _long_list(self, values: list[Any], path: str, depth: int) -> list[Json]:
        items: list[Json] = []
        while (start := len(items)) < len(values) and self._nodes < self._most_nodes:
            run = values[start : start + _RUN]
            read = partial(self._items, run, start, path, depth)
            items += self._run((), run, f"{path}/~run{start}", read) if self._as_state else read()
        return items

    def _long_mapping(self, whole: dict[Any, Any], path: str, depth: int) -> dict[str, Json]:
        keys, values = list(whole), list(whole.values())
        encoded: dict[str, Json] = {}
        for start in range(0, len(keys), _RUN):
            names, run = keys[start : start + _RUN], values[start : start + _RUN]
            read = partial(self.mapping, zip(names, run, strict=True), path, depth)
            encoded |= self._run(names, run, f"{path}/~run{start}", read)
            if _CUT_KEY in encoded and self._nodes >= self._most_nodes:
                break
        return encoded

    def _run(self, keys: Sequence[Any], values: list[Any], name: str, read: Callable[[], Json]) -> Json:
        """Neighbours in a long container, compared all at once: plain data, or distinct objects of one class."""
        kind = type(values[0])
        if not (read_fields := dictionary_reader(kind)):
            return self._remembering((keys, values), name, read)
        identities = list(map(identity, values))
        are_new = self._seen.keys().isdisjoint(identities) and len(set(identities)) == len(values)
        if not are_new or set(map(type, values)) != {kind}:
            return read()
        contents = (keys, kind.__name__, list(map(read_fields, values)))
        encoded = self._remembering(contents, name, read, objects=len(values))
        if identities[0] not in self._seen:  # They were not read, but a later reference must still find them.
            self._seen.update(zip(identities, zip(self._run_paths.get(name, ()), values, strict=False), strict=False))
        elif self._memo[name]:
            self._run_paths[name] = [self._seen[each][0] for each in identities]
        return encoded

    def mapping(self, pairs: Iterable[tuple[Any, Any]], path: str, depth: int = 0) -> dict[str, Json]:
        room = max(0, self._most_nodes - self._nodes)
        items = list(itertools.islice(pairs, room + 1))
        encoded: dict[str, Json] = {} if {type(key) for key, _ in items} <= {str} else {"$keys": "json"}
        text_keys = not encoded
        for key, item in items[:room]:
            name = escape_key(key) if text_keys else self._key_text(key, encoded, path, depth)
            kind = type(item)
            if len(name) > _SHORT_TEXT:
                if self._text > MOST_TEXT or len(name) > LONGEST_TEXT:
                    encoded[_CUT_KEY] = self._cut("too much text")
                    continue
                self._text += len(name)
            if kind is str and item and text_keys and self._as_state and is_credential_name(key):
                encoded[name] = _redacted(item)
            elif kind in _SCALARS:
                encoded[name] = self.encode(item)
            elif self._nodes > self._most_nodes and len(items) > 2 * _RUN:
                encoded[_CUT_KEY] = self._cut("too many values")
                break
            else:
                encoded[name] = self.encode(item, pointer.child(path, name), depth + 1)
        if len(items) > room:
            encoded[_CUT_KEY] = self._cut("too many values")
        return encoded

    def _key_text(self, key: Any, taken: dict[str, Json], path: str, depth: int) -> str:
        name = dumps(self.encode(key, f"{path}/~key", depth + 1))
        while name in taken:  # Distinct objects may look alike.
            name += " "
        return name

    def _other(self, value: Any, path: str, depth: int) -> Json:
        kind = type(value)
        if read_leaf := leaf_reader(kind):
            return self._leaf(partial(read_leaf, value, lambda item: self.encode(item, f"{path}/$array", depth + 1)))
        if is_opaque(kind):
            return {"$opaque": _opaque_name(value)}
        self.alias(value, path)
        if issubclass(kind, sqlite3.Connection):
            return self.databases.of_connection(value, path)
        encoded: Json
        if issubclass(kind, tuple) and (names := _field_names(kind)) and self._as_state:
            encoded = self._object(kind, zip(names, tuple.__iter__(value), strict=True), path, depth)
        elif issubclass(kind, (*_PLAIN_CONTAINERS, collections.deque)):
            encoded = self._container(value, path, depth)
        elif kind is types.MappingProxyType:
            encoded = self.mapping(value.items(), path, depth)
        else:
            encoded = self._remembered_object(kind, shown_attributes(value), path, depth)
        if not self._as_state:
            del self._seen[identity(value)]
        return encoded

    def _remembered_object(self, kind: type, fields: dict[str, Any], path: str, depth: int) -> Json:
        # The ellipsis keeps an object's image apart from any container's.
        contents = (..., kind.__name__, fields)
        return self._remembering(contents, path, lambda: self._object(kind, fields.items(), path, depth))

    def _object(self, kind: type, fields: Iterable[tuple[str, Any]], path: str, depth: int) -> Json:
        encoded = self.mapping(fields, path, depth)
        if not encoded:
            return {"$opaque": kind.__name__}
        return {"$type": kind.__name__, **encoded} if self._as_state else encoded


def glimpse(value: Any, limit: int = 60) -> str:
    """A value in a few characters, at a small cost however large it is."""
    if value is None or type(value) is bool:
        return repr(value)
    return brief(Encoder(as_state=True, most_nodes=limit).encode(value), limit)


def _redacted(text: str) -> Json:
    # Enough of a hash to show a change, too little to test a guess against.
    return {"$redacted": hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:4]}


def _set_order(item: Json) -> tuple[int, Any]:
    return (0, item) if type(item) in (int, float) else (1, item) if type(item) is str else (2, dumps(item))


@per_type
def _base_of(kind: type) -> Any:
    return next(
        base for base in (collections.OrderedDict, *_PLAIN_CONTAINERS, collections.deque) if issubclass(kind, base)
    )


@per_type
def _field_names(kind: type) -> tuple[str, ...]:
    return next((vars(base)["_fields"] for base in kind.__mro__ if "_fields" in vars(base)), ())


def _opaque_name(value: Any) -> str:
    kind = type(value)
    if kind is types.FunctionType:
        return f"function {value.__qualname__}"
    return f"class {type.__getattribute__(value, '__name__')}" if issubclass(kind, type) else kind.__name__
