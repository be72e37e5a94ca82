"""The event loop that OpenEnv's server would provide, on the main thread."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import logging
import sys
import time
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from workbench.frameworks.shared.seat import PausingLoop
from workbench.model.failure import locating_interruptions

T = TypeVar("T")


class ServerLoop(PausingLoop):
    """Runs a synchronous tool between two runs of the loop: as on a thread, it sees no running loop."""

    def __init__(self) -> None:
        self._handed: deque[tuple[Callable[[], Any], asyncio.Future[Any]]] = deque()
        self._spent_in_tools = 0.0
        super().__init__()

    def time(self) -> float:
        return super().time() + self._spent_in_tools

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        threads = ThreadPoolExecutor()  # A trace only follows threads that start after it does.
        self.set_default_executor(threads)
        task = self.create_task(work)
        task.add_done_callback(self._finished)
        try:
            while not task.done():
                with locating_interruptions(task):
                    self.run_forever()
                while self._handed:
                    self._do(*self._handed.popleft())
            return task.result()
        finally:
            task.cancel()
            self._handed.clear()
            self.set_default_executor(ThreadPoolExecutor())
            threads.shutdown(wait=False)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self.stop()

    def hand_over(self, job: Callable[[], T]) -> asyncio.Future[T]:
        result: asyncio.Future[T] = self.create_future()
        self._handed.append((functools.partial(contextvars.copy_context().run, job), result))
        self.stop()
        return result

    def _do(self, job: Callable[[], Any], result: asyncio.Future[Any]) -> None:
        if result.cancelled():
            return
        started = time.monotonic()
        try:
            result.set_result(job())
        except StopIteration:  # A future refuses to hold it.
            result.set_exception(RuntimeError("coroutine raised StopIteration"))
        except Exception as failure:
            result.set_exception(failure)
        finally:
            self._spent_in_tools += time.monotonic() - started


class ToolFailures(logging.Filter):
    """The exceptions that FastMCP and OpenEnv reduce to a message, the tool's own first."""

    def __init__(self) -> None:
        super().__init__()
        self.caught: list[BaseException] = []

    def filter(self, record: logging.LogRecord) -> bool:
        if not str(record.msg).startswith(("Error calling tool", "Invalid arguments for tool")):
            return True
        self.note()
        return False  # The step's error says the same, and Rich takes long to draw a traceback.

    def note(self) -> None:
        if failure := sys.exc_info()[1]:
            self.caught.append(failure)


@functools.cache
def watch_tools() -> ToolFailures:
    """Bring FastMCP's synchronous tools to the main thread, and see what any tool raises."""
    failures = ToolFailures()
    logging.getLogger("fastmcp.server.server").addFilter(failures)
    tools: Any = sys.modules.get("fastmcp.tools.function_tool")
    environments: Any = sys.modules.get("openenv.core.env_server.mcp_environment")

    with contextlib.suppress(AttributeError):  # With another FastMCP they stay on its threads.
        on_thread = tools.call_sync_fn_in_threadpool

        async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            loop = asyncio.get_running_loop()
            if isinstance(loop, ServerLoop):
                return await loop.hand_over(functools.partial(function, *args, **kwargs))
            return await on_thread(function, *args, **kwargs)

        tools.call_sync_fn_in_threadpool = call

    with contextlib.suppress(AttributeError):
        tool_error = environments.ToolError

        def noting(**fields: Any) -> Any:
            failures.note()
            return tool_error(**fields)

        environments.ToolError = noting
    return failures
