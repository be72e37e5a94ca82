"""What a v1 episode did, collected as it runs, for the parts of ours that verifiers constructs itself."""

from __future__ import annotations

import asyncio
import shutil
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.frameworks.verifiers.scores import Outcome
from workbench.model.description import Source
from workbench.model.step import StepError


@dataclass
class Run:
    """One trace: one role's go at one task."""

    trace: Any
    task: Any = None
    outcomes: dict[Any, Outcome] = field(default_factory=dict)
    """By scoring function."""
    recorded_at: dict[str, Source] = field(default_factory=dict)
    """Where the environment's own code recorded a reward or a metric."""
    failure: BaseException | None = None
    asked: bool = False
    unseen: list[Any] = field(default_factory=list)
    """Tool results that no model call has carried yet."""


@dataclass
class Stage:
    folder: str
    respond: Callable[[Run, dict[str, Any]], Awaitable[dict[str, Any]]]
    """From a chat request to the assistant's message."""
    tool_errors: list[StepError]
    runs: dict[str, Run] = field(default_factory=dict)
    servers: dict[str, Any] = field(default_factory=dict)
    spent_folders: list[Path] = field(default_factory=list)
    failure: BaseException | None = None
    """Of the Env's own hooks."""

    def clear(self) -> None:
        """Leaves what outlives an episode: the taskset's shared servers."""
        self.runs, self.failure = {}, None
        self.servers = {address: server for address, server in self.servers.items() if not server.per_task}
        while self.spent_folders:
            shutil.rmtree(self.spent_folders.pop(), ignore_errors=True)

    def run_of(self, trace: Any) -> Run:
        return self.runs.setdefault(trace.id, Run(trace))


# Each host has a loop of its own, which tells two environments in one process apart.
stages: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Stage] = weakref.WeakKeyDictionary()


def current() -> Stage:
    return stages[asyncio.get_running_loop()]
