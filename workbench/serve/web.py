"""What the HTTP protocols share: JSON in and out, a client's name, and the server itself."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route
from starlette.websockets import WebSocket, WebSocketDisconnect

from workbench.model.errors import InputError, WorkbenchError
from workbench.model.json_text import json_or
from workbench.model.values import dumps
from workbench.serve.agent_view import message_for_client
from workbench.serve.client_pool import ClientPool, Full
from workbench.serve.guard import Access, Guard
from workbench.store.connection import StoreError

NAME_IT = "Give each client a name of its own: add ?episode=NAME to the URL, or send the header Workbench-Episode."

Handler = Callable[[Request, dict[str, Any]], Awaitable[Any]]
Lifetime = Callable[[], contextlib.AbstractAsyncContextManager[Any]]


class Refused(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def client_name(connection: HTTPConnection, otherwise: str = "") -> str:
    """The name that the client gives its episode, as a key of the client pool."""
    named = connection.headers.get("workbench-episode") or connection.query_params.get("episode")
    return f"named {named}" if named else otherwise


def parse_object(text: str | bytes) -> dict[str, Any]:
    if not isinstance(value := json_or(text or "{}"), dict):
        raise InputError("The message is not a JSON object.")
    return value


def object_in(fields: dict[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(value := fields.get(name) or {}, dict):
        raise InputError(f"'{name}' must be a JSON object.")
    return value


def rpc_reply(request: dict[str, Any]) -> dict[str, Any]:
    """A JSON-RPC reply, without its result or error."""
    return {"jsonrpc": "2.0", "id": request.get("id") if isinstance(request.get("id"), (int, str)) else None}


def route(client_pool: ClientPool, verb: str, path: str, handler: Handler, parses: bool = True) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return respond(await handler(request, parse_object(await request.body()) if parses else {}))
        except Refused as refused:
            return respond({"error": str(refused)}, refused.status)
        except WorkbenchError as error:
            client_pool.log_error(error)
            status = 503 if isinstance(error, (Full, StoreError)) else 400 if error.exit_code == 2 else 500
            return respond({"error": message_for_client(error)}, status)

    return Route(path, endpoint, methods=[verb])


def respond(value: Any, status: int = 200) -> Response:
    return value if isinstance(value, Response) else Response(dumps(value), status, media_type="application/json")


async def converse(
    socket: WebSocket, reply_to: Callable[[str | bytes], Awaitable[str | None]], idle_seconds: float
) -> None:
    """Answer each message until a reply is None. Raises TimeoutError if the client is silent for too long."""
    while True:
        async with asyncio.timeout(idle_seconds):
            frame = await socket.receive()
        if frame["type"] == "websocket.disconnect":
            raise WebSocketDisconnect
        if (reply := await reply_to(frame.get("text") or frame.get("bytes") or "")) is None:
            return
        await socket.send_text(reply)


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=1024
        )
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port}: {error.strerror}.", "Use another --port, or 0 for any."
        ) from None


def server_for(
    client_pool: ClientPool, access: Access, routes: Sequence[BaseRoute], *lifetimes: Lifetime
) -> uvicorn.Server:
    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            for lifetime in (client_pool.open, *lifetimes):
                await stack.enter_async_context(lifetime())
            yield

    largest = client_pool.limits.request_bytes
    config = uvicorn.Config(
        Guard(Starlette(routes=routes, lifespan=lifespan), access, largest),
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        ws_max_size=largest,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)
