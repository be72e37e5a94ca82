"""The Driver: all that the layers above know of any framework. tests/drivers/contract.py tests what it promises."""

from __future__ import annotations

import json
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from workbench.drivers.conversation import Conversation, Gone
from workbench.model.action import Action
from workbench.model.cancellation import is_cancelled
from workbench.model.description import Description, Scenario, Source
from workbench.model.record import replace
from workbench.model.step import Step
from workbench.model.values import Json

if TYPE_CHECKING:  # Few runs need them, so they are kept out of the start-up time.
    from workbench.model.grading import ScoreChange, Uses, Verifier
    from workbench.model.trace import Branches, Evaluation, RewardCall, Trace

T = TypeVar("T")


class Blocking(Protocol):
    """Does work on a thread, for an event loop."""

    def __call__(self, work: Callable[[], T]) -> Awaitable[T]: ...


@dataclass(frozen=True)
class LoadedCode:
    """One version of an environment: what it says of itself, and the files that it is made of."""

    description: Description
    sources: dict[str, str] = field(default_factory=dict)
    """Python text by path. Instances are built from this, not from disk, so all of one version agree."""
    data: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """What may follow `FILE.py:` to open it. An empty name stands for the file alone."""


class Driver(Conversation):
    """One instance of an environment, used by one thread at a time.

    Whatever the environment does in `reset` or `step` comes back as a step: a crash, exit, timeout or cancellation
    is a fatal `error` on it, and an action that fits no tool is an `invalid` one. A mistake of the user's, such as an
    unknown scenario, raises InputError. The caller numbers the steps and sends none after one has ended the episode.
    A write that its confinement refuses is neither: it ends the instance, and raises NeedsPermission.
    Tracing, debugging and the console work where the description lists the ability.
    """

    def describe(self) -> LoadedCode:
        reply = self._request("describe", self._load_timeout)
        self._templates.digests.add(reply["digest"])
        description = Description.from_json(reply["description"])
        return LoadedCode(description, reply["sources"], tuple(reply["data"]), tuple(reply["names"]))

    def scenarios(self, query: str, offset: int, limit: int) -> list[Scenario]:
        page = self._request("scenarios", self._load_timeout, query=query, offset=offset, limit=limit)
        return [Scenario.from_json(scenario) for scenario in page]

    def search_rows(self, query: str, offset: int, limit: int) -> list[dict[str, Any]]:
        return list(self._request("search_rows", self._load_timeout, query=query, offset=offset, limit=limit))

    def scenario_row(self, scenario: str) -> Any:
        """The row that the scenario was made from. None if the host has no such row."""
        return json.loads(self._request("scenario_row", self._load_timeout, scenario=scenario))

    def solution(self, scenario: str | None, seed: int) -> list[Action] | None:
        """The environment's own, if it ships one to that scenario. Needs the ability `solution`."""
        actions = self._request("solution", self._load_timeout, scenario=scenario, seed=seed)
        return None if actions is None else list(map(Action.from_agent, actions))

    def verifier(self, scenario: str | None) -> Verifier:
        """Needs the ability `verifier`."""
        from workbench.model.grading import Verifier

        return Verifier.from_json(self._request("verifier", self._timeout, scenario=scenario))

    def touched_files(self) -> tuple[list[str], list[str]]:
        """The user's files that the instance has read, and those that it has written."""
        return sorted(self._read), sorted(self._written) if self._process.shares_files else []

    def reset(self, scenario: str | None, seed: int) -> tuple[Step, Json]:
        """Run the environment's own reset on this instance. Also returns the whole state, or None if it is hidden."""
        setup = self._setup
        step, reply = self._play("reset", scenario=scenario, seed=seed, render=setup.render, capture=setup.capture)
        return step, reply.get("state")

    def step(self, action: Action) -> Step:
        """Play a turn or an operation. The step's changes lead from the state before to the state after."""
        return self._play("step", action=self.redactor.outgoing(action))[0]

    def steps(self, actions: Sequence[Action]) -> Iterator[Step]:
        """Play on without waiting for the caller, up to a step that ends the episode or changes the tools.

        A caller that stops early must close the instance.
        """
        step, reply = self._play("steps", actions=self.redactor.sendable(actions))
        told_to_stop = False
        while "more" in reply:
            self._busy = True
            yield step
            if is_cancelled() and not told_to_stop:  # Read on to its last, so that it can still be closed in order.
                self._process.signal(self._number, "SIGUSR1")
                told_to_stop = True
            self._waited, self._asked_at = 0.0, time.monotonic()
            step, reply = self._played()
        yield step

    def has_next_step(self) -> bool:
        """Whether `steps` can give another without waiting."""
        if self._busy and not (self._early or self._inbox.frames.empty()):
            self._early.append(self._inbox.frames.get())
        return any("ok" in frame.get("message", ()) for frame in self._early)

    async def step_on_loop(self, action: Action, blocking: Blocking) -> Step:
        """`step` for a server, which needs no thread unless the step asks a question, fails or is overdue."""
        self._before_request()
        self._process.send_on_loop(self._number, self._message("step", action=self.redactor.outgoing(action)))
        if frame := await self._process.frames.take_on_loop(self._inbox, self._timeout):
            self._early.append(frame)
            if "ok" in frame.get("message", ()):
                return self._played()[0]
        return (await blocking(self._played))[0]

    def trace(self, action: Action, source: Source) -> tuple[Step, Trace]:
        """Step, following that function. The instance is good for nothing else afterwards."""
        from workbench.model.trace import MOST_SECONDS, Trace

        self._timeout += MOST_SECONDS
        step, reply = self._play("trace", action=self.redactor.outgoing(action), source=source.to_json())
        return step, Trace.from_json(reply.get("trace", {}))

    def debug(self, action: Action, source: Source) -> Step:
        """Step, stopping in pdb when that function is called."""
        return self._play("debug", action=self.redactor.outgoing(action), source=source.to_json())[0]

    def score_twice(self, action: Action, sources: dict[str, Source]) -> dict[str, tuple[float, float]]:
        """Step, then call those terms' functions again. Gives both scores of each. Needs the ability `trace`."""
        places = {name: source.to_json() for name, source in sources.items()}
        scores = self._play("score_twice", action=self.redactor.outgoing(action), sources=places)[1].get("scores", {})
        return {name: (first, second) for name, (first, second) in scores.items()}

    def grade_as_trainer(
        self, plans: Sequence[tuple[str | None, int, Sequence[Action]]], sources: dict[str, Source], burst: bool
    ) -> list[ScoreChange]:
        """Play and grade those episodes as trainers do. The instance is good for nothing else afterwards."""
        from workbench.model.grading import ScoreChange

        sent = [(scenario, seed, self.redactor.sendable(actions)) for scenario, seed, actions in plans]
        places = {name: source.to_json() for name, source in sources.items()}
        reply = self._request("grade_as_trainer", self._timeout, plans=sent, sources=places, burst=burst)
        return list(map(ScoreChange.from_json, reply))

    def watch_uses(self) -> None:
        """From here on, note which files of the private folder are read, and what is run."""
        self._request("watch_uses", self._timeout)

    def uses(self) -> Uses:
        """What `watch_uses` has noted since the last call."""
        from workbench.model.grading import Uses

        return Uses.from_json(self._request("uses", self._timeout))

    def probe(self, name: str, arguments: dict[str, Any]) -> Any:
        """Run one of `worker/probes.py`. The instance is of no further use."""
        return self._request("probe", self._timeout, probe=name, arguments=arguments)

    def watch_rewards(self, terms: Sequence[Source], every_step: bool) -> None:
        """From here on, note what runs under those functions. `every_step` says that all terms are paid each step."""
        self._request("watch_rewards", self._timeout, terms=[term.to_json() for term in terms], every_step=every_step)

    def reward_calls(self) -> list[RewardCall]:
        """Ends `watch_rewards`."""
        from workbench.model.trace import RewardCall

        return [RewardCall.from_json(call) for call in self._request("reward_calls", self._timeout)]

    def watch_branches(self, terms: Sequence[Source]) -> None:
        """From here on, note the branches that each step takes. Needs the ability `trace`."""
        self._request("watch_branches", self._timeout, terms=[term.to_json() for term in terms])

    def branches(self) -> Branches:
        from workbench.model.trace import Branches

        return Branches.from_json(self._request("branches", self._timeout))

    def evaluate(self, code: str) -> Evaluation:
        from workbench.model.trace import Evaluation

        self._log = ""
        evaluation = Evaluation.from_json(self._request("evaluate", self._timeout, code=code))
        return replace(evaluation, output=self._take_log())

    def _play(self, request: str, **arguments: Any) -> tuple[Step, dict[str, Any]]:
        self._send(request, arguments)
        return self._played()

    def _played(self) -> tuple[Step, dict[str, Any]]:
        try:
            reply = self._reply(self._timeout)
            step = Step.from_json(reply["step"])
        except Gone as gone:
            reply, step = {}, Step(error=gone.error, duration=round(time.monotonic() - self._asked_at, 6))
        if step.error and step.error.kind == "timeout":
            step = replace(step, error=replace(step.error, message=f"No reply within {self._timeout:g} s."))
        if self._waited:
            step = replace(step, duration=round(max(0.0, step.duration - self._waited), 6))
        step, log = self.asker.onto(step), self._take_log()
        return replace(step, log=log) if log else step, reply
