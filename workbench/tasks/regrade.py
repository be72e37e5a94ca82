"""Every stored session of an environment, replayed against today's code."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from workbench.jobs.context import JobContext, TargetRef
from workbench.jobs.options import LOCALLY, JobOptions
from workbench.jobs.pool import JobPool
from workbench.llm.asking import JudgeUnusable
from workbench.model.errors import WorkbenchError
from workbench.model.session import Grade, Recording, Session
from workbench.model.target import Options
from workbench.model.values import Json, brief
from workbench.play.arguments import setting_of
from workbench.play.open_target import OpenTarget
from workbench.play.replay import Replay, replay_chain
from workbench.store.chains import chains_of
from workbench.store.sessions import Store
from workbench.targets import consent
from workbench.tasks.freshness import Inputs
from workbench.tasks.today import Today, save_results


@dataclass(frozen=True)
class _Job:
    sessions: tuple[Session, ...]
    """Played on one instance, oldest first."""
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
        alike: dict[str, list[Session]] = defaultdict(list)
        for session in sessions:
            alike[setting_of(session)].append(session)
        jobs, given = list[_Job](), given or Options()
        for group in alike.values():
            target, notes = _target_of(pool.context, opened, group[0], given)
            jobs += (_Job(tuple(chain), target, ask_judges, notes, given.args) for chain in chains_of(store, group))
        places = {session.id: place for place, session in enumerate(sessions)}
        jobs.sort(key=lambda job: min(places[each.id] for each in job.sessions))
        used, today, ready, waiting = Inputs(), dict[str, Today](), dict[str, Replay](), deque(places)
        try:
            for graded, inputs in pool.map(_replay, jobs, key=lambda job: job):
                grades = [grade for _, grade in graded if grade]
                # The run may have been killed on either side of storing a grade that its journal has.
                if new := [each for each in grades if not (resumed and _is_stored(store, each))]:
                    store.add_grades(new)
                if grades and inputs and given == Options():
                    used |= inputs
                    today |= {grade.session: _today(result, grade) for result, grade in graded if grade}
                ready |= {result.session.id: result for result, _ in graded}
                while waiting and waiting[0] in ready:
                    yield ready.pop(waiting.popleft())
        finally:
            if today:
                save_results(opened.workspace, used, today)


def _today(result: Replay, grade: Grade) -> Today:
    return Today(result.reward, "same" if result.only_tools_differ else result.verdict, grade.created_at)


def nothing_checked(replays: Sequence[Replay], tasks: int) -> str:
    """Says why, if a regrade neither found a change nor showed that there is none."""
    changed = (each.verdict not in ("same", "skipped") and not each.only_tools_differ for each in replays)
    if tasks or any(changed) or any(each.confirms for each in replays):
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


def _replay(context: JobContext, job: _Job) -> tuple[list[tuple[Replay, Grade | None]], Inputs | None]:
    graded: list[tuple[Replay, Grade | None]] = []

    def skip(session: Session, error: WorkbenchError) -> None:
        graded.append((Replay(session, "skipped", lines=(f"{error.message} {error.hint}".strip(),)), None))

    def readable() -> Iterator[Recording]:
        for session in job.sessions:
            try:
                yield context.store.load(session.id)
            except WorkbenchError as error:
                skip(session, error)

    if isinstance(job.target, WorkbenchError):
        for session in job.sessions:
            skip(session, job.target)
        return graded, None
    opened, began = context.opened(job.target), time.time_ns()
    try:
        for result in replay_chain(opened, readable(), job.ask_judges):
            # Sessions with different histories may share an open target, so its notes on its arguments will not do.
            result = replace(result, notes=job.notes, typed=job.typed)
            graded.append((result, result.grade() if result.is_worth_storing else None))
    except JudgeUnusable:
        context.store.add_grades([grade for _, grade in graded if grade])  # Their replies are paid for.
        raise
    return graded, _inputs(opened, began)


def _inputs(opened: OpenTarget, began: int) -> Inputs | None:
    """The files that a replay rested on. None if they cannot tell when its result is out of date."""
    launch = opened.resolved.launch
    if not opened.loaded or launch.servers or launch.form == "command" or opened.resolved.options.launch:
        return None
    inputs = Inputs.of(opened).with_reads()
    return None if any(stamp and stamp[1] >= began for _, stamp in inputs.stamps) else inputs


def _is_stored(store: Store, grade: Grade) -> bool:
    stored = ((each.grader, each.fingerprint, each.created_at) for each in store.grades(grade.session))
    return (grade.grader, grade.fingerprint, grade.created_at) in stored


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
