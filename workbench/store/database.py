"""Using the database file: transactions, waiting for other writers, and reading where nothing can be written."""

from __future__ import annotations

import contextlib
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from workbench.model.errors import InputError
from workbench.store.connection import BUSY_SECONDS, DAMAGED, StoreError, connect, connect_to_read, explaining

_SHORT_WAIT_SECONDS = 0.1
_UNREADABLE = (InputError, ValueError, TypeError, LookupError, AttributeError, RecursionError)


class Database:
    """Safe to share between threads. The file is opened on first use, and created on the first write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._busy_timeout: float | None = None
        self._wait_seconds: float = BUSY_SECONDS
        """Shortened after a wait for the lock fails, until a write succeeds, so that queued writers fail quickly."""

    def open(self) -> sqlite3.Connection:
        with self._lock, explaining(self.path):
            if self._connection is None:
                self._connection, self._busy_timeout = connect(self.path), None
                self._opened()
            return self._connection

    def _opened(self) -> None:
        """Called once there is a connection."""

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _waiting_up_to(self, seconds: float) -> sqlite3.Connection:
        connection = self._connection or self.open()
        if seconds != self._busy_timeout:
            connection.execute(f"PRAGMA busy_timeout = {int(seconds * 1000)}")
            self._busy_timeout = seconds
        return connection

    @contextlib.contextmanager
    def writing(self, wait: bool = True) -> Iterator[sqlite3.Connection]:
        """One transaction, or part of the one that this thread has open."""
        with self._lock, explaining(self.path):
            connection = self._waiting_up_to(self._wait_seconds if wait else 0)
            if connection.in_transaction:
                yield connection
                return
            if wait:
                self._wait_seconds = _SHORT_WAIT_SECONDS
            connection.execute("BEGIN IMMEDIATE")
            self._wait_seconds = BUSY_SECONDS
            try:
                yield connection
                connection.commit()
            except BaseException:
                connection.rollback()
                raise

    @contextlib.contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock, explaining(self.path), contextlib.ExitStack() as temporary:
            try:
                connection = self._waiting_up_to(self._wait_seconds)
            except StoreError as error:
                if not error.allows_reading:
                    raise
                connection = temporary.enter_context(contextlib.closing(connect_to_read(self.path)))
            yield connection

    def _exists(self) -> bool:
        with explaining(self.path):
            return self.path.exists()

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        if not self._exists():
            return []
        with self._reading() as connection:
            return connection.execute(sql, parameters).fetchall()

    @contextlib.contextmanager
    def _decoding(self, what: str) -> Iterator[None]:
        """SQLite does not notice damage inside a cell."""
        try:
            yield
        except StoreError:
            raise
        except _UNREADABLE as error:
            cause = error.message if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            raise StoreError(f"{what} in {self.path} is damaged ({cause[:200]}).", DAMAGED) from None
