"""Committing the steps of many episodes together, for a server."""

from __future__ import annotations

import asyncio

from workbench.model.session import Session
from workbench.model.step import Step
from workbench.store.connection import StoreError
from workbench.store.sessions import Store

_Entry = tuple[Session, Step, asyncio.Future[None]]


class Commits:
    """The steps that finish in one round of the event loop share a transaction, which is most of a commit's cost."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries: list[_Entry] = []

    def add_step(self, session: Session, step: Step) -> asyncio.Future[None]:
        """Done once the step is committed."""
        loop = asyncio.get_running_loop()
        if not self._entries:
            loop.call_soon(self._commit_all)
        self._entries.append((session, step, committed := loop.create_future()))
        return committed

    def _commit_all(self) -> None:
        entries, self._entries = self._entries, []
        self._commit(entries)

    def _commit(self, entries: list[_Entry]) -> None:
        steps = [(session, step) for session, step, _ in entries]
        try:
            is_done = self._store.add_steps_now(steps)
        except Exception as error:
            self._settle(entries, error)
            return
        if is_done:
            self._settle(entries, None)
        else:  # The wait for a lock must not stop the event loop.
            waiting = asyncio.get_running_loop().run_in_executor(None, self._store.add_steps, steps)
            waiting.add_done_callback(
                lambda _: None if waiting.cancelled() else self._settle(entries, waiting.exception())
            )

    def _settle(self, entries: list[_Entry], error: BaseException | None) -> None:
        is_everyones = len(entries) == 1 or isinstance(error, StoreError)
        for entry in (entry for entry in entries if not entry[2].cancelled()):
            if error is None:
                entry[2].set_result(None)
            elif is_everyones:
                entry[2].set_exception(error)
            else:
                self._commit([entry])
