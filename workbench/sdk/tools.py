"""A typed method as a tool: its schema, and the validation of an agent's arguments."""

from __future__ import annotations

import functools
import inspect
import json
import re
import typing
from collections.abc import Callable
from typing import Any

import pydantic
from pydantic.fields import FieldInfo

from workbench.model.action import Call
from workbench.model.description import Tool
from workbench.model.errors import suggest
from workbench.model.values import untag

_ARGUMENTS_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?|\n)*)", re.MULTILINE)
_ARGUMENT_ENTRY = re.compile(r"^(\w+)(?: \(.*?\))?:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


class InvalidCall(Exception):
    """The call does not fit any tool. The message is for the agent."""


class MethodTool:
    def __init__(self, name: str, method: Callable[..., Any]) -> None:
        self.name = name
        self.method = method
        self._parameters = inspect.signature(method).parameters

    @functools.cached_property
    def _model(self) -> type[pydantic.BaseModel]:
        """Built on first use: most instances replay a few calls and are gone."""
        name, hints = self.name, typing.get_type_hints(self.method, include_extras=True)
        # Fields take aliases, so that a parameter may be called `json`, `schema` or `_id`.
        fields: dict[str, Any] = {}
        for position, parameter in enumerate(self._parameters.values()):
            if parameter.kind not in _NAMED:
                raise TypeError(f"The tool '{name}' takes {parameter}. Give each argument a name and a type.")
            hint = typing.Annotated[hints.get(parameter.name, Any), pydantic.Field(alias=parameter.name)]  # type: ignore[valid-type]
            fields[f"field{position}"] = (hint, ... if parameter.default is parameter.empty else parameter.default)
        config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
        model: type[pydantic.BaseModel] = pydantic.create_model(name, __config__=config, **fields)
        return model

    def describe(self) -> Tool:
        summary, argument_docs = _read_docstring(inspect.getdoc(self.method) or "")
        schema = self._model.model_json_schema()
        del schema["title"]
        for name, part in schema["properties"].items():
            part.pop("title", None)
            if name in argument_docs:
                part["description"] = argument_docs[name]
        return Tool(self.name, summary, schema)

    def validate(self, call: Call) -> dict[str, Any]:
        """The arguments that the agent gave, as the method's own types."""
        given = _arguments(call)
        for key in given:
            if key not in self._parameters:
                raise InvalidCall(f"{self.name} has no argument '{key}'. {suggest(key, self._parameters)}")
        try:
            values = self._model.model_validate(given)
        except pydantic.ValidationError as error:
            problems = (f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}" for problem in error.errors())
            raise InvalidCall(f"Bad arguments for {self.name}. {'; '.join(problems)}.") from None
        return {
            name: getattr(values, f"field{position}")
            for position, (name, parameter) in enumerate(self._parameters.items())
            if name in given or isinstance(parameter.default, FieldInfo)
        }


def _arguments(call: Call) -> dict[str, Any]:
    try:
        arguments = untag(call.args) if call.raw is None else json.loads(call.raw)
    except ValueError as error:
        raise InvalidCall(f"The arguments of {call.tool} are not JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise InvalidCall(f"The arguments of {call.tool} must be a JSON object.")
    return arguments


def _read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    section = _ARGUMENTS_SECTION.search(docstring)
    if section is None:
        return docstring, {}
    entries = _ARGUMENT_ENTRY.findall(inspect.cleandoc("\n" + section.group(1)))
    summary = (docstring[: section.start()] + docstring[section.end() :]).strip()
    return summary, {name: " ".join(text.split()) for name, text in entries}
