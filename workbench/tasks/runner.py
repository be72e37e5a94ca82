"""Running tasks. They need no database, and running them records nothing."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.drivers.asking import pooled
from workbench.drivers.cancellation import Cancelled, raise_if_cancelled
from workbench.drivers.workspace import Workspace
from workbench.model import pointer
from workbench.model.errors import InputError, RunError, WorkbenchError
from workbench.model.finding import Status
from workbench.model.session import Recording
from workbench.model.step import ModelReply
from workbench.model.target import Options
from workbench.model.text import counted
from workbench.play.bench import Bench
from workbench.play.benches import Benches
from workbench.play.comparison import Uncompared, contrast
from workbench.play.crew.site import Site
from workbench.play.replies import unasked_line
from workbench.play.resets import difference_from_fresh
from workbench.tasks.expectations import CUT_NOTE, Failure, check_ending, check_names, check_step
from workbench.tasks.file import MISTYPED, Task, read_task
from workbench.tasks.freshness import Inputs
from workbench.tasks.playing import begin_task, bench_for, play_task


@dataclass(frozen=True)
class TaskResult:
    path: Path
    status: Status
    failures: tuple[Failure, ...] = ()
    error: str = ""
    """Why the task could not be judged: a broken file, or a crash of the environment or its grader."""
    detail: str = ""
    error_step: int | None = None
    exit_code: int = 0
    reward: float | None = None
    fingerprints: tuple[str, str] = ("", "")
    """The task's own, and today's."""
    duration: float = 0.0
    inputs: Inputs = field(default=Inputs(), repr=False, compare=False)
    new_replies: tuple[ModelReply, ...] = ()
    """All of the run's replies, if the file lacks any of them."""

    @property
    def fingerprint_changed(self) -> bool | None:
        """None where either is unknown."""
        return self.fingerprints[0] != self.fingerprints[1] if all(self.fingerprints) else None

    @property
    def step(self) -> int | None:
        """The step to look at first."""
        return self.failures[0].step if self.failures else self.error_step

    def lines(self) -> list[str]:
        lines = [*map(str, self.failures), *self.error.splitlines()]
        if lines and self.fingerprint_changed:
            before, after = (fingerprint[:6] for fingerprint in self.fingerprints)
            lines.append(f"The fingerprint changed ({before} → {after}): code or data differ from when it was saved.")
        elif lines and self.fingerprint_changed is not None:
            lines.append("The fingerprint is unchanged: code and data are as when it was saved.")
        return lines

    def to_json(self) -> dict[str, Any]:
        return {
            "task": str(self.path),
            "status": self.status,
            "reason": "\n".join(self.lines()) or None,
            "reward": self.reward,
            "failures": [failure.to_json() for failure in self.failures],
            "fingerprint_changed": self.fingerprint_changed,
            "replies": [reply.to_json() for reply in self.new_replies],
        }


def run_task(task: Task, bench: Bench, ask_judges: bool = False) -> TaskResult:
    started = time.perf_counter()
    file, inputs = task.file, None
    try:
        needs_state = bool(file.expect.state) or any(part.state for part in (file.start, *file.steps))
        with bench.turn(), begin_task(task, bench, capture=needs_state, ask_judges=ask_judges) as episode:
            inputs = Inputs.of(bench)
            play_task(task, bench, episode, logs=False)
        raise_if_cancelled()
        result = _judged(task, bench, episode.recording, episode.earlier)
        if len(pooled([task.replies, episode.recording.replies])) > len(task.replies):
            # A run that broke off did not reach all its questions, so the old replies may still be needed.
            kept = task.replies if result.status == "error" else ()
            played = (*(each.replies for each in episode.earlier), kept)
            result = replace(result, new_replies=pooled([episode.recording.replies, *played]))
    except Cancelled:
        raise
    except WorkbenchError as error:
        result = _unrunnable(task.path, error)
    return replace(result, duration=time.perf_counter() - started, inputs=inputs or Inputs.of(bench))


