"""Any Python object as tagged JSON. Uses only Python's and libraries' own methods, so none of the user's code runs."""

from __future__ import annotations

import collections
import enum
import gc
import itertools
import marshal
import sqlite3
import types
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import Any

from workbench.model import pointer
from workbench.model.failure import is_user_code
from workbench.model.per_type import per_type
from workbench.model.secret_shapes import is_credential_name
from workbench.model.values import (
    ATTRIBUTES,
    LARGEST_PLAIN_INT,
    MACHINERY,
    NATIVE,
    Json,
    dumps,
    escape_key,
    tag_number,
)
from workbench.worker.state import objects, tables
from workbench.worker.state.databases import Databases
from workbench.worker.state.leaves import LeafReader, digest, leaf_reader, redacted
from workbench.worker.state.objects import dictionary_reader, identity, shown_attributes

MOST_NODES = 2_000_000
DEEPEST = 100
LONGEST_TEXT = 16 << 20
MOST_TEXT = 128 << 20
"""In all: the characters of long texts, keys, bytes, arrays and huge numbers."""

_PLAIN_CONTAINERS = (dict, list, tuple, set, frozenset)
DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_SCALARS = frozenset({str, int, float, bool, type(None)})
_CUT_KEY = '"…"'
_LONGEST_NATIVE_BYTES = 1024
_RUN = 64
_SHORT_TEXT = 64
_MOST_NODES_REMEMBERED_WHOLE = 4000


