"""An MCP server as an environment."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.frameworks.mcp.connection import Rejected, ServerLost
from workbench.frameworks.mcp.runtime import ServerRuntime
from workbench.frameworks.mcp.server import Server
from workbench.frameworks.mcp.settings import Settings, existing, mistake
from workbench.frameworks.sdk.host import SdkHost
from workbench.frameworks.shared.arguments import check_arguments
from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError, RunError, suggest
from workbench.model.failure import Interruption, describe_failure, is_user_code
from workbench.model.step import Step, StepError
from workbench.model.target import Launch
from workbench.sdk import Environment
from workbench.sdk.rows import read_rows
from workbench.worker.host import Context
from workbench.worker.importing import import_file

_TABLE = "environment.toml's [mcp] table"


class McpServer(Environment):
    """Stands in where there are no checks."""

    max_steps = None


class McpHost(SdkHost):
    """The subject is the class with the checks, and what is read from the server becomes its attributes."""

    hidden_attributes = SdkHost.hidden_attributes | {"call_tool", "max_steps"}
    _runtime: ServerRuntime

    @classmethod
    def warm(cls, launch: Launch) -> None:
        import anyio._backends._asyncio  # noqa: F401

        super().warm(launch)

    def __init__(self, candidate: str, context: Context) -> None:
        # The log is the server's. The client's failures are reported as steps.
        for name in ("mcp", "client", "asyncio"):
            logging.getLogger(name).addHandler(logging.NullHandler())
        self._settings = settings = Settings(context.launch)
        self._server = server = Server(candidate, context, settings)
        self.subject = _environment(settings, context.arguments if settings.checks else {})
        self.subject.call_tool = server.call_tool
        if isinstance(rows := settings.scenarios, str):
            rows = read_rows(existing(settings.root, rows, "scenarios"), context.parse_yaml)
        if rows is not None:
            self.subject.scenarios = rows
        ask_model = functools.partial(context.ask, "model")
        self._runtime = runtime = ServerRuntime(self.subject, server, settings, context.parse_yaml, ask_model)
        starts = [settings.start, *map(settings.start_of, runtime.scenarios.values())]
        _touch({*(path for each in starts for path in each.files), *(server.command.code() if server.command else ())})
        try:
            runtime.open({} if settings.checks else context.arguments)
            if context.arguments and not settings.checks and runtime.hud is None:
                raise InputError("An MCP server takes no --arg.", "Put its options in the command.")
        except (ServerLost, Rejected) as failure:
            server.stop()
            raise RunError(f"The server did not list its tools. {failure}", "See its log.") from None
        except Interruption:
            hint = "Check that it speaks MCP. If it is only slow to start, raise --timeout."
            raise RunError("The server, or its set-up, did not answer in time.", hint) from None
        self._described = self._shown = tuple(runtime.offered.values())
        runtime.rules.check_declarations(runtime.offered)
        self.operations = runtime.rules.operations
        self._terms = (runtime.hud.spec,) if runtime.hud and runtime.grades_itself else ()
        missing = {"trace", "debug"} if not settings.checks else set()
        if not (server.command or settings.state or settings.checks):
            missing |= {"state", "operate"}
        self.abilities = tuple(ability for ability in self.abilities if ability not in missing)

    def describe(self) -> Description:
        described, client, hud = super().describe(), self._server.connection.client, self._runtime.hud
        info = client.server_info
        own = inspect.cleandoc(type(self.subject).__doc__ or "") if self._settings.checks else ""
        endings = (each for each in described.end_conditions if self._settings.checks or "episode.end" not in each)
        return replace(
            described,
            name=info.name if info and info.name else described.name,
            framework="HUD" if hud else "MCP",
            framework_version=hud.version if hud else client.protocol_version,
            summary=own or client.instructions or "",
            tools=self._described,
            terms=described.terms or self._terms,
            end_conditions=tuple(endings),
            notes=tuple(self._notes()),
        )

    def _notes(self) -> Iterable[str]:
        runtime, command = self._runtime, self._server.command
        yield from self._server.warnings()
        if runtime.hud is not None:
            yield runtime.hud.note
            if runtime.checks:
                yield "Your checks grade the episode, in place of the server's own grader."
        elif not runtime.checks:
            yield f"MCP has no reward, so episodes are ungraded. To grade them, name `checks` in {_TABLE}."
        if not self._settings.state:
            shown = "State shows the files in the server's folder, but not its memory"
            shown = shown if command else "The server's state is hidden"
            yield f"{shown}. To see more, name tools, commands or files under `state` in {_TABLE}."
        if command is None:
            yield (
                "A reset opens a new session, and what the server keeps beyond a session stays. "
                f"To undo that, add `setup` calls to {_TABLE}."
            )
        if hidden := [name for name in runtime.listed if name not in runtime.offered]:
            yield f"Hidden from the agent: {', '.join(hidden)}."

    def reset(self, scenario: str | None, seed: int) -> Step:
        self._shown = self._described
        return self._played(lambda: super(McpHost, self).reset(scenario, seed))

    def step(self, action: Action) -> Step:
        return self._played(lambda: super(McpHost, self).step(action))

    def operate(self, name: str, arguments: dict[str, Any]) -> Step:
        return self._played(lambda: super(McpHost, self).operate(name, arguments))

    def _played(self, move: Callable[[], Step]) -> Step:
        try:
            return move()
        except ServerLost as lost:
            return Step(error=StepError("crash", str(lost)))
        except Interruption as interruption:
            error = describe_failure(interruption)
            in_own_code = error.source is not None and is_user_code(error.source.file)
            return Step(error=error if in_own_code else StepError(error.kind, "Stopped while waiting for the server."))

    def _changed_tools(self) -> tuple[Tool, ...] | None:
        allowed = (tool for name, tool in self._runtime.offered.items() if self._runtime.rules.allows(name))
        before, self._shown = self._shown, tuple(allowed)
        return None if self._shown == before else self._shown

    def attributes(self) -> dict[str, Any]:
        found = super().attributes()
        return {name: value for name, value in found.items() if name != "scenario" or self._runtime.scenarios}

    def holder_of(self, name: str) -> Any:
        if name in self._settings.state:
            hint = "Change a file under /@files instead, or call a tool."
            raise InputError(f"'{name}' is only a reading, so changing it would not reach the server.", hint)
        return self.subject

    def modules(self) -> list[ModuleType]:
        return super().modules() if self._settings.checks else []


def _environment(settings: Settings, arguments: dict[str, Any]) -> Environment:
    kind = _class_named(settings.checks, settings.root) if settings.checks else McpServer
    check_arguments(kind, arguments)
    for name in settings.state:
        if hasattr(kind, name) or name in ("call_tool", *Environment.__annotations__):
            raise mistake(f"state.{name} would replace {kind.__name__}.{name}.", "Give one of them another name.")
    environment = kind(**arguments)
    if settings.max_steps is not None:
        environment.max_steps = settings.max_steps
    return environment


def _class_named(checks: str, root: Path) -> type[Environment]:
    file, _, name = checks.partition(":")
    if not file.endswith(".py"):
        raise mistake(f"'checks' must name a Python file, not '{checks}'.", "Write checks.py or checks.py:Name.")
    module = import_file(str(existing(root, file, "checks")))
    classes = {key: value for key, value in vars(module).items() if SdkHost.recognises(value, named=False)}
    if name and name not in classes:
        raise mistake(f"{file} has no subclass of Environment named '{name}'.", suggest(name, classes))
    own = {key: value for key, value in classes.items() if value.__module__ == module.__name__} or classes
    leaves = [key for key, value in own.items() if not any(value in other.__mro__[1:] for other in own.values())]
    if not name and not leaves:
        raise mistake(f"{file} holds no subclass of workbench.Environment.", "Write one, with @check methods.")
    if not name and len(leaves) > 1:
        raise mistake(f"{file} holds several classes: {', '.join(leaves)}.", f"Name one, as in {file}:{leaves[0]}")
    found: type[Environment] = classes[name or leaves[0]]
    return found


def _touch(paths: Iterable[Path]) -> None:
    """Files opened while loading count in the fingerprint and are watched. Only the server would open these."""
    for path in paths:
        inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        for file in filter(os.path.isfile, (str(path), *inside)):
            with contextlib.suppress(OSError), open(file, "rb"):
                pass
