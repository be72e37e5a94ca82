"""Constructing the environment and calling its `reset`, with the task, the seed and the user's arguments."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable
from typing import Any

from workbench.frameworks.plain import hints
from workbench.frameworks.plain.inputs import Input, Place, inputs_of, seed_inputs, task_inputs
from workbench.frameworks.plain.opening import start_of
from workbench.frameworks.plain.project import Project
from workbench.frameworks.plain.tasks import Tasks
from workbench.frameworks.plain.usage import Usage, usage_of
from workbench.frameworks.shared.arguments import check_arguments
from workbench.frameworks.shared.manifest import Task
from workbench.frameworks.shared.text_turns import parameters_of
from workbench.model.errors import InputError, suggest
from workbench.worker.host import Context

_SETTERS = ("set_task", "load_task", "select_task", "set_difficulty")
_CONFIG = re.compile(r"(env_)?(config|cfg|settings)(_path|_file)?")


class Maker:
    """`kind` is the environment's class, or None while a factory has yet to show it."""

    def __init__(self, factory: Any, kind: type | None, context: Context, project: Project, task: str) -> None:
        self._context, self._project = context, project
        self._functions: dict[Place, Callable[..., Any]] = {"constructor": factory}
        if kind is not None:
            self._functions["reset"] = getattr(kind, start_of(kind) or "")
        self._inputs = [
            each for at, function in self._functions.items() for each in inputs_of(function, at, kind or object)
        ]
        self.setter = next((name for name in _SETTERS if callable(getattr(kind, name, None))), "")
        if kind is not None and self.setter and not task_inputs(self._inputs, task):
            self._functions["setter"] = getattr(kind, self.setter)
            self._inputs += inputs_of(self._functions["setter"], "setter", kind)[:1]
        self._given = [each for name, value in context.arguments.items() for each in self._routed(name, value, kind)]
        free = [each for each in self._inputs if each.name not in context.arguments]
        self.seeds = seed_inputs(free)
        takers = task_inputs(self._inputs, task) or [each for each in self._inputs if each.place == "setter"]
        if task and kind is not None and not takers:
            raise InputError(f"The class has no parameter '{task}' for the task.", suggest(task, self._names()))
        self.fixed_task = next((each for each in takers if each.name in context.arguments), None)
        takers = [] if self.fixed_task else takers
        self.tasks = Tasks(takers, project, self._usage(takers[0], kind) if takers and kind else Usage())

    def _usage(self, taker: Input, kind: type) -> Usage:
        function = self._functions[taker.place]
        return usage_of(kind.__init__ if function is kind else function, taker.name, kind)  # type: ignore[misc]

    def _names(self) -> list[str]:
        return [each.name for each in self._inputs]

    def _routed(self, name: str, value: Any, kind: type | None) -> list[tuple[Input, Any]]:
        """An argument goes to whatever names it, or else to whatever takes any keyword."""
        if takers := [each for each in self._inputs if each.name == name]:
            return [(each, _typed(each, value)) for each in takers]
        for place, function in self._functions.items():
            if any(each.kind is each.VAR_KEYWORD for each in parameters_of(function).values()):
                return [(Input(place, name), value)]
        if kind is None:
            return []
        raise InputError(f"Neither the environment nor its reset() takes '{name}'.", suggest(name, self._names()))

    def arguments(self, place: Place, task: Task | None, seed: int) -> dict[str, Any]:
        """For the constructor, the setter or `reset`."""
        if place not in self._functions:
            return {}
        own = [each for each in self._inputs if each.place == place and not each.inside]
        arguments = {each.name: value for each in own if each.is_required for value in self._configured(each)}
        chosen = (*self.tasks.values(task), *((each, seed) for each in self.seeds), *self._given)
        chosen = tuple((each, value) for each, value in chosen if each.place == place)
        arguments |= {each.name: value for each, value in chosen if not each.inside}
        for each, value in chosen:
            if each.inside and isinstance(holder := arguments.get(each.inside, {}), dict):
                arguments[each.inside] = {**holder, each.name: value}
        for each in own:
            if isinstance(arguments.get(each.name), dict):
                arguments[each.name] = _typed(each, arguments[each.name])
        function = self._functions[place]
        check_arguments(function, {"self": None, **arguments} if "self" in parameters_of(function) else arguments)
        return arguments

    def _configured(self, taker: Input) -> list[Any]:
        """The value for a required parameter that takes settings, if there is one."""
        manifest = self._project.manifest
        is_config = _CONFIG.fullmatch(taker.name)
        if is_config and is_config[3]:
            return [str(manifest.config_file)] if manifest.config_file else []
        if is_config and (config := manifest.config(self._context.ask)) is not None:
            return [config]
        if hints.is_record(taker.hint) and not hints.schema_of(taker.hint, {}).get("required"):
            return [{}]
        return []


def _typed(taker: Input, value: Any) -> Any:
    """Only what JSON cannot spell is converted. The class itself judges the rest."""
    options = hints.options_of(taker.hint)
    if any(map(hints.is_record, options)) and isinstance(value, dict):
        return hints.build(taker.hint, value, taker.name)
    if hints.choices_of(taker.hint) or any(map(hints.is_path, options)):
        with contextlib.suppress(InputError):
            return hints.build(taker.hint, value, taker.name)
    return value
