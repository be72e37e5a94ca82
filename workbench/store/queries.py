"""Filtering, sorting and grouping the library's sessions."""

from __future__ import annotations

import contextlib
import json
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field

from workbench.model.errors import InputError
from workbench.model.session import DELETED, Session
from workbench.store import rows
from workbench.store.connection import VERSION, StoreError
from workbench.store.filters import as_filter, condition, equal_to, is_filter
from workbench.store.keys import Sql, key_named
from workbench.store.sessions import Store

_SUMMARIES_PER_COMMIT = 500


@dataclass(frozen=True)
class Selection:
    """Which sessions, as the user typed it. The default is all of them."""

    where: str = ""
    search: str = ""
    """Words to find, or a filter that may have words in it."""
    target: str | None = None

    def narrowed(self, where: str) -> Selection:
        return Selection(f"({self.where}) and {where}" if self.where.strip() else where, self.search, self.target)


@dataclass(frozen=True)
class Listed:
    session: Session
    terms: dict[str, float | None]
    sorted_by: object = None


@dataclass(frozen=True)
class Group:
    """Means leave out what has no score: a crashed grader is not a zero."""

    key: object
    count: int
    graded: int
    reward: float | None
    lowest: float | None
    highest: float | None
    where: str
    """The filter that chooses its sessions from the selection."""
    terms: dict[str, float | None] = field(default_factory=dict)


def selected(store: Store, selection: Selection) -> Sql:
    """A condition on the `sessions` table. Its columns `terms`, `calls` and `path` are then up to date."""
    _summarise(store)
    parts = [Sql("origin != ?", (DELETED,))]
    if selection.target is not None:
        parts.append(Sql("target = ?", (selection.target,)))
    if selection.where.strip():
        parts.append(condition(store, selection.where))
    if selection.search.strip():
        parts.append(condition(store, as_filter(selection.search), finds_words=True))
    return Sql.joined(" AND ", parts)


def counted_once(where: Sql) -> Sql:
    """Without the replays of those imported rollouts that are chosen too."""
    return Sql.of(
        "{} AND (origin != 'replay' OR sessions.parent NOT IN (SELECT id FROM sessions WHERE {}))", where, where
    )


def page(store: Store, selection: Selection, sort: str = "", limit: int | None = None, skip: int = 0) -> list[Listed]:
    """Newest first, or by `sort`, which falls if it starts with a minus. Sessions without the key come last."""
    if not (selection.where.strip() or sort or is_filter(selection.search) or '"' in selection.search):
        targets = None if selection.target is None else [selection.target]
        return _with_terms(store, store.sessions(selection.search, limit and skip + limit, targets=targets)[skip:])
    where, value, order = selected(store, selection), Sql("NULL"), "number DESC"
    if sort:
        value = key_named(store, sort.strip().lstrip("+-")).sql
        order = f"sorted_by {'DESC' if sort.strip()[0] == '-' else 'ASC'} NULLS LAST, {order}"
    # Only the numbers are sorted, since a whole row is ten times the size.
    chosen = f"SELECT number, {{}} AS sorted_by FROM sessions WHERE {{}} ORDER BY {order} LIMIT {{}} OFFSET {{}}"
    parts = value, where, Sql("?", (limit or -1,)), Sql("?", (skip,))
    found = run(store, Sql.of(f"SELECT * FROM ({chosen}) CROSS JOIN sessions USING (number) ORDER BY {order}", *parts))
    return [Listed(store.listed(row), _terms(store, row["id"], row["terms"]), row["sorted_by"]) for row in found]


def groups(store: Store, selection: Selection, by: str = "") -> list[Group]:
    """One for each value of the key, in the key's order. With no key, one for all the sessions."""
    where = selected(store, selection)
    key = key_named(store, by) if by else None
    if key is None or key.name not in ("session", "origin", "target"):
        where = counted_once(where)
    value, scored = key.value if key else Sql("NULL"), "iif(outcome = 'graded', reward, NULL)"
    sql = """
        SELECT {}, term.key, avg(term.value) FROM sessions, json_each(terms) AS term
        WHERE {} AND outcome IN ('graded', 'grader_error', 'ungraded') GROUP BY 1, 2"""
    terms: defaultdict[object, dict[str, float | None]] = defaultdict(dict)
    for name, term, mean in run(store, Sql.of(sql, value, where)):
        if mean is not None or term != "reward":  # That one only stands for a crashed grader.
            terms[name][term] = _finite(mean)
    sql = f"""
        SELECT {{}}, count(*), count({scored}), avg({scored}), min({scored}), max({scored})
        FROM sessions WHERE {{}} GROUP BY 1 ORDER BY 1 NULLS LAST"""
    return [
        Group(name, count, graded, _finite(mean), low, high, equal_to(key.name, name) if key else "", terms[name])
        for name, count, graded, mean, low, high in run(store, Sql.of(sql, value, where))
    ]


def run(store: Store, sql: Sql) -> list[sqlite3.Row]:
    return store.query(sql.text, sql.values)


def _finite(mean: float | None) -> float | None:
    """A sum of huge scores can overflow."""
    return mean if mean is not None and mean - mean == 0 else None


def _with_terms(store: Store, sessions: list[Session]) -> list[Listed]:
    stored: dict[str, str | None] = {}
    with contextlib.suppress(StoreError):  # An older database that is read-only lacks the column.
        sql = "SELECT id, terms FROM sessions WHERE id IN (SELECT value FROM json_each(?))"
        stored = {row["id"]: row["terms"] for row in store.query(sql, [json.dumps([each.id for each in sessions])])}
    return [Listed(each, _terms(store, each.id, stored.get(each.id))) for each in sessions]


def _terms(store: Store, session: str, stored: str | None) -> dict[str, float | None]:
    try:
        return dict(json.loads(stored or _summary(store, session)["terms"]))
    except (ValueError, TypeError):
        return {}


def _summary(store: Store, session: str) -> rows.Row:
    sql = """
        SELECT step, action, terms, iif(instr(extra, '"replies"'), extra, NULL) AS extra
        FROM steps WHERE session = ? ORDER BY step"""
    try:
        return rows.summary(list(map(rows.read_step, store.query(sql, [session]))))
    except (InputError, ValueError, TypeError) as error:
        if isinstance(error, StoreError):
            raise
        return {"terms": "{}", "calls": None, "path": None}  # A damaged session must not stop every filter.


def _summarise(store: Store) -> None:
    """Sessions that were played live get their summary here, so that no step pays for it."""
    if any(version < VERSION for (version,) in store.query("PRAGMA user_version")):
        store.open()  # Says why it cannot be migrated.
    sql = "SELECT id FROM sessions INDEXED BY sessions_to_summarise WHERE terms IS NULL AND outcome != 'running'"
    while waiting := store.query(f"{sql} LIMIT {_SUMMARIES_PER_COMMIT}"):
        summaries = [{"id": row["id"], **_summary(store, row["id"])} for row in waiting]
        with store.writing() as connection:
            update = "UPDATE sessions SET terms = :terms, calls = :calls, path = :path WHERE id = :id AND terms IS NULL"
            connection.executemany(update, summaries)
