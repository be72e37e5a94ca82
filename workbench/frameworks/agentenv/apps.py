"""From an author's source to the app that it would serve, without letting it open a port of its own."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import linecache
import logging
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import mcp.server
import uvicorn

from workbench.frameworks.agentenv.card import CARD_PATH
from workbench.model.errors import InputError
from workbench.worker.importing import import_file
from workbench.worker.state.objects import FRAMEWORK_MACHINERY, attributes

_PROTOCOL = importlib.import_module("agentenv_protocol")
Environment: Any = _PROTOCOL.AgentEnvEnvironment
BOOKKEEPING = frozenset({"mcp", "_mounted", "_application", "_aee_card_config", "tool_access"})
_FAST_MCP: Any = vars(mcp.server).get("FastMCP")
FRAMEWORK_MACHINERY += filter(None, (_FAST_MCP, _PROTOCOL.AgentEnvApplication))

_served: list[Any] = []


@dataclass(frozen=True)
class App:
    server: Any
    """A FastMCP server or an ASGI app."""
    handler: Any
    """The author's object, whose attributes are the state."""

    def asgi(self) -> Any:
        make = getattr(self.server, "streamable_http_app", None) or getattr(self.server, "http_app", None)
        return make() if make else self.server

    def attributes(self) -> dict[str, Any]:
        found = {} if self.handler is None else attributes(self.handler)
        return {name: value for name, value in found.items() if name not in BOOKKEEPING}


@functools.cache
def guard() -> None:
    """Left alone, a server would listen on every interface, and never return."""

    def note(app: Any, *args: Any, **kwargs: Any) -> None:
        _served.append(app)

    async def note_served(server: Any, *args: Any, **kwargs: Any) -> None:
        note(server.config.app)

    os.environ["MCP_HOST"] = "127.0.0.1"
    os.environ["no_proxy"] = ",".join(filter(None, (os.getenv("no_proxy") or os.getenv("NO_PROXY"), "127.0.0.1")))
    vars(uvicorn)["run"] = note
    vars(uvicorn)["Server"].serve = note_served
    if _FAST_MCP is not None:
        _FAST_MCP.run = note
    # These would fill each step's log with requests and port numbers.
    logging.basicConfig(format="%(levelname)s %(name)s: %(message)s", level=logging.INFO)
    for name in ("httpx", "uvicorn", "agentenv_gateway"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("mcp").setLevel(logging.ERROR)


def handler_of(server: Any) -> Any:
    """The object mounted on a FastMCP server or a Starlette app, if there is one."""
    held = attributes(server)
    routes = held.get("_custom_starlette_routes") or held.get("_additional_http_routes")
    for route in routes or getattr(held.get("router"), "routes", ()):
        if getattr(route, "path", None) == CARD_PATH:
            return getattr(getattr(route.endpoint, "__self__", None), "handler", None)
    return None


def app_of(made: Any) -> App:
    """For an AgentEnvEnvironment object, or a server with a handler mounted on it."""
    if not isinstance(made, Environment):
        return App(made, handler_of(made))
    if made.mcp is None:
        made.create_app()
    elif not made._mounted:
        made.mount(made.mcp)
    return App(made.mcp, made)


def served_by(path: str, name: str | None = None) -> App:
    """What `python PATH` would serve, from a fresh run of the file. `name` is what it is deployed as."""
    guard()
    _served.clear()
    with _launched(path, name):
        module = import_file(path)
        if not _served:
            own_name, module.__name__ = module.__name__, "__main__"
            try:
                with contextlib.suppress(SystemExit):
                    exec(_main_block(path), vars(module))
            finally:
                module.__name__ = own_name
    if not _served or isinstance(_served[-1], str):
        raise InputError(f"Running {path} serves no environment.", "End it with MyEnvironment().serve().")
    return app_of(_served.pop())


def _main_block(path: str) -> Any:
    tree = ast.parse("".join(linecache.getlines(path)), path)
    tree.body = [node for node in tree.body if isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)]
    return compile(tree, path, "exec", dont_inherit=True)


@contextlib.contextmanager
def _launched(path: str, name: str | None) -> Iterator[None]:
    arguments, sys.argv = sys.argv, [path]
    if name:
        os.environ["ENVIRONMENT_NAME"] = name
    try:
        yield
    finally:
        sys.argv = arguments
        if name:
            del os.environ["ENVIRONMENT_NAME"]
