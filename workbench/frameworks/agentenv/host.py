"""What playing an AgentEnv environment is, however it was opened."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from workbench.frameworks.agentenv.operations import find_artifact, operations_of
from workbench.frameworks.agentenv.turns import play_calls, played
from workbench.frameworks.agentenv.wire import Lost, Refused
from workbench.frameworks.agentenv.world import World
from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError, RunError
from workbench.model.rules import Rules
from workbench.model.step import Step, StepError
from workbench.worker.host import Context, Host, observed


class WorldHost(Host):
    _world: World

    def _learn(self, context: Context, artifact: Any) -> None:
        """Call this once there is a world."""
        self._artifact = None if artifact is None else find_artifact(str(artifact), context.launch)
        self._digest = hashlib.sha256(self._artifact.read_bytes()).hexdigest() if self._artifact else ""
        if self._artifact and len(self._world.servers) != 1:
            raise InputError("--arg artifact needs exactly one server.", "Use :load FILE server=NAME in the episode.")
        self._operations = operations_of(self._world, context.launch)
        self.operations = tuple(tool for tool, _ in self._operations.values())
        try:
            self._described = self._world.tools()
        except (Lost, Refused) as failure:
            hint = f"Check that it serves MCP at {self._world.card.mcp_path}, and see its log."
            raise RunError(f"The server did not list its tools. {failure}", hint) from None
        self._tools: tuple[Tool, ...] = self._described
        self._rules: Rules | None = None

    @abstractmethod
    def _renew(self, seed: int) -> None:
        """Bring the world to the start of an episode."""

    @abstractmethod
    def _notes(self) -> Iterator[str]: ...

    def _look(self) -> None:
        """Called after each step."""

    def describe(self) -> Description:
        cards = list(self._world.servers.values())
        card = cards[0] if len(cards) == 1 else self._world.card
        return Description(
            name=card.name,
            framework="AgentEnv",
            framework_version=card.version,
            summary=card.description,
            tools=self._described,
            accepts_text=True,
            end_conditions=("The agent sends finish.", "The agent says something without calling a tool."),
            notes=tuple(self._notes()),
            fingerprint=self._digest,
        )

    def reset(self, scenario: str | None, seed: int) -> Step:
        def begin() -> Step:
            try:
                self._renew(seed)
                if self._artifact is not None:
                    self._world.load(self._artifact)
            except Refused as refused:
                return Step(error=StepError("crash", str(refused)))
            return Step()

        if scenario is not None:
            raise InputError(f"There is no scenario '{scenario}'.", "Tasks belong to a bundle: open its folder.")
        self._tools, self._rules = self._described, None
        return self._with_news(begin)

    def step(self, action: Action) -> Step:
        if not action.calls:
            return Step(terminated=True)
        return self._with_news(lambda: play_calls(self._world, action.calls))

    def operate(self, name: str, arguments: dict[str, Any]) -> Step:
        def act() -> Step:
            try:
                return Step(info=observed(self._operations[name][1](self._world, arguments)))
            except Refused as refused:
                return Step(error=StepError(refused.kind, str(refused)))

        return self._with_news(act)

    def _with_news(self, move: Callable[[], Step]) -> Step:
        step = played(move)
        if step.ended:
            return step
        informed = played(lambda: self._informed(step))
        return replace(step, error=informed.error) if informed.ended else informed

    def _informed(self, step: Step) -> Step:
        try:
            tools, rules = self._world.tools(), self._world.rules()
        except Refused as refused:
            raise Lost(f"The tools and rules can no longer be read. {refused}") from None
        self._look()
        step = replace(step, tools=None if tools == self._tools else tools)
        step = replace(step, rules=None if rules == self._rules else rules)
        self._tools, self._rules = tools, rules
        return step

    def close(self) -> None:
        self._world.close()
