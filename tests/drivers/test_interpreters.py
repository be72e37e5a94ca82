import sys
import venv

import pytest

from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.projects import find_project

NEEDY = """
    import sys, termcolor
    from workbench import Environment

    class Needy(Environment):
        def reset(self, scenario):
            return sys.prefix
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.slow
def test_declared_dependencies_are_offered_then_built_once_with_bytecode(write, cli, cache):
    write("lab/needy.py", NEEDY)
    write("lab/pyproject.toml", '[project]\nname = "lab"\nversion = "1"\ndependencies = ["termcolor"]')
    offered = cli("inspect", "lab")
    assert (offered.code, cache.exists()) == (3, False)
    assert "--yes" in offered.err
    assert "workbench play ./lab --with termcolor" in offered.err
    built = cli("inspect", "lab", "--yes", "--json")
    assert ("Building" in built.err, built.json["first_observation"].startswith(str(cache))) == (True, True)
    assert any(cache.rglob("termcolor/__pycache__/*.pyc"))
    again = cli("inspect", "lab", "--json")
    assert (again.err, again.json["first_observation"]) == ("", built.json["first_observation"])


def test_the_projects_own_venv_is_used_and_a_gap_in_it_gives_the_command(workspace, write, cli):
    write("lab/src/needy.py", NEEDY)
    venv.create(workspace.root / "lab/.venv", symlinks=True)
    ran = cli("inspect", "lab/src/needy.py", "--yes")
    assert ran.code == 3
    assert f"uv pip install --python '{workspace.root}/lab/.venv/bin/python' termcolor" in ran.err


@pytest.mark.slow
def test_a_workspace_venv_without_the_framework_is_not_used_for_registries_or_bundled_ones(workspace, cli):
    venv.create(workspace.root / ".venv", symlinks=True)
    assert [cli("inspect", target).code for target in ("gym:Taxi-v4", "support-desk")] == [0, 0]


def test_a_missing_framework_gives_the_exact_command(cli):
    ran = cli("inspect", "textarena:GuessTheNumber-v0")
    assert ran.code == 3
    assert "workbench play textarena:GuessTheNumber-v0 --with textarena" in ran.err


def test_requirements_come_from_a_list_or_from_the_script_itself(write):
    listed = write("a/requirements.txt", "# mine\n--index-url https://example.com\nsix>=1  # why\n\nidna \\\n --hash=x")
    assert find_project(listed.parent).requirements == ("six>=1", "idna")
    script = write("a/s.py", '# /// script\n# requires-python = ">=3.12"\n# dependencies = ["rich"]\n# ///\n')
    project = find_project(script.parent, script)
    assert (project.requirements, project.python) == (("rich",), ">=3.12")


@pytest.mark.parametrize(
    ("target", "headers"),
    [
        ("http://127.0.0.1:9/mcp", {"Authorization": "Bearer literal"}),
        ("http://user:hunter2@127.0.0.1:9/mcp", {}),
        ("http://127.0.0.1:9/mcp?api_key=hunter2", {}),
        ("mcp:server --token=ghp_" + "a" * 30, {}),
    ],
)
def test_a_literal_credential_is_refused_before_anything_starts(workspace, target, headers):
    with pytest.raises(InputError, match="credential") as caught:
        OpenTarget(workspace, target, Options(headers=headers))
    assert "hunter2" not in str(caught.value)


@pytest.mark.slow
def test_a_gap_in_a_built_interpreter_gives_the_whole_command(write, cli):
    ran = cli("inspect", write("needy.py", NEEDY), "--python", sys.executable, "--with", "six")
    assert f"--python {sys.executable} --with six --with termcolor" in ran.err
