"""The library of recorded sessions."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.errors import InputError
from workbench.model.session import Grade, Recording, Session
from workbench.model.step import Step
from workbench.model.text import encodable
from workbench.model.values import Json, dumps
from workbench.store import owners, rows, search
from workbench.store.connection import connect, explaining
from workbench.store.matching import matching

_NO_LIMIT = -1
_ABOVE_ALL = 1 << 38


class Store:
    """Safe to share between threads. The file is opened on first use, and created on the first write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None

    def open(self) -> sqlite3.Connection:
        with self._lock, explaining(self.path):
            if self._connection is None:
                self._connection = connect(self.path)
                self._mark_interrupted()
            return self._connection

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    def _mark_interrupted(self) -> None:
        running = self._query("SELECT id, owner FROM sessions WHERE outcome = 'running'")
        # A database that cannot be written is still worth reading.
        with contextlib.suppress(InputError):
            for row in running:
                if owners.is_gone(row["owner"]):
                    self.interrupt(row["id"])

    def _query(self, sql: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        with self._lock, explaining(self.path):
            return self.open().execute(sql, parameters).fetchall() if self.path.exists() else []

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, or part of the one that this thread has open."""
        with self._lock, explaining(self.path):
            connection = self.open()
            if connection.in_transaction:
                yield connection
                return
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield connection
                connection.commit()
            except BaseException:
                connection.rollback()
                raise

    def add(self, recording: Recording) -> None:
        """Store a new session with the steps it has so far."""
        session = recording.session
        with self.writing() as connection:
            row = rows.session_row(session) | {
                "description": _add_blob(connection, recording.description.to_json()),
                "first_state": _add_blob(connection, recording.state_at(0)),
                "owner": owners.this_process() if session.outcome == "running" else None,
            }
            number = _insert(connection, "sessions", row)
            search.index_heading(connection, number, session)
            for step in recording.steps:
                connection.execute(rows.INSERT_STEP, rows.step_values(session.id, step))
                search.index_step(connection, number, step)

    def add_steps(self, steps: Sequence[tuple[Session, Step]]) -> None:
        """Commit each step together with the heading that follows from it."""
        with self.writing() as connection:
            numbered = [(_advance(connection, session, step), step) for session, step in steps]
            connection.executemany(rows.INSERT_STEP, [rows.step_values(session.id, step) for session, step in steps])
            # In rising order, FTS5 writes them all as one segment.
            for number, step in sorted(numbered, key=lambda each: each[0]):
                search.index_step(connection, number, step)

    def set_agent(self, session: Session) -> None:
        with self.writing() as connection:
            connection.execute("UPDATE sessions SET agent = ? WHERE id = ?", (dumps(session.agent), session.id))

    def interrupt(self, session: str) -> None:
        with self.writing() as connection:
            sql = "UPDATE sessions SET outcome = 'interrupted', owner = NULL WHERE id = ? AND outcome = 'running'"
            connection.execute(sql, (session,))

    def annotate(self, prefix: str, note: str | None = None, tags: Iterable[str] | None = None) -> Session:
        with self.writing() as connection:
            row = self._row(prefix)
            session = rows.read_session(row)
            session = replace(
                session,
                note=session.note if note is None else note,
                tags=session.tags if tags is None else tuple(dict.fromkeys(tags)),
            )
            values = (encodable(session.note), dumps(session.tags), session.id)
            connection.execute("UPDATE sessions SET note = ?, tags = ? WHERE id = ?", values)
            search.index_heading(connection, row["number"], session)
        return session

    def delete(self, prefix: str) -> None:
        """Branches hold all their own steps, so they outlive their parent."""
        with self.writing() as connection:
            row = self._row(prefix)
            search.forget(connection, row["number"])
            connection.execute("DELETE FROM sessions WHERE id = ?", (row["id"],))
            connection.executemany(
                "DELETE FROM blobs WHERE digest = :digest AND NOT EXISTS"
                " (SELECT 1 FROM sessions WHERE description = :digest OR first_state = :digest)",
                [{"digest": row["description"]}, {"digest": row["first_state"]}],
            )

    def add_grades(self, grades: Iterable[Grade]) -> None:
        with self.writing() as connection:
            for grade in grades:
                if self.has(grade.session):
                    _insert(connection, "grades", rows.grade_row(grade))

    def grades(self, session: str) -> list[Grade]:
        return list(
            map(rows.read_grade, self._query("SELECT * FROM grades WHERE session = ? ORDER BY number", [session]))
        )

    def grades_by(self, grader: str) -> list[Grade]:
        return list(
            map(rows.read_grade, self._query("SELECT * FROM grades WHERE grader = ? ORDER BY number", [grader]))
        )

    def graders(self) -> list[str]:
        return [row[0] for row in self._query("SELECT DISTINCT grader FROM grades")]

    def has(self, session: str) -> bool:
        return bool(self._query("SELECT 1 FROM sessions WHERE id = ?", [session]))

    def _row(self, prefix: str) -> sqlite3.Row:
        start = encodable(prefix)
        found = self._query(
            "SELECT * FROM sessions WHERE id >= ? AND id < ? ORDER BY id LIMIT 5", (start, start + "\U0010ffff")
        )
        if not found or not prefix:
            raise InputError(f"There is no session '{prefix}' in {self.path}.", "See: workbench sessions list")
        if len(found) > 1 and found[0]["id"] != prefix:
            listed = ", ".join(row["id"] for row in found)
            raise InputError(f"'{prefix}' starts several sessions' ids: {listed}.", "Give more of the id.")
        return found[0]

    def session(self, prefix: str) -> Session:
        return rows.read_session(self._row(prefix))

    def load(self, prefix: str) -> Recording:
        row = self._row(prefix)
        description, state = (
            json.loads(self._query("SELECT json FROM blobs WHERE digest = ?", [row[column]])[0][0])
            for column in ("description", "first_state")
        )
        # Bounded by the heading, since another process may be adding steps.
        sql = "SELECT * FROM steps WHERE session = ? AND step <= ? ORDER BY step"
        steps = map(rows.read_step, self._query(sql, (row["id"], row["step_count"])))
        return Recording(rows.read_session(row), Description.from_json(description), state, steps)

    def news(self, session: str, known: int) -> tuple[Session, list[Step]]:
        """The heading of a session that another process is playing, and its steps after the known one."""
        self.open()
        self._mark_interrupted()
        heading = self.session(session)
        sql = "SELECT * FROM steps WHERE session = ? AND step > ? AND step <= ? ORDER BY step"
        return heading, list(map(rows.read_step, self._query(sql, (heading.id, known, heading.step_count))))

    def actions(self, session: str) -> list[Action]:
        """A session's actions, without the cost of reading its steps."""
        sql = "SELECT action FROM steps WHERE session = ? AND action IS NOT NULL ORDER BY step"
        return [Action.from_json(json.loads(row[0])) for row in self._query(sql, [session])]

    def sessions(
        self, query: str = "", limit: int | None = 100, after: str | None = None, targets: Sequence[str] | None = None
    ) -> list[Session]:
        """Newest first. `after` is the id of the last session on the page before; `query` is words to find."""
        below = _ABOVE_ALL if after is None else self._row(after)["number"]
        where, chosen = ("", []) if targets is None else (f"AND target IN ({','.join('?' * len(targets))})", targets)
        if not query.strip() or not self.path.exists():
            sql = f"SELECT * FROM sessions WHERE number < ? {where} ORDER BY number DESC LIMIT ?"
            found = self._query(sql, (below, *chosen, _NO_LIMIT if limit is None else limit))
            return list(map(rows.read_session, found))
        sql = f"SELECT * FROM sessions WHERE number = ? {where}"
        with (
            self._lock,
            explaining(self.path),
            contextlib.closing(matching(self.open(), query, below)) as numbers,
        ):
            matches = (row for number in numbers for row in self._query(sql, (number, *chosen)))
            return list(map(rows.read_session, itertools.islice(matches, limit)))

    def targets(self) -> list[str]:
        # Leaps from each to the next, where DISTINCT would read the whole index.
        sql = """
            WITH RECURSIVE found (target) AS (
                SELECT min(target) FROM sessions
                UNION SELECT (SELECT min(target) FROM sessions WHERE target > found.target) FROM found
            ) SELECT target FROM found WHERE target IS NOT NULL"""
        return [row[0] for row in self._query(sql)]

    def earlier(self, session: Session) -> list[Recording]:
        """The sessions played before this one on its instance, oldest first, as far back as they still exist."""
        chain: dict[str, Recording] = {}
        while session.previous is not None and session.previous not in chain and self.has(session.previous):
            recording = chain[session.previous] = self.load(session.previous)
            session = recording.session
        return list(reversed(chain.values()))

    def family(self, session: str) -> list[Session]:
        """Every session in the same tree of branches, oldest first."""
        sql = """
            WITH RECURSIVE tree (id, parent) AS (
                SELECT id, parent FROM sessions WHERE id = ?
                UNION SELECT s.id, s.parent FROM sessions s JOIN tree ON s.id = tree.parent
                UNION SELECT s.id, s.parent FROM sessions s JOIN tree ON s.parent = tree.id
            ) SELECT * FROM sessions WHERE id IN (SELECT id FROM tree) ORDER BY number"""
        return list(map(rows.read_session, self._query(sql, [session])))


def _advance(connection: sqlite3.Connection, session: Session, step: Step) -> int:
    """Bring a stored heading up to that step. Returns the session's number."""
    if (row := connection.execute("SELECT number FROM sessions WHERE id = ?", (session.id,)).fetchone()) is None:
        raise InputError(f"Session {session.id} was deleted while it was being played.", "Reset to go on.")
    number: int = row[0]
    connection.execute("UPDATE sessions SET step_count = ? WHERE number = ?", (step.index, number))
    if step.ended:
        rewards = None if session.rewards is None else dumps(session.rewards)
        connection.execute(
            "UPDATE sessions SET outcome = ?, reward = ?, rewards = ?, terminated = ?, truncated = ?, owner = NULL"
            " WHERE number = ?",
            (session.outcome, session.reward, rewards, step.terminated, step.truncated, number),
        )
    return number


def _insert(connection: sqlite3.Connection, table: str, row: rows.Row) -> int:
    columns = ", ".join(f'"{column}"' for column in row)
    sql = f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})"
    return connection.execute(sql, tuple(row.values())).lastrowid or 0


def _add_blob(connection: sqlite3.Connection, value: Json) -> str:
    text = dumps(value)
    digest = hashlib.sha256(text.encode("ascii")).hexdigest()[:32]
    connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest, text))
    return digest
