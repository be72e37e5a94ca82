"""Whether an MCP server is at a URL. The MCP library is slow to import, so that waits until it may be needed."""

from __future__ import annotations

import contextlib

from workbench.frameworks.mcp import FRAMEWORK
from workbench.frameworks.registry import load_host
from workbench.frameworks.shared.remote_address import Address, json_in
from workbench.model.errors import RunError
from workbench.model.target import Launch
from workbench.worker.host import Context, Host

_INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 0,
    "method": "initialize",
    "params": {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "probe", "version": "1"}},
}


class McpProbe(Host):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        if launch.location.startswith("http"):
            load_host(FRAMEWORK.host).warm(launch)

    @classmethod
    def probe(cls, url: str, context: Context, tried: list[tuple[str, int]]) -> Host | None:
        if not url.startswith("http"):
            return None
        address = Address(url, context.launch.headers)
        for path in ("",) if address.path else ("", "/mcp"):
            endpoint, status = _try_mcp(address, path)
            if endpoint:
                host: Host = load_host(FRAMEWORK.host).open(endpoint, context)
                return host
            tried.append((f"MCP's initialize gave HTTP {status}", status))
        return None


def _try_mcp(address: Address, path: str) -> tuple[str | None, int]:
    """The endpoint, if that path answers in JSON-RPC, and its HTTP status."""
    with address.request("POST", path, _INITIALIZE, {"Accept": "application/json, text/event-stream"}) as response:
        streams = response.is_success and "text/event-stream" in response.headers.get("content-type", "")
        reply = json_in(response)
    if session := response.headers.get("mcp-session-id"):
        with contextlib.suppress(RunError), address.request("DELETE", path, None, {"Mcp-Session-Id": session}):
            pass
    # Servers differ on the final slash, and point from one spelling to the other.
    if response.is_redirect and response.next_request is not None:
        moved = str(response.next_request.url)
        if moved != address.url(path) and moved.rstrip("/") == address.url(path).rstrip("/"):
            return moved, response.status_code
    speaks = streams or (isinstance(reply, dict) and "jsonrpc" in reply)
    return address.url(path) if speaks and response.status_code not in (401, 403) else None, response.status_code
