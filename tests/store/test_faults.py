"""A full disk, a read-only folder, a locked or damaged database, and many writers."""

import asyncio
import contextlib
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import subprocess

import pytest

from tests.store.test_store import add, add_step
from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.step import Step
from workbench.store import connection, database
from workbench.store.commits import Commits
from workbench.store.connection import StoreError
from workbench.store.sessions import Store


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store(tmp_path / "sessions" / "sessions.db")) as store:
        yield store


@pytest.fixture
def disk(tmp_path):
    """A real file system of one megabyte."""
    (folder := tmp_path / "small disk?").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(disk):
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(2 << 20))


def outcomes(store, query=""):
    return {session.id: session.outcome for session in store.sessions(query, None)}


def in_children(work, arguments):
    children = [multiprocessing.get_context("fork").Process(target=work, args=(each,)) for each in arguments]
    for child in children:
        child.start()
    for child in children:
        child.join()
    return [child.exitcode for child in children]


def record_and_die(path):
    add(_still_open := Store(path), "dead", "walrus")
    os.kill(os.getpid(), signal.SIGKILL)


def assert_sound(store):
    assert store.open().execute("PRAGMA integrity_check").fetchone()[0] == "ok"
    store.open().execute("INSERT INTO search (search) VALUES ('integrity-check')")


def test_a_disk_that_fills_keeps_every_step_before_and_works_again_with_room(disk):
    (disk / "ballast").write_bytes(bytes(400_000))
    with contextlib.closing(Store(disk / "sessions.db")) as store:
        recording = add(store, "a")
        with pytest.raises(StoreError, match="Free some disk space"):
            for index in range(1, 1000):
                add_step(store, recording, Step(index, Action(say="x"), f"seen {index}"))
        fill(disk)
        store.interrupt("a")
        assert (outcomes(store), store.load("a").steps) == ({"a": "interrupted"}, recording.steps)
        (disk / "ballast").unlink()
        add(store, "b")
        assert outcomes(Store(store.path)) == {"a": "interrupted", "b": "running"}
        assert_sound(store)


@pytest.mark.parametrize("left", ["closed", "a log", "a log and its index"])
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_what_cannot_be_written_can_be_read_and_searched(disk, fault, left):
    path = disk / "sessions.db"
    in_children(record_and_die, [path])
    if left == "closed":
        with contextlib.closing(sqlite3.connect(path)) as last:
            last.execute("PRAGMA user_version")
    elif left == "a log":
        (disk / "sessions.db-shm").unlink()
    fill(disk) if fault == "full" else subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    with contextlib.closing(Store(path)) as store:
        assert outcomes(store) == outcomes(store, "walr") == {"dead": "interrupted"}
        assert store.load("dead").steps[1].observation == "walrus"
        with pytest.raises(StoreError, match="space" if fault == "full" else "writable"):
            add(store, "new")


@pytest.mark.parametrize("room", [0, 20_000, 60_000])
def test_a_creation_that_the_disk_cut_short_is_an_empty_library_and_is_finished_later(disk, room):
    (disk / "filler").write_bytes(bytes((1 << 20) - room))
    with contextlib.closing(Store(disk / "sessions.db")) as store:
        with pytest.raises(StoreError, match="space"):
            add(store, "a")
        assert outcomes(store) == {}
        (disk / "filler").unlink()
        add(store, "a")
        assert_sound(store)


@pytest.mark.slow
def test_a_kill_at_each_statement_of_creation_leaves_a_database_that_works(tmp_path):
    def create(fatal):
        statements, connect = iter(range(1000)), sqlite3.connect

        def watched(*arguments, **options):
            made = connect(*arguments, **options)
            made.set_trace_callback(
                lambda sql: sql.split()[0].upper() not in ("SELECT", "--") and next(statements) == fatal and os._exit(9)
            )
            return made

        sqlite3.connect = watched
        connection.connect(tmp_path / f"{fatal}.db")

    fatal = 0
    while in_children(create, [fatal]) == [9]:
        with contextlib.closing(Store(tmp_path / f"{fatal}.db")) as store:
            add(store, "a", "walrus")
            assert outcomes(store, "walrus") == {"a": "running"}
        fatal += 1
    assert fatal > 15


