"""OpenEnv: an instance for each WebSocket, and its HTTP routes."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from functools import partial
from typing import Any

from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from workbench.model.errors import InputError, RunError, WorkbenchError
from workbench.model.values import dumps
from workbench.model.version import VERSION
from workbench.serve import agent_view
from workbench.serve.client_pool import ClientPool, Full
from workbench.serve.client_session import ClientSession
from workbench.serve.guard import Access
from workbench.serve.openenv_messages import Messages
from workbench.serve.web import (
    NAME_IT,
    Handler,
    Refused,
    client_name,
    converse,
    object_in,
    parse_object,
    respond,
    route,
    rpc_reply,
)
from workbench.store.connection import StoreError

_SPLIT = "train"
_LONGEST_PAGE = 10_000


class OpenEnvServer:
    def __init__(self, client_pool: ClientPool, access: Access) -> None:
        self._client_pool, self._access = client_pool, access
        self._description, self._name = client_pool.opened.description, client_pool.opened.resolved.name
        self._messages = Messages(self._description)
        self._cookie = f"workbench-{uuid.uuid4().hex[:8]}"  # Cookies do not tell a host's ports apart.
        self._unnamed_resets = 0
        self._is_claimed = False
        """Whether the unnamed episode's client has sent its cookie back, and so can be told from others."""

    def routes(self) -> list[BaseRoute]:
        summary = self._description.summary.partition("\n")[0]
        fixed: dict[str, Any] = {
            "/health": {"status": "healthy"},
            "/metadata": {"name": self._name, "description": summary, "version": self._description.fingerprint},
            "/schema": self._messages.schemas(),
            "/list_environments": [self._name],
            "/{name}/splits": [{"name": _SPLIT, "type": _SPLIT}] if self._description.scenarios else [],
        }
        handlers: dict[tuple[str, str], Handler] = {
            **{("GET", path): _constant(value) for path, value in fixed.items()},
            ("POST", "/reset"): lambda request, body: self._over_http(request, "reset", body),
            ("POST", "/step"): lambda request, body: self._over_http(request, "step", object_in(body, "action")),
            ("GET", "/state"): lambda request, body: self._over_http(request, "state", body),
            ("POST", "/mcp"): self._rpc_over_http,
            **{("POST", f"/{{name}}/{kind}"): self._tasks for kind in ("num_tasks", "task", "tasks", "task_range")},
        }
        paths = {path: {verb.lower(): {"responses": {"200": {"description": "JSON"}}}} for verb, path in handlers}
        about = {"openapi": "3.1.0", "info": {"title": f"env-workbench {VERSION}", "version": "1.0.0"}, "paths": paths}
        handlers["GET", "/openapi.json"] = _constant(about)
        return [
            WebSocketRoute("/ws", self._socket),
            *(route(self._client_pool, *key, each) for key, each in handlers.items()),
        ]

    async def _answer(
        self, connection: HTTPConnection, kind: object, data: dict[str, Any], session: ClientSession
    ) -> tuple[str, Any]:
        if kind == "step":
            return "observation", await self._messages.step(session, data)
        if kind == "reset":
            return "observation", await session.blocking(lambda: self._reset(session, data))
        if kind == "state":
            return "state", await session.blocking(lambda: self._state(session, connection))
        if kind == "mcp":
            return "mcp", await _rpc(session, data)
        return "error", {"message": "A message's type is reset, step, state, mcp or close.", "code": "UNKNOWN_TYPE"}

    def _reset(self, session: ClientSession, data: dict[str, Any]) -> dict[str, Any]:
        seed = data.get("seed")
        first = session.reset(self._scenario(data), self._client_pool.fresh_seed() if seed is None else seed)
        return self._messages.first(agent_view.result_of(session.recording, first))

    def _state(self, session: ClientSession, connection: HTTPConnection) -> dict[str, Any]:
        recording = session.recording
        last = len(recording.steps) - 1
        hidden = {"state": recording.state_at(last)} if self._access.sees_state(connection.headers) else {}
        return {"episode_id": recording.session.id, "step_count": last, **hidden}

    def _scenario(self, data: dict[str, Any]) -> Any:
        if (index := data.get("index")) is None:
            return data.get("scenario", self._client_pool.scenario)
        if type(index) is not int or index < 0 or not (page := self._client_pool.opened.scenarios("", index, 1)):
            raise InputError("There is no task of that index.")
        return page[0].id

    async def _over_http(self, request: Request, kind: str, data: dict[str, Any]) -> Any:
        name = client_name(request)
        answer = self._answer if name else self._answer_unnamed
        return (await self._client_pool.in_turn(name, partial(answer, request, kind, data)))[1]

    async def _answer_unnamed(
        self, connection: HTTPConnection, kind: object, data: dict[str, Any], session: ClientSession
    ) -> tuple[str, Any]:
        """Plain HTTP has no sessions. A cookie at least stops a client from playing on in another's episode."""
        cookie = connection.cookies.get(self._cookie)
        is_owner = cookie == str(self._unnamed_resets)
        self._is_claimed |= is_owner
        if kind != "reset" and cookie is not None and not is_owner:
            raise Refused(409, f"Another client's reset has ended this episode. {NAME_IT}")
        if kind == "step" and self._is_claimed and not is_owner:
            raise Refused(409, f"This episode is another client's. {NAME_IT}")
        label, answer = await self._answer(connection, kind, data, session)
        if kind == "reset":
            self._unnamed_resets, self._is_claimed = self._unnamed_resets + 1, False
            answer = respond(answer)
            answer.set_cookie(self._cookie, str(self._unnamed_resets))
        return label, answer

    async def _rpc_over_http(self, request: Request, body: dict[str, Any]) -> Any:
        if body.get("method") not in ("tools/list", "tools/call"):
            return await _rpc(None, body)
        if body["method"] == "tools/call" and not client_name(request):
            reason = f"This route has no sessions, so its clients would share an episode. {NAME_IT}"
            return rpc_reply(body) | {"error": {"code": -32600, "message": reason}}
        return await self._over_http(request, "mcp", body)

    async def _tasks(self, request: Request, body: dict[str, Any]) -> Any:
        """Only the ids, since a scenario's row may hold its answer."""
        kind, count = request.url.path.rpartition("/")[2], self._description.scenario_count
        if kind == "num_tasks":
            return {"num_tasks": count} if count is not None else Response(status_code=501)
        start = body.get("index" if kind == "task" else "start") or 0
        stop = body.get("stop")
        if type(start) is not int or start < 0 or type(stop) not in (int, type(None)):
            raise InputError("index, start and stop are whole numbers, 0 or above.")
        size = 1 if kind == "task" else _LONGEST_PAGE if stop is None else min(max(0, stop - start), _LONGEST_PAGE)
        page = await self._client_pool.blocking(lambda: self._client_pool.opened.scenarios("", start, size))
        tasks = [{"scenario": each.id} for each in page]
        if kind == "task" and not tasks:
            raise InputError("There is no task of that index.")
        return {"task": tasks[0]} if kind == "task" else {"tasks": tasks, "env_name": self._name}

    async def _socket(self, socket: WebSocket) -> None:
        client_pool, key = self._client_pool, object()
        # Cancelled when the server stops in the middle of a step, which uvicorn would report as a crash.
        with contextlib.suppress(WebSocketDisconnect, asyncio.CancelledError):
            try:
                await socket.accept()
                await client_pool.session(key)
                await converse(socket, partial(self._reply, socket, key), client_pool.limits.idle_seconds)
            except Full as full:
                sessions = {"active_sessions": client_pool.capacity, "max_sessions": client_pool.capacity}
                await socket.send_text(_error(str(full), "CAPACITY_REACHED", **sessions))
            except TimeoutError:
                await socket.send_text(_error("The episode was closed while idle.", "SESSION_ERROR"))
            finally:
                await client_pool.leave(key)
            await socket.close()

    async def _reply(self, socket: WebSocket, key: object, text: str | bytes) -> str | None:
        code = "INVALID_JSON"
        try:
            message = parse_object(text)
            code, kind = "VALIDATION_ERROR", message.get("type")
            if kind == "close":
                return None
            data = object_in(message, "data")
            kind, data = await self._client_pool.in_turn(key, partial(self._answer, socket, kind, data))
            return dumps({"type": kind, "data": data})
        except WorkbenchError as error:
            self._client_pool.log_error(error)
            is_ours = isinstance(error, (RunError, StoreError))
            return _error(agent_view.message_for_client(error), "EXECUTION_ERROR" if is_ours else code)


def _constant(value: Any) -> Handler:
    async def handler(request: Request, body: dict[str, Any]) -> Any:
        return value

    return handler


def _error(message: str, code: str, **more: Any) -> str:
    return dumps({"type": "error", "data": {"message": message, "code": code, **more}})


async def _rpc(session: ClientSession | None, request: dict[str, Any]) -> dict[str, Any]:
    """OpenEnv's own subset of MCP, which has no handshake."""
    method, params = request.get("method"), object_in(request, "params")
    reply = rpc_reply(request)
    if session is not None and method == "tools/list":
        return reply | {"result": {"tools": await session.blocking(partial(agent_view.listed, session, "inputSchema"))}}
    if session is not None and method == "tools/call":
        result = await agent_view.call(session, str(params.get("name")), object_in(params, "arguments"))
        return reply | {"result": result.to_mcp()}
    return reply | {"error": {"code": -32601, "message": "The methods are tools/list and tools/call."}}
