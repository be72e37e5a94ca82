"""A harness that does what verifiers' `null` harness does, without a process for each launch.

Model calls still pass through the interception server, so stops, interceptors and the trace are verifiers' own.
"""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp  # type: ignore[import-not-found, unused-ignore]
from verifiers.v1.clients import Client
from verifiers.v1.configs.harness import HarnessConfig
from verifiers.v1.dialects.chat import ChatDialect, message_to_wire
from verifiers.v1.harness import Harness
from verifiers.v1.harnesses.utils.compaction import bound_tool_message
from verifiers.v1.harnesses.utils.mcp import call_mcp, connect_mcp
from verifiers.v1.runtimes import ProgramResult

from workbench.frameworks.verifiers import v1_stage, v1_tools
from workbench.model.action import Action
from workbench.model.errors import suggest
from workbench.model.messages import Message, assistant_message
from workbench.model.step import StepError
from workbench.worker.model_calls import guard

Handlers = dict[str, Callable[[dict[str, Any]], Awaitable[Any]]]


class PersonClient(Client):
    """What the interception server relays to, whatever model and address a role was given."""

    def __init__(self, config: Any) -> None: ...

    async def get_response(self, dialect: Any, body: Message, sampling: Any, session_id: str, **more: Any) -> Any:
        stage = v1_stage.current()
        message = await stage.respond(stage.runs[session_id], body)
        return _response(dialect, message, body["model"])


def warm() -> None:
    """The OpenAI SDK builds its models on first use."""
    _response(ChatDialect(), assistant_message(Action.call("sample", {}), 0), "sample")


def _response(dialect: Any, message: Message, model: str) -> Any:
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    raw = {"id": "turn", "object": "chat.completion", "created": 0, "model": model, "choices": [choice]}
    response = dialect.parse_response(dialect.validate_response(raw))
    response.raw = raw
    return response


class _Stopped(Exception):
    """The interception server refused to go on. It knows why, and verifiers reports that."""


class SeatHarness(Harness[HarnessConfig]):
    APPENDS_SYSTEM_PROMPT = SUPPORTS_MCP = SUPPORTS_RESUME = SUPPORTS_TOOL_INTERCEPTION = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: Any,
        trace: Any,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: Any,
        tool_interception_url: str | None = None,
    ) -> Any:
        run = v1_stage.current().run_of(trace)
        messages = _opening(*self.resolve_prompt(data))
        async with contextlib.AsyncExitStack() as stack:
            tools, handlers = await _connect(trace, mcp_urls, stack)
            http = aiohttp.ClientSession(headers={"Authorization": f"Bearer {secret}"}, timeout=aiohttp.ClientTimeout())
            post = functools.partial(_post, await stack.enter_async_context(http))
            request = {"model": ctx.model, "messages": messages, **({"tools": tools} if tools else {})}
            try:
                while True:
                    reply = (await post(f"{endpoint}/chat/completions", request))["choices"][0]["message"]
                    messages.append({key: value for key, value in reply.items() if value is not None})
                    if not reply.get("tool_calls"):
                        return ProgramResult(0, "", "")
                    for call in reply["tool_calls"]:
                        denial = tool_interception_url and await _denial(post, tool_interception_url, call)
                        messages.append(bound_tool_message(denial or await _result(handlers, call)))
                        run.unseen.append(messages[-1].get("content"))
            except _Stopped as stopped:
                return ProgramResult(1, "", str(stopped))


def _opening(system: str | None, prompt: Any) -> list[Message]:
    messages = [{"role": "system", "content": system}] if system else []
    if isinstance(prompt, str):
        return [*messages, {"role": "user", "content": prompt}] if prompt else messages
    return [*messages, *map(message_to_wire, prompt or ())]


async def _post(http: Any, url: str, body: Message) -> Any:
    async with http.post(url, json=body) as response:
        if response.status >= 400:
            raise _Stopped(await response.text())
        return await response.json(content_type=None)


async def _connect(
    trace: Any, urls: dict[str, str], stack: contextlib.AsyncExitStack
) -> tuple[list[Message], Handlers]:
    tools: list[Message] = []
    handlers: Handlers = {}
    for prefix, url in urls.items():
        if server := v1_stage.current().servers.get(url.partition("?")[0]):
            for definition in await server.attach(trace):
                tools.append({"type": "function", "function": (full := v1_tools.qualified(prefix, definition))})
                handlers[full["name"]] = functools.partial(server.call, trace, definition["name"])
        else:
            guard.require(url)
            listed, dispatch, servers = await connect_mcp({"mcpServers": {prefix: {"url": url}}}, stack)
            tools += listed
            handlers |= {name: functools.partial(call_mcp, servers, dispatch, name) for name in dispatch}
    if len(handlers) < len(tools):
        raise ValueError("Two toolsets have a tool of the same name. Give one a TOOL_PREFIX.")
    return tools, handlers


async def _denial(post: Callable[..., Awaitable[Any]], url: str, call: Message) -> Any:
    """What the task's interceptors put in the call's place, if they forbid it."""
    arguments = call["function"]["arguments"]
    with contextlib.suppress(json.JSONDecodeError):
        arguments = json.loads(arguments or "{}")
    decision = await post(url, {"tool_call_id": call["id"], "name": call["function"]["name"], "arguments": arguments})
    if decision["action"] == "stop":
        raise _Stopped(decision["reason"])
    return decision["message"] if decision["action"] == "deny" else None


async def _result(handlers: Handlers, call: Message) -> Message:
    """A mistake gets the stock harness's words, since the agent and the rewards read them."""
    name, advice = call["function"]["name"], ""
    message = {"role": "tool", "tool_call_id": call["id"], "name": name}
    try:
        arguments = json.loads(call["function"]["arguments"] or "{}")
    except json.JSONDecodeError as error:
        mistake = f"invalid JSON in tool arguments ({error}); resend the call with valid JSON"
    else:
        if not isinstance(arguments, dict):
            mistake = f"tool arguments must be a JSON object, got {type(arguments).__name__}; resend as an object"
        elif name not in handlers:
            mistake, advice = f"unknown tool {name!r}", f"There is no tool '{name}'. {suggest(name, handlers)}"
        else:
            return {**message, "content": await handlers[name](arguments)}
    v1_stage.current().tool_errors.append(StepError("invalid", advice or mistake))
    return {**message, "content": f"error: {mistake}"}
