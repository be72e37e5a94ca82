"""An exported episode pays what the workbench pays, whatever other episodes have done."""

import contextlib
import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.waiting import until
from workbench.exports import folder, package
from workbench.exports.contents import gather
from workbench.model.action import FINISH, Action
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace

SOURCE = """
import decimal, importlib, os, random, subprocess, tempfile, time
from pathlib import Path
from workbench import Environment, check, tool

NOTES = []

class Labelled(list):
    pass

class Leaky(Environment):
    marks = []

    def reset(self):
        random.seed(1)
        return {"pid": os.getpid(), "folder": os.getcwd(), "hash": hash("text")}

    @tool
    def write(self):
        Path("note").touch()
        Path(tempfile.gettempdir(), "note").touch()
        NOTES.append(1)
        self.marks.append(1)
        os.environ["NOTE"] = "1"
        decimal.DefaultContext.prec = 5
        importlib.import_module("neighbour").NOTES.append(1)
        random.random()

    @tool
    def look(self):
        seen = Labelled([1])
        seen.answer = 5
        return seen

    @tool
    def misbehave(self, how: str):
        if how == "spawn":
            return subprocess.Popen(["sleep", "600"]).pid
        if how == "hang":
            Path("hanging").touch()
            time.sleep(600)
        if os.fork() == 0:
            time.sleep(600)
        os._exit(0)

    @check
    def written(self):
        return sum([
            os.path.exists("note"),
            Path(tempfile.gettempdir(), "note").exists(),
            len(NOTES),
            len(self.marks),
            "NOTE" in os.environ,
            decimal.DefaultContext.prec == 5,
            len(importlib.import_module("neighbour").NOTES),
            random.random() != random.Random(1).random(),
        ])

    @check
    def judged(self):
        try:
            return bool(self.episode.reply) and self.episode.judge("Is it polite?", model="judge")
        except Exception:
            return 0
"""
TASK = "format: 1\nenvironment: leaky\nhash_seed: 7\nsteps: [write, finish]\nexpect: {reward: {min: 8}}\n"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("apart")


@pytest.fixture(scope="module")
def opened(home):
    (source := home / "leaky" / "tasks").mkdir(parents=True)
    (source / "hashed.task.yaml").write_text(TASK)
    (source.parent / "environment.py").write_text(SOURCE)
    (source.parent / "neighbour.py").write_text("NOTES = []\n")
    (source.parent / "environment.toml").write_text('format = 1\ntarget = "environment.py"\n')
    with OpenTarget(Workspace(home), str(source.parent)) as opened:
        yield opened


@pytest.fixture(scope="module")
def episodes(home, opened):
    files = package.package_files(gather(opened), "leaky_env")
    folder.write(folder.Export(files, [], "", ""), home / "site-packages", force=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(home / "site-packages")
        return importlib.import_module("leaky_env.episodes")


@pytest.fixture
def begin(episodes):
    with contextlib.ExitStack() as stack:
        yield lambda *given: stack.enter_context(contextlib.closing(episodes.Episode(*given)))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.slow
def test_nothing_passes_to_a_simultaneous_or_a_later_episode(opened, begin):
    ours = []
    for actions in ([Action.call("write", {}), FINISH], [FINISH], [FINISH]):
        with opened.begin() as episode:
            episode.play(actions)
        ours.append(episode.recording.session.reward)
    busy, beside = begin(), begin()
    busy.call("write", {})
    assert [busy.finish(), beside.finish(), begin().finish()] == ours == [8, 0, 0]
    assert "NOTE" not in os.environ


@pytest.mark.parametrize(("scenario", "hash_seed"), [("default", 0), ("task-hashed", 7)])
def test_the_hash_seed_is_the_workbenchs(opened, begin, scenario, hash_seed):
    with opened.begin(hash_seed=hash_seed) as episode:
        assert begin(scenario).observation["hash"] == episode.recording.steps[0].observation["hash"]


def test_an_agent_is_sent_a_container_without_its_attributes(begin):
    assert begin().call("look", {}).observation == [1]


def test_an_episode_gets_the_variables_of_its_start(begin, monkeypatch):
    assert begin().finish() == 0
    monkeypatch.setenv("NOTE", "1")
    assert begin().finish() == 1


def test_a_judge_that_cannot_be_asked_is_a_failure_even_if_the_check_catches_it(episodes, begin):
    episode = begin()
    for attempt in (lambda: episode.say("Hello."), episode.finish):
        with pytest.raises(episodes.EpisodeFailed, match=r"judged: .* ask a model"):
            attempt()


def test_a_process_that_dies_fails_its_own_episode_alone(episodes, begin):
    dying, other = begin(), begin()
    for attempt in (lambda: dying.call("misbehave", {"how": "exit"}), dying.finish):
        with pytest.raises(episodes.EpisodeFailed, match="process ended"):
            attempt()
    assert other.finish() == 0


def test_closing_ends_a_step_that_hangs_and_leaves_nothing(episodes, begin):
    episode = begin()
    child, place = episode.call("misbehave", {"how": "spawn"}).observation, episode.observation["folder"]
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(episode.call, "misbehave", {"how": "hang"})
        until(lambda: os.path.exists(f"{place}/hanging"))
        episode.close()
    assert isinstance(step.exception(), episodes.EpisodeFailed)
    assert not os.path.exists(place)
    until(lambda: not is_running(child))


def test_nothing_outlives_a_trainer_that_is_killed(home, episodes):
    script = (
        "import os; from leaky_env.episodes import Episode; episode = Episode(); seen = episode.observation\n"
        "print(seen['pid'], seen['folder'], flush=True); os.kill(os.getpid(), 9)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=home / "site-packages", capture_output=True, text=True)
    pid, place = done.stdout.split(maxsplit=1)
    until(lambda: not is_running(pid) and not os.path.exists(place.strip()))
