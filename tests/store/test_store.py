import asyncio
import contextlib
import json
import sqlite3
import subprocess
import sys
from dataclasses import replace

import pytest

from workbench.formats.session_file import export_sessions, import_sessions
from workbench.model.action import Action, Call
from workbench.model.description import Description, Tool
from workbench.model.diff import Change
from workbench.model.errors import InputError
from workbench.model.session import Grade, Recording, Session
from workbench.model.step import Step, Term
from workbench.store import connection
from workbench.store.commits import Commits
from workbench.store.migrations import migrations
from workbench.store.sessions import Store

HOSTILE = "[/bold] \x1b]0;title\x07 \x00 \ud800 '); DROP TABLE steps; --"


def add_step(store, recording, step):
    store.add_steps([(session := recording.prepare(step), step)])
    recording.publish(session, step)


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store(tmp_path / "sessions" / "sessions.db")) as store:
        yield store


def add(store, name, *observations, **heading):
    recording = Recording(Session(name, "desk", **heading), Description("d", "f"), {"n": 0})
    recording.append(Step())
    store.add(recording)
    for index, observation in enumerate(observations, 1):
        add_step(store, recording, Step(index, Action(say="x"), observation))
    return recording


def test_turns_seats_operations_branches_and_grades_survive_storage_and_export(store, tmp_path):
    recording = add(store, "abc", seed=2**100, parent="p", fork_step=1, agent={"model": "m"})
    turn = Action(HOSTILE, (Call("a", {"x": {"$float": "nan"}}), Call("b", raw="{oops")), seat="white")
    steps = [
        Step(
            1,
            turn,
            [HOSTILE, {"$int": "9" * 30}],
            0.1,
            log=HOSTILE,
            seat="black",
            rewards={"white": 0.1, "black": -1.0},
        ),
        Step(
            2,
            Action(op="clock", args={"advance": "2h"}),
            changes=(Change("replace", "/n", 0, 1.0),),
            tools=(Tool("t"),),
        ),
        Step(3, Action(finish=True), "", 0.2, True, terms=(Term("win", 1.0, 0.2, seat="white", reason=HOSTILE),)),
    ]
    for step in steps:
        add_step(store, recording, step)
    grades = [
        Grade("abc", "judge", reward=0.5, group="g", detail={"reply": HOSTILE}),
        Grade("abc", "judge", outcome="error"),
    ]
    store.add_grades(grades)
    (tmp_path / "out.json").write_text(export_sessions(store, ["ab"]))
    with contextlib.closing(Store(tmp_path / "other.db")) as other:
        assert import_sessions(other, tmp_path / "out.json").added == ("abc",)
        assert import_sessions(other, tmp_path / "out.json").present == ("abc",)
        for library in (store, other):
            loaded = library.load("abc")
            assert loaded.steps == recording.steps
            assert replace(loaded.session, imported=False) == recording.session
            assert (loaded.state_at(3), library.grades("abc")) == ({"n": 1.0}, grades)


def test_a_step_is_committed_before_it_can_be_seen(store):
    recording = add(store, "abc")

    step = Step(1, Action(say="x"), {"ok": 7})
    store.add_steps([(session := recording.prepare(step), step)])
    with contextlib.closing(sqlite3.connect(store.path)) as reader:
        assert reader.execute("SELECT observation ->> 'ok' FROM steps WHERE step = 1").fetchall() == [(7,)]
        assert reader.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    assert (len(recording.steps), recording.session.step_count) == (1, 0)
    recording.publish(session, step)
    assert len(recording.steps) == 2


def test_quick_steps_are_found_after_an_ending_a_kill_or_by_their_own_process(store, monkeypatch):
    monkeypatch.setattr("workbench.store.sessions._INDEX_SECONDS", float("inf"))

    def found(word):
        with contextlib.closing(Store(store.path)) as other:
            return [each.id for each in other.sessions(word)]

    add_step(store, add(store, "ended", "apple"), Step(2, Action(finish=True), terminated=True))
    assert found("apple") == ["ended"]

    add(store, "deleted", "plum")
    store.delete("deleted")
    add(store, "own", "pear")
    assert ([each.id for each in store.sessions("pear")], found("pear")) == (["own"], ["own"])
    assert store.open().execute("SELECT count(*) FROM search WHERE search MATCH 'plum'").fetchone()[0] == 0

    add(store, "killed", "fig", "quince")
    assert found("quince") == []
    store.open().execute("UPDATE sessions SET owner = NULL WHERE id = 'killed'")
    assert found("fig quince") == ["killed"]


async def test_a_deleted_session_fails_alone_among_steps_that_are_committed_together(store):
    recordings, step, commits = [add(store, name) for name in "abc"], Step(1, Action(say="x")), Commits(store)
    store.delete("b")
    added = [commits.add_step(each.prepare(step), step) for each in recordings]
    first, failure, last = await asyncio.gather(*added, return_exceptions=True)
    assert (first, failure.message, last) == (None, "Session b was deleted while it was being played.", None)
    assert [len(store.load(name).steps) for name in "ac"] == [2, 2]


