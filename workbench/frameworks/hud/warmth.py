"""Does once, in the parent, what HUD, FastMCP, uvicorn and httpx would otherwise do slowly in every instance."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import importlib

import fastmcp
import uvicorn

from workbench.frameworks.hud import templates, tools  # noqa: F401

_IMPORTED_ON_USE = (
    "anyio._backends._asyncio",
    "httpcore",
    "hud.graders",
    "jsonschema",
    "uvicorn.lifespan.on",
    "uvicorn.loops.auto",
    "uvicorn.protocols.websockets.websockets_sansio_impl",
)


def warm() -> None:
    tools.watch_servers()
    for name in _IMPORTED_ON_USE:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    asyncio.run(_rehearse())
    gc.freeze()  # A full collection in a fork would copy every page of the framework.


async def _rehearse() -> None:
    """One tool call, with no socket and no thread."""
    server = fastmcp.FastMCP("sample")

    async def sample(text: str, number: int = 0) -> str:
        return text

    server.tool(sample)
    uvicorn.Config(server.http_app(), log_config=None).load()
    async with fastmcp.Client(server) as client:
        await client.list_tools()
        await client.call_tool_mcp("sample", {"text": ""})
