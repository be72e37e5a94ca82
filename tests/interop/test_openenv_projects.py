"""Real OpenEnv projects, in the layouts that published ones have."""

import pytest

from tests.interop.interpreters import python_for
from tests.targets.layouts import write_all

MODELS = """
from openenv.core.env_server import Action, Observation

class Flip(Action):
    on: bool

class Seen(Observation):
    task: str = ""
"""
WORLD = """
from openenv.core.env_server import Environment, State
from models import Flip, Seen

class Lamp(Environment):
    def reset(self, seed=None, task_id="easy", **others):
        self.task = task_id
        return Seen(task=self.task)

    def step(self, action: Flip, **others):
        return Seen(reward={"easy": 1, "hard": 2}[self.task], done=True)

    @property
    def state(self):
        return State()
"""
IMPORTS = "from openenv.core.env_server import create_app\nfrom models import *\nfrom server.world import Lamp\n"
APP = IMPORTS + "app = create_app(Lamp, Flip, Seen)\n"
TASKS = "tasks:\n  - id: easy\n  - id: hard\n"
BASE = {"models.py": MODELS, "server/world.py": WORLD, "server/app.py": APP, "openenv.yaml": TASKS}
BY_CONSTRUCTOR = "    def __init__(self, task='easy'):\n        super().__init__()\n        self.task = task\n\n"
LAYOUTS = {
    "app with only a port": {**BASE, "openenv.yaml": TASKS + "app:\n  port: 7860"},
    "in a subfolder": {f"lamp/{name}": text for name, text in BASE.items()},
    "app that names main": {
        **BASE,
        "openenv.yaml": TASKS + "app: server.app:main",
        "server/app.py": APP + "def main():\n    raise SystemExit('The server was started.')",
    },
    "app made by a function": {
        **BASE,
        "server/app.py": IMPORTS + "def make():\n    return create_app(lambda: Lamp(), Flip, Seen)",
    },
    "class chosen when the app starts": {
        **BASE,
        "server/app.py": IMPORTS
        + "class Dim(Lamp): ...\nclass Lit(Lamp): ...\napp = create_app(Dim if __debug__ else Lit, Flip, Seen)",
    },
    "class passed through a function": {
        **BASE,
        "server/app.py": IMPORTS + "def make(kind):\n    return create_app(kind, Flip, Seen)\napp = make(Lamp)",
    },
    "app that fails": {**BASE, "server/app.py": "import absent_page\n" + APP},
    "server.py beside server/": {
        **BASE,
        "server/app.py": "",
        "server/world.py": "",
        "world.py": WORLD,
        "server.py": APP.replace("server.world", "world"),
    },
    "task among the keywords": {
        **BASE,
        "server/world.py": WORLD.replace('task_id="easy", ', "").replace("= task_id", "= others.get('task_name')"),
    },
    "task in the constructor": {
        **BASE,
        "server/world.py": WORLD.replace('task_id="easy", ', "")
        .replace("        self.task = task_id\n", "")
        .replace("    def reset", BY_CONSTRUCTOR + "    def reset"),
    },
    "step that returns a tuple": {
        **BASE,
        "server/world.py": WORLD.replace("Seen(reward=", "Seen(), ").replace("done=True)", "True, {}"),
    },
}


def reward_of(opened, scenario):
    with opened.begin(scenario) as episode:
        return episode.send(episode.parse("step on=true")).reward


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_manifests_tasks_are_played(write, open_target, layout):
    opened = open_target(write_all(write, LAYOUTS[layout]), python=python_for("openenv"))
    assert [each.id for each in opened.scenarios()] == ["easy", "hard"]
    assert [reward_of(opened, scenario) for scenario in (None, "hard")] == [1, 2]


def test_a_file_keeps_its_project_in_the_sandbox(write, open_target):
    file = f"{write_all(write, BASE)}/server/world.py"
    assert reward_of(open_target(file, python=python_for("openenv"), sandbox="bubblewrap"), "hard") == 2


def test_a_task_that_is_given_as_an_argument_is_not_overruled(write, open_target):
    opened = open_target(write_all(write, BASE), python=python_for("openenv"), args={"task_id": "hard"})
    assert (opened.scenarios(), reward_of(opened, None)) == ([], 2)
