"""State that lives in modules rather than in the environment object: globals, class attributes, defaults, caches."""

from __future__ import annotations

import contextlib
import enum
import functools
import gc
import marshal
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import is_
from types import BuiltinFunctionType, FunctionType, GetSetDescriptorType, ModuleType
from typing import Any

from workbench.model.failure import is_user_code
from workbench.model.per_type import per_type
from workbench.model.values import CLASSES, FUNCTIONS, GLOBALS
from workbench.worker.state.leaves import leaf_reader
from workbench.worker.state.objects import identity, is_machinery

_CACHED_FUNCTION = type(functools.cache(len))
_SIMPLE = (type(None), bool, int, float, str, bytes)
_CONTAINERS = frozenset((dict, list, tuple, set, frozenset))
_MOST_CONSTANT_ITEMS = 2000
_CODE = (type, ModuleType, FunctionType, BuiltinFunctionType, staticmethod, classmethod, property, GetSetDescriptorType)

Scopes = dict[str, dict[str, dict[str, Any]]]


class ModuleState:
    """Sorts a namespace's members again only when one of them has been replaced."""

    def __init__(self, hidden: frozenset[str]) -> None:
        """Class attributes named in `hidden` are left out."""
        self._hidden = hidden
        self._sorted: dict[int, _Members] = {}

    def read(self, modules: Iterable[ModuleType]) -> Scopes:
        """Values by section, owner and name."""
        scopes: Scopes = {CLASSES: {}, GLOBALS: {}, FUNCTIONS: {}}
        for module in modules:
            for each in self._add(scopes, GLOBALS, module, module, frozenset()):
                self._add(scopes, CLASSES, each, module, self._hidden)
        return {section: owners for section, owners in scopes.items() if owners}

    def constants(self, modules: Iterable[ModuleType]) -> Constants | None:
        """Call this straight after `read`. None unless the modules hold only code and a little plain data."""
        views: list[Iterable[Any]] = []
        data: list[Any] = []
        for module in modules:
            classes = [vars(module).get(name) for name in self._sorted[identity(module)].classes]
            for owner in (module, *classes):
                if not ((members := self._sorted.get(identity(owner))) and members.are_code_or_data):
                    return None
                namespace = vars(owner)
                views += (namespace.keys(), namespace.values())
                data += map(namespace.get, members.data)
                for name, bare_attributes in members.functions.items():
                    views.append(attributes := vars(_unbound(namespace[name])).keys())
                    if attributes != bare_attributes:
                        return None
        return Constants(views, data) if _is_small_and_plain(data) else None

    def _add(self, scopes: Scopes, section: str, owner: Any, module: ModuleType, hidden: frozenset[str]) -> list[type]:
        """Returns the classes that the owner defines."""
        namespace, members = vars(owner).copy(), self._sorted.get(identity(owner))
        outline = (*namespace, *map(identity, namespace.values()), *map(type, namespace.values()))
        if members is None or members.outline != outline:
            members = self._sorted[identity(owner)] = _Members(outline, namespace, module, hidden)
        if members.data:
            scopes[section].setdefault(owner.__name__, {}).update({name: namespace[name] for name in members.data})
        for name, bare_attributes in members.functions.items():
            function = _unbound(namespace[name])
            if vars(function).keys() != bare_attributes and (held := dict(_held_by(function))):
                scopes[FUNCTIONS][f"{owner.__name__}.{name}"] = held
        return [namespace[name] for name in members.classes]


class Constants:
    """Live views of namespaces, and what they held. A container can change in place, so its contents are kept."""

    def __init__(self, views: list[Iterable[Any]], data: list[Any]) -> None:
        self._views = views
        self._held = list(chain.from_iterable(views))
        containers = {identity(each) for each in data if type(each) in _CONTAINERS}
        self._places = [at for at, each in enumerate(self._held) if identity(each) in containers]
        self._image = self._take_containers(self._held)

    def are_unchanged(self) -> bool:
        now = list(chain.from_iterable(self._views))
        if len(now) != len(self._held) or (image := self._take_containers(now)) is None:
            return False
        return image == self._image and all(map(is_, now, self._held))

    def _take_containers(self, members: list[Any]) -> bytes | None:
        """Holding one would keep alive whatever is put in it later."""
        containers = [members[at] for at in self._places]
        for at in self._places:
            members[at] = None
        try:
            return marshal.dumps(containers)
        except ValueError:
            return None


