"""The SDK's runtime, with a server's tools in place of methods."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

import mcp_types

from workbench.frameworks.mcp.connection import Rejected, Reply, parsed
from workbench.frameworks.mcp.hud import OlderHud, recognise
from workbench.frameworks.mcp.server import Server, Unreadable
from workbench.frameworks.mcp.settings import Settings, Start, mistake
from workbench.model.action import Call
from workbench.model.description import Tool
from workbench.model.errors import RunError, suggest
from workbench.model.step import ErrorKind, Step, StepError
from workbench.model.text import clip
from workbench.model.values import tag_numbers, untag
from workbench.sdk import Environment
from workbench.sdk.environment import ToolCall
from workbench.sdk.judge import AskModel
from workbench.sdk.rows import YamlParser
from workbench.sdk.runtime import Runtime
from workbench.sdk.tools import InvalidCall


class ServerRuntime(Runtime):
    """The class's own `@tool` methods, if it has any, are offered beside the server's."""

    def __init__(
        self, environment: Environment, server: Server, settings: Settings, parse_yaml: YamlParser, ask_model: AskModel
    ) -> None:
        super().__init__(environment, server.folder, parse_yaml, ask_model=ask_model)
        self._server, self._settings = server, settings
        self._own_tools = {
            name: replace(described, input_schema=tag_numbers(described.input_schema))
            for name, described in ((name, tool.describe()) for name, tool in self.tools.items())
        }
        self._opening: Any = None
        self._structured: list[Any] = []
        self.hud: OlderHud | None = None
        self.listed: dict[str, Tool] = {}
        self.offered: dict[str, Tool] = {}

    def open(self, arguments: dict[str, Any]) -> None:
        """Learn what the server offers. Looking at a URL sets nothing up, since that may change the real thing."""
        first: Any = next(iter(self.scenarios.values()), {})
        self._server.start(self._settings.start_of(first) if self._server.command else Start())
        self.listed = self._server.connection.tools()
        self.hud = recognise(self._server, self.listed, arguments)
        if self.hud and not self.scenarios:
            self.scenarios = self.hud.scenarios()
        for name in self._settings.hide:
            if name not in self.listed and not set(name) & set("*?["):
                raise mistake(f"'hide' names '{name}', which the server does not list.", suggest(name, self.listed))
        self._offer()

    @property
    def grades_itself(self) -> bool:
        return self.hud is not None and not self.checks

    def _begin(self, scenario: str | None, seed: int) -> Step:
        step = super()._begin(scenario, seed)
        self._look()
        for name in self._settings.state:
            if isinstance(value := getattr(self.environment, name), Unreadable):
                raise RunError(f"state.{name}: {value.reason}", "Correct it in environment.toml's [mcp] table.")
        prompt = self._settings.prompt if step.observation is None else step.observation
        if self.hud is not None:
            prompt = self.hud.first_observation(prompt, self._opening)
        return replace(step, observation=self._server.connection.client.instructions if prompt is None else prompt)

    def close(self) -> None:
        try:
            super().close()
        finally:
            self._server.stop()

    def _prepare(self, row: Any) -> None:
        self._server.begin(self._settings.start_of(row))
        self._opening = self.hud and self.hud.begin(row)
        self._structured = []

    def _offer(self) -> None:
        def is_hidden(name: str) -> bool:
            by_hud = self.hud is not None and self.hud.hides(name)
            return by_hud or any(fnmatchcase(name, pattern) for pattern in self._settings.hide)

        self.offered = {name: tool for name, tool in self.listed.items() if not is_hidden(name)} | self._own_tools

    def _look(self) -> None:
        """Done after every turn, captured or not, so that a replay makes the same requests.

        The tools are listed each time, because many servers change them without a notification.
        """
        try:
            self.listed = self._server.connection.tools()
        except Rejected as rejected:
            print(f"The tools could not be listed again, so the last list stands. {rejected}")
        self._offer()
        for name, source in self._settings.state.items():
            setattr(self.environment, name, self._server.read(source))

    def _tool_names(self) -> Iterable[str]:
        return self.offered

    def _use_tool(self, call: Call, snapshot: Callable[[Any], Any]) -> tuple[Any, StepError | None]:
        if call.tool in self.tools or self._episode.ended:
            return super()._use_tool(call, snapshot)
        record = ToolCall(call.tool, untag(call.args), self._episode.step)
        try:
            if call.tool not in self.offered and self._episode.turn_calls:
                self._look()  # An earlier call of this turn may have added it.
            if call.tool not in self.offered:  # A hidden tool gets the same answer as one that does not exist.
                raise InvalidCall(f"There is no tool '{call.tool}'. {suggest(call.tool, self.offered)}")
            record = replace(record, args=_arguments(call))
        except InvalidCall as invalid:
            self._episode.calls.append(replace(record, refusal=str(invalid)))
            return snapshot(str(invalid)), StepError("invalid", str(invalid))
        reply = self._server.connection.call(call.tool, record.args)
        if not reply.failed:
            self._episode.calls.append(replace(record, result=reply.data))
            if reply.structured is not None and _adds_to_the_text(reply):
                self._structured.append(snapshot(reply.structured))
            return snapshot(reply.content), None
        message = reply.text or f"{call.tool} failed."
        self._episode.calls.append(replace(record, refusal=message))
        return snapshot(reply.content), StepError(
            _kind(reply, self.offered[call.tool], record.args), clip(message, 2000)
        )

    def _scored(self, step: Step, turn: bool) -> Step:
        structured, self._structured = self._structured, []
        if structured:
            step = replace(step, info={"structuredContent": structured[0] if len(structured) == 1 else structured})
        if turn:
            self._look()
        step = super()._scored(step, turn)
        if self.hud is not None and self.grades_itself and step.ended:
            return self.hud.graded(step, self._episode.reply)
        return step


def _arguments(call: Call) -> dict[str, Any]:
    """Only what cannot be sent is stopped here. Whether the arguments fit is the server's to say."""
    try:
        arguments = untag(call.args) if call.raw is None else json.loads(call.raw)
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise InvalidCall(f"The arguments of {call.tool} are not JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise InvalidCall(f"The arguments of {call.tool} must be a JSON object.")
    return arguments


def _kind(reply: Reply, tool: Tool, arguments: dict[str, Any]) -> ErrorKind:
    """MCP marks every failure alike, and servers differ in how they word a bad argument."""
    missing = any(name not in arguments for name in tool.input_schema.get("required", ()))
    worded = any(words in reply.text.casefold() for words in ("validation error", "invalid arguments"))
    return "invalid" if missing or worded or reply.code == mcp_types.INVALID_PARAMS else "refusal"


def _adds_to_the_text(reply: Reply) -> bool:
    content, data = reply.content, reply.data
    return data not in (content, parsed(content)) and json.dumps(data) != content
