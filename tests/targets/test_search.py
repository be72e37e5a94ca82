"""Which environment a folder opens. Nothing here runs the project's code."""

import os

import pytest

from tests.targets.layouts import gym, plain, server, write_all
from workbench.model import project
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.targets.choosing import SeveralEnvironments
from workbench.targets.projects import find_project
from workbench.targets.resolving import resolve
from workbench.targets.search import sources

NAMED = {"openenv.yaml": "name: demo"}
TWO = {"a/one.py": plain("One"), "b/two.py": plain("Two")}
CLIENT = """
class Remote:
    def reset(self):
        return post(f"{self.url}/reset")

    def step(self, action):
        return post(f"{self.url}/step", action)
"""
ABSTRACT = """
class Base:
    def reset(self):
        raise NotImplementedError

    def step(self, action):
        raise NotImplementedError
"""
WRAPPER = """
class Scaled:
    def __init__(self, env):
        self.env = env

    def reset(self):
        return self.env.reset()

    def step(self, action):
        return self.env.step(action)
"""
AGENT = "class Agent:\n    def reset(self): return 1\n    def step(self): return 1"
LOAD = "import verifiers\ndef load_environment(): ..."

CHOICES = {
    "subfolder": ({"pkg/core.py": plain()}, "pkg/core.py:World", "only environment"),
    "client": ({"src/core.py": plain(), "env.py": CLIENT}, "src/core.py:World", "env.py:Remote (a client)"),
    "abstract": ({"env.py": ABSTRACT + plain(base="Base")}, "env.py:World", "Base (an abstract base)"),
    "wrapper": ({"env.py": WRAPPER, "core.py": plain()}, "core.py:World", "Scaled (a wrapper)"),
    "agent": ({"agent.py": AGENT, "core.py": plain()}, "core.py:World", "takes no action"),
    "tests": (
        {"tests/fake.py": plain("Fake"), "test_a.py": plain("Mock"), "a/core.py": plain()},
        "a/core.py:World",
        "",
    ),
    "virtual environment": ({"v/pyvenv.cfg": "", "v/x.py": plain("X"), "a/core.py": plain()}, "a/core.py:World", ""),
    "manifest": ({**TWO, "openenv.yaml": "entry_point: b.two:Two"}, "b/two.py:Two", "openenv.yaml names it"),
    "manifest's file": ({**TWO, "openenv.yaml": "entrypoint: b/two.py"}, "b/two.py:Two", "openenv.yaml names"),
    "server": ({**TWO, **NAMED, "api.py": server("from b.two import Two", "Two()")}, "b/two.py:Two", "api.py uses it"),
    "server behind a shim": (
        {
            **TWO,
            **NAMED,
            "server/app.py": "from web.routes import app",
            "web/routes.py": server("import b", "b.Two()"),
            "b/__init__.py": "from .two import *",
        },
        "b/two.py:Two",
        "web/routes.py uses it",
    ),
    "baseline script": (
        {**TWO, "inference.py": "from a.one import One\nOne()"},
        "a/one.py:One",
        "inference.py uses it",
    ),
    "per-task helpers": (
        {
            "tasks.py": plain("Easy") + plain("Hard"),
            "core.py": plain(imports="from tasks import Easy, Hard\nTASKS = [Easy, Hard]", reward="TASKS[0]()"),
        },
        "core.py:World",
        "its parts",
    ),
    "wrapper for training": (
        {**NAMED, "core.py": plain(), "rl.py": gym(), "app.py": server("from core import World", "World()")},
        "core.py:World",
        "app.py uses it",
    ),
    "registered by a training script": (
        {
            "a/dot.py": gym(),
            "go.py": "import gymnasium\ngymnasium.register('D-v0', 'a.dot:Dot')\ngymnasium.make('D-v0')",
        },
        "a/dot.py",
        "",
    ),
    "base of one variant": (
        {"a/one.py": plain("One"), "a/two.py": plain("Two", imports="from .one import One", base="One")},
        "a/two.py:Two",
        "its bases",
    ),
    "second project": (
        {**NAMED, "env/core.py": plain(), "v2/openenv.yaml": "", "v2/core.py": plain("Other")},
        "env/core.py:World",
        "in the project of openenv.yaml",
    ),
    "second copy": ({"env/core.py": plain(), "x/env/core.py": plain()}, "env/core.py:World", "copies"),
    "example": ({"examples/toy.py": plain("Toy"), "a/b/core.py": plain()}, "a/b/core.py:World", "examples"),
    "syntax of a newer Python": ({"a/core.py": "type Id = int\n" + plain()}, "a/core.py:World", ""),
    "manifest that is not YAML": ({"openenv.yaml": "a: b: [", "core.py": plain()}, "core.py:World", "not scenarios"),
    "templates apart from their environment": (
        {
            "core.py": "from hud import Environment\nenv = Environment(name='a')",
            "grading.py": "from core import env\n@env.template()\nasync def ask(): ...",
            "env.py": "from core import env\nimport grading",
        },
        "env.py",
        "",
    ),
    "function beside its classes": (
        {"src/game/__init__.py": "from .load import *", "src/game/load.py": LOAD + plain()},
        "src/game/__init__.py",
        "",
    ),
}


