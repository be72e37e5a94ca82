"""The finished jobs of a run, kept until it is over so that it can be resumed."""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3
import threading
import time

from workbench.jobs.context import JobResult
from workbench.jobs.wire import decode, encode
from workbench.model.version import VERSION
from workbench.targets.user_folders import cache_folder

_KEPT_SECONDS = 30 * 24 * 3600
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS jobs (run BLOB, job BLOB, finished_at REAL, result BLOB, PRIMARY KEY (run, job));
"""


def _digest(value: object) -> bytes:
    return hashlib.sha256(ascii((VERSION, value)).encode()).digest()[:16]


class Journal(contextlib.AbstractContextManager["Journal"]):
    """In the user's cache, not the workspace: it holds pickles, which a cloned repository must not supply.

    Where the cache cannot be written, the run goes on but cannot be resumed.
    """

    def __init__(self, run: object, resume: bool) -> None:
        self.resumed = resume
        self.reused = 0
        self.unfinished = False
        """Whether the run was cut short, though it returned."""
        self._run = _digest(run)
        self._earlier: dict[bytes, bytes] = {}
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        with contextlib.suppress(OSError, sqlite3.Error):
            (folder := cache_folder() / "runs").mkdir(0o700, parents=True, exist_ok=True)
            self._db = sqlite3.connect(folder / "journal.db", isolation_level=None, check_same_thread=False)
            self._db.executescript(_SCHEMA)
            if resume:
                self._earlier = dict(self._db.execute("SELECT job, result FROM jobs WHERE run = ?", (self._run,)))
        if not resume:
            self._forget()

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None and not self.unfinished:
            self._forget()
        with self._lock:
            if self._db is not None:
                self._db.close()

    def find(self, key: object) -> JobResult | None:
        if self._earlier and (entry := self._earlier.pop(_digest(key), None)):
            with contextlib.suppress(Exception):  # Another version of our code wrote it, so the job runs again.
                found: JobResult = decode(entry)
                return found
        return None

    def add(self, key: object, result: JobResult) -> None:
        self._write("REPLACE INTO jobs VALUES (?, ?, ?, ?)", self._run, _digest(key), time.time(), encode(result))

    def _forget(self) -> None:
        self._write("DELETE FROM jobs WHERE run = ? OR finished_at < ?", self._run, time.time() - _KEPT_SECONDS)

    def _write(self, statement: str, *values: object) -> None:
        with self._lock, contextlib.suppress(sqlite3.Error):
            if self._db is not None:
                self._db.execute(statement, values)
