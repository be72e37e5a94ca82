"""Sessions that one instance played in a row, as `serve` records them."""

import json
from unittest import mock

import pytest

from workbench.drivers.worker_driver import Driver
from workbench.formats.session_file import export_sessions
from workbench.jobs.options import JobOptions
from workbench.play.replay import replay
from workbench.store.sessions import Store
from workbench.tasks.promotion import Promotion, draft_and_try
from workbench.tasks.regrade import regrade

SOURCE = """
import os
from workbench import Environment, check, tool

class Tally(Environment):
    total = 0

    def reset(self, scenario):
        self.n = 0
        return "go"

    @tool
    def add(self, n: int):
        self.n += n
        self.total += n

    @check
    def paid(self):
        return self.total
"""
COUNT = 8


def served(opened, count=COUNT):
    """Newest first."""
    episode, sessions = opened.begin(), []
    for seed in range(1, count + 1):
        episode.keep(opened.store, "serve").play(map(episode.parse, (f"add {seed}", "finish")))
        sessions.insert(0, episode.recording.session)
        episode = episode.reset(None, seed)
    episode.close()
    return sessions


def counting(owner, method):
    return mock.patch.object(owner, method, autospec=True, side_effect=getattr(owner, method))


def results(replays):
    return [(each.session.id, each.verdict, each.reward, each.lines) for each in replays]


@pytest.mark.parametrize(
    ("old", "new", "verdicts"),
    [
        ("", "", {"same"}),
        ("self.n = 0", "self.n = self.total = 0", {"same", "reward_changed"}),
        ("self.n += n", "self.n += n if n != 4 else os._exit(1)", {"same", "error"}),
    ],
)
def test_one_pass_gives_the_verdicts_of_separate_replays(write, open_target, old, new, verdicts):
    path = write("tally.py", SOURCE)
    sessions = served(open_target(str(path)))
    write("tally.py", SOURCE.replace(old, new))
    opened = open_target(str(path))
    with counting(Driver, "reset") as resets:
        together = list(regrade(opened, sessions, JobOptions(1)))
    assert resets.call_count <= COUNT
    assert results(together) == results(replay(opened, opened.store.load(each.id)) for each in sessions)
    assert {each.verdict for each in together} == verdicts


def test_sessions_that_are_left_out_or_deleted_are_played_once(write, open_target):
    opened = open_target(str(write("tally.py", SOURCE)))
    one, other = served(opened), served(opened)
    opened.store.delete(one[1].id)
    chosen = [each for pair in zip(one[::2], other[::2], strict=True) for each in pair]
    with counting(Driver, "reset") as resets:
        replays = list(regrade(opened, chosen, JobOptions(2)))
    assert [(each.session.id, each.verdict) for each in replays] == [(each.id, "same") for each in chosen]
    assert resets.call_count == 2 * COUNT


def test_an_export_reads_each_session_of_a_chain_about_once(write, open_target):
    opened = open_target(str(write("tally.py", SOURCE)))
    ids = [each.id for each in served(opened)]
    with counting(Store, "load_needed") as loads:
        exported = json.loads(export_sessions(opened.store, ids))
    assert [each["session"]["id"] for each in exported["sessions"]] == ids[::-1]
    assert loads.call_count < COUNT


def test_promoting_plays_no_earlier_episode_that_makes_no_difference(write, open_target):
    opened = open_target(str(write("tally.py", SOURCE.replace("self.n = 0", "self.n = self.total = 0"))))
    recording = opened.store.load(served(opened)[0].id)
    with counting(Driver, "reset") as resets:
        _, trial, earlier = draft_and_try(opened, recording, Promotion("last"))
    assert (trial.verdict, earlier) == ("green", [])
    assert resets.call_count < COUNT
