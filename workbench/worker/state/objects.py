"""The attributes of objects, read past any property or __getattr__."""

from __future__ import annotations

import re
import sqlite3
import struct
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

from workbench.model.failure import is_user_code
from workbench.model.per_type import per_type
from workbench.worker.state.leaves import leaf_reader
from workbench.worker.state.tables import table_reader

# The rest of the standard library is machinery.
_STANDARD_DATA = re.compile(
    r"(argparse|array|asyncio\.queues|builtins|collections|configparser|_?ctypes|_?csv|datetime|_?dbm|difflib|email"
    r"|graphlib|_hashlib|_blake2|_sha\d*|_md5|hmac|http\.cookiejar|ipaddress|itertools|mmap|_?queue|shelve|sqlite3"
    r"|statistics|string|urllib\.request|xml|zoneinfo)(\..*)?"
)
# These hold data, but their attributes do not show it.
_STANDARD_OPAQUE = re.compile(
    r"multiprocessing\.(managers\.\w*Proxy.*|queues\..*|sharedctypes\..*|shared_memory\..*)|_thread\._local"
    r"|_?weakref(set)?\.Weak(Set|\w+Dictionary)|_?contextvars\.ContextVar|re\.Match"
)
_CONTAINERS = (dict, list, tuple, set, frozenset, types.SimpleNamespace, types.MappingProxyType)
_CODE = (type, types.ModuleType, types.CodeType, types.FrameType, types.TracebackType, types.CoroutineType)
_MACHINERY = ("pygame", "httpcore", "urllib3", "anyio", "pydantic_core", "typing_extensions")
_PICKLING = {"__reduce_ex__", "__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__", "__getattribute__"}
_BOOKKEEPING = ("__orig_class__", "_sharedmask")
_POINTER = struct.calcsize("P")
_NATIVE = ("builtins", "collections", "sqlite3")
_PYDANTIC_SLOTS = ("__pydantic_extra__", "__pydantic_private__")

identity = object.__hash__
"""Like `id`, which calls the instance's audit hook each time."""

# A host fills these as it is imported, so that its framework's clients and timings do not show as differences.
FRAMEWORK_MACHINERY: list[type] = []
VIEWS: dict[type, Callable[[dict[str, Any]], dict[str, Any]]] = {}
"""For a type and its subclasses: from an object's attributes to those that count as state."""


@per_type
def is_machinery(kind: type) -> bool:
    """Whether objects of this type are there to run things, as sockets, threads and functions are, and not state."""
    if issubclass(kind, (*_CONTAINERS, sqlite3.Connection)) or is_opaque(kind):
        return False
    if kind is object or issubclass(kind, (*_CODE, *FRAMEWORK_MACHINERY)):
        return True
    if is_own(kind):
        return False
    if has_native_state(kind) and not {"__call__", "__get__"}.isdisjoint(vars(kind)):
        return True
    package = str(kind.__module__).partition(".")[0]
    return (
        not _STANDARD_DATA.fullmatch(kind.__module__) if package in sys.stdlib_module_names else package in _MACHINERY
    )


@per_type
def is_opaque(kind: type) -> bool:
    return bool(_STANDARD_OPAQUE.fullmatch(f"{kind.__module__}.{kind.__name__}"))


@per_type
def is_own(kind: type) -> bool:
    """Whether the class is the user's, and not a library's."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return bool(file and is_user_code(file))


@per_type
def has_native_state(kind: type) -> bool:
    """Whether its objects are larger than their attributes explain, as those of a type written in C or Rust are."""
    slots = sum(
        type(member) is types.MemberDescriptorType
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for member in vars(base).values()
    )
    pointers = slots + (kind.__dictoffset__ > 0) + (kind.__weakrefoffset__ > 0)
    return kind.__itemsize__ > 0 or kind.__basicsize__ > object.__basicsize__ + pointers * _POINTER


def native_state(value: Any) -> list[Any] | None:
    """What pickle would save of it. None if it cannot be pickled, or only by running the user's code."""
    kind: Any = type(value)
    if any(is_own(base) and not _PICKLING.isdisjoint(vars(base)) for base in kind.__mro__):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            recipe = kind.__reduce_ex__(value, 4)
    except Exception:
        return None
    if isinstance(recipe, str):  # The name of a constant.
        return [recipe]
    _, arguments, *rest = recipe
    # Items that come as an iterator could be read only by running it.
    if any(part is not None for part in rest[1:3]):
        return None
    return [part for part in (*arguments, *rest[:1]) if part is not kind]


def attributes(value: object) -> dict[str, Any]:
    """The instance's dictionary and slots, private names included."""
    return _read(value, _storage(type(value)))


def _read(value: object, storage: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, descriptor in storage:
        try:
            held = descriptor.__get__(value)
        except AttributeError:
            continue
        if name == "__dict__" or name in _PYDANTIC_SLOTS:
            found.update(held or {})
        else:
            found[name] = held
    return found


def added_attributes(value: Any) -> dict[str, Any]:
    """Those that a subclass adds to a container or a scalar, less machinery and other names for its items."""
    held = _read(value, _added_storage(type(value)))
    items = dict(dict.items(value)) if held and issubclass(type(value), dict) else {}
    return {
        name: item
        for name, item in held.items()
        if not (items.get(name, held) is item or is_machinery(type(item)) or name in _BOOKKEEPING)
    }


@per_type
def _added_storage(kind: type) -> list[tuple[str, Any]]:
    """The members of a standard type, such as a `struct_time` or a path, only repeat its value."""
    return [
        (name, member)
        for name, member in _storage(kind)
        if name == "__dict__"
        or is_own(owner := member.__objclass__)
        or owner.__module__.partition(".")[0] not in sys.stdlib_module_names
    ]


def shown_attributes(value: object) -> dict[str, Any]:
    for kind, view in VIEWS.items():
        if issubclass(type(value), kind):
            return view(attributes(value))
    return attributes(value)


@per_type
def dictionary_reader(kind: type) -> Callable[[Any], dict[str, Any]] | None:
    """For the commonest kind of object, whose state is all in its `__dict__`: how to get that."""
    if is_machinery(kind) or is_opaque(kind) or has_native_state(kind):
        return None
    if issubclass(kind, (*_CONTAINERS, *VIEWS)) or leaf_reader(kind) or table_reader(kind):
        return None
    storage = _storage(kind)
    is_pure = all(base is object or base.__module__.partition(".")[0] not in _NATIVE for base in kind.__mro__)
    return storage[0][1].__get__ if is_pure and [name for name, _ in storage] == ["__dict__"] else None


@per_type
def _storage(kind: type) -> list[tuple[str, Any]]:
    storage: dict[str, Any] = {}
    for base in kind.__mro__:
        for name, member in vars(base).items():
            is_slot = type(member) is types.MemberDescriptorType
            is_dictionary = name == "__dict__" and (is_slot or type(member) is types.GetSetDescriptorType)
            if is_dictionary or (is_slot and (not name.startswith("__") or name in _PYDANTIC_SLOTS)):
                storage.setdefault(name, member)
    return list(storage.items())
