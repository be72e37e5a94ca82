"""Serving until the process is told to stop."""

from __future__ import annotations

import asyncio
import gc
import signal
import sys

from starlette.routing import BaseRoute

from workbench.serve.agentenv import AgentEnvServer
from workbench.serve.agentenv_rules import seat
from workbench.serve.client_pool import ClientPool
from workbench.serve.guard import Access
from workbench.serve.openenv import OpenEnvServer
from workbench.serve.web import Lifetime, listen, server_for
from workbench.targets import consent

_OBJECTS_BETWEEN_COLLECTIONS = 5_000
"""By default the garbage collector would run every few steps, and find only steps that are still in use."""


def serve(client_pool: ClientPool, protocol: str, access: Access, port: int | None) -> None:
    """Without a port, MCP on stdio."""
    # Sessions are marked interrupted, and workers ended, on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    opened = client_pool.opened
    opened.live = True
    if opened.acts_on_host:
        message = f"The tools of {opened.resolved.target} act on this machine, and clients would choose what they do."
        consent.require(
            f"serve {opened.resolved.identity}", message, "Add --sandbox bubblewrap, or --yes.", lasting=False
        )
    opened.before_replay()
    opened.begin(client_pool.scenario, client_pool.seed).close()  # A mistake shows now, and not to the first client.
    opened.store.open()
    if port is None:
        from workbench.serve.mcp import serve_on_stdio

        asyncio.run(serve_on_stdio(client_pool))
        return
    routes: list[BaseRoute] = []
    lifetimes: list[Lifetime] = []
    if protocol != "mcp":
        routes += (OpenEnvServer if protocol == "openenv" else AgentEnvServer)(client_pool, access).routes()
    if protocol != "openenv":
        from workbench.serve.mcp import mcp_route

        route, lifetime = mcp_route(client_pool, seat if protocol == "agentenv" else None)
        routes, lifetimes = [*routes, route], [lifetime]
    with listen(access.host, port) as listener:
        host = f"[{access.host}]" if ":" in access.host else access.host
        address = f"http://{host}:{listener.getsockname()[1]}{'/mcp' * (protocol == 'mcp')}"
        client_pool.note(f"Serving {opened.resolved.target} as {protocol} at {address}")
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        server_for(client_pool, access, routes, *lifetimes).run([listener])
