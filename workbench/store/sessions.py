"""The library of recorded sessions."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.diff import patch
from workbench.model.errors import InputError
from workbench.model.record import replace
from workbench.model.secrets import Secrets
from workbench.model.session import DELETED, Grade, Recording, Session
from workbench.model.step import Step
from workbench.model.text import encodable
from workbench.model.values import Json, dumps
from workbench.store import deletion, owners, privacy, rows, search
from workbench.store.connection import StoreError, explaining
from workbench.store.database import Database
from workbench.store.matching import matching

_NO_LIMIT = -1
_ABOVE_ALL = 1 << 38
_NOT_DELETED = f"origin != '{DELETED}'"
_COUNT_STEP = f"UPDATE sessions SET step_count = ? WHERE id = ? AND {_NOT_DELETED}"
_OUTLINES = """
    SELECT session, description, step, steps.reward, steps.terminated, steps.truncated, steps.terms,
        action, error, extra
    FROM sessions JOIN steps ON session = id WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id, step"""
_OUTLINES_PER_QUERY = 50
_MOMENT_SECONDS = 0.005
_INDEX_SECONDS = 0.1
"""Steps that come faster are indexed together. One at a time, that would be a third of a small step's cost."""


class Store(Database):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._abandoned: set[str] = set()
        """Sessions that are interrupted, but could not yet be marked so."""
        self._unindexed: list[tuple[str, Step]] = []
        """Committed steps, each with its session's id."""
        self._indexed_at = 0.0

    def _opened(self) -> None:
        self._find_abandoned()

    def _find_abandoned(self) -> None:
        # A database that is damaged, locked or read-only is still worth reading.
        with self._lock, contextlib.suppress(StoreError):
            running = self.query("SELECT id, owner FROM sessions WHERE outcome = 'running'")
            self._abandoned.update(row["id"] for row in running if owners.is_gone(row["owner"]))
            if self._abandoned or self._unindexed:
                self._mark_abandoned(wait=False)

    def _mark_abandoned(self, wait: bool) -> None:
        """It also brings the index up to date, with the steps that a killed process had not indexed."""
        with self.writing(wait) as connection:
            sql = "UPDATE sessions SET outcome = 'interrupted', owner = NULL WHERE id = ? AND outcome = 'running'"
            connection.executemany(sql, [(session,) for session in self._abandoned])
            search.index_steps(connection, self._unindexed)
            for session in self._abandoned:
                with contextlib.suppress(StoreError), self._decoding("A step"):
                    search.index_the_rest(connection, session)
        self._abandoned, self._unindexed = set(), []

    @functools.cached_property
    def _secrets(self) -> Secrets:
        return Secrets([self.path.parent.parent])

    def _redacted(self, value: Json) -> Json:
        """For what did not come from an instance's steps, which are redacted already."""
        return self._secrets.redact_json(value) if self._secrets.may_be_in(dumps(value)) else value

    def add(self, *recordings: Recording) -> None:
        """Store new sessions with the steps they have so far, all or none. Many at once cost much less each."""
        if self._abandoned:
            self._find_abandoned()
        with self.writing() as connection:
            description, digest = None, ""
            for recording in recordings:
                session = recording.session
                if session.agent is not None:
                    session = replace(session, agent=self._redacted(session.agent))
                if recording.description is not description:
                    description = recording.description
                    digest = rows.add_blob(connection, self._redacted(description.to_json()))
                deletion.forget_if_deleted(connection, session.id)
                row = rows.session_row(session) | {
                    "description": digest,
                    "first_state": rows.add_blob(connection, recording.state_at(0)),
                    "owner": owners.this_process() if session.outcome == "running" else None,
                }
                if session.outcome != "running":
                    row |= rows.summary(recording.steps)
                search.index_heading(connection, _insert(connection, "sessions", row), session)
                steps = [(session.id, step) for step in recording.steps]
                connection.executemany(rows.INSERT_STEP, itertools.starmap(rows.step_values, steps))
                search.index_steps(connection, steps)

    def add_steps_now(self, steps: Sequence[tuple[Session, Step]]) -> bool:
        """`add_steps`, unless that would mean waiting for another thread or process. True if they were added."""
        if not self._lock.acquire(timeout=_MOMENT_SECONDS):
            return False
        try:
            self.add_steps(steps, wait=False)
        except StoreError as error:
            if error.is_busy:
                return False
            raise
        finally:
            self._lock.release()
        return True

    def add_steps(self, steps: Sequence[tuple[Session, Step]], wait: bool = True) -> None:
        """Commit each step together with the heading that follows from it."""
        named = [(session.id, step) for session, step in steps]
        values = list(itertools.starmap(rows.step_values, named))
        ended = [session for session, step in steps if step.ended]
        with self._lock:
            must_index = time.monotonic() - self._indexed_at > _INDEX_SECONDS or ended
            with self.writing(wait) as connection:
                counts = [(step.index, session) for session, step in named]
                if connection.executemany(_COUNT_STEP, counts).rowcount < len(counts):
                    deleted = next(session for session, _ in named if not self.has(session))
                    raise InputError(f"Session {deleted} was deleted while it was being played.", "Reset to go on.")
                connection.executemany(rows.INSERT_STEP, values)
                for session in ended:
                    _conclude(connection, session)
                if must_index:
                    search.index_steps(connection, self._unindexed + named)
            if must_index:
                self._unindexed, self._indexed_at = [], time.monotonic()
            else:
                self._unindexed += named

    def set_agent(self, session: Session) -> None:
        with self.writing() as connection:
            agent = dumps(self._redacted(session.agent))
            connection.execute("UPDATE sessions SET agent = ? WHERE id = ?", (agent, session.id))

    def interrupt(self, session: str) -> None:
        """Never fails, since it follows whatever else went wrong. What cannot be marked now is marked later."""
        with self._lock, contextlib.suppress(StoreError):
            self._abandoned.add(session)
            self._mark_abandoned(wait=True)

    def annotate(self, prefix: str, note: str | None = None, tags: Iterable[str] | None = None) -> Session:
        prefix = self.id_of(prefix)  # Writing would create a database, only to find nothing in it.
        with self.writing() as connection:
            row = self._row(prefix)
            session = old = self._session_of(row)
            session = replace(
                session,
                note=session.note if note is None else self._redacted(note),
                tags=session.tags if tags is None else tuple(dict.fromkeys(map(self._redacted, tags))),
            )
            values = (encodable(session.note), dumps(session.tags), session.id)
            connection.execute("UPDATE sessions SET note = ?, tags = ? WHERE id = ?", values)
            search.index_heading(connection, row["number"], session)
        if old.note not in session.note or not set(old.tags) <= set(session.tags):
            self._erase_traces()
        return session

    def delete(self, *prefixes: str) -> dict[str, str]:
        """Returns the sessions that are partly kept, each with another session that needs it."""
        sessions = [self.id_of(prefix) for prefix in prefixes]
        with self.writing() as connection:
            kept = deletion.delete(connection, sessions)
        self._erase_traces()
        return kept

    def _erase_traces(self) -> None:
        try:
            with self._lock, explaining(self.path):
                if privacy.erase_traces(self.open()):
                    return
            cause = "Another program is reading it."
        except StoreError as error:
            cause = error.message
        raise StoreError(
            f"The change is saved, but the old text may still be recovered from the file. {cause}",
            "Once that is put right, the next deletion erases it.",
        )

    def add_grades(self, grades: Iterable[Grade]) -> None:
        with self.writing() as connection:
            for grade in grades:
                if self.has(grade.session):
                    _insert(connection, "grades", rows.grade_row(replace(grade, detail=self._redacted(grade.detail))))

    def grades(self, session: str) -> list[Grade]:
        return self._grades("SELECT * FROM grades WHERE session = ? ORDER BY number", session)

    def grades_by(self, grader: str) -> list[Grade]:
        return self._grades("SELECT * FROM grades WHERE grader = ? ORDER BY number", grader)

    def _grades(self, sql: str, name: str) -> list[Grade]:
        with self._decoding(f"A grade of {name}"):
            return list(map(rows.read_grade, self.query(sql, [name])))

    def graders(self) -> list[str]:
        return [row[0] for row in self.query("SELECT DISTINCT grader FROM grades")]

    def has(self, session: str) -> bool:
        return bool(self.query(f"SELECT 1 FROM sessions WHERE id = ? AND {_NOT_DELETED}", [session]))

    def _row(self, prefix: str) -> sqlite3.Row:
        start = encodable(prefix)
        sql = f"SELECT * FROM sessions WHERE id >= ? AND id < ? AND {_NOT_DELETED} ORDER BY id LIMIT 5"
        found = self.query(sql, (start, start + "\U0010ffff"))
        if not found or not prefix:
            raise InputError(f"There is no session '{prefix}' in {self.path}.", "See: workbench sessions list")
        if len(found) > 1 and found[0]["id"] != prefix:
            listed = ", ".join(row["id"] for row in found)
            raise InputError(f"'{prefix}' starts several sessions' ids: {listed}.", "Give more of the id.")
        return found[0]

    def id_of(self, prefix: str) -> str:
        """Works even for a session that is damaged."""
        return str(self._row(prefix)["id"])

    def session(self, prefix: str) -> Session:
        return self._session_of(self._row(prefix))

    def _session_of(self, row: sqlite3.Row) -> Session:
        with self._decoding(f"Session {row['id']}"):
            session = rows.read_session(row)
        is_abandoned = session.id in self._abandoned and session.outcome == "running"
        return replace(session, outcome="interrupted") if is_abandoned else session

    def listed(self, row: sqlite3.Row) -> Session:
        """A damaged session stays in the list, so that the rest can be read and it can be deleted."""
        try:
            return self._session_of(row)
        except StoreError:
            return Session(str(row["id"]), str(row["target"]), outcome="interrupted", note="(damaged)")

    def load(self, prefix: str) -> Recording:
        return self._recording(self._row(prefix))

    def load_needed(self, session: str | None) -> Recording | None:
        """A session that another one names, even if it was deleted. None if it is gone."""
        return next(map(self._recording, self.query("SELECT * FROM sessions WHERE id = ?", [session])), None)

    def _recording(self, row: sqlite3.Row) -> Recording:
        with self._decoding(f"Session {row['id']}"):
            description, state = self._blob(row["description"]), json.loads(self._blob(row["first_state"]))
            steps = self._steps(heading := self._session_of(row), 0)
            patch(state, (change for step in steps[1:] for change in step.changes))  # Or it would fail on a screen.
            return Recording(heading, _description(description), state, steps)

    def outlines(self, sessions: Sequence[Session]) -> Iterator[Recording]:
        """Ended sessions without their observations and state, which is enough to add up what they earned."""
        described = functools.lru_cache(maxsize=8)(lambda digest: _description(self._blob(digest)))
        for start in range(0, len(sessions), _OUTLINES_PER_QUERY):
            batch, found = sessions[start : start + _OUTLINES_PER_QUERY], defaultdict(list)
            for row in self.query(_OUTLINES, [json.dumps([each.id for each in batch])]):
                found[row["session"]].append(row)
            for session in batch:
                with self._decoding(f"Session {session.id}"):
                    steps = _read_steps(own := found[session.id], session.step_count + 1)
                    outline = Recording(session, described(own[0]["description"]), None, steps)
                yield outline

    def _blob(self, digest: str) -> str:
        return str(self.query("SELECT json FROM blobs WHERE digest = ?", [digest])[0][0])

    def _steps(self, heading: Session, first: int) -> list[Step]:
        # Bounded by the heading, since another process may be adding steps.
        sql = "SELECT * FROM steps WHERE session = ? AND step BETWEEN ? AND ? ORDER BY step"
        with self._decoding(f"Session {heading.id}"):
            return _read_steps(self.query(sql, (heading.id, first, heading.step_count)), heading.step_count + 1 - first)

    def news(self, session: str, known: int) -> tuple[Session, list[Step]]:
        """The heading of a session that another process is playing, and its steps after the known one."""
        self._find_abandoned()
        heading = self.session(session)
        return heading, self._steps(heading, known + 1)

    def actions(self, session: str) -> list[Action]:
        """A session's actions, without the cost of reading its steps."""
        sql = "SELECT action FROM steps WHERE session = ? AND action IS NOT NULL ORDER BY step"
        with self._decoding(f"Session {session}"):
            return [Action.from_json(json.loads(row[0])) for row in self.query(sql, [session])]

    def sessions(
        self, query: str = "", limit: int | None = 100, after: str | None = None, targets: Sequence[str] | None = None
    ) -> list[Session]:
        """Newest first. `after` is the id of the last session on the page before; `query` is words to find."""
        if after is None:
            self._find_abandoned()
        below = _ABOVE_ALL if after is None else self._row(after)["number"]
        where, chosen = ("", []) if targets is None else (f"AND target IN ({','.join('?' * len(targets))})", targets)
        where += f" AND {_NOT_DELETED}"
        if not query.strip() or not self._exists():
            sql = f"SELECT * FROM sessions WHERE number < ? {where} ORDER BY number DESC LIMIT ?"
            found = self.query(sql, (below, *chosen, _NO_LIMIT if limit is None else limit))
            return list(map(self.listed, found))
        sql = f"SELECT * FROM sessions WHERE number = ? {where}"
        with self._reading() as connection, contextlib.closing(matching(connection, query, below)) as numbers:
            matches = (row for number in numbers for row in connection.execute(sql, (number, *chosen)).fetchall())
            return list(map(self.listed, itertools.islice(matches, limit)))

    def targets(self) -> list[str]:
        # Jumps from each target to the next, whereas DISTINCT would read the whole index.
        sql = """
            WITH RECURSIVE found (target) AS (
                SELECT min(target) FROM sessions
                UNION SELECT (SELECT min(target) FROM sessions WHERE target > found.target) FROM found
            ) SELECT target FROM found WHERE target IS NOT NULL"""
        return [row[0] for row in self.query(sql)]

    def earlier(self, session: Session) -> list[Recording]:
        """The sessions played before this one on its instance, oldest first, as far back as they still exist."""
        chain: dict[str, Recording] = {}
        while session.previous and session.previous not in chain and (recording := self.load_needed(session.previous)):
            chain[session.previous], session = recording, recording.session
        return list(reversed(chain.values()))

    def family(self, session: str) -> list[Session]:
        """Every session in the same tree of branches, oldest first."""
        sql = f"""
            WITH RECURSIVE tree (id, parent) AS (
                SELECT id, parent FROM sessions WHERE id = ?
                UNION SELECT s.id, s.parent FROM sessions s JOIN tree ON s.id = tree.parent
                UNION SELECT s.id, s.parent FROM sessions s JOIN tree ON s.parent = tree.id
                UNION SELECT s.id, s.parent FROM sessions s JOIN tree ON s.parent = tree.parent
                    WHERE tree.parent NOT IN (SELECT id FROM sessions)
            ) SELECT * FROM sessions WHERE id IN (SELECT id FROM tree) AND {_NOT_DELETED} ORDER BY number"""
        return list(map(self.listed, self.query(sql, [session])))


@functools.lru_cache(maxsize=8)
def _description(text: str) -> Description:
    """The sessions of one version share it, and it can be far larger than their steps."""
    return Description.from_json(json.loads(text))


def _read_steps(found: list[sqlite3.Row], count: int) -> list[Step]:
    if len(found) != count:
        raise InputError("steps are missing")
    return list(map(rows.read_step, found))


def _conclude(connection: sqlite3.Connection, session: Session) -> None:
    rewards = None if session.rewards is None else dumps(session.rewards)
    connection.execute(
        "UPDATE sessions SET outcome = ?, reward = ?, rewards = ?, terminated = ?, truncated = ?, owner = NULL"
        " WHERE id = ?",
        (session.outcome, session.reward, rewards, session.terminated, session.truncated, session.id),
    )


def _insert(connection: sqlite3.Connection, table: str, row: rows.Row) -> int:
    columns = ", ".join(f'"{column}"' for column in row)
    sql = f"INSERT INTO {table} ({columns}) VALUES ({', '.join('?' * len(row))})"
    return connection.execute(sql, tuple(row.values())).lastrowid or 0
