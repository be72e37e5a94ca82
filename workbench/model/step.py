"""An action and what followed from it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from workbench.model.action import Action
from workbench.model.description import Source, TermKind, Tool
from workbench.model.diff import Change
from workbench.model.record import Record
from workbench.model.rules import Rules
from workbench.model.values import Json

ErrorKind = Literal["refusal", "invalid", "grader", "crash", "timeout", "cancelled"]
TermStatus = Literal["ok", "error", "timeout", "not_evaluated"]

UNSENT = "unsent"
"""In place of a reply's question, where the environment called a model itself and the call was held back."""


@dataclass(frozen=True)
class StepError(Record):
    """What went wrong. After a `refusal`, an `invalid` action or a `grader` error, play can go on."""

    kind: ErrorKind
    message: str
    traceback: str = ""
    source: Source | None = None
    """The innermost line of the environment's own code."""

    @property
    def fatal(self) -> bool:
        return self.kind in ("crash", "timeout", "cancelled")


@dataclass(frozen=True)
class Term(Record):
    """One named part of a step's reward. `score` is None unless the status is `ok`."""

    name: str
    score: float | None
    weight: float = 1.0
    status: TermStatus = "ok"
    kind: TermKind = "reward"
    reason: str = ""
    contribution: float | None = None
    """What the term added to the step's reward: score times weight, or what a failed gate took back."""
    seat: str | None = None
    source: Source | None = None
    error: StepError | None = None

    @property
    def key(self) -> str:
        """The name, with the seat where there are several."""
        return self.name if self.seat is None else f"{self.name}[{self.seat}]"

    @property
    def crashed(self) -> bool:
        return self.status in ("error", "timeout")

    @property
    def has_weight(self) -> bool:
        """False for a score of which it is not known how it went into the reward."""
        return self.contribution is not None or self.weight != 1


@dataclass(frozen=True)
class ModelReply(Record):
    """What a model answered when the environment asked it something, such as a judge's verdict."""

    question: str
    """A digest of the model's name and the request."""
    model: str
    text: str | None = None
    """None where no stored reply fitted and the model was not to be called."""
    term: str | None = None


@dataclass(frozen=True)
class Breach(Record):
    """A rule of the framework's contract that the environment broke. Play goes on."""

    rule: str
    message: str
    certain: bool = True
    """False where the framework only warns, or the author may have meant it."""


@dataclass(frozen=True)
class Picture(Record):
    """`rgb` is base64 of zlib of the rows of 8-bit red, green and blue, from the top."""

    width: int
    height: int
    rgb: str


@dataclass(frozen=True)
class Step(Record):
    """Step 0 is the reset and has no action. `reward` is what the trainer gets for this step, if anything."""

    omits_defaults = True

    index: int = 0
    action: Action | None = None
    observation: Json = None
    reward: float | None = None
    terminated: bool = False
    truncated: bool = False
    terms: tuple[Term, ...] = ()
    changes: tuple[Change, ...] = ()
    error: StepError | None = None
    log: str = ""
    duration: float = 0.0
    """Seconds spent in the environment's code."""
    info: Json = None
    """What the framework reports beside the observation."""
    drawing: str | None = None
    """The environment's own text rendering, which may hold ANSI colours."""
    picture: Picture | None = None
    seat: str | None = None
    """With several seats: the one that gets this observation and moves next."""
    rewards: dict[str, float] | None = None
    """With several seats: each one's reward for this step. `reward` is the first seat's."""
    tools: tuple[Tool, ...] | None = None
    """The tools from here on, where they differ from those before."""
    rules: Rules | None = None
    """The clock, triggers, role and task graph from here on. None leaves them as they were."""
    agent: dict[str, Json] | None = None
    """Where a model chose the action: its name, tokens, time and reasoning."""
    replies: tuple[ModelReply, ...] | None = None
    """The environment's questions to models, in order."""
    breaches: tuple[Breach, ...] | None = None

    @property
    def unasked(self) -> bool:
        """Whether the reward is unknown because a judge had no stored reply and was not asked."""
        return any(reply.text is None for reply in self.replies or ())

    @property
    def unsent(self) -> list[str]:
        """The hosts of the environment's own model calls that were held back. Then nothing in the step is certain."""
        return [reply.model for reply in self.replies or () if reply.question == UNSENT]

    @property
    def ended(self) -> bool:
        return self.terminated or self.truncated or (self.error is not None and self.error.fatal)

    @property
    def grader_failed(self) -> bool:
        return any(term.crashed for term in self.terms) or (self.error is not None and self.error.kind == "grader")

    @property
    def is_turn(self) -> bool:
        """Whether an agent moved, as opposed to the reset or a tester's operation."""
        return self.action is not None and self.action.op is None
