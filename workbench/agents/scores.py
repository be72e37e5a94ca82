"""The stored scores that labels are compared with, without those that are out of date."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.agents import labels
from workbench.agents.standings import returns_like
from workbench.model.errors import InputError, WorkbenchError, suggest
from workbench.model.full_reward import Scale, full_reward
from workbench.model.session import Grade, Session
from workbench.model.target import Options
from workbench.model.text import counted
from workbench.model.values import Json, show_number
from workbench.play.arguments import differing, setting_of, with_old_arguments
from workbench.play.open_target import OpenTarget
from workbench.play.target_cache import TargetCache
from workbench.store.sessions import Store
from workbench.targets.workspace import Workspace

JUDGES_THRESHOLD = 0.5

_REGRADE = "environment"


@dataclass(frozen=True)
class Scores:
    by_session: dict[str, float | None]
    notes: list[str]
    passing: float | None
    """The least score that passes by default, if that is known."""
    why_unknown: str = ""

    def default_threshold(self) -> float:
        if self.passing is None:
            hint = "Give the least score that passes with --threshold X."
            raise InputError(f"What counts as a success is unknown, because {self.why_unknown}.", hint)
        return self.passing


def recorded_scores(workspace: Workspace, store: Store, sessions: Sequence[Session]) -> Scores:
    scores = {each.id: each.reward if each.outcome == "graded" else None for each in sessions}
    regraded = {grade.session: _score(grade) for grade in store.grades_by(_REGRADE)}
    every = store.sessions(limit=None, targets=list({each.target for each in sessions}))
    newest = {each.target: each.fingerprint for each in reversed(every)}
    old_arguments = with_old_arguments(workspace, sessions)
    old = sum(
        each.id in old_arguments
        or (regraded[each.id] != scores[each.id] if each.id in regraded else each.fingerprint != newest[each.target])
        for each in sessions
        if each.fingerprint
    )
    note = (
        f"The recorded reward of {counted(old, 'session')} is from older code or arguments. "
        f"For today's reward, run regrade and then calibrate --grader {_REGRADE}."
    )
    scales = [Scale.of(store.load(each.id)) for each in sessions]
    return Scores(scores, [note] * bool(old), *full_reward(scales, returns_like(sessions, every)))


def stored_scores(workspace: Workspace, store: Store, grader: str, sessions: Sequence[Session]) -> Scores:
    """The latest grade of each session by that grader, unless the grader has changed since."""
    grades = store.grades_by(grader)
    if not grades or grader == labels.GRADER:
        known = [name for name in store.graders() if name != labels.GRADER and "/" not in name.rpartition(":")[2]]
        raise InputError(f"No session has a grade from '{grader}'.", suggest(grader, known))
    if any(grade.group for grade in grades):
        raise InputError(f"The scores of {grader} compare only within their groups, so no threshold fits them.")
    latest = {grade.session: grade for grade in grades}
    graded = [(each, latest[each.id]) for each in sessions if each.id in latest]
    if grader == _REGRADE:
        return _regraded(workspace, store, graded)
    current = {grade.session: grade for grade in grades if grade.fingerprint == grades[-1].fingerprint}
    scores = {each.id: _score(current[each.id]) for each, _ in graded if each.id in current}
    notes = _left_out(len(graded) - len(scores), f"an earlier version of {grader}", "Grade them again.")
    outside = (each for each in map(_score, current.values()) if each is not None and not 0 <= each <= 1)
    if (example := next(outside, None)) is not None:
        return Scores(scores, notes, None, f"{grader} scored {show_number(example)}, which is not between 0 and 1")
    return Scores(scores, notes, JUDGES_THRESHOLD)


def _regraded(workspace: Workspace, store: Store, graded: list[tuple[Session, Grade]]) -> Scores:
    oldest_first = sorted(graded, key=lambda pair: pair[1].created_at)
    newest = {session.target: grade.fingerprint for session, grade in oldest_first if grade.fingerprint}
    today: dict[str, tuple[str, dict[str, Json]] | None] = {}
    scores, scales, unchecked = {}, [], 0
    with TargetCache() as target_cache:
        for session, grade in graded:
            typed = _mapping(grade, "typed") or {}
            if (key := f"{setting_of(session)} {typed}") not in today:
                today[key] = _version_today(workspace, store, target_cache, session, typed)
            args = _mapping(grade, "args")
            args = session.options.args if args is None else args
            fingerprint, args_today = today[key] or (newest.get(session.target, ""), args)
            # A replay that failed to start has no fingerprint, and no score either.
            if not grade.fingerprint or (grade.fingerprint == fingerprint and not differing(args, args_today)):
                scores[session.id] = _score(grade)
                scale = _mapping(grade, "scale")
                scales.append(Scale.from_json(scale) if scale else Scale.of(store.load(session.id)))
                unchecked += today[key] is None
    notes = _left_out(len(graded) - len(scores), "other code, data or arguments than today's", "Run regrade again.")
    if unchecked:
        notes.append(f"The environment of {counted(unchecked, 'session')} was not opened to see if it has changed.")
    return Scores(scores, notes, *full_reward(scales, scores.values()))


def _version_today(
    workspace: Workspace, store: Store, target_cache: TargetCache, session: Session, typed: dict[str, Json]
) -> tuple[str, dict[str, Json]] | None:
    """The fingerprint and the arguments of a regrade now. Nothing imported is run, and no server is reached."""
    if not session.imported:
        with contextlib.suppress(WorkbenchError):
            opened = target_cache.share(OpenTarget.for_session(workspace, session, Options(typed), store=store))
            if not opened.resolved.launch.servers:
                return opened.description.fingerprint, opened.resolved.options.args
    return None


def _left_out(count: int, source: str, advice: str) -> list[str]:
    return [f"Left out: the grades of {counted(count, 'session')}, which are from {source}. {advice}"] * bool(count)


def _score(grade: Grade) -> float | None:
    return grade.reward if grade.outcome == "graded" else None


def _mapping(grade: Grade, name: str) -> dict[str, Json] | None:
    found = grade.detail.get(name) if isinstance(grade.detail, dict) else None
    return found if isinstance(found, dict) else None
