"""Plays a FastAPI app through its routes. Its state is in its modules' globals, and in `app.state`."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from fastapi import APIRouter, FastAPI

from workbench.frameworks.rest.app.asgi import Caller
from workbench.frameworks.rest.host import Reply, RoutesHost
from workbench.frameworks.rest.openapi import Document
from workbench.frameworks.rest.requests import Request
from workbench.frameworks.shared.frames import seed_generators
from workbench.frameworks.shared.manifest import Task, manifest_above
from workbench.model.failure import source_of
from workbench.model.step import Step
from workbench.worker.host import Context


class AppHost(RoutesHost):
    framework = "plain-app"
    reward_is_inline = True

    def __init__(self, candidate: Any, context: Context) -> None:
        self.subject = candidate.state
        self._caller = Caller(candidate)
        self._caller.send(Request("OPTIONS", "/step"))  # The router notes the route, though it refuses the method.
        source = self._caller.endpoint and source_of(self._caller.endpoint)
        self._manifest_tasks = manifest_above(Path(source.file), context.ask).tasks if source else []
        super().__init__(Document(candidate.openapi()), context, source)

    def listed_tasks(self) -> list[Task]:
        return super().listed_tasks() or self._manifest_tasks

    def send(self, request: Request) -> Reply:
        return self._caller.send(request)

    def notes(self) -> Iterator[str]:
        yield "The app's routes are called directly, without a server."
        yield from super().notes()
        yield f"The seed goes to {'POST /reset and ' * self._resets.takes_seed}the global generators."

    def reset(self, scenario: str | None, seed: int) -> Step:
        seed_generators(seed)
        return super().reset(scenario, seed)

    def attributes(self) -> dict[str, Any]:
        return dict(self.holder_of(""))

    def holder_of(self, name: str) -> Any:
        return vars(self.subject)["_state"]

    def is_bookkeeping(self, name: str, value: Any) -> bool:
        return issubclass(type(value), (FastAPI, APIRouter))

    def modules(self) -> list[ModuleType]:
        return []

    def close(self) -> None:
        self._caller.close()
