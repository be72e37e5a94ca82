"""A running OpenEnv server. Its WebSocket gives one environment per connection and one reply per message."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import time
from dataclasses import replace
from types import ModuleType
from typing import Any
from urllib.parse import quote

from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync import client
from websockets.sync.client import ClientConnection, connect

from workbench.frameworks.openenv import protocol
from workbench.frameworks.shared.remote_address import Address, json_in
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, TermSpec
from workbench.model.errors import InputError, RunError
from workbench.model.step import Step, StepError, Term
from workbench.model.text import clip
from workbench.worker.host import FIRST_PAGE, Context, Host

_LARGEST_REPLY = 100 << 20  # As in OpenEnv's own client.
_SLOT_SECONDS = 2.0
_CLOSE_SECONDS = 2.0
_FATAL_CODES = ("SESSION_ERROR", "CAPACITY_REACHED", "FACTORY_ERROR")
_GO_ON = "The steps so far are kept: reset, or branch from the step before."
_NOTES = (
    "A server shows only its state property, less episode_id, and one reward per step. "
    "For attributes, rubric terms, tracebacks and traces, open the environment's folder instead.",
    "The seed and any --arg are sent to reset(). The server silently drops those that reset() does not take.",
)


class _Failed(Exception):
    """The server's error reply, or a lost connection, which has no code."""

    def __init__(self, message: str, data: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.data = data or {}
        self.code = self.data.get("code")


class Server:
    """Stands for the environment object, which is out of reach."""


class OpenEnvWireHost(Host):
    abilities = ("state", "cancel")

    @classmethod
    def probe(cls, url: str, context: Context, tried: list[tuple[str, int]]) -> Host | None:
        """This must come before MCP's probe: OpenEnv's /mcp speaks JSON-RPC too, but is no MCP server."""
        base = Address(url, context.launch.headers).without("/ws").without("/mcp")
        with base.request("GET", "/schema") as response:
            schemas = json_in(response) if response.is_success else None
        if isinstance(schemas, dict) and isinstance(schemas.get("action"), dict) and "observation" in schemas:
            return cls((base, schemas["action"]), context)
        status, moved = response.status_code, response.headers.get("location")
        tried.append((f"/schema gave HTTP {status}{', to ' + moved if moved else ''}", status))
        return None

    def __init__(self, candidate: tuple[Address, dict[str, Any]], context: Context) -> None:
        """Takes no connection before the first reset: most servers have room for only one."""
        self._address, schema = candidate
        self._arguments = context.arguments
        self.subject = Server()
        self._socket: ClientConnection | None = None
        self._state: Any = None
        has_tools = {"tool_name", "arguments"} <= schema.get("properties", {}).keys()
        listed = self._listed_tools() if has_tools or schema.get("title") in ("Action", "ListToolsAction") else []
        self._actions = protocol.Actions(schema, has_tools or bool(listed))
        self._actions.learn(listed)
        self._described_tools = self._actions.tools

    def _listed_tools(self) -> list[dict[str, Any]]:
        """Over HTTP, where the server asks a throwaway environment and no move is counted."""
        reply = self._address.json("/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {}})
        return list(_field(_field(reply, "result"), "tools") or ())

    @functools.cached_property
    def _tasks(self) -> protocol.Tasks:
        names = self._address.json("/list_environments")
        if not (isinstance(names, list) and names):
            return protocol.NO_TASKS
        prefix, ask = "/" + quote(str(names[0]), safe=""), self._address.json

        def fetch(split: str, start: int, stop: int) -> list[Any]:
            tasks = _field(ask(f"{prefix}/task_range", {"split": split, "start": start, "stop": stop}), "tasks")
            return [""] * (stop - start) if tasks is None else list(tasks)

        splits = [str(_field(split, "name")) for split in ask(f"{prefix}/splits") or ()]
        counts = {split: _field(ask(f"{prefix}/num_tasks", {"split": split}), "num_tasks") or 0 for split in splits}
        return protocol.Tasks(counts, fetch)

    def describe(self) -> Description:
        about = self._address.json("/metadata")
        return Description(
            name=str(_field(about, "name") or "OpenEnv server"),
            framework="openenv",
            framework_version=f"server {_field(about, 'version') or ''}".strip(),
            summary=str(_field(about, "description") or ""),
            tools=self._described_tools,
            terms=(TermSpec("reward", every_step=True, description="The reward in the server's reply."),),
            end_conditions=protocol.END_CONDITIONS,
            scenarios=tuple(self.scenarios("", 0, FIRST_PAGE)),
            scenario_count=self._tasks.count,
            notes=_NOTES,
        )

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        return self._tasks.page(query, offset, limit)

    def reset(self, scenario: str | None, seed: int) -> Step:
        chosen = {} if scenario is None else self._tasks.reset_arguments(scenario)
        self._state = None
        try:
            step = protocol.first_step(self._reset({"seed": seed, **self._arguments, **chosen}))
        except _Failed as failed:
            if failed.code in ("EXECUTION_ERROR", "VALIDATION_ERROR"):
                return Step(error=StepError("crash", f"reset() failed on the server: {failed}"))
            raise self._unavailable(failed) from None
        self._read_state()
        return replace(step, tools=None if self._actions.tools == self._described_tools else self._actions.tools)

    def _reset(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """On the same connection while it lasts, as a trainer does, so that leaks show."""
        deadline = time.monotonic() + _SLOT_SECONDS
        while True:
            was_open = self._socket is not None
            self._socket = self._socket or self._connect()
            try:
                return self._observe("reset", arguments)
            except _Failed as failed:
                # A slot that was just given up takes a moment to come free.
                waiting = failed.code == "CAPACITY_REACHED" and time.monotonic() < deadline
                if not waiting and not (was_open and failed.code is None):
                    raise
            time.sleep(0.1)

    def _connect(self) -> ClientConnection:
        address = self._address
        # One attempt, so no redirect: it would take a header such as X-Api-Key along to another server.
        client.MAX_REDIRECTS = 1
        try:
            return connect(
                address.socket_url("/ws"),
                additional_headers=address.headers,
                proxy=None if address.is_loopback else True,
                max_size=_LARGEST_REPLY,
                ping_timeout=None,  # A step may block the server's loop; the step's own timeout covers that.
                close_timeout=_CLOSE_SECONDS,
            )
        except (OSError, WebSocketException) as error:
            hint = "Check that the server is running and serves /ws, then reset."
            raise RunError(f"Cannot open a WebSocket to {address}: {error}.", hint) from None

    def _unavailable(self, failed: _Failed) -> RunError:
        if failed.code == "CAPACITY_REACHED":
            used = f"{failed.data.get('active_sessions')} of {failed.data.get('max_sessions')} sessions are in use"
            hint = "Close its other client and reset, or raise max_concurrent_envs in its create_app()."
            return RunError(f"The server at {self._address} is at capacity: {used}.", hint)
        hint = "The cause is in the server's log. Open the environment's folder to see it here."
        return RunError(f"The server at {self._address} could not start an episode: {failed}", hint)

    def step(self, action: Action) -> Step:
        if action.finish:
            return Step(truncated=True)
        try:
            message = self._actions.message(action)
            step = self._actions.step_of(message, self._observe("step", message))
        except InputError as error:
            return protocol.invalid(error)
        except _Failed as failed:
            return _failed_step(failed)
        self._read_state()
        if step.reward is None:
            return step
        if math.isfinite(step.reward):
            return replace(step, terms=(Term("reward", step.reward, contribution=step.reward),))
        fault = StepError("grader", f"The reward {step.reward} is not a finite number.")
        return replace(step, reward=None, error=fault, terms=(Term("reward", None, status="error", error=fault),))

    def _read_state(self) -> None:
        """A failure here must not lose the step that has just been played."""
        try:
            self._state = {key: value for key, value in self._ask("state").items() if key != "episode_id"}
        except _Failed as failed:
            self._state = f"unavailable: {failed}"

    def _observe(self, kind: str, data: dict[str, Any]) -> dict[str, Any]:
        reply = self._ask(kind, data=data)
        if not isinstance(reply.get("observation"), dict):
            raise _Failed("The server's reply holds no observation.")
        return reply

    def _ask(self, kind: str, **fields: Any) -> dict[str, Any]:
        socket = self._socket
        if socket is None:
            raise _Failed("The connection to the server was lost.")
        self._socket = None  # Kept only after a whole exchange: a late reply would answer the wrong message.
        try:
            with contextlib.suppress(ConnectionClosed):  # The reason may be waiting to be read.
                socket.send(json.dumps({"type": kind, **fields}))
            reply = _parsed(socket.recv())
            if reply["data"].get("code") not in _FATAL_CODES or reply.get("type") != "error":
                self._socket = socket
        except ConnectionClosed as closed:
            if closed.sent is not None and closed.sent.code == 1009 and not closed.rcvd_then_sent:
                raise _Failed(f"The server's reply is over {_LARGEST_REPLY >> 20} MiB.") from None
            raise _Failed(f"The connection to the server was lost ({closed}).") from None
        finally:
            if self._socket is None:
                socket.close_timeout = 0.2
                socket.close()
        data: dict[str, Any] = reply["data"]
        if reply.get("type") == "error":
            raise _Failed(clip(str(data.get("message")), 2000), data)
        return data

    def attributes(self) -> dict[str, Any]:
        return {"state": self._state}

    def modules(self) -> list[ModuleType]:
        return []

    def close(self) -> None:
        """The server hangs up once the slot is free, so waiting for that lets the next instance in."""
        if self._socket is not None:
            with self._socket as socket, contextlib.suppress(ConnectionClosed, TimeoutError):
                socket.send(json.dumps({"type": "close"}))
                socket.recv(_CLOSE_SECONDS)


def _parsed(frame: str | bytes) -> dict[str, Any]:
    with contextlib.suppress(ValueError):
        reply: dict[str, Any] = json.loads(frame)
        if isinstance(_field(reply, "data"), dict):
            return reply
    raise _Failed(f"The server's reply is not an OpenEnv message: {frame!r:.100}")


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _failed_step(failed: _Failed) -> Step:
    if failed.code == "VALIDATION_ERROR":
        return protocol.rejected(failed.data.get("errors") or [{"msg": str(failed)}])
    if failed.code == "EXECUTION_ERROR":
        message = f"step() raised on the server, which sends no traceback: {failed}"
    elif failed.code == "SESSION_ERROR" and "Unable to serialize" in str(failed):
        message = (
            "A validator on the server rejected this action. OpenEnv then failed to send the reason and dropped the "
            f"episode (SESSION_ERROR: {failed}). {_GO_ON}"
        )
    elif failed.code:
        message = f"The server ended the episode ({failed.code}: {failed}). {_GO_ON}"
    else:
        message = f"{failed} {_GO_ON}"
    return Step(error=StepError("crash", message))
