"""What was earned on each scenario, added up by the database so that no session has to be read."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Sequence
from operator import itemgetter

from workbench.model.session import DELETED, Session
from workbench.store.sessions import Store

_FACTS = ("name", "model", "policy", "code", "assisted", "stop", "task", "set_up")
_AGENT_FACTS = ", ".join(f"'$.{name}'" for name in _FACTS)
# The limit keeps SQLite from merging the two queries, after which it would parse each agent twice.
_RESULTS = f"""
    SELECT kind, read, scenario, seed, min(number) AS first, max(number) AS last,
        count(*), count(reward), total(reward), min(reward), max(reward), group_concat(id || ' ' || quote(reward), ' ')
    FROM (
        SELECT number, id, scenario, seed, reward,
            printf(
                '%s %s %s %s %s %s %s', target, options, fingerprint, origin, imported, outcome,
                CASE WHEN json_valid(agent) THEN json_extract(agent, {_AGENT_FACTS}) END
            ) AS kind,
            CASE WHEN json_valid(agent) THEN json_extract(agent, '$.read') END AS read
        FROM sessions
        WHERE target IN (SELECT value FROM json_each(?)) AND origin != '{DELETED}' AND outcome != 'running' LIMIT -1
    ) GROUP BY scenario, seed, kind, read"""


def results(store: Store, targets: Sequence[str]) -> list[sqlite3.Row]:
    """A row for each group of ended sessions that are alike, in the order of play.

    Sessions of one `kind` have the same code, options, agent and outcome, so any of them can stand for the rest.
    The last column has each session's id and return.
    """
    return sorted(store.query(_RESULTS, [json.dumps(targets)]), key=itemgetter("first"))


def heading(store: Store, number: int) -> Session:
    """Of a group's `first` or `last` session."""
    return store.listed(store.query("SELECT * FROM sessions WHERE number = ?", [number])[0])
