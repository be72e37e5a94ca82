"""Harbor's rewards as terms, and the difference between an agent that failed and a verifier that did not run."""

from __future__ import annotations

import functools
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harbor.models.task.task import Task
from harbor.models.trial.result import ExceptionInfo
from harbor.trial.trial import Trial

from workbench.frameworks.harbor.report import Report
from workbench.frameworks.harbor.trial import Runner
from workbench.model.description import Source
from workbench.model.step import Step, StepError, Term
from workbench.model.text import clip, read_start
from workbench.model.values import show_number

REWARD = "reward"
_OUT_OF_TIME = "AgentTimeoutError"
_LONGEST_OUTPUT = 2000

Rewards = dict[str, float]


@dataclass(frozen=True)
class Verdict:
    """Of one step's verifier."""

    step: str | None
    rewards: Rewards | None
    failure: ExceptionInfo | None
    report: Report
    was_started: bool

    def doubt(self, task: Task) -> str | None:
        instruction = task.step_instruction(self.step) if self.step else task.instruction
        return self.report.doubt(instruction, is_paid=any(value > 0 for value in (self.rewards or {}).values()))


def verdicts(trial: Trial, start: int = 0, stop: int | None = None) -> Iterator[Verdict]:
    result, paths = trial.result, trial.paths
    for each in (result.step_results or [result])[start:stop]:
        name = getattr(each, "step_name", None)
        report = Report(paths.step_verifier_dir(name) if name else paths.verifier_dir)
        rewards = each.verifier_result and each.verifier_result.rewards
        yield Verdict(name, rewards, each.exception_info, report, was_started=each.verifier is not None)


