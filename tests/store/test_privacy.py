"""Who can read the database, and what is left in it of things that were deleted."""

import contextlib
import os
import sqlite3
import stat
import subprocess
import sys

import pytest

from tests.store.test_store import add, add_step
from tests.users import each_user
from workbench.formats.importing import import_paths
from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.session import Grade
from workbench.model.step import ModelReply, Step, StepError, Term
from workbench.store import privacy
from workbench.store.sessions import Store

WORDS = ("qqaction", "wwobservation", "xxlog", "yyreason", "zzgrade", "jjnote", "vverror", "kkreply")


@pytest.fixture
def store(workspace):
    with contextlib.closing(Store(workspace.database)) as store:
        yield store


def left(store):
    """Read by another process, since closing a file here would drop this one's locks on it."""
    data = subprocess.run(["cat", *store.path.parent.glob("sessions.db*")], capture_output=True).stdout
    return [word for word in WORDS if word.encode() in data]


def fill(store, name):
    step = Step(
        1,
        Action(say="qqaction"),
        "wwobservation " * 5000,
        terminated=True,
        terms=(Term("t", 1, reason="yyreason"),),
        error=StepError("refusal", "vverror"),
        log="xxlog",
        replies=(ModelReply("q", "m", "kkreply"),),
    )
    add_step(store, add(store, name), step)
    store.add_grades(Grade(name, grader, detail={"text": "zzgrade"}) for grader in ("label", "environment"))
    store.annotate(name, "jjnote")
    assert left(store) == list(WORDS)


@each_user
def test_only_its_owner_can_read_it_even_if_it_was_made_open(store, user):
    add(store, "a")
    files = list(store.path.parent.glob("sessions.db*"))
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 3
    for file in files:
        file.chmod(0o664)
    subprocess.run(user([sys.executable, "-m", "workbench", "sessions", "list"]), check=True, capture_output=True)
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 3


@pytest.mark.parametrize("own_rules", [None, "*.log"])
def test_git_takes_exported_sessions_and_not_the_database(store, write, own_rules):
    write("sessions/good.session.json", "{}")
    if own_rules:
        write("sessions/.gitignore", own_rules)
        write("sessions/run.log", "")
    add(store, "a")
    subprocess.run(["git", "init", "-q"], check=True)
    listed = subprocess.run(["git", "ls-files", "-o", "--exclude-standard"], capture_output=True, text=True).stdout
    assert listed.split() == ["sessions/.gitignore"] * bool(own_rules) + ["sessions/good.session.json"]


def test_a_deleted_session_leaves_no_trace(store):
    store.open().execute("PRAGMA secure_delete = OFF")  # As in a file that an earlier release wrote.
    add(store, "other")
    fill(store, "a")
    store.delete("a")
    assert (left(store), [each.id for each in store.sessions("other")]) == ([], ["other"])


def test_a_replaced_note_and_a_removed_tag_leave_no_trace(store):
    add(store, "a")
    store.annotate("a", "jjnote", ["xxlog"])
    store.annotate("a", "other")
    assert left(store) == ["xxlog"]
    store.annotate("a", tags=[])
    assert left(store) == []


def test_only_what_another_session_needs_is_kept(store):
    fill(store, "a")
    add(store, "later", previous="a")
    add(store, "branch", parent="a")
    assert (list(store.delete("a")), left(store)) == (["a"], ["qqaction", "kkreply"])
    store.delete("later")
    assert left(store) == ["kkreply"]
    store.delete("branch")
    assert left(store) == []


def test_it_is_said_when_a_reader_prevents_erasing(store):
    fill(store, "a")
    with contextlib.closing(sqlite3.connect(store.path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM sessions").fetchall()
        store.open().execute("PRAGMA busy_timeout = 0")
        with pytest.raises(InputError, match="may still be recovered"):
            store.delete("a")
    assert (store.has("a"), privacy.erase_traces(store.open()), left(store)) == (False, True, [])


def test_naming_a_session_that_is_not_there_creates_nothing(store, workspace):
    for change in (store.delete, store.annotate):
        with pytest.raises(InputError, match="no session"):
            change("a")
    assert os.listdir(workspace.root) == []


@pytest.mark.parametrize("text", ["", "{", '{"other": 1}', '{"sessions": [1]}'])
def test_an_import_that_fails_creates_nothing(store, workspace, write, text):
    with pytest.raises(InputError):
        import_paths(store, [write("bad.jsonl", text)])
    assert os.listdir(workspace.root) == ["bad.jsonl"]
