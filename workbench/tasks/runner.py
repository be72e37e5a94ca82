"""Running tasks. They need no database, and running them records nothing."""

from __future__ import annotations

import contextlib
import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from workbench.documents.yaml import edit_yaml
from workbench.jobs.context import JobContext
from workbench.llm.asking import JudgeUnusable, pooled
from workbench.model.cancellation import Cancelled, raise_if_cancelled
from workbench.model.errors import InputError, NeedsPermission, RunError, WorkbenchError
from workbench.model.finding import Status
from workbench.model.pointer import MISSING
from workbench.model.session import Recording
from workbench.model.step import ModelReply, Step
from workbench.model.target import Options
from workbench.play.comparison import Uncompared, contrast
from workbench.play.crashes import closing_crash
from workbench.play.open_target import OpenTarget
from workbench.play.renames import tools_of
from workbench.play.replies import unasked_line
from workbench.play.target_cache import TargetCache
from workbench.play.trials import difference_from_fresh
from workbench.targets.workspace import Workspace
from workbench.tasks.effects import check_effect, effect_of, is_outdated
from workbench.tasks.expectations import CUT_NOTE, Ceiling, Failure, ceilings, check_ending, check_step
from workbench.tasks.file import Effect, Task, read_task
from workbench.tasks.freshness import Inputs
from workbench.tasks.new_errors import new_error
from workbench.tasks.played import check_played
from workbench.tasks.playing import begin_task, play_task, target_for
from workbench.tasks.renaming import entries_for, other_readings, put_values, renamed_task
from workbench.tasks.rows import check_row, is_position

_NOT_PLAYED = "what it describes was not played"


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
    text: str = field(default="", repr=False, compare=False)
    """The file, as it was run."""
    not_acceptable: str = ""
    """Why today's values must not become the task's, if so."""
    row_unchecked: bool = False
    """Whether its scenario is a position, code or data have changed, and it pins no row to show that it is the same."""
    unasked: bool = False
    """Whether it needs a model that was not asked."""
    closing: str = ""
    """How the environment's `close()` crashed, if it did."""
    renamed_text: str = field(default="", repr=False, compare=False)
    """The file with today's names and effect, if it has old ones and all its actions were played under the new."""
    is_renamed: bool = False
    """Whether that text has new names, and not only a new effect."""
    advice: tuple[str, ...] = ()
    """Proposed entries for `[renamed]`."""
    ceilings: tuple[Ceiling, ...] = ()
    """What a cheat that passes still earns. A bound with room to spare may hide half a fix."""

    @property
    def fingerprint_changed(self) -> bool | None:
        """None where either is unknown."""
        return self.fingerprints[0] != self.fingerprints[1] if all(self.fingerprints) else None

    @property
    def step(self) -> int | None:
        """The step to look at first."""
        return self.failures[0].step if self.failures else self.error_step

    def lines(self) -> list[str]:
        lines = [*map(str, self.failures), *self.error.splitlines(), *self.closing.splitlines(), *self.advice]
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


