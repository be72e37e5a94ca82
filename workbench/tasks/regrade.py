"""Every stored session of an environment, replayed against today's code."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from workbench.jobs.context import JobContext, TargetRef
from workbench.jobs.options import LOCALLY, JobOptions
from workbench.jobs.pool import JobPool
from workbench.model.errors import WorkbenchError
from workbench.model.session import Grade, Session
from workbench.model.target import Options
from workbench.model.values import Json, brief
from workbench.play.arguments import setting_of
from workbench.play.open_target import OpenTarget
from workbench.play.replay import Replay, replay
from workbench.targets import consent
from workbench.tasks.freshness import Inputs
from workbench.tasks.today import Today, save_results


@dataclass(frozen=True)
class _Job:
    session: Session
    target: TargetRef | WorkbenchError
    ask_judges: bool
    notes: tuple[str, ...]
    typed: dict[str, Json]


def regrade(
    opened: OpenTarget,
    sessions: Sequence[Session],
    job_options: JobOptions = LOCALLY,
    given: Options | None = None,
    ask_judges: bool = False,
) -> Iterator[Replay]:
    """Replay each session with its own options, under any that are `given`, and add a grade. Records never change."""
    store, resumed = opened.store, job_options.journal is not None and job_options.journal.resumed
    with JobPool(job_options, opened) as pool:
        targets: dict[str, tuple[TargetRef | WorkbenchError, tuple[str, ...]]] = {}
        jobs, given = [], given or Options()
        for session in sessions:
            if (key := setting_of(session)) not in targets:
                targets[key] = _target_of(pool.context, opened, session, given)
            target, notes = targets[key]
            jobs.append(_Job(session, target, ask_judges, notes, given.args))
        used, today = Inputs(), dict[str, Today]()
        try:
            for result, grade, inputs in pool.map(_replay, jobs, key=lambda job: job):
                # The run may have been killed on either side of storing a grade that its journal has.
                if grade and not (resumed and any(_is_same(grade, each) for each in store.grades(grade.session))):
                    store.add_grades([grade])
                if grade and inputs and given == Options():
                    used, today[grade.session] = used | inputs, Today(result.reward, result.verdict, grade.created_at)
                yield result
        finally:
            if today:
                save_results(opened.workspace, used, today)


def nothing_checked(replays: Sequence[Replay], tasks: int) -> str:
    """Says why, if a regrade neither found a change nor showed that there is none."""
    if tasks or any(each.confirms or each.verdict not in ("same", "skipped") for each in replays):
        return ""
    if not replays:
        return "Nothing was checked: there is no such session, and no task. Play the environment first."
    return "Nothing was checked: every session was skipped, crashed as it did before, or has no actions."


def _target_of(
    context: JobContext, opened: OpenTarget, session: Session, given: Options
) -> tuple[TargetRef | WorkbenchError, tuple[str, ...]]:
    try:
        for_session = opened_for_session(opened, session, given)
        if session.imported and opened.acts_on_host:
            message = "Imported sessions' actions would be sent to tools that act on this machine."
            consent.require(f"regrade imported {opened.resolved.identity}", message, lasting=False)
        if session.imported and (foreign := _foreign_arguments(opened, for_session, given)):
            message = f"An imported session would construct the environment with {foreign}."
            consent.require(f"regrade imported {opened.resolved.identity} {foreign}", message, lasting=False)
        return context.name(for_session), for_session.argument_notes
    except WorkbenchError as error:
        return error, ()


def _foreign_arguments(opened: OpenTarget, for_session: OpenTarget, given: Options) -> str:
    """The arguments that only the imported file chose. Any of them may name a path."""
    ours, used = opened.resolved.options.args, for_session.resolved.options.args
    foreign = (each for each in used.items() if each[0] not in given.args and each not in ours.items())
    return ", ".join(f"{name}={brief(value)}" for name, value in foreign)


def _replay(context: JobContext, job: _Job) -> tuple[Replay, Grade | None, Inputs | None]:
    try:
        if isinstance(job.target, WorkbenchError):
            raise job.target.with_traceback(None)
        recording = context.store.load(job.session.id)
    except WorkbenchError as error:
        return Replay(job.session, "skipped", lines=(f"{error.message} {error.hint}".strip(),)), None, None
    opened, began = context.opened(job.target), time.time_ns()
    # Sessions with different histories may share an open target, so what it says of its own arguments will not do.
    result = replace(replay(opened, recording, job.ask_judges), notes=job.notes, typed=job.typed)
    return result, result.grade() if result.is_worth_storing else None, _inputs(opened, began)


def _inputs(opened: OpenTarget, began: int) -> Inputs | None:
    """The files that a replay rested on. None if they cannot tell when its result is out of date."""
    launch = opened.resolved.launch
    if not opened.loaded or launch.servers or launch.form == "command" or opened.resolved.options.launch:
        return None
    inputs = Inputs.of(opened).with_reads()
    return None if any(stamp and stamp[1] >= began for _, stamp in inputs.stamps) else inputs


def _is_same(grade: Grade, other: Grade) -> bool:
    return (grade.grader, grade.fingerprint, grade.created_at) == (other.grader, other.fingerprint, other.created_at)


def opened_for_session(opened: OpenTarget, session: Session, given: Options) -> OpenTarget:
    """The target with the session's own options. It has not been started."""
    ours = opened.resolved.options
    # An imported file does not get to choose which interpreter runs, or what is installed.
    recorded = Options(sandbox=session.options.sandbox) if session.imported else replace(session.options, args={})
    options = replace(ours, args=given.args).over(recorded)
    workspace = opened.workspace
    for_session = OpenTarget(
        workspace, opened.resolved.target, options, base=workspace.root, store=opened.store, session=session
    )
    for_session.loads_by_hand = opened.loads_by_hand
    return for_session
