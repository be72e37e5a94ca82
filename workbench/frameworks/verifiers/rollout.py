"""What both versions share: the framework runs its own rollout, and the person answers in the model's place."""

from __future__ import annotations

import contextlib
import importlib.metadata
import itertools
import sys
from abc import abstractmethod
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from workbench.frameworks.shared.seat import Seat
from workbench.frameworks.verifiers import judges
from workbench.model.action import Action
from workbench.model.description import Scenario, Tool
from workbench.model.errors import InputError
from workbench.model.failure import is_user_code
from workbench.model.model_calls import VARIABLE
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.model.values import Json
from workbench.worker.host import Context, Host
from workbench.worker.state.objects import attributes

NOTES = (
    "verifiers has no seed: an episode depends only on its row and the environment's own generators.",
    f"Judges and other model calls reach only this machine, unless {VARIABLE}=1 is set.",
)
_CLIENTS = ("openai", "anthropic", "httpx", "httpx2", "aiohttp", "datasets", "logging")


@dataclass(frozen=True)
class Question:
    observation: Json
    tools: tuple[Tool, ...]
    seat: str | None = None


class RolloutHost(Host):
    def __init__(self, candidate: Any, context: Context) -> None:
        self._ask = context.ask
        self._home = sys.modules.get(candidate.__module__)
        self._seat: Seat[Question] = Seat()
        self._question: Question | None = None
        self._tools: tuple[Tool, ...] = ()
        self._tool_errors: list[StepError] = []
        self._turn = 0
        self._finishing = self._cut_short = False

    @abstractmethod
    def _rows(self, searching: bool) -> Iterator[tuple[str, str]]:
        """Each scenario's id and text, read only as far as needed."""

    @abstractmethod
    def _rollout(self, scenario: str | None) -> Coroutine[Any, Any, Any]: ...

    @abstractmethod
    def _ending(self, step: Step) -> Step:
        """The last step, once the rollout has returned or raised."""

    @abstractmethod
    def _described_tools(self) -> tuple[Tool, ...]: ...

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        rows = (row for row in self._rows(bool(query)) if query.casefold() in " ".join(row).casefold())
        page = itertools.islice(rows, offset, offset + limit)
        return [Scenario(name, clip(" ".join(text[:1000].split()), 200)) for name, text in page]

    def reset(self, scenario: str | None, seed: int) -> Step:
        self._seat.abandon()
        self._question = None
        self._tools, self._turn = self._described_tools(), 0
        self._finishing = self._cut_short = False
        self._tool_errors.clear()
        with judges.recording(self._ask):
            return self._step_to(self._seat.start(self._rollout(scenario)))

    def step(self, action: Action) -> Step:
        if self._question is None:
            raise InputError("The episode has ended.", "Reset it to play again.")
        mover = self._question.seat
        if mover is not None and action.seat not in (None, mover) and not action.finish:
            return Step(error=StepError("invalid", f"It is {mover}'s turn, not {action.seat}'s."), seat=mover)
        self._turn += 1
        self._finishing = action.finish
        with judges.recording(self._ask):
            return self._step_to(self._seat.answer(action))

    def _step_to(self, question: Question | None) -> Step:
        self._question = question
        step = Step(error=next(iter(self._tool_errors), None))
        self._tool_errors.clear()
        if question is None:
            return self._ending(step)
        changed, self._tools = question.tools != self._tools, question.tools
        tools = question.tools if changed else None
        return replace(step, observation=question.observation, seat=question.seat, tools=tools)

    def modules(self) -> list[ModuleType]:
        return [self._home] if self._home and not self._home.__name__.startswith("verifiers.") else []

    def _summary(self, kind: str) -> str:
        written = getattr(self._home, "__doc__", None) or ""
        return " ".join((kind + ". " + written.strip().partition("\n\n")[0]).split())

    def _versions(self) -> str:
        """An installed environment's version stands in for its source, in the fingerprint."""
        versions: str = sys.modules["verifiers"].__version__
        for module in self.modules()[:1]:
            if not is_user_code(getattr(module, "__file__", None) or "<none>"):
                package = module.__name__.partition(".")[0]
                with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                    versions += f", {package} {importlib.metadata.version(package)}"
        return versions


def is_client(value: Any) -> bool:
    return str(type(value).__module__).partition(".")[0] in _CLIENTS


def own_attributes(holder: Any, plumbing: frozenset[str]) -> dict[str, Any]:
    return {name: value for name, value in attributes(holder).items() if name not in plumbing and not is_client(value)}


def row_number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None
