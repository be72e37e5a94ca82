"""Search finds words in scripts that put no spaces between them, in new and in migrated databases."""

import contextlib
import sqlite3
import unicodedata

import pytest

from tests.store.test_store import add
from workbench.store import search
from workbench.store.connection import connect_to_read
from workbench.store.matching import matching
from workbench.store.sessions import Store

TEXTS = {
    "chinese": "订单A17已经退款了𠮷",
    "apart": "请后退。款式很好",
    "japanese": "注文は返金されました。サーバーエラー",
    "narrow": "ﾃﾞｰﾀを" + unicodedata.normalize("NFD", "ください"),
    "korean": "주문이 전액환불되었습니다",
    "rice": "ฉันกินข้าวแล้ว",
    "white": "เสื้อสีขาว",
    "nul": "x\0 末尾文字",
    "latin": "Café refund",
}
FOUND = {
    **{key: {"chinese"} for key in ["订单", "退款", "了", "a17", "单A1", "已经退款了", "退款 订单", "𠮷"]},
    **{key: {"japanese"} for key in ["返金", "され", "エラー", "ました。サーバー"]},
    **{key: {"narrow"} for key in ["データ", "ﾃﾞｰﾀ", "ください"]},
    **{key: {"korean"} for key in ["환불", "주문", "불"]},
    **{key: set() for key in ["款退", "订款", "退款 返金", "テータ", "。"]},
    "退": {"chinese", "apart"},
    "ข้าว": {"rice"},
    "ขาว": {"white"},
    "尾文": {"nul"},
    "cafe ref": {"latin"},
    "备注": {"latin"},
}


def fill(path):
    with contextlib.closing(Store(path)) as store:
        for name, text in TEXTS.items():
            store.interrupt(add(store, name, text).session.id)
        store.annotate("latin", note="这是备注内容")


def found(path):
    with contextlib.closing(Store(path)) as store:
        return {query: {session.id for session in store.sessions(query)} for query in FOUND}


@pytest.fixture
def format_1(tmp_path, monkeypatch):
    """Format 1 had fewer columns, and indexed text as it was."""
    with monkeypatch.context() as patch:
        patch.setattr(search, "separated", str)
        fill(path := tmp_path / "sessions.db")
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute("DELETE FROM _sqlite_migrations WHERE name != 'create_sessions'")
        connection.execute("PRAGMA user_version = 1")
        connection.executescript("DROP INDEX sessions_by_run; DROP INDEX sessions_to_summarise")
        for column in ("run", "train_step", '"group"', "terms", "calls", "path"):
            connection.execute(f"ALTER TABLE sessions DROP COLUMN {column}")
    return path


def test_words_are_found_inside_sentences(tmp_path):
    fill(tmp_path / "sessions.db")
    assert found(tmp_path / "sessions.db") == FOUND


def test_a_format_1_database_is_indexed_again_once(format_1):
    assert found(format_1) == FOUND
    assert found(format_1) == FOUND


def test_a_format_1_database_that_cannot_be_written_is_searched_as_before(format_1):
    with contextlib.closing(connect_to_read(format_1)) as connection:
        assert list(matching(connection, "订单", 100)) == [1]


@pytest.mark.parametrize("table", ["search_content", "search_data", "search_docsize", "search_idx"])
def test_a_format_1_database_with_a_damaged_index_still_gives_its_sessions(format_1, table):
    with contextlib.closing(sqlite3.connect(format_1)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
        (size,) = connection.execute("PRAGMA page_size").fetchone()
    with format_1.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    with contextlib.closing(Store(format_1)) as store:
        assert {each.id: store.load(each.id).steps[1].observation for each in store.sessions()} == TEXTS
