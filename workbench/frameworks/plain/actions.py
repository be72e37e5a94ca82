"""The one tool, `step`: its arguments from the method's signature, and a call of it as the method's arguments."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from workbench.frameworks.plain import hints
from workbench.frameworks.plain.project import Project
from workbench.frameworks.plain.usage import Usage, usage_of
from workbench.frameworks.shared.arguments import arguments_of
from workbench.frameworks.shared.text_turns import parameters_of
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.schema import Schema
from workbench.model.values import tag_numbers

STEP, ACTION = "step", "action"
_CLASS = "action_class"
_REQUIRED = inspect.Parameter.empty
_MODEL_FILES = r"\w*(models?|schemas?|types|actions?)"


class Actions:
    def __init__(self, method: Callable[..., Any], owner: type, project: Project) -> None:
        every = parameters_of(method).values()
        named = [each for each in every if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        self._parameters = {each.name: each for each in named}
        self._fields = {each.name: (hints.hint_of(method, each.name), each.default) for each in named}
        self._first = named[0].name if named and all(each.default is not _REQUIRED for each in named[1:]) else None
        self._classes: list[Any] = []
        self._usage = Usage()
        if self._first is not None:
            hint, default = self._fields.pop(self._first)
            self._usage = usage_of(method, self._first, owner)
            if hint is Any or hint is object:
                hint = _unwritten_hint(method, self._first, self._usage, project)
            self._classes = [each for each in hints.options_of(hint) if hints.has_fields(each)]
            self._fields = {ACTION: (hint, default), **self._fields}
        shapes = {_shape(each) for each in self._classes}
        self._alike = {each.__name__: each for each in self._classes} if len(shapes) < len(self._classes) else {}
        """The classes by name, if their fields cannot tell them apart."""
        self._is_namespace = self._fields.get(ACTION, [None])[0] is SimpleNamespace
        if self._is_namespace:
            self._fields = dict.fromkeys(self._usage.attributes, (Any, None))
        self.takes_text = self._first is not None and self._fields.get(ACTION, [None])[0] is str

    def tool(self) -> Tool:
        definitions: Schema = {}
        if self._classes:
            schema = _merged([hints.schema_of(each, definitions) for each in self._classes])
            names = " or ".join(each.__name__ for each in self._classes)
            if self._alike:
                about = "Which of them it gets, where the fields fit several. The default is the first that fits."
                schema["properties"][_CLASS] = {"type": "string", "enum": list(self._alike), "description": about}
            about = f"The arguments are the fields of the {names} that step() gets.\n{schema.get('description', '')}"
        else:
            schema = hints.object_schema(self._fields, definitions)
            about = self._explained(schema["properties"].get(ACTION, {}), definitions)
        return Tool(STEP, about.strip(), tag_numbers({**schema, **({"$defs": definitions} if definitions else {})}))

    def _explained(self, schema: Schema, definitions: Schema) -> str:
        """Also adds to the action's schema what step() is seen to look for."""
        usage = self._usage
        if self._is_namespace:
            return "step() gets an object with these attributes, which it reads. One that is left out is None."
        if self._first is None:
            return "The arguments are those of step()."
        about = "step() gets `action` as it is."
        if schema.get("type") == "object" and "properties" not in schema:
            known = hints.schema_of(usage.unpacked_into, definitions) if hints.is_record(usage.unpacked_into) else {}
            if keys := {key: {} for key in usage.keys} | known.get("properties", {}):
                schema["properties"] = keys
                about += f" It reads the keys {', '.join(keys)}."
        elif usage.compared and "enum" not in schema:
            schema["examples"] = list(usage.compared)
            about += f" It compares it with {', '.join(map(repr, usage.compared))}."
        return about + " `say TEXT` does the same." * self.takes_text

    def arguments(self, action: Action) -> tuple[list[Any], dict[str, Any]]:
        """Raises InputError for an action that does not fit."""
        given = self._given(action)
        if self._classes:
            classes, given = self._classes, dict(given)
            if self._alike and (name := given.pop(_CLASS, None)) is not None:
                if str(name) not in self._alike:
                    raise InputError(f"{_CLASS} cannot be {name!r:.60}.", suggest(str(name), self._alike))
                classes = [self._alike[name]]
            return self._passed({self._first: hints.build(hints.union_of(classes), given, STEP)})
        built = hints.build_fields(self._fields, given, STEP)
        if self._is_namespace:
            return self._passed({self._first: SimpleNamespace(**dict.fromkeys(self._fields) | built)})
        return self._passed({self._first if self._first and key == ACTION else key: built[key] for key in built})

    def _passed(self, values: dict[Any, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The first goes by position, since a decorator may rename it."""
        first = next(iter(self._parameters.values()), None)
        by_position = first is not None and first.name in values and first.kind is not first.KEYWORD_ONLY
        return [values.pop(first.name)] if first and by_position else [], values

    def _given(self, action: Action) -> dict[str, Any]:
        if self.takes_text and not action.calls:
            return {ACTION: action.say or ""}
        if len(action.calls) != 1 or (action.say and not self.takes_text):
            raise InputError(f"A turn here is one call of '{STEP}', without text.")
        call = action.calls[0]
        if call.tool != STEP:
            raise InputError(f"There is no tool '{call.tool}'.", suggest(call.tool, [STEP]))
        return arguments_of(call)


def _unwritten_hint(method: Any, parameter: str, usage: Usage, project: Project) -> Any:
    """The action's type, from what step() does with it and from the classes that the project has."""
    written = str(getattr(method, "__annotations__", {}).get(parameter, ""))  # As under TYPE_CHECKING.
    if usage.is_object or not (usage.is_mapping or usage.is_text or usage.compared):
        is_needed = usage.is_object or "Action" in written
        members = project.members(_MODEL_FILES) if is_needed else getattr(method, "__globals__", {}).values()
        classes = {each: None for each in list(members) if _fits(each, usage)}
        named = [written.strip("'\""), getattr(project.manifest.action, "name", ""), "Action"]
        bases = {base for each in classes for base in each.__mro__[1:]}
        leaves = [each for each in classes if each not in bases]
        chosen = [each for name in named for each in leaves if each.__name__ == name] or leaves
        if chosen and (is_needed or len(leaves) == 1):
            return hints.union_of(chosen if chosen is leaves else chosen[:1])
    if usage.is_mapping:
        return dict
    if usage.attributes:
        return SimpleNamespace
    return str if usage.is_text or {type(each) for each in usage.compared} == {str} else Any


def _fits(member: Any, usage: Usage) -> bool:
    if not (hints.has_fields(member) and "action" in member.__name__.lower().replace("transaction", "")):
        return False
    fields = hints.schema_of(member, {}).get("properties", {})
    is_other = any(word in member.__name__ for word in ("Result", "Response", "Record", "Log", "Space", "Error"))
    return bool(fields) and not is_other and all(name in fields or hasattr(member, name) for name in usage.attributes)


def _shape(kind: Any) -> frozenset[tuple[str, str]]:
    """Its fields' names, each with the only values that it takes."""
    fields = hints.schema_of(kind, {}).get("properties", {})
    return frozenset((name, str(part.get("const", part.get("enum")))) for name, part in fields.items())


def _merged(schemas: list[Schema]) -> Schema:
    """One form for several classes. A field is required only if all of them require it."""
    if len(schemas) == 1:
        # OpenEnv's actions inherit `metadata`, which would come first in forms and in the short syntax.
        fields = sorted(schemas[0].get("properties", {}).items(), key=lambda field: field[0] == "metadata")
        return {**schemas[0], "properties": dict(fields)}
    options: dict[str, list[Schema]] = {}
    for name, part in (field for schema in schemas for field in schema.get("properties", {}).items()):
        if part not in options.setdefault(name, []):
            options[name].append(part)
    return {
        "type": "object",
        "properties": {name: parts[0] if len(parts) == 1 else {"anyOf": parts} for name, parts in options.items()},
        "required": [name for name in options if all(name in schema.get("required", ()) for schema in schemas)],
    }
