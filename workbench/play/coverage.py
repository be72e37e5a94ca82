"""How many of all the scenarios a check has judged, and the status that this allows it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.model.finding import Check, CheckStatus, Coverage
from workbench.model.model_calls import not_sent
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.text import clip, counted
from workbench.play.open_target import OpenTarget

OUT_OF_TIME = "Time ran out, or it was cancelled, before this was reached."
_SHORTEST_PAGE, _LONGEST_PAGE = 200, 50_000


def every_scenario(opened: OpenTarget) -> Iterator[str | None]:
    """Read a page at a time, since they may never end. An environment that has none counts as the one scenario None."""
    description = opened.description
    page, offset = list(description.scenarios), 0
    if not page:
        yield None
    while page:
        yield from (each.id for each in page)
        offset += len(page)
        # A host may have to pass all that comes before a page, so pages of one size would take quadratic time.
        size = min(max(_SHORTEST_PAGE, 3 * offset), _LONGEST_PAGE)
        page = [] if offset == description.scenario_count else opened.scenarios("", offset, size)


def scenario_total(opened: OpenTarget) -> int | None:
    """None where they are not counted, or never end."""
    return opened.description.scenario_count if opened.description.scenarios else 1


def place_of(scenario: str | None, seed: int) -> str:
    return f"seed {seed}" if scenario is None else f"scenario {scenario}"


def _first_held(run: Recording) -> Step | None:
    """The first step before the grading whose call to a model was not sent. Real play would differ from there on."""
    return next((step for step in run.steps if step.unsent and not (step.action and step.action.finish)), None)


def _bare_error(step: Step) -> str:
    """Of an environment that catches its own exceptions, and answers with nothing else."""
    is_bare = isinstance(step.observation, dict) and step.observation.keys() == {"error"} and not step.reward
    return error if is_bare and isinstance(error := step.observation["error"], str) else ""


def why_idle(run: Recording) -> str | None:
    """Why the episode shows nothing of how play goes, unless a turn succeeded and no grader failed."""
    if held := _first_held(run):
        return f"Nothing is compared from step {held.index} on. {not_sent(held.unsent[0])}"
    turns = [step for step in run.steps if step.is_turn and step.action and not step.action.finish]
    if all(step.error for step in turns):
        error = next((step.error for step in run.steps if step.error), None)
        return f"No step succeeded ({clip(error.message, 120).rstrip('.')})." if error else "No step was played."
    return "The grader failed." if any(step.grader_failed for step in run.steps) else None


@dataclass
class Calls:
    """Generated play that never got a tool to work has not tried the environment, even if its text was taken."""

    succeeded: bool = False
    failure: str = ""
    held: str = ""
    """Why some steps could not be played as they would be in training."""

    def note(self, run: Recording) -> None:
        if held := _first_held(run):
            self.held = not_sent(held.unsent[0])
        for step in run.steps[: held.index] if held else run.steps:
            if step.action and step.action.calls:
                failure = step.error.message if step.error else _bare_error(step)
                self.succeeded |= not (step.error or failure)
                self.failure = self.failure or failure

    @property
    def obstacle(self) -> str | None:
        if self.succeeded:
            return None
        failed = self.failure and f"No tool call succeeded ({clip(self.failure, 120).rstrip('.')})."
        return self.held or failed or None


@dataclass
class Tally:
    """What one check has done so far."""

    judged: set[str | None] = field(default_factory=set)
    crashed: set[str | None] = field(default_factory=set)
    """Where the environment crashed on valid use. Those do not count as checked."""
    obstacles: dict[str | None, str] = field(default_factory=dict)
    """Why a try on that scenario showed nothing."""
    trials: int = 0

    @property
    def checked(self) -> set[str | None]:
        return self.judged - self.crashed

    def check(self, name: str, status: CheckStatus, reason: str, total: int | None, unreached: bool = False) -> Check:
        return Check(name, status, reason.strip(), Coverage(total, len(self.checked)), self.trials, unreached)

    def verdict(self, name: str, total: int | None, result: str = "") -> Check:
        """For a check that proved nothing. `result` says what it saw where it ran."""
        coverage = Coverage(total, len(self.checked))
        stuck = [why for scenario, why in self.obstacles.items() if scenario not in self.judged | self.crashed]
        gaps = [f"The environment crashed on {counted(len(self.crashed), 'scenario')}."] if self.crashed else []
        gaps += [f"On {counted(len(stuck), 'scenario')} it could not judge: {stuck[0]}"] if stuck else []
        if coverage.checked:
            reason = " ".join(filter(None, (f"Checked {coverage}.", result, *gaps)))
            return self.check(name, "passed" if coverage.is_whole else "partial", reason, total)
        if self.crashed and not stuck:
            return self.check(name, "error", "The environment crashed. See the `env_error` finding.", total)
        if not stuck:
            return self.check(name, "skipped", OUT_OF_TIME, total, unreached=True)
        tried = Coverage(total, len(stuck) + len(self.crashed))
        parts = (stuck[0], *gaps[:-1], "" if tried.is_whole else f"Tried {tried}.")
        return self.check(name, "skipped", " ".join(parts), total)
