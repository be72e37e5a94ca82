"""What the worker needs from each framework."""

from __future__ import annotations

import functools
import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from workbench.model.action import Action
from workbench.model.description import Ability, Description, Scenario, Tool
from workbench.model.diff import Change
from workbench.model.step import Step
from workbench.model.target import Launch
from workbench.model.values import Json, flat_copy, number_as_written
from workbench.worker.contract import Contract
from workbench.worker.state.encoder import Encoder
from workbench.worker.state.objects import attributes

if TYPE_CHECKING:  # Kept out of the start-up time.
    from workbench.model.grading import Verifier

FIRST_PAGE = 200


@dataclass(frozen=True)
class Context:
    launch: Launch
    arguments: dict[str, Any]
    """For the environment's constructor."""
    folder: str
    """Private to this environment object."""
    ask: Callable[..., Any]

    def parse_yaml(self, text: str, name: str) -> Any:
        """By the app, so that the environment's interpreter needs no YAML library."""
        return json.loads(self.ask("yaml", text=text, name=name), parse_float=number_as_written)


class OutsideState(Protocol):
    """Keys of the state that are kept outside this process, such as a container's files, as tagged JSON."""

    def whole(self) -> dict[str, Json]: ...

    def changes(self) -> list[Change]:
        """Since either method was last called."""


class Host(ABC):
    """Runs one framework's environment the way that framework's trainer does.

    `reset` and `step` return steps whose observations are already tagged JSON. They let a crash of the environment
    propagate, report a crashed grader as a term, and raise InputError only for a mistake of the user's.
    """

    subject: Any
    """The object whose attributes are the hidden state."""
    files: OutsideState | None = None
    """If set, it takes the place of the private folder in the state."""
    abilities: tuple[Ability, ...] = ("state", "operate", "trace", "evaluate", "debug", "cancel", "neighbour")
    operations: tuple[Tool, ...] = ()
    hidden_attributes: ClassVar[frozenset[str]] = frozenset()
    """Attributes of the subject or its class that are bookkeeping rather than state."""
    reward_is_inline: ClassVar[bool] = False
    """Whether the reward is computed along with everything else, so that a trace should cover the whole step."""

    @classmethod  # noqa: B027
    def warm(cls, launch: Launch) -> None:
        """In the parent, import what every instance will need. Must start no thread and run none of the user's code."""

    @classmethod  # noqa: B027
    def guard(cls) -> None:
        """In an instance, before the user's code is imported: turn off what that import must not do unasked."""

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        """Whether a module's member is an environment of this framework. `named` says the user pointed at it."""
        return False

    @classmethod
    def registered_by(cls, module: ModuleType) -> list[str]:
        """The ids that importing the module put in the framework's registry. Each is a candidate."""
        return []

    @classmethod
    def probe(cls, url: str, context: Context, tried: list[tuple[str, int]]) -> Host | None:
        """The host for the server at the URL, if it is of this framework.

        Otherwise add to `tried` what was asked, in words for the error message, and the answer's HTTP status.
        """
        return None

    @classmethod
    def requirements_after(cls, failure: BaseException) -> tuple[str, ...]:
        """What to install, if this failure to load comes from the wrong version of the framework."""
        return ()

    @classmethod
    def load_ahead(cls, candidate: Any, context: Context) -> Any:
        """In a template whose forks each call `open`: do the slow part that constructs nothing. Returns a candidate."""
        return candidate

    @classmethod
    def open(cls, candidate: Any, context: Context) -> Host:
        """The host for a recognised member, or for the location after the framework's scheme.

        Override this where the candidate decides between several hosts.
        """
        return cls(candidate, context)

    @abstractmethod
    def __init__(self, candidate: Any, context: Context) -> None: ...

    @abstractmethod
    def describe(self) -> Description: ...

    @abstractmethod
    def reset(self, scenario: str | None, seed: int) -> Step: ...

    @abstractmethod
    def step(self, action: Action) -> Step: ...

    @abstractmethod
    def close(self) -> None: ...

    def prepare(self) -> None:
        """In a template: build what each of its forks would build on first use. It must leave the instance pristine."""
        self.describe()

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        return []

    def scenario_row(self, scenario: str) -> Any:
        """The row of data that the scenario was made from, as plain JSON. None if there is no such scenario."""
        return None

    def solution(self, scenario: str | None, seed: int) -> list[Action] | None:
        """With the ability `solution`: the actions that the environment ships as its own, or None if it has none here.

        It is asked before any reset, or after the reset to that scenario, and must change nothing.
        """
        return None

    def verifier(self, scenario: str | None) -> Verifier:
        """With the ability `verifier`, which also says that the one tool is a shell in a container."""
        raise NotImplementedError

    def operate(self, name: str, arguments: dict[str, Any]) -> Step:
        """Carry out one of `operations`."""
        raise NotImplementedError(name)

    @functools.cached_property
    def contract(self) -> Contract:
        """Report breaches to it during `reset` and `step`, and they are noted on that step."""
        return Contract()

    def check_contract(self, seed: int) -> list[list[Action]]:
        """Report breaches that ordinary play cannot show, and return any episodes on that seed that are worth playing.

        The instance is not used again.
        """
        return []

    def with_rendering(self, step: Step) -> Step:
        return step

    def attributes(self) -> dict[str, Any]:
        found = attributes(self.subject)
        for name in self.hidden_attributes:
            found.pop(name, None)
        return found

    def is_bookkeeping(self, name: str, value: Any) -> bool:
        """Whether a module's global is there to run the environment, like a port number, rather than being state."""
        return False

    def holder_of(self, name: str) -> Any:
        """The object to change in order to edit that key of `attributes`."""
        return self.subject

    def modules(self) -> list[ModuleType]:
        """Modules that hold state even when they are installed rather than the user's own."""
        module = sys.modules.get(type(self.subject).__module__)
        return [module] if module else []


def observed(value: Any) -> Json:
    """A value as the agent would be sent it."""
    return flat_copy(value) or Encoder(as_state=False).encode(value)
