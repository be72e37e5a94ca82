"""Environments written with our SDK."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from workbench.frameworks.shared.arguments import check_arguments
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, Tool
from workbench.model.record import fields_of, replace
from workbench.model.rules import Rules
from workbench.model.step import Step
from workbench.model.target import Launch
from workbench.model.text import clip
from workbench.model.values import json_writer, tag_numbers
from workbench.model.version import VERSION
from workbench.sdk import Environment, check, tool
from workbench.sdk.artifacts import Artifact
from workbench.sdk.runtime import Runtime
from workbench.sdk.scenarios import field_of, folder_of, read_ahead
from workbench.sdk.typed_rows import adapter_of
from workbench.worker.host import FIRST_PAGE, Context, Host, observed
from workbench.worker.loader import Loader
from workbench.worker.state.state import StateReader
from workbench.worker.workdir import Workdir

_REHEARSED_STEPS = 12
"""Enough for CPython to specialise the code, which in a fork would copy its pages."""


@dataclass
class _Row:
    id: str


class _Rehearsal(Environment):
    scenarios = ({"id": "only"},)

    def reset(self, scenario: _Row) -> None:
        self.numbers: list[float] = []

    @tool
    def add(self, number: float, note: str = "") -> dict[str, float]:
        self.numbers.append(number)
        return {"total": sum(self.numbers)}

    @check(every_step=True)
    def is_even(self) -> bool:
        return len(self.numbers) % 2 == 0


class SdkHost(Host):
    hidden_attributes = frozenset({"episode", "workdir", "scenarios", "seed"})
    _rules: Rules | None
    _allowed: tuple[str, ...]

    @classmethod
    def warm(cls, launch: Launch) -> None:
        """Play an episode of our own. What the libraries and this code do only once, no instance then repeats."""
        folder = os.devnull  # A real one would be left behind by a kill.
        host = SdkHost(_Rehearsal, Context(launch, {}, folder, print))
        state = StateReader(host, Loader({}), Workdir(folder))
        host.describe()
        host.reset("only", 0)
        for _ in range(_REHEARSED_STEPS):
            step = host.step(Action.from_json({"tool": "add", "args": {"number": 1}}))
            json_writer(fields_of)(replace(step, changes=state.changes()))

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        return isinstance(candidate, type) and issubclass(candidate, Environment) and candidate is not Environment

    @classmethod
    def load_ahead(cls, candidate: Any, context: Context) -> Any:
        if isinstance(candidate, type):  # A subclass of this host may open something else.
            read_ahead(candidate, context.parse_yaml)
        return candidate

    def __init__(self, candidate: type[Environment], context: Context) -> None:
        arguments, artifact = dict(context.arguments), None
        swaps = candidate.artifact is not None and "artifact" not in inspect.signature(candidate).parameters
        check_arguments(candidate, arguments, also=("artifact",) * swaps)
        name = arguments.pop("artifact", None) if swaps else None
        self.subject = candidate(**arguments)
        if name is not None:
            folders = (folder_of(type(self.subject), "artifact"), Path(context.launch.workspace or context.launch.root))
            artifact = Artifact(str(name), folders, context.parse_yaml)
        ask_model = functools.partial(context.ask, "model")
        self._runtime = Runtime(self.subject, Path(context.folder), context.parse_yaml, artifact, ask_model)
        self._runtime.rules.check_declarations(self._runtime.tools)
        self.operations = self._runtime.rules.operations

    def prepare(self) -> None:
        super().prepare()
        if wanted := self._runtime.scenario_type:
            adapter_of(wanted)

    def describe(self) -> Description:
        environment, runtime = self.subject, self._runtime
        terms = tuple(check.spec for check in runtime.checks)
        endings = ["The agent sends finish.", "The environment calls episode.end()."]
        if type(environment).respond is Environment.respond:
            endings.append("The agent says something without calling a tool: that is its final answer.")
        endings += [f"The gate {term.name} fails." for term in terms if term.kind == "gate" and term.every_step]
        if environment.max_steps is not None:
            endings.append(f"Truncated after {environment.max_steps} turns.")
        return Description(
            name=type(environment).__name__,
            framework="workbench",
            framework_version=VERSION,
            summary=inspect.cleandoc(type(environment).__doc__ or ""),
            tools=self._describe_tools(runtime.tools),
            accepts_text=True,
            terms=terms,
            end_conditions=tuple(endings),
            max_steps=environment.max_steps,
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=len(runtime.scenarios),
            fingerprint="".join(artifact.digest() for artifact in runtime.artifacts.values()),
        )

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        rows = self._runtime.scenarios

        def prompt(name: str) -> str:
            return str(field_of(rows[name], "prompt") or "")

        names = (name for name in rows if query.casefold() in f"{name} {prompt(name)}".casefold()) if query else rows
        page = itertools.islice(names, offset, offset + limit)
        return [Scenario(name, clip(" ".join(prompt(name).split()), 200)) for name in page]

    def scenario_row(self, scenario: str) -> Any:
        return to_jsonable_python(self._runtime.scenarios.get(scenario), serialize_unknown=True)

    def reset(self, scenario: str | None, seed: int) -> Step:
        self._rules, self._allowed = None, tuple(self._runtime.tools)
        return self._with_news(self._runtime.reset(scenario, seed, observed))

    def step(self, action: Action) -> Step:
        return self._with_news(self._runtime.step(action, observed))

    def operate(self, name: str, arguments: dict[str, Any]) -> Step:
        return self._with_news(self._runtime.operate(name, arguments))

    def _with_news(self, step: Step) -> Step:
        before, self._rules = self._rules, self._runtime.rules.shown()
        rules, tools = None if self._rules == before else self._rules, self._changed_tools()
        return step if rules is None and tools is None else replace(step, rules=rules, tools=tools)

    def _changed_tools(self) -> tuple[Tool, ...] | None:
        if self._rules is None:  # Then there are no roles.
            return None
        before, self._allowed = self._allowed, tuple(filter(self._runtime.rules.allows, self._runtime.tools))
        return None if self._allowed == before else self._describe_tools(self._allowed)

    def _describe_tools(self, names: Iterable[str]) -> tuple[Tool, ...]:
        tools = (self._runtime.tools[name].describe() for name in names)
        return tuple(replace(tool, input_schema=tag_numbers(tool.input_schema)) for tool in tools)

    def close(self) -> None:
        self._runtime.close()
