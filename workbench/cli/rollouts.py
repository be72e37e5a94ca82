"""`run --model` and `run --policy`."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from workbench.agents.policies import AgentPlan, seat_for
from workbench.agents.rollouts import Rollout, Start, asks_a_server, roll_out, scenario_starts, task_start
from workbench.agents.scenario_table import ScenarioTable
from workbench.agents.seat import ModelSeat, OverBudget, PolicyError
from workbench.agents.standings import Attempt, Standings, is_attempt
from workbench.cli.agents import print_scenarios, print_standings
from workbench.cli.output import EXIT_CODES, note, print_json, say, with_progress
from workbench.cli.transcript import print_heading, print_result, print_step
from workbench.jobs.options import JobOptions
from workbench.jobs.threads import core_count
from workbench.model.cancellation import cancellable
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.session import Recording, Session
from workbench.model.text import counted
from workbench.play.coverage import place_of
from workbench.play.crashes import crash_in, grader_crash_in
from workbench.play.open_target import OpenTarget
from workbench.play.reference import NoReference
from workbench.play.target_cache import TargetCache
from workbench.targets.workspace import task_files

_DEFAULT_JOBS = 4
_MOST_CAUSES = 10
_LISTED = ("scenario", "seed", "outcome", "reward", "agent")


@dataclass(frozen=True)
class Choice:
    """Which episodes to play."""

    scenarios: Sequence[str]
    tasks: Sequence[Path]
    seed: int
    seeds: int
    limit: int | None
    rollouts: int
    resume: bool

    def starts(self, opened: OpenTarget, target_cache: TargetCache) -> list[Start]:
        files = [file for path in self.tasks for file in (task_files(path) if path.is_dir() else [path])]
        if self.tasks and not files:
            raise InputError(f"There is no task in {self.tasks[0]}.", "Promote a session first.")
        own = []
        if self.scenarios or not files:
            own = scenario_starts(opened, self.scenarios, self.seed, self.limit, self.seeds)
        elif self.seeds > 1:
            raise InputError("A task has its own seed.", "Leave out --seeds, or add --scenario.")
        files = files[: self.limit and self.limit - len(own) // self.seeds]
        return [*own, *(task_start(file, opened, target_cache.share) for file in files)]


class _Troubles:
    """Why rollouts crashed, stopped or did not start, with a line for each cause."""

    def __init__(self) -> None:
        self._counts = Counter[str]()
        self._first: dict[str, tuple[WorkbenchError, Session | None]] = {}
        self._crashes: dict[str, str] = {}

    def add_crash(self, recording: Recording) -> None:
        if len(self._crashes) < _MOST_CAUSES and (crash := crash_in(recording, True) or grader_crash_in(recording)):
            self._crashes.setdefault(crash.cause, crash.summary)

    def add(self, error: WorkbenchError, recording: Recording | None) -> None:
        self._counts[str(error)] += 1
        if len(self._first) < _MOST_CAUSES:
            self._first.setdefault(str(error), (error, recording.session if recording else None))

    def report(self) -> None:
        for summary in self._crashes.values():
            note(summary)
        for message, (error, session) in self._first.items():
            count = self._counts[message]
            what = "had no reference" if isinstance(error, NoReference) else "stopped or did not start"
            if session and isinstance(error, (PolicyError, NoReference)):
                what += f" ({'first on ' * (count > 1)}{place_of(session.scenario, session.seed)})"
            if isinstance(error, PolicyError) and error.detail and message == next(iter(self._first)):
                note(error.detail.rstrip())
            note(f"{counted(count, 'rollout')} {what}: {message}")
        if others := sum(count for message, count in self._counts.items() if message not in self._first):
            note(f"{counted(others, 'more rollout')} stopped for other causes. --json gives the cause of each.")


def _default_jobs(plan: AgentPlan, ray: str | None) -> int | None:
    """An endpoint gets a few requests at once. A local policy takes every core, of this machine or of the cluster."""
    if asks_a_server(plan):
        return _DEFAULT_JOBS
    return max(_DEFAULT_JOBS, core_count()) if ray is None else None


def run_agent(
    opened: OpenTarget,
    plan: AgentPlan,
    choice: Choice,
    jobs: int | None,
    ray: str | None,
    success: float | None,
    check: bool,
    as_json: bool,
) -> int:
    """Returns the exit code."""
    attempts, headings, stop = [], [], threading.Event()
    troubles, last, code = _Troubles(), Rollout(None), 0
    with TargetCache(opened) as target_cache, contextlib.closing(seat_for(plan, opened)) as seat, cancellable(stop):
        opened.live = True
        starts = choice.starts(opened, target_cache)
        total = len(starts) * choice.rollouts
        rollouts = roll_out(
            seat, starts, choice.rollouts, JobOptions(jobs or _default_jobs(plan, ray), ray), choice.resume
        )
        try:
            for last in with_progress(rollouts, total, "Playing"):
                if last.error is not None:
                    if last.recording is None and total == 1:
                        raise last.error
                    troubles.add(last.error, last.recording)
                    code = max(code, 0 if isinstance(last.error, OverBudget) else last.error.exit_code)
                if last.recording is not None:
                    session = last.recording.session
                    code = max(code, EXIT_CODES.get(session.outcome, 0))
                    if total > 1 and last.error is None and EXIT_CODES.get(session.outcome):
                        troubles.add_crash(last.recording)
                    headings.append({"session": session.id} | {key: getattr(session, key) for key in _LISTED})
                    attempts += [Attempt.of(last.recording)] * is_attempt(session)
        finally:
            stop.set()
            rollouts.close()
    troubles.report()
    standings = Standings(attempts, success)
    if not any(each.session.outcome in ("graded", "ungraded") for each in attempts):
        note("Nothing was measured: no episode was played to its end and scored.")
        code = code or 1
    only = last.recording if total == 1 else None
    # Beside what other policies and agents have earned on the same problems.
    today, problems = last.recording.description if last.recording else None, {each.problem for each in attempts}
    scenarios = cache(partial(ScenarioTable, opened, today=today, success=success, only=problems))
    if check and attempts and (suspects := [row for row in scenarios().rows if row.suspect]):
        note(f"The check failed on {counted(len(suspects), 'row')}. {suspects[0].name}: {suspects[0].why}.")
        code = code or 1
    if as_json:
        played = {"sessions": headings, "unplayed": total - len(headings)}
        print_json((only.to_json() if only else {}) | played | standings.to_json() | scenarios().to_json())
        return code
    if only:
        print_heading(only)
        for step in only.steps:
            print_step(only, step)
        print_result(only)
    elif attempts:
        print_scenarios(scenarios())
        print_standings(standings)
    if isinstance(seat, ModelSeat) and seat.tokens is not None and any(seat.tokens):
        cost = seat.plan.cost(*seat.tokens)
        spent = "{:,} tokens in, {:,} out".format(*seat.tokens) + ("" if cost is None else f", costing {cost:.4g}")
        say(spent + f". Judges used {seat.judge_tokens:,} more." * bool(seat.judge_tokens), dim=True)
    return code
