"""Steps played in a run, or on an event loop, are those that come one at a time."""

import asyncio
import os
import signal
import threading
from dataclasses import replace

import pytest

from tests.drivers import worlds
from workbench.model.action import Action
from workbench.model.action_text import read_script
from workbench.model.cancellation import cancellable
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.play.script import play_script
from workbench.store.commits import Commits
from workbench.targets.workspace import Workspace
from workbench.worker.log import Log, mark_end_of_step

LOUD = """
from workbench import Environment, tool

class Loud(Environment):
    max_steps = None

    def reset(self):
        pass

    @tool
    def shout(self, size: int):
        print("x" * size, end="")
"""


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steps")
    (folder / "world.py").write_text(worlds.SDK)
    with OpenTarget(Workspace(folder), "world.py", Options(timeout=6), base=folder) as opened:
        yield opened


def moves(*numbers):
    return [Action.call("step", {"action": number}) for number in numbers]


def essence(episode):
    return [
        replace(step, duration=0, log=step.log.partition("Fatal Python error")[0]) for step in episode.recording.steps
    ]


@pytest.mark.parametrize("ending", [worlds.WIN, worlds.RAISE, worlds.SEGFAULT])
def test_a_run_of_steps_stops_where_single_steps_do_and_loses_none(opened, ending):
    actions = moves(*[worlds.MOVE] * 30, ending, worlds.MOVE)
    with opened.begin() as single, opened.begin() as rushed:
        single.play(actions)
        assert rushed.rush(actions) == 31
    assert essence(rushed) == essence(single)
    assert [step.log.count("moved") for step in rushed.recording.steps] == [0] + [1] * 31


def test_each_step_of_a_run_has_its_own_log_however_much_is_printed(write, open_target):
    write("loud.py", LOUD)
    sizes = [0, 3, 200_000, 0, 0, 70_000, 1] * 4
    with open_target("loud.py").begin() as single, open_target("loud.py").begin() as rushed:
        single.play(actions := [Action.call("shout", {"size": size}) for size in sizes])
        rushed.rush(actions)
    assert essence(rushed) == essence(single)
    assert [min(len(step.log), 9) for step in rushed.recording.steps[1:]] == [min(size, 9) for size in sizes]


def test_a_mark_that_is_read_in_two_parts_still_ends_its_step():
    reading, writing = os.pipe()
    os.write(writing, b"one")
    mark_end_of_step(writing)
    os.write(writing, b"two")
    log, data = Log(), os.read(reading, 100)
    for byte in data:
        log.add(bytes([byte]))
    assert [log.take(), log.take(), log.take()] == ["one", "two", ""]
    os.close(reading)
    os.close(writing)


def test_a_script_shows_only_stored_steps_and_shows_them_while_a_later_step_hangs(opened):
    lines = read_script("\n".join([f"step {worlds.MOVE}"] * 20 + [f"step {worlds.HANG}", "finish"]), "script")
    shown, stop = [], threading.Event()

    def played(line, step):
        shown.append(line.number)
        assert opened.store.load(episode.recording.session.id).steps[step.index] == step
        if line.number == 20:
            stop.set()

    with opened.begin().keep(opened.store, "run") as episode, cancellable(stop):
        unsent = play_script(episode, lines, "script", played)
    assert (shown, unsent) == (list(range(1, 22)), lines[21:])
    assert episode.recording.steps[-1].error.kind == "cancelled"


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
