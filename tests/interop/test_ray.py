"""The commands on a real two-node cluster, whose nodes see neither the workspace nor this package."""

import json
import os
import subprocess
import sysconfig
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.desk import edit, record
from tests.interop.interpreters import python_for
from tests.leaky import SCENARIOS, WAYS, write_leaky
from tests.pool import TASK, Trap, crash_on_seven, pay_once, write_tasks
from tests.properties import seeded
from tests.waiting import is_running, until
from workbench.drivers.templates import Templates
from workbench.model.action import FINISH, Action

ROOT = Path(__file__).parents[2]
DEPENDENCIES = sysconfig.get_path("purelib")
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this is what keeps Ray on 127.0.0.1.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@pytest.fixture(scope="module")
def shared():
    """A folder that the nodes do see. Its path is short, since Ray's sockets go in it."""
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def address(shared, tmp_path_factory):
    hidden = [part for folder in (tmp_path_factory.getbasetemp(), ROOT / "workbench") for part in ("--tmpfs", folder)]
    command = [
        "bwrap",
        "--dev-bind",
        "/",
        "/",
        *hidden,
        python_for("ray"),
        ROOT / "tests/interop/projects/ray_cluster.py",
    ]
    folders = dict.fromkeys(("HOME", "TMPDIR", "RAY_TMPDIR"), str(shared))
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": DEPENDENCIES, **folders, **QUIET}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=variables, cwd=shared, **pipes) as cluster:
        address = cluster.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address


@pytest.fixture
def on_ray(address, shared, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_ALLOW_WRITES", str(shared))

    def on_ray(*arguments):
        ours = {"PYTHONPATH": f"{ROOT}{os.pathsep}{DEPENDENCIES}", "WORKBENCH_CACHE": str(tmp_path / "cache")}
        command = [python_for("ray"), "-m", "workbench", *arguments, "--ray", address, "--json"]
        variables = os.environ | ours | {"RAY_TMPDIR": str(shared), "HOME": str(shared), "RAY_AUTH_MODE": "token"}
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=240)
        assert done.stdout.startswith("{"), done.stdout + done.stderr
        until(lambda: not list(shared.glob("workbench-*")), "the nodes to remove their copies")
        return json.loads(done.stdout)

    return on_ray


def test_sessions_and_tasks_are_regraded_on_both_nodes_as_they_are_here(desk, write, open_target, cli, on_ray, shared):
    crash_on_seven(desk)
    write_tasks(write)
    # Each node waits for the other, so neither can take every job.
    meeting = f"""
import os, pathlib, subprocess, time
def meet():
    if node := os.environ.get("RAY_RAYLET_PID"):
        folder, deadline = pathlib.Path({str(shared)!r}), time.time() + 50
        subprocess.run(["touch", folder / f"node-{{node}}"])  # A write of its own would show in the state.
        while len(list(folder.glob("node-*"))) < 2 and time.time() < deadline:
            time.sleep(0.05)
meet()
"""
    edit(desk / "rules.py", "def enough", f"{meeting}def enough")
    opened = open_target("desk")
    sessions = [record(opened, f"pay {amount}", "finish").session for amount in (5, 7, 40, 41)]
    edit(desk / "rules.py", "paid >= owed", "paid > owed")
    there = on_ray("regrade", "desk")
    assert len(list(shared.glob("node-*"))) == 2
    assert [len(opened.store.grades(each.id)) for each in sessions] == [1] * 4
    assert there == cli("regrade", "desk", "--json").json
    assert [each["verdict"] for each in there["sessions"]][:2] == ["same", "reward_changed"]


def test_a_killed_workers_rollout_is_in_the_record_once(desk, open_target, model, on_ray, shared):
    model.policy = pay_once
    trap = Trap(desk, shared)
    killed = trap.kill_when_caught("ray::")
    report = on_ray("run", "desk", "--model", "m", "--base-url", model.url, "--scenario", "*", "--jobs", "2")
    stored = open_target("desk").store.sessions()
    assert (len(killed), len(model.requests)) == (1, 5)
    assert {each.id for each in stored} == {each["session"] for each in report["sessions"]}
    assert sorted((each.scenario, each.reward) for each in stored) == [("kettle", 1), ("lamp", 1)]
    assert not is_running(trap.caught())


