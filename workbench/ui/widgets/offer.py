"""What can be typed at this step, and whether an action fits it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from workbench.model import schema
from workbench.model.action import Action
from workbench.model.action_text import format_action, parse_action
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.text import clip, visible
from workbench.model.values import Json, brief, untag
from workbench.ui.widgets.moves import Move, moves_of
from workbench.ui.widgets.seen import Seen

SAY = Tool(
    "say", "Reply in words.", {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
)
FINISH = Tool("finish", "End the episode and have it graded.")
_SCALAR_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_NO_CONSTRAINTS = {"type", "title", "description", "default", "examples", "$defs", "$schema"}


@dataclass(frozen=True)
class Offer:
    tools: tuple[Tool, ...] = ()
    operations: tuple[Tool, ...] = ()
    accepts_text: bool = False
    legal: list[Json] | None = None
    """The moves that are allowed now, where the environment says."""
    seen: Seen = field(default_factory=Seen)
    state: Callable[[], Json] = lambda: None
    """For the text of a file that the form is to overwrite, and for nothing else."""

    @property
    def commands(self) -> dict[str, Tool]:
        """Everything that can be sent, by the words that begin its line."""
        found = {f":call {tool.name}" if tool.name in ("say", "finish") else tool.name: tool for tool in self.tools}
        found.update({"say": SAY} if self.accepts_text else {}, finish=FINISH)
        return found | {f":{operation.name}": operation for operation in self.operations}

    @cached_property
    def moves(self) -> list[Move]:
        return moves_of(self.tools)

    def typed(self, move: Move) -> str:
        """Its name, where that alone is read as the move."""
        with contextlib.suppress(InputError):
            if self.parse(move.name) == move.action:
                return move.name
        return self.format(move.action)

    def parse(self, text: str) -> Action:
        return parse_action(text, self.tools, self.operations)

    def format(self, action: Action) -> str:
        return format_action(action, self.tools, self.operations)

    def on_one_line(self, text: str) -> str:
        """The same action with no line breaks or control characters, or as near as can be if it is not an action."""
        if text.isprintable():
            return text
        try:
            return self.format(self.parse(text))
        except InputError:
            return visible(" ".join(part.strip() for part in text.expandtabs(1).split("\n")))

    def objection(self, action: Action) -> str:
        """Why the environment is likely to reject the action, or nothing."""
        if action.op is not None:
            operations = {operation.name: operation for operation in self.operations}
            if action.op not in operations:
                return f"There is no operation '{action.op}'. {suggest(action.op, operations)}"
            return _misfit(operations[action.op], action.args)
        if action.say is not None and not action.calls and not self.accepts_text:
            return "This environment takes tool calls, not text."
        tools = {tool.name: tool for tool in self.tools}
        for call in action.calls:
            if call.tool not in tools:
                return f"There is no tool '{call.tool}'. {self._nearest(call.tool)}"
            if call.raw is None and (misfit := _misfit(tools[call.tool], call.args)):
                return misfit
        return ""

    def _nearest(self, name: str) -> str:
        commands = (command for command in self.commands if not command.startswith(":"))
        return suggest(name, [*map(self.typed, self.moves), *commands])


def _misfit(tool: Tool, arguments: dict[str, Json]) -> str:
    parameters = tool.parameters
    declared = "properties" in tool.input_schema and not tool.input_schema.get("additionalProperties")
    for key in arguments:
        if declared and key not in parameters:
            return f"{tool.name} has no argument '{key}'. {suggest(key, parameters)}"
    if missing := [key for key in tool.input_schema.get("required", ()) if key not in arguments]:
        return f"{tool.name} needs {', '.join(missing)}. F2 opens its form."
    error = _violation(tool.input_schema, untag(arguments))
    if error is None:
        return ""
    place = "/".join(map(str, error.absolute_path)) or tool.name
    names = [name for name in schema.choices(error.schema, tool.input_schema) if isinstance(name, str)]
    if names and isinstance(error.instance, str):
        return f"{place} cannot be {brief(error.instance, 40)}. {suggest(error.instance, names)}"
    return f"{place}: {clip(error.message, 160)}."


def _has_only_its_type(value: Any, part: Any) -> bool:
    """Whether a scalar's schema asks for nothing but the type that it has."""
    name = _SCALAR_TYPES.get(type(value))
    wanted = ("integer", "number") if name == "integer" else (name,)
    return bool(name) and isinstance(part, dict) and part.keys() <= _NO_CONSTRAINTS and part.get("type") in wanted


def _violation(input_schema: schema.Schema, arguments: Any) -> Any:
    """For arguments whose names have been checked."""
    # The validator takes a tenth of the program's start to import, and most calls leave it nothing to check.
    parts = input_schema.get("properties")
    is_plain = input_schema.keys() <= {*_NO_CONSTRAINTS, "properties", "required", "additionalProperties"}
    if is_plain and isinstance(parts, dict) and all(_has_only_its_type(arguments[k], parts.get(k)) for k in arguments):
        return None
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match
    from referencing import Registry

    # Without a registry of its own, the validator would fetch any URL that a $ref names.
    validator = Draft202012Validator(input_schema, registry=Registry())
    try:
        error = next(validator.iter_errors(arguments), None)
        if error is None or (isinstance(error.instance, str) and schema.choices(error.schema, input_schema)):
            return error
        # Of several alternatives, the one of the right type has the useful complaint.
        return best_match([part for part in error.context if part.validator != "type"] or [error])
    except Exception:
        return None  # A broken schema is no reason to hold an action back.
