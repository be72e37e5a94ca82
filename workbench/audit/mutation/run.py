"""Running the tasks against each mutant, until one of them fails."""

from __future__ import annotations

import math
import random
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from workbench.audit.mutation.mutants import Mutant, mutants_of, term_sources
from workbench.audit.mutation.report import Cause, MutationReport, Result
from workbench.jobs.context import JobContext
from workbench.jobs.options import LOCALLY, JobOptions
from workbench.jobs.pool import JobPool
from workbench.model.cancellation import Cancelled, InnerStop, cancellable, current_stop, is_cancelled
from workbench.model.errors import InputError, NeedsPermission, RunError
from workbench.model.target import Options
from workbench.model.text import counted
from workbench.model.trace import RewardCall
from workbench.play.open_target import OpenTarget
from workbench.targets.permissions import RefusedWrite
from workbench.targets.workspace import Workspace
from workbench.tasks.file import Task
from workbench.tasks.jobs import TaskJob, files_for
from workbench.tasks.opening import tasks_of
from workbench.tasks.playing import begin_task, play_task
from workbench.tasks.runner import TaskResult, run_task

# A timeout counts as a kill, so the limit leaves room for a busy machine.
_SLOWDOWN, _SPARE_SECONDS = 10, 5.0


@dataclass(frozen=True)
class _PassingTask:
    """A task that passes on the unmutated code."""

    task: Task
    opened: OpenTarget
    duration: float


_Timings = tuple[tuple[TaskJob, float], ...]
"""The passing tasks, each with its duration."""


