"""JSON for the model's frozen dataclasses, checked against their type hints on the way in."""

from __future__ import annotations

import dataclasses
import re
import types
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

from workbench.model.errors import InputError
from workbench.model.per_type import per_type

R = TypeVar("R", bound="Record")
_Reader = Callable[[Any], Any]
_PLAIN_HINT = re.compile(r"(str|int|float|bool|dict\[.*\])( \| None)?")


class Record:
    """Base of a dataclass whose fields are JSON values, records, or tuples of them."""

    omits_defaults: ClassVar[bool] = False
    """Whether `fields_of` leaves out the fields that have their default."""

    def to_json(self) -> dict[str, Any]:
        data = vars(self).copy()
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
            if reader := readers.get(name):
                try:
                    values[name] = value if type(value) in reader[0] else reader[1](value)
                except InputError as error:
                    raise InputError(f"{name}: {error.message}", error.hint) from None
        if data.keys() >= _without_default(cls):
            return _made(cls, values)
        try:
            return cls(**{name: value for name, value in values.items() if name in data})
        except TypeError as error:
            raise InputError(str(error).split("() ")[-1].replace("positional argument", "field")) from None


def _made(cls: type[R], values: dict[str, Any]) -> R:
    """A frozen dataclass's `__init__` makes a slow call for each field."""
    object.__setattr__(record := object.__new__(cls), "__dict__", values)
    return record


if TYPE_CHECKING:
    from dataclasses import replace as replace
else:

    def replace(record, /, **changes):
        """`dataclasses.replace` in a tenth of the time. A step is copied about five times on its way to the store."""
        if not changes.keys() <= record.__dict__.keys():
            raise TypeError(f"{type(record).__name__} has no field {min(changes.keys() - record.__dict__.keys())!r}")
        object.__setattr__(changed := object.__new__(type(record)), "__dict__", record.__dict__ | changes)
        return changed


def fields_of(record: object) -> dict[str, Any]:
    """As a JSON writer's `default`, this writes records without `to_json`'s copies."""
    if not isinstance(record, Record):
        raise TypeError(f"Object of type {type(record).__name__} is not JSON serializable")
    if record.omits_defaults:
        defaults = _defaults(type(record))
        return {name: value for name, value in vars(record).items() if value is not defaults[name]}
    return record.__dict__ if type(record).to_json is Record.to_json else record.to_json()


def _written(value: Any) -> Any:
    if isinstance(value, Record):
        return value.to_json()
    return [_written(item) for item in value] if type(value) is tuple else value


@per_type
def _defaults(cls: Any) -> dict[str, Any]:
    """Every field, in order."""
    return {field.name: field.default for field in dataclasses.fields(cls)}


@per_type
def _nested_fields(cls: Any) -> tuple[str, ...]:
    """Judged from the hints as written, since resolving them would add to every start."""
    return tuple(field.name for field in dataclasses.fields(cls) if not _PLAIN_HINT.fullmatch(str(field.type)))


@per_type
def _without_default(cls: Any) -> set[str]:
    return {name for name, default in _defaults(cls).items() if default is dataclasses.MISSING}


@per_type
def _readers(cls: Any) -> dict[str, tuple[set[type], _Reader]]:
    """For each field: the types whose values need no reading, and how to read the others."""
    hints = typing.get_type_hints(cls)
    return {name: (_taken_as_is(hints[name]), _reader(hints[name])) for name in _defaults(cls)}


def _taken_as_is(hint: Any) -> set[type]:
    options = typing.get_args(hint) if typing.get_origin(hint) in (typing.Union, types.UnionType) else (hint,)
    return {kind for kind in (str, int, float, bool, type(None)) if hint is Any or kind in options}


def _reader(hint: Any) -> _Reader:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint is Any:
        return lambda value: value
    if origin in (typing.Union, types.UnionType):
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple:
        as_list, item = _reader(list), _reader(arguments[0])
        return lambda value: tuple(map(item, value if type(value) is list else as_list(value)))
    if origin is None and issubclass(hint, Record):
        return typing.cast(_Reader, hint.from_json)
    accepted = (int, float) if hint is float else origin or hint
    expected = " or ".join(arguments) if origin is Literal else (origin or hint).__name__

    def checked(value: Any) -> Any:
        if not (value in arguments if origin is Literal else isinstance(value, accepted)):
            raise InputError(f"expected {expected}, found {value!r:.40}")
        return value

    return checked
