"""The attributes of objects, read past any property or __getattr__."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import Any

from workbench.model.failure import is_user_code
from workbench.model.per_type import per_type
from workbench.worker.capture.leaves import leaf_reader

_READABLE_STANDARD_MODULES = {"argparse", "collections", "queue", "sqlite3"}
_CONTAINERS = (dict, list, tuple, set, frozenset, types.SimpleNamespace, types.MappingProxyType)
_MACHINERY = ("pygame", "httpcore", "urllib3", "anyio", "pydantic_core", "typing_extensions")
_NATIVE = ("builtins", "collections", "sqlite3")
_PYDANTIC_SLOTS = ("__pydantic_extra__", "__pydantic_private__")

identity = object.__hash__
"""Like `id`, which calls the instance's audit hook each time."""

# A host fills these as it is imported, so that its framework's clients and timings do not show as differences.
FRAMEWORK_MACHINERY: list[type] = []
VIEWS: dict[type, Callable[[dict[str, Any]], dict[str, Any]]] = {}
"""For a type and its subclasses: from an object's attributes to those that count as state."""


@per_type
def is_opaque(kind: type) -> bool:
    """Whether objects of this type are machinery, such as sockets, threads and functions, rather than state."""
    if issubclass(kind, _CONTAINERS):
        return False
    if issubclass(kind, (type, types.ModuleType, *FRAMEWORK_MACHINERY)):
        return True
    package = str(kind.__module__).partition(".")[0]
    if package in sys.stdlib_module_names:
        own_file = getattr(sys.modules.get(package), "__file__", None)
        return package not in _READABLE_STANDARD_MODULES and not (own_file and is_user_code(own_file))
    return package in _MACHINERY


def attributes(value: object) -> dict[str, Any]:
    """The instance's dictionary and slots, private names included."""
    found: dict[str, Any] = {}
    for name, descriptor in _storage(type(value)):
        try:
            held = descriptor.__get__(value)
        except AttributeError:
            continue
        if name == "__dict__" or name in _PYDANTIC_SLOTS:
            found.update(held or {})
        else:
            found[name] = held
    return found


def shown_attributes(value: object) -> dict[str, Any]:
    for kind, view in VIEWS.items():
        if issubclass(type(value), kind):
            return view(attributes(value))
    return attributes(value)


@per_type
def dictionary_reader(kind: type) -> Callable[[Any], dict[str, Any]] | None:
    """For the commonest kind of object, whose state is all in its `__dict__`: how to get that."""
    if is_opaque(kind) or issubclass(kind, (*_CONTAINERS, *VIEWS)) or leaf_reader(kind):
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
