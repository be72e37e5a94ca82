"""Opening the database safely, and turning SQLite's failures into advice."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from workbench.model.errors import InputError
from workbench.store import privacy

VERSION = 3
"""The schema's version, which is also the number of migrations."""

BUSY_SECONDS = 15
DAMAGED = (
    "Delete a damaged session. If that fails too, save the others with `workbench sessions export`, "
    "move the file aside, and import them."
)

_UNWRITABLE = ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_IOERR", "SQLITE_FULL")
_HINTS = {
    "SQLITE_BUSY": "Another program holds it open for writing; close that and try again.",
    "SQLITE_FULL": "Free some disk space. What was recorded before is intact.",
    "SQLITE_NOTADB": "Move the file aside, and a new one will be made.",
    "SQLITE_CORRUPT": DAMAGED,
    "SQLITE_ERROR": DAMAGED,
    "SQLITE_CONSTRAINT": DAMAGED,
    "SQLITE_IOERR": "The disk may be full: free some space. What was recorded before is intact.",
}


class StoreError(InputError):
    """The database cannot be used."""

    kind = ""
    """SQLite's name for the cause."""

    @property
    def is_busy(self) -> bool:
        return self.kind == "SQLITE_BUSY"

    @property
    def allows_reading(self) -> bool:
        return self.kind in (*_UNWRITABLE, "SQLITE_CORRUPT")  # Damage may stop only a migration.


@contextlib.contextmanager
def explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeDecodeError) as error:  # The last, where SQLite quotes a damaged schema.
        if isinstance(error, OSError):
            kind = "SQLITE_FULL" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "SQLITE_CANTOPEN"
        else:
            kind = "_".join(getattr(error, "sqlite_errorname", "SQLITE_CORRUPT").split("_")[:2])
        hint = _HINTS.get(kind, "Check that the folder is writable, or set WORKBENCH_DIR to one that is.")
        explained = StoreError(f"Cannot use {path}: {str(error)[:200]}.", hint)
        explained.kind = kind
        raise explained from None


def connect(path: Path) -> sqlite3.Connection:
    """A connection in autocommit mode to an up-to-date database, which is created if need be."""
    try:
        privacy.keep_out_of_git(path)
    except (InputError, OSError) as error:
        if not path.exists():  # One that exists is still worth using on a full or read-only disk.
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None
    connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        privacy.keep_to_owner(path)
        if _version(connection, path) < VERSION:
            _migrate(connection, path)
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
    except BaseException:
        connection.close()
        raise
    connection.row_factory = sqlite3.Row
    return connection


def connect_to_read(path: Path) -> sqlite3.Connection:
    """For a full disk or a read-only folder, where SQLite cannot make the files that readers share.

    It takes no lock and sees no later write, so use it once.
    """
    has_log = (log := Path(f"{path}-wal")).exists() and log.stat().st_size > 0
    address = f"file:{quote(os.fsencode(path))}?mode=ro&{'vfs=unix-none' if has_log else 'immutable=1'}"
    connection = sqlite3.connect(address, uri=True, isolation_level=None)
    try:
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # Then the log's index is kept in memory.
        connection.execute("PRAGMA temp_store = MEMORY")
        if _version(connection, path) == 0:
            connection.close()
            connection = sqlite3.connect(":memory:", isolation_level=None)
            _migrate(connection, path)  # Its creation was cut short, so it holds nothing.
    except BaseException:
        connection.close()
        raise
    connection.row_factory = sqlite3.Row
    return connection


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if connection.execute("SELECT 1 FROM sqlite_master WHERE name = '_sqlite_migrations'").fetchone():
        version = max(version, connection.execute("SELECT count(*) FROM _sqlite_migrations").fetchone()[0])
    if version > VERSION:
        raise StoreError(
            f"{path} was written by a newer release (format {version}; this one reads {VERSION}). It is untouched.",
            "Upgrade env-workbench, or set WORKBENCH_DIR to another folder.",
        )
    return version


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    from sqlite_utils import Database

    from workbench.store.migrations import migrations

    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # Several commands may find the database missing at once.
        database = Database(connection, execute_plugins=False)
        database.enable_wal()
        migrations.apply(database)
    finally:
        os.close(folder)
