"""Gymnasium's spaces as JSON Schemas, and JSON values as members of them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy
from gymnasium import spaces

from workbench.model.description import Tool
from workbench.model.errors import suggest
from workbench.model.schema import Schema
from workbench.model.values import ATTRIBUTES, Json
from workbench.worker.host import observed

_MOST_ELEMENTS_DESCRIBED = 64
_NO_NAMES: Mapping[str, int] = {}
_ONE_OF = getattr(spaces, "OneOf", ())


class Misfit(Exception):
    """The value cannot be an action of the space."""


def step_tool(space: Any, names: Mapping[str, int]) -> Tool:
    listed = "".join(f"\n{number}: {name}" for name, number in names.items())
    schema = {"type": "object", "properties": {"action": schema_of(space, names)}, "required": ["action"]}
    return Tool("step", f"Take one action from {space}.{listed}", schema)


def schema_of(space: Any, names: Mapping[str, int] = _NO_NAMES) -> Schema:
    if isinstance(space, spaces.Discrete):
        numbers = {"type": "integer", "minimum": int(space.start), "maximum": int(space.start + space.n - 1)}
        return {"anyOf": [{"type": "string", "enum": list(names)}, numbers]} if names else numbers
    if bounds := _bounds(space):
        return _array_schema(*bounds, "number" if space.dtype.kind == "f" else "integer")
    if isinstance(space, spaces.Text):
        return {"type": "string", "minLength": space.min_length, "maxLength": space.max_length}
    if isinstance(space, spaces.Dict):
        parts = {str(key): schema_of(part) for key, part in space.items()}
        return {"type": "object", "properties": parts, "required": list(parts), "additionalProperties": False}
    if isinstance(space, spaces.Tuple):
        return _tuple_schema([schema_of(part) for part in space.spaces])
    if isinstance(space, spaces.Sequence):
        return {"type": "array", "items": schema_of(space.feature_space)}
    if isinstance(space, _ONE_OF):
        options = enumerate(space.spaces)
        return {"anyOf": [_tuple_schema([{"type": "integer", "const": n}, schema_of(part)]) for n, part in options]}
    if isinstance(space, spaces.Graph):
        parts = {"nodes": {"type": "array", "items": schema_of(space.node_space)}}
        if space.edge_space is not None:
            parts["edges"] = {"type": "array", "items": schema_of(space.edge_space)}
            parts["edge_links"] = {"type": "array", "items": _tuple_schema([{"type": "integer", "minimum": 0}] * 2)}
        return {"type": "object", "properties": parts, "required": ["nodes"], "additionalProperties": False}
    return {"description": f"Any JSON value; it is passed to {type(space).__name__} as it is."}


def _bounds(space: Any) -> tuple[Any, Any] | None:
    if isinstance(space, spaces.Box):
        return space.low, space.high
    if isinstance(space, spaces.MultiDiscrete):
        return space.start, space.start + space.nvec - 1
    if isinstance(space, spaces.MultiBinary):
        return numpy.zeros(space.shape, int), numpy.ones(space.shape, int)
    return None


def _array_schema(low: Any, high: Any, kind: str) -> Schema:
    if low.ndim == 0:
        number = float if kind == "number" else int
        limits = {"minimum": low, "maximum": high}
        # Through text, so that a float32 bound of 0.1 stays 0.1.
        finite = {key: number(str(limit * 1)) for key, limit in limits.items() if numpy.isfinite(limit)}
        return {"type": kind, **finite}
    uniform = bool((low == low[:1]).all() and (high == high[:1]).all())
    if not len(low) or (not uniform and low.size <= _MOST_ELEMENTS_DESCRIBED):
        return _tuple_schema([_array_schema(*pair, kind) for pair in zip(low, high, strict=True)])
    item = _array_schema(low.min(axis=0), high.max(axis=0), kind)
    return {"type": "array", "items": item, "minItems": len(low), "maxItems": len(low)}


def _tuple_schema(parts: list[Schema]) -> Schema:
    return {"type": "array", "prefixItems": parts, "minItems": len(parts), "maxItems": len(parts)}


def cast(space: Any, value: Any, names: Mapping[str, int] = _NO_NAMES) -> Any:
    """The value in the space's own types. A Box or Text out of bounds is allowed, since policies send those."""
    if isinstance(space, spaces.Discrete):
        return _discrete(space, value, names)
    if _bounds(space):
        return _array(space, value)
    if isinstance(space, spaces.Text):
        _require(isinstance(value, str), value, "text")
        return value
    if isinstance(space, spaces.Dict):
        keys = {str(key): key for key in space.spaces}
        _require(isinstance(value, dict) and value.keys() == keys.keys(), value, f"an object with {', '.join(keys)}")
        return {key: cast(space[key], value[name]) for name, key in keys.items()}
    if isinstance(space, spaces.Tuple):
        _require(isinstance(value, list) and len(value) == len(space.spaces), value, f"a list of {len(space.spaces)}")
        return tuple(cast(part, item) for part, item in zip(space.spaces, value, strict=True))
    if isinstance(space, spaces.Sequence):
        if not space.stack:
            _require(isinstance(value, list), value, "a list")
            return tuple(cast(space.feature_space, item) for item in value)
        return _stacked(space.feature_space, value)
    if isinstance(space, _ONE_OF):
        _require(isinstance(value, list) and len(value) == 2, value, "[which space, its value]")
        index = _discrete(spaces.Discrete(len(space.spaces)), value[0], _NO_NAMES)
        return numpy.int64(index), cast(space.spaces[index], value[1])
    if isinstance(space, spaces.Graph):
        return _graph(space, value)
    return value


