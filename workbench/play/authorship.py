"""Whether a person chose a session's actions. Only then is a replay free to write outside its own folder."""

from __future__ import annotations

from workbench.model.errors import WorkbenchError
from workbench.model.session import Session
from workbench.store.sessions import Store

_TYPED = ("play", "run", "task")
_DERIVED = ("branch", "what-if", "reload", "resume")


def played_by_hand(store: Store, session: Session) -> bool:
    """A branch repeats its parent's actions, and any replay those of the episodes before it, so these count too."""
    left, seen = [session], {session.id}
    while left:
        each = left.pop()
        if each.imported or each.agent or not (each.origin in _TYPED or (each.origin in _DERIVED and each.parent)):
            return False
        for name in {each.parent, each.previous} - seen:
            try:
                left += [store.session(name)] if name else []
            except WorkbenchError:  # It was deleted, so nobody can tell.
                return False
        seen |= {name for name in (each.parent, each.previous) if name}
    return True
