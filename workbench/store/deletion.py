"""Deleting sessions without changing how the others replay."""

from __future__ import annotations

import contextlib
import json
import sqlite3
from collections.abc import Sequence

from workbench.frameworks.registry import FRAMEWORKS
from workbench.model.errors import InputError
from workbench.model.session import DELETED
from workbench.model.step import Step, StepError
from workbench.store import rows, search

_MOST_NAMED = 5
_REPLACE_STEP = rows.INSERT_STEP.replace("INSERT", "REPLACE")
_ROW_KEYS = {framework.row_key for framework in FRAMEWORKS if framework.row_key}
"""Where frameworks keep the scenario in the first state. A promoted task pins it."""
_LINKS = ("previous", "parent")
_ASKED_JUDGES = """
    SELECT 1 FROM steps WHERE session = :id AND instr(extra, '"replies"')
    UNION ALL SELECT 1 FROM grades WHERE session = :id AND instr(detail, '"replies"') LIMIT 1"""


def delete(connection: sqlite3.Connection, sessions: Sequence[str]) -> dict[str, str]:
    """A session that another needs is only hidden. It is removed along with the last session that needs it.

    Returns the hidden sessions, each with a session that needs it.
    """
    for session in sessions:
        sql = (
            "UPDATE sessions SET origin = ?, note = '', tags = '[]', terms = '{}', calls = '{}', path = '' WHERE id = ?"
        )
        connection.execute(sql, (DELETED, session))
        search.forget(
            connection, connection.execute("SELECT number FROM sessions WHERE id = ?", (session,)).fetchone()[0]
        )
        connection.execute("DELETE FROM grades WHERE session = ? AND grader != 'environment'", (session,))
    sql = "SELECT id, previous, parent, origin FROM sessions WHERE origin = ? OR coalesce(previous, parent) NOT NULL"
    linked = connection.execute(sql, (DELETED,)).fetchall()
    hidden = {row["id"]: row for row in linked if row["origin"] == DELETED}
    pending = [(row["id"], row, link) for row in linked if row["origin"] != DELETED for link in _LINKS]
    kept: dict[str, str] = {}
    followed = set()
    while pending:
        dependent, row, link = pending.pop()
        needed = row[link]
        if needed not in hidden or (needed, link) in followed:
            continue
        # A branch holds its own steps, but is given its parent's replies from judges.
        if link == "previous" or connection.execute(_ASKED_JUDGES, {"id": needed}).fetchone():
            followed.add((needed, link))
            kept.setdefault(needed, dependent)
            pending.append((dependent, hidden[needed], link))
    for session in kept:
        _reduce(connection, session, is_replayed=(session, "previous") in followed)
    for session in hidden.keys() - kept.keys():
        forget_if_deleted(connection, session)
    return {session: kept[session] for session in sessions if session in kept}


def forget_if_deleted(connection: sqlite3.Connection, session: str) -> None:
    sql = "SELECT number, description, first_state FROM sessions WHERE id = ? AND origin = ?"
    for number, *digests in connection.execute(sql, (session, DELETED)).fetchall():
        search.forget(connection, number)
        connection.execute("DELETE FROM sessions WHERE id = ?", (session,))
        _drop_unused_blobs(connection, digests)


def _reduce(connection: sqlite3.Connection, session: str, is_replayed: bool) -> None:
    """Keep only the judges' replies and, if it is played before another session, the actions and how it began."""
    for row in connection.execute("SELECT * FROM steps WHERE session = ?", (session,)).fetchall():
        connection.execute(_REPLACE_STEP, rows.step_values(session, _reduced(row, is_replayed)))
    sql = "SELECT first_state, json FROM sessions JOIN blobs ON digest = first_state WHERE id = ?"
    for digest, text in connection.execute(sql, (session,)).fetchall():
        state = None
        with contextlib.suppress(ValueError, AttributeError):
            state = {key: value for key, value in json.loads(text).items() if key in _ROW_KEYS and is_replayed}
        sql = "UPDATE sessions SET first_state = ?, agent = NULL, options = '{}' WHERE id = ?"
        connection.execute(sql, (rows.add_blob(connection, state), session))
        _drop_unused_blobs(connection, [digest])
    connection.execute(
        "DELETE FROM grades WHERE session = ? AND NOT coalesce(instr(detail, '\"replies\"'), 0)", (session,)
    )
    sql = """
        UPDATE grades SET terms = '[]', detail = json_object('replies', json_extract(detail, '$.replies'))
        WHERE session = ? AND json_valid(detail)"""
    connection.execute(sql, (session,))


def _reduced(row: sqlite3.Row, is_replayed: bool) -> Step:
    try:
        step = rows.read_step(row)
    except (InputError, ValueError, TypeError):  # A damaged session can still be deleted.
        return Step(row["step"])
    if not is_replayed:
        return Step(step.index, replies=step.replies)
    error = step.error and StepError(step.error.kind, "The session was deleted.")
    return Step(
        step.index,
        step.action,
        terminated=step.terminated,
        truncated=step.truncated,
        error=error,
        tools=step.tools,
        replies=step.replies,
    )


def _drop_unused_blobs(connection: sqlite3.Connection, digests: Sequence[str]) -> None:
    connection.executemany(
        "DELETE FROM blobs WHERE digest = :digest AND NOT EXISTS"
        " (SELECT 1 FROM sessions WHERE description = :digest OR first_state = :digest)",
        [{"digest": digest} for digest in digests],
    )


def what_is_kept(kept: dict[str, str]) -> str:
    def named(sessions: list[str]) -> str:
        return " ".join(sessions[:_MOST_NAMED]) + " …" * (len(sessions) > _MOST_NAMED)

    return (
        f"Part of {named(list(kept))} is still in the database, because other sessions need it to replay: "
        "the actions, the scenario and any judges' replies. Exports of those sessions can include it. "
        f"To remove it, delete these too: {named(list(dict.fromkeys(kept.values())))}"
    )
