"""From a scenario or an action to the request that the server expects."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench.frameworks.rest.openapi import Document, Route, fields_of
from workbench.frameworks.shared.manifest import Task
from workbench.model import schema
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.schema import Schema
from workbench.model.values import tag_numbers, untag

EPISODE_KEYS = ("session_id", "episode_id", "env_id")
"""A server that holds several episodes answers a reset with one of these, and wants it back."""
_TASK_KEYS = ("task_id", "task_name", "task", "task_type", "scenario_id", "scenario", "difficulty", "level")
_ENVELOPE_KEYS = {*EPISODE_KEYS, "timeout_s", "request_id"}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, Any] = field(default_factory=dict)
    body: Any = None


class Resets:
    """There are scenarios only where the route names a parameter for them: a guessed one may be dropped silently."""

    def __init__(self, document: Document, route: Route, arguments: dict[str, Any]) -> None:
        self._document, self._route, self._arguments = document, route, arguments
        for name in () if route.takes_any_field else arguments:
            if name not in route.parameters:
                raise InputError(f"POST /reset takes no argument '{name}'.", suggest(name, route.parameters))
        keys = [name for name in _TASK_KEYS if name in route.parameters]
        self.task_key = keys[0] if keys and keys[0] not in arguments else None
        self.takes_seed = "seed" in route.parameters and "seed" not in arguments
        self.tasks: dict[str, Task] = {}

    def learn(self, listed: list[Task]) -> None:
        """The tasks are the values that the parameter allows, or else those listed."""
        if self.task_key is None:
            return
        part = self._route.parameters[self.task_key]
        default, found = part.get("default"), {}
        # A server may play its default for an id that it does not know, so the ids must include the default.
        for key in (self.task_key, "", "name", "difficulty"):
            values = [task.row.get(key) if key else task.value for task in listed]
            is_usable = all(type(each) in (str, int) for each in values) and len(set(values)) == len(values)
            if is_usable and (default is None or str(default) in map(str, values)):
                found = {str(each): Task(str(each), each, task.row) for each, task in zip(values, listed, strict=True)}
                break
        if allowed := [each for each in schema.choices(part, self._document.data) if each is not None]:
            rows = {name: task.row for name, task in found.items()}
            found = {str(each): Task(str(each), each, rows.get(str(each), {})) for each in allowed}
        # The default comes first, since the first is played when none is chosen.
        self.tasks = dict(sorted(found.items(), key=lambda entry: entry[0] != str(default)))

    def values(self, scenario: str | None, seed: int) -> dict[str, Any]:
        values = {**self._arguments, **({"seed": seed} if self.takes_seed else {})}
        if (scenario := next(iter(self.tasks), None) if scenario is None else scenario) is not None:
            if scenario not in self.tasks or self.task_key is None:
                hint = f"Name a task with --arg {self.task_key or 'NAME'}=VALUE, which is sent to POST /reset."
                message = f"There is no scenario '{scenario}'."
                raise InputError(message, suggest(scenario, self.tasks) if self.tasks else hint)
            is_text = self._route.parameters[self.task_key].get("type") == "string"
            values[self.task_key] = scenario if is_text else self.tasks[scenario].value
        for name in self._route.required:
            if name not in values:
                raise InputError(f"POST /reset needs the argument '{name}'.", f"Add --arg {name}=VALUE.")
        return values

    def request(self, values: dict[str, Any]) -> Request:
        query = {name: value for name, value in values.items() if name in self._route.query}
        body = {name: value for name, value in values.items() if name in self._route.fields or name not in query}
        return Request("POST", "/reset", query, body)


class Steps:
    """`known` is the action's schema from elsewhere, for a route that only says it takes an object."""

    def __init__(self, document: Document, route: Route, reset_keys: Collection[str], known: Schema | None) -> None:
        self._route = route
        inner = document.resolve(route.fields.get("action"))
        beside = route.fields.keys() - {"action"}
        is_object = bool(fields_of(inner)) or (inner.get("type") == "object" and bool(fields_of(known or {})))
        is_envelope = "action" in route.fields and beside <= {*_ENVELOPE_KEYS, *reset_keys}
        self._is_wrapped = is_envelope and is_object
        # Beside an action's own fields, a task_id may well be part of the action.
        own = {*route.query, *(beside if is_envelope else beside & set(EPISODE_KEYS))}
        self._carried = own & {*EPISODE_KEYS, *reset_keys}

        action = inner if self._is_wrapped else route.body
        action = known if known and not fields_of(action) and action.get("type", "object") == "object" else action
        fields, required = fields_of(action), action.get("required", ())
        self._query = {name: part for name, part in route.query.items() if name not in self._carried}
        self._is_whole = not fields and bool(action or not self._query)
        self._is_object = action.get("type") == "object"
        if self._is_whole:
            fields, required = {"action": action}, ["action"]
        left_out = set() if self._is_wrapped else self._carried
        fields = {name: part for name, part in fields.items() if name not in left_out} | self._query
        required = [*required, *(name for name in route.required if name in self._query)]
        whole = {"type": "object", "properties": fields, "required": [name for name in required if name in fields]}
        summary = "The action is sent as the request's whole body." if self._is_whole else "Send one action."
        summary = str(action.get("description") or route.summary or summary)
        whole |= {"$defs": action["$defs"]} if "$defs" in action else {}
        self.tool = Tool("step", summary, tag_numbers(document.standing_alone(whole)))
        self._takes_others = not self._is_whole and action.get("additionalProperties") not in (None, False)

    def request(self, action: Action, episode: Mapping[str, Any]) -> Request:
        """`episode` holds what the reset was sent, and the ids that it answered with."""
        arguments = self._arguments(action)
        query = {name: arguments.pop(name) for name in self._query if name in arguments}
        body: Any = arguments.get("action") if self._is_whole else arguments
        if self._is_wrapped or (self._is_whole and self._is_object and not isinstance(body, dict)):
            body = {"action": body}
        for name in self._carried & episode.keys():
            (query if name in self._route.query else body)[name] = episode[name]
        return Request("POST", "/step", query, body)

    def _arguments(self, action: Action) -> dict[str, Any]:
        if len(action.calls) != 1 or action.say:
            raise InputError("A turn here is one call of 'step', without text.")
        call = action.calls[0]
        if call.tool != "step":
            raise InputError(f"There is no tool '{call.tool}'.", suggest(call.tool, ["step"]))
        try:
            arguments = dict(untag(call.args) if call.raw is None else json.loads(call.raw))
            json.dumps(arguments)
        except (TypeError, ValueError):
            raise InputError("The arguments of step are not a JSON object.") from None
        # The server would drop a mistyped field without a word, and play its default.
        for name in () if self._takes_others else arguments:
            if name not in self.tool.parameters:
                raise InputError(f"step has no argument '{name}'.", suggest(name, self.tool.parameters))
        if self._is_whole and "action" not in arguments:
            raise InputError("step needs the argument 'action'.")
        return arguments
