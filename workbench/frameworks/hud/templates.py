"""Plays a HUD 0.6 environment in this process, as its server and an agent would between them."""

from __future__ import annotations

import contextlib
import itertools
import re
import sys
from collections.abc import Coroutine
from dataclasses import replace
from types import ModuleType
from typing import Any, TypeVar
from urllib.parse import urlsplit

import fastmcp
import httpx
import hud
import mcp.server
import uvicorn
from hud.capabilities import Capability
from hud.environment import Workspace
from hud.environment.env import _TaskFactory
from hud.environment.server import TaskRunner

from workbench.frameworks.hud import grading, ports, rows, tools
from workbench.frameworks.shared import chat, frames
from workbench.frameworks.shared.arguments import check_arguments
from workbench.frameworks.shared.seat import Seat
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, TermSpec
from workbench.model.errors import InputError, RunError, suggest
from workbench.model.failure import describe_failure, source_of
from workbench.model.step import Step
from workbench.model.text import clip
from workbench.worker.host import FIRST_PAGE, Context, Host, observed
from workbench.worker.state.objects import FRAMEWORK_MACHINERY

T = TypeVar("T")

FRAMEWORK_MACHINERY += [hud.Environment, hud.Task, hud.Taskset, _TaskFactory, Capability, Workspace]
FRAMEWORK_MACHINERY += [fastmcp.FastMCP, vars(mcp.server)["FastMCP"], uvicorn.Server, httpx.Client, httpx.AsyncClient]
_DAEMONS = {"Environment.workspace.": "a workspace (ssh)", "Environment.gym.": "a simulator (robot)"}


