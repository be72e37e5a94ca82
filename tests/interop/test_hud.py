import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from workbench.frameworks.registry import NO_TELEMETRY
from workbench.model.action import FINISH, Action, Call
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play import scratch
from workbench.play.open_target import OpenTarget
from workbench.play.replay import replay
from workbench.targets.workspace import Workspace

PROJECT = Path(__file__).parent / "projects" / "hud"

WORLD = f"""
import asyncio, random, socket
from fastmcp import FastMCP
from hud import Environment
from hud.capabilities import Capability
{worlds.BEHAVIOUR}

env, server, total = Environment("world"), FastMCP("world"), 0
env.workspace("/nowhere")
env.add_capability(Capability.cdp(url="ws://127.0.0.1:9"))


@server.tool
def step(action: int) -> int:
    global total
    behave(action)
    total += action
    return total


@env.initialize
async def serve():
    global port, task
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    task = asyncio.create_task(server.run_http_async(host="127.0.0.1", port=port))
    while socket.socket().connect_ex(("127.0.0.1", port)):
        await asyncio.sleep(0.01)
    env.add_capability(Capability.mcp(url=f"http://127.0.0.1:{{port}}/mcp"))


@env.template()
async def play():
    global total
    start = total = random.randint(0, 10**6)
    yield str(total)
    yield total - start if total - start > 0 else 0
"""


class HudWorld(worlds.World):
    def winning(self):
        return [*super().winning(), Action(say="done")]


class TestContract(DriverContract):
    world = HudWorld(WORLD, python=lambda: python_for("hud"), total_path="/@globals/world/total")

    @pytest.mark.parametrize(
        ("number", "words", "comment"),
        [(worlds.RAISE, "boom", "the raising line"), (worlds.READ_STDIN, "EOF", "the reading line")],
    )
    def test_an_exception_points_at_the_users_line(self, episode, number, words, comment):
        """HUD's agent is shown a tool's exception, and plays on."""
        step = episode.send(self.world.act(number))
        assert (step.error.kind, step.ended, step.error.source.line) == ("refusal", False, self.world.line_of(comment))
        assert words in step.observation

    def test_a_tool_that_exits_is_a_crash(self, episode):
        self.check_crash(episode.send(self.world.act(worlds.SYS_EXIT)), "SystemExit", "the exiting line")

    def test_what_cannot_be_played_is_named(self, opened):
        notes = " ".join(opened.description.notes)
        assert "Not started" in notes
        assert "ssh" in notes
        assert "cdp" in notes

    def test_ports_and_servers_are_not_state(self, episode):
        assert episode.recording.state_at(0)["@globals"]["world"].keys() == {"$type", "total"}


def add(beans):
    return Action.call("add", {"beans": beans})


def open_jar(folder, **options):
    shutil.copytree(PROJECT, folder / "jar")
    return OpenTarget(Workspace(folder), "./jar", Options(python=python_for("hud"), **options), base=folder)


@pytest.fixture(scope="module")
def jar(tmp_path_factory):
    with open_jar(tmp_path_factory.mktemp("hud")) as opened:
        yield opened


def played(opened, scenario, *actions):
    with opened.begin(scenario) as episode:
        episode.play(actions)
    return episode.recording


