"""Search takes several short cuts, so it is compared with FTS5's own prefix queries."""

import contextlib
import random

import pytest

from tests.store.test_store import add
from workbench.store import matching
from workbench.store.search import STEP_BITS, separated
from workbench.store.sessions import Store

WORDS = [
    "kettle",
    "Café",
    "CAFÉTERIA",
    "find_order",
    "find—orders",
    "日本語",
    "ΣΟΦΟΣ",
    "x.y",
    *(f"a{n}" for n in range(12)),
]
QUERIES = [*WORDS, "a", "k", "cafe", "find_o", "σοφ", "日本", "本語", "rare", "r", "absent", "kettle_a"]


def plainly(store, query):
    sql = f"SELECT id FROM sessions WHERE number IN (SELECT rowid >> {STEP_BITS} FROM search(?)) ORDER BY number DESC"
    words = map(separated, query.split())
    first, *others = ([row[0] for row in store.open().execute(sql, [f'"{word}"*'])] for word in words)
    return [each for each in first if all(each in other for other in others)]


@pytest.mark.parametrize(
    "limits", [{}, {"_MOST_SKIPPED": 1, "_MOST_MISSES_IN_A_ROW": 3}, {"_MOST_CHARACTERS_READ": 300}]
)
def test_search_finds_what_a_plain_prefix_query_does(tmp_path, monkeypatch, limits):
    for name, value in limits.items():
        monkeypatch.setattr(matching, name, value)
    chance = random.Random(0)
    with contextlib.closing(Store(tmp_path / "sessions.db")) as store:
        with store.writing():
            for number in range(60):
                texts = [" ".join(chance.sample(WORDS, 2)) for _ in range(chance.randrange(4))]
                add(store, f"s{number}z", *texts, *["rare"] * (number % 25 == 3))
        for query in [*QUERIES, *(" ".join(chance.sample(QUERIES, chance.choice((2, 3)))) for _ in range(100))]:
            assert [session.id for session in store.sessions(query)] == plainly(store, query), query
        assert len(store.sessions("rare")) == 3


def test_targets_are_listed_once_each(tmp_path):
    with contextlib.closing(Store(tmp_path / "sessions.db")) as store:
        assert store.targets() == []
        for number, target in enumerate("bab"):
            add(store, f"s{number}")
            store.open().execute("UPDATE sessions SET target = ? WHERE id = ?", (target, f"s{number}"))
        assert store.targets() == ["a", "b"]
