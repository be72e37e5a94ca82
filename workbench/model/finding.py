"""What a check showed about an environment."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from workbench.model.pointer import within
from workbench.model.record import Record
from workbench.model.text import counted

Status = Literal["passed", "failed", "error", "skipped"]
CheckStatus = Literal["passed", "partial", "failed", "error", "skipped"]
Level = Literal["proven", "lead"]
NOT_ASKED = "It was not asked for."
GOOD_RUNS = "good_runs"
"""The check of the tasks that an audit starts from. It fails without a finding."""
_ONLY_DESCRIBING = ("grader_errors", "terms", "seed", GOOD_RUNS)
"""These checks only describe what was played, so a report in which only they passed has judged nothing."""


@dataclass(frozen=True)
class Finding(Record):
    """It is `proven` if an observation or a reward shows it. The last of `sessions` is the one that shows it."""

    kind: str
    level: Level
    summary: str
    scenario: str | None = None
    path: str | None = None
    sessions: tuple[str, ...] = ()
    step: int | None = None
    at_most: float | None = None
    at_least: float | None = None
    """A bound on the session's return that makes a task which is red until the fault is fixed."""
    waiver: str | None = None
    """The author's reason for accepting it."""
    traceback: str = ""


@dataclass(frozen=True)
class Waiver:
    """Says that findings of one kind are intended: everywhere, or on one scenario or path."""

    kind: str
    reason: str
    scenario: str | None = None
    path: str | None = None


def waiver_for(waivers: Iterable[Waiver], kind: str, scenario: str | None, path: str | None) -> str | None:
    """The reason of the first waiver that covers such a finding, if any does."""
    fitting = (each for each in waivers if each.kind == kind and each.scenario in (None, scenario))
    return next((each.reason for each in fitting if each.path is None or within(path or "", each.path)), None)


@dataclass(frozen=True)
class Coverage(Record):
    """`scenarios` is how many there are in all: 1 for an environment that has none, and None where they may not end."""

    scenarios: int | None = None
    checked: int = 0

    @property
    def is_whole(self) -> bool:
        return self.scenarios is not None and self.checked >= self.scenarios

    def __str__(self) -> str:
        total = "an unknown number of scenarios" if self.scenarios is None else counted(self.scenarios, "scenario")
        return f"{self.checked:,} of {total}"


@dataclass(frozen=True)
class RewardLines(Record):
    """Of the `lines` in the reward's functions that the search saw called, it `reached` this many."""

    lines: int
    reached: int
    missed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Check(Record):
    """`partial` means that it passed where it ran, and that something was left out."""

    name: str
    status: CheckStatus
    reason: str = ""
    coverage: Coverage = Coverage()
    trials: int = 0
    """How many episodes it played."""
    unreached: bool = False
    """Whether time ran out before it had run at all."""


@dataclass(frozen=True)
class Report(Record):
    findings: tuple[Finding, ...] = ()
    checks: tuple[Check, ...] = ()
    waived: tuple[Finding, ...] = ()
    coverage: Coverage = Coverage()
    """Counts the scenarios that any check judged."""
    trials: int = 0
    reward_lines: RewardLines | None = None

    @property
    def exit_code(self) -> int:
        proven = {finding.kind for finding in self.findings if finding.level == "proven"}
        graders_crashed = any((check.name, check.status) == ("grader_errors", "error") for check in self.checks)
        if "env_error" in proven or graders_crashed:
            return 3
        if proven:
            return 1
        if any(check.status == "error" for check in self.checks):
            return 3
        if self._has_red_tasks or any(check.unreached for check in self.checks):
            return 1
        return 0 if self._judged_anything else 3

    @property
    def _has_red_tasks(self) -> bool:
        return any((each.name, each.status) == (GOOD_RUNS, "failed") for each in self.checks)

    @property
    def _judged_anything(self) -> bool:
        return any(
            each.status not in ("skipped", "error") and each.name not in _ONLY_DESCRIBING for each in self.checks
        )

    @property
    def extent(self) -> str:
        """How much was checked, in sentences."""
        unreached = sum(check.unreached for check in self.checks)
        partial = sum(check.status == "partial" for check in self.checks)
        errors = sum(check.status == "error" for check in self.checks)
        code = self.reward_lines
        parts = (
            f"Checked {self.coverage} in {counted(self.trials, 'episode')}.",
            code and f"The search reached {code.reached:,} of {counted(code.lines, 'line')} of reward code.",
            partial and f"{counted(partial, 'check')} covered only a part.",
            errors and f"{counted(errors, 'check')} met an error.",
            self._has_red_tasks and f"A task cannot be read or did not pass: see {GOOD_RUNS}.",
            unreached and f"Time ran out before {counted(unreached, 'check')} had run at all.",
            not (self._judged_anything or self.findings or unreached) and "No check could judge anything.",
        )
        return " ".join(part for part in parts if part)

    @property
    def tally(self) -> str:
        proven = sum(finding.level == "proven" for finding in self.findings)
        skipped = sum(check.status == "skipped" for check in self.checks)
        leads = counted(len(self.findings) - proven, "lead")
        return (
            f"{proven} proven, {leads}, {len(self.waived)} waived; {counted(skipped, 'check')} skipped. {self.extent}"
        )