def run_path(
    path: Path, workspace: Workspace, benches: Benches | Site, options: Options | None = None, ask_judges: bool = False
) -> TaskResult:
    try:
        task = read_task(path)
        bench = benches.share(bench_for(task, workspace, options))
    except InputError as error:
        return _unrunnable(path, error)
    return run_task(task, bench, ask_judges)


def _unrunnable(path: Path, error: WorkbenchError) -> TaskResult:
    return TaskResult(path, "error", error=str(error), detail=error.detail, exit_code=error.exit_code)


def _judged(task: Task, bench: Bench, recording: Recording, earlier: Sequence[Recording]) -> TaskResult:
    session = recording.session
    result = TaskResult(
        task.path, "passed", reward=session.reward, fingerprints=(task.file.fingerprint, session.fingerprint)
    )
    broken = next((step for step in recording.steps if step.grader_failed or (step.error and step.error.fatal)), None)
    if broken is None and (line := unasked_line(recording)):
        # What the world did up to there can still be checked, and is often why the question changed.
        first = next(step.index for step in recording.steps if step.unasked)
        found = (each for each in _failures(task, bench, recording) if each.step <= first)
        failures = tuple(each for each in found if each.path.startswith(("/observation", "/state")))
        hint = f"Ask, and save the reply, with: workbench test {shlex.quote(str(task.path))} --ask-judges --accept"
        status: Status = "failed" if failures else "error"
        return replace(result, status=status, failures=failures, error=f"{line}\n{hint}", error_step=first, exit_code=1)
    if broken is None:
        failures = (*_slips_in_preparing(task, recording, earlier), *_failures(task, bench, recording))
        return replace(result, status="failed", failures=failures, exit_code=1) if failures else result
    error = next(filter(None, (*(term.error for term in broken.terms), broken.error)), None)
    culprit = "the grader" if broken.grader_failed else "the environment"
    place = f" at {error.source}" if error and error.source else ""
    return replace(
        result,
        status="error",
        error=f"step {broken.index}: {culprit} failed{place}: {error.message if error else 'no score'}",
        detail=error.traceback if error else "",
        error_step=broken.index,
        exit_code=RunError.exit_code if error and error.fatal else 1,
    )


def _slips_in_preparing(task: Task, recording: Recording, earlier: Sequence[Recording]) -> Iterator[Failure]:
    def slips(played: Recording, place: str, count: int) -> Iterator[Failure]:
        for position in range(min(count, len(played.steps) - 1)):
            if pointer.lookup(task.document.value, f"{place}/{position}/{MISTYPED}") is not True:
                remedy = f"write {{do: ACTION, {MISTYPED}: true}}"
                yield from check_names(played, position + 1, f"{place}/{position}", remedy)

    for number, played in enumerate(earlier):
        for slip in slips(played, f"/earlier/{number}/actions", len(played.steps)):
            yield replace(slip, step=0, note=f"In earlier episode {number + 1}, at step {slip.step}. {slip.note}")
    yield from slips(recording, "/setup", len(task.file.setup))


def _failures(task: Task, bench: Bench, recording: Recording) -> Iterator[Failure]:
    file, last = task.file, len(recording.steps) - 1
    parts = [("/start", file.start), *((f"/steps/{index}", step) for index, step in enumerate(file.steps))]
    for index, (where, wanted) in enumerate(parts, len(file.setup)):
        if index <= last:
            yield from check_step(wanted, where, recording, index, bench.masks)
        elif wanted.expects_something:
            unsent = counted(len(file.setup) + len(file.steps) - last, "action")
            yield Failure(last, "/terminated", "the episode to go on", "its end", where, note=f"{unsent} not sent")
            break
    yield from check_ending(file.expect, recording, bench.masks)
    if file.expect.same_as_fresh and (difference := difference_from_fresh(bench, recording)):
        expected, actual = contrast(difference.before, difference.after)
        where, note = "/expect/same_as_fresh", CUT_NOTE if isinstance(difference, Uncompared) else ""
        yield Failure(difference.step, difference.path, f"{expected} as on a fresh instance", actual, where, note=note)
