"""A recorded episode: its heading, its steps and its state at each of them."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.diff import patch
from workbench.model.record import Record, replace
from workbench.model.rules import Rules
from workbench.model.step import ModelReply, Step
from workbench.model.target import Options
from workbench.model.values import Json, same

Outcome = Literal["graded", "grader_error", "env_error", "timeout", "ungraded", "running", "interrupted"]

DELETED = "deleted"
"""The origin of a deleted session that is kept out of sight, because others cannot be replayed without it."""

_STEPS_BETWEEN_CHECKPOINTS = 64


@dataclass(frozen=True)
class Session(Record):
    """The heading of a recording. `reward` is the episode's return, and None until it has one."""

    id: str
    target: str
    options: Options = field(default_factory=Options)
    scenario: str | None = None
    seed: int = 0
    hash_seed: int = 0
    fingerprint: str = ""
    created_at: str = ""
    outcome: Outcome = "running"
    reward: float | None = None
    rewards: dict[str, float] | None = None
    terminated: bool = False
    truncated: bool = False
    step_count: int = 0
    """The index of the last step, so the reset is not counted."""
    origin: str = "play"
    """What began it: play, run, branch, what-if, reload, resume, task or a check's name."""
    agent: dict[str, Json] | None = None
    """Who was in the seat, where that was not the user."""
    parent: str | None = None
    fork_step: int | None = None
    """A branch has its parent's actions up to and including this step."""
    previous: str | None = None
    """The session played before this one on the same instance."""
    imported: bool = False
    note: str = ""
    tags: tuple[str, ...] = ()
    own_args: tuple[str, ...] | None = None
    """The arguments that were not left to environment.toml, such as typed ones. None where that was not recorded."""
    run: str | None = None
    """The training or evaluation run that it was imported from."""
    train_step: int | None = None
    group: str | None = None
    """Shared by the rollouts of one training step that the trainer compared with each other."""


@dataclass(frozen=True)
class Grade(Record):
    """One scoring of a session, by one grader at one fingerprint. Grades are only ever added."""

    session: str
    grader: str
    fingerprint: str = ""
    reward: float | None = None
    outcome: str = "graded"
    terms: tuple[Json, ...] = ()
    group: str | None = None
    """Shared by grades that were given together and only compare with each other."""
    detail: Json = None
    created_at: str = ""


def term_scores(steps: Iterable[Step]) -> dict[str, float | None]:
    """Each term's scores added over the episode, None where it failed. A gate gives its lowest score."""
    scores: dict[str, float | None] = {}
    for step, term in ((each, term) for each in steps for term in each.terms):
        name = term.key
        if term.crashed or (term.status == "not_evaluated" and step.unasked):
            scores[name] = None
        elif term.score is not None and name not in scores:
            scores[name] = term.score
        elif term.score is not None and (so_far := scores[name]) is not None:
            scores[name] = min(so_far, term.score) if term.kind == "gate" else so_far + term.score
    return scores


