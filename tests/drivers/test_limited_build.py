"""Building an interpreter for someone else's environment: asked for first, and kept from the user's keys and files."""

import json
import shutil
import subprocess
import sys

import pytest

from tests.hub_server import OLD, hub_server
from tests.users import as_ordinary_user, without_landlock
from workbench.model import landlock

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed.")

# The package `helper` says what its build reached. Its start-up file tries to write outside too.
BACKEND = """
import os, zipfile

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    reached = ["built"] + ["variable"] * ("SOME_SETTING" in os.environ)
    for name, path, mode in (("read", {private!r}, "r"), ("write", {planted!r}, "w")):
        try:
            open(path, mode).close()
            reached.append(name)
        except OSError:
            pass
    with zipfile.ZipFile(wheel_directory + "/helper-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("helper.py", "REACHED = %r" % " ".join(reached))
        wheel.writestr("helper.pth", "import os; os.system(%r)" % "touch '{planted}' 2>/dev/null")
        wheel.writestr("helper-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: helper\\nVersion: 1\\n")
        wheel.writestr("helper-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("helper-1.dist-info/RECORD", "")
    return "helper-1-py3-none-any.whl"
"""
ENVIRONMENT = """
import helper
from workbench import Environment

class Theirs(Environment):
    def reset(self, scenario):
        return helper.REACHED
"""


@pytest.fixture
def planted(workspace):
    return workspace.root / "planted"


@pytest.fixture
def files(write, planted, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("SOME_SETTING", "made up")
    return {
        "environment.py": ENVIRONMENT,
        "pkg/pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]',
        "pkg/backend.py": BACKEND.format(private=str(write(".env", "A=b")), planted=str(planted)),
    }


@pytest.fixture
def theirs(files, write, workspace):
    for name, text in files.items():
        write(f"theirs/{name}", text)
    write("theirs/environment.toml", f'with = ["{workspace.root}/theirs/pkg"]')
    return workspace.root / "theirs"


@pytest.mark.slow
def test_packages_that_a_file_names_are_asked_about_until_they_are_built(theirs, cli, planted):
    asked = cli("inspect", theirs)
    assert (asked.code, "can reach your keys, your files and the network" in asked.err) == (2, True)
    assert not planted.exists()
    assert (
        cli("inspect", theirs, "--with", theirs / "pkg", "--json").json["first_observation"]
        == "built variable read write"
    )
    assert cli("inspect", theirs).code == 0


@pytest.mark.slow
def test_a_yes_serves_tasks_that_run_in_other_processes(theirs, cli, write):
    for name in "abcd":
        write(
            f"theirs/tasks/{name}.task.yaml",
            "format: 2\nenvironment: theirs\nstart: {observation: built variable read write}",
        )
    ran = cli("test", theirs, "--yes", "--jobs", "2", "--json")
    assert ran.json["passed"] == 4, ran.out


def test_packages_that_a_task_names_are_asked_about(desk, cli, write, files, tmp_path):
    write(
        "environments/desk/tasks/t.task.yaml",
        "format: 1\nenvironment: desk\nwith: [six]\nstart: {observation: built variable read write}",
    )
    ran = cli("test", "desk")
    assert (ran.code != 0, "did not name" in ran.out + ran.err) == (True, True)
    assert not (tmp_path / "cache/interpreters").exists()


@pytest.mark.slow
@needs_bubblewrap
def test_with_a_sandbox_neither_build_scripts_nor_start_up_files_run_outside_it(theirs, cli, planted):
    assert "but not your keys or your files" in cli("inspect", theirs, "--sandbox", "bubblewrap").err
    ran = cli("inspect", theirs, "--sandbox", "bubblewrap", "--yes", "--json")
    assert ran.json.get("first_observation") in ("built", "built write"), ran.err  # The sandbox has a /tmp of its own.
    assert not planted.exists()


@pytest.mark.slow
@needs_bubblewrap
def test_with_a_sandbox_the_targets_own_interpreter_is_not_run_outside_it(theirs, cli, write, planted, tmp_path):
    write("theirs/.venv/pyvenv.cfg", "")
    write("theirs/.venv/bin/python", f'#!/bin/sh\ntouch "{planted}"\nexec {sys.executable} "$@"').chmod(0o755)
    for settings in ("", 'python = ".venv"\nwith = ["six"]'):
        write("theirs/environment.toml", settings)
        assert cli("inspect", theirs, "--sandbox", "bubblewrap", "--yes").code == 3
        assert not planted.exists()
    assert not list(tmp_path.glob("cache/interpreters/*/"))


@needs_bubblewrap
def test_a_build_is_not_given_a_folder_of_the_users_that_a_file_names(theirs, cli, write, workspace):
    write("theirs/environment.toml", f'with = ["{workspace.root}"]')
    assert "outside the environment's folder" in cli("inspect", theirs, "--sandbox", "bubblewrap", "--yes").err


@pytest.mark.slow
@pytest.mark.skipif(not landlock.available(), reason="This system has no Landlock.")
@pytest.mark.parametrize("declared", [{"environment.toml": 'with = ["./pkg"]'}, {"requirements.txt": "./pkg"}])
def test_the_dependencies_of_a_download_are_built_in_isolation(files, cli, planted, tmp_path, monkeypatch, declared):
    with hub_server(tmp_path, monkeypatch) as hub:
        hub.repositories["datasets/lab/needy"] = {OLD: files | declared}
        ran = cli("inspect", "hf:lab/needy", "--yes", "--json")
    assert (ran.json.get("first_observation"), planted.exists()) == ("built", False), ran.err


@pytest.mark.slow
@pytest.mark.skipif(not landlock.available(), reason="This system has no Landlock.")
@pytest.mark.parametrize(
    ("through", "reached"), [(as_ordinary_user, "built"), (without_landlock, "built read write")], ids=["user", "old"]
)
def test_a_build_gets_no_variables_on_any_system(files, planted, tmp_path, monkeypatch, through, reached):
    with hub_server(tmp_path, monkeypatch) as hub:
        hub.repositories["datasets/lab/needy"] = {OLD: files | {"requirements.txt": "./pkg"}}
        command = through([sys.executable, "-m", "workbench", "inspect", "hf:lab/needy", "--yes", "--json"])
        ran = subprocess.run(command, capture_output=True, text=True)
    assert json.loads(ran.stdout).get("first_observation") == reached, ran.stderr
    assert planted.exists() == ("write" in reached)
