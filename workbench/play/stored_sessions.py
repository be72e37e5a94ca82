"""Finding the stored sessions of an open target."""

from __future__ import annotations

import contextlib

from workbench.model.errors import WorkbenchError
from workbench.model.session import Session
from workbench.play.open_target import OpenTarget
from workbench.play.spellings import Spellings


def sessions_of(opened: OpenTarget, limit: int | None = None) -> list[Session]:
    """The stored sessions of this environment under any of its names, newest first."""
    return opened.store.sessions(limit=limit, targets=Spellings(opened).same(opened.store.targets()))


def sessions_to_regrade(opened: OpenTarget) -> list[Session]:
    """Each save stores a replay of the episode. Only the newest counts, of those that could play its actions."""
    sessions = sessions_of(opened)
    by_id, replayed, kept = {each.id: each for each in sessions}, set[str](), []
    for session in sessions:
        played = session
        while played.origin == "reload" and played.fork_step == played.step_count and played.parent in by_id:
            played = by_id[played.parent]
        if played is session or session.note or session.tags:
            kept.append(session)
        elif played.id not in replayed and not _broke(opened, session, played):
            replayed.add(played.id)
            kept.append(session)
    return kept


def _broke(opened: OpenTarget, replay: Session, played: Session) -> bool:
    """Whether an action that was valid when played was invalid in the replay, as after a rename."""
    with contextlib.suppress(WorkbenchError):  # The regrade reports a session that cannot be read.
        now, then = (
            {step.index for step in opened.store.load(each.id).steps if step.error and step.error.kind == "invalid"}
            for each in (replay, played)
        )
        return bool(now - then)
    return False
