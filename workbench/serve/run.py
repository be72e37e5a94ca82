"""Serving until the process is told to stop."""

from __future__ import annotations

import asyncio
import gc
import signal
import sys

from starlette.routing import BaseRoute

from workbench.drivers import consent
from workbench.serve.agentenv import AgentEnvServer
from workbench.serve.agentenv_rules import seat
from workbench.serve.guard import Access
from workbench.serve.lobby import Lobby
from workbench.serve.openenv import OpenEnvServer
from workbench.serve.web import Lifetime, listen, server_for

_OBJECTS_BETWEEN_COLLECTIONS = 5_000
"""Steps in flight are not garbage, and by default they would be searched for it every few steps."""


def serve(lobby: Lobby, protocol: str, access: Access, port: int | None) -> None:
    """Without a port, MCP on stdio."""
    # Sessions are marked interrupted, and workers ended, on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    bench = lobby.bench
    if bench.acts_on_host:
        message = f"The tools of {bench.resolved.target} act on this machine, and clients would choose what they do."
        consent.require(
            f"serve {bench.resolved.identity}", message, "Add --sandbox bubblewrap, or --yes.", lasting=False
        )
    bench.before_replay()
    bench.begin(lobby.scenario, lobby.seed).close()  # A mistake shows now, and not to the first client.
    bench.store.open()
    if port is None:
        from workbench.serve.mcp import serve_on_stdio

        asyncio.run(serve_on_stdio(lobby))
        return
    routes: list[BaseRoute] = []
    lifetimes: list[Lifetime] = []
    if protocol != "mcp":
        routes += (OpenEnvServer if protocol == "openenv" else AgentEnvServer)(lobby, access).routes()
    if protocol != "openenv":
        from workbench.serve.mcp import mcp_route

        route, lifetime = mcp_route(lobby, seat if protocol == "agentenv" else None)
        routes, lifetimes = [*routes, route], [lifetime]
    with listen(access.host, port) as listener:
        host = f"[{access.host}]" if ":" in access.host else access.host
        address = f"http://{host}:{listener.getsockname()[1]}{'/mcp' * (protocol == 'mcp')}"
        lobby.note(f"Serving {bench.resolved.target} as {protocol} at {address}")
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        server_for(lobby, access, routes, *lifetimes).run([listener])