class Grader:
    def __init__(self, runner: Runner, task: Task, trial: Trial, has_solution: bool, chosen: str | None) -> None:
        self._runner, self._task, self._trial = runner, task, trial
        self._has_solution, self._chosen = has_solution, chosen
        self._told = 0
        self._broken = ""
        self._out_of_time = False

    def onto(self, step: Step, ended: bool) -> Step:
        """The step, with the verifiers that have run since the last call."""
        terms: list[Term] = []
        for verdict in verdicts(self._trial, self._told, None if ended else -1):
            self._told += 1
            self._out_of_time = bool(verdict.failure and verdict.failure.exception_type == _OUT_OF_TIME)
            if not verdict.was_started:
                return replace(step, terms=tuple(terms), error=crash(verdict.failure))
            print(verdict.report.output, end="")  # For the step's log, which no agent sees.
            terms += self._terms(verdict)
        if not ended:
            return replace(step, terms=tuple(terms))
        result = self._trial.result.verifier_result
        rewards = (result and result.rewards) or {}
        totals = list(self._totals(rewards))
        reward = None if totals[0].crashed else math.fsum(term.contribution or 0 for term in totals)
        return replace(
            step,
            reward=reward,
            terms=(*totals, *terms),
            terminated=not self._out_of_time,
            truncated=self._out_of_time,
            info={"harbor_rewards": rewards},
        )

    def _terms(self, verdict: Verdict) -> Iterator[Term]:
        prefix = f"{verdict.step}: " if verdict.step else ""
        if fault := self._fault(verdict):
            self._broken = self._broken or f"In the step {verdict.step}: " * bool(prefix) + fault
        if verdict.step and fault:
            yield self._crashed(prefix + REWARD, fault, verdict.rewards, 0.0)
        elif verdict.step:
            source = self._script(verdict.step)
            yield from (
                Term(prefix + key, float(value), 0.0, source=source) for key, value in (verdict.rewards or {}).items()
            )
        tests = verdict.report.tests
        short = [re.sub(r"^[^\[]*?::", "", test.name, count=1) for test in tests]
        counts, used = Counter([REWARD, *(verdict.rewards or {}), *short]), Counter[str]()
        for test, name in zip(tests, short, strict=True):
            used[name := name if counts[name] == 1 else test.name] += 1
            name = prefix + name + f" ({used[name]})" * (used[name] > 1)
            source, reason = self._source(verdict.step, test.name), _reason(test.output)
            if test.passed is None:
                yield Term(name, None, 0.0, "not_evaluated", reason=reason or "skipped", source=source)
            else:
                yield Term(name, float(test.passed), 0.0, reason=reason, source=source)

    def _fault(self, verdict: Verdict) -> str:
        if verdict.rewards is None:
            kind = verdict.failure.exception_type if verdict.failure and not self._out_of_time else ""
            if kind == "RewardFileNotFoundError" or not (kind and verdict.failure):
                last = verdict.report.output.strip().rpartition("\n")[2]
                return "The verifier wrote no reward." + f" Its last line was: {clip(last, 300)}" * bool(last)
            return f"{kind}: {verdict.failure.exception_message.strip()}"
        if (doubt := verdict.doubt(self._task)) is None:
            return ""
        # The agent may have caused it, so Harbor's oracle shows whether the verifier can run at all.
        control = self._control.get(verdict.step)
        if control and control.rewards is not None and control.doubt(self._task) is None:
            had_worse_luck = verdict.report.lacked_network and not control.report.lacked_network
            if not had_worse_luck:
                return ""
        return f"The verifier ran no test: {clip(doubt, 300)}"

    @functools.cached_property
    def _control(self) -> dict[str | None, Verdict]:
        trial = self._runner.run_alone(self._task, "oracle" if self._has_solution else "nop")
        return {verdict.step: verdict for verdict in verdicts(trial)}

    def _totals(self, rewards: Rewards) -> Iterator[Term]:
        key = self._chosen or REWARD
        if self._broken or not rewards or (self._chosen and key not in rewards):
            yield self._crashed(key, self._broken or f"The verifier gave no reward named '{key}'.", rewards, 1.0)
            return
        source = self._script(None)
        if key in rewards:
            yield Term(key, float(rewards[key]), contribution=float(rewards[key]), source=source)
        else:
            mean = math.fsum(rewards.values()) / len(rewards)
            reason = f"The mean of {', '.join(sorted(rewards))}. --arg reward=NAME chooses one." * (len(rewards) > 1)
            yield Term(key, mean, reason=reason, contribution=mean, source=source)
        yield from (Term(name, float(rewards[name]), 0.0, source=source) for name in sorted(rewards.keys() - {key}))

    def _crashed(self, name: str, fault: str, rewards: Rewards | None, weight: float) -> Term:
        figures = ", ".join(f"{key} {show_number(value)}" for key, value in sorted((rewards or {}).items()))
        reason = f"Harbor reports {figures or 'no reward'}. {fault}"
        source = self._script(None)
        return Term(name, None, weight, "error", reason=reason, source=source, error=StepError("grader", reason))

    def _folders(self, step: str | None) -> list[Path]:
        return [*([self._task.paths.step_tests_dir(step)] if step else []), self._task.paths.tests_dir]

    def _script(self, step: str | None) -> Source | None:
        scripts = (folder / "test.sh" for folder in self._folders(step))
        return next((Source(str(script), 1) for script in scripts if script.is_file()), None)

    def _source(self, step: str | None, test: str) -> Source | None:
        file, function = re.findall(r"\w+", test.partition("::")[0]), test.partition("[")[0].rpartition("::")[2]
        for path in (folder / f"{word}.py" for folder in self._folders(step) for word in file):
            if found := re.search(rf"def {re.escape(function)}\(", text := _text(path)):
                return Source(str(path), text.count("\n", 0, found.start()) + 1, function)
        return None


@functools.lru_cache(maxsize=8)
def _text(path: Path) -> str:
    return read_start(path) if path.is_file() else ""


def _reason(output: str) -> str:
    """pytest marks the lines that say what went wrong. The whole output is in the step's log."""
    marked = [line[1:].strip() for line in output.splitlines() if line.startswith("E ")]
    return clip("\n".join(marked) or output.strip(), _LONGEST_OUTPUT)


def crash(failure: ExceptionInfo | None) -> StepError:
    """For a trial that ended without verifying, as after a failed build."""
    return StepError("crash", clip(failure.exception_message if failure else "Harbor ended the trial.", 4000))
