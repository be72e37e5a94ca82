"""Tool servers and runtimes, kept in this process and in this instance's folder.

verifiers starts a process for each toolset, which costs seconds and hides its tracebacks and its state.
"""

from __future__ import annotations

import contextlib
import itertools
import logging
import os
import sys
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pydantic
from mcp.server.mcpserver import MCPServer
from verifiers.v1.harnesses.utils.mcp import mcp_content_to_chat_content
from verifiers.v1.mcp import launch
from verifiers.v1.mcp.server import _call_state
from verifiers.v1.runtimes import SubprocessConfig, provision_runtime
from verifiers.v1.runtimes.subprocess import SubprocessRuntime

from workbench.frameworks.verifiers import v1_stage
from workbench.model.failure import describe_failure
from workbench.model.messages import Message
from workbench.model.step import StepError

_numbers = itertools.count()


class LocalRuntime(SubprocessRuntime):
    """The subprocess runtime, with a folder whose name repeats and whose files are part of the state."""

    async def start(self) -> None:
        names = (f"runtime-{number}".removesuffix("-1") for number in itertools.count(1))
        folders = (Path(v1_stage.current().folder, name) for name in names)
        self.workdir = next(folder for folder in folders if not os.path.lexists(folder))
        self.workdir.mkdir()
        self.info.id = str(self.workdir)

    async def teardown(self) -> None:
        """The files stay until the next reset, so that the last step shows what was graded."""
        folder, self.workdir = self.workdir, None  # type: ignore[assignment]
        v1_stage.current().spent_folders += [folder] if folder else []
        await super().teardown()


def runtime_class(config: Any) -> type[LocalRuntime]:
    if config.type != "subprocess":
        raise RuntimeError(f"The environment asked for the {config.type} runtime. Only the local one is started here.")
    return LocalRuntime


class Server:
    def __init__(self, declared: Any, folder: str, per_task: bool) -> None:
        self.module, kind = _afresh(type(declared))
        self.toolset = kind(kind._config_cls().model_validate_json(declared.config.model_dump_json()))
        self.toolset._pull_state, self.toolset._push_state = self._pull_state, self._push_state
        self._folder, self.per_task = folder, per_task
        self._mcp: Any = None
        self._trace: Any = None

    async def attach(self, trace: Any) -> list[Message]:
        """The tools, once the server is set up for that trace's task."""
        if self._mcp is None:
            if self.per_task:
                with self.in_its_folder():
                    await self.toolset.setup_task(trace.task.data.model_copy(deep=True))
            self._mcp = registered(self.toolset)
        return definitions(self._mcp)

    async def call(self, trace: Any, name: str, arguments: dict[str, Any]) -> Any:
        self._trace = trace
        try:
            with self.in_its_folder():
                return mcp_content_to_chat_content((await self._mcp.call_tool(name, arguments)).content)
        except Exception as failure:
            cause = failure.__cause__ or failure
            is_misuse = isinstance(cause, pydantic.ValidationError) and cause.title.endswith("Arguments")
            error = StepError("invalid", str(failure)) if is_misuse else describe_failure(cause, "refusal")
            v1_stage.current().tool_errors.append(error)
            return str(failure)

    @contextlib.contextmanager
    def in_its_folder(self) -> Iterator[None]:
        before = os.getcwd()
        os.chdir(self._folder)
        try:
            yield
        finally:
            os.chdir(before)

    # Through JSON, as between the two processes: a tool that raises changes nothing.
    async def _pull_state(self) -> Any:
        return self.toolset._state_adapter.validate_json(self._trace.state.model_dump_json())

    async def _push_state(self, before: bytes) -> None:
        if (after := self.toolset._state_adapter.dump_json(_call_state.get())) != before:
            self._trace.state = type(self._trace.state).model_validate_json(after)


def warm() -> None:
    def sample(text: str) -> str:
        return text

    _new_server("sample").add_tool(sample)


def registered(toolset: Any) -> Any:
    server = _new_server(toolset.server_name or type(toolset).__name__)
    toolset.register(server)
    return server


def _new_server(name: str) -> Any:
    logging.basicConfig(format="%(message)s")  # Or the server would set up logging its own way, for the whole process.
    return MCPServer(name)


def definitions(server: Any) -> list[Message]:
    tools = server._tool_manager.list_tools()
    return [{"name": each.name, "description": each.description or "", "parameters": each.parameters} for each in tools]


def qualified(prefix: str, definition: Message) -> Message:
    return {**definition, "name": f"{prefix}_{definition['name']}" if prefix else definition["name"]}


def _afresh(kind: Any) -> tuple[ModuleType, Any]:
    """The class from a new run of its module. A server's globals start anew, and no reward can see them."""
    home = sys.modules[kind.__module__]
    module = sys.modules[f"{home.__name__}@server"] = ModuleType(f"{home.__name__}@server")
    module.__file__, module.__package__ = home.__file__, home.__package__
    spec: Any = home.__spec__
    exec(spec.loader.get_code(spec.name), vars(module))
    return module, vars(module).get(kind.__qualname__, kind)


@contextlib.asynccontextmanager
async def serve(declared: Any, harness_runtime: Any = None, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    """In place of the function with which verifiers launches a server, shared or for one task."""
    servers = v1_stage.current().servers
    async with contextlib.AsyncExitStack() as stack:
        runtime = harness_runtime
        if runtime is None or not getattr(declared.config, "colocated", False):
            runtime = await stack.enter_async_context(provision_runtime(SubprocessConfig()))
        server = Server(declared, str(runtime.workdir), per_task=harness_runtime is not None)
        await stack.enter_async_context(server.toolset._exit_stack)
        with server.in_its_folder():
            await server.toolset.setup()
        address = f"in-process://server-{next(_numbers)}"
        servers[address] = server
        yield launch._ServedServer(address, runtime)
