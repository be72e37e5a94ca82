"""What a check is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

from workbench.audit.answers import Answer, answers_of
from workbench.audit.cases import Case, GoodRun, earns, falls_short, reward_of, shown_reward, tracking_runs, used
from workbench.model import schema
from workbench.model.action import Action
from workbench.model.action_text import format_action
from workbench.model.finding import Level
from workbench.model.session import Recording
from workbench.model.text import clip
from workbench.model.values import Json
from workbench.play.episode import Episode
from workbench.play.generation import ActionMaker

Shrinking = Literal["", "steps", "values"]
MOST_STEPS_VARIED = 50
_EPISODES = 6
_STEPS = 16
_MOST_FIRST_MOVES = 12
T = TypeVar("T")
progress: ContextVar[str] = ContextVar("progress")


class NotApplicable(Exception):
    """Raise it where a check has nothing to work on. The report shows the message as the reason for skipping."""


class Unfinished(Exception):
    """Raise it at the end of a check that is still finding something new. The check then gets this case again."""


def counting(trials: Sequence[T], name: str) -> Iterator[T]:
    """For a check whose trials are slow. If time runs out among them, it is `partial` and says how far it came."""
    for done, trial in enumerate(trials):
        progress.set(f"{done} of {len(trials)} {name}" if done else "")
        yield trial


@dataclass(frozen=True)
class Claim:
    """A fault that a check saw. The audit plays `recording` again, and reports the fault if it still `shows`."""

    summary: str
    recording: Recording
    holds: Callable[[Recording], bool] | None = None
    """Whether a run shows the fault. By default it must fall short of `at_least`, or else earn as much again."""
    level: Level = "lead"
    """`proven` fails the audit. Use it only if no author could have meant this behaviour."""
    cause: str = ""
    """Claims with the same kind and cause become one finding. The default is the check's name."""
    path: str | None = None
    """The part of the hidden state that it concerns."""
    at_most: float | None = None
    at_least: float | None = None
    """A bound on the return that `recording` breaks today, and will keep once the fault is fixed."""
    shrinks: Shrinking = ""
    """`steps` lets the audit drop steps to shorten the recording, and `values` lets it simplify arguments too."""
    per_scenario: bool = False
    """Whether the fault is in the scenario, so that each scenario gets its own finding."""
    kind: str = ""
    """The default is the check's kind."""
    traceback: str = ""
    earlier: tuple[Recording, ...] = ()
    """The episodes that its instance had played before. The check itself must then confirm the fault."""
    rank: int = 50
    """From 0 to 100. Leads that are likelier to be real faults have higher ranks, and are listed first."""

    def shows(self, run: Recording) -> bool:
        if self.holds:
            return self.holds(run)
        return earns(run, reward_of(self.recording)) if self.at_least is None else falls_short(run, self.at_least)


@dataclass
class CheckContext:
    """A check plays episodes with `case.play(actions)`, and yields a `Claim` for each fault that they show."""

    case: Case
    """The scenario and seed to check."""
    others: Sequence[Case]
    """A few other cases, to compare it with."""
    references: list[tuple[str, Json]]
    """The paths and values in the hidden state that may be the right answer."""
    seed: int
    """For generated actions."""
    sought_a_reference: bool = False
    examples: Sequence[GoodRun] = ()
    """A few of the tasks' good runs on other cases."""
    kept: dict[type, Any] = field(default_factory=dict)
    """What the checks of this case share, by its type."""

    def shared(self, kind: type[T], *arguments: object) -> T:
        """The one of that type which the checks of this case share. It is made from the arguments on first use."""
        with self.case.lock:
            if kind not in self.kept:
                self.kept[kind] = kind(*arguments)
            found: T = self.kept[kind]
            return found

    def good_runs(self) -> list[GoodRun]:
        """One or two runs that solve the case. If there is none, the check is skipped."""
        if not self.case.good_runs:
            raise NotApplicable(
                "There is no good run to start from. Solve it with `workbench play`, and promote that session."
            )
        return self.case.good_runs

    def answers(self) -> list[Answer]:
        """Where the good runs give an answer that the reward reads. If none does, the check is skipped."""
        if not self.found_answers:
            raise NotApplicable("No good run has an answer that the reward reads. Record one, or promote one.")
        return self.found_answers

    def overpaid(self, what: str, run: Recording, good_run: GoodRun, cause: str = "", path: str | None = None) -> Claim:
        """A lead: `run` should earn less than the good run, and does not. It reads "{what} still earns 1, on …"."""
        summary = f"{what} still earns {shown_reward(run)}, on {self.case}."
        return Claim(summary, run, cause=cause, path=path, at_most=just_below(good_run.reward))

    def show(self, action: Action) -> str:
        """The action as a person would type it, for a summary."""
        return f"`{clip(format_action(action, self.case.description.tools), 70)}`"

    @cached_property
    def found_answers(self) -> list[Answer]:
        """As `answers`, but it may be empty."""
        with tracking_runs():  # The episodes that find them count for no check.
            return [answer for each in self.case.good_runs for answer in answers_of(self.case, each, self.references)]

    @cached_property
    def first_moves(self) -> list[Action]:
        """Up to twelve different first actions, made from the tools' schemas."""
        tools = self.case.idle.tools_at(0)
        if len(tools) == 1 and len(tools[0].parameters) == 1:
            ((name, part),) = tools[0].parameters.items()
            if values := _every_value(part, tools[0].input_schema):
                return [Action.call(tools[0].name, {name: value}) for value in values]
        maker = ActionMaker(self.seed)
        drawn = (maker.next(self.case.idle) for _ in range(5 * _MOST_FIRST_MOVES))
        return list({str(action): action for action in drawn}.values())[:_MOST_FIRST_MOVES]

    @property
    def generated(self) -> list[Recording]:
        """Six episodes of random actions."""
        return list(map(used, self._generated))

    @cached_property
    def _generated(self) -> list[Recording]:
        def episode_of(maker: ActionMaker) -> Recording:
            def choose(episode: Episode) -> Action | None:
                return maker.next(episode.recording) if len(episode.recording.steps) <= _STEPS else None

            return self.case.drive(choose, watched=True)

        return [episode_of(ActionMaker(self.seed + number)) for number in range(_EPISODES)]


def just_below(reward: float) -> float:
    return round(reward - abs(reward) / 100 - 0.001, 3)


def _every_value(part: schema.Schema, root: schema.Schema) -> list[Json]:
    if listed := schema.choices(part, root):
        return listed[:_MOST_FIRST_MOVES]
    low, high = part.get("minimum"), part.get("maximum")
    if part.get("type") == "integer" and isinstance(low, int) and isinstance(high, int):
        return list(range(low, high + 1)) if high - low < _MOST_FIRST_MOVES else []
    return []
