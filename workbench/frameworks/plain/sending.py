"""Python objects as the JSON that a server would send for them."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import numbers
import pathlib
import uuid
from collections import deque
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from workbench.frameworks.plain.rewards import OWN_NUMBER, REWARD, TOTALS

_DEEPEST = 24
_LARGEST_ARRAY = 10_000


def as_sent(value: Any, is_reward: bool = False, above: tuple[int, ...] = ()) -> Any:
    """Tuples stay tuples. Whatever has no such form is left for the encoder."""
    if value is None or type(value) in (str, int, float, bool) or id(value) in above or len(above) > _DEEPEST:
        return value
    inside = (*above, id(value))
    if isinstance(value, enum.Enum):
        return as_sent(value.value, is_reward, inside)
    if hasattr(type(value), "tolist") and hasattr(value, "shape"):
        is_large = isinstance(size := getattr(value, "size", 0), int) and size > _LARGEST_ARRAY
        return value if is_large else value.tolist()
    if isinstance(value, (numbers.Real, decimal.Decimal)) and not getattr(value, "__dict__", None):
        return float(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (uuid.UUID, pathlib.PurePath)):
        return str(value)
    if (fields := _fields_of(value, is_reward or "reward" in type(value).__name__.lower(), len(above) < 2)) is not None:
        return {
            key.value if isinstance(key, enum.Enum) else key: as_sent(item, key == REWARD, inside)
            for key, item in fields.items()
        }
    if isinstance(value, (list, tuple, deque)):
        items = [as_sent(item, not above and index == 1, inside) for index, item in enumerate(value)]
        return tuple(items) if isinstance(value, tuple) and not above else items
    return value


def is_model(kind: Any) -> bool:
    """Whether it is a pydantic model, of version 1 or 2."""
    bases = getattr(kind, "__mro__", ()) if isinstance(kind, type) else ()
    return any(base.__name__ == "BaseModel" and "pydantic" in base.__module__ for base in bases)


def _fields_of(value: Any, is_reward: bool, is_outer: bool) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple):
        return dict(zip(value._fields, value, strict=True)) if hasattr(value, "_fields") else None
    if is_model(type(value)):
        fields = value.model_dump(warnings=False) if hasattr(value, "model_dump") else value.dict()
        fields = fields if isinstance(fields, dict) else {"value": fields}
        fields.pop(REWARD, None)  # Taken as an object below, since its number may be a property.
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    elif isinstance(value, SimpleNamespace) or ((is_outer or is_reward) and _is_record(value)):
        names = (*getattr(type(value), "__slots__", ()), *getattr(value, "__dict__", ()))
        fields = {name: getattr(value, name, None) for name in names if not name.startswith("_")}
    else:
        return None
    for name in (REWARD, "done", *(TOTALS if is_reward else ())):
        if name not in fields and hasattr(value, name) and not callable(found := getattr(value, name)):
            fields[name] = found
    return {**fields, OWN_NUMBER: float(value)} if hasattr(value, OWN_NUMBER) else fields


def _is_record(value: Any) -> bool:
    has_fields = hasattr(value, "__dict__") or hasattr(value, "__slots__")
    return has_fields and not callable(value) and not hasattr(value, "__len__")
