"""What-if edits: writing to the live state at a path that capture reported."""

from __future__ import annotations

import collections
import contextlib
import enum
import os
import sqlite3
import sys
import types
from typing import Any

from workbench.model import pointer
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.values import ATTRIBUTES, CLASSES, FILES, GLOBALS, NATIVE, brief, dumps, unescape_key, untag_key
from workbench.worker.host import Host
from workbench.worker.state.encoder import DICT_VIEWS, Encoder
from workbench.worker.state.modules import Scopes
from workbench.worker.state.objects import attributes
from workbench.worker.state.tables import distinct, table_reader

_PATH = {"type": "string", "description": "A JSON Pointer into the state."}
OPERATIONS = (
    Tool(
        "set",
        "What if this part of the state held another value?",
        {"type": "object", "properties": {"path": _PATH, "value": {}}, "required": ["path", "value"]},
    ),
    Tool(
        "unset",
        "What if this key, item, row or file were gone?",
        {"type": "object", "properties": {"path": _PATH}, "required": ["path"]},
    ),
)
_SEQUENCES = (list, collections.deque)
_READ_ONLY = (sqlite3.Row, types.MappingProxyType, *DICT_VIEWS)


def edit_state(host: Host, scopes: Scopes, folder: str, path: str, value: Any) -> None:
    """Write the value, or remove what is there if the value is MISSING."""
    keys = [unescape_key(key) for key in pointer.split(path)]
    if not keys:
        raise InputError("The whole state cannot be replaced.", "Name a part of it.")
    try:
        if keys[0] == FILES:
            _edit_files(folder, keys[1:], value)
        elif keys[0] in (CLASSES, GLOBALS) and len(keys) == 3:
            _edit_scope(host, scopes, keys, value)
        else:
            _edit(scopes if keys[0] in scopes else host.holder_of(keys[0]), keys, value)
    except (OSError, sqlite3.Error, TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        raise InputError(f"Cannot change {path}: {error}.") from None


def _edit_scope(host: Host, scopes: Scopes, keys: list[str], value: Any) -> None:
    section, owner, name = keys
    old = _child(_child(_child(scopes, section), owner), name)
    holder: Any = sys.modules.get(owner)
    if section == CLASSES:
        spaces = [vars(module) for module in (*host.modules(), *list(sys.modules.values())) if module is not None]
        holder = next(space[owner] for space in spaces if name in getattr(space.get(owner), "__dict__", ()))
    if value is pointer.MISSING:
        delattr(holder, name)
    else:
        setattr(holder, name, _like(old, value))


def _edit(holder: Any, keys: list[str], value: Any) -> Any:
    """Returns the holder, or its replacement where it cannot be changed in place."""
    if isinstance(holder, sqlite3.Connection):
        _edit_row(holder, keys, value)
        return holder
    if isinstance(holder, (*_SEQUENCES, tuple)) and keys[:2] == [str(len(holder)), ATTRIBUTES]:
        keys = keys[1:]
    key, *deeper = keys
    if key == ATTRIBUTES and deeper:
        _edit_attribute(holder, deeper, value)
        return holder
    if table_reader(type(holder)):
        _edit_cell(holder, keys, value)
        return holder
    if key == NATIVE or isinstance(holder, _READ_ONLY):
        hint = "Change what it was made from, or use the console."
        raise InputError(f"That part of a {type(holder).__name__} can be read but not changed.", hint)
    if key == "$array" and deeper and hasattr(holder, "dtype"):
        holder[tuple(map(int, deeper))] = value
        return holder
    if deeper:
        old = _child(holder, key)
        new = _edit(old, deeper, value)
        return holder if new is old else _store(holder, key, new)
    if value is pointer.MISSING or not (isinstance(holder, dict) or (isinstance(holder, _SEQUENCES) and key == "-")):
        _child(holder, key)
    with contextlib.suppress(InputError):
        value = _like(_child(holder, key), value)
    return _store(holder, key, value)


def _edit_attribute(holder: Any, keys: list[str], value: Any) -> None:
    held = types.SimpleNamespace(**attributes(holder))
    if keys[0] in vars(_edit(held, keys, value)):
        object.__setattr__(holder, keys[0], vars(held)[keys[0]])
    else:
        object.__delattr__(holder, keys[0])


def _edit_cell(frame: Any, keys: list[str], value: Any) -> None:
    read = table_reader(type(frame))
    if read is None or not hasattr(frame, "iat"):
        raise InputError("Only a pandas table can be changed in place.", "Use the console for polars and Arrow.")
    if len(keys) != 2 or value is pointer.MISSING:
        raise InputError("In a data frame, set one cell: FRAME/ROW/COLUMN.")
    table, (row, name) = read(frame), keys
    if not (row.isdecimal() and int(row) < table.length):
        raise InputError(f"The frame has no row {row}.", f"Its {table.length:,} rows are counted from 0.")
    names = distinct(column.name for column in table.columns)
    if name not in names:
        raise InputError(f"The frame has no column '{name}'.", suggest(name, names))
    # The index comes first, so the frame's own columns are counted from the end.
    column = names.index(name) - len(names)
    if -column > (frame.shape[1] if frame.ndim == 2 else 1):
        raise InputError(f"{name} is the frame's index, which cannot be changed.", "Set a cell of another column.")
    frame.iat[(int(row), frame.shape[1] + column) if frame.ndim == 2 else int(row)] = value


def _dict_key(holder: dict[Any, Any], key: str) -> Any:
    if all(type(existing) is str for existing in holder):
        return key
    for existing in holder:
        if dumps(Encoder(as_state=True).encode(existing)) == key:
            return existing
    return untag_key(key)


def _child(holder: Any, key: str) -> Any:
    children: dict[Any, Any]
    if isinstance(holder, dict):
        children, key = holder, _dict_key(holder, key)
    elif isinstance(holder, (*_SEQUENCES, tuple)):
        children = dict(zip(getattr(holder, "_fields", None) or map(str, range(len(holder))), holder, strict=True))
    else:
        children = attributes(holder)
    if key not in children:
        raise InputError(f"The state has no '{key}' there.", suggest(str(key), map(str, children)))
    return children[key]


def _store(holder: Any, key: str, value: Any) -> Any:
    if isinstance(holder, tuple):
        if hasattr(holder, "_replace"):
            return holder._replace(**{key: value})
        return tuple(_store(list(holder), key, value))
    if isinstance(holder, _SEQUENCES) and key == "-":
        holder.append(value)
    elif isinstance(holder, (dict, *_SEQUENCES)):
        index: Any = _dict_key(holder, key) if isinstance(holder, dict) else int(key)
        if value is pointer.MISSING:
            del holder[index]
        else:
            holder[index] = value
    elif value is pointer.MISSING:
        object.__delattr__(holder, key)
    else:
        object.__setattr__(holder, key, value)
    return holder


def _like(old: Any, value: Any) -> Any:
    """The value in the old one's type, where JSON has no way to say that type."""
    kind = type(old)
    if value is pointer.MISSING or value is None:
        return value
    if table_reader(kind):
        raise TypeError("a table cannot be replaced whole; set one cell, as FRAME/ROW/COLUMN")
    if isinstance(old, enum.Enum):
        name = str(value).removeprefix(f"{kind.__name__}.")
        return kind[name] if name in kind.__members__ else kind(value)
    if kind.__module__ == "numpy":
        return sys.modules["numpy"].asarray(value, dtype=old.dtype)[()]
    if kind.__name__ in ("Decimal", "Fraction", "PosixPath", "UUID"):
        return kind(str(value))
    if hasattr(kind, "fromisoformat"):
        return kind.fromisoformat(value)
    if kind in (tuple, set, frozenset, collections.deque) and isinstance(value, (list, set)):
        return collections.deque(value, old.maxlen) if kind is collections.deque else kind(value)
    return float(value) if kind is float and type(value) is int else value


def _edit_row(connection: sqlite3.Connection, keys: list[str], value: Any) -> None:
    table, row, column = ('"' + key.replace('"', '""') + '"' for key in (*keys, "", "", "")[:3])
    was_idle = not connection.in_transaction
    if len(keys) == 3 and value is not pointer.MISSING:
        cursor = connection.execute(f"UPDATE {table} SET {column} = ? WHERE _rowid_ = ?", (value, int(keys[1])))
    elif len(keys) == 2 and value is pointer.MISSING:
        cursor = connection.execute(f"DELETE FROM {table} WHERE _rowid_ = ?", (int(keys[1]),))
    else:
        raise InputError("In a database, set one cell (TABLE/ROW/COLUMN) or unset one row (TABLE/ROW).")
    if was_idle:
        connection.commit()
    if not cursor.rowcount:
        raise InputError(f"The table {table} has no row {row}.")


def _edit_files(folder: str, keys: list[str], value: Any) -> None:
    path = folder
    for depth, key in enumerate(keys):
        if os.path.isfile(path):
            with contextlib.closing(sqlite3.connect(path)) as connection:
                _edit_row(connection, keys[depth:], value)
            return
        path = os.path.join(path, key)
        if not os.path.realpath(path).startswith(folder + os.sep):
            raise InputError("Only files inside the instance's own folder can be changed.")
    if value is pointer.MISSING:
        os.unlink(path)
    elif isinstance(value, (str, bytes)):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(value.encode() if isinstance(value, str) else value)
    else:
        raise InputError(f"A file holds text, not {brief(Encoder(as_state=False).encode(value))}.", "Put it in quotes.")
