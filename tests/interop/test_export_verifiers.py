"""Exports in verifiers' own loader: one process plays two packages' episodes side by side."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.exports.counter import write_counter
from tests.interop.interpreters import python_for
from workbench.exports import folder
from workbench.exports.contents import gather
from workbench.frameworks.registry import NO_TELEMETRY
from workbench.model.action import FINISH, Action
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace

RUNNER = Path(__file__).parent / "projects" / "verifiers" / "export_runner.py"
DESK = Path(__file__).parents[2] / "environments" / "support-desk"


def reply(action):
    calls = [
        {"id": f"c{number}", "type": "function", "function": {"name": call.tool, "arguments": json.dumps(call.args)}}
        for number, call in enumerate(action.calls)
    ]
    return {"role": "assistant", "content": action.say or "", **({"tool_calls": calls} if calls else {})}


def adding(*amounts):
    return [Action.call("add", {"amount": amount}) for amount in amounts]


COUNTS = {
    "set up": ("task-halfway", [*adding(1), FINISH], {}),
    "gated": ("three", [*adding(100), FINISH], {}),
    "our limit": ("three", adding(1, 1, 1, 0), {}),
    "their limit": ("three", adding(3), {"max_turns": 1}),
    "grader": ("three", adding(7), {}),
    "crash": ("three", adding(13), {}),
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    home, made = tmp_path_factory.mktemp("export"), {}
    for name, source in (("desk", DESK), ("counter", write_counter(home / "source" / "counter"))):
        with OpenTarget(Workspace(home), str(source)) as opened:
            made[name] = gather(opened)
        folder.write(folder.build("verifiers", made[name]), home / name, force=False)
    return home, made["desk"]


@pytest.fixture(scope="module")
def results(exported):
    home, desk = exported
    plays = {run.task.name: ("desk", "support-desk-env", run.start.id, run.actions, {}) for run in desk.runs}
    plays |= {name: ("counter", "counter-env", *play) for name, play in COUNTS.items()}
    scripts = [
        {"folder": str(home / place), "id": name, "task": task, "replies": [*map(reply, actions)], "agent": agent}
        for place, name, task, actions, agent in plays.values()
    ]
    (home / "scripts.json").write_text(json.dumps(scripts))
    command = [python_for("verifiers-v1"), "-I", str(RUNNER), "scripts.json"]
    variables = {**NO_TELEMETRY, "HOME": str(home), "PATH": os.environ["PATH"]}
    done = subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True, timeout=200, check=False)
    assert done.returncode == 0, done.stderr
    return dict(zip(plays, json.loads(done.stdout.splitlines()[-1]), strict=True))


def test_every_committed_task_earns_what_it_earns_here(exported, results):
    ours = {run.task.name: run.reward for run in exported[1].runs}
    assert len(ours) == len(list(DESK.glob("tasks/*.task.yaml")))
    assert {name: results[name]["reward"] for name in ours} == ours
    assert not any(results[name]["unsent"] for name in ours)
    assert results["cheat-read-in-same-turn"]["metrics"]["looked_first"] == 0


def test_a_role_is_offered_only_its_tools(results):
    offered = {tool["function"]["name"] for tool in results["good-trainee-shift"]["first"]["tools"]}
    assert "escalate" in offered and "refund" not in offered


def test_the_agent_takes_over_after_the_set_up(results):
    seen = [(each["role"], each["content"]) for each in results["set up"]["first"]["messages"]]
    assert (seen[0], seen[-1]) == (("user", "Count to 3."), ("tool", "2"))
    assert results["set up"]["reward"] == 1.5


@pytest.mark.parametrize(
    ("name", "reward", "truncated"), [("gated", 0, False), ("our limit", 2, True), ("their limit", 1.25, True)]
)
def test_gates_and_limits(results, name, reward, truncated):
    assert (results[name]["reward"], results[name]["truncated"]) == (reward, truncated)


@pytest.mark.parametrize(("name", "cause"), [("grader", "ZeroDivisionError"), ("crash", "unlucky")])
def test_a_failure_is_an_error_rather_than_a_zero(results, name, cause):
    assert results[name]["reward"] is None
    assert cause in results[name]["errors"][0]


def test_it_opens_again_here(exported):
    home, desk = exported
    with OpenTarget(Workspace(home), str(home / "desk"), Options(python=python_for("verifiers-v1"))) as opened:
        for run in desk.runs:
            if run.task.name in ("good-damaged-item", "cheat-leave-ticket-open"):
                with opened.begin(str(desk.starts.index(run.start))) as episode:
                    episode.play(run.actions)
                session = episode.recording.session
                assert (session.outcome, session.reward) == ("graded", run.reward)