def _require(holds: bool, value: Any, expected: str) -> None:
    if not holds:
        raise Misfit(f"Expected {expected}, not {value!r:.60}.")


def _discrete(space: Any, value: Any, names: Mapping[str, int]) -> int:
    if isinstance(value, str) and names:
        folded = {name.casefold(): number for name, number in names.items()}
        if value.casefold() not in folded:
            raise Misfit(f"There is no action '{value}'. {suggest(value, names)}")
        return folded[value.casefold()]
    first, last = int(space.start), int(space.start + space.n - 1)
    whole = type(value) is int or (type(value) is float and value.is_integer())
    _require(whole and first <= value <= last, value, f"a whole number from {first} to {last}")
    return int(value)


def _array(space: Any, value: Any) -> Any:
    expected = f"numbers in the shape {list(space.shape)}"
    try:
        given = numpy.asarray(value)
    except ValueError:
        raise Misfit(f"Expected {expected}, not a ragged list.") from None
    if given.ndim == 0 and numpy.prod(space.shape) == 1:
        given = given.reshape(space.shape)
    _require(given.dtype.kind in "biuf" and given.shape == space.shape, value, expected)
    with numpy.errstate(all="ignore"):
        array = given.astype(space.dtype)
    _require(space.dtype.kind == "f" or bool((array == given).all()), value, f"whole numbers that fit {space.dtype}")
    _require(isinstance(space, spaces.Box) or space.contains(array), value, f"a member of {space}")
    return array


def _stacked(space: Any, value: Any) -> Any:
    from gymnasium.vector.utils import concatenate, create_empty_array

    _require(isinstance(value, list), value, "a list")
    batch: Any = create_empty_array(space, len(value))
    return concatenate(space, [cast(space, item) for item in value], batch) if value else batch


def _graph(space: Any, value: Any) -> Any:
    _require(isinstance(value, dict) and "nodes" in value, value, "an object with nodes, edges and edge_links")
    nodes = _stacked(space.node_space, value["nodes"])
    if space.edge_space is None or not value.get("edges"):
        return spaces.GraphInstance(nodes, None, None)
    edges = _stacked(space.edge_space, value["edges"])
    link_space = spaces.MultiDiscrete(numpy.full((len(edges), 2), max(1, len(nodes))), dtype=numpy.int32)
    return spaces.GraphInstance(nodes, edges, _array(link_space, value.get("edge_links")))


def plain(value: Any) -> Json:
    return _without_array_tags(observed(value))


def _without_array_tags(value: Json) -> Json:
    """The space already says an array's type, so an observation is shown as the plain lists it holds."""
    if isinstance(value, list):
        return [_without_array_tags(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$array" in value and ATTRIBUTES not in value:
        return value["$array"]
    return {key: _without_array_tags(item) for key, item in value.items()}
