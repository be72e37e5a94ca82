"""JSON for the model's frozen dataclasses, checked against their type hints on the way in."""

from __future__ import annotations

import dataclasses
import functools
import re
import types
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from workbench.model.errors import InputError
from workbench.model.per_type import per_type

R = TypeVar("R", bound="Record")
_Reader = Callable[[Any], Any]
_PLAIN_HINT = re.compile(r"(str|int|float|bool|dict\[.*\])( \| None)?")
_new, _set = object.__new__, object.__setattr__
_sparse: set[type] = set()


class _Plan(NamedTuple):
    """How to read any object with the same keys, and values of the same types."""

    defaults: dict[str, Any] | None
    """None where a field that has no plain default is missing."""
    readers: list[tuple[str, _Reader]]
    unknown: list[str]


class Record:
    """Base of a dataclass whose fields are JSON values, records, or tuples of them."""

    def to_json(self) -> dict[str, Any]:
        data = _defaults(type(self)) | vars(self)
        for name in _nested_fields(type(self)):
            if data[name] is not None:
                data[name] = _written(data[name])
        return data

    @classmethod
    def from_json(cls: type[R], data: Any) -> R:
        """The record, or an InputError that names the bad field. Unknown keys are ignored."""
        if not isinstance(data, dict):
            raise InputError(f"expected an object, found {type(data).__name__}")
        defaults, readers, unknown = _plan(typing.cast(Any, cls), tuple(data), *map(type, data.values()))
        values = {**(defaults or {}), **data}
        for name in unknown:
            del values[name]
        for name, read in readers:
            try:
                values[name] = read(values[name])
            except InputError as error:
                raise InputError(f"{name}: {error.message}", error.hint) from None
        if defaults is not None:
            _set(record := _new(cls), "__dict__", values)  # A frozen dataclass's __init__ takes longer than the rest.
            return record
        try:
            return cls(**values)
        except TypeError as error:
            raise InputError(str(error).split("() ")[-1].replace("positional argument", "field")) from None


def sparse(cls: type[R]) -> type[R]:
    """For a record with many fields, all with plain defaults: it holds those that it is given, its class the rest."""
    names = tuple(_defaults(cls))

    def hold(self: R, /, *first: Any, **fields: Any) -> None:
        _set(self, "__dict__", dict(zip(names, first, strict=False), **fields) if first else fields)

    cls.__init__ = hold  # type: ignore[assignment]
    _sparse.add(cls)
    return cls


if TYPE_CHECKING:
    from dataclasses import replace as replace
else:

    def replace(record, /, **changes):
        """`dataclasses.replace` in a tenth of the time, for what runs on every step. Only mypy checks the names."""
        _set(changed := _new(type(record)), "__dict__", record.__dict__ | changes)
        return changed


def fields_of(record: object) -> dict[str, Any]:
    """As a JSON writer's `default`, this writes records without `to_json`'s copies. A sparse one stays so."""
    if not isinstance(record, Record):
        raise TypeError(f"Object of type {type(record).__name__} is not JSON serializable")
    return record.__dict__ if type(record).to_json is Record.to_json else record.to_json()


def _written(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_json()
    return [_written(item) for item in value] if type(value) is tuple else value


@per_type
def _defaults(cls: Any) -> dict[str, Any]:
    """Every field, in order."""
    return {field.name: field.default for field in dataclasses.fields(cls)}


@functools.lru_cache(maxsize=1024)
def _plan(cls: Any, keys: tuple[str, ...], *kinds: type) -> _Plan:
    readers, defaults = _readers(cls), _defaults(cls)
    is_whole = all(name in keys for name, default in defaults.items() if default is dataclasses.MISSING)
    given = ((name, kind, *readers[name]) for name, kind in zip(keys, kinds, strict=True) if name in readers)
    return _Plan(
        defaults=None if not is_whole else {} if cls in _sparse else defaults,
        readers=[(name, read) for name, kind, plain, read in given if kind not in plain and read is not _as_it_is],
        unknown=[name for name in keys if name not in readers],
    )


@per_type
def _nested_fields(cls: Any) -> tuple[str, ...]:
    """Judged from the hints as written, since resolving them would add to every start."""
    return tuple(field.name for field in dataclasses.fields(cls) if not _PLAIN_HINT.fullmatch(str(field.type)))


@per_type
def _readers(cls: Any) -> dict[str, tuple[frozenset[type], _Reader]]:
    """For each field: the types that need no check, and the reader of all others."""
    hints = typing.get_type_hints(cls)
    return {name: (_plain_types(hints[name]), _reader(hints[name])) for name in _defaults(cls)}


def _plain_types(hint: Any) -> frozenset[type]:
    choices = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    return frozenset(each for each in choices if each in (str, int, float, bool, type(None)))


def _as_it_is(value: Any) -> Any:
    return value


def _reader(hint: Any) -> _Reader:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return _as_it_is
    if origin in (typing.Union, types.UnionType):
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        as_list, item = _reader(list), _reader(arguments[0])
        return lambda value: tuple(map(item, value if type(value) is list else as_list(value)))
    if origin is Literal:
        return _checked(arguments.__contains__, " or ".join(arguments))
    if origin is None and issubclass(hint, Record):
        return typing.cast(_Reader, hint.from_json)
    accepted = (int, float) if hint is float else origin or hint
    return _checked(lambda value: isinstance(value, accepted), (origin or hint).__name__)


def _checked(accepts: Callable[[Any], bool], expected: str) -> _Reader:
    def read(value: Any) -> Any:
        if not accepts(value):
            raise InputError(f"expected {expected}, found {value!r:.40}")
        return value

    return read