class Encoder:
    """Reuse one encoder for one changing thing: what has not changed comes back as the very same object.

    With `as_state`, objects carry their type, a field such as `api_key` is redacted, and an object met twice is a
    reference. Otherwise the result is what an agent would be sent.
    """

    def __init__(self, as_state: bool, most_nodes: int = MOST_NODES) -> None:
        self.databases = Databases()
        self._as_state = as_state
        self._most_nodes = most_nodes
        self._memo: dict[str, tuple[bytes, Json, int, int] | None] = {}
        self._run_paths: dict[str, list[str]] = {}
        self._immutable_tables: dict[str, tuple[object, Json]] = {}
        self.begin()

    def begin(self) -> None:
        self._nodes = 0
        self._text = 0
        self._unusual = 0
        self._repeatable: dict[tuple[int, int], tuple[Json, int, int, object]] = {}
        """Large plain containers by identity and depth, since sharing can multiply them beyond any walk."""
        self._seen: dict[int, tuple[str, object]] = {}
        self.databases.begin()

    def let_go(self) -> None:
        """After a read, so that what the environment drops next, such as a list of open files, is freed at once."""
        self._seen, self._repeatable = {}, {}

    def alias(self, value: object, path: str) -> None:
        """Show further references to the value as that path."""
        self._seen[identity(value)] = (path, value)

    def encode(self, value: Any, path: str = "", depth: int = 0) -> Json:
        kind = type(value)
        self._nodes += 1
        if kind is str:
            return value if len(value) <= _SHORT_TEXT else self._long_text(value)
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
        return text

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

    def _remembering(self, contents: Any, path: str, read: Callable[[], Json], holders: int = 0) -> Json:
        """marshal reads built-in data at C speed and type-exactly, so equal bytes mean unchanged contents.

        `holders` is the number of objects whose fields the contents hold.
        """
        remembered = self._memo.get(path, ())
        try:
            image = b"" if remembered is None else marshal.dumps(contents)
        except ValueError:
            image = b""
        if remembered and remembered[0] == image and self._fits_again(remembered[2], remembered[3]):
            self._unusual += holders
            return remembered[1]
        unusual, nodes, text = self._unusual + holders, self._nodes, self._text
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
        if issubclass(base, dict):
            if base is dict and self._as_state and dict.__len__(value) <= room and _suits_runs(dict.values(value)):
                whole = dict(dict.items(value)) if type(value) is not dict else value.copy()
                if set(map(type, whole)) in ({str}, {int}):
                    return self._mapping_in_runs(whole, path, depth)
            return self.mapping(base.items(value), path, depth)
        values = list(itertools.islice(base.__iter__(value), room))
        items = self._list_in_runs(values, path, depth) if _suits_runs(values) else self._items(values, 0, path, depth)
        if left_out := max(0, base.__len__(value) - len(items)):
            items.append(self._cut(f"{left_out:,} more"))
        return {"$set": sorted(items, key=_set_order)} if base in (set, frozenset) else items

    def _items(self, values: list[Any], start: int, path: str, depth: int) -> list[Json]:
        return [self.encode(item, f"{path}/{index}", depth + 1) for index, item in enumerate(values, start)]

    def _list_in_runs(self, values: list[Any], path: str, depth: int) -> list[Json]:
        items: list[Json] = []
        while (start := len(items)) < len(values) and self._nodes < self._most_nodes:
            run = values[start : start + _RUN]
            read = partial(self._items, run, start, path, depth)
            items += self._run((), run, f"{path}/~run{start}", read) if self._as_state else read()
        return items

    def _mapping_in_runs(self, whole: dict[Any, Any], path: str, depth: int) -> dict[str, Json]:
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
        """Neighbours in a container, compared all at once: plain data, or distinct objects of one class."""
        kind = type(values[0])
        if not (read_fields := dictionary_reader(kind)):
            return self._remembering((keys, values), name, read)
        identities = list(map(identity, values))
        are_new = self._seen.keys().isdisjoint(identities) and len(set(identities)) == len(values)
        if not are_new or set(map(type, values)) != {kind}:
            return read()
        contents = (keys, kind.__name__, list(map(read_fields, values)))
        encoded = self._remembering(contents, name, read, holders=len(values))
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
                encoded[name] = redacted(item)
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
        read_leaf = leaf_reader(kind)
        if read_leaf and not _has_attributes_too(kind):
            return self._read_leaf(read_leaf, value, path, depth)
        if not read_leaf and (objects.is_machinery(kind) or objects.is_opaque(kind)):
            return self._opaque(value)
        self.alias(value, path)
        try:
            if read_leaf:
                return self._with_attributes(self._read_leaf(read_leaf, value, path, depth), value, path, depth)
            return self._parts(value, path, depth)
        finally:
            if read_leaf or not self._as_state:
                del self._seen[identity(value)]

    def _read_leaf(self, read: LeafReader, value: Any, path: str, depth: int) -> Json:
        return self._leaf(partial(read, value, lambda item: self.encode(item, f"{path}/$array", depth + 1)))

    def _parts(self, value: Any, path: str, depth: int) -> Json:
        kind = type(value)
        if issubclass(kind, sqlite3.Connection):
            return self.databases.of_connection(value, path)
        if issubclass(kind, sqlite3.Row):
            names = tables.distinct(sqlite3.Row.keys(value))
            return self.mapping(zip(names, sqlite3.Row.__iter__(value), strict=True), path, depth)
        if read_table := tables.table_reader(kind):
            return self._table(read_table, value, path, depth)
        if issubclass(kind, DICT_VIEWS):
            return self._container(list(value), path, depth)
        if kind is types.MappingProxyType:  # Its own methods would call those of the mapping behind it.
            [mapping] = gc.get_referents(value)
            return self._container(mapping, path, depth) if type(mapping) is dict else self.encode(mapping, path, depth)
        if issubclass(kind, tuple) and (fields := _field_names(kind)) and self._as_state:
            encoded = self._object(kind, zip(fields, tuple.__iter__(value), strict=True), path, depth)
            return self._with_attributes(encoded, value, path, depth)
        if issubclass(kind, (*_PLAIN_CONTAINERS, collections.deque)):
            return self._with_attributes(self._container(value, path, depth), value, path, depth)
        if objects.has_native_state(kind) and not (self._as_state and issubclass(kind, sqlite3.Cursor)):
            return self._native(value, path, depth)
        return self._remembered_object(kind, shown_attributes(value), path, depth)

    def _opaque(self, value: Any) -> Json:
        mark = {"$opaque": _opaque_name(value)}
        return {**mark, "$type": MACHINERY} if self._as_state and self._is_only_machinery(value) else mark

    def _is_only_machinery(self, value: Any) -> bool:
        """A function of the user's may carry data that is shown nowhere else."""
        held: list[Any] = []
        if type(value) is types.FunctionType and is_user_code(value.__code__.co_filename):
            held = gc.get_referents(*value.__closure__ or ())
        elif type(value) is partial:
            held = [*value.args, *value.keywords.values()]
        is_shown = (identity(each) in self._seen or objects.is_machinery(type(each)) for each in held)
        return objects.is_machinery(type(value)) and all(is_shown)

    def _native(self, value: Any, path: str, depth: int) -> Json:
        """An object of a type that is not written in Python: its attributes, and what lies behind them."""
        name, state = type(value).__name__, objects.native_state(value)
        held = (each for each in shown_attributes(value).items() if not objects.is_machinery(type(each[1])))
        fields = self.mapping(held, path, depth)
        if state is None:
            hidden: Json = {"$opaque": name}
        else:
            hidden = self.encode([_shortened(part) for part in state], f"{path}/{NATIVE}", depth + 1)
        return hidden if state is None and not fields else {"$type": name, **fields, NATIVE: hidden}

    def _with_attributes(self, encoded: Json, value: Any, path: str, depth: int) -> Json:
        """The items keep their paths, so a container reads the same whether or not it has attributes."""
        held = objects.added_attributes(value)
        if not held:
            return encoded
        if isinstance(encoded, list):
            return [*encoded, self._attributes(held, f"{path}/{len(encoded)}", depth)]
        if not isinstance(encoded, dict):
            if not self._as_state:
                return encoded
            encoded = {"$value": str(encoded), "$type": type(value).__name__}
        return {**encoded, **self._attributes(held, path, depth)}

    def _attributes(self, held: dict[str, Any], path: str, depth: int) -> dict[str, Json]:
        return {ATTRIBUTES: self.mapping(sorted(held.items()), f"{path}/{ATTRIBUTES}", depth + 1)} if held else {}

    def _table(self, read: Callable[[Any], tables.Table], value: Any, path: str, depth: int) -> Json:
        """Rows are keyed by position, so that their order counts. A large table is its first rows and a digest."""
        if (known := self._immutable_tables.get(path)) and known[0] is value:
            return known[1]
        table = read(value)
        names = tables.distinct(column.name for column in table.columns)
        is_large = table.length * len(names) > tables.MOST_LISTED_CELLS
        listed = min(table.length, tables.ROWS_OF_A_LARGE_TABLE) if is_large else table.length
        cells = zip(*(column.cells(listed) for column in table.columns), strict=True) if names else [()] * listed
        rows = {str(position): dict(zip(names, row, strict=True)) for position, row in enumerate(cells)}
        shown = list(map(escape_key, names))
        encoded = {
            "$type": table.kind,
            "$table": shown,
            "$dtype": [column.dtype for column in table.columns],
            **self._container(rows, path, depth),
        }
        if listed < table.length:
            encoded["…"] = table.digest(Encoder(as_state=False).encode)
        if table.is_immutable:
            self._immutable_tables[path] = value, encoded
        return encoded | self._attributes(table.attributes, path, depth) if table.attributes else encoded

    def _remembered_object(self, kind: type, fields: dict[str, Any], path: str, depth: int) -> Json:
        # The ellipsis keeps an object's image apart from any container's.
        contents = (..., kind.__name__, fields)
        return self._remembering(contents, path, lambda: self._object(kind, fields.items(), path, depth))

    def _object(self, kind: type, fields: Iterable[tuple[str, Any]], path: str, depth: int) -> Json:
        encoded = self.mapping(fields, path, depth)
        return {"$type": kind.__name__, **encoded} if self._as_state or not encoded else encoded


def _suits_runs(values: Collection[Any]) -> bool:
    """Few plain values are remembered whole, with their container. Objects are not, so runs pay sooner for them."""
    return len(values) > 2 * _RUN or (len(values) > 3 and bool(dictionary_reader(type(next(iter(values))))))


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


@per_type
def _has_attributes_too(kind: type) -> bool:
    """For a type that is read whole. A library's own attributes are mostly caches, but a mask is not."""
    is_masked = any(base.__name__ == "MaskedArray" for base in kind.__mro__)
    return is_masked or (objects.is_own(kind) and not issubclass(kind, enum.Enum))


def _shortened(part: Any) -> Any:
    """A simulator's saved form may be megabytes that nobody can read, and change on every step."""
    return digest(part)["$digest"] if type(part) is bytes and len(part) > _LONGEST_NATIVE_BYTES else part


def _opaque_name(value: Any) -> str:
    kind = type(value)
    if kind is types.FunctionType:
        return f"function {value.__qualname__}"
    return f"class {type.__getattribute__(value, '__name__')}" if issubclass(kind, type) else kind.__name__
