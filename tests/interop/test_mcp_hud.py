"""Servers of HUD 0.4 and 0.5, against HUD's own runners."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.interop.interpreters import python_for
from workbench.frameworks.registry import NO_TELEMETRY
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError

PROJECT = Path(__file__).parent / "projects" / "mcp" / "hud"


@pytest.fixture(autouse=True)
def project(workspace):
    shutil.copytree(PROJECT, workspace.root, dirs_exist_ok=True)


def own_rewards(recipe, *arguments):
    command = [python_for(recipe), *arguments]
    done = subprocess.run(command, env=os.environ | NO_TELEMETRY, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def play(opened, scenario, amounts, answer):
    with opened.begin(scenario) as episode:
        for tool in ("_hud_submit", "setup", "evaluate"):
            assert episode.send(Action.call(tool, {})).observation.startswith("There is no tool")
        episode.play(Action.call("add", {"amount": amount}) for amount in amounts)
        episode.send(Action(say=answer) if answer else FINISH)
    return episode.recording


def test_a_05_server_earns_what_huds_runner_gives(open_target):
    episodes = [("reach", [1, 2], "enough"), ("quiet", [], None), ("reach", [3], "crash")]
    opened = open_target("mcp:python counter05.py", python=python_for("hud-0.5"))
    assert [scenario.id for scenario in opened.description.scenarios] == ["reach", "quiet"]
    assert [tool.name for tool in opened.description.tools] == ["add"]
    recordings = [play(opened, *each) for each in episodes]
    rewards = [recording.session.reward for recording in recordings]
    assert rewards == own_rewards("hud-0.5", "counter05.py", "own", json.dumps(episodes)) == [0.75, 1.0, None]
    assert [recording.session.outcome for recording in recordings] == ["graded", "graded", "grader_error"]
    assert recordings[0].steps[0].observation == "Count to 3, then say done."
    terms = recordings[0].steps[-1].terms
    assert [(term.name, term.contribution) for term in terms] == [("reward", None), ("reached", 0.75), ("told", 0)]
    assert (terms[0].source.file, terms[0].source.function) == ("counter05.py", "reach")
    assert recordings[2].steps[-1].terms[0].status == "error"


def test_a_05_scenario_takes_arguments_from_rows(open_target, write):
    rows = '[{ id = "five", scenario = "reach", args.goal = 5 }, { id = "typo", scenario = "reach", args.gaol = 5 }]'
    write("environments/count/environment.toml", f'target = "mcp:python ../../counter05.py"\nmcp.scenarios = {rows}')
    with open_target("count", python=python_for("hud-0.5")).begin("five") as episode:
        assert episode.recording.steps[0].observation == "Count to 5, then say done."
        with pytest.raises(InputError, match="Did you mean 'goal'"):
            episode.reset("typo", 0)


def test_a_04_server_earns_what_huds_runner_gives(open_target, write):
    settings = 'target = "mcp:python ../../counter04.py"\nmcp.scenarios = "../../tasks04.json"'
    write("environments/count/environment.toml", settings)
    opened = open_target("count", python=python_for("hud-0.4"))
    assert [tool.name for tool in opened.description.tools] == ["add"]
    half, broken = (play(opened, scenario, [1], "done") for scenario in ("half", "broken"))
    assert [half.session.reward, broken.session.reward] == own_rewards("hud-0.4", "runner04.py") == [0.5, 0.0]
    assert half.steps[0].observation == ["Count to 4.", "The counter is at 1."]
    assert (broken.session.outcome, "division by zero" in broken.steps[-1].error.message) == ("grader_error", True)


@pytest.mark.every_way
def test_a_04_server_without_tasks_offers_its_graders_as_scenarios(open_target):
    opened = open_target("mcp:python counter04.py", python=python_for("hud-0.4"), args={"goal": 8})
    assert play(opened, "share", [2], None).session.reward == 0.25
