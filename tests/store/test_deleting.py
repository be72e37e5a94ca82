"""Deleting a session does not change another."""

import contextlib
from dataclasses import replace

import pytest

from tests.store.test_store import add, add_step
from workbench.formats.session_file import export_sessions, import_sessions
from workbench.jobs.options import JobOptions
from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.session import Grade
from workbench.model.step import ModelReply, Step
from workbench.play.replay import replay
from workbench.play.replies import stored_replies
from workbench.store.sessions import Store
from workbench.tasks.regrade import regrade

LEAKY = """
    from workbench import Environment, check, tool

    class Leaky(Environment):
        total = 0

        @tool
        def add(self):
            self.total += 1

        @check
        def count(self):
            return self.total
"""


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Store(tmp_path / "other.db")) as store:
        yield store


@pytest.fixture
def chain(write, open_target):
    """The open target, and three episodes of one instance that earn 1, 2 and 3."""
    write("environments/leaky/environment.py", LEAKY)
    opened, recordings = open_target("leaky"), []
    episode = opened.begin()
    for _ in range(3):
        episode.keep(opened.store, "play").play(map(episode.parse, ["add", "finish"]))
        recordings.append(episode.recording)
        episode = episode.reset(None, 0)
    episode.close()
    return opened, *recordings


def rows(store):
    return [
        store.open().execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in ("sessions", "steps", "blobs")
    ]


def test_later_episodes_replay_and_export_as_before(chain, store, tmp_path):
    opened, *recordings = chain
    first, second, third = (each.session.id for each in recordings)
    opened.store.add_grades([Grade(first, "label", reward=1)])
    (saved := tmp_path / "first.json").write_text(export_sessions(opened.store, [first]))
    assert opened.store.delete(first, second) == {first: third, second: third}
    assert (
        [each.id for each in opened.store.sessions()] == [each.id for each in opened.store.sessions("add")] == [third]
    )
    assert opened.store.grades_by("label") == []
    with pytest.raises(InputError, match="no session"):
        opened.store.load(first)
    result = replay(opened, recordings[2])
    assert (result.verdict, result.reward) == ("same", 3)

    (path := tmp_path / "third.json").write_text(export_sessions(opened.store, [third]))
    import_sessions(store, path)
    assert ([each.id for each in store.sessions()], len(store.earlier(store.session(third)))) == ([third], 2)
    assert (store.delete(third), rows(store)) == ({}, [0, 0, 0])

    assert import_sessions(opened.store, saved).added == (first,)
    assert (opened.store.has(first), replay(opened, recordings[2]).verdict) == (True, "same")


def test_a_replay_that_lacks_an_earlier_episode_cannot_tell(chain):
    opened, first, second, third = chain
    opened.store.open().execute("DELETE FROM sessions WHERE id = ?", [first.session.id])
    for result in regrade(opened, [second.session, third.session], JobOptions(1)):
        assert (result.verdict, "was deleted" in result.lines[0]) == ("skipped", True)
    assert opened.store.grades_by("environment") == []
    first.session = replace(first.session, previous="gone")
    assert replay(opened, first).verdict == "same"


def test_branches_keep_their_parents_replies_and_each_other(store):
    reply = ModelReply("question", "judge", "yes")
    add_step(store, add(store, "judged"), Step(1, Action(finish=True), terminated=True, replies=(reply,)))
    add(store, "plain")
    branch = add(store, "a", parent="judged")
    for name, parent in (("b", "judged"), ("c", "plain"), ("d", "plain")):
        add(store, name, parent=parent)
    assert list(store.delete("judged", "plain")) == ["judged"]
    assert stored_replies(store, branch) == (reply,)
    assert [[each.id for each in store.family(name)] for name in "ac"] == [["a", "b"], ["c", "d"]]
