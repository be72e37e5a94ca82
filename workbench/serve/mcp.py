"""MCP, on stdio or streamable HTTP."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import mcp_types
from mcp.server import NotificationOptions, Server
from mcp.server.models import InitializationOptions
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from workbench.model.errors import InputError, WorkbenchError
from workbench.model.text import encodable
from workbench.model.values import map_text
from workbench.model.version import VERSION
from workbench.serve import agent_view
from workbench.serve.client_pool import ClientPool
from workbench.serve.client_session import ClientSession
from workbench.serve.web import NAME_IT, Lifetime, client_name, parse_object, respond, rpc_reply

T = TypeVar("T")

_INSTRUCTIONS = "Call get_task to see your task, work on it with the other tools, and call finish when you are done."

Prepare = Callable[[ClientSession, Request], str]
"""Prepares a client's session for a request, and returns the request's role."""


class _Server(Server[Any]):
    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        """Declares `listChanged`. The SDK's HTTP transport has no other way to pass options."""
        return super().create_initialization_options(NotificationOptions(tools_changed=True))


def mcp_server(client_pool: ClientPool, shared: Prepare | None = None) -> Server[Any]:
    """With `shared`, all sessions play one world. Otherwise each session, or each name, has its own."""

    async def in_session(context: Any, work: Callable[[ClientSession, str], Awaitable[T]]) -> T:
        request = context.request if isinstance(context.request, Request) else None
        mcp_id = "" if shared or request is None else request.headers.get("mcp-session-id", "")

        async def prepared(session: ClientSession) -> T:
            role = "" if request is None else await session.blocking(lambda: (shared or _choose)(session, request))
            await session.begun()
            return await work(session, role)

        try:
            return await client_pool.in_turn(
                "" if request is None else client_name(request, mcp_id and f"session {mcp_id}"), prepared
            )
        except WorkbenchError as error:
            client_pool.log_error(error)
            raise MCPError(mcp_types.INTERNAL_ERROR, agent_view.message_for_client(error)) from None

    async def list_tools(context: Any, _: object) -> mcp_types.ListToolsResult:
        tools = await in_session(
            context, lambda session, role: session.blocking(lambda: agent_view.offered(session, role))
        )
        listed = [mcp_types.Tool(name=t.name, description=t.description, input_schema=t.input_schema) for t in tools]
        return mcp_types.ListToolsResult(tools=listed)

    async def call_tool(context: Any, params: mcp_types.CallToolRequestParams) -> mcp_types.CallToolResult:
        async def call(session: ClientSession, role: str) -> tuple[agent_view.Result, bool]:
            before = agent_view.current_tools(session.recording)
            result = await agent_view.call(session, params.name, params.arguments or {}, role, may_reset=not shared)
            return result, agent_view.current_tools(session.recording) != before

        result, tools_changed = await in_session(context, call)
        if tools_changed and context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:  # Later ones need a listener.
            await context.session.send_tool_list_changed()
        return mcp_types.CallToolResult.model_validate(_sendable(result.to_mcp()))

    async def list_prompts(context: Any, _: object) -> mcp_types.ListPromptsResult:
        return mcp_types.ListPromptsResult(prompts=[mcp_types.Prompt(name="task", description="The episode's task.")])

    async def get_prompt(context: Any, params: mcp_types.GetPromptRequestParams) -> mcp_types.GetPromptResult:
        if params.name != "task":
            raise MCPError(mcp_types.INVALID_PARAMS, "The only prompt is 'task'.")
        task = await in_session(
            context, lambda session, _: session.blocking(lambda: agent_view.task(session, not shared))
        )
        text = _sendable(task.text)
        message = mcp_types.PromptMessage(role="user", content=mcp_types.TextContent(type="text", text=text))
        return mcp_types.GetPromptResult(messages=[message])

    return _Server(
        client_pool.opened.resolved.name,
        version=VERSION,
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
    )


def _choose(session: ClientSession, request: Request) -> str:
    """Takes the scenario and seed from the request's URL. The request has no role."""
    scenario, seed = (request.query_params.get(name) for name in ("scenario", "seed"))
    if seed is not None and not (seed.isdecimal() and len(seed) < 100):
        raise InputError("The seed must be a whole number, 0 or above.")
    session.choose(
        session.client.scenario if scenario is None else scenario, session.client.seed if seed is None else int(seed)
    )
    return ""


def _sendable(value: Any) -> Any:
    """The SDK writes UTF-8, which has no lone surrogates."""
    return map_text(value, encodable)


def mcp_route(client_pool: ClientPool, shared: Prepare | None = None) -> tuple[Route, Lifetime]:
    """`guard.py` checks Host, Origin and tokens."""
    manager = StreamableHTTPSessionManager(
        mcp_server(client_pool, shared),
        json_response=True,
        max_request_body_size=client_pool.limits.request_bytes,
        session_idle_timeout=client_pool.limits.idle_seconds,
    )
    return Route("/mcp", _Endpoint(client_pool, manager, separates=shared is None)), manager.run


class _Endpoint:
    def __init__(self, client_pool: ClientPool, manager: StreamableHTTPSessionManager, separates: bool) -> None:
        self._client_pool, self._app, self._separates = client_pool, StreamableHTTPASGIApp(manager), separates

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        revision = request.headers.get("mcp-protocol-version")
        if self._separates and revision not in (None, *HANDSHAKE_PROTOCOL_VERSIONS) and not client_name(request):
            refusal = await _needs_session(request, revision)
            await refusal(scope, receive, send)
            return
        if request.method == "DELETE" and (session := request.headers.get("mcp-session-id")):
            await self._client_pool.leave(f"session {session}")
        await self._app(scope, receive, send)


async def _needs_session(request: Request, revision: str | None) -> Response:
    """From its 2026 revision on, MCP has nothing that tells two clients apart.

    On this error, a client that negotiates goes back to a revision with sessions.
    """
    try:
        body = parse_object(await request.body())
    except InputError:
        body = {}
    error = {
        "code": mcp_types.UNSUPPORTED_PROTOCOL_VERSION,
        "message": f"This revision of MCP has no sessions, so its clients would share an episode. {NAME_IT}",
        "data": {"supported": list(HANDSHAKE_PROTOCOL_VERSIONS), "requested": revision},
    }
    return respond(rpc_reply(body) | {"error": error}, 400)


async def serve_on_stdio(client_pool: ClientPool) -> None:
    server = mcp_server(client_pool)
    async with client_pool.open(), stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())