def test_eight_writers_from_the_first_moment_lose_nothing(store):
    def write(number):
        own = Store(store.path)
        for session in range(3):
            add(own, f"w{number}s{session}", *(f"w{number} step{index}" for index in range(20)))
            own.interrupt(f"w{number}s{session}")
            own.close()

    assert in_children(write, range(8)) == [0] * 8
    assert list(outcomes(store, "step19").values()) == ["interrupted"] * 24
    for session in store.sessions():
        seen = [step.observation for step in store.load(session.id).steps[1:]]
        assert seen == [f"{session.id[:2]} step{index}" for index in range(20)]
    assert_sound(store)


@contextlib.contextmanager
def locked(store):
    with contextlib.closing(sqlite3.connect(store.path, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield other


def test_a_locked_database_is_read_and_a_write_says_who_is_in_the_way(store, monkeypatch):
    monkeypatch.setattr(database, "BUSY_SECONDS", 0.01)
    in_children(record_and_die, [store.path])
    with locked(store), contextlib.closing(Store(store.path)) as ours:
        assert outcomes(ours, "walrus") == {"dead": "interrupted"}
        with pytest.raises(StoreError, match="Another program"):
            add(ours, "a")
        ours.interrupt("dead")
    add(store, "a")
    assert outcomes(store) == {"a": "running", "dead": "interrupted"}


async def test_a_server_waits_for_a_lock_without_stopping_its_loop(store):
    recording, step = add(store, "a"), Step(1, Action(say="x"), "late")
    with locked(store):
        committed = Commits(store).add_step(recording.prepare(step), step)
        await asyncio.sleep(0.05)
        assert not committed.done()
    await committed
    assert store.load("a").steps[1] == step


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE steps SET observation = '{\"cut off' WHERE session = 'bad' AND step = 1",
        "UPDATE steps SET action = '[1]' WHERE session = 'bad' AND step = 1",
        "UPDATE steps SET extra = '7' WHERE session = 'bad'",
        "UPDATE steps SET observation = CAST(x'ff' AS TEXT) WHERE session = 'bad'",
        """UPDATE steps SET changes = '[{"op": "remove", "path": "/no"}]' WHERE session = 'bad'""",
        "DELETE FROM steps WHERE session = 'bad' AND step = 1",
        "UPDATE sessions SET tags = '[', owner = 'x' WHERE id = 'bad'",
        "UPDATE sessions SET seed = 'x' WHERE id = 'bad'",
        "UPDATE sessions SET first_state = 'gone' WHERE id = 'bad'",
    ],
)
def test_a_damaged_cell_spoils_only_its_session_which_can_be_deleted(store, sql):
    add(store, "good", "walrus"), add(store, "bad", "walrus", "two")
    with locked(store) as other:
        other.execute(sql)
        other.commit()
    with pytest.raises(StoreError, match="sessions export"):
        store.load("bad")
    assert outcomes(store).keys() == outcomes(store, "walrus").keys() == {"good", "bad"}
    assert store.load("good").steps[1].observation == "walrus"
    store.delete(store.id_of("ba"))
    assert list(outcomes(store)) == ["good"]


@pytest.mark.slow
def test_any_damage_to_the_file_gives_a_result_or_advice(store, tmp_path):
    for number in range(6):
        add(store, f"s{number}", *["walrus " * 30] * 5)
    store.close()
    whole, chance, refusals = store.path.read_bytes(), random.Random(0), 0
    for trial in range(100):
        start, size = chance.randrange(len(whole) // 4096) * 4096 + chance.choice([0, 3900]), chance.choice([4, 150])
        (folder := tmp_path / "copy").mkdir()
        cut_short = whole[: start + 100]
        spoilt = whole[:start] + chance.randbytes(size) + whole[start + size :]
        (folder / "sessions.db").write_bytes(spoilt if trial % 10 else cut_short)
        with contextlib.closing(Store(folder / "sessions.db")) as damaged:
            for use in (
                damaged.targets,
                lambda: damaged.sessions("walr"),
                lambda: [damaged.load(each.id).state_at(5) for each in damaged.sessions()],
                lambda: add(damaged, "new", "x"),
            ):
                try:
                    use()
                except InputError as error:
                    refusals += 1
                    assert error.hint and "writable" not in error.hint
        shutil.rmtree(folder)
    assert refusals > 30
