"""Every stored session of an environment, replayed against today's code."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from workbench.drivers import consent
from workbench.drivers.targets import resolve
from workbench.model.errors import WorkbenchError
from workbench.model.session import Grade, Session
from workbench.model.target import Options
from workbench.model.values import brief
from workbench.play.bench import Bench
from workbench.play.crew.crew import Crew
from workbench.play.crew.site import Opening, Site
from workbench.play.crew.spread import LOCALLY, Spread
from workbench.play.replay import Replay, replay


def sessions_of(bench: Bench, limit: int | None = None) -> list[Session]:
    """The stored sessions of this environment under any of its names, newest first."""
    workspace, ours = bench.workspace, bench.resolved
    targets = []
    for target in bench.store.targets():
        with contextlib.suppress(WorkbenchError):
            identity = resolve(workspace, target, Options(), workspace.root).identity
            if _at_any_revision(identity) == _at_any_revision(ours.identity):
                targets.append(target)
    return bench.store.sessions(limit=limit, targets=targets)


def _at_any_revision(identity: tuple[str, str, str | None]) -> tuple[str, str, str | None]:
    scheme, location, attribute = identity
    return scheme, location.partition("@")[0] if scheme == "hf" else location, attribute


@dataclass(frozen=True)
class _Job:
    session: Session
    opening: Opening | WorkbenchError
    ask_judges: bool


def regrade(
    bench: Bench,
    sessions: Sequence[Session],
    spread: Spread = LOCALLY,
    given: Options | None = None,
    ask_judges: bool = False,
) -> Iterator[Replay]:
    """Replay each session with its own options, under any that are `given`, and add a grade. Records never change."""
    store, resumed = bench.store, spread.journal is not None and spread.journal.resumed
    with Crew(spread, bench) as crew:
        openings: dict[str, Opening | WorkbenchError] = {}
        jobs = []
        for session in sessions:
            if (key := f"{session.imported} {session.options}") not in openings:
                openings[key] = _opening(crew.site, bench, session, given or Options())
            jobs.append(_Job(session, openings[key], ask_judges))
        for result, grade in crew.map(_replay, jobs, key=lambda job: job):
            # The run may have been killed on either side of storing a grade that its journal has.
            if grade and not (resumed and any(_is_same(grade, each) for each in store.grades(grade.session))):
                store.add_grades([grade])
            yield result


def _opening(site: Site, bench: Bench, session: Session, given: Options) -> Opening | WorkbenchError:
    try:
        if session.imported and bench.acts_on_host:
            message = "Imported sessions' actions would be sent to tools that act on this machine."
            consent.require(f"regrade imported {bench.resolved.identity}", message, lasting=False)
        if session.imported and (foreign := _foreign_arguments(bench, session, given)):
            message = f"An imported session would construct the environment with {foreign}."
            consent.require(f"regrade imported {bench.resolved.identity} {foreign}", message, lasting=False)
        return site.name(as_recorded(bench, session, given))
    except WorkbenchError as error:
        return error


def _foreign_arguments(bench: Bench, session: Session, given: Options) -> str:
    """Those that the file alone chose. One may name a path."""
    ours = bench.resolved.options.args
    foreign = (each for each in session.options.args.items() if each[0] not in given.args and each not in ours.items())
    return ", ".join(f"{name}={brief(value)}" for name, value in foreign)


def _replay(site: Site, job: _Job) -> tuple[Replay, Grade | None]:
    try:
        if isinstance(job.opening, WorkbenchError):
            raise job.opening.with_traceback(None)
        recording = site.store.load(job.session.id)
    except WorkbenchError as error:
        return Replay(job.session, "skipped", lines=(f"{error.message} {error.hint}".strip(),)), None
    result = replay(site.bench(job.opening), recording, job.ask_judges)
    return result, result.grade() if result.verdict != "skipped" or result.replies else None


def _is_same(grade: Grade, other: Grade) -> bool:
    return (grade.grader, grade.fingerprint, grade.created_at) == (other.grader, other.fingerprint, other.created_at)


def as_recorded(bench: Bench, session: Session, given: Options) -> Bench:
    """The bench with the options that the session had. It has not been started."""
    ours = bench.resolved.options
    # An imported file does not get to choose which interpreter runs, or what is installed.
    recorded = Options(session.options.args, sandbox=session.options.sandbox) if session.imported else session.options
    options = replace(ours, args=given.args).over(recorded)
    workspace = bench.workspace
    return Bench(workspace, bench.resolved.target, options, base=workspace.root, exact_args=True, store=bench.store)