def _is_small_and_plain(values: list[Any]) -> bool:
    """Whether equal `marshal` bytes mean equal containers, and are quick to make."""
    room, allowed = _MOST_CONSTANT_ITEMS, {*_SIMPLE, *_CONTAINERS}
    while allowed.issuperset(map(type, values)):
        if not (containers := [each for each in values if type(each) in _CONTAINERS]):
            return True
        if (room := room - sum(map(len, containers))) < 0:
            break
        values = list(chain(*containers, *(each.values() for each in containers if type(each) is dict)))
        allowed.discard(bytes)  # marshal writes an array in the same way.
    return False


class _Members:
    """Only names. Holding the values would keep a file open after the environment has let go of it."""

    def __init__(self, outline: object, namespace: dict[str, Any], module: ModuleType, hidden: frozenset[str]) -> None:
        self.outline = outline
        self.classes = [name for name, value in namespace.items() if _is_own_plain_class(value, module)]
        self.data: list[str] = []
        self.functions: dict[str, set[str] | None] = {}
        """For each that has nowhere to hold state unless it gains an attribute: the names of those that it has."""
        for name, value in zip(namespace, map(_unbound, namespace.values()), strict=True):
            if type(value) in (FunctionType, _CACHED_FUNCTION):
                if value.__module__ == module.__name__ and not _is_generated(name, value):
                    self.functions[name] = None if _may_hold_state(value) else set(vars(value))
            elif not name.startswith("__") and name not in hidden and _is_data(type(value)):
                self.data.append(name)
        self.are_code_or_data = all(
            name.startswith("__") or name in hidden or _is_code(type(namespace[name]))
            for name in namespace.keys() - self.data
        )


def _unbound(member: Any) -> Any:
    return member.__func__ if type(member) in (staticmethod, classmethod) else member


def _is_own_plain_class(value: Any, module: ModuleType) -> bool:
    if not issubclass(type(value), type) or vars(value).get("__module__") != module.__name__:
        return False
    return not issubclass(value, (enum.Enum, tuple)) and "__pydantic_fields__" not in vars(value)


def _may_hold_state(function: Any) -> bool:
    if type(function) is _CACHED_FUNCTION or function.__closure__ or any(name[0] != "_" for name in vars(function)):
        return True
    return any(map(_is_mutable, (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())))


def _is_generated(name: str, function: Any) -> bool:
    """Such as a dataclass's __repr__, whose closure is the standard library's business."""
    return name.startswith("__") and type(function) is FunctionType and not is_user_code(function.__code__.co_filename)


@per_type
def _is_data(kind: type) -> bool:
    if kind in _SIMPLE or leaf_reader(kind):
        return True
    return not is_machinery(kind) and not any("__get__" in vars(base) for base in kind.__mro__)


@per_type
def _is_code(kind: type) -> bool:
    """Whether it is harmless to keep it alive after the environment has dropped it."""
    return issubclass(kind, _CODE) or kind.__module__ in ("typing", "__future__")


def _is_mutable(value: Any) -> bool:
    return type(value) not in (*_SIMPLE, tuple, frozenset) and _is_data(type(value))


def _held_by(function: Any) -> Iterator[tuple[str, Any]]:
    if type(function) is _CACHED_FUNCTION:
        yield from _cached_results(function)
        function = function.__wrapped__
    if type(function) is not FunctionType:
        return
    code = function.__code__
    if function.__defaults__ or function.__kwdefaults__:
        positional = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
        defaults = (*positional, *(function.__kwdefaults__ or {}).items())
        yield from ((name, value) for name, value in defaults if _is_mutable(value))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # An empty cell.
            if _is_data(type(cell.cell_contents)):
                yield name, cell.cell_contents
    yield from ((name, value) for name, value in vars(function).items() if name[0] != "_" and _is_data(type(value)))


def _cached_results(function: Any) -> Iterator[tuple[str, Any]]:
    """lru_cache has no way to list its results, but the garbage collector sees them."""
    info = function.cache_info()
    held = [item for item in gc.get_referents(function) if item is not vars(function)]
    if info.maxsize is None:
        results = [result for item in held if type(item) is dict for result in item.values()]
    else:
        results = [item for item in held if not (type(item) is dict and _holds_only_links(item))]
    if mutable := [result for result in results if _is_mutable(result)]:
        yield "cache", mutable


def _holds_only_links(table: dict[Any, Any]) -> bool:
    return all(type(link).__name__ == "_lru_list_elem" for link in table.values())
