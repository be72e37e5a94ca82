"""SQLite opens a database for writing even to read it. That alone must not count as a refused write."""

from __future__ import annotations

import contextlib
import functools
import os
import sqlite3
from pathlib import Path
from typing import Any

from workbench.worker.confinement.places import Places, is_within

_ROWS_CHANGED = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)


def open_for_reading_outside(folder: str, allowed: Places) -> None:
    """From now on, a database that may not be written is opened read-only, and a statement that writes is refused."""
    connect = sqlite3.connect

    @functools.wraps(connect)
    def connect_outside(database: Any, *options: Any, **named: Any) -> Any:
        path = os.path.abspath(os.fsdecode(database))
        is_own = is_within(os.path.realpath(os.path.dirname(path)), [folder])
        if is_own or not os.path.isfile(path) or allowed.allow(os.path.realpath(path)):
            return connect(database, *options, **named)
        named["uri"] = True
        connection = connect(f"{Path(path).as_uri()}?mode=ro", *options, **named)
        connection.set_authorizer(functools.partial(_notice_write, path))
        return connection

    sqlite3.connect = sqlite3.dbapi2.connect = connect_outside


def _notice_write(path: str, action: int, table: str | None, column: object, database: str | None, _: object) -> int:
    """SQLite would refuse it without a system call, so the parent would never know."""
    # Opening a virtual table asks to update the schema, and does not.
    if action in _ROWS_CHANGED and database == "main" and (action, table) != (sqlite3.SQLITE_UPDATE, "sqlite_master"):
        with contextlib.suppress(OSError):
            os.close(os.open(path, os.O_WRONLY))
    return sqlite3.SQLITE_OK
