"""The full-text index: one entry for a session's heading and one for each step.

An entry's rowid is the session's number followed by the step's, so a step is indexed without rewriting the rest and
the newest matches come first without sorting.
"""

from __future__ import annotations

import functools
import itertools
import re
import sqlite3
import unicodedata
from collections.abc import Iterable

from workbench.model.session import DELETED, Session
from workbench.model.step import Step
from workbench.model.text import encodable
from workbench.model.values import Json
from workbench.store.rows import read_step

STEP_BITS = 24
_MOST_INDEXED = 100_000
_BINARY = frozenset({"$packed", "$bytes"})
_INDEX = "REPLACE INTO search (rowid, text) VALUES (?, ?)"
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Myanmar and Khmer
    "\u1100-\u11ff\u3130-\u318f\uac00-\ud7ff"  # Korean, which joins endings to its words
    "\u3005-\u3007\u3041-\u30fa\u30fc-\u312f\u31f0-\u31ff\uff66-\uff9f"  # Kana and Bopomofo
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"  # Chinese characters
)
_PRIVATE_USE = 0xF0000
_GAP = chr(_PRIVATE_USE)


def separated(text: str) -> str:
    """For the index and for queries: in scripts without spaces each character is a term, so a word is a phrase."""
    return text if text.isascii() else _runs().sub(_as_terms, text)


@functools.cache
def _runs() -> re.Pattern[str]:
    return re.compile(f"([{_UNSPACED}]+)(?=([\\W_]+[{_UNSPACED}])?)")


def _as_terms(run: re.Match[str]) -> str:
    # A term for the gap keeps a phrase from matching across punctuation or two values.
    characters = unicodedata.normalize("NFKC", run[1]) + (_GAP if run[2] else "")
    return f" {' '.join(map(_term, characters))} "


@functools.cache
def _term(character: str) -> str:
    """SQLite would drop Thai's vowel and tone marks, which tell words apart. It keeps private-use characters."""
    return chr(_PRIVATE_USE + ord(character)) if unicodedata.category(character)[0] == "M" else character


def index_heading(connection: sqlite3.Connection, number: int, session: Session) -> None:
    text = " ".join((session.id, session.target, session.scenario or "", session.note, *session.tags))
    connection.execute(_INDEX, (number << STEP_BITS, separated(encodable(text))))


def index_steps(connection: sqlite3.Connection, steps: Iterable[tuple[str, Step]]) -> None:
    """Each comes with its session's id. Those of a session that has been deleted since are left out."""
    numbers: dict[str, sqlite3.Row | None] = {}
    entries = []
    for session, step in steps:
        if session not in numbers:
            sql = "SELECT number FROM sessions WHERE id = ? AND origin != ?"
            numbers[session] = connection.execute(sql, (session, DELETED)).fetchone()
        if row := numbers[session]:
            entries.append(((row[0] << STEP_BITS) + step.index + 1, _text(step)))
    connection.executemany(_INDEX, sorted(entries))  # In rising order, FTS5 writes them all as one segment.


def index_the_rest(connection: sqlite3.Connection, session: str) -> None:
    """Index a session's steps after the last one that is indexed."""
    for (number,) in connection.execute("SELECT number FROM sessions WHERE id = ?", (session,)).fetchall():
        first, sql = number << STEP_BITS, "SELECT rowid FROM search WHERE rowid < ? ORDER BY rowid DESC LIMIT 1"
        (last,) = connection.execute(sql, (first + (1 << STEP_BITS),)).fetchone() or (first,)
        sql = "SELECT * FROM steps WHERE session = ? AND step >= ? ORDER BY step"
        for row in connection.execute(sql, (session, last - first)).fetchall():
            index_steps(connection, [(session, read_step(row))])


def forget(connection: sqlite3.Connection, number: int) -> None:
    bounds = (number << STEP_BITS, (number + 1) << STEP_BITS)
    connection.execute("DELETE FROM search WHERE rowid >= ? AND rowid < ?", bounds)


def _text(step: Step) -> str:
    words: list[str] = []
    action, error = step.action and step.action.to_json(), step.error and step.error.message
    _add_words((action, error, *[term.reason for term in step.terms], step.observation, step.log), words)
    return separated(encodable(" ".join(words)[:_MOST_INDEXED]))


def _add_words(values: Iterable[Json], words: list[str]) -> None:
    for value in values:
        if len(words) > _MOST_INDEXED:
            return
        if isinstance(value, dict):
            pairs = value.items() if _BINARY.isdisjoint(value) else (p for p in value.items() if p[0] not in _BINARY)
            _add_words(itertools.chain.from_iterable(pairs), words)
        elif isinstance(value, list):
            _add_words(value, words)
        elif value is not None:
            words.append(str(value)[:_MOST_INDEXED])