def test_mutants_meet_the_same_fates(desk, write, cli, on_ray):
    write("environments/desk/tasks/a.task.yaml", TASK.format(40, "{reward: 1}"))
    there = on_ray("mutate", "desk")
    assert there == cli("mutate", "desk", "--json").json
    assert there["killed"] and there["survived"]


def test_the_audit_of_a_bundled_environment_finds_the_same(cli, on_ray):
    arguments = "audit", "flawed-desk", "--scenario", "damaged-item", "--check", "nothing", "--budget", "200"
    there, here = on_ray(*arguments), cli(*arguments, "--json").json
    assert [each["status"] for each in there["checks"]] == [each["status"] for each in here["checks"]]
    assert [each["summary"] for each in there["findings"]] == [each["summary"] for each in here["findings"]]
    assert cli("sessions", "show", there["findings"][0]["sessions"][0], "--json").json["target"] == "flawed-desk"


def test_a_node_that_lacks_something_is_named_as_the_cause(desk, write, on_ray, tmp_path):
    (tmp_path / "far.txt").touch()
    edit(desk / "rules.py", "def enough", f"open({str(tmp_path / 'far.txt')!r}).close()\ndef enough")
    write("environments/desk/tasks/a.task.yaml", TASK.format(40, "{reward: 1}"))
    error = on_ray("test", "--jobs", "1")["error"]
    assert "desk is not the same on a node" in error
    assert "far.txt" in error


def test_a_node_refuses_a_write_outside_and_the_question_comes_back(desk, on_ray, shared, monkeypatch):
    monkeypatch.delenv("WORKBENCH_ALLOW_WRITES")
    (file := shared / "precious.txt").write_text("kept")
    writing = f"'RAY_RAYLET_PID' in __import__('os').environ and open({str(file)!r}, 'w'); self.paid += amount"
    edit(desk / "environment.py", "self.paid += amount", writing)
    assert str(file) in on_ray("audit", "desk")["error"]
    assert file.read_text() == "kept"


def test_a_generator_and_its_imports_are_sent_to_the_nodes(desk, write, on_ray):
    write("mine/words.py", "LAST = 'finish'")
    write(
        "mine/policy.py",
        "from words import LAST\n\ndef solve(_, row):\n    assert row['id'] != 'lamp'\n    yield LAST\n",
    )
    report = on_ray("run", "desk", "--policy", "mine/policy.py:solve", "--scenario", "*", "--jobs", "2")
    ends = {each["scenario"]: (each["outcome"], each["agent"]["error"]) for each in report["sessions"]}
    failure = "The policy failed at mine/policy.py:4: AssertionError"
    assert ends == {"kettle": ("graded", None), "lamp": ("interrupted", failure)}


def test_an_environment_that_leaks_gives_on_the_nodes_what_plain_instances_give_here(
    write, open_target, on_ray, monkeypatch
):
    monkeypatch.setattr(Templates, "next_fork_point", lambda self: None)
    plain = open_target(write_leaky(write))
    # A node has its own copy of the files outside, so what leaks through those depends on the node.
    ways = sorted(WAYS.keys() - {"outside"})

    def outcome(recording):
        return [(step.observation, step.reward, step.error and step.error.message) for step in recording.steps]

    @seeded(2)
    @given(st.permutations(ways))
    def check(order):
        plans = {name: order[start :: len(SCENARIOS)] for start, name in enumerate(SCENARIOS)}
        policy = f"def play(_, row):\n    for way in {plans!r}[row['id']]:\n        yield 'leak ' + way\n"
        write("leaking.py", policy)
        options = "--policy", "leaking.py:play", "--scenario", "*", "--seeds", "4", "--jobs", "2"
        sessions = on_ray("run", "leaky/environment.py", *options)["sessions"]
        assert len(sessions) == 4 * len(SCENARIOS)
        for there in (plain.store.load(each["session"]) for each in sessions):
            with plain.begin(there.session.scenario, there.session.seed) as here:
                here.play([*(Action.call("leak", {"way": way}) for way in plans[there.session.scenario]), FINISH])
            assert outcome(there) == outcome(here.recording)

    check()
