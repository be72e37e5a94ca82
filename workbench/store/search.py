"""The full-text index: one entry for a session's heading and one for each step.

An entry's rowid is the session's number followed by the step's, so a step is indexed without rewriting the rest and
the newest matches come first without sorting.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator

from workbench.model.session import Session
from workbench.model.step import Step
from workbench.model.text import encodable
from workbench.model.values import Json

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
    connection.execute("INSERT INTO search (rowid, text) VALUES (?, ?)", (rowid, encodable(" ".join(words))))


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