class _ShownSteps(dict[int, Step]):
    """They hold secrets, so they do not travel to another process or to a journal."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _ShownSteps, ()


class Recording:
    """A session with its steps. One thread may append while others read."""

    def __init__(self, session: Session, description: Description, state: Json, steps: Iterable[Step] = ()) -> None:
        """`state` is the whole state after step 0, or None where the target shows none."""
        self.session = session
        self.description = description
        self.steps: list[Step] = []
        self.returns: list[float | None] = []
        """The return so far at each step: None before any reward, and after one that is unknown."""
        self.shown: dict[int, Step] = _ShownSteps()
        """By index: the steps of a live episode as its agent knows them, where the record is redacted."""
        self._checkpoints = {0: state}
        self._last_read = (0, state)
        self._reward_unknown = False
        self._grader_failed = False
        self._seat_returns: dict[str, float] = {}
        self._tool_changes = [(0, description.tools)]
        for step in steps:
            self._tally(step)
            self.steps.append(step)

    def append(self, step: Step) -> None:
        self.publish(self.prepare(step), step)

    def prepare(self, step: Step) -> Session:
        """The heading after the next step. Readers see neither until `publish`, so both can be stored first."""
        self._tally(step)
        outcome = self._outcome(step)
        scored = outcome in ("graded", "grader_error")
        return replace(
            self.session,
            outcome=outcome,
            reward=self.returns[-1] if scored else None,
            rewards=dict(self._seat_returns) if scored and self._seat_returns else None,
            terminated=step.terminated,
            truncated=step.truncated,
            step_count=step.index,
        )

    def publish(self, session: Session, step: Step) -> None:
        self.steps.append(step)
        self.session = session

    def _tally(self, step: Step) -> None:
        total = self.returns[-1] if self.returns else None
        self._grader_failed |= step.grader_failed
        self._reward_unknown |= (step.grader_failed and step.reward is None) or step.unasked
        if step.reward is not None:
            # Added in order, as a trainer does; sum() rounds differently from one Python to the next.
            total = (total or 0.0) + step.reward
            if not math.isfinite(total):  # Finite rewards can overflow, and no JSON holds the sum.
                self._grader_failed = self._reward_unknown = True
        for seat, reward in (step.rewards or {}).items():
            self._seat_returns[seat] = self._seat_returns.get(seat, 0.0) + reward
        if step.tools is not None:
            self._tool_changes.append((step.index, step.tools))
        self.returns.append(None if self._reward_unknown else total)

    def _outcome(self, last: Step) -> Outcome:
        if last.error is not None and last.error.fatal:
            fatal: dict[str, Outcome] = {"crash": "env_error", "timeout": "timeout", "cancelled": "interrupted"}
            return fatal[last.error.kind]
        if not last.ended:
            return "running"
        if self._grader_failed:
            return "grader_error"
        return "ungraded" if self.returns[-1] is None else "graded"

    @property
    def ended(self) -> bool:
        return self.steps[-1].ended

    @property
    def lacks_state(self) -> bool:
        """Whether it was recorded without the state that its environment shows, as a long run of a policy is."""
        return self.state_at(0) is None and "state" in self.description.abilities

    @property
    def actions(self) -> list[Action]:
        return [step.action for step in self.steps if step.action is not None]

    @property
    def replies(self) -> tuple[ModelReply, ...]:
        """What models answered the environment."""
        return tuple(reply for step in self.steps for reply in step.replies or () if reply.text is not None)

    def as_shown(self, step: Step) -> Step:
        return self.shown.get(step.index, step)

    def tools_at(self, index: int) -> tuple[Tool, ...]:
        """The tools on offer after that step."""
        return next(tools for since, tools in reversed(self._tool_changes) if since <= index)

    def seat_at(self, index: int) -> str | None:
        """The seat that was last sent an observation, as of that step."""
        return next((seat for at in range(index, -1, -1) if (seat := self.steps[at].seat) is not None), None)

    def rules_at(self, index: int) -> Rules | None:
        """The rules in force after that step."""
        return next((self.steps[at].rules for at in range(index, -1, -1) if self.steps[at].rules), None)

    def state_at(self, index: int) -> Json:
        """The whole state after that step. Do not change it: it shares parts with other steps' states."""
        start, state = self._last_read
        nearest = max(known for known in list(self._checkpoints) if known <= index)
        if not nearest <= start <= index:
            start, state = nearest, self._checkpoints[nearest]
        while start < index:
            stop = min(index, (start // _STEPS_BETWEEN_CHECKPOINTS + 1) * _STEPS_BETWEEN_CHECKPOINTS)
            state = patch(state, (change for step in self.steps[start + 1 : stop + 1] for change in step.changes))
            start = stop
            if stop % _STEPS_BETWEEN_CHECKPOINTS == 0:
                self._checkpoints[stop] = state
        self._last_read = (index, state)
        return state

    def last_write(self, path: str, index: int) -> int:
        """The last step, up to that one, that changed the value at the path. 0 means the reset."""
        container = path.rpartition("/")[0]
        for step in reversed(self.steps[1 : index + 1]):
            # An insertion or removal shifts the later items of a list, so a neighbour's change counts too.
            if any(
                pointer.within(change.path, container) or pointer.within(path, change.path.rpartition("/")[0])
                for change in step.changes
            ):
                before, after = (pointer.lookup(self.state_at(at), path) for at in (step.index - 1, step.index))
                if not same(before, after):
                    return step.index
        return 0

    def term_scores(self) -> dict[str, float | None]:
        return term_scores(self.steps)

    def to_json(self) -> dict[str, Any]:
        """The document of `run --json` and `sessions show --json`."""
        heading = self.session.to_json()
        steps = [step.to_json() for step in self.steps]
        return {"session": heading.pop("id"), **heading, "reward_so_far": self.returns[-1], "steps": steps}
