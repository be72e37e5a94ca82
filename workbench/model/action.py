"""One turn of one seat, or one operation by the tester."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from workbench.model.errors import InputError, suggest
from workbench.model.record import Record, replace
from workbench.model.values import Json, brief, tag_numbers

_KEYS = ("tool", "args", "raw", "say", "calls", "finish", "op", "seat", "secrets")
_SHAPES = 'Write {"tool": NAME, "args": {…}}, {"say": TEXT}, {"finish": true} or {"op": NAME, "args": {…}}.'


@dataclass(frozen=True)
class Call(Record):
    """A tool call. `raw` holds arguments that were not written as a JSON object."""

    tool: str
    args: dict[str, Json] = field(default_factory=dict)
    raw: str | None = None

    def to_json(self) -> dict[str, Any]:
        return {"tool": self.tool, "args": self.args} if self.raw is None else {"tool": self.tool, "raw": self.raw}

    @classmethod
    def from_json(cls, data: Any) -> Call:
        _check_keys(data, ("tool", "args", "raw"))
        if "tool" not in data or ("args" in data and "raw" in data):
            raise InputError("A call needs 'tool', and either 'args' or 'raw'.", _SHAPES)
        return cls(_typed(data, "tool", str), tag_numbers(_typed(data, "args", dict) or {}), _typed(data, "raw", str))


@dataclass(frozen=True)
class Action(Record):
    """Text, tool calls, both, or `finish`. With `op` it is an operation instead, whose arguments are `args`."""

    say: str | None = None
    calls: tuple[Call, ...] = ()
    finish: bool = False
    op: str | None = None
    args: dict[str, Json] = field(default_factory=dict)
    seat: str | None = None
    secrets: tuple[str, ...] = ()
    """The labels of the `<redacted …>` marks in it that stand for secrets. Only a record or a task may give any."""

    @classmethod
    def call(cls, tool: str, args: dict[str, Json]) -> Action:
        return cls(calls=(Call(tool, args),))

    @property
    def label(self) -> str:
        """A word or two for a timeline."""
        if self.op is not None:
            return f":{self.op}"
        if self.calls:
            return "+".join(call.tool for call in self.calls)
        return "finish" if self.finish else "say"

    def to_json(self) -> dict[str, Any]:
        """The shortest JSON form."""
        data: dict[str, Any]
        if self.op is not None:
            data = {"op": self.op, "args": self.args}
        elif self.finish:
            data = {"finish": True}
        elif self.say is None and len(self.calls) == 1:
            data = self.calls[0].to_json()
        else:
            data = {} if self.say is None else {"say": self.say}
            if self.calls:
                data["calls"] = [call.to_json() for call in self.calls]
        if self.secrets:
            data["secrets"] = list(self.secrets)
        return data if self.seat is None else {**data, "seat": self.seat}

    @classmethod
    def from_json(cls, data: Any) -> Action:
        if type(data) is dict and len(data) == 2 and type(data.get("tool")) is str and type(data.get("args")) is dict:
            return cls.call(data["tool"], tag_numbers(data["args"]))  # The commonest by far.
        _check_keys(data, _KEYS)
        if "secrets" in data:
            labels = tuple(map(str, _typed(data, "secrets", list)))
            return replace(cls.from_json({key: data[key] for key in data if key != "secrets"}), secrets=labels)
        seat = str(data["seat"]) if type(data.get("seat")) is int else _typed(data, "seat", str)
        keys = data.keys() - {"seat"}
        if "op" in keys and keys <= {"op", "args"}:
            return cls(op=_typed(data, "op", str), args=tag_numbers(_typed(data, "args", dict) or {}), seat=seat)
        if keys == {"finish"} and data["finish"] is True:
            return cls(finish=True, seat=seat)
        if "tool" in keys and keys <= {"tool", "args", "raw", "say"}:
            calls = [{key: data[key] for key in keys - {"say"}}]
        elif keys <= {"say", "calls"} and ("say" in keys or data.get("calls")):
            calls = _typed(data, "calls", list) or []
        else:
            raise InputError(f"{brief(tag_numbers(data))} is not one action.", _SHAPES)
        return cls(say=_typed(data, "say", str), calls=tuple(map(Call.from_json, calls)), seat=seat)

    @classmethod
    def from_agent(cls, data: Any) -> Action:
        """For JSON that an agent may have written, which must not get to ask for a secret."""
        action = cls.from_json(data)
        return replace(action, secrets=()) if action.secrets else action


FINISH = Action(finish=True)


def _check_keys(data: Any, known: tuple[str, ...]) -> None:
    if not isinstance(data, dict):
        raise InputError(f"{brief(tag_numbers(data))} is not a JSON object.", _SHAPES)
    for key in data:
        if key not in known:
            raise InputError(f"An action has no key '{key}'.", suggest(str(key), known))


def _typed(data: dict[str, Any], key: str, kind: type) -> Any:
    if key in data and not isinstance(data[key], kind):
        expected = {"str": "text in quotes", "dict": "an object", "list": "a list"}[kind.__name__]
        raise InputError(f"'{key}' must be {expected}, not {brief(tag_numbers(data[key]))}.", _SHAPES)
    return data.get(key)
