"""Running the tasks against each mutant, until one of them fails."""

from __future__ import annotations

import math
import random
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from workbench.audit.mutation.mutants import Mutant, mutants_of
from workbench.audit.mutation.report import Cause, MutationReport, Result
from workbench.drivers.cancellation import Cancelled, InnerStop, cancellable, current_stop, is_cancelled
from workbench.drivers.workspace import Workspace
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.model.text import counted
from workbench.play.bench import Bench
from workbench.play.crew.crew import Crew
from workbench.play.crew.site import Site
from workbench.play.crew.spread import LOCALLY, Spread
from workbench.tasks.file import Task
from workbench.tasks.jobs import TaskJob, files_for
from workbench.tasks.opening import tasks_of
from workbench.tasks.runner import TaskResult, run_task

# A timeout counts as a kill, so the limit leaves room for a busy machine.
_SLOWDOWN, _SPARE_SECONDS = 10, 5.0


@dataclass(frozen=True)
class _Guard:
    """A task that passes on the unmutated code."""

    task: Task
    bench: Bench
    duration: float


_Timings = tuple[tuple[TaskJob, float], ...]
"""The guards, each with its duration."""


def mutate(
    bench: Bench,
    options: Options | None = None,
    *,
    budget: float | None = None,
    spread: Spread = LOCALLY,
    stop: threading.Event | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> MutationReport:
    """Once `stop` is set or the budget is spent, the undecided mutants are reported as not run."""
    stop = stop or threading.Event()
    with cancellable(stop):
        mutants, notes = mutants_of(bench.load(), bench.resolved.launch.root)
    over = InnerStop(stop, budget or math.inf)
    results = {mutant: Result(mutant, "not_run") for mutant in mutants}
    paths = tasks_of(bench) if mutants else []
    tasks = [TaskJob.of(path, bench.workspace, options) for path in paths]
    with Crew(spread, bench, files=lambda site: files_for(site, tasks)) as crew, cancellable(over):
        tried = list(crew.map(_time_guard, tasks, TaskJob.key))
        guards = tuple((task, each) for task, each in zip(tasks, tried, strict=True) if isinstance(each, float))
        notes += [each for each in tried if isinstance(each, str)]
        if guards:
            keys = [task.key() for task, _ in guards]
            # Shuffled, so that a run that is cut short has sampled all of the code.
            order = random.Random(0).sample(mutants, len(mutants))
            judged = crew.map(_judge, [(each, guards) for each in order], lambda job: (job[0], keys), in_order=False)
            for done, result in enumerate(judged, 1):
                results[result.mutant] = result
                progress(done, len(mutants))
        elif mutants and not paths:
            notes.append("It has no tasks yet. Make one with: workbench promote SESSION --name NAME")
        elif mutants and not over.is_set():
            notes.append("No task passes on the unmutated code, so none can tell a mutant from it.")
    unrun = sum(result.status == "not_run" for result in results.values())
    if unrun and over.is_set():
        notes.append(f"{'Cancelled' if stop.is_set() else 'Out of time'} with {counted(unrun, 'mutant')} not run.")
    used = tuple(task.path for task, _ in guards)
    return MutationReport(bench.workspace, bench.resolved.target, tuple(results.values()), used, tuple(notes))


def _time_guard(site: Site, job: TaskJob) -> float | str | None:
    """The task's duration if it can be used, else why not. None once time is up."""
    left_out = f"{Workspace(job.root).shorten(job.path)} is left out"
    try:
        task, bench = job.open(site)
        # Twice, because a task that passes by chance would kill mutants by chance.
        for complaint in ("does not pass on the unmutated code", "passes only sometimes"):
            result = run_task(task, bench)
            if result.status != "passed":
                return None if is_cancelled() else f"{left_out}, since it {complaint}: {result.lines()[0]}"
    except Cancelled:
        return None
    except InputError as error:
        return f"{left_out}: {error.message}"
    return result.duration


def _judge(site: Site, job: tuple[Mutant, _Timings]) -> Result:
    mutant, timings = job
    if is_cancelled():
        return Result(mutant, "not_run")
    hunt = site.keep("hunt", lambda: _Hunt([_Guard(*task.open(site), seconds) for task, seconds in timings]))
    for bench in hunt.benches:
        site.share(bench)
    result = hunt.judge(replace(mutant, path=str(site.path(mutant.path))))
    return replace(result, mutant=mutant)


class _Hunt:
    def __init__(self, guards: Sequence[_Guard]) -> None:
        self._guards = guards
        self.benches = {guard.bench for guard in guards}
        self._kills: Counter[tuple[Path, object]] = Counter()
        self._lock = threading.Lock()

    def judge(self, mutant: Mutant) -> Result:
        places = ((mutant.path, mutant.line), (mutant.path, mutant.function), None)

        def promise(guard: _Guard) -> tuple[float, ...]:
            """What killed a mutant nearby is the likeliest to kill this one. After that, the quickest."""
            return *(-self._kills[guard.task.path, place] for place in places), guard.duration

        with self._lock:
            guards = sorted(self._guards, key=promise)
        for guard in guards:
            cause = None if is_cancelled() else self._run(guard, mutant)
            if is_cancelled():  # Being interrupted makes a task fail too.
                return Result(mutant, "not_run")
            if cause:
                with self._lock:
                    self._kills.update((guard.task.path, place) for place in places)
                return Result(mutant, "killed", guard.task.path, cause)
        return Result(mutant, "survived")

    def _run(self, guard: _Guard, mutant: Mutant) -> Cause | None:
        mutated = guard.bench.with_sources({mutant.path: mutant.source})
        result = self._within(guard.task, mutated, guard.duration)
        if result is None:
            # The machine may have grown busier since the task was timed.
            usual = self._within(guard.task, guard.bench, math.inf)
            if usual and usual.duration > guard.duration:
                result = self._within(guard.task, mutated, usual.duration)
        if result is None:
            return "timeout"
        return None if result.status == "passed" else "failed" if result.status == "failed" else "error"

    def _within(self, task: Task, bench: Bench, usual_seconds: float) -> TaskResult | None:
        try:
            with cancellable(InnerStop(current_stop(), usual_seconds * _SLOWDOWN + _SPARE_SECONDS)):
                return run_task(task, bench)
        except Cancelled:
            return None