def mutate(
    opened: OpenTarget,
    options: Options | None = None,
    *,
    budget: float | None = None,
    job_options: JobOptions = LOCALLY,
    stop: threading.Event | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> MutationReport:
    """Once `stop` is set or the budget is spent, the undecided mutants are reported as not run."""
    stop = stop or threading.Event()
    with cancellable(stop):
        loaded_code, root = opened.load(), opened.resolved.launch.root
    over = InnerStop(stop, budget or math.inf)
    paths = tasks_of(opened) if term_sources(loaded_code, root) or mutants_of(loaded_code, root)[0] else []
    tasks = [TaskJob.of(path, opened.workspace, options) for path in paths]
    with JobPool(job_options, opened, files=lambda context: files_for(context, tasks)) as pool, cancellable(over):
        tried = list(pool.map(_time_task, tasks, TaskJob.key))
        usable = [(task, each) for task, each in zip(tasks, tried, strict=True) if isinstance(each, tuple)]
        passing = tuple((task, duration) for task, (duration, _) in usable)
        mutants, notes = mutants_of(loaded_code, root, {call for _, (_, calls) in usable for call in calls})
        results = {mutant: Result(mutant, "not_run") for mutant in mutants}
        notes += [each for each in tried if isinstance(each, str)]
        if passing:
            keys = [task.key() for task, _ in passing]
            # Shuffled, so that a run that is cut short has sampled all of the code.
            order = random.Random(0).sample(mutants, len(mutants))
            judged = pool.map(_judge, [(each, passing) for each in order], lambda job: (job[0], keys), in_order=False)
            for done, result in enumerate(judged, 1):
                results[result.mutant] = result
                progress(done, len(mutants))
        elif mutants and not paths:
            notes.append("It has no tasks yet. Make one with: workbench promote SESSION --name NAME")
        elif mutants and not over.is_set():
            notes.append("No task passes on the unmutated code, so none can tell a mutant from it.")
    if refused := [result.refused_write for result in results.values() if result.refused_write]:
        notes.append(f"Stopped and not counted: {counted(len(refused), 'mutant')} that tried to change {min(refused)}.")
    if unjudged := sum(result.status == "not_judged" for result in results.values()):
        notes.append(f"Not judged: {counted(unjudged, 'mutant')} that put a question to a model with no stored reply.")
    unrun = sum(result.status == "not_run" for result in results.values()) - len(refused)
    if unrun and over.is_set():
        notes.append(f"{'Cancelled' if stop.is_set() else 'Out of time'} with {counted(unrun, 'mutant')} not run.")
    used = tuple(task.path for task, _ in passing)
    left_out = sum(isinstance(each, str) for each in tried)
    return MutationReport(
        opened.workspace, opened.resolved.target, tuple(results.values()), used, tuple(notes), left_out
    )


def _time_task(context: JobContext, job: TaskJob) -> tuple[float, list[RewardCall]] | str | None:
    """The task's duration and the reward code that it runs if it can be used, else why not. None once time is up."""
    left_out = f"{Workspace(job.root).shorten(job.path)} is left out"
    try:
        task, opened = job.open(context)
        # Twice, because a task that passes by chance would kill mutants by chance.
        for complaint in ("does not pass on the unmutated code", "passes only sometimes"):
            result = run_task(task, opened)
            if result.status != "passed":
                return None if is_cancelled() else f"{left_out}, since it {complaint}: {result.lines()[0]}"
        return result.duration, _reward_calls(task, opened)
    except Cancelled:
        return None
    except (InputError, RunError) as error:
        return None if is_cancelled() else f"{left_out}: {error.message}"


def _reward_calls(task: Task, opened: OpenTarget) -> list[RewardCall]:
    description = opened.description
    if "trace" not in description.abilities:
        return []
    terms = term_sources(opened.load(), opened.resolved.launch.root)
    with opened.turn(), begin_task(task, opened, capture=False) as episode:
        episode.driver.watch_rewards(terms, all(term.every_step for term in description.terms))
        play_task(task, opened, episode)
        return episode.driver.reward_calls()


def _judge(context: JobContext, job: tuple[Mutant, _Timings]) -> Result:
    mutant, timings = job
    if is_cancelled():
        return Result(mutant, "not_run")
    tester = context.keep("mutant tester", lambda: _MutantTester(context, timings))
    for opened in tester.targets:
        context.share(opened)
    result = tester.judge(replace(mutant, path=str(context.path(mutant.path))))
    return replace(result, mutant=mutant)


class _MutantTester:
    def __init__(self, context: JobContext, timings: _Timings) -> None:
        self._passing = [_PassingTask(*task.open(context), seconds) for task, seconds in timings]
        self.targets = {each.opened for each in self._passing}
        self._kills: Counter[tuple[Path, object]] = Counter()
        self._lock = threading.Lock()

    def judge(self, mutant: Mutant) -> Result:
        places = ((mutant.path, mutant.line), (mutant.path, mutant.function), None)

        def rank(candidate: _PassingTask) -> tuple[float, ...]:
            """Tasks that killed mutants nearby come first, and then the quickest."""
            return *(-self._kills[candidate.task.path, place] for place in places), candidate.duration

        with self._lock:
            passing = sorted(self._passing, key=rank)
        needs_model = False
        for candidate in passing:
            try:
                cause = None if is_cancelled() else self._run(candidate, mutant)
            except NeedsPermission as needed:
                if not isinstance(needed.question, RefusedWrite):
                    raise
                # The unmutated code makes no such write, so there is nothing that the user would want to allow.
                return Result(mutant, "not_run", refused_write=needed.question.path)
            if is_cancelled():  # Being interrupted makes a task fail too.
                return Result(mutant, "not_run")
            if cause == "unasked":  # Another task may still kill it.
                needs_model = True
            elif cause:
                with self._lock:
                    self._kills.update((candidate.task.path, place) for place in places)
                return Result(mutant, "killed", candidate.task.path, cause)
        return Result(mutant, "not_judged" if needs_model else "survived")

    def _run(self, candidate: _PassingTask, mutant: Mutant) -> Cause | Literal["unasked"] | None:
        mutated = candidate.opened.with_sources({mutant.path: mutant.source})
        result = self._within(candidate.task, mutated, candidate.duration)
        if result is None:
            # The machine may have grown busier since the task was timed.
            usual = self._within(candidate.task, candidate.opened, math.inf)
            if usual and usual.duration > candidate.duration:
                result = self._within(candidate.task, mutated, usual.duration)
        if result is None:
            return "timeout"
        if result.unasked and not result.failures:
            return "unasked"
        return None if result.status == "passed" else "failed" if result.status == "failed" else "error"

    def _within(self, task: Task, opened: OpenTarget, usual_seconds: float) -> TaskResult | None:
        try:
            with cancellable(InnerStop(current_stop(), usual_seconds * _SLOWDOWN + _SPARE_SECONDS)):
                return run_task(task, opened)
        except Cancelled:
            return None
