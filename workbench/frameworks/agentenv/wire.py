"""Blocking HTTP requests, made on an event loop that servers in this process share and that stands still between."""

from __future__ import annotations

import asyncio
import json
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

import httpx

from workbench.frameworks.agentenv.card import Card, Method
from workbench.frameworks.shared import frames
from workbench.frameworks.shared.remote_address import Address, certificates
from workbench.frameworks.shared.seat import PausingLoop
from workbench.model.errors import InputError
from workbench.model.step import ErrorKind
from workbench.model.text import clip

T = TypeVar("T")

_CONNECT_SECONDS = 15
_CLOSE_SECONDS = 1.0


class Refused(Exception):
    """The server said no, and is still there."""

    def __init__(self, message: str, kind: ErrorKind = "refusal", status: int = 0) -> None:
        super().__init__(clip(message, 2000))
        self.kind, self.status = kind, status


class Lost(Exception):
    """No answer came, so what the request did is unknown. Only a reset can go on from here."""

    def __init__(self, message: str, kind: ErrorKind = "crash") -> None:
        super().__init__(clip(message, 2000))
        self.kind = kind


class Wire:
    def __init__(self, direct: bool) -> None:
        """`direct` ignores the proxies that variables name."""
        self.loop = PausingLoop()
        asyncio.set_event_loop(self.loop)
        # The step's own timeout is the only limit on a reply. A connection that was kept may be closed under a call.
        self._client = httpx.AsyncClient(
            verify=certificates(),
            trust_env=not direct,
            timeout=httpx.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx.Limits(keepalive_expiry=1),
        )
        self._stopped: asyncio.Future[BaseException] = self.loop.create_future()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        task = self.loop.create_task(work)
        either: list[asyncio.Future[Any]] = [task, self._stopped]
        try:
            with frames.locating_interruptions(self.loop, frames.Locals()):
                self.loop.run_until_complete(asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED))
            if self._stopped.done():
                failure, self._stopped = self._stopped.result(), self.loop.create_future()
                raise failure
            return task.result()
        finally:
            task.cancel()

    def stop_with(self, failure: BaseException) -> None:
        """Have `run` raise what a server in this process would swallow, such as an interruption or an exit."""
        if not self._stopped.done():
            self._stopped.set_result(failure)

    def send(
        self, address: Address, verb: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> httpx.Response:
        """A GET's body becomes its query."""
        sent = httpx.Headers(address.headers)
        sent.update({"Content-Type": "application/json", **(headers or {})})
        try:
            content = None if body is None else json.dumps(body, allow_nan=False, ensure_ascii=False).encode()
        except (TypeError, ValueError) as error:
            raise InputError(f"The arguments are not JSON: {error}.") from None
        url = httpx.URL(address.url(path))
        if verb == "GET":
            url, content = url.copy_merge_params(body) if body else url, None
        try:
            return self.run(self._client.request(verb, url, content=content, headers=sent))
        except httpx.HTTPError as error:
            reason = str(error).rstrip(".") or type(error).__name__
            raise Lost(f"The connection to the server was lost: {reason}.") from None

    def ask(self, address: Address, verb: str, path: str, body: Any = None, role: str | None = None) -> Any:
        return answer_in(self.send(address, verb, path, body, {"AgentEnv-Role": role} if role else None))

    def invoke(self, card: Card, method: Method, arguments: dict[str, Any]) -> Any:
        return self.ask(card.address, method.verb, method.path, arguments)

    def data(self, card: Card, method: str, params: dict[str, Any]) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return result_in(self.ask(card.address, "POST", card.rpc_path, request), f"{method} failed: ")

    def close(self) -> None:
        """Whatever runs on the loop is cancelled, and gets a moment to clean up."""
        if self.loop.is_closed():
            return
        self.loop.set_exception_handler(lambda loop, context: None)
        tasks = asyncio.all_tasks(self.loop)
        for task in tasks:
            task.cancel()
        tasks.add(self.loop.create_task(self._client.aclose()))
        silenced = logging.root.manager.disable
        logging.disable()  # Servers report being cancelled as an error.
        try:
            self.loop.run_until_complete(asyncio.wait(tasks, timeout=_CLOSE_SECONDS))
        finally:
            logging.disable(silenced)
        self.loop.close()


def answer_in(response: httpx.Response) -> Any:
    try:
        body = response.json()
    except ValueError:
        body = response.text
    if response.is_success:
        return body
    status = response.status_code
    error = body.get("error", body) if isinstance(body, dict) else body
    message = f"{_words(error) or response.reason_phrase} (HTTP {status})"
    if status in (502, 503, 504):
        raise Lost(message, "timeout" if status == 504 else "crash")
    raise Refused(message, "invalid" if status in (400, 404, 422) else "refusal", status)


def result_in(reply: Any, prefix: str = "") -> dict[str, Any]:
    """The result of a JSON-RPC reply."""
    if isinstance(reply, dict) and (error := reply.get("error")):
        is_invalid = isinstance(error, dict) and error.get("code") in (-32601, -32602)
        raise Refused(prefix + _words(error), "invalid" if is_invalid else "refusal")
    if not isinstance(reply, dict) or "result" not in reply:
        raise Refused(f"{prefix}The reply is not JSON-RPC: {reply!r:.200}")
    return reply["result"] if isinstance(reply["result"], dict) else {}


def _words(error: Any) -> str:
    """The gateway's errors are text, and the SDK's are objects."""
    if not isinstance(error, dict) or "message" not in error:
        return str(error).strip()
    detail = error["data"].get("detail") if isinstance(error.get("data"), dict) else None
    applied = "It may have taken effect." if error.get("applied") in ("yes", "unknown") else None
    return " ".join(str(part) for part in (error["message"], detail, error.get("hint"), applied) if part)