def opened(workspace, target):
    launch = resolve(workspace, target, Options(), workspace.root).launch
    name = os.path.relpath(launch.location, workspace.root / "repo")
    return ":".join(filter(None, (name, launch.attribute))), launch.chosen


@pytest.mark.parametrize("layout", CHOICES)
def test_the_search_chooses_and_says_why(workspace, write, layout):
    files, expected, reason = CHOICES[layout]
    found, note = opened(workspace, write_all(write, files))
    assert found == expected
    assert reason in note


def test_a_file_that_is_named_has_its_look_alikes_passed_over(workspace, write):
    write("repo/all.py", CLIENT + ABSTRACT + plain(base="Base") + WRAPPER)
    assert opened(workspace, "repo/all.py")[0] == "all.py:World"


def test_equal_candidates_are_offered_and_the_choice_is_kept(workspace, write):
    target = write_all(write, {**TWO, "environment.toml": "# Mine.\n[args]\nsize = 2"})
    with pytest.raises(SeveralEnvironments) as caught:
        opened(workspace, target)
    assert [opened(workspace, f"repo/{each}")[0] for each in caught.value.targets] == ["a/one.py:One", "b/two.py:Two"]
    caught.value.choose("b/two.py:Two")
    assert opened(workspace, target)[0] == "b/two.py:Two"
    assert resolve(workspace, target, Options(), workspace.root).options.args == {"size": 2}
    assert "# Mine." in (workspace.root / "repo/environment.toml").read_text()


def test_sibling_projects_are_offered_one_environment_each(workspace, write):
    files = {**TWO, "a/openenv.yaml": "class: One", "a/other.py": plain("Other"), "b/openenv.yaml": ""}
    with pytest.raises(SeveralEnvironments) as caught:
        opened(workspace, write_all(write, files))
    assert caught.value.targets == ["a/one.py:One", "b/two.py:Two"]


@pytest.mark.parametrize(
    ("files", "found", "step"),
    [
        ({**NAMED, "api.py": server("", "{}").replace("FastAPI", "Flask")}, "api.py serves /step", "Start that server"),
        ({**NAMED, "client.py": CLIENT}, "client.py:Remote (a client)", "give its URL"),
        ({"a.py": "", "b.py": ""}, "Of 2 Python files", "FILE.py:Name"),
        (NAMED, "no Python files", "Add environment.py"),
    ],
)
def test_a_folder_without_an_environment_says_what_it_holds(workspace, write, files, found, step):
    with pytest.raises(InputError) as caught:
        opened(workspace, write_all(write, files))
    assert found in caught.value.message
    assert step in caught.value.hint


def test_a_search_that_was_cut_short_says_so(workspace, write, monkeypatch):
    monkeypatch.setattr(sources, "MOST_FILES", 2)
    with pytest.raises(InputError, match=f"limit of {project.MOST_FILES:,} files"):
        opened(workspace, write_all(write, {"a.py": "", "b.py": "", "deep/core.py": plain()}))


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"sub/requirements.txt": "a\nuuid", "requirements.txt": "b\na==1"}, ("a", "b")),
        ({"sub/pyproject.toml": "[project]\ndependencies = ['a']", "requirements.txt": "b"}, ("a",)),
        ({"pyproject.toml": "[project]\ndependencies = ['a>1']", "requirements.txt": "a\nb"}, ("a>1", "b")),
        ({"requirements.txt": "-r base.txt\nb", "base.txt": "a"}, ("a", "b")),
        ({"sub/setup.py": "setup(install_requires=['a[x]', 'b'])"}, ("a[x]", "b")),
        ({"pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.10'\na = '^1'"}, ("a",)),
    ],
)
def test_dependencies_are_read_from_the_environments_folder_upward(workspace, write, files, expected):
    root = workspace.root / write_all(write, files)
    assert find_project(root, None, root / "sub/pkg").requirements == expected