class TemplateHost(Host):
    # No neighbour: the environment is one object in its module.
    abilities = ("state", "operate", "trace", "evaluate", "debug", "cancel")
    reward_is_inline = True
    subject: frames.Locals

    def __init__(self, candidate: Any, context: Context) -> None:
        self._environment, self._arguments = candidate, context.arguments
        if not candidate.tasks:
            raise InputError(f"The environment '{candidate.name}' has no templates.", "Add one with @env.template().")
        launch = context.launch
        self._home = rows.loaded_module(launch.file) if launch.file else sys.modules[launch.location]
        self._rows = rows.find_rows(candidate, self._home)
        self.subject = frames.Locals()
        self._seat: Seat[None] = Seat()
        self._runner: Any = None
        self._left_out = self._drop_daemons()
        ports.make_private()
        tools.watch_servers()
        self._run(candidate.start())
        self._toolbox = tools.Toolbox(list(filter(tools.is_playable, candidate.capabilities)))
        with contextlib.suppress(RunError):  # A template may start the server. If not, the reset says so.
            self._run(self._toolbox.refresh())
        self._described_tools = self._toolbox.tools

    def _drop_daemons(self) -> list[str]:
        """Remove the hooks with which HUD would start what nobody can play here."""
        dropped = []
        for hooks in (self._environment._on_start, self._environment._on_stop):
            for hook, (prefix, what) in itertools.product(list(hooks), _DAEMONS.items()):
                if getattr(hook, "__qualname__", "").startswith(prefix):
                    hooks.remove(hook)
                    dropped.append(what)
        return list(dict.fromkeys(dropped))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        with frames.locating_interruptions(self._seat.loop, self.subject):
            return self._seat.run(work)

    def describe(self) -> Description:
        templates = self._environment.tasks
        return Description(
            name=self._environment.name,
            framework="HUD",
            framework_version=hud.__version__,
            summary=(self._home.__doc__ or "").strip(),
            tools=self._described_tools,
            accepts_text=True,
            terms=tuple(
                TermSpec(name, description=each.description, source=source_of(each.func))
                for name, each in templates.items()
            ),
            end_conditions=(
                "The agent says something without calling a tool: that is its answer.",
                "The agent sends finish: the answer is None.",
            ),
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=len(self._rows),
            notes=tuple(self._notes()),
        )

    def _notes(self) -> list[str]:
        notes = ["HUD has no seed. The seed goes to `random`, to numpy, and to a template's `seed` if nothing sets it."]
        notes += [f"Not started, since only MCP tools can be played: {what}." for what in self._left_out]
        for each in self._environment.capabilities:
            if not tools.is_mcp(each):
                notes.append(f"The capability '{each.name}' ({each.protocol}) cannot be played here.")
            elif not tools.is_playable(each):
                notes.append(f"The capability '{each.name}' is on another machine, and is not called. Open its URL.")
            elif not ports.is_served_here(urlsplit(each.url).port):
                notes.append(
                    f"The capability '{each.name}' is served by another process. Its state is not shown, and every "
                    "rewind and replay calls it again."
                )
        if any(row.verifier and not row.shares_verifier_runtime for row in self._rows.values()):
            notes.append("A row whose verifier needs a runtime of its own is not graded.")
        return notes

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        summaries = ((name, rows.summary_of(row, self._environment.tasks[row.id])) for name, row in self._rows.items())
        matching = (
            Scenario(name, clip(summary, 200))
            for name, summary in summaries
            if query.casefold() in f"{name} {summary}".casefold()
        )
        return list(itertools.islice(matching, offset, offset + limit))

    def scenario_row(self, scenario: str) -> Any:
        row = self._rows.get(scenario)
        return row and {"template": row.id, **row.args}

    def reset(self, scenario: str | None, seed: int) -> Step:
        if scenario is not None and scenario not in self._rows:
            raise InputError(f"There is no scenario '{scenario}'.", suggest(scenario, self._rows))
        self._row = self._rows[scenario or next(iter(self._rows))]
        template = self._environment.tasks[self._row.id]
        seeding = {"seed": seed} if "seed" in template.sig.parameters else {}
        arguments = {**seeding, **self._row.model_dump(mode="json")["args"], **self._arguments}
        check_arguments(template.func, arguments)
        self._abandon()
        frames.seed_generators(seed)
        self._runner = TaskRunner(template, arguments)
        try:
            with self.subject.catching(template.func):
                prompt = self._run(self._runner.start())["prompt"]
        except StopAsyncIteration:
            raise RunError(f"The template '{template.id}' ended without yielding a prompt.") from None
        self._run(self._toolbox.refresh())
        offered = self._toolbox.tools
        return Step(observation=self._opening(prompt), tools=None if offered == self._described_tools else offered)

    def _opening(self, prompt: Any) -> Any:
        is_chat = isinstance(prompt, list) and all(isinstance(each, dict) and "role" in each for each in prompt)
        messages = list(prompt) if is_chat else [{"role": "user", "content": prompt}]
        if system := (self._row.agent_config or {}).get("system_prompt"):
            messages.insert(0, {"role": "system", "content": system})
        return chat.news([{**each, "content": _text(each.get("content"))} for each in messages], first_turn=True)

    def step(self, action: Action) -> Step:
        if not action.calls:
            return self._run(self._grade(action.say))
        results = [self._run(self._toolbox.call(call)) for call in action.calls]
        observations = [observation for observation, _ in results]
        error = next((error for _, error in results if error), None)
        return Step(observation=observations[0] if len(results) == 1 else observations, error=error)

    async def _grade(self, answer: str | None) -> Step:
        runner, self._runner = self._runner, None
        step, result = await grading.grade(runner, answer)
        verifier = self._row.verifier
        if verifier is None:
            return step
        info = observed({"actor": result})
        if not self._row.shares_verifier_runtime:
            return Step(terminated=True, info=info)
        try:
            runner = TaskRunner(self._environment.tasks[verifier.id], verifier.args)
            await runner.start()
        except Exception as failure:
            return grading.failed(verifier.id, None, describe_failure(failure, "grader"))
        step, _ = await grading.grade(runner, result)
        return replace(step, info=step.info or info)

    def _abandon(self) -> None:
        runner, self._runner = self._runner, None
        if runner is not None:
            self._run(runner.cancel())

    def close(self) -> None:
        self._abandon()
        self._run(self._toolbox.close())
        self._run(self._environment.stop())

    def attributes(self) -> dict[str, Any]:
        return dict(self.subject.variables())

    def holder_of(self, name: str) -> Any:
        return self.subject.variables()

    def is_bookkeeping(self, name: str, value: Any) -> bool:
        if type(value) is str and (address := re.match(r"http://(?:127\.0\.0\.1|localhost):(\d+)", value)):
            return ports.is_served_here(int(address[1]))
        return type(value) is int and "port" in name.lower() and ports.is_served_here(value)

    def modules(self) -> list[ModuleType]:
        homes = (module for each in self._environment.tasks.values() for module in frames.module_of(each.func))
        return list(dict.fromkeys((self._home, *homes)))


def _text(content: Any) -> Any:
    return content["text"] if isinstance(content, dict) and content.get("type") == "text" else content
