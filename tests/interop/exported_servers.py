"""What the tests of the HUD, OpenEnv and AgentEnv exports share."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.interop.interpreters import python_for
from workbench.exports import folder
from workbench.exports.contents import Contents, gather
from workbench.frameworks.registry import NO_TELEMETRY
from workbench.model.action import Action
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace

SCRIPTS = Path(__file__).parent / "projects" / "exported"
DESK = Path(__file__).parents[2] / "environments" / "support-desk"
SECRET = "the-combination"
GOOD_RUN = [
    Action.call("find_order", {"order": "A17"}),
    Action.call("read_policy", {"topic": "damaged"}),
    Action.call("refund", {"order": "A17", "amount": 40}),
    Action.call("close_ticket", {}),
]


@dataclass
class Exported:
    out: Path
    contents: Contents
    losses: list

    @property
    def plays(self):
        return [
            {"scenario": run.start.id, "turns": [each.to_json() for each in run.actions]} for run in self.contents.runs
        ]

    @property
    def rewards(self):
        return {run.start.id: run.reward for run in self.contents.runs}

    @property
    def listed(self):
        return {f"task-{task}" for loss in self.losses for task in loss.tasks}


def export_both(root, framework):
    """support-desk, and a small environment with the awkward cases."""
    for source in (DESK, SCRIPTS / "tally"):
        shutil.copytree(source, root / source.name)
        with OpenTarget(Workspace(root), f"./{source.name}", Options(), base=root) as opened:
            contents = gather(opened)
        made, out = folder.build(framework, contents), root / "out" / source.name
        folder.write(made, out, force=False)
        yield Exported(out, contents, made.losses)


def tally_plays():
    def add(amount):
        return {"tool": "add", "args": {"amount": amount}}

    return {
        "answer": {"scenario": "a/b", "turns": [add(1)], "answer": "done"},
        "negative": {"scenario": "A b", "turns": [add(-3), {"finish": True}]},
        "after the end": {"scenario": "a/b", "turns": [add(1), {"finish": True}, add(1)], "answer": "done"},
        "own say": {
            "scenario": "a/b",
            "turns": [{"tool": "say", "args": {}}, {"tool": "workbench_say", "args": {"text": "done"}}],
        },
        "bad argument": {"scenario": "a/b", "turns": [add("many"), {"finish": True}]},
        "tool crash": {"scenario": "a/b", "turns": [add(13), {"finish": True}]},
        "exit": {"scenario": "a/b", "turns": [add(17), {"finish": True}]},
        "judge": {"scenario": "a/b", "turns": [add(21), {"finish": True}]},
        "grader crash": {"scenario": "a/b", "turns": [add(7), {"finish": True}]},
    }


TALLY_RETURNS = {"answer": 0.65, "negative": -0.8, "after the end": 0.2, "own say": 0.4, "bad argument": -0.05}
TALLY_RETURNS |= {"set up": 1.4, "tool crash": "error", "grader crash": "error", "exit": "error", "judge": "error"}


def in_framework(framework, request, home):
    """What the framework's own loader makes of those plays, with nothing of the app."""
    command = [python_for(framework), "-W", "ignore", str(SCRIPTS / f"play_{framework}.py")]
    variables = {"PATH": os.environ["PATH"], "HOME": str(home), **NO_TELEMETRY}
    done = subprocess.run(
        command,
        input=json.dumps(request),
        capture_output=True,
        text=True,
        env=variables,
        cwd=home,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


class Trial:
    """Both exports, and what the framework made of every saved task and of the awkward plays."""

    def __init__(self, root, framework):
        self.root, self.framework = root, framework
        self.desk, self.tally = export_both(root, framework)
        awkward = tally_plays() | {"set up": self.tally.plays[0]}
        request = {str(self.desk.out): self.desk.plays, str(self.tally.out): list(awkward.values())}
        (desk, tally, *self.more), self.log = in_framework(framework, request, root)
        self.tasks = dict(zip(self.desk.rewards, desk, strict=True))
        self.awkward = dict(zip(awkward, tally, strict=True))

    def differing(self):
        assert len(self.tasks) == len(list(DESK.glob("tasks/*.task.yaml")))
        return {name for name, ours in self.desk.rewards.items() if self.tasks[name]["reward"] != pytest.approx(ours)}

    def awkward_rewards(self):
        return {name: result["reward"] for name, result in self.awkward.items()}

    def opened_here(self, scenario, actions):
        options = Options(python=python_for(self.framework))
        with (
            OpenTarget(Workspace(self.root), str(self.desk.out), options, base=self.root) as opened,
            opened.begin(scenario) as episode,
        ):
            episode.play(actions)
        return episode.recording
