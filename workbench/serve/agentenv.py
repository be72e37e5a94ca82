"""AgentEnv: the card, the data plane and the gateway's routes for tools. One world serves all its clients."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.routing import BaseRoute

from workbench.model.action import Action
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.own_tools import FAILED
from workbench.model.values import tag_numbers
from workbench.serve import agent_view
from workbench.serve import agentenv_rules as rules
from workbench.serve.client_pool import ClientPool
from workbench.serve.client_session import ClientSession
from workbench.serve.guard import STATE_HEADER, Access
from workbench.serve.web import Handler, Refused, client_name, object_in, parse_object, route, rpc_reply

Work = Callable[[ClientSession, Request, dict[str, Any]], Any]

_DATA_METHODS = ("data/reset", "data/add", "data/get")


class AgentEnvServer:
    def __init__(self, client_pool: ClientPool, access: Access) -> None:
        self._client_pool, self._access, self._name = client_pool, access, client_pool.opened.resolved.name
        control, hidden = self._needing(access.controls), self._needing(access.sees_state)
        self._extensions: dict[str, dict[str, tuple[str, str, Work | None]]] = {
            "step": {"step": ("POST", "/step", None)},
            "state": {"get": ("GET", "/state", self._state)},
            "clock": {
                "get_time": ("GET", "/clock/time", rules.time),
                "set_time": ("PUT", "/clock/set-time", control(rules.set_time)),
                "state": ("GET", "/clock/state", rules.clock_state),
                "clear": ("POST", "/clock/clear", control(rules.nothing)),
            },
            "triggers": {
                "state": ("GET", "/triggers/state", hidden(rules.triggers)),
                "register": ("POST", "/triggers/register", control(rules.register)),
                "clear": ("POST", "/triggers/clear", control(rules.nothing)),
            },
            "disable-tool": {"disable": ("POST", "/tools/disable", control(rules.change_access))},
            "enable-tool": {"enable": ("POST", "/tools/enable", control(rules.change_access))},
        }

    def routes(self) -> list[BaseRoute]:
        methods = [method for extension in self._extensions.values() for method in extension.values()]
        return [
            route(self._client_pool, "GET", "/.well-known/agent-env.json", self._card),
            route(self._client_pool, "POST", "/agentenv", self._data, parses=False),
            *(
                route(self._client_pool, verb, path, self._at_table(work) if work else self._step)
                for verb, path, work in methods
            ),
        ]

    def _at_table(self, work: Work) -> Handler:
        return lambda request, body: self._client_pool.in_thread(
            client_name(request), lambda session: work(session, request, body)
        )

    def _needing(self, allows: Callable[[Any], bool]) -> Callable[[Work], Work]:
        def guarded(work: Work) -> Work:
            def checked(session: ClientSession, request: Request, body: dict[str, Any]) -> Any:
                if not allows(request.headers):
                    raise Refused(403, f"This needs the {STATE_HEADER} header, or a server with --open-state.")
                return work(session, request, body)

            return checked

        return guarded

    async def _card(self, request: Request, body: dict[str, Any]) -> dict[str, Any]:
        description = self._client_pool.opened.description
        extensions = [
            {
                "uri": f"urn:agentenv:{name}/v1",
                "description": f"The gateway's {name} routes.",
                "params": {
                    "endpoint": next(iter(methods.values()))[1],
                    "methods": {key: {"method": verb, "endpoint": path} for key, (verb, path, _) in methods.items()},
                },
            }
            for name, methods in self._extensions.items()
        ]
        tools = [
            {"name": t.name, "description": t.description, "inputSchema": t.input_schema} for t in description.tools
        ]
        return {
            "name": self._name,
            "description": description.summary.partition("\n")[0],
            "protocolVersion": "1.0",
            "url": "/agentenv",
            "preferredTransport": "JSONRPC",
            "additionalInterfaces": [{"url": "/mcp", "transport": "mcp"}],
            "capabilities": {"operations": list(_DATA_METHODS), "tools": tools, "extensions": extensions},
        }

    def _step(self, request: Request, body: dict[str, Any]) -> Awaitable[Any]:
        return self._client_pool.in_turn(client_name(request), lambda session: self._step_at(session, request, body))

    async def _step_at(self, session: ClientSession, request: Request, body: dict[str, Any]) -> Any:
        role, name = await session.blocking(lambda: rules.seat(session, request)), body.get("tool_name")
        if body.get("action") == "list_tools":
            return {"tools": agent_view.listed(session, "parameters", role)}
        if body.get("action") != "call_tool" or not isinstance(name, str):
            raise InputError("'action' is list_tools, or call_tool with 'tool_name' and 'arguments'.")
        if agent_view.is_disabled(session, role, name):
            raise Refused(403, f"The role '{role}' may not use {name}.")
        return (await agent_view.call(session, name, object_in(body, "arguments"), role)).to_mcp()

    def _state(self, session: ClientSession, request: Request, body: dict[str, Any]) -> Any:
        tools = agent_view.listed(session, "parameters", rules.seat(session, request))
        return {"mcp_servers": [{"name": self._name, "tools": tools}], "roles": rules.roles(session)}

    async def _data(self, request: Request, _: dict[str, Any]) -> dict[str, Any]:
        """JSON-RPC, whose errors come with HTTP 200."""
        try:
            body = parse_object(await request.body())
        except InputError as error:
            return {"jsonrpc": "2.0", "id": None, "error": {"code": -32700, "message": error.message}}
        reply, method = rpc_reply(body), body.get("method")
        if body.get("jsonrpc") != "2.0" or method not in _DATA_METHODS:
            code = -32601 if body.get("jsonrpc") == "2.0" else -32600
            return reply | {"error": {"code": code, "message": f"Send JSON-RPC 2.0: {', '.join(_DATA_METHODS)}."}}
        verb, control = str(method).removeprefix("data/"), self._needing(self._access.controls)
        work = {"reset": control(self._reset), "add": control(self._add), "get": self._get}[verb]
        try:
            return reply | {"result": await self._at_table(work)(request, object_in(body, "params"))}
        except InputError as error:
            return reply | {"error": {"code": -32602, "message": "Invalid params", "data": {"detail": str(error)}}}
        except (WorkbenchError, Refused) as error:
            message = agent_view.message_for_client(error) if isinstance(error, WorkbenchError) else str(error)
            return reply | {"error": {"code": -32000, "message": message, "data": {"code": f"{verb}_failed"}}}

    def _reset(self, session: ClientSession, request: Request, params: dict[str, Any]) -> dict[str, Any]:
        first = session.reset(
            params.get("scenario", self._client_pool.scenario), params.get("seed", self._client_pool.seed)
        )
        if first.error and first.error.fatal:
            raise Refused(500, FAILED)
        return {}

    def _add(self, session: ClientSession, request: Request, params: dict[str, Any]) -> dict[str, Any]:
        parts = params.get("parts")
        if not isinstance(parts, list) or not parts or not all(isinstance(part, dict) for part in parts):
            raise InputError("'parts' must be a list of at least one part.")
        for data in [object_in(part, "data") for part in parts]:
            if data and data.keys() <= {"scenario", "seed"}:
                self._reset(session, request, {"scenario": session.client.scenario, "seed": session.client.seed} | data)
            elif data and all(path.startswith("/") for path in data):
                self._needing(self._access.sees_state)(_set)(session, request, data)
            else:
                raise Refused(400, 'A data part holds {"scenario", "seed"}, or values by their paths in the state.')
        return {}

    def _get(self, session: ClientSession, request: Request, params: dict[str, Any]) -> dict[str, Any]:
        episode, hidden = session.client.closed_episode or session.recording.session, {}
        if self._access.sees_state(request.headers):
            recording = (
                self._client_pool.opened.store.load(episode.id) if session.client.closed_episode else session.recording
            )
            hidden = {"state": recording.state_at(len(recording.steps) - 1)}
        data = {"done": episode.outcome != "running", "outcome": episode.outcome, "reward": episode.reward}
        return {"parts": [{"kind": "data", "data": data | hidden}]}


def _set(session: ClientSession, request: Request, values: dict[str, Any]) -> None:
    for path, value in values.items():
        rules.operate(session, Action(op="set", args={"path": path, "value": tag_numbers(value)}))
