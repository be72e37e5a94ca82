"""Calling an ASGI app directly, on this thread."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

from workbench.frameworks.rest.host import Reply
from workbench.frameworks.rest.requests import Request
from workbench.frameworks.shared.seat import PausingLoop
from workbench.model.failure import locating_interruptions


class Caller:
    """An exception in a route reaches the caller, since Starlette raises it again after answering 500."""

    def __init__(self, app: Any) -> None:
        self._app, self._loop, self._exits = app, PausingLoop(), contextlib.AsyncExitStack()
        self._state = self._run(self._exits.enter_async_context(app.router.lifespan_context(app))) or {}
        self.endpoint: Any = None
        """The function of the route that matched last."""

    def send(self, request: Request) -> Reply:
        body = b"" if request.body is None else json.dumps(request.body).encode()
        headers = {"host": "127.0.0.1", "content-type": "application/json", "content-length": str(len(body))}
        scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": "1.1",
            "scheme": "http",
            "method": request.method,
            "path": request.path,
            "root_path": "",
            "query_string": urlencode(request.query, doseq=True).encode(),
            "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
            "client": ("127.0.0.1", 0),
            "state": dict(self._state),
        }
        unread, sent = [{"type": "http.request", "body": body}], []

        async def receive() -> Any:
            return unread.pop() if unread else await self._loop.create_future()

        async def send(message: dict[str, Any]) -> None:
            sent.append(message)

        self._run(self._app(scope, receive, send))
        self.endpoint = scope.get("endpoint")
        return Reply(sent[0]["status"], b"".join(message.get("body", b"") for message in sent))

    def close(self) -> None:
        self._run(self._exits.aclose())

    def _run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        from anyio import to_thread

        threaded, to_thread.run_sync = to_thread.run_sync, _run_here  # type: ignore[assignment]
        try:
            with locating_interruptions(running := self._loop.create_task(coroutine)):
                return self._loop.run_until_complete(running)
        finally:
            to_thread.run_sync = threaded


async def _run_here(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """A synchronous route would run in a pool's thread, where it could be neither traced nor interrupted."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    # As in that thread, it sees no running loop, and so may call asyncio.run().
    asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        return function(*args)
    finally:
        asyncio._set_running_loop(loop)
        asyncio._enter_task(loop, task)
