"""An ASGI app on a free loopback port, run by the wire's loop on this thread."""

from __future__ import annotations

import asyncio
import functools
import socket
from collections.abc import Callable
from typing import Any

import uvicorn

from workbench.frameworks.agentenv.wire import Wire
from workbench.frameworks.shared.remote_address import Address
from workbench.model.errors import RunError


class Listener:
    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        # Only with the protocol named does asyncio turn off Nagle's delay.
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._socket.bind(("127.0.0.1", 0))
        self.port: int = self._socket.getsockname()[1]
        self.address = Address(f"http://127.0.0.1:{self.port}", {})
        self._server: Any = None

    def serve(self, app: Any) -> None:
        app = watched(app, self._wire)
        config = uvicorn.Config(
            lambda: app, factory=True, log_config=None, access_log=False, interface="asgi3", ws="none"
        )
        config.load()
        # Not `serve`, which would take over the signals.
        server = self._server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        self._wire.run(server.startup([self._socket]))
        if not server.started:
            raise RunError("The server failed as it started.", "See its log.")

    def close(self) -> None:
        for each in getattr(self._server, "servers", ()):
            each.close()
        for connection in list(self._server.server_state.connections) if self._server else ():
            connection.transport.abort()
        self._socket.close()


def watched(function: Any, wire: Wire, note: Callable[[Exception], None] = lambda failure: None) -> Any:
    """A server answers an exception with an error. An interruption or an exit must end the step instead."""

    @functools.wraps(function, updated=())
    async def watching(*args: Any, **kwargs: Any) -> Any:
        try:
            return await function(*args, **kwargs)
        except Exception as failure:
            note(failure)
            raise
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as failure:
            wire.stop_with(failure)
            raise RuntimeError("Stopped.") from None

    return watching
