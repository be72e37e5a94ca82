"""`run --model`."""

from __future__ import annotations

import contextlib
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from workbench.agents.rollouts import Rollout, Start, roll_out, scenario_starts, task_start
from workbench.agents.seat import ModelSeat, OverBudget, SeatPlan
from workbench.agents.standings import Attempt, Standings, is_attempt
from workbench.cli.agents import print_standings
from workbench.cli.output import EXIT_CODES, note, print_json, say, with_progress
from workbench.cli.transcript import print_heading, print_result, print_step
from workbench.jobs.options import JobOptions
from workbench.model.cancellation import cancellable
from workbench.model.errors import InputError
from workbench.model.text import counted
from workbench.play.open_target import OpenTarget
from workbench.play.target_cache import TargetCache
from workbench.targets.workspace import task_files

_DEFAULT_JOBS = 4
_LISTED = ("scenario", "seed", "outcome", "reward", "agent")


@dataclass(frozen=True)
class Choice:
    """Which episodes to play."""

    scenarios: Sequence[str]
    tasks: Sequence[Path]
    seed: int
    limit: int | None
    rollouts: int
    resume: bool

    def starts(self, opened: OpenTarget, target_cache: TargetCache) -> list[Start]:
        files = [file for path in self.tasks for file in (task_files(path) if path.is_dir() else [path])]
        if self.tasks and not files:
            raise InputError(f"There is no task in {self.tasks[0]}.", "Promote a session first.")
        own = scenario_starts(opened, self.scenarios, self.seed, self.limit) if self.scenarios or not files else []
        return [*own, *(task_start(file, opened, target_cache.share) for file in files)][: self.limit]


def run_model(
    opened: OpenTarget,
    plan: SeatPlan,
    choice: Choice,
    jobs: int | None,
    ray: str | None,
    success: float | None,
    as_json: bool,
) -> int:
    """Returns the exit code."""
    attempts, headings, stop = [], [], threading.Event()
    troubles, last, code = Counter[str](), Rollout(None), 0
    with TargetCache(opened) as target_cache, contextlib.closing(ModelSeat(plan)) as seat, cancellable(stop):
        opened.live = True
        starts = choice.starts(opened, target_cache)
        total = len(starts) * choice.rollouts
        rollouts = roll_out(seat, starts, choice.rollouts, JobOptions(jobs or _DEFAULT_JOBS, ray), choice.resume)
        try:
            for last in with_progress(rollouts, total, "Playing"):
                if last.error is not None:
                    if last.recording is None and total == 1:
                        raise last.error
                    troubles[str(last.error)] += 1
                    code = max(code, 0 if isinstance(last.error, OverBudget) else last.error.exit_code)
                if last.recording is not None:
                    session = last.recording.session
                    code = max(code, EXIT_CODES.get(session.outcome, 0))
                    headings.append({"session": session.id} | {key: getattr(session, key) for key in _LISTED})
                    attempts += [Attempt.of(last.recording)] * is_attempt(session)
        finally:
            stop.set()
    for message, count in troubles.items():
        note(f"{counted(count, 'rollout')} stopped or did not start: {message}")
    standings = Standings(attempts, success)
    if not any(each.session.outcome in ("graded", "ungraded") for each in attempts):
        note("Nothing was measured: no episode was played to its end and scored.")
        code = code or 1
    only = last.recording if total == 1 else None
    if as_json:
        unplayed = total - len(headings)
        print_json(
            {**(only.to_json() if only else {}), "sessions": headings, "unplayed": unplayed, **standings.to_json()}
        )
        return code
    if only:
        print_heading(only)
        for step in only.steps:
            print_step(only, step)
        print_result(only)
    elif attempts:
        print_standings(standings)
    if seat.tokens is not None and any(seat.tokens):
        cost = plan.cost(*seat.tokens)
        say(
            "{:,} tokens in, {:,} out".format(*seat.tokens) + ("" if cost is None else f", costing {cost:.4g}"),
            dim=True,
        )
    return code
