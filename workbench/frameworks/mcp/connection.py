"""One session with a server, as blocking calls that a timeout or the user can interrupt."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import json
import sys
import threading
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import mcp
import mcp_types
import pydantic
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from workbench.frameworks.mcp.transports import Http, Stdio
from workbench.model.description import Tool
from workbench.model.values import tag_numbers
from workbench.model.version import VERSION
from workbench.worker.model_calls import guard

T = TypeVar("T")

_POLL_SECONDS = 0.1
_LAST_WORDS_SECONDS = 0.5
_CLOSE_SECONDS = 1.0


class ServerLost(Exception):
    """The server died or the connection dropped. Only a reset can go on from here."""


class Rejected(Exception):
    """The server answered with a protocol error, and is still there."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class Reply:
    blocks: list[dict[str, Any]]
    structured: Any = None
    failed: bool = False
    code: int = 0
    """The code of a protocol error."""

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.blocks if block["type"] == "text")

    @property
    def content(self) -> Any:
        """What a model is sent: text as a string, other blocks as they are, and a list where there are several."""
        parts = [block["text"] if block["type"] == "text" else block for block in self.blocks]
        return parts[0] if len(parts) == 1 else parts or self.structured

    @property
    def data(self) -> Any:
        """What a program wants: the structured result, else the content with any JSON parsed."""
        if isinstance(self.structured, dict) and self.structured.keys() == {"result"}:
            return parsed(self.structured["result"])
        return parsed(self.content) if self.structured is None else self.structured


def parsed(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


class Connection:
    """The client lives on a thread of its own: it must answer pings between steps, and a check may be async itself."""

    client: mcp.Client
    models: Sequence[str] = ()
    """The addresses that the server has keys for. Its calls cannot be seen from here, so any request may be one."""

    def __init__(self, link: Stdio | Http, mode: str) -> None:
        self._link = link
        self._loop = asyncio.new_event_loop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_forever, name="mcp client", daemon=True)
        self._thread.start()
        self._lost: str | None = None
        ready: concurrent.futures.Future[None] = concurrent.futures.Future()
        self._owner = asyncio.run_coroutine_threadsafe(self._own(mode, ready), self._loop)
        try:
            self._wait(ready)
        except BaseException:
            self._owner.cancel()
            self.close()
            raise

    @classmethod
    def open(cls, link: Callable[[], Stdio | Http]) -> Connection:
        """The handshake comes first: probing for the revision without one makes older servers log pages of errors."""
        try:
            return cls(link(), "legacy")
        except Rejected:
            return cls(link(), "auto")

    async def _own(self, mode: str, ready: concurrent.futures.Future[None]) -> None:
        """The client must be entered and left in one task."""
        async with mcp.Client(
            self._link.transport(),
            mode=mode,
            cache=None,
            validate_tool_results=False,
            logging_callback=_log,
            client_info=mcp_types.Implementation(name="env-workbench", version=VERSION),
        ) as self.client:
            ready.set_result(None)
            await self._closing.wait()

    def request(self, send: Callable[[mcp.Client], Coroutine[Any, Any, T]]) -> T:
        for address in self.models:
            guard.require(address)
        return self._request(send)

    def _request(self, send: Callable[[mcp.Client], Coroutine[Any, Any, T]]) -> T:
        if self._lost:
            raise ServerLost(self._lost)
        pending = asyncio.run_coroutine_threadsafe(send(self.client), self._loop)
        try:
            return self._wait(pending)
        finally:
            pending.cancel()

    def _wait(self, pending: concurrent.futures.Future[T]) -> T:
        either: list[concurrent.futures.Future[Any]] = [pending, self._owner]
        while not concurrent.futures.wait(either, _POLL_SECONDS, concurrent.futures.FIRST_COMPLETED).done:
            # A child of the server may hold its pipes open.
            if self._link.gone and not concurrent.futures.wait([pending], _LAST_WORDS_SECONDS).done:
                break
        ended = next((each for each in either if each.done() and not each.cancelled()), None)
        failure = ended and ended.exception()
        if ended is pending and failure is None:
            return pending.result()
        while inner := getattr(failure, "exceptions", None):
            failure = inner[0]
        if isinstance(failure, pydantic.ValidationError):
            problem = failure.errors()[0]
            raise Rejected(f"The reply is not valid MCP: {'.'.join(map(str, problem['loc']))}: {problem['msg']}.")
        if isinstance(failure, MCPError) and not isinstance(failure, (ConnectionClosedError, SessionNotFoundError)):
            message = " ".join(filter(None, (self._link.trouble(lost=False), failure.error.message)))
            raise Rejected(message, failure.error.code)
        cause = (failure.__cause__ or failure) if failure else None
        detail = f": {str(cause).rstrip('.') or type(cause).__name__}" if cause else ""
        self._lost = self._link.trouble(lost=True) or f"The connection to the server was lost{detail}."
        if isinstance(failure, SessionNotFoundError):
            self._lost = "The server no longer knows this session: it expired, or the server restarted."
        raise ServerLost(self._lost)

    def call(self, tool: str, arguments: dict[str, Any]) -> Reply:
        try:
            result = self.request(lambda client: client.call_tool(tool, arguments))
        except Rejected as rejected:
            return Reply([{"type": "text", "text": str(rejected)}], failed=True, code=rejected.code)
        blocks = [block.model_dump(by_alias=True, exclude_none=True) for block in result.content]
        return Reply(blocks, result.structured_content, bool(result.is_error))

    def tools(self) -> dict[str, Tool]:
        listed = self._listed("tools")
        return {each.name: Tool(each.name, each.description or "", tag_numbers(each.input_schema)) for each in listed}

    def prompts(self) -> list[mcp_types.Prompt]:
        with contextlib.suppress(Rejected):
            return self._listed("prompts") if self.client.server_capabilities.prompts else []
        return []

    def _listed(self, kind: str) -> list[Any]:
        async def every_page(client: mcp.Client) -> list[Any]:
            items: list[Any] = []
            cursors: list[str | None] = [None]
            while True:
                page = await getattr(client, f"list_{kind}")(cursor=cursors[-1])
                items += getattr(page, kind)
                if page.next_cursor in cursors:  # None ends the list. An empty text is a cursor.
                    return items
                cursors.append(page.next_cursor)

        try:
            return self._request(every_page)
        except Rejected as rejected:
            if rejected.code == mcp_types.METHOD_NOT_FOUND:
                return []
            raise

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closing.set)
        concurrent.futures.wait([self._owner], _CLOSE_SECONDS)
        self._link.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join(_CLOSE_SECONDS)
        if not self._thread.is_alive():
            self._loop.close()


async def _log(params: mcp_types.LoggingMessageNotificationParams) -> None:
    print(f"[{params.level}] {params.data}", file=sys.stderr)
