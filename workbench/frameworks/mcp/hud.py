"""Servers of HUD 0.4 and 0.5, which set up and grade through MCP itself."""

from __future__ import annotations

import contextlib
import json
import math
from abc import ABC, abstractmethod
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, ClassVar

import mcp_types

from workbench.frameworks.mcp.connection import Rejected, Reply, ServerLost, parsed
from workbench.frameworks.mcp.server import Server
from workbench.model.description import Source, TermSpec, Tool
from workbench.model.errors import InputError, RunError, suggest
from workbench.model.schema import choices
from workbench.model.step import Step, StepError, Term
from workbench.model.text import clip
from workbench.sdk.scenarios import field_of
from workbench.worker.host import observed

_REWARD_KEYS = ("reward", "grade", "score")


class OlderHud(ABC):
    version: ClassVar[str]
    note: ClassVar[str]
    reward_on_failure: ClassVar[float | None]
    """What HUD's own runner reports when the grader raises."""
    spec: TermSpec

    def __init__(self, server: Server, arguments: dict[str, Any]) -> None:
        self._server, self._arguments = server, arguments

    @abstractmethod
    def scenarios(self) -> dict[str, Any]:
        """The rows to offer where environment.toml gives none."""

    @abstractmethod
    def begin(self, row: Any) -> Any:
        """Set the scenario up, and return what the server has to tell the agent."""

    @abstractmethod
    def first_observation(self, prompt: Any, opening: Any) -> Any: ...

    @abstractmethod
    def hides(self, tool: str) -> bool: ...

    @abstractmethod
    def _grade(self, answer: str) -> dict[str, Any]:
        """HUD's evaluation result. Raises Rejected if the grader failed."""

    def graded(self, step: Step, answer: str) -> Step:
        whole = Term(self.spec.name, None, source=self.spec.source)
        try:
            result = self._grade(answer)
            if not _is_number(reward := result.get("reward", 0.0)):
                raise Rejected(f"The reward is {reward!r:.60}, not a finite number.")
        except (Rejected, ServerLost) as failure:
            return _failed(step, whole, str(failure), self.reward_on_failure)
        step, reason = replace(step, info=observed(result)), str(result.get("content") or "")
        if result.get("isError"):
            return _failed(step, whole, reason or "The grader reported an error.", float(reward))
        whole = replace(whole, score=float(reward), contribution=float(reward), reason=reason)
        return replace(step, reward=float(reward), terms=_with_subscores(whole, result.get("subscores")))


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and math.isfinite(value)


def _failed(step: Step, term: Term, message: str, reward: float | None) -> Step:
    error = StepError("grader", clip(message, 2000), source=term.source)
    term = replace(term, status="error", reason=error.message, error=error, contribution=reward)
    return replace(step, reward=reward, terms=(term,), error=error)


def _with_subscores(whole: Term, subscores: Any) -> tuple[Term, ...]:
    """HUD pays the reward whatever its subscores say, so they only contribute where they add up to it."""
    parts = [
        Term(str(each.get("name")), float(each["value"]), float(each.get("weight", 1.0)), source=whole.source)
        for each in (subscores if isinstance(subscores, list) else ())
        if isinstance(each, dict) and _is_number(each.get("value")) and _is_number(each.get("weight", 1.0))
    ]
    shares = [(part.score or 0.0) * part.weight for part in parts]
    if not parts or not math.isclose(math.fsum(shares), whole.score or 0.0, abs_tol=1e-9):
        return (whole, *parts)
    parts = [replace(part, contribution=share) for part, share in zip(parts, shares, strict=True)]
    return (replace(whole, contribution=None), *parts)


