"""One running AgentEnv environment: servers, and the gateway in front of them if there is one.

    world = World.start({"library": apps.served_by("/…/server.py", "library")}, folder)

Every method blocks. It raises `Refused` when the server says no, `Lost` when no answer comes, and InputError for what
cannot be sent. `server` names one of `servers`, and may be left out where there is only one. Servers in this process
run only during a method, on this thread, so their state can be read between calls; code that uses `mcp_url` must be a
coroutine given to `run`.
"""

from __future__ import annotations

import base64
import contextlib
import mimetypes
import shutil
import tempfile
from collections.abc import Coroutine
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.frameworks.agentenv.card import CARD_PATH, Card, read_card, urn
from workbench.frameworks.agentenv.remote_schedule import RemoteSchedule
from workbench.frameworks.agentenv.schedule import Schedule
from workbench.frameworks.agentenv.tools import McpTools, StepTools
from workbench.frameworks.agentenv.wire import Lost, Refused, Wire
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.rules import Rules
from workbench.model.times import parse_time

if TYPE_CHECKING:
    from workbench.frameworks.agentenv.apps import App

T = TypeVar("T")

DEFAULT_ROLE = "default"


class World:
    def __init__(self, wire: Wire, card: Card, servers: dict[str, Card], folder: str) -> None:
        self._wire, self.card, self.servers, self._folder = wire, card, servers, folder
        self._tools = StepTools(wire, card) if card.is_gateway else McpTools(wire, card)
        self._schedule: Schedule | None = RemoteSchedule(wire, card.address) if card.is_gateway else None
        self._closing = contextlib.ExitStack()
        self._closing.callback(wire.close)
        self._roles = {DEFAULT_ROLE: None}
        self.role = DEFAULT_ROLE
        self.apps: dict[str, App] = {}
        self.failures: list[Exception] = []
        """What tools in this process raised during the last call. Only the message crosses the wire."""

    @classmethod
    def connect(cls, card: Card, folder: str) -> World:
        """`folder` is the instance's own, beside which files are kept."""
        servers = {each.name: each for each in card.children or (() if card.is_gateway else (card,))}
        return cls(Wire(direct=card.address.is_loopback), card, servers, _beside(folder))

    @classmethod
    def start(cls, apps: dict[str, App], folder: str) -> World:
        """Serve them on loopback, behind the framework's gateway where that is installed."""
        from workbench.frameworks.agentenv.gateway import LocalGateway, gateway_module
        from workbench.frameworks.agentenv.serving import Listener, watched

        if len(apps) != 1 and gateway_module() is None:
            raise InputError("Several servers need AgentEnv's gateway.", "Add --with agentenv-framework.")
        wire, folder, servers, gateway = Wire(direct=True), _beside(folder), {}, None
        failures: list[Exception] = []
        with contextlib.ExitStack() as closing:
            closing.callback(wire.close)
            for name, app in apps.items():
                if manager := getattr(app.server, "_tool_manager", None):
                    manager.call_tool = watched(manager.call_tool, wire, failures.append)
                closing.callback((listener := Listener(wire)).close)
                listener.serve(app.asgi())
                answer = wire.send(listener.address, "GET", CARD_PATH)
                bare: Any = {"capabilities": {"operations": []}}
                card = servers[name] = read_card(answer.json() if answer.is_success else bare, listener.address, name)
            if gateway_module() is not None:
                places = {name: (str(each.address), each.mcp_path) for name, each in servers.items()}
                gateway = LocalGateway(wire, "+".join(apps), places, folder)
                closing.callback(gateway.close)
                closing.callback(gateway.listener.close)
                own = {"name": "+".join(apps), "capabilities": {"extensions": gateway_module().GATEWAY_EXTENSIONS}}
                card = read_card(own, gateway.listener.address)
            world = cls(wire, card, servers, folder)
            world._schedule, world._closing, world.apps, world.failures = gateway, closing.pop_all(), apps, failures
        return world

    @property
    def mcp_url(self) -> str:
        return self.card.address.url(self.card.mcp_path)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine, such as a verifier, while the servers answer."""
        result = self._wire.run(work)
        self._settle()
        return result

    def tools(self) -> tuple[Tool, ...]:
        return self._tools.listed(self.role)

    def call(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """MCP's result, once the triggers that it set off have fired. `turns.play_calls` makes a step of calls."""
        self.failures.clear()
        result = self._tools.call(name, arguments, self.role)
        own = self.failures[:1] if result.get("isError") else []
        self._settle()
        self.failures[:] = own
        return result

    def reset_data(self, server: str | None = None) -> None:
        self._wire.data(self._server(server), "data/reset", {})

    def add_data(self, parts: list[dict[str, Any]], server: str | None = None) -> None:
        self._wire.data(self._server(server), "data/add", {"parts": parts})

    def get_data(self, server: str | None = None) -> Any:
        """The parts."""
        return self._wire.data(self._server(server), "data/get", {}).get("parts")

    def load(self, artifact: Path, server: str | None = None) -> None:
        """Reset, then add the file, as the framework does. The server opens a copy, or if it cannot is sent one."""
        card = self._server(server)
        about = {
            "name": artifact.name,
            "mimeType": mimetypes.guess_type(artifact.name)[0] or "application/octet-stream",
        }
        copy = Path(shutil.copyfile(artifact, Path(tempfile.mkdtemp(dir=self._folder), artifact.name)))
        refusals = []
        for form in ["uri"] * card.address.is_loopback + ["bytes"] * (not self.apps):
            if "data/reset" in card.data_methods:
                self.reset_data(server)
            content = f"file://{copy}" if form == "uri" else base64.b64encode(copy.read_bytes()).decode()
            try:
                return self.add_data([{"kind": "file", "file": {form: content, **about}}], server)
            except Refused as refused:
                refusals.append(refused)
        raise refusals[0]

    def extension(self, uri: str, arguments: dict[str, Any], server: str | None = None, name: str | None = None) -> Any:
        """Call the method of that name, or the extension's first."""
        card = self._server(server)
        if (method := card.method(uri, name)) is None:
            known = [each.uri for each in card.methods]
            raise InputError(f"{card.name} has no extension '{uri}'.", suggest(uri, known) if known else "")
        return self._wire.invoke(card, method, arguments)

    def set_clock(self, time: object) -> list[str]:
        """It then stands still. Returns the servers that follow it: those that have the clock extension."""
        schedule = self._gateway()
        schedule.set(parse_time(time))
        following = [name for name, card in self.servers.items() if card.method(urn("clock"))]
        for name in following:
            self.extension(urn("clock"), {"env_get_time_url": schedule.time_url()}, name)
        schedule.settle()
        return following

    def advance(self, length: timedelta) -> None:
        self._gateway().advance(length)

    def register_triggers(self, triggers: list[Any], **settings: Any) -> None:
        """`settings` are the request's other keys, such as `watch_roles`."""
        self._gateway().register({"triggers": triggers, **settings})
        self._settle()

    @property
    def has_access_rules(self) -> bool:
        return all(self.card.method(urn(f"{action}-tool")) for action in ("enable", "disable"))

    def set_access(self, action: str, role: str, tools: list[str] | str) -> None:
        """`action` is enable or disable. The role and the tools may each be "*"."""
        if (method := self.card.method(urn(f"{action}-tool"))) is None:
            raise InputError(f"This environment cannot {action} tools.", "That takes a gateway, or tool_access = True.")
        self._wire.invoke(self.card, method, {"role": role, "tools": tools})
        self._roles[role] = None

    def switch_role(self, role: str) -> None:
        if not (role.isascii() and role.isprintable() and role == role.strip()) or role in ("", "*"):
            raise InputError(f"{role!r:.40} cannot be a role.", "It travels in a header, so write a name in ASCII.")
        self.role, self._roles[role] = role, None

    def clear(self) -> None:
        """Undo what outlasts `data/reset`: the session, the clock, triggers and roles."""
        self._tools.close()
        if self._schedule is not None:
            self._schedule.clear()
        if self.has_access_rules:
            self.set_access("enable", "*", "*")
        self.role, self._roles = DEFAULT_ROLE, {DEFAULT_ROLE: None}

    def rules(self) -> Rules:
        time, triggers = None, self._schedule.shown() if self._schedule else ()
        if self._schedule is not None and self._schedule.now is not None:
            time = self._wire.ask(self.card.address, "GET", "/clock/time")["virtual_time"]
        if triggers:  # One may have named a role.
            self._roles |= dict.fromkeys(self._wire.ask(self.card.address, "GET", "/state")["roles"])
        return Rules(time, self.role, tuple(role for role in self._roles if role != "*"), triggers)

    def attributes(self) -> dict[str, Any]:
        """For the State pane: the one server's attributes, or each one's under its name. Runs none of their code."""
        found = {name: app.attributes() for name, app in self.apps.items()}
        return next(iter(found.values())) if len(found) == 1 else found

    def close(self) -> None:
        with self._closing, contextlib.suppress(Lost):
            self._tools.close()

    def _settle(self) -> None:
        if self._schedule is not None:
            self._schedule.settle()

    def _gateway(self) -> Schedule:
        if self._schedule is None:
            raise InputError("The clock and triggers need AgentEnv's gateway.", "Add --with agentenv-framework.")
        return self._schedule

    def _server(self, name: str | None) -> Card:
        if name is None and len(self.servers) == 1:
            return next(iter(self.servers.values()))
        if name is None:
            raise InputError("Say which server.", f"Add server=NAME, one of: {', '.join(self.servers)}.")
        if name not in self.servers:
            raise InputError(f"There is no server '{name}'.", suggest(name, self.servers))
        return self.servers[name]


def _beside(folder: str) -> str:
    """A new folder that is not captured as state."""
    Path(parent := f"{folder}-agentenv").mkdir(exist_ok=True)
    return tempfile.mkdtemp(dir=parent)
