"""MCP, on stdio or streamable HTTP."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import mcp_types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from workbench.model.errors import InputError, WorkbenchError
from workbench.model.text import encodable
from workbench.model.version import VERSION
from workbench.serve import surface
from workbench.serve.lobby import Lobby
from workbench.serve.table import Table
from workbench.serve.web import Lifetime, client_name

T = TypeVar("T")

_INSTRUCTIONS = "Call get_task to see your task, work on it with the other tools, and call finish when you are done."

Seating = Callable[[Table, Request], str]
"""Readies a table for a request, and gives the role that it is made in."""


def mcp_server(lobby: Lobby, shared: Seating | None = None) -> Server[Any]:
    """With `shared`, all sessions play one world. Otherwise each has its own, where the revision has sessions."""

    async def at_table(context: Any, work: Callable[[Table, str], Awaitable[T]]) -> T:
        request = context.request if isinstance(context.request, Request) else None
        session = "" if shared or request is None else request.headers.get("mcp-session-id", "")

        async def seated(table: Table) -> T:
            role = "" if request is None else await table.blocking(lambda: (shared or _choose)(table, request))
            await table.begun()
            return await work(table, role)

        try:
            return await lobby.in_turn(
                "" if request is None else client_name(request, session and f"session {session}"), seated
            )
        except WorkbenchError as error:
            lobby.complain(error)
            raise MCPError(mcp_types.INTERNAL_ERROR, surface.told(error)) from None

    async def list_tools(context: Any, _: object) -> mcp_types.ListToolsResult:
        tools = await at_table(context, lambda table, role: table.blocking(lambda: surface.offered(table, role)))
        listed = [mcp_types.Tool(name=t.name, description=t.description, input_schema=t.input_schema) for t in tools]
        return mcp_types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, params: mcp_types.CallToolRequestParams) -> mcp_types.CallToolResult:
        async def call(table: Table, role: str) -> tuple[surface.Result, bool]:
            before = surface.current_tools(table.recording)
            result = await surface.call(table, params.name, params.arguments or {}, role, may_reset=not shared)
            return result, surface.current_tools(table.recording) != before

        result, tools_changed = await at_table(context, call)
        if tools_changed:
            await context.session.send_tool_list_changed()
        return mcp_types.CallToolResult.model_validate(_sendable(result.to_mcp()))

    async def list_prompts(context: Any, _: object) -> mcp_types.ListPromptsResult:
        return mcp_types.ListPromptsResult(prompts=[mcp_types.Prompt(name="task", description="The episode's task.")])

    async def get_prompt(context: Any, params: mcp_types.GetPromptRequestParams) -> mcp_types.GetPromptResult:
        if params.name != "task":
            raise MCPError(mcp_types.INVALID_PARAMS, "The only prompt is 'task'.")
        task = await at_table(context, lambda table, _: table.blocking(lambda: surface.task(table, not shared)))
        text = _sendable(task.text)
        message = mcp_types.PromptMessage(role="user", content=mcp_types.TextContent(type="text", text=text))
        return mcp_types.GetPromptResult(messages=[message])

    return Server(
        lobby.bench.resolved.name,
        version=VERSION,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )


def _choose(table: Table, request: Request) -> str:
    """Seating by the address's scenario and seed, in no particular role."""
    scenario, seed = (request.query_params.get(name) for name in ("scenario", "seed"))
    if seed is not None and not (seed.isdecimal() and len(seed) < 100):
        raise InputError("The seed must be a whole number, 0 or above.")
    table.choose(
        table.client.scenario if scenario is None else scenario, table.client.seed if seed is None else int(seed)
    )
    return ""


def _sendable(value: Any) -> Any:
    """The SDK writes UTF-8, which has no lone surrogates."""
    if isinstance(value, dict):
        return {key: _sendable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_sendable, value))
    return encodable(value) if isinstance(value, str) else value


def mcp_route(lobby: Lobby, shared: Seating | None = None) -> tuple[Route, Lifetime]:
    """Host, Origin and tokens are the guard's business."""
    manager = StreamableHTTPSessionManager(
        mcp_server(lobby, shared),
        json_response=True,
        max_request_body_size=lobby.limits.request_bytes,
        session_idle_timeout=lobby.limits.idle_seconds,
    )
    return Route("/mcp", _Endpoint(lobby, manager)), manager.run


class _Endpoint:
    def __init__(self, lobby: Lobby, manager: StreamableHTTPSessionManager) -> None:
        self._lobby, self._app = lobby, StreamableHTTPASGIApp(manager)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] == "DELETE" and (session := Request(scope).headers.get("mcp-session-id")):
            await self._lobby.leave(f"session {session}")
        await self._app(scope, receive, send)


async def serve_on_stdio(lobby: Lobby) -> None:
    server = mcp_server(lobby)
    async with lobby.open(), stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