def run_task(task: Task, opened: OpenTarget, ask_judges: bool = False, by_hand: bool = False) -> TaskResult:
    started = time.perf_counter()
    file, inputs, written, tools = task.file, None, task, None
    try:
        with opened.turn():
            description = opened.load(by_hand=by_hand).description
        task, tools = renamed_task(task, opened), list(description.tools)
        needs_state = bool(file.expect.state) or any(part.state for part in (file.start, *file.steps))
        needs_state |= file.row is not None or any(each.row is not None for each in file.earlier)
        with (
            opened.turn(),
            begin_task(task, opened, capture=needs_state, ask_judges=ask_judges, by_hand=by_hand) as episode,
        ):
            inputs = Inputs.of(opened)
            try:
                play_task(task, opened, episode)
            finally:
                tools = tools_of(episode.recording)
        raise_if_cancelled()
        episode.driver.asker.require_usable()
        result = replace(judged(task, opened, episode.recording, episode.earlier), text=written.document.text)
        again = partial(_played_again, task, opened, ask_judges, by_hand)
        if file.effect is not None and not result.error and result.not_acceptable != _NOT_PLAYED:
            result = _with_effect(result, file.effect, opened, episode.recording, again)
        elif task is not written and result.ceilings and (paying := _pays_otherwise(written, opened)):
            result = replace(
                result, status="failed", failures=(paying,), exit_code=1, not_acceptable=_NOT_PLAYED, ceilings=()
            )
        is_reworded = result.status == "passed" and file.effect and is_outdated(file.effect, opened, episode.recording)
        if (task is not written or is_reworded) and result.status != "error" and result.not_acceptable != _NOT_PLAYED:
            result = replace(result, renamed_text=task.document.text, is_renamed=task is not written)
            if file.effect and file.effect.tools:  # It names the tools too, and must outlast the entries.
                today = {"/effect": effect_of(opened, again())}
                result = replace(result, renamed_text=edit_yaml(task.document.text, partial(put_values, values=today)))
        if crash := closing_crash(episode):
            result = replace(result, closing=crash.summary)
            if result.status == "passed" and crash.level == "proven":
                result = replace(result, status="error", detail=crash.traceback, exit_code=RunError.exit_code)
        if len(pooled([task.replies, episode.recording.replies])) > len(task.replies):
            # A run that broke off did not reach all its questions, so the old replies may still be needed.
            kept = task.replies if result.status == "error" else ()
            played = (*(each.replies for each in episode.earlier), kept)
            result = replace(result, new_replies=pooled([episode.recording.replies, *played]))
    except (Cancelled, JudgeUnusable):
        raise
    except WorkbenchError as error:
        result = _unrunnable(task.path, error)
    if tools and (result.exit_code == InputError.exit_code or result.not_acceptable == _NOT_PLAYED):
        result = replace(result, advice=opened.rename_advice(entries_for(task, tools)))
    return replace(result, duration=time.perf_counter() - started, inputs=(inputs or Inputs.of(opened)).with_reads())


def _played_again(task: Task, opened: OpenTarget, ask_judges: bool, by_hand: bool) -> Recording:
    with opened.turn(), begin_task(task, opened, ask_judges=ask_judges, by_hand=by_hand) as episode:
        play_task(task, opened, episode)
    raise_if_cancelled()
    return episode.recording


def _pays_otherwise(written: Task, opened: OpenTarget) -> Failure | None:
    """For a cheat that has no `effect` to show that its new names are right. Nobody chose these calls."""
    if opened.acts_on_host or opened.has_side_effects:
        return None
    for entry, task in other_readings(written, opened):
        with contextlib.suppress(InputError, NeedsPermission):
            recording = _played_again(task, opened, ask_judges=False, by_hand=False)
            if over := next((each for each in ceilings(task.file.expect, recording) if each.is_broken), None):
                note = "Correct the entry under [renamed]. If it is right, write the new name into the task yourself."
                return Failure(0, "/action", "the cheat's own calls", f"others: with {entry} it {over}", note=note)
    return None


def _with_effect(
    result: TaskResult, wanted: Effect, opened: OpenTarget, recording: Recording, again: Callable[[], Recording]
) -> TaskResult:
    """A task whose bound is still broken has shown that it plays its fault."""
    is_red = any(each.accepted is MISSING for each in result.failures)
    if (is_red and wanted.tools) or not (found := tuple(check_effect(wanted, opened, recording, again))):
        return result
    # A refused cheat is answered with an error, which stands only in the way of pinning other values.
    pins_more = any(each.accepted is not MISSING for each in result.failures)
    refused = _NOT_PLAYED if found[0].accepted is MISSING else result.not_acceptable if pins_more else ""
    failures = (*found, *result.failures)
    return replace(result, status="failed", failures=failures, exit_code=1, not_acceptable=refused, ceilings=())


def run_path(
    path: Path,
    workspace: Workspace,
    target_cache: TargetCache | JobContext,
    options: Options | None = None,
    ask_judges: bool = False,
) -> TaskResult:
    try:
        task = read_task(path)
        opened = target_cache.share(target_for(task, workspace, options))
    except InputError as error:
        return _unrunnable(path, error)
    opened.loads_by_hand = True
    return run_task(task, opened, ask_judges, by_hand=True)  # A person wrote the task, or chose to keep it.


