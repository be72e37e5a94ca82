"""The environment for HUD: one template, `play`, and the tools as an MCP capability on a free loopback port."""

from __future__ import annotations

import asyncio
import contextlib
import socket
from collections.abc import AsyncGenerator, Iterator
from typing import Any

import uvicorn
from hud import Environment
from hud.capabilities import Capability
from hud.graders import EvaluationResult

from . import seat
from .episodes import MANIFEST, Episode
from .tool_server import ToolServer


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are left to HUD."""
        yield


class _Tools:
    """Serves the tools from HUD's start to its stop."""

    server: ToolServer

    async def start(self) -> str:
        self.server = ToolServer(("say", "finish"))
        # Only with the protocol named does asyncio turn off Nagle's delay.
        listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        app = self.server.streamable_http_app()
        self._web = _Server(
            uvicorn.Config(app, log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=1)
        )
        self._serving = asyncio.create_task(self._web.serve([listener]))
        return f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

    async def stop(self) -> None:
        self._web.should_exit = True
        await self._serving


def make_environment() -> Any:
    """Each has its own port and plays one episode at a time, so several can run side by side."""
    env, tools, in_play = Environment(MANIFEST["name"]), _Tools(), asyncio.Lock()

    async def start() -> None:
        env.add_capability(Capability.mcp(url=await tools.start()))

    async def play(scenario: str | None = None, seed: int | None = None) -> AsyncGenerator[Any, Any]:
        # A tool call does not say which of HUD's sessions it comes from.
        if in_play.locked():
            raise RuntimeError("Another task is in play here. Grade or cancel it, or give each task its own runtime.")
        async with in_play:
            episode = tools.server.episode = await asyncio.to_thread(Episode, scenario, seed)
            try:
                answer = yield episode.prompt
                total = await asyncio.to_thread(seat.graded, episode, None if answer is None else str(answer))
                yield EvaluationResult(reward=total, info={"terms": episode.terms})
            finally:
                tools.server.episode = None
                await asyncio.to_thread(episode.close)

    env.initialize(start)
    env.shutdown(tools.stop)
    env.template(id="play", description=MANIFEST["summary"])(play)
    return env
