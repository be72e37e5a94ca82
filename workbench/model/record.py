"""JSON for the model's frozen dataclasses, checked against their type hints on the way in."""

from __future__ import annotations

import dataclasses
import re
import types
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from workbench.model.errors import InputError
from workbench.model.per_type import per_type

R = TypeVar("R", bound="Record")
_Reader = Callable[[Any], Any]
_PLAIN_HINT = re.compile(r"(str|int|float|bool|dict\[.*\])( \| None)?")


class Record:
    """Base of a dataclass whose fields are JSON values, records, or tuples of them."""

    def to_json(self) -> dict[str, Any]:
        data = dict(vars(self))
        for name in _nested_fields(type(self)):
            if data[name] is not None:
                data[name] = _written(data[name])
        return data

    @classmethod
    def from_json(cls: type[R], data: Any) -> R:
        """The record, or an InputError that names the bad field. Unknown keys are ignored."""
        if not isinstance(data, dict):
            raise InputError(f"expected an object, found {type(data).__name__}")
        readers, values = _readers(cls), _defaults(cls).copy()
        for name, value in data.items():
            if name in readers:
                plain_types, read = readers[name]
                try:
                    values[name] = value if type(value) in plain_types else read(value)
                except InputError as error:
                    raise InputError(f"{name}: {error.message}", error.hint) from None
        if data.keys() >= _without_default(cls):
            record = object.__new__(cls)  # A frozen dataclass's own __init__ takes longer than all the rest.
            vars(record).update(values)
            return record
        try:
            return cls(**{name: values[name] for name in data.keys() & values})
        except TypeError as error:
            raise InputError(str(error).split("() ")[-1].replace("positional argument", "field")) from None


if TYPE_CHECKING:
    from dataclasses import replace as replace
else:

    def replace(record, /, **changes):
        """`dataclasses.replace` in a tenth of the time, for what runs on every step. Only mypy checks the names."""
        changed = object.__new__(type(record))
        vars(changed).update(vars(record), **changes)
        return changed


def sparse_json(record: Record) -> dict[str, Any]:
    """Like `to_json`, less most fields that have their default. Only for a reader of this same release."""
    kind = type(record)
    if kind.to_json is not Record.to_json:
        return record.to_json()
    defaults = _defaults(kind)
    data = {name: value for name, value in vars(record).items() if value is not defaults[name]}
    for name in _nested_fields(kind):
        if name in data:
            if type(value := data[name]) is tuple:
                data[name] = [sparse_json(item) if isinstance(item, Record) else item for item in value]
            elif isinstance(value, Record):
                data[name] = sparse_json(value)
    return data


def _written(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_json()
    return [_written(item) for item in value] if type(value) is tuple else value


@per_type
def _defaults(cls: Any) -> dict[str, Any]:
    """Every field, in order."""
    return {field.name: field.default for field in dataclasses.fields(cls)}


@per_type
def _without_default(cls: Any) -> frozenset[str]:
    return frozenset(name for name, default in _defaults(cls).items() if default is dataclasses.MISSING)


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


def _reader(hint: Any) -> _Reader:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return lambda value: value
    if origin in (typing.Union, types.UnionType):
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        as_list, item = _reader(list), _reader(arguments[0])
        return lambda value: tuple(map(item, as_list(value)))
    if origin is Literal:
        return _checked(lambda value: value in arguments, " or ".join(arguments))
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
