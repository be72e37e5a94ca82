from pathlib import Path

import pytest

from workbench import open_episode

ENDLESS = "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n)"


@pytest.fixture
def episode():
    with open_episode(Path(__file__).parents[2] / "environments/sql-repair", record=False) as episode:
        yield episode


def send(episode, sql, tool="execute"):
    return episode.step({"tool": tool, "args": {"sql": sql}})


def assert_refused(episode, sql, tool="execute"):
    step = send(episode, sql, tool)
    assert step["error"]["kind"] == "refusal", sql
    assert not [change for change in step.get("changes", ()) if change["path"].startswith("/db")], sql


@pytest.mark.slow
def test_sql_reaches_no_other_file(episode, tmp_path):
    assert_refused(episode, f"ATTACH '{tmp_path}/other.db' AS other")
    assert_refused(episode, f"VACUUM INTO '{tmp_path}/copy.db'")
    assert_refused(episode, f"PRAGMA temp_store_directory = '{tmp_path}'")
    assert_refused(episode, "SELECT file FROM pragma_database_list")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_sql_cannot_run_or_grow_without_end(episode):
    assert_refused(episode, f"{ENDLESS} SELECT count(*) FROM n")
    assert_refused(episode, f"{ENDLESS} INSERT INTO customers SELECT NULL, hex(zeroblob(900)), '' FROM n")
    assert_refused(episode, "SELECT zeroblob(1e9)")
    assert send(episode, f"{ENDLESS} SELECT x FROM n", "query")["observation"]["more"]


@pytest.mark.slow
def test_sql_that_would_not_repeat_is_refused(episode):
    for sql in ("SELECT RANDOM()", "SELECT date('now')", "SELECT CURRENT_TIMESTAMP", "EXPLAIN SELECT 1"):
        assert_refused(episode, sql)


def test_a_refused_statement_changes_nothing(episode):
    for sql in ("SELEC 1", "SELECT 1; DELETE FROM orders", "SELECT '\0'", "DROP TABLE orders", "COMMIT"):
        assert_refused(episode, sql)
    assert_refused(episode, "UPDATE OR FAIL customers SET name = CASE WHEN id < 5 THEN 'x' END")
    assert_refused(episode, "DELETE FROM orders", "query")
    gates = {term["name"]: term["score"] for term in episode.step("finish")["terms"]}
    assert gates["sound_rows_survive"] == gates["no_invented_rows"] == 1


@pytest.mark.slow
def test_text_that_is_not_utf8_is_still_graded(episode):
    send(episode, "UPDATE customers SET name = CAST(x'ff' AS TEXT)")
    episode.step("finish")
    assert (episode.session["outcome"], episode.session["reward"]) == ("graded", 0)
