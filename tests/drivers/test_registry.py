"""A framework is one folder and one line in the registry, and no other code asks which framework it has."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.interop.interpreters import RECIPES
from workbench.drivers.shipping import PACKAGE, exported_runtime_files
from workbench.frameworks.registry import FRAMEWORKS

TOY = {
    "__init__.py": """
        from workbench.frameworks.framework import Framework

        FRAMEWORK = Framework("toy", "Toy", "toy.host:ToyHost", module="builtins", scheme="toy", form="id", table="toy")
        """,
    "host.py": """
        import types

        from workbench.model.description import Description
        from workbench.model.step import Step
        from workbench.worker.host import Host

        class ToyHost(Host):
            @classmethod
            def recognises(cls, candidate, named):
                return isinstance(candidate, type) and hasattr(candidate, "word")

            def __init__(self, candidate, context):
                self.subject = types.SimpleNamespace(word=getattr(candidate, "word", candidate))
                self.prize = context.launch.settings.get("toy", {}).get("prize", 1.0)

            def describe(self):
                return Description(name="Guess", framework="toy", accepts_text=True)

            def reset(self, scenario, seed):
                return Step(observation="Guess the word.")

            def step(self, action):
                return Step(reward=self.prize * (action.say == self.subject.word), terminated=True)

            def close(self):
                pass
        """,
}
PLAY = """
import json, sys, workbench
rewards = []
for target in sys.argv[1:]:
    with workbench.open_episode(target) as episode:
        rewards.append(episode.step({"say": "plum"})["reward"])
print(json.dumps(rewards))
"""


@pytest.mark.slow
def test_a_new_framework_needs_one_folder_and_one_line(tmp_path_factory, workspace, write):
    copy = tmp_path_factory.mktemp("copy") / "workbench"
    shutil.copytree(PACKAGE, copy)
    (copy / "frameworks/toy").mkdir()
    for name, source in TOY.items():
        (copy / "frameworks/toy" / name).write_text(textwrap.dedent(source))
    registry = copy / "frameworks/registry.py"
    registry.write_text(registry.read_text().replace('    "url",\n', '    "url",\n    "toy",\n'))

    write("guess.py", "class Guess:\n    word = 'plum'")
    write("environments/rich/environment.toml", 'target = "toy:plum"\n[toy]\nprize = 5.0')
    command = [sys.executable, "-c", PLAY, "toy:plum", "toy:pear", "guess.py", "rich"]
    variables = os.environ | {"PYTHONPATH": str(copy.parent)}
    result = subprocess.run(command, cwd=workspace.root, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout) == [1.0, 0.0, 1.0, 5.0]


NAMES = {name for each in FRAMEWORKS for name in (each.name, each.title, each.scheme) if name} - {"url"}
# These name the protocols and file formats that they write, which share their names with frameworks.
WRITERS = ("cli/", "exports/", "formats/", "serve/")


def questions(source, writes_formats=False):
    """The lines that name a framework, or import from its folder."""

    def names_in(node):
        return {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)} & NAMES

    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            imported = " ".join(f"{getattr(node, 'module', '')}.{each.name}" for each in node.names)
            found = re.search(r"workbench\.frameworks\.(?!registry|framework\b|shared)", imported)
        elif isinstance(node, ast.Compare | ast.Match):
            found = names_in(node) and re.search(r"\bscheme\b|\.framework\b|\.identity\b", ast.unparse(node))
        else:  # "workbench" is also the program's name, and "reward" a word of every framework.
            found = isinstance(node, ast.Constant) and not writes_formats and names_in(node) - {"workbench", "reward"}
        if found:
            yield node.lineno


@pytest.mark.parametrize(
    ("line", "writes_formats"),
    [
        ("launch.scheme in ('url', 'mcp')", True),
        ("description.framework != 'workbench'", True),
        ("from workbench.frameworks import art", True),
        ("import workbench.frameworks.hud.host", True),
        ("ROWS = {'ART': '/scenario'}", False),
    ],
)
def test_each_way_of_asking_is_noticed(line, writes_formats):
    assert set(questions(line, writes_formats)) == {1}


@pytest.mark.slow
def test_no_code_outside_the_frameworks_asks_which_one_it_has():
    files = {file.relative_to(PACKAGE).as_posix(): file for file in PACKAGE.rglob("*.py")}
    asking = [
        f"{name}:{line}"
        for name, file in files.items()
        if not name.startswith(("frameworks/", "bundled/"))
        and any(word in (source := file.read_text()) for word in (*NAMES - {"workbench"}, "framework"))
        for line in questions(source, name.startswith(WRITERS))
    ]
    assert asking == []


def test_the_registry_imports_no_host_and_no_library():
    code = "import sys; sys.path.insert(0, sys.argv[1]); import workbench.frameworks.registry; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-IS", "-c", code, PACKAGE.parent], text=True).split()
    assert "workbench.frameworks.art" in loaded
    assert not [name for name in loaded if name.startswith(("workbench.worker", "workbench.sdk"))]


def test_the_tested_releases_are_those_that_the_interop_tests_pin():
    pinned = {requirement for recipe in RECIPES.values() for requirement in recipe.requirements}
    claimed = {f"{each.requirement}=={version}" for each in FRAMEWORKS for version in each.tested}
    assert claimed and claimed <= pinned


def test_an_export_holds_no_other_frameworks_host():
    hosts = [name for name in exported_runtime_files() if "/frameworks/" in name and Path(name).name == "host.py"]
    assert hosts == ["workbench/frameworks/sdk/host.py"]
