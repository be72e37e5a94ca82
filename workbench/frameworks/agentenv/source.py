"""An AgentEnv server from its source, in this process, behind the framework's gateway where that is installed."""

from __future__ import annotations

import importlib
import importlib.metadata
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from workbench.frameworks.agentenv import apps
from workbench.frameworks.agentenv.gateway import gateway_module
from workbench.frameworks.agentenv.host import WorldHost
from workbench.frameworks.agentenv.world import World
from workbench.frameworks.shared import frames
from workbench.frameworks.shared.arguments import check_arguments
from workbench.frameworks.shared.remote_address import certificates
from workbench.model.description import Description
from workbench.model.errors import InputError
from workbench.model.target import Launch
from workbench.worker.host import Context
from workbench.worker.state.objects import attributes

_IMPORTED_ON_USE = ("httpcore", "anyio._backends._asyncio", "uvicorn.protocols.http.auto", "uvicorn.lifespan.on")


class SourceHost(WorldHost):
    # No neighbour: AgentEnv gives each world a process.
    abilities = ("state", "operate", "evaluate", "debug", "cancel")
    hidden_attributes = apps.BOOKKEEPING

    @classmethod
    def warm(cls, launch: Launch) -> None:
        certificates()
        gateway_module()
        for name in _IMPORTED_ON_USE:
            importlib.import_module(name)

    @classmethod
    def guard(cls) -> None:
        apps.guard()

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        """A ready-made object goes before its class, and an environment before the app that it is mounted on."""
        if isinstance(candidate, type):
            if not issubclass(candidate, apps.Environment) or candidate is apps.Environment:
                return False
            members = vars(sys.modules[candidate.__module__]).values()
            return named or not any(type(member) is candidate for member in members)
        if issubclass(type(candidate), apps.Environment):
            return True
        handler = apps.handler_of(candidate)
        return handler is not None and (named or not isinstance(handler, apps.Environment))

    def __init__(self, candidate: Any, context: Context) -> None:
        apps.guard()
        self._candidate, self._folder, self._arguments = candidate, context.folder, dict(context.arguments)
        self._is_class = isinstance(candidate, type)
        takes_artifact = self._is_class and "artifact" in inspect.signature(candidate).parameters
        artifact = None if takes_artifact else self._arguments.pop("artifact", None)
        if self._is_class:
            check_arguments(candidate, self._arguments, also=("artifact",))
        elif self._arguments:
            raise InputError("The target is a ready-made object, which takes no --arg.", "Name its class instead.")
        self._deploy(0)
        self._learn(context, artifact)

    def _deploy(self, seed: int) -> None:
        frames.seed_generators(seed)
        app = apps.app_of(self._candidate(**self._arguments) if self._is_class else self._candidate)
        self.subject = app.handler
        self._world = World.start({type(app.handler).__name__: app}, self._folder)
        self._unused_seed: int | None = seed

    def _renew(self, seed: int) -> None:
        """The framework deploys each task afresh, and `data/reset` may empty what the constructor filled."""
        if self._is_class and self._unused_seed != seed:
            self._world.close()
            self._deploy(seed)
        elif not self._is_class:
            frames.seed_generators(seed)
            if self._unused_seed is None:
                self._world.clear()
                if "data_reset" in self._operations:
                    self._world.reset_data()
        self._unused_seed = None

    def describe(self) -> Description:
        described = super().describe()
        summary = described.summary or inspect.cleandoc(type(self.subject).__doc__ or "")
        version = importlib.metadata.version("agentenv-framework-protocol")
        return replace(described, summary=summary, framework_version=version)

    def _notes(self) -> Iterator[str]:
        yield "AgentEnv's protocol has no reward, so episodes are ungraded. For one, open a bundle with a verifier."
        if not self._world.card.is_gateway:
            yield "The clock and triggers belong to AgentEnv's gateway. To have them, add --with agentenv-framework."

    def attributes(self) -> dict[str, Any]:
        found = attributes(self.subject).items()
        return {n: value for n, value in found if n not in apps.BOOKKEEPING and not self.is_bookkeeping(n, value)}

    def is_bookkeeping(self, name: str, value: Any) -> bool:
        """The clock's URL has another port in each instance."""
        return type(value) is str and bool(re.fullmatch(r"http://127\.0\.0\.1:\d+/clock/time", value))