def test_rewards_equal_those_of_huds_own_rollout(jar):
    plays = [
        ["three", [1, 2], "3"],
        ["three", [5, -1], "5"],
        ["three", [3], "three"],
        ["three", [3], None],
        ["audited", [3], "3"],
        ["forgetful", [], "hello"],
    ]
    ours = [
        played(jar, slug, *map(add, beans), FINISH if answer is None else Action(say=answer)).session
        for slug, beans, answer in plays
    ]
    command = [python_for("hud"), "-B", "own_runner.py", json.dumps(plays)]
    done = subprocess.run(command, cwd=PROJECT, env=os.environ | NO_TELEMETRY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    rewards, erred = zip(*json.loads(done.stdout.splitlines()[-1]), strict=True)
    assert [each.reward for each in ours] == list(rewards) == pytest.approx([0.8, 0.2, 0, 0, 0.4, 0])
    assert erred == (False, False, True, True, False, False)
    assert [each.outcome == "grader_error" for each in ours] == [*erred[:-1], True]


def test_rows_come_before_bare_templates(jar):
    assert [each.id for each in jar.description.scenarios][:4] == ["three", "audited", "many", "fill"]
    assert [each.id for each in jar.scenarios("target=99")] == ["many"]
    assert "99 beans" in played(jar, "many").steps[0].observation
    with pytest.raises(InputError, match="--arg highest="):
        jar.begin("guess")


def test_subscores_are_terms(jar):
    terms = played(jar, "three", add(3), Action(say="4")).steps[-1].terms
    assert [(term.name, term.score, term.weight) for term in terms] == [("filled", 0.75, 0.8), ("honest", 0.0, 0.2)]
    assert {(term.source.file, term.source.function) for term in terms} == {("env.py", "fill")}


def test_a_grader_that_raises_has_its_traceback_beside_huds_zero(jar):
    step = played(jar, "three", Action(say="three")).steps[-1]
    assert (step.reward, step.terms[0].status, step.terms[0].error.source.function) == (0.0, "error", "fill")
    assert "int(answer)" in step.terms[0].error.traceback


def test_a_turn_has_a_result_for_each_call(jar):
    step = played(jar, "three", Action(say="Adding.", calls=(Call("add", {"beans": 1}), Call("nope")))).steps[-1]
    assert (step.observation, step.error.kind, step.ended) == (["1", "unknown tool: 'nope'"], "invalid", False)


def test_locals_are_state_and_can_be_edited(jar):
    edits = [Action(op="set", args={"path": path, "value": 5}) for path in ("/target", "/answer")]
    recording = played(jar, "three", *edits, Action(op="unset", args={"path": "/target"}), add(5), Action(say="5"))
    assert [step.error and step.error.kind for step in recording.steps[1:4]] == [None, "invalid", "invalid"]
    assert recording.session.reward == pytest.approx(0.8)
    assert (recording.state_at(0)["target"], recording.state_at(5)["honest"]) == (3, True)
    assert replay(jar, recording).verdict == "same"


def test_the_resumed_template_is_traced_and_debugged(jar):
    recording = played(jar, "three", add(2), Action(say="2"))
    [function] = scratch.explain(jar, recording, 2, "filled").functions
    values = [value for line in function.lines for value in line.values]
    assert {'answer = "2"', "2 == 3 → False", "2 == 2 → True"} <= set(values)
    assert (function.raised, function.returned[:16]) == (None, "EvaluationResult")

    commands, shown = iter(["next", "p filled, answer", "continue"]), []
    scratch.debug(jar, recording, 2, "filled", lambda output: (shown.append(output), next(commands))[1])
    assert "-> filled = " in shown[0]
    assert "(0.0, '2')" in shown[2]


def test_an_edit_is_rescored_and_arguments_reach_the_template(tmp_path):
    with open_jar(tmp_path, args={"target": 7}) as opened:
        recording = played(opened, "three", add(7), Action(say="7"))
        source = tmp_path / "jar" / "env.py"
        source.write_text("\n\n" + source.read_text().replace("filled = 0.75", "filled = 1.0"))
        opened.reload()
        result = replay(opened, recording)
        assert (result.verdict, result.reward) == ("reward_changed", 1.0)
        shown = []
        scratch.debug(opened, recording, 2, "filled", shown.append)
        assert "-> filled = 1.0" in shown[0]

        # A tool can read its HTTP request, and two instances on one fixed port keep their own jars.
        text = source.read_text().replace("    if beans < 0:", "    get_http_request()\n    if beans < 0:")
        source.write_text(f"from fastmcp.server.dependencies import get_http_request\n{text}")
        opened.reload()
        with opened.begin() as first, opened.begin() as second:
            assert [episode.send(add(1)).observation for episode in (first, second, first)] == ["1", "1", "2"]
