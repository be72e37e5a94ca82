"""An environment's MCP capabilities, called through HUD's own client and named as HUD's agents name them."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import logging
from typing import Any
from urllib.parse import urlsplit

import fastmcp
from fastmcp.exceptions import NotFoundError, ValidationError
from fastmcp.server.mixins import transport
from hud.capabilities import MCPClient

from workbench.frameworks.hud import ports
from workbench.frameworks.shared.arguments import arguments_of
from workbench.model.action import Call
from workbench.model.description import Tool
from workbench.model.errors import InputError, RunError, suggest
from workbench.model.failure import describe_failure, is_user_code
from workbench.model.step import StepError
from workbench.model.values import Json, tag_numbers
from workbench.worker.host import observed

# They would fill each step's log with requests and port numbers. A tool's traceback is attached to its step instead.
_CHATTY = (
    "uvicorn.access",
    "uvicorn.error",
    "httpx",
    "mcp.server.lowlevel.server",
    "mcp.server.streamable_http",
    "mcp.server.streamable_http_manager",
    "mcp.client.streamable_http",
    "fastmcp.server.mixins.transport",
)
_failures: list[BaseException] = []


@functools.cache
def watch_servers() -> None:
    """Keep what a tool in this process raises: only its message crosses the wire."""
    call_tool = fastmcp.FastMCP.call_tool

    @functools.wraps(call_tool)
    async def watched(*args: Any, **kwargs: Any) -> Any:
        try:
            return await call_tool(*args, **kwargs)
        except BaseException as failure:
            if type(failure).__name__ in ("CancelledError", "GeneratorExit"):
                raise
            _failures.append(failure)
            if isinstance(failure, Exception):
                raise
            raise RuntimeError("The tool was stopped.") from None  # Else the server would die without a reply.

    fastmcp.FastMCP.call_tool = watched
    transport.log_server_banner = lambda *args, **kwargs: None
    for name in _CHATTY:
        logging.getLogger(name).addFilter(lambda record: record.levelno >= logging.WARNING)
    logging.getLogger("fastmcp.server.server").addFilter(lambda record: "tool" not in str(record.msg))


def is_mcp(capability: Any) -> bool:
    return bool(capability.protocol.partition("/")[0] == "mcp")


def is_playable(capability: Any) -> bool:
    """Every rewind replays the calls, so they go to no other machine."""
    return is_mcp(capability) and urlsplit(capability.url).hostname in ports.LOOPBACK


class Toolbox:
    def __init__(self, capabilities: list[Any]) -> None:
        self._capabilities = capabilities
        self._clients: dict[str, Any] = {}
        self._routes: dict[str, tuple[Any, str]] = {}
        self.tools: tuple[Tool, ...] = ()

    async def refresh(self) -> None:
        """Connect where need be, and list the tools, as an agent does when its task begins."""
        tools, self._routes = [], {}
        for capability in self._capabilities:
            if capability.name not in self._clients:
                await asyncio.sleep(0)  # The server's task may not have begun yet.
                try:
                    self._clients[capability.name] = await MCPClient.connect(capability)
                except Exception as error:
                    message = f"The capability '{capability.name}' does not answer at {capability.url}: {error}"
                    raise RunError(message, "Start its server in an @env.initialize hook, or beforehand.") from None
            client = self._clients[capability.name]
            for tool in await client.list_tools():
                name = f"{capability.name}__{tool.name}" if len(self._capabilities) > 1 else tool.name
                self._routes[name] = client, tool.name
                tools.append(Tool(name, tool.description or "", tag_numbers(tool.inputSchema)))
        self.tools = tuple(tools)

    async def call(self, call: Call) -> tuple[Json, StepError | None]:
        if call.tool not in self._routes:
            advice = f"There is no tool '{call.tool}'. {suggest(call.tool, self._routes)}"
            return f"unknown tool: {call.tool!r}", StepError("invalid", advice)
        try:
            arguments = arguments_of(call)
        except InputError as mistake:
            return mistake.message, StepError("invalid", mistake.message)
        client, name = self._routes[call.tool]
        _failures.clear()
        try:
            result = await client.call_tool(name, arguments)
        except Exception as failure:
            return f"tool error: {failure}", describe_failure(failure, "refusal")
        if stopped := next((each for each in _failures if not isinstance(each, Exception)), None):
            raise stopped
        blocks = [
            each.text if each.type == "text" else each.model_dump(mode="json", exclude_none=True)
            for each in result.content
        ]
        content = blocks[0] if len(blocks) == 1 else blocks or result.structuredContent
        return observed(content), _error(str(content)) if result.isError else None

    async def close(self) -> None:
        for client in self._clients.values():
            with contextlib.suppress(Exception):
                await client.close()


def _error(text: str) -> StepError:
    if not _failures:
        return StepError("invalid" if "validation error" in text else "refusal", text)
    failure = _failures[0]
    error = describe_failure(failure.__cause__ or failure, "refusal")
    reached_the_tool = error.source is not None and is_user_code(error.source.file)
    if isinstance(failure, (NotFoundError, ValidationError)) and not reached_the_tool:
        problems: list[Any] = getattr(failure.__cause__, "errors", list)()
        brief = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in problems)
        return StepError("invalid", brief or text)
    return error
