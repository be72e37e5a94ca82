"""The Driver contract: all that the layers above know of any framework. tests/drivers/test_contract.py enforces it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from workbench.drivers.asking import Asker
from workbench.model.action import Action
from workbench.model.description import Description, Scenario, Source
from workbench.model.errors import InputError
from workbench.model.step import Step
from workbench.model.target import InstanceSetup
from workbench.model.trace import Evaluation, TracedFunction
from workbench.model.values import Json

T = TypeVar("T")
Terminal = Callable[[str], str | None]
"""Shows a debugger's output, which ends in its prompt, and returns the user's line, or None to let the step go on."""


class Blocking(Protocol):
    """Does work on a thread, for an event loop."""

    def __call__(self, work: Callable[[], T]) -> Awaitable[T]: ...


@dataclass(frozen=True)
class Blueprint:
    """One version of an environment: what it says of itself, and the files that it is made of."""

    description: Description
    sources: dict[str, str] = field(default_factory=dict)
    """Python text by path. Instances are built from this, not from disk, so all of one version agree."""
    data: tuple[str, ...] = ()


class Driver(ABC):
    """One instance of an environment, used by one thread at a time.

    Whatever the environment does in `reset` or `step` comes back as a step: a crash, exit, timeout or cancellation
    is a fatal `error` on it, and an action that fits no tool is an `invalid` one. A mistake of the user's, such as an
    unknown scenario, raises InputError. The caller numbers the steps and sends none after one has ended the episode.
    The methods that are not abstract work where the description lists the ability.
    """

    terminal: Terminal | None = None
    """Where `breakpoint()` and `debug` talk to the user. Without one, breakpoints are passed."""
    asker: Asker
    """Answers the environment's questions to models. Each episode sets its own."""

    @abstractmethod
    def describe(self) -> Blueprint: ...

    @abstractmethod
    def reset(self, scenario: str | None, seed: int) -> tuple[Step, Json]:
        """Run the environment's own reset on this instance. Also returns the whole state, or None if it is hidden."""

    @abstractmethod
    def step(self, action: Action) -> Step:
        """Play a turn or an operation. The step's changes lead from the state before to the state after."""

    @abstractmethod
    def steps(self, actions: Sequence[Action]) -> Iterator[Step]:
        """Play on without waiting for the caller, up to a step that ends the episode or changes the tools.

        All that was printed is on the last of them. A caller that stops early must close the instance.
        """

    @abstractmethod
    async def step_on_loop(self, action: Action, blocking: Blocking) -> Step:
        """`step` for a server, which needs no thread unless the step asks a question, fails or is overdue."""

    @abstractmethod
    def close(self) -> None:
        """End the instance and all its processes. May be called twice."""

    @property
    def alive(self) -> bool:
        """Whether the instance can still be reset."""
        return True

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        return []

    def touched_files(self) -> tuple[list[str], list[str]]:
        """The user's files that the instance has read, and those that it has written."""
        return [], []

    def trace(self, action: Action, source: Source) -> tuple[Step, list[TracedFunction]]:
        """Step, following that function. The instance is good for nothing else afterwards."""
        raise _unable("traced")

    def debug(self, action: Action, source: Source) -> Step:
        """Step, stopping in pdb when that function is called."""
        raise _unable("debugged")

    def score_twice(self, action: Action, sources: dict[str, Source]) -> dict[str, tuple[float, float]]:
        """Step, then call those terms' functions again. Gives both scores of each. Needs the ability `trace`."""
        raise _unable("graded twice")

    def evaluate(self, code: str) -> Evaluation:
        raise _unable("reached from the console")


class Spawner(ABC):
    """A source of pristine instances, safe to use from several threads."""

    has_side_effects = False
    """Whether playing costs money or acts on something that others can see. If so, nothing is replayed unasked."""

    @abstractmethod
    def spawn(self, setup: InstanceSetup) -> Driver:
        """A new instance that has never been reset. Raises RunError or InputError if it cannot be loaded."""

    @abstractmethod
    def close(self) -> None:
        """End every instance."""


def _unable(what: str) -> InputError:
    return InputError(f"This target cannot be {what}.", "Open it from its source files instead.")
