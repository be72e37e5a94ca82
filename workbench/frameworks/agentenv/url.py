"""An AgentEnv server or gateway that is already running. This host is a client, in the app's own interpreter."""

from __future__ import annotations

import json
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from workbench.frameworks.agentenv.card import CARD_PATH, Card, is_card, read_card
from workbench.frameworks.agentenv.host import WorldHost
from workbench.frameworks.agentenv.turns import played
from workbench.frameworks.agentenv.wire import Refused
from workbench.frameworks.agentenv.world import World
from workbench.frameworks.shared.remote_address import Address
from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.step import Step
from workbench.worker.host import Context, Host


class Readings:
    """What `data/get` gave after the last step."""


class UrlHost(WorldHost):
    @classmethod
    def probe(cls, url: str, context: Context, tried: list[tuple[str, int]]) -> Host | None:
        address = Address(url, context.launch.headers)
        # Whoever names the MCP endpoint, or has an [mcp] table, wants the MCP server that an AgentEnv one also is.
        if not url.startswith("http") or address.path.endswith("/mcp") or "mcp" in context.launch.settings:
            return None
        home = address.without(CARD_PATH)
        return cls(read_card(card, home), context) if is_card(card := home.json(CARD_PATH)) else None

    def __init__(self, candidate: Card, context: Context) -> None:
        if unknown := [name for name in context.arguments if name != "artifact"]:
            raise InputError(f"A running server takes no argument '{unknown[0]}'.", "It takes --arg artifact=FILE.")
        self.subject = Readings()
        self._ask = context.ask
        self._world = World.connect(candidate, context.folder)
        headers = {name.lower(): value for name, value in context.launch.headers.items()}
        self._first_role = headers.get("agentenv-role", self._world.role)
        self._world.switch_role(self._first_role)
        self._learn(context, context.arguments.get("artifact"))
        self.abilities = ("state", "cancel") if self._serving("data/get") else ("cancel",)

    def _serving(self, method: str) -> list[str]:
        return [name for name, card in self._world.servers.items() if method in card.data_methods]

    def _renew(self, seed: int) -> None:
        self._ask("may_wipe")
        self._world.clear()
        self._world.switch_role(self._first_role)
        for name in self._serving("data/reset"):
            self._world.reset_data(name)

    def step(self, action: Action) -> Step:
        """A replay, a reset check or anyone else may have used the one world since the last step."""
        if action.calls and (looked := played(self._warn_of_others)).ended:
            return looked
        return super().step(action)

    def _warn_of_others(self) -> Step:
        before = dict(vars(self.subject))
        self._look()
        if json.dumps(before) != json.dumps(vars(self.subject)):
            print("The world changed before this step, by itself or through another client. Rewind to restore it.")
        return Step()

    def _look(self) -> None:
        for name in self._serving("data/get"):
            try:
                value = _contents(self._world.get_data(name))
            except Refused as refused:
                value = {"unreadable": str(refused)}
            vars(self.subject)["data" if len(self._world.servers) == 1 else name] = value

    def _notes(self) -> Iterator[str]:
        yield (
            "AgentEnv's protocol has no reward, so episodes are ungraded. To grade them, open a bundle with a "
            "verifier, or name `checks` in environment.toml's [mcp] table, which opens this URL as an MCP server."
        )
        shown = "State is what data/get shows" if self._serving("data/get") else "State is hidden: there is no data/get"
        yield f"{shown}. To see all of it, open the server's source file."
        rules = "clears the clock, triggers and roles, and " if self._world.card.is_gateway else ""
        yield f"The server holds one world for all its clients. Each reset, rewind and replay {rules}calls data/reset."
        if stuck := [name for name in self._world.servers if name not in self._serving("data/reset")]:
            yield f"Without data/reset, these keep what earlier episodes did: {', '.join(stuck)}."
        if not self._world.card.is_gateway:
            yield "The clock and triggers belong to a gateway. Open its URL, or the server's source file."

    def modules(self) -> list[ModuleType]:
        return []


def _contents(parts: Any) -> Any:
    if not isinstance(parts, list):
        return parts
    values = [part.get(str(part.get("kind")), part) if isinstance(part, dict) else part for part in parts]
    return values[0] if len(values) == 1 else values
