"""What became of each mutant."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from workbench.audit.mutation.mutants import Mutant
from workbench.model.text import counted, visible
from workbench.targets.workspace import Workspace

MutantStatus = Literal["killed", "survived", "not_judged", "not_run"]
Cause = Literal["failed", "error", "timeout"]


@dataclass(frozen=True)
class Result:
    mutant: Mutant
    status: MutantStatus
    killed_by: Path | None = None
    cause: Cause | None = None
    refused_write: str | None = None


@dataclass(frozen=True)
class MutationReport:
    workspace: Workspace
    target: str
    results: tuple[Result, ...] = ()
    tasks: tuple[Path, ...] = ()
    """The tasks that pass on the unmutated code. Only these were used."""
    notes: tuple[str, ...] = ()
    tasks_left_out: int = 0
    """How many tasks do not pass on it."""

    @property
    def shortfall(self) -> str:
        """Why the run cannot be relied on, if so."""
        if self.percent_killed is None:
            return "No mutant was run, so nothing was checked."
        if self.tasks_left_out:
            return f"{counted(self.tasks_left_out, 'task')} did not pass to begin with. See: workbench test"
        if not (judged := self.having("killed") + self.having("survived")):
            return "No mutant could be judged without asking a model, so nothing was checked."
        if all(result.cause in ("error", "timeout") for result in judged):
            return "Every mutant that ran crashed or timed out, so no task's expectations were checked."
        return ""

    def having(self, status: MutantStatus) -> list[Result]:
        return [result for result in self.results if result.status == status]

    @property
    def percent_killed(self) -> float | None:
        """The share of all the mutants, so that stopping early cannot raise it. None if no mutant was run."""
        if len(self.having("not_run")) == len(self.results):
            return None
        return 100 * len(self.having("killed")) / len(self.results)

    @property
    def summary(self) -> str:
        total, killed = counted(len(self.results), "mutant"), self.having("killed")
        if self.percent_killed is None:
            return f"{total}, none run." if self.results else "No mutants."
        # Rounded down, so that it never reads as a threshold that was missed.
        percent = 1000 * len(killed) // len(self.results) / 10
        used = counted(len(self.tasks) + self.tasks_left_out, "task")
        used = f"{len(self.tasks)} of {used}" if self.tasks_left_out else used
        text = f"{used} killed {len(killed)} of {total} ({percent:g}%)"
        if crashed := sum(result.cause != "failed" for result in killed):
            text += f", {crashed} of them by a crash or a timeout"
        undecided = {"not judged": self.having("not_judged"), "not run": self.having("not_run")}
        rest = "".join(f", {len(results)} {words}" for words, results in undecided.items() if results)
        return f"{text}. {len(self.having('survived'))} survived{rest}."

    def file_of(self, mutant: Mutant) -> str:
        return self.workspace.shorten(Path(mutant.path))

    def to_json(self) -> dict[str, Any]:
        return {
            "target": self.target,
            **{status: len(self.having(status)) for status in get_args(MutantStatus)},
            "percent_killed": self.percent_killed,
            "tasks": list(map(self.workspace.shorten, self.tasks)),
            "tasks_left_out": self.tasks_left_out,
            "notes": list(self.notes),
            "mutants": [
                {
                    "file": self.file_of(result.mutant),
                    "line": result.mutant.line,
                    "function": result.mutant.function,
                    "operator": result.mutant.edit.operator,
                    "diff": result.mutant.diff,
                    "status": result.status,
                    "killed_by": result.killed_by and self.workspace.shorten(result.killed_by),
                    "cause": result.cause,
                }
                for result in self.results
            ],
        }

    def to_markdown(self) -> str:
        paragraphs = [f"## Reward mutants of {_escaped(self.target)}", self.summary, *map(_escaped, self.notes)]
        for result in self.having("survived"):
            mutant = result.mutant
            place = _escaped(f"{self.file_of(mutant)}:{mutant.line}")
            # No line of a diff can close the fence, since each starts with its sign.
            paragraphs += [
                f"**{place}** in `{mutant.function}`: {mutant.edit.operator}",
                f"```diff\n{mutant.diff}\n```",
            ]
        return visible("\n\n".join(paragraphs))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~]", r"\\\g<0>", " ".join(text.split()))
