"""Agents that need no model: nothing, random, the reference, a generator of the user's, and an A2A agent."""

from __future__ import annotations

import contextlib
import functools
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.agents.seat import DEFAULT_TURNS, ModelSeat, Move, Moves, SeatPlan, require_consent
from workbench.drivers.worker_driver import Driver
from workbench.model.action import FINISH
from workbench.model.errors import InputError, suggest
from workbench.model.session import Recording
from workbench.model.values import Json, dumps
from workbench.play.generation import ActionMaker
from workbench.play.open_target import OpenTarget
from workbench.play.reference import NoReference, hidden_row, next_answer, reference_of

if TYPE_CHECKING:
    from a2a.types import AgentCard

    from workbench.agents.generators import GeneratorCode, Generators

BUILT_IN = ("nothing", "random", "reference")
_A2A = "a2a:"
_SOLVING_TURNS = 1000


def is_policy(text: str) -> bool:
    file, _, function = text.rpartition(":")
    return text in BUILT_IN or text.startswith(_A2A) or (file.endswith(".py") and function.isidentifier())


@dataclass(frozen=True)
class PolicyPlan:
    """Which policy plays, as typed after --policy."""

    policy: str
    name: str | None = None
    max_steps: int | None = None

    def __post_init__(self) -> None:
        if not is_policy(self.policy):
            hint = f"Give nothing, random, reference, FILE.py:NAME or {_A2A}URL."
            if self.policy.endswith(".py"):
                hint = f"Name the generator in it: {self.policy}:NAME"
            elif "Did you mean" in (likely := suggest(self.policy, BUILT_IN)):
                hint = likely
            raise InputError(f"'{self.policy}' is not a policy.", hint)

    @property
    def url(self) -> str | None:
        return self.policy.removeprefix(_A2A) if self.policy.startswith(_A2A) else None

    @property
    def generator(self) -> tuple[Path, str] | None:
        """Its file and its name."""
        file, _, function = self.policy.rpartition(":")
        return (Path(file), function) if file and self.url is None else None

    @property
    def label(self) -> str:
        return self.name or self.policy

    def turn_limit(self, recording: Recording) -> int:
        knows_when_to_end = self.generator or self.policy == "reference"
        default = _SOLVING_TURNS if knows_when_to_end else DEFAULT_TURNS
        return self.max_steps or recording.description.max_steps or default

    def to_json(self) -> dict[str, Json]:
        return {"name": self.label, "policy": self.policy, "max_steps": self.max_steps}


AgentPlan = SeatPlan | PolicyPlan


class PolicySeat:
    """Safe to share between episodes, except for `choose`. Starts nothing until it is used."""

    def __init__(self, plan: PolicyPlan, opened: OpenTarget, code: GeneratorCode | None = None) -> None:
        """`code` is the generator as another seat has read it."""
        self.plan, self._opened, self._code = plan, opened, code
        self._generators: Generators | None = None
        self._starting = threading.Lock()
        self._going: tuple[Turns, object] | None = None
        """For `choose`: the policy's moves, and the episode that they expect next."""

    def close(self) -> None:
        """It may be used again, and then reads the generator's file anew."""
        generators, self._generators, self._code, self._going = self._generators, None, None, None
        if generators:
            generators.close()

    def require_consent(self, opened: OpenTarget) -> None:
        if self.plan.policy == "random" or self.plan.url:
            require_consent(opened, "an agent" if self.plan.url else "chance")

    def prepare(self) -> GeneratorCode | None:
        """Raises if the policy could play no episode at all. Returns the generator's code, if it is one."""
        if self.plan.url is not None:
            self._card  # noqa: B018
        return self._started().code if self.plan.generator else None

    @functools.cached_property
    def _card(self) -> AgentCard:
        from workbench.agents.a2a_agent import read_card

        return read_card(self.plan.url or "")

    def _started(self) -> Generators:
        from workbench.agents.generators import Generators

        assert self.plan.generator is not None
        with self._starting:
            self._generators = self._generators or Generators(*self.plan.generator, self._opened, self._code)
            return self._generators

    def begin(self, recording: Recording, instance: Callable[[], Driver], rollout: int = 0) -> Turns:
        """From the recording's last step on. `instance` is as for `reference_of`, and is used until the first move."""
        plan = self.plan
        if plan.url is not None:
            from workbench.agents.a2a_agent import converse

            moves = converse(self._card, recording, self._opened.resolved.options.timeout)
        elif plan.generator:
            moves = self._started().moves(recording, hidden_row(recording, instance))
        elif plan.policy == "reference":
            moves = _reference(recording, instance)
        else:
            moves = _random(recording, rollout) if plan.policy == "random" else _nothing()
        return Turns(moves, plan.label)

    def choose(self, recording: Recording, after: int, watch: Callable[[str], object] = lambda news: None) -> Move:
        """For one episode at a time. Where someone else has moved since its last turn, the policy begins afresh."""
        so_far = Recording(
            recording.session, recording.description, recording.state_at(0), recording.steps[: after + 1]
        )
        so_far.shown = recording.shown
        place = recording.session.scenario, recording.session.seed, recording.session.fingerprint
        turns, expected = self._going or (None, None)
        self._going = None
        with contextlib.ExitStack() as cleanup:

            def instance() -> Driver:
                return cleanup.enter_context(contextlib.closing(self._opened.instance(capture=False)[0]))

            if turns is None or expected != (place, so_far.actions):
                if turns is not None:
                    turns.close()
                self.close()
                turns = self.begin(so_far, instance)
            move = turns.next(so_far)
        self._going = turns, (place, [*so_far.actions, move.action])
        return move


class Turns:
    """One policy in one episode."""

    def __init__(self, moves: Moves, name: str) -> None:
        self._moves, self._name, self._has_begun = moves, name, False
        self.close = moves.close

    def next(self, recording: Recording) -> Move:
        """Raises PolicyError or NoReference."""
        try:
            move = self._moves.send(recording) if self._has_begun else next(self._moves)
        except StopIteration:
            move = Move(FINISH)
        self._has_begun = True
        return Move(move.action, {"name": self._name} | move.note)


def seat_for(plan: AgentPlan, opened: OpenTarget, spent: tuple[int, int] | None = (0, 0)) -> ModelSeat | PolicySeat:
    return ModelSeat(plan, spent) if isinstance(plan, SeatPlan) else PolicySeat(plan, opened)


def _nothing() -> Moves:
    yield Move(FINISH)


def _random(recording: Recording, rollout: int) -> Moves:
    """It draws on what an agent sees, and never on the hidden state."""
    session = recording.session
    maker = ActionMaker(zlib.crc32(dumps([session.scenario, session.seed, rollout]).encode()), reads_state=False)
    while True:
        recording = yield Move(maker.next(recording))


def _reference(recording: Recording, instance: Callable[[], Driver]) -> Moves:
    reference = reference_of(recording, instance)
    for action in reference.actions:
        recording = yield Move(action, {"from": reference.source})
    while reference.key and (following := next_answer(recording, reference.key)):
        recording = yield Move(following, {"from": reference.source})
    if reference.must_end and reference.key:
        raise NoReference(
            f"Sending '{reference.key.name}' does not end the episode, so it is not taken for the answer."
        )
