"""SQLite databases as tables, read from a copy so that the environment's hooks and transaction are untouched."""

from __future__ import annotations

import contextlib
import sqlite3
from typing import Any
from urllib.parse import quote

from workbench.model.values import Json, escape_key, tag_number
from workbench.worker.state.leaves import binary

MOST_ROWS = 100_000
LARGEST_DATABASE = 256 << 20

_MOST_PAGES = LARGEST_DATABASE // 4096
"""At SQLite's default page size."""


class _TooLarge(Exception):
    pass


class Databases:
    def __init__(self) -> None:
        self._memo: dict[str, tuple[bytes, Json]] = {}
        self.shown: dict[int, str] = {}
        """Where each connection appears in the state being read, by its id."""

    def begin(self) -> None:
        self.shown = {}

    def of_connection(self, connection: sqlite3.Connection, path: str) -> Json:
        try:
            tables = self._read(connection, path)
        except sqlite3.Error as error:
            return {"$opaque": f"SQLite connection ({str(error).partition('.')[0]})"}
        self.shown[id(connection)] = path
        return tables

    def of_file(self, file: str) -> Json:
        try:
            with contextlib.closing(sqlite3.connect(f"file:{quote(file)}?mode=ro", uri=True, timeout=0)) as connection:
                return self._read(connection, file)
        except sqlite3.Error as error:
            return {"$cut": f"SQLite file ({error})"}

    def _read(self, source: sqlite3.Connection, key: str) -> Json:
        try:
            return self._read_copy(source, key)
        except _TooLarge:
            return {"$cut": f"SQLite database of over {LARGEST_DATABASE >> 20} MB"}

    def _read_copy(self, source: sqlite3.Connection, key: str) -> Json:
        with contextlib.closing(sqlite3.connect(":memory:")) as copy:
            can_serialize = hasattr(copy, "serialize")
            if not source.in_transaction:
                sqlite3.Connection.backup(source, copy, pages=_MOST_PAGES, progress=_check_progress)
            elif image := can_serialize and _uncommitted_image(source):
                if len(image) > LARGEST_DATABASE:
                    raise _TooLarge
                copy.deserialize(image)
            else:
                return _tables(source)
            copy.text_factory = lambda data: data.decode("utf-8", "surrogateescape")
            if not can_serialize or not copy.execute("PRAGMA page_count").fetchone()[0]:
                return _tables(copy)
            image = copy.serialize()
            if key not in self._memo or self._memo[key][0] != image:
                self._memo[key] = (image, _tables(copy))
            return self._memo[key][1]


def _check_progress(status: int, remaining: int, total: int) -> None:
    if status in (5, 6):  # BUSY and LOCKED, which backup() would retry for ever.
        raise sqlite3.OperationalError("locked")
    if total > _MOST_PAGES:
        raise _TooLarge


def _uncommitted_image(connection: sqlite3.Connection) -> bytes:
    """A backup cannot see an open transaction. Empty if the environment's authorizer forbids this too."""
    try:
        image = bytearray(sqlite3.Connection.serialize(connection))
    except sqlite3.Error:
        return b""
    image[18:20] = b"\x01\x01"  # A database in memory cannot be in WAL mode.
    return bytes(image)


def _tables(connection: sqlite3.Connection) -> Json:
    cursor = sqlite3.Connection.cursor(connection)
    cursor.row_factory = None
    query = "SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite_stat%'"
    schema = sorted(cursor.execute(query).fetchall(), key=lambda entry: entry[1])
    tables = {escape_key(name): _table(cursor, name) for kind, name, _ in schema if kind == "table"}
    statements = {escape_key(name): sql for _, name, sql in schema}
    return {"$type": "sqlite", **tables, "@schema": {"$type": "schema", **statements}}


def _table(cursor: sqlite3.Cursor, name: str) -> Json:
    """Rows are keyed by rowid, or by position in a table that has none."""
    quoted = '"' + name.replace('"', '""') + '"'
    for row_key in ("_rowid_", "row_number() OVER ()"):
        try:
            rows = cursor.execute(f"SELECT {row_key}, * FROM {quoted} LIMIT {MOST_ROWS + 1}").fetchall()
        except sqlite3.OperationalError as error:
            reason = str(error)
            continue
        columns = [escape_key(column[0]) for column in cursor.description[1:]]
        table: dict[str, Json] = {"$table": columns}
        for key, *cells in rows[:MOST_ROWS]:
            table[str(key)] = dict(zip(columns, map(_cell, cells), strict=True))
        if len(rows) > MOST_ROWS:
            table["…"] = {"$cut": f"over {MOST_ROWS:,} rows"}
        return table
    return {"$cut": reason}


def _cell(value: Any) -> Json:
    if isinstance(value, (int, float)):
        return tag_number(value)
    if isinstance(value, bytes):
        return binary(value)
    return None if value is None else str(value)