class Hud04(OlderHud):
    """Ordinary tools set up and grade. A row is one of HUD's tasks, which says how to call them."""

    version = "0.4"
    note = (
        "This is a HUD 0.4 server: `setup` and `evaluate` are hidden from the agent. To choose how they are called, "
        "name your HUD tasks file as `scenarios` in environment.toml's [mcp] table."
    )
    reward_on_failure = 0.0
    spec = TermSpec("evaluate", description="The task's evaluate_tool, run in the server.")

    def __init__(self, server: Server, arguments: dict[str, Any], tools: dict[str, Tool]) -> None:
        super().__init__(server, arguments)
        self._tools = tools
        self._agent: dict[str, Any] = {}
        self._setup: list[tuple[str, dict[str, Any]]] = []
        self._evaluate: list[tuple[str, dict[str, Any]]] = []

    def _functions(self, tool: str) -> list[str]:
        """What a hub dispatches to. An ordinary tool has none."""
        described = self._tools[tool]
        is_hub = {"name", "arguments"} <= described.parameters.keys()
        return list(choices(described.parameters["name"], described.input_schema)) if is_hub else []

    def scenarios(self) -> dict[str, Any]:
        return {
            name: {"evaluate_tool": {"name": "evaluate", "arguments": {"name": name, "arguments": self._arguments}}}
            for name in self._functions("evaluate")
        }

    def begin(self, row: Any) -> Any:
        self._agent = parsed(field_of(row, "agent_config")) or {}
        self._setup = _calls(row, "setup_tool")
        self._evaluate = _calls(row, "evaluate_tool") or [("evaluate", self._arguments)]
        if not self._setup and field_of(row, "prompt") is None:  # Not a task, so nobody has said how to set up.
            if len(functions := self._functions("setup")) == 1:
                self._setup = [("setup", {"name": functions[0], "arguments": {}})]
            elif not self._tools["setup"].input_schema.get("required"):
                self._setup = [("setup", {})]
            else:
                print("`setup` was not called, since no task says with what.")
        replies = [self._server.connection.call(*call) for call in self._setup]
        if failed := next((reply for reply in replies if reply.failed), None):
            hint = "Give the scenario a `setup_tool` that fits, under `scenarios` in environment.toml's [mcp] table."
            raise RunError(f"The set-up tool failed: {failed.text}", hint)
        return replies[0].content if replies and self._agent.get("append_setup_output", True) else None

    def first_observation(self, prompt: Any, opening: Any) -> Any:
        if prompt is None or opening is None:
            return opening if prompt is None else prompt
        return [prompt, *(opening if isinstance(opening, list) else [opening])]

    def hides(self, tool: str) -> bool:
        def among(patterns: Any) -> bool:
            return any(fnmatchcase(tool, pattern) for pattern in patterns)

        own = ("setup", "evaluate", self._agent.get("response_tool_name"))
        allowed = self._agent.get("allowed_tools")
        barred = among(self._agent.get("disallowed_tools") or ()) or (allowed is not None and not among(allowed))
        return tool in own or barred or any(tool == name for name, _ in self._evaluate)

    def _grade(self, answer: str) -> dict[str, Any]:
        if answer and (tool := self._agent.get("response_tool_name")):
            self._server.connection.call(tool, {"response": answer})
        replies = [self._server.connection.call(*call) for call in self._evaluate]
        if failed := next((reply for reply in replies if reply.failed), None):
            raise Rejected(failed.text)
        return _result_in(replies[0])


def _calls(row: Any, key: str) -> list[tuple[str, dict[str, Any]]]:
    given = parsed(field_of(row, key)) or []
    calls = given if isinstance(given, list) else [given]
    if not all(isinstance(call, dict) and isinstance(call.get("name"), str) for call in calls):
        raise InputError(f"A scenario's {key} cannot be {given!r:.60}.", "Write { name = TOOL, arguments = {…} }")
    return [(call["name"], call.get("arguments") or {}) for call in calls]


def _result_in(reply: Reply) -> dict[str, Any]:
    """The reward, looked for in the order that HUD's runner does."""
    structured = reply.structured if isinstance(reply.structured, dict) else {}
    for key in _REWARD_KEYS:
        if key in structured:
            return {**structured, "reward": structured[key]}
    scores, weights = structured.get("subscores"), structured.get("weights")
    if isinstance(scores, dict) and isinstance(weights, dict):
        with contextlib.suppress(TypeError, ValueError):
            named = [name for name in scores if name in weights]
            parts = [{"name": name, "value": float(scores[name]), "weight": float(weights[name])} for name in named]
            return {"reward": sum(float(scores[name]) * float(weights[name]) for name in named), "subscores": parts}
    for block in reply.blocks:
        if isinstance(data := parsed(block.get("text")), dict):
            for key in data:
                if key in _REWARD_KEYS:
                    return {**data, "reward": data[key]}
    raise Rejected(f"The grader's reply holds no reward: {reply.text:.200}")


