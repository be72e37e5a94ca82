"""A row from a file, as the dataclass or model that its reader asks for."""

from __future__ import annotations

import contextlib
import dataclasses
import difflib
import re
from collections.abc import Mapping
from typing import Any

import pydantic

from workbench.model.errors import InputError
from workbench.model.per_type import per_type

_OUR_KEYS = ("id", "prompt", "artifact")
_DECIMAL_COMMA = re.compile(r"\s*[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))\s*")
_GROUPED = re.compile(r"\s*[-+]?[1-9]\d{0,2}([.,]\d{3})+([.,]\d+)?\s*")
_UNGROUP = "Write it with no thousands separator, and with a point for decimals."


@per_type
def adapter_of(wanted: type) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(wanted)


def typed_row(row: Mapping[str, Any], wanted: type, place: str) -> Any:
    """Changes the row's containers, so give it a copy. `place` starts each error."""
    defaulted = _fields(wanted)
    row = _under_field_names(row, defaulted, wanted, place)
    adapter = adapter_of(wanted)
    while True:
        try:
            typed = adapter.validate_python(row)
            break
        except pydantic.ValidationError as error:
            problems = error.errors()
            if not sum(_mend(row, problem, defaulted) for problem in problems):
                raise _explained(problems[0], wanted, place) from None
    for key, cell in row.items():
        # pydantic reads "1.000" as the integer 1.
        if isinstance(cell, str) and _GROUPED.fullmatch(cell) and type(getattr(typed, key, None)) is int:
            raise InputError(f"{place}, field {key}: '{cell}' could be either of two numbers.", _UNGROUP)
    return typed


def _fields(wanted: Any) -> dict[str, bool]:
    """For each key that the type reads, whether it has a default."""
    if issubclass(wanted, pydantic.BaseModel):
        return {field.alias or name: not field.is_required() for name, field in wanted.model_fields.items()}
    return {
        field.name: field.default is not dataclasses.MISSING or field.default_factory is not dataclasses.MISSING
        for field in dataclasses.fields(wanted)
    }


def _under_field_names(row: Mapping[str, Any], fields: Mapping[str, bool], wanted: type, place: str) -> dict[str, Any]:
    """`Order ID` is order_id. Other keys are passed over, so a mistyped one would leave its field's default."""
    own, is_open = getattr(wanted, "model_fields", {}), getattr(wanted, "model_config", {}).get("extra") == "allow"
    lacking = {_folded(name): name for name in fields if name not in row}
    named = {
        key if key in fields or key in own else lacking.pop(_folded(key), key): value for key, value in row.items()
    }
    for key in () if is_open else [key for key in named if key not in (*fields, *own, *_OUR_KEYS)]:
        for near in difflib.get_close_matches(_folded(key), lacking, 1, 0.8):
            # answer_2 beside a field `answer` is another column, not a slip.
            if abs(len(near) - len(_folded(key))) <= 1 and re.sub(r"\d", "", near) != re.sub(r"\d", "", _folded(key)):
                hint = f"Did you mean '{lacking[near]}'? If not, give the row both."
                raise InputError(f"{place}: {wanted.__name__} has no field '{key}'.", hint)
    return named


def _folded(key: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(key).strip().casefold())


def _mend(row: dict[str, Any], problem: Any, defaulted: Mapping[str, bool]) -> bool:
    """Where the type shows what the file meant by a value, put that in its place."""
    holder: Any = None
    key: Any = None
    value: Any = row
    for part in problem["loc"]:
        with contextlib.suppress(LookupError, TypeError):  # The path also names the members of unions.
            holder, key, value = value, part, value[part]
    if value is not problem["input"] or not isinstance(holder, (dict, list)):
        return False
    if isinstance(value, str) and not value.strip() and holder is row:  # An empty cell.
        if defaulted.get(key):
            del row[key]
        else:
            row[key] = None
    elif problem["type"] == "string_type" and isinstance(value, (int, float)) and not isinstance(value, bool):
        holder[key] = str(value)
    elif problem["type"] in ("float_parsing", "decimal_parsing") and _DECIMAL_COMMA.fullmatch(str(value)):
        holder[key] = value.replace(",", ".")
    else:
        return False
    return True


def _explained(problem: Any, wanted: type, place: str) -> InputError:
    value, hint = problem["input"], f"Correct the row, or the type in {wanted.__name__}."
    if problem["type"] == "string_type" and (value is None or isinstance(value, bool)):
        hint = "If true, false, null or ~ is meant as text, put it in quotes."
    elif isinstance(value, str) and _GROUPED.fullmatch(value):
        hint = _UNGROUP
    found = "" if problem["type"] == "missing" else " (it is empty)" if value is None else f" (found {value!r:.40})"
    return InputError(f"{place}, field {'.'.join(map(str, problem['loc']))}: {problem['msg']}{found}.", hint)
