"""Type hints as JSON Schemas, and JSON as values of those types. It needs pydantic only for pydantic's models."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import operator
import pathlib
import sys
import types
import typing
from collections import abc
from typing import Any, Literal, Union

from workbench.frameworks.plain.sending import as_sent, is_model
from workbench.model.errors import InputError, suggest
from workbench.model.schema import Schema

_SCALARS = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
_SEQUENCES = (list, tuple, set, frozenset, abc.Sequence, abc.Iterable, abc.Collection)
_MAPPINGS = (dict, abc.Mapping, abc.MutableMapping)


def hint_of(owner: Any, name: str) -> Any:
    """One hint of a function or class, so that another which names nothing does no harm. `Any` if there is none."""
    for each in owner.__mro__ if isinstance(owner, type) else [inspect.unwrap(owner)]:
        try:
            written = getattr(each, "__annotations__", {})
            if name in written:
                scope = getattr(each, "__globals__", None) or vars(sys.modules[each.__module__])
                holder = types.SimpleNamespace(__annotations__={name: written[name]})
                return typing.get_type_hints(holder, scope)[name]
        except Exception:  # Any expression may stand there.
            break
    return Any


def options_of(hint: Any) -> list[Any]:
    """The members of a union other than None, or else the hint itself."""
    is_union = typing.get_origin(hint) in (Union, types.UnionType)
    return [each for each in typing.get_args(hint) if each is not type(None)] if is_union else [hint]


def union_of(options: list[Any]) -> Any:
    return functools.reduce(operator.or_, options)


def is_record(hint: Any) -> bool:
    """Whether it is a class with named fields."""
    return is_model(hint) or (isinstance(hint, type) and dataclasses.is_dataclass(hint))


def is_mapping(hint: Any) -> bool:
    return (typing.get_origin(hint) or hint) in _MAPPINGS or typing.is_typeddict(hint)


def is_path(hint: Any) -> bool:
    return hint in (pathlib.Path, pathlib.PurePath, pathlib.PosixPath, pathlib.PurePosixPath)


def choices_of(hint: Any) -> list[Any]:
    found: list[Any] = []
    for each in options_of(hint):
        if typing.get_origin(each) is Literal or _is_enum(each):
            found += map(as_sent, typing.get_args(each) or each)
    return found


def fields_of(kind: Any) -> dict[str, tuple[Any, Any]]:
    """The hint and default of each field, for a class that pydantic does not check."""
    if typing.is_typeddict(kind):
        empty = inspect.Parameter.empty
        return {
            key: (hint_of(kind, key), empty if key in kind.__required_keys__ else None) for key in kind.__annotations__
        }
    owner = kind if dataclasses.is_dataclass(kind) else kind.__init__
    return {
        name: (hint_of(owner, name), each.default)
        for name, each in inspect.signature(kind).parameters.items()
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    }


def has_fields(hint: Any) -> bool:
    """Also true of a named tuple, and of an ordinary class whose constructor is written in Python."""
    is_class = isinstance(hint, type) and typing.get_origin(hint) is None and not _is_enum(hint) and hint is not Any
    is_written = is_class and not is_path(hint) and (hasattr(hint, "_fields") or inspect.isfunction(hint.__init__))
    return is_record(hint) or (is_written and not getattr(hint, "_is_protocol", False))


def schema_of(hint: Any, definitions: Schema, above: tuple[Any, ...] = ()) -> Schema:
    """Adds to `definitions` what belongs under the outermost schema's `$defs`."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (Union, types.UnionType):
        return {"anyOf": [schema_of(each, definitions, above) for each in arguments]}
    if listed := choices_of(hint):
        kinds = {_SCALARS.get(type(each)) for each in listed}
        return {"enum": listed, **({"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {})}
    if is_model(hint):
        return _model_schema(hint, definitions)
    if hint not in above and (has_fields(hint) or typing.is_typeddict(hint)):
        return object_schema(fields_of(hint), definitions, (*above, hint))
    if origin in _SEQUENCES or _is_array(origin):
        is_uniform = origin in _SEQUENCES and len(set(arguments) - {...}) == 1
        return {"type": "array", **({"items": schema_of(arguments[0], definitions, above)} if is_uniform else {})}
    if origin in _MAPPINGS or is_path(hint):
        return {"type": "string" if is_path(hint) else "object"}
    return {"type": _SCALARS[hint]} if isinstance(hint, type) and hint in _SCALARS else {}


def object_schema(fields: dict[str, tuple[Any, Any]], definitions: Schema, above: tuple[Any, ...] = ()) -> Schema:
    properties = {
        name: schema_of(hint, definitions, above) | ({"default": default} if type(default) in _SCALARS else {})
        for name, (hint, default) in fields.items()
    }
    required = [name for name, (_, default) in fields.items() if default is inspect.Parameter.empty]
    return {"type": "object", "properties": properties, "required": required}


def _model_schema(model: Any, definitions: Schema) -> Schema:
    try:
        is_new = hasattr(model, "model_json_schema")
        schema = dict(model.model_json_schema() if is_new else model.schema(ref_template="#/$defs/{model}"))
    except Exception:  # A field such as a tensor has no JSON Schema, though the action may still be sent.
        return {"type": "object", "properties": {name: {} for name in model.__fields__}}
    definitions |= schema.pop("$defs", {}) | schema.pop("definitions", {})
    return definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def build(hint: Any, value: Any, name: str) -> Any:
    """The value as that type. Raises InputError where a server that checks types would refuse it."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (Union, types.UnionType):
        return None if value is None and type(None) in arguments else _best_of(options_of(hint), value, name)
    if listed := choices_of(hint):
        members = list(arguments or hint)
        for member, choice in zip(members, listed, strict=True):
            if value == choice or (_is_enum(hint) and value == member.name):
                return member
        raise InputError(f"{name} cannot be {value!r:.60}.", suggest(str(value), map(str, listed)))
    if is_model(hint):
        return _validated(hint, value)
    if has_fields(hint) or typing.is_typeddict(hint):
        given = build_fields(fields_of(hint), _checked(value, dict, name, "an object"), name)
        try:
            return hint(**given)
        except (ValueError, AssertionError) as refusal:
            raise InputError(f"{name}: {refusal}") from None
    if is_path(hint):
        return hint(_checked(value, str, name, "a path"))
    if _is_array(origin):
        return sys.modules["numpy"].asarray(value)
    if origin in _SEQUENCES:
        items = _checked(value, list, name, "a list")
        hints = arguments if origin is tuple and len(arguments) == len(items) and ... not in arguments else None
        items = [build(hints[at] if hints else next(iter(arguments), Any), each, name) for at, each in enumerate(items)]
        return origin(items) if origin in (tuple, set, frozenset) else items
    if origin in _MAPPINGS:
        keys, values = arguments if len(arguments) == 2 else (Any, Any)
        values = values if any(map(has_fields, options_of(values))) or choices_of(values) else Any
        entries = _checked(value, dict, name, "an object").items()
        return {_key(keys, key): build(values, item, f"{name}.{key}") for key, item in entries}
    if hint in (int, float) and type(value) in (int, float) and (hint is float or value % 1 == 0):
        return hint(value)
    return _checked(value, hint, name, f"of type {hint.__name__}") if hint in (bool, int, float, str) else value


def build_fields(fields: dict[str, tuple[Any, Any]], given: dict[str, Any], name: str) -> dict[str, Any]:
    for key in given:
        if key not in fields:
            raise InputError(f"{name} has no argument '{key}'.", suggest(key, fields))
    for key, (_, default) in fields.items():
        if default is inspect.Parameter.empty and key not in given:
            raise InputError(f"{name} needs the argument '{key}'.")
    return {
        key: value if value is None is fields[key][1] else build(fields[key][0], value, key)
        for key, value in given.items()
    }


def _best_of(options: list[Any], value: Any, name: str) -> Any:
    """Of the types that accept the value, the first of those that have the most of its fields."""

    def shared(option: Any) -> int:
        known = schema_of(option, {}).get("properties", {})
        return len(known.keys() & value.keys()) if isinstance(value, dict) else option is type(value)

    refusals = []
    for option in sorted(options, key=shared, reverse=True):
        try:
            return build(option, value, name)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _validated(model: Any, value: Any) -> Any:
    try:
        return model.model_validate(value) if hasattr(model, "model_validate") else model.parse_obj(value)
    except ValueError as error:
        if not hasattr(error, "errors"):
            raise
        faults = (f"{'.'.join(map(str, each['loc'])) or 'action'}: {each['msg']}" for each in error.errors())
        raise InputError("; ".join(faults)) from None


def _checked(value: Any, kind: type, name: str, words: str) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"{name} must be {words}, not {value!r:.60}.")
    return value


def _key(hint: Any, key: Any) -> Any:
    return int(key) if hint is int and str(key).removeprefix("-").isdecimal() else key


def _is_enum(hint: Any) -> bool:
    return isinstance(hint, enum.EnumMeta)


def _is_array(hint: Any) -> bool:
    return hint is getattr(sys.modules.get("numpy"), "ndarray", ...)