class Hud05(OlderHud):
    """A scenario is a prompt that sets it up and a resource of the same name that grades it."""

    version = "0.5"
    note = (
        "This is a HUD 0.5 server. A scenario's arguments come from --arg, or from rows with `scenario` and `args` "
        "under `scenarios` in environment.toml's [mcp] table. Its grader runs in the server, so it cannot be traced."
    )
    reward_on_failure = None

    def __init__(self, server: Server, arguments: dict[str, Any], prompts: list[mcp_types.Prompt]) -> None:
        super().__init__(server, arguments)
        self._prompts = {prompt.name.partition(":")[2]: prompt for prompt in prompts}
        self._prompt = prompts[0]
        source = self._source() if len(prompts) == 1 else None
        self.spec = TermSpec("reward", description="What the scenario yields after the answer.", source=source)

    def scenarios(self) -> dict[str, Any]:
        return {
            name: {"scenario": name, "prompt": (prompt.description or "").removeprefix("[Setup] ")}
            for name, prompt in self._prompts.items()
        }

    def begin(self, row: Any) -> Any:
        sole = next(iter(self._prompts)) if len(self._prompts) == 1 else None
        name = str(field_of(row, "scenario") or sole or field_of(row, "id")).rpartition(":")[2]
        if name not in self._prompts:
            raise InputError(f"The server has no scenario '{name}'.", suggest(name, self._prompts))
        prompt = self._prompt = self._prompts[name]
        self.spec = replace(self.spec, source=self._source())
        given = {**(parsed(field_of(row, "args")) or {}), **self._arguments}
        required = {argument.name: argument.required for argument in prompt.arguments or ()}
        for key in {**given, **required}:
            if key not in required:
                raise InputError(f"The scenario {name} takes no argument '{key}'.", suggest(key, required))
            if required[key] and key not in given:
                raise InputError(f"The scenario {name} needs the argument '{key}'.", f"Add --arg {key}=VALUE.")
        texts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
        try:
            result = self._server.connection.request(lambda client: client.get_prompt(prompt.name, texts))
        except Rejected as rejected:
            raise RunError(f"The scenario {name} failed to start: {rejected}", "See the server's log.") from None
        return Reply([each.content.model_dump(by_alias=True, exclude_none=True) for each in result.messages]).content

    def first_observation(self, prompt: Any, opening: Any) -> Any:
        return opening

    def hides(self, tool: str) -> bool:
        return tool.startswith("_")

    def _grade(self, answer: str) -> dict[str, Any]:
        name, connection = self._prompt.name, self._server.connection
        # HUD's agents submit nothing when they have said nothing, and the scenario then gets None.
        if answer and (submitted := connection.call("_hud_submit", {"scenario": name, "answer": answer})).failed:
            raise Rejected(submitted.text)
        try:
            contents = connection.request(lambda client: client.read_resource(name)).contents
        except Rejected as rejected:
            raise Rejected(f"The grader raised. HUD 0.5 keeps the cause to itself, and says: {rejected}") from None
        if not isinstance(result := parsed(getattr(contents[0], "text", None) if contents else None), dict):
            raise Rejected("The grade is not a JSON object.")
        return result

    def _source(self) -> Source | None:
        """The server sends the scenario's code but not its place, so look for it in the server's files."""
        code, command = (self._prompt.meta or {}).get("code"), self._server.command
        for path in command.code() if command and isinstance(code, str) else ():
            before, found, _ = path.read_text("utf-8", "replace").partition(str(code))
            if found:
                function = found.partition("def ")[2].partition("(")[0]
                return Source(str(path), before.count("\n") + 1, function)
        return None


def recognise(server: Server, tools: dict[str, Tool], arguments: dict[str, Any]) -> OlderHud | None:
    prompts = server.connection.prompts()
    if scenarios := [each for each in prompts if ":" in each.name and (each.description or "").startswith("[Setup]")]:
        return Hud05(server, arguments, scenarios)
    return Hud04(server, arguments, tools) if {"setup", "evaluate"} <= tools.keys() else None