def test_search_needs_every_word_in_any_step_and_pages_newest_first(store):
    add(store, "a", "cracked kettle", {"status": "refunded"})
    add(store, "b", "Café kettle")
    add(store, "c", "lamp", "refunded")
    add(store, "d", "kettle refunded")
    store.annotate("c", "a kettle after all", ["odd-one"])

    def found(query, **options):
        return "".join(session.id for session in store.sessions(query, **options))

    assert [found(query) for query in ("kettle refunded", "cafe", "crack", "odd-one", "none")] == [
        "dca",
        "b",
        "a",
        "c",
        "",
    ]
    assert (found("kettle", limit=2), found("kettle", after="c"), found("", after="b")) == ("dc", "ba", "a")
    assert [found(query) for query in ('"', "kettle AND (", "x.y", HOSTILE)] == [""] * 4
    store.delete("d")
    assert found("kettle refunded") == "ca"


def test_prefixes_must_be_unique(store):
    add(store, "abc")
    add(store, "abd")
    assert store.session("abd").id == "abd"
    for prefix, words in (("ab", "abc, abd"), ("%", "no session"), ("", "no session")):
        with pytest.raises(InputError, match=words):
            store.session(prefix)


def test_deleting_leaves_nothing_of_a_session_and_keeps_its_branches(store):
    add(store, "a", "x")
    add(store, "b", parent="a", fork_step=0)
    add(store, "c", parent="b", fork_step=0)
    add(store, "z")
    assert [session.id for session in store.family("b")] == ["a", "b", "c"]
    store.delete("a")
    assert store.load("b").state_at(0) == {"n": 0}
    for name in "bcz":
        store.delete(name)
    counts = [store.open().execute(f"SELECT count(*) FROM {t}").fetchone()[0] for t in ("steps", "blobs", "search")]
    assert counts == [0, 0, 0]


def test_reading_creates_nothing(store):
    assert (store.sessions(), store.sessions("x"), store.path.parent.exists()) == ([], [], False)


def test_the_version_counts_the_migrations(store):
    from sqlite_utils import Database

    assert len(migrations.pending(Database(memory=True))) == connection.VERSION
    assert store.open().execute("PRAGMA user_version").fetchone()[0] == connection.VERSION


@pytest.mark.parametrize(
    "sql",
    ["PRAGMA user_version = 99", "INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('workbench', 'later')"],
)
def test_a_database_from_a_newer_release_is_refused_untouched(store, sql):
    add(store, "a")
    store.open().execute(sql)
    store.close()
    before = store.path.read_bytes()
    with pytest.raises(InputError, match="newer release"):
        add(store, "b")
    assert store.path.read_bytes() == before


def test_a_file_that_is_no_database_is_left_alone(store):
    store.path.parent.mkdir()
    store.path.write_text("my notes " * 100)
    with pytest.raises(InputError, match="Move the file aside"):
        store.sessions()
    assert store.path.read_text() == "my notes " * 100


@pytest.mark.slow
def test_only_a_session_whose_process_died_becomes_interrupted(store):
    add(store, "mine")
    code = "import sys, pathlib, tests.store.test_store as t; t.add(t.Store(pathlib.Path(sys.argv[1])), 'dead')"
    subprocess.run([sys.executable, "-c", code, store.path], check=True, cwd=__file__.rsplit("/", 3)[0])
    store.close()
    assert {session.id: session.outcome for session in store.sessions()} == {"mine": "running", "dead": "interrupted"}


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda data: data.update(format=2), "newer release"),
        (lambda data: data.pop("kind"), "not an exported session"),
        (lambda data: data["sessions"][1]["steps"].pop(), "session 2: it does not have the reset and 1 actions"),
        (lambda data: data["sessions"][1]["steps"][1].update(reward="1"), "reward: expected float"),
        (
            lambda data: data["sessions"][1]["steps"][1].update(changes=[{"op": "remove", "path": "/no"}]),
            "does not fit",
        ),
        (lambda data: data["sessions"][1]["session"].update(id="../x"), "letters and digits"),
    ],
)
def test_a_damaged_export_adds_nothing(store, tmp_path, damage, words):
    add(store, "a", "x")
    add(store, "b", "x", previous="a")
    data = json.loads(export_sessions(store, ["b"]))
    damage(data)
    (tmp_path / "bad.json").write_text(json.dumps(data))
    other = Store(tmp_path / "other.db")
    with pytest.raises(InputError, match=words):
        import_sessions(other, tmp_path / "bad.json")
    assert other.sessions() == []


def test_many_sessions_are_stored_together_or_not_at_all(store):
    def finished(name, description):
        recording = Recording(Session(name, "desk"), description, {"name": name})
        recording.append(Step(observation=f"about {name}x", reward=1.0, terminated=True))
        return recording

    usual, other = Description("d", "f"), Description("other", "f")
    store.add(finished("a", usual), finished("b", usual), finished("c", other), finished("d", usual))
    assert [(each.description.name, each.state_at(0)["name"]) for each in map(store.load, "abcd")] == [
        *zip(("d", "d", "other", "d"), "abcd", strict=True)
    ]
    assert [session.id for session in store.sessions("cx")] == ["c"]
    with pytest.raises(connection.StoreError):
        store.add(finished("e", usual), finished("a", usual))
    assert not store.has("e")
