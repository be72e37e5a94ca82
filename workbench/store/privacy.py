"""Keeping the database to its owner, out of git, and free of what was deleted."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import stat
from pathlib import Path

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def keep_to_owner(path: Path) -> None:
    """SQLite gives the files that it adds later the database's own mode."""
    for ending in ("", "-wal", "-shm"):
        with contextlib.suppress(OSError):  # It may be missing, another user's, or on a read-only disk.
            file = os.path.realpath(path) + ending
            if (mode := os.stat(file).st_mode) & _OTHERS:
                os.chmod(file, stat.S_IMODE(mode) & ~_OTHERS)


def keep_out_of_git(path: Path) -> None:
    """Only the database is ignored, since exported sessions beside it are meant to be committed."""
    ignore, rules = path.with_name(".gitignore"), os.fsencode(f"/{path.name}\n/{path.name}-*\n")
    if ignore.is_symlink():  # Git does not read it then, and a cloned repository may point it anywhere.
        return
    present = ignore.read_bytes() if ignore.exists() else b"/.gitignore"
    if rules not in present.replace(b"\r\n", b"\n"):
        from workbench.documents.files import write_file

        write_file(ignore, present.removesuffix(b"\n") + b"\n" + rules, replace=True)


def erase_traces(connection: sqlite3.Connection) -> bool:
    """Deleted text lingers in the index, in unused space and in the log. False if a reader kept the log in use."""
    connection.execute("INSERT INTO search (search) VALUES ('optimize')")
    connection.execute("VACUUM")
    is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_busy
