"""The full-text index: one entry for a session's heading and one for each step.

An entry's rowid is the session's number followed by the step's, so a step is indexed without rewriting the rest and
the newest matches come first without sorting.
"""

from __future__ import annotations

import itertools
import sqlite3
from collections.abc import Iterator
from operator import itemgetter

from workbench.model.session import Session
from workbench.model.step import Step
from workbench.model.text import encodable
from workbench.model.values import Json
from workbench.store.rows import read_step

STEP_BITS = 24
_MOST_INDEXED = 100_000


def index_heading(connection: sqlite3.Connection, number: int, session: Session) -> None:
    text = " ".join((session.id, session.target, session.scenario or "", session.note, *session.tags))
    connection.execute("REPLACE INTO search (rowid, text) VALUES (?, ?)", (number << STEP_BITS, encodable(text)))


def index_step(connection: sqlite3.Connection, number: int, step: Step) -> None:
    parts = (
        step.action and step.action.to_json(),
        step.error and step.error.message,
        [term.reason for term in step.terms],
        step.observation,
        step.log,
    )
    words, room = [], _MOST_INDEXED
    for word in _words(list(parts)):
        words.append(word[:room])
        if (room := room - len(word) - 1) <= 0:
            break
    rowid = (number << STEP_BITS) + step.index + 1
    connection.execute("REPLACE INTO search (rowid, text) VALUES (?, ?)", (rowid, encodable(" ".join(words))))


def index_steps(connection: sqlite3.Connection, steps: list[tuple[int, Step]]) -> None:
    """Each comes with its session's number. In rising order, FTS5 writes them all as one segment."""
    for number, group in itertools.groupby(sorted(steps, key=itemgetter(0)), itemgetter(0)):
        if connection.execute("SELECT 1 FROM sessions WHERE number = ?", (number,)).fetchone():  # Not deleted since.
            for _, step in group:
                index_step(connection, number, step)


def index_the_rest(connection: sqlite3.Connection, session: str) -> None:
    """Index a session's steps after the last one that is indexed."""
    for (number,) in connection.execute("SELECT number FROM sessions WHERE id = ?", (session,)).fetchall():
        first, sql = number << STEP_BITS, "SELECT rowid FROM search WHERE rowid < ? ORDER BY rowid DESC LIMIT 1"
        (last,) = connection.execute(sql, (first + (1 << STEP_BITS),)).fetchone() or (first,)
        sql = "SELECT * FROM steps WHERE session = ? AND step >= ? ORDER BY step"
        for row in connection.execute(sql, (session, last - first)).fetchall():
            index_step(connection, number, read_step(row))


def forget(connection: sqlite3.Connection, number: int) -> None:
    bounds = (number << STEP_BITS, (number + 1) << STEP_BITS)
    connection.execute("DELETE FROM search WHERE rowid >= ? AND rowid < ?", bounds)


def _words(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if key not in ("$packed", "$bytes"):
                yield from (key, *_words(item))
    elif isinstance(value, list):
        for item in value:
            yield from _words(item)
    elif value is not None:
        yield str(value)
