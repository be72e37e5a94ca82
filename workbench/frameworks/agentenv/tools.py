"""The two ways to an environment's tools: a gateway's /step, and a bare server's MCP endpoint."""

from __future__ import annotations

import contextlib
import itertools
import json
from typing import Any

from workbench.frameworks.agentenv.card import Card
from workbench.frameworks.agentenv.wire import Lost, Refused, Wire, answer_in, result_in
from workbench.model.description import Tool
from workbench.model.lines import event_data
from workbench.model.values import tag_numbers
from workbench.model.version import VERSION

_REVISION = "2025-06-18"


class StepTools:
    def __init__(self, wire: Wire, card: Card) -> None:
        self._wire, self._address = wire, card.address

    def listed(self, role: str) -> tuple[Tool, ...]:
        reply = self._wire.ask(self._address, "POST", "/step", {"action": "list_tools"}, role)
        return _tools(reply, "parameters")

    def call(self, name: str, arguments: dict[str, Any], role: str) -> dict[str, Any]:
        request = {"action": "call_tool", "tool_name": name, "arguments": arguments}
        try:
            reply = self._wire.ask(self._address, "POST", "/step", request, role)
        except Refused as refused:
            if refused.status == 500:  # A tool's own failure is a result. This is the way to its server failing.
                raise Lost(str(refused)) from None
            raise
        return result_in({"result": reply})

    def close(self) -> None:
        """There is no session."""


class McpTools:
    """Spoken directly, since this runs beside both mcp 1 and mcp 2, whose clients have nothing in common."""

    def __init__(self, wire: Wire, card: Card) -> None:
        self._wire, self._address, self._path = wire, card.address, card.mcp_path
        self._session: dict[str, str] = {}
        self._numbers = itertools.count(1)

    def listed(self, role: str) -> tuple[Tool, ...]:
        tools: tuple[Tool, ...] = ()
        cursors: list[Any] = [None]
        while True:
            page = self._request("tools/list", {} if cursors[-1] is None else {"cursor": cursors[-1]}, role)
            tools += _tools(page, "inputSchema")
            if page.get("nextCursor") in cursors:
                return tools
            cursors.append(page["nextCursor"])

    def call(self, name: str, arguments: dict[str, Any], role: str) -> dict[str, Any]:
        return self._request("tools/call", {"name": name, "arguments": arguments}, role)

    def close(self) -> None:
        session, self._session = self._session, {}
        if "Mcp-Session-Id" in session:
            with contextlib.suppress(Lost):
                self._wire.send(self._address, "DELETE", self._path, None, session)

    def _request(self, method: str, params: dict[str, Any], role: str) -> dict[str, Any]:
        if not self._session:
            client = {"name": "env-workbench", "version": VERSION}
            greeting = {"protocolVersion": _REVISION, "capabilities": {}, "clientInfo": client}
            agreed = self._exchange("initialize", greeting, role)
            self._session["MCP-Protocol-Version"] = str(agreed.get("protocolVersion", _REVISION))
            self._post({"method": "notifications/initialized"}, role)
        return self._exchange(method, params, role)

    def _post(self, message: dict[str, Any], role: str) -> Any:
        headers = {"Accept": "application/json, text/event-stream", "AgentEnv-Role": role, **self._session}
        return self._wire.send(self._address, "POST", self._path, {"jsonrpc": "2.0", **message}, headers)

    def _exchange(self, method: str, params: dict[str, Any], role: str) -> dict[str, Any]:
        number = next(self._numbers)
        response = self._post({"id": number, "method": method, "params": params}, role)
        if response.status_code == 404 and "Mcp-Session-Id" in self._session:
            self._session = {}
            raise Lost("The server no longer knows this session: it expired, or the server restarted.")
        if response.status_code in (307, 308) and method == "initialize" and not self._path.endswith("/"):
            self._path += "/"
            return self._exchange(method, params, role)
        if session := response.headers.get("mcp-session-id"):
            self._session["Mcp-Session-Id"] = session
        if not response.is_success or "text/event-stream" not in response.headers.get("content-type", ""):
            return result_in(answer_in(response))
        for event in event_data([response.content]):
            with contextlib.suppress(ValueError):
                message = json.loads(event.decode("utf-8", "replace"))
                if isinstance(message, dict) and message.get("id") == number and "method" not in message:
                    return result_in(message)
        raise Lost("The server ended its reply without an answer.")


def _tools(reply: Any, schema: str) -> tuple[Tool, ...]:
    try:
        return tuple(
            Tool(str(each["name"]), str(each.get("description") or ""), tag_numbers(dict(each.get(schema) or {})))
            for each in reply["tools"]
        )
    except (KeyError, TypeError, ValueError, AttributeError):
        raise Refused(f"The reply is no list of tools: {reply!r:.200}") from None


def content_of(result: dict[str, Any]) -> Any:
    """What a model is sent: text as a string, other blocks as they are, and a list where there are several."""
    blocks = result.get("content")
    parts = [
        block.get("text") if isinstance(block, dict) and block.get("type") == "text" else block
        for block in (blocks if isinstance(blocks, list) else ())
    ]
    return parts[0] if len(parts) == 1 else parts or result.get("structuredContent")
