"""The hidden state of a v1 episode: the row, each trace's state, the tool servers and the Env's own variables."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from workbench.frameworks.verifiers.rollout import is_client, own_attributes
from workbench.frameworks.verifiers.scores import distinct
from workbench.frameworks.verifiers.v1_stage import Stage
from workbench.model.errors import InputError

_PLUMBING = frozenset(
    """_agent_specs _default_harness _exit_stack _harnesses _inert_state _interception _pull_state _push_state
    _requires_tunnel _shared_tools _state_adapter _state_client _state_cls _task_cls _warned_resources config data
    system_prompt taskset""".split()  # noqa: SIM905
)
_MACHINERY = ("verifiers.v1.agent", "verifiers.v1.trace", "verifiers.v1.episode", "verifiers.v1.runtimes")
_LOCALS = "@run"


class StateView:
    def __init__(self, env: Any, stage: Stage) -> None:
        self._env, self._stage = env, stage
        self._task: Any = None
        self._episode: Any = None
        self._locals: dict[str, Any] = {}

    def follow(self, task: Any, episode: Any) -> None:
        self._task, self._episode, self._locals = task, episode, {}

    def attributes(self) -> dict[str, Any]:
        live = self._live()
        shown = {
            "@task": own_attributes(self._task, _PLUMBING),
            "@taskset": own_attributes(self._env.taskset, _PLUMBING),
            "@toolsets": {
                name: kept for name, each in live["@toolsets"].items() if (kept := own_attributes(each, _PLUMBING))
            },
            _LOCALS: self._run_locals(),
        }
        sections = {name: value for name, value in (live | shown).items() if name[0] != "@" or value}
        return own_attributes(self._env, _PLUMBING) | sections

    def holder_of(self, name: str) -> Any:
        if name == _LOCALS:
            raise InputError("The variables of Env.run cannot be changed from outside it.")
        return live if name in (live := self._live()) else self._env

    def _live(self) -> dict[str, Any]:
        traces: dict[str, Any] = {}
        for run in self._stage.runs.values():
            traces[distinct(run.trace.agent.name or "agent", traces)] = {
                "state": run.trace.state,
                "info": run.trace.info,
            }
        is_lone = len(traces) == 1 and len(self._env._agent_specs) == 1
        return {
            "row": self._task and self._task.data,
            **(next(iter(traces.values())) if is_lone else {"traces": traces}),
            "@task": self._task,
            "@taskset": self._env.taskset,
            "@toolsets": {type(each.toolset).__name__: each.toolset for each in self._stage.servers.values()},
        }

    def _run_locals(self) -> dict[str, Any]:
        """A game's referee keeps its cards here. Once it has returned, they stay as last seen."""
        code = getattr(type(self._env).run, "__code__", None)
        for frame in _frames(self._episode):
            if frame.f_code is code:
                self._locals = {
                    name: value
                    for name, value in frame.f_locals.items()
                    if value is not self._env and value is not self._task and not _is_machinery(value, 3)
                }
        return self._locals


def _frames(coroutine: Any) -> Iterator[Any]:
    with contextlib.suppress(AttributeError):
        while coroutine.cr_frame is not None:
            yield coroutine.cr_frame
            coroutine = coroutine.cr_await


def _is_machinery(value: Any, depth: int) -> bool:
    if type(value) in (list, tuple, dict):
        members = value.values() if type(value) is dict else value
        return depth > 0 and any(_is_machinery(member, depth - 1) for member in members)
    is_frameworks = any(str(base.__module__).startswith(_MACHINERY) for base in type(value).__mro__)
    return is_frameworks or callable(value) or is_client(value)