def _unrunnable(path: Path, error: WorkbenchError) -> TaskResult:
    return TaskResult(path, "error", error=str(error), detail=error.detail, exit_code=error.exit_code)


def judged(task: Task, opened: OpenTarget, recording: Recording, earlier: Sequence[Recording]) -> TaskResult:
    session, task = recording.session, renamed_task(task, opened)
    result = TaskResult(
        task.path, "passed", reward=session.reward, fingerprints=(task.file.fingerprint, session.fingerprint)
    )
    for number, played in enumerate(earlier, 1):
        if broken := _broken_step(played):
            crashed = _crashed(result, broken)
            return replace(crashed, error=f"earlier episode {number}, {crashed.error}", error_step=0)
    if broken := _broken_step(recording):
        return _crashed(result, broken)
    # Once the environment's own call to a model is held back, any difference may come of the missing answer.
    is_held = any(step.unsent for step in recording.steps)
    unplayed = () if is_held else tuple(_unplayed(task, opened, recording, earlier))
    if any(each.accepted is MISSING for each in unplayed):
        # Later failures follow from this one, and would only hide it.
        return replace(result, status="failed", failures=unplayed, exit_code=1, not_acceptable=_NOT_PLAYED)
    unchecked = task.file.row is None and is_position(session.scenario) and bool(result.fingerprint_changed)
    result = replace(result, not_acceptable=new_error(task, recording, opened.masks), row_unchecked=unchecked)
    if line := unasked_line(recording):
        # What the world did up to there can still be checked, and is often why the question changed.
        first = next(step.index for step in recording.steps if step.unasked)
        found = (each for each in _failures(task, opened, recording) if each.step <= first - is_held)
        failures = tuple(each for each in found if each.path.startswith(("/observation", "/state")))
        command = f"workbench test {shlex.quote(str(task.path))} --ask-judges"
        hint = f"Call it with: {command}" if is_held else f"Ask, and save the reply, with: {command} --accept"
        result = replace(result, unasked=True)
        status: Status = "failed" if failures else "error"
        return replace(result, status=status, failures=failures, error=f"{line}\n{hint}", error_step=first, exit_code=1)
    failures = (*unplayed, *_failures(task, opened, recording))
    if failures:
        return replace(result, status="failed", failures=failures, exit_code=1)
    return replace(result, ceilings=tuple(ceilings(task.file.expect, recording)))


def _broken_step(recording: Recording) -> Step | None:
    return next((step for step in recording.steps if step.grader_failed or (step.error and step.error.fatal)), None)


def _crashed(result: TaskResult, broken: Step) -> TaskResult:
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


def _unplayed(task: Task, opened: OpenTarget, recording: Recording, earlier: Sequence[Recording]) -> Iterator[Failure]:
    for number, (episode, played) in enumerate(zip(task.file.earlier, earlier, strict=True)):
        for failure in () if episode.row is None else check_row(episode.row, opened, played):
            note = f"In earlier episode {number + 1}. {failure.note}"
            yield replace(failure, where=f"/earlier/{number}/row", note=note)
    if task.file.row is not None:
        yield from check_row(task.file.row, opened, recording)
    yield from check_played(task, recording, earlier, opened.masks)


def _failures(task: Task, opened: OpenTarget, recording: Recording) -> Iterator[Failure]:
    file, last = task.file, len(recording.steps) - 1
    parts = [("/start", file.start), *((f"/steps/{index}", step) for index, step in enumerate(file.steps))]
    for index, (where, wanted) in enumerate(parts, len(file.setup)):
        if index <= last:
            yield from check_step(wanted, where, recording, index, opened.masks)
    yield from check_ending(file.expect, recording, opened.masks)
    if file.expect.same_as_fresh and (difference := difference_from_fresh(opened, recording)):
        expected, actual = contrast(difference.before, difference.after)
        where, note = "/expect/same_as_fresh", CUT_NOTE if isinstance(difference, Uncompared) else ""
        yield Failure(difference.step, difference.path, f"{expected} as on a fresh instance", actual, where, note=note)
