"""The model's records as table rows. JSON is encoded here, since SQLite would bend NaN, big integers and surrogates."""

from __future__ import annotations

import functools
import hashlib
import json
import math
import sqlite3
from collections import Counter
from collections.abc import Sequence
from typing import Any

from workbench.model.record import fields_of, replace
from workbench.model.session import Grade, Session, term_scores
from workbench.model.step import Step
from workbench.model.text import encodable
from workbench.model.values import Json, dumps, json_writer

Row = dict[str, Any]
PATH_SEPARATOR = " > "

_SESSION_JSON = ("options", "rewards", "agent", "tags")
_STEP_JSON = ("action", "observation", "terms", "changes", "error", "extra")
_STEP_EXTRA = ("log", "info", "drawing", "picture", "seat", "rewards", "tools", "rules", "agent", "replies", "breaches")
_GRADE_JSON = ("terms", "detail")
_FLAGS = ("terminated", "truncated", "imported")
_LARGEST_INTEGER = 2**63 - 1
_write = json_writer(fields_of)

_STEP_COLUMNS = ("session", "step", "reward", "terminated", "truncated", "duration", *_STEP_JSON)
INSERT_STEP = f"INSERT INTO steps ({', '.join(_STEP_COLUMNS)}) VALUES ({', '.join('?' * len(_STEP_COLUMNS))})"


def _encoded(row: Row, json_columns: tuple[str, ...]) -> Row:
    for column, value in row.items():
        if value is not None and column in json_columns:
            row[column] = dumps(value)
        elif isinstance(value, str):
            row[column] = encodable(value)
    return row


def _decoded(stored: sqlite3.Row, json_columns: tuple[str, ...]) -> Row:
    row = {column: value for column, value in zip(stored.keys(), stored, strict=True) if value is not None}
    for column in row.keys() & json_columns:
        row[column] = json.loads(row[column])
    for column in row.keys() & _FLAGS:
        row[column] = bool(row[column])
    return row


def session_row(session: Session) -> Row:
    seed = session.seed if abs(session.seed) <= _LARGEST_INTEGER else str(session.seed)
    row = {**session.to_json(), "seed": seed}
    row["options"]["own_args"] = row.pop("own_args")
    return _encoded(row, _SESSION_JSON)


def summary(steps: Sequence[Step]) -> Row:
    """What filters ask of a session's steps: each term's total, and the tools that were called."""
    tools = [call.tool for step in steps if step.action for call in step.action.calls]
    terms = {
        name: None if total is None or not math.isfinite(total) else total for name, total in term_scores(steps).items()
    }
    return {"terms": dumps(terms), "calls": dumps(Counter(tools)), "path": encodable(PATH_SEPARATOR.join(tools))}


def read_session(row: sqlite3.Row) -> Session:
    fields = _decoded(row, ("rewards", "agent"))
    shared = _shared_fields(fields.pop("options"), fields.pop("tags", "[]"))
    fields["seed"] = int(fields["seed"])
    return replace(Session.from_json(fields), options=shared.options, own_args=shared.own_args, tags=shared.tags)


@functools.lru_cache(maxsize=64)
def _shared_fields(options: str, tags: str) -> Session:
    """The sessions of a run have these in common, and decoding them is much of the time that a list takes."""
    given = json.loads(options)
    fields = {"options": given, "own_args": given.get("own_args"), "tags": json.loads(tags)}
    return Session.from_json({"id": "", "target": "", **fields})


def step_values(session: str, step: Step) -> tuple[Any, ...]:
    """For INSERT_STEP."""
    extra = {name: value for name in _STEP_EXTRA if (value := getattr(step, name)) not in (None, "")} or None
    parts = [extra if name == "extra" else getattr(step, name) for name in _STEP_JSON]
    texts = [None if part is None else _write(part) for part in parts]
    return (session, step.index, step.reward, step.terminated, step.truncated, step.duration, *texts)


def read_step(stored: sqlite3.Row) -> Step:
    row = _decoded(stored, _STEP_JSON)
    return Step.from_json({**row, **row.get("extra", {}), "index": row["step"]})


def grade_row(grade: Grade) -> Row:
    return _encoded(grade.to_json(), _GRADE_JSON)


def read_grade(row: sqlite3.Row) -> Grade:
    return Grade.from_json(_decoded(row, _GRADE_JSON))


def add_blob(connection: sqlite3.Connection, value: Json) -> str:
    text = dumps(value)
    digest = hashlib.sha256(text.encode("ascii")).hexdigest()[:32]
    connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (digest, text))
    return digest
