"""Whether an action was valid. Many frameworks answer an invalid call with plain text, so the schemas are read too."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from workbench.model import pointer, schema
from workbench.model.action import Action, Call
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.json_text import json_or
from workbench.model.session import Recording
from workbench.model.values import Json, brief, untag

_NO_TURN_LEFT = "max_turns_reached"
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}


@dataclass(frozen=True)
class Fault:
    name: str
    """What is wrong, as a task's `invalid` lists it: TOOL, TOOL.ARGUMENT or :OPERATION."""
    message: str
    may_be_ignored: bool = False
    """An unknown argument that drew no error: the tool may have run without it."""


def faults_of(recording: Recording, index: int) -> list[Fault]:
    """Why that step's action was not played as written. A tool's own refusal is play, and so no fault."""
    step = recording.steps[index]
    action, error = step.action or Action(), step.error
    # A tool that a role withholds is still a tool, and a turn's first call may add the tool of its second.
    offered = (*recording.description.tools, *recording.tools_at(index), *recording.tools_at(index - 1))
    tools = {tool.name: tool for tool in offered}
    faults = [fault for call in _calls(action) for fault in _call_faults(call, tools, error is None)]
    if not faults and action.calls and step.truncated and pointer.lookup(step.info, "/stop_condition") == _NO_TURN_LEFT:
        return [Fault(action.label, "The calls of the last turn were not run, as the episode had reached its limit.")]
    if faults or error is None:
        return faults
    did_not_apply = error.kind == "invalid" or (error.kind == "refusal" and action.op is not None)
    return [Fault(action.label, error.message)] if did_not_apply else []


def _calls(action: Action) -> tuple[Call, ...]:
    """A neighbour reports only a crash, so its calls are checked against the schemas too."""
    if action.op != "neighbour" or "action" not in action.args:
        return action.calls
    try:
        return Action.from_json(action.args["action"]).calls
    except InputError:
        return ()


def _call_faults(call: Call, tools: Mapping[str, Tool], accepted: bool) -> Iterator[Fault]:
    if call.tool not in tools:
        yield Fault(call.tool, f"There is no tool '{call.tool}'. {suggest(call.tool, tools)}")
    elif isinstance(arguments := call.args if call.raw is None else json_or(call.raw), dict):
        root = tools[call.tool].input_schema
        yield from _Fit(root, accepted).of_object(arguments, schema.resolve(root, root), call.tool)
    else:
        yield Fault(call.tool, f"The arguments of {call.tool} are not a JSON object.")


@dataclass(frozen=True)
class _Fit:
    """Names, types and listed choices. Ranges and patterns are left to the environment, which may mean to take more."""

    root: schema.Schema
    accepted: bool
    """Whether the step had no error. Then a value that frameworks convert, such as "40" for 40, is taken to fit."""

    def of_object(self, given: dict[str, Json], wanted: schema.Schema, name: str) -> Iterator[Fault]:
        parts, required = wanted.get("properties"), wanted.get("required")
        known = parts if isinstance(parts, dict) else {}
        required = required if isinstance(required, list) else []
        # JSON Schema allows other keys by default, but a tool that drops one has not done what was asked.
        is_open = parts is None or bool(wanted.keys() & {"patternProperties", "allOf", "anyOf", "oneOf"})
        others = wanted.get("additionalProperties", is_open)
        for key, value in given.items():
            if key not in known and others is False:
                yield Fault(f"{name}.{key}", f"{name} has no argument '{key}'. {suggest(key, known)}", self.accepted)
            elif value is not None or key in required:
                yield from self._of_value(value, known.get(key, others), f"{name}.{key}")
        for key in required:
            if key not in given:
                yield Fault(f"{name}.{key}", f"{name} needs the argument '{key}'.")

    def _of_value(self, value: Json, wanted: Any, name: str) -> list[Fault]:
        plain = untag(value) if isinstance(value, dict) and value.keys() & {"$int", "$float"} else value
        fitting = (each for each in schema.variants(wanted, self.root) if self._fits(plain, each))
        if options := [list(self._of_parts(plain, each, name)) for each in fitting]:
            return min(options, key=len)
        return [Fault(name, f"{name} takes {schema.type_label(wanted, self.root)}, not {brief(value, 40)}.")]

    def _of_parts(self, value: Any, wanted: schema.Schema, name: str) -> Iterator[Fault]:
        if isinstance(value, dict):
            yield from self.of_object(value, wanted, name)
        elif isinstance(value, list):
            first = wanted.get("prefixItems") or []
            for at, item in enumerate(value):
                yield from self._of_value(item, first[at] if at < len(first) else wanted.get("items"), f"{name}.{at}")

    def _fits(self, value: Any, wanted: schema.Schema) -> bool:
        forms = [value, *_conversions(value, wanted)] if self.accepted else [value]
        if choices := schema.choices(wanted, self.root):
            folded = [each.casefold() for each in choices if isinstance(each, str) and self.accepted]
            return any(form in choices for form in forms) or (isinstance(value, str) and value.casefold() in folded)
        kinds = _TYPES.get(str(wanted.get("type")))
        return kinds is None or any(type(form) in kinds or (int in kinds and _is_whole(form)) for form in forms)


def _conversions(value: Any, wanted: schema.Schema) -> Iterator[Any]:
    if isinstance(value, str) and (parsed := json_or(value)) is not None:
        yield parsed
    elif isinstance(value, int) and value in (0, 1):
        yield from (int(value), bool(value))
    if wanted.get("maxItems") == 1:
        yield [value]


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer()
