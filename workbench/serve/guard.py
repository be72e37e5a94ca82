"""Who may reach the server, and how large a request may be."""

from __future__ import annotations

import hmac
import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.model.addresses import is_loopback
from workbench.model.errors import InputError

STATE_HEADER = "Workbench-State-Token"

_SHORTEST_TOKEN = 16


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    token: str | None = None
    state_token: str | None = None
    open_state: bool = False
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.token is None and (not is_loopback(self.host) or self.allowed_hosts):
            hint = "Put a long random one in a variable, and add --token-variable NAME."
            raise InputError("A server that other machines can reach needs a token.", hint)
        if self.token is not None and self.token == self.state_token:
            raise InputError("The state token is the agent's own token.", "Give it another.")

    def sees_state(self, headers: Mapping[str, str]) -> bool:
        return self.open_state or _matches(headers.get(STATE_HEADER, ""), self.state_token)

    def controls(self, headers: Mapping[str, str]) -> bool:
        """Only the harness may set the world up. Without a state token, we cannot tell the harness from the agent."""
        return self.state_token is None or self.sees_state(headers)

    def objection(self, headers: Headers) -> tuple[int, str] | None:
        """A page in the user's browser can reach loopback too, by its own name or from its own origin."""
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._knows(_hostname(f"//{host}")):
            return 421, "This server does not go by that Host. Add it with --allow-host."
        if origin is not None and origin.partition("://")[2] != host:
            return 403, "Requests from a web page's origin are refused."
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self.token is not None and not (scheme.lower() == "bearer" and _matches(given.strip(), self.token)):
            return 401, "Send the token as: Authorization: Bearer TOKEN"
        return None

    def _knows(self, name: str) -> bool:
        if is_loopback(name) or name in map(str.lower, (self.host, *self.allowed_hosts)):
            return True
        try:
            ipaddress.ip_address(name)  # An address cannot be rebound, as a name can.
        except ValueError:
            return False
        return not is_loopback(self.host)


def _hostname(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _matches(given: str, token: str | None) -> bool:
    return token is not None and hmac.compare_digest(given.encode(errors="replace"), token.encode(errors="replace"))


def token_in(variable: str | None, flag: str) -> str | None:
    if variable is None:
        return None
    if len(token := os.environ.get(variable, "").strip()) < _SHORTEST_TOKEN:
        message = f"The variable that {flag} names must hold {_SHORTEST_TOKEN} characters or more."
        raise InputError(message, "Give its name, not the token.")
    return token


class Guard:
    def __init__(self, app: ASGIApp, access: Access, largest_request: int) -> None:
        self._app, self._access, self._largest = app, access, largest_request

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        objection = None if scope["type"] == "lifespan" else self._access.objection(Headers(scope=scope))
        if scope["type"] == "websocket" and objection:
            await send({"type": "websocket.close"})
        elif scope["type"] != "http":
            await self._app(scope, receive, send)
        elif objection is not None:
            await JSONResponse({"error": objection[1]}, objection[0])(scope, receive, send)
        else:
            await self._pass_on_whole(scope, receive, send)

    async def _pass_on_whole(self, scope: Scope, receive: Receive, send: Send) -> None:
        """No route sees a request before all of it has come. Its size is counted, since it need not be declared."""
        body, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                return
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > self._largest:
                refusal = JSONResponse({"error": f"A request may have at most {self._largest:,} bytes."}, 413)
                await refusal(scope, receive, send)
                return
        first: list[Message] = [{"type": "http.request", "body": bytes(body)}]

        async def replayed() -> Message:
            return first.pop() if first else await receive()

        await self._app(scope, replayed, send)
