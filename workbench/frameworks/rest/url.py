"""A running server with `POST /reset` and `POST /step`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from types import ModuleType
from typing import Any, Literal

import httpx
from websockets.exceptions import WebSocketException
from websockets.sync import client as sockets

from workbench.frameworks.rest.host import Reply, RoutesHost
from workbench.frameworks.rest.openapi import Document
from workbench.frameworks.rest.requests import Request
from workbench.frameworks.shared.remote_address import Address, certificates
from workbench.model.action import Action
from workbench.model.errors import RunError
from workbench.model.step import Step, StepError
from workbench.worker.host import Context, Host


class Server:
    """Stands for the environment object, which is out of reach."""


class UrlHost(RoutesHost):
    framework = "plain-server"
    abilities = ("state", "cancel")

    @classmethod
    def probe(cls, url: str, context: Context, tried: list[tuple[str, int]]) -> Host | None:
        """This comes before the probes that send a POST. It sends no GET to /reset either, as some servers obey it."""
        given = Address(url, context.launch.headers)
        if not url.startswith("http") or given.path.endswith(("/mcp", "/ws")) or "mcp" in context.launch.settings:
            return None
        address = given.without("/step")
        document = Document(address.json("/openapi.json"))
        if address.path != given.path:  # The user has named the route.
            return cls((address, document), context)
        if (
            document.is_openenv
            or not (document.has_reset_and_step or _has_routes(address))
            or _acts_as_openenv(address)
        ):
            return None
        return cls((address, document), context)

    def __init__(self, candidate: tuple[Address, Document], context: Context) -> None:
        self._address, document = candidate
        # One client keeps the server's cookies. It sets no limit on a reply, since the step's own timeout does.
        self._client = httpx.Client(
            headers=self._address.headers,
            verify=certificates(),
            trust_env=not self._address.is_loopback,
            timeout=httpx.Timeout(None, connect=10.0),
            limits=httpx.Limits(max_keepalive_connections=0),  # A server may close an idle one just as a step is sent.
        )
        self.subject = Server()
        self._state: Any = None
        super().__init__(document, context)

    def send(self, request: Request) -> Reply:
        url = httpx.URL(self._address.url(request.path)).copy_merge_params(request.query)
        body = None if request.method == "GET" else json.dumps(request.body)
        try:
            response = self._client.request(
                request.method, url, content=body, headers={"Content-Type": "application/json"} if body else None
            )
        except httpx.HTTPError as error:
            reason = str(error).rstrip(".") or type(error).__name__
            raise RunError(f"Cannot reach {self._address}: {reason}.", "Check that the server is running.") from None
        return Reply(response.status_code, response.content)

    def notes(self) -> Iterator[str]:
        yield from super().notes()
        if not self._resets.takes_seed:
            yield "POST /reset is sent no seed, so episodes may not repeat."
        yield "The server may hold one episode for all its clients. Each reset, rewind and replay starts it anew."
        yield "The only state is what GET /state shows, if anything. To see all of it, open the project's folder."

    def reset(self, scenario: str | None, seed: int) -> Step:
        step = super().reset(scenario, seed)
        self._state = self._read_state()
        return step

    def step(self, action: Action) -> Step:
        if action.finish:
            return super().step(action)
        if self._state is not None and json.dumps(self._read_state()) != json.dumps(self._state):
            print("GET /state changed before this step, by itself or through another client. Rewind to restore it.")
        try:
            step = super().step(action)
        except RunError as lost:
            return Step(error=StepError("crash", lost.message))
        self._state = self._read_state()
        return step

    def _read_state(self) -> Any:
        """A failure here must not lose the step that has just been played."""
        try:
            return self.without_ids(self._get("/state"))
        except RunError:
            return None

    def attributes(self) -> dict[str, Any]:
        return {} if self._state is None else {"state": self._state}

    def modules(self) -> list[ModuleType]:
        return []

    def close(self) -> None:
        self._client.close()


def _has_routes(address: Address) -> bool:
    """Flask and Express answer OPTIONS with the allowed methods, and Starlette refuses it with 405."""

    def exists(path: str) -> bool:
        with address.request("OPTIONS", path) as response:
            return response.status_code == 405 or "POST" in response.headers.get("allow", "")

    return exists("/step") and exists("/reset") and not exists("/no-such-route")


def _acts_as_openenv(address: Address) -> bool:
    """Many servers copy OpenEnv's /schema to pass its validator, but have no WebSocket."""
    if not isinstance(schemas := address.json("/schema"), dict) or "action" not in schemas:
        return False
    sockets.MAX_REDIRECTS = 1  # A redirect would take the headers along to another server.
    try:
        proxy: Literal[True] | None = None if address.is_loopback else True
        sockets.connect(address.socket_url("/ws"), additional_headers=address.headers, proxy=proxy).close()
    except (OSError, WebSocketException):
        return False
    return True
