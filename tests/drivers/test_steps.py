"""Steps played in a run, or on an event loop, are those that come one at a time."""

import asyncio
import os
import signal
import threading
from dataclasses import replace

import pytest

from tests.drivers import worlds
from workbench.model.action import Action
from workbench.model.cancellation import cancellable
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.store.commits import Commits
from workbench.targets.workspace import Workspace


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    (folder / "world.py").write_text(worlds.SDK)
    with OpenTarget(Workspace(folder), "world.py", Options(timeout=6), base=folder) as opened:
        yield opened


def moves(*numbers):
    return [Action.call("step", {"action": number}) for number in numbers]


def essence(episode):
    return [replace(step, duration=0, log="") for step in episode.recording.steps]


@pytest.mark.parametrize("ending", [worlds.WIN, worlds.RAISE, worlds.SEGFAULT])
def test_a_run_of_steps_stops_where_single_steps_do_and_loses_none(opened, ending):
    actions = moves(*[worlds.MOVE] * 30, ending, worlds.MOVE)
    with opened.begin() as single, opened.begin() as rushed:
        single.play(actions)
        assert rushed.rush(actions) == 31
    assert essence(rushed) == essence(single)
    assert rushed.recording.steps[-1].log.count("moved") == 31


def test_a_run_of_steps_stops_when_the_tools_change(tmp_path):
    with OpenTarget(Workspace(tmp_path), "support-desk") as opened, opened.begin() as episode:
        actions = list(map(episode.parse, ["read_policy damaged", ":role trainee", "read_policy damaged"]))
        assert (episode.rush(actions), episode.rush(actions[2:])) == (2, 1)


def test_a_cancelled_run_of_steps_stops_and_the_environment_is_still_closed(write, open_target):
    closed = write("closed", "")
    write(
        "slow.py", f"{worlds.SDK}\n    max_steps = None\n    def close(self): open({str(closed)!r}, 'w').write('yes')"
    )
    stop = threading.Event()
    with open_target("slow.py").begin() as episode, cancellable(stop):
        played = [stop.set() for _ in episode.driver.steps(moves(*[worlds.MOVE] * 20_000))]
    assert (len(played) < 20_000, closed.read_text()) == (True, "yes")


async def on_loop(episode, commits, *numbers):
    return [await episode.send_on_loop(action, asyncio.to_thread, commits) for action in moves(*numbers)]


@pytest.mark.slow
async def test_on_a_loop_a_hang_a_crash_and_a_deleted_session_touch_only_their_own_episode(opened):
    commits = Commits(opened.store)
    sound, hanging, crashing, deleted = episodes = [opened.begin().keep(opened.store, "serve") for _ in range(4)]
    opened.store.delete(deleted.recording.session.id)
    results = await asyncio.gather(
        on_loop(sound, commits, *[worlds.MOVE] * 20, worlds.WIN),
        on_loop(hanging, commits, worlds.HANG),
        on_loop(crashing, commits, worlds.MOVE, worlds.EXIT),
        on_loop(deleted, commits, worlds.MOVE),
        return_exceptions=True,
    )
    stored = [opened.store.load(each.recording.session.id) for each in episodes[:3]]
    assert [each.session.outcome for each in stored] == ["graded", "timeout", "env_error"]
    assert [each.steps[1:] for each in stored] == results[:3]
    assert isinstance(results[3], InputError) and len(deleted.recording.steps) == 1
    for episode in episodes:
        await asyncio.to_thread(episode.close)


async def test_one_bad_step_does_not_fail_those_committed_with_it(opened):
    commits = Commits(opened.store)
    with opened.begin().keep(opened.store, "serve") as kept, opened.begin() as unknown:
        steps = [(each.recording.session, replace(each.recording.steps[0], index=1)) for each in (unknown, kept)]
        failed, committed = await asyncio.gather(*(commits.add_step(*each) for each in steps), return_exceptions=True)
    assert isinstance(failed, InputError) and committed is None
    assert len(opened.store.load(kept.recording.session.id).steps) == 2


async def test_on_a_loop_a_killed_worker_ends_the_step_and_the_next_episode_gets_another(opened):
    commits = Commits(opened.store)
    with opened.begin().keep(opened.store, "serve") as episode:
        worker = int(episode.driver.evaluate("__import__('os').getppid()").value)
        asyncio.get_running_loop().call_later(0.1, os.kill, worker, signal.SIGKILL)
        (step,) = await on_loop(episode, commits, worlds.HANG)
    assert (step.error.kind, "SIGKILL" in step.error.message) == ("crash", True)
    with opened.begin().keep(opened.store, "serve") as episode:
        assert (await on_loop(episode, commits, worlds.WIN))[0].reward == worlds.WIN
