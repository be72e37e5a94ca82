"""TRL's tools: plain functions, and the public methods of an environment."""

from __future__ import annotations

import contextlib
import inspect
import re
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from workbench.frameworks.reward.calling import finished
from workbench.frameworks.shared.text_turns import parameters_of
from workbench.model.action import Call
from workbench.model.description import Tool
from workbench.model.failure import describe_failure
from workbench.model.json_text import json_or
from workbench.model.messages import Message
from workbench.model.step import StepError
from workbench.model.values import untag

Tools = dict[str, Callable[..., Any]]

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_SECTION = re.compile(r"^(?:Args|Returns|Raises):", re.MULTILINE)


def methods_of(environment: Any) -> Tools:
    """Listed on the class, as TRL does, so that no property runs."""
    names = (name for name, _ in inspect.getmembers(type(environment), inspect.isfunction))
    return {
        name: getattr(environment, name) for name in names if name[0] != "_" and name not in ("reset", "get_reward")
    }


def described(name: str, function: Callable[..., Any]) -> Tool:
    doc, hints = inspect.getdoc(function) or "", {}
    with contextlib.suppress(NameError, TypeError):
        hints = typing.get_type_hints(function)
    named = [
        each for each in parameters_of(function).values() if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
    ]
    properties = {each.name: _schema(hints.get(each.name)) for each in named}
    for argument, schema in properties.items():
        if entry := re.search(rf"^( +){argument}(?: \(.*?\))?:(.*(?:\n\1 +.*)*)", doc, re.MULTILINE):
            schema["description"] = " ".join(entry[2].split())
    required = [each.name for each in named if each.default is each.empty]
    return Tool(
        name, _SECTION.split(doc)[0].strip(), {"type": "object", "properties": properties, "required": required}
    )


def _schema(hint: Any) -> dict[str, Any]:
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin is typing.Literal:
        return {"enum": list(parts)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [{"type": "null"} if part is type(None) else _schema(part) for part in parts]}
    if origin is list and parts:
        return {"type": "array", "items": _schema(parts[0])}
    return {"type": _JSON_TYPES[origin]} if isinstance(origin, type) and origin in _JSON_TYPES else {}


def arguments_of(call: Call) -> Any:
    """Text that is no JSON stays text, and the call then fails as it does in TRL."""
    return untag(call.args) if call.raw is None else json_or(call.raw, call.raw)


def run_calls(calls: Sequence[Call], tools: Tools) -> tuple[list[Message], StepError | None]:
    """The tool messages, with those of async tools last, and the first failure. TRL shows a failure to the model."""
    messages, error = [], None
    for call in sorted(calls, key=lambda each: inspect.iscoroutinefunction(tools.get(each.tool))):
        try:
            if call.tool not in tools:
                raise ValueError(f"Tool {call.tool} not found.")
            result = finished(tools[call.tool](**arguments_of(call)))
        except Exception as failure:
            result = {"error": str(failure)}
            was_entered = failure.__traceback__ is not None and failure.__traceback__.tb_next is not None
            error = error or (
                describe_failure(failure, "refusal") if was_entered else StepError("invalid", str(failure))
            )
        messages.append(
            {"role": "tool", "name": call.tool, "content": result if isinstance(result, list) else str(result)}
        )
    return messages, error
