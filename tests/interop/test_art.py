import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.drivers import worlds
from tests.drivers.contract import DriverContract
from tests.interop.interpreters import python_for
from workbench.formats.importing import import_paths
from workbench.formats.rollouts.recovery import recover
from workbench.formats.rollouts.writing import write_art
from workbench.frameworks.registry import NO_TELEMETRY
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play import scratch
from workbench.play.open_target import OpenTarget
from workbench.play.replay import replay
from workbench.targets.workspace import Workspace

PROJECT = Path(__file__).parent / "projects" / "art"

WORLD = f"""
import art, json, random
{worlds.BEHAVIOUR}

SCHEMA = {{"type": "object", "properties": {{"action": {{"type": "integer"}}}}, "required": ["action"]}}
TOOLS = [{{"type": "function", "function": {{"name": "step", "parameters": SCHEMA}}}}]


async def rollout(model):
    total, action = random.randint(0, 10**6), 0
    trajectory = art.Trajectory(messages_and_choices=[{{"role": "user", "content": str(total)}}], tools=TOOLS)
    while action != {worlds.WIN}:
        client = model.openai_client()
        reply = await client.chat.completions.create(model=model.name, messages=trajectory.messages(), tools=TOOLS)
        call = reply.choices[0].message.tool_calls[0]
        try:
            action = json.loads(call.function.arguments)["action"]
        except (ValueError, KeyError):
            action = 0
        behave(action)
        total += action
        trajectory.reward += action if action > 0 else 0
        result = {{"role": "tool", "tool_call_id": call.id, "content": str(total)}}
        trajectory.messages_and_choices += [reply.choices[0], result]
    return trajectory
"""


class TestContract(DriverContract):
    world = worlds.World(WORLD, target="art:world.py:rollout", python=lambda: python_for("art"))

    def test_the_tools_come_with_the_first_call(self, episode):
        assert [tool.name for tool in episode.recording.tools_at(0)] == ["step"]


def open_rollout(folder, function="rollout", **args):
    target = f"art:{PROJECT / 'guessing.py'}:{function}"
    return OpenTarget(Workspace(folder), target, Options(args=args, python=python_for("art")))


@pytest.fixture(scope="module")
def guessing(tmp_path_factory):
    """With seed 0 the secret is 7. Replies are streamed; the contract's are not."""
    with open_rollout(tmp_path_factory.mktemp("art"), highest=9, stream=True) as opened:
        yield opened


def played(opened, *actions):
    with opened.begin() as episode:
        episode.play([Action(say=each) if isinstance(each, str) else each for each in actions])
    return episode.recording


PLAYS = [["7"], ["1", "7"], ["1", "2", "3"], ["seven"]]


@pytest.fixture(scope="module")
def own_run(guessing, tmp_path_factory):
    """Our recordings of the plays, what ART printed, and the folder of its files."""
    folder, ours = tmp_path_factory.mktemp("files"), [played(guessing, *answers) for answers in PLAYS]
    (folder / "export.jsonl").write_text(write_art(ours).text)
    command = [python_for("art"), "-B", "own_runner.py", json.dumps(PLAYS), folder]
    done = subprocess.run(command, cwd=PROJECT, env=os.environ | NO_TELEMETRY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return ours, json.loads(done.stdout.splitlines()[-1]), folder


def test_rewards_equal_those_that_art_gathers(own_run):
    ours, printed, _ = own_run
    assert [each.session.reward for each in ours] == printed["rewards"] == [1.0, 0.5, 0.0, None]


@pytest.mark.parametrize("name", ["logged.jsonl", "dumped.jsonl", "compact.json"])
def test_arts_files_import_with_equal_rewards(own_run, guessing, name):
    _, printed, folder = own_run
    sessions = [guessing.store.session(each) for each in import_paths(guessing.store, [folder / name]).sessions]
    assert sorted(map(repr, (each.reward for each in sessions))) == sorted(map(repr, printed["rewards"]))
    assert [each.outcome for each in sessions if each.reward is None] == ["env_error"]


def test_captured_exchanges_replay_with_the_rollouts_locals(own_run, guessing):
    [found] = recover(guessing, import_paths(guessing.store, [own_run[2] / "captured.json"]).sessions)
    assert (found.result.verdict, found.result.reward) == ("same", 0.5)
    assert guessing.store.load(found.replay).state_at(1)["secret"] == 7


def test_arts_loader_reads_our_export_with_its_turns(own_run):
    [[*trajectories, exception]] = own_run[1]["loaded"]
    assert [(each["reward"], each["trainable"]) for each in trajectories] == [(1.0, 1), (0.5, 2), (0.0, 3)]
    turns = [["user", "Guess my number."], ["assistant", "1"], ["user", "Higher."], ["assistant", "7"]]
    assert (trajectories[1]["messages"], exception) == (turns, "env_error")


def test_locals_are_state_and_metrics_are_info(guessing):
    recording = played(guessing, "1", Action(op="set", args={"path": "/secret", "value": 4}), "4")
    start = recording.state_at(0)
    assert (start["secret"], start["scenario"]["highest"], start["ask()"]["stream"]) == (7, 9, True)
    assert (recording.steps[1].observation, recording.session.reward) == ("Higher.", 0.5)
    assert recording.steps[-1].info == {"metrics": {"attempts": 2}}
    assert replay(guessing, recording).verdict == "same"
    assert played(guessing, *recording.actions).state_at(3) == recording.state_at(3)


def test_finish_is_not_a_reward_of_zero(guessing):
    session = played(guessing, "1", FINISH).session
    assert (session.outcome, session.truncated, session.reward) == ("ungraded", True, None)


def test_the_resumed_rollout_is_traced_and_debugged(guessing):
    recording = played(guessing, "1", "7")
    function = scratch.explain(guessing, recording, 2, "reward").functions[0]
    values = [value for line in function.lines for value in line.values]
    assert {'said = "7"', "7 == 7 → True", "trajectory.reward = 0.5"} <= set(values)

    commands, shown = iter(["p secret, said", "continue"]), []
    scratch.debug(guessing, recording, 2, "reward", lambda output: (shown.append(output), next(commands))[1])
    assert "-> guess = int(said)" in shown[0]
    assert "(7, '7')" in shown[1]


@pytest.mark.every_way
def test_a_trainable_model_with_a_config_works_through_litellm(tmp_path):
    with open_rollout(tmp_path, "captured", model={"greeting": "Name your price."}) as opened:
        recording = played(opened, "0.25")
        assert (recording.steps[0].observation, recording.session.reward) == ("Name your price.", 0.25)
        assert played(opened, "nan").session.outcome == "grader_error"


def test_a_missing_field_is_named(tmp_path):
    with open_rollout(tmp_path) as opened, pytest.raises(InputError, match=r"scenario\.highest: Field required"):
        opened.begin()
