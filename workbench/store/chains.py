"""Sessions that were played one after another on one instance, each naming the one before."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterator, Sequence
from typing import TYPE_CHECKING

from workbench.model.session import Recording, Session
from workbench.store.connection import StoreError

if TYPE_CHECKING:
    from workbench.store.sessions import Store


def going_back(store: Store, session: Session, known: Container[str] = ()) -> Iterator[Recording]:
    """The sessions before this one, newest first. It stops short of one that is known or gone."""
    seen = set()
    while (name := session.previous) and name not in known and name not in seen and (found := store.load_needed(name)):
        seen.add(name)
        session = found.session
        yield found


def chains_of(store: Store, sessions: Sequence[Session]) -> list[list[Session]]:
    """Each session once, in runs that one instance played, oldest first."""
    chosen = {each.id: each for each in sessions}
    passed: set[str] = set()
    chains = []
    followed = {each.previous for each in sessions}
    for newest in sorted(sessions, key=lambda each: each.id in followed):
        chain, name = [], newest.id
        while name and name not in passed:
            passed.add(name)
            if session := chosen.get(name):
                chain.append(session)
            else:
                with contextlib.suppress(StoreError):  # The replay reports a damaged one.
                    session = found.session if (found := store.load_needed(name)) else None
            name = (session.previous or "") if session else ""
        if chain:
            chains.append(chain[::-1])
    return chains
