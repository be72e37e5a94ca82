"""Every place where verifiers v1 is changed in an instance: to stay on this machine, and to be watched."""

from __future__ import annotations

import asyncio
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

from verifiers.v1.interception.server import InterceptionServer
from verifiers.v1.interception.tunnel.prime import PrimeTunnel
from verifiers.v1.rollout import Rollout
from verifiers.v1.trace import Trace
from verifiers.v1.utils.decorators import invoke

from workbench.frameworks.verifiers import v1_harness, v1_stage, v1_tools
from workbench.frameworks.verifiers.scores import Outcome
from workbench.model.description import Source


@functools.cache
def install() -> None:
    _replace("runtimes", "_runtime_cls", v1_tools.runtime_class)
    _replace("mcp.launch", "_serve", v1_tools.serve)
    _replace("interception.server", "resolve_client", v1_harness.PersonClient)
    _replace("task", "invoke_all", _invoke_all)
    PrimeTunnel.expose = _no_tunnel
    _before(Rollout, "open", _note_task)
    _before(Trace, "record_error", _note_trace_failure)
    _before(InterceptionServer, "_fail", _note_hook_failure)
    _before(importlib.import_module("verifiers.v1.env"), "_as_error", _note_episode_failure)
    for method in ("record_reward", "record_metric"):
        _before(Trace, method, _note_recorder)


def _replace(module: str, name: str, value: Any) -> None:
    owner = importlib.import_module(f"verifiers.v1.{module}")
    getattr(owner, name)  # A release that has moved it must fail here, rather than go on to the cloud.
    setattr(owner, name, value)


def _before(owner: Any, name: str, note: Callable[..., None]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def noted(*args: Any, **kwargs: Any) -> Any:
        if asyncio._get_running_loop() in v1_stage.stages:
            note(*args, **kwargs)
        return original(*args, **kwargs)

    setattr(owner, name, noted)


def _no_tunnel(tunnel: Any, port: int) -> None:
    raise RuntimeError("The environment asked for a tunnel to this machine. None is opened here.")


def _note_task(rollout: Any) -> None:
    v1_stage.current().run_of(rollout.trace).task = rollout.task


def _note_trace_failure(trace: Any, error: Exception) -> None:
    run = v1_stage.current().run_of(trace)
    run.failure = run.failure or error


def _note_hook_failure(server: Any, session: Any, dialect: Any, error: Exception) -> None:
    """verifiers keeps only the message of a stop or an interceptor that raised."""
    v1_stage.current().run_of(session.trace).failure = sys.exc_info()[1] or error


def _note_episode_failure(error: Exception) -> None:
    v1_stage.current().failure = error


def _note_recorder(trace: Any, name: str, *args: Any, **kwargs: Any) -> None:
    code = sys._getframe(2).f_code
    if run := v1_stage.current().runs.get(trace.id):
        run.recorded_at[name] = Source(code.co_filename, code.co_firstlineno, code.co_name)


async def _invoke_all(functions: list[Any], available: dict[str, Any]) -> list[Any]:
    """As verifiers calls them, except that the rest may finish, and be shown, before a failure is raised."""
    run = v1_stage.current().runs.get(available["trace"].id)

    async def watched(function: Any) -> Any:
        outcome = Outcome()
        if run is not None:
            run.outcomes[function] = outcome
        with outcome.watching(function):
            outcome.value = await invoke(function, available)
        return outcome.value

    results = await asyncio.gather(*map(watched, functions), return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return results
