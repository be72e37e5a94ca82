"""The package works when installed outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.pythons import NEWEST, newest_worker
from tests.terminal import Terminal

ROOT = Path(__file__).parent.parent


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("workbench", "environments"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (("init", "-q"), ("add", "."), ("commit", "-qm", "Copy")):
        run(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def installed(repository, tmp_path_factory):
    """A virtual environment of the newest Python, with the wheel and its gym extra."""
    uv, folder = find_uv_bin(), tmp_path_factory.mktemp("installed")
    run(uv, "build", "--wheel", "--python", sys.executable, "--out-dir", folder / "dist", repository)
    (wheel,) = (folder / "dist").glob("*.whl")
    run(uv, "venv", "--python", newest_worker(), folder / "venv")
    run(uv, "pip", "install", "--compile-bytecode", "--python", folder / "venv/bin/python", f"{wheel}[gym]", cwd=folder)
    assert run(folder / "venv/bin/python", "-V").startswith(f"Python {NEWEST}.")
    return folder / "venv"


@pytest.fixture
def empty(tmp_path, monkeypatch):
    monkeypatch.delenv("WORKBENCH_DIR", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")


def play(command, target, opening, *moves):
    """Plays in a terminal, where each move is a line and what it must show. Returns the session's id."""
    with Terminal(command, "play", target) as terminal:
        terminal.expect(opening)
        for line, shown in moves:
            terminal.enter(line)
            terminal.expect(shown)
        assert terminal.quit() == 0
    return run(command, "sessions", "list").split("\n")[1].split()[0]


@pytest.mark.slow
def test_the_main_commands_run_on_the_newest_python(installed, empty):
    before, command = sorted(installed.rglob("*")), installed / "bin/workbench"

    taxi = play(command, "gym:Taxi-v4", "step 0 of 0", ("step 1", "step 1 of 1"))
    assert "Green" in run(command, "promote", taxi, "--name", "north")
    assert "1 passed" in run(installed / "bin/pytest", "-q")
    moves = ("refund A17 400", "step 1 of 1"), ("finish", "step 2 of 2")
    session = play(command, "support-desk", "kettle", *moves)

    for line in (
        f"promote {session} --name overpay --max-reward 0",
        "resets flawed-desk",
        "audit flawed-desk",
        "serve support-desk --as mcp",
        "export support-desk --to verifiers --out desk-verifiers",
    ):
        words = line.split()
        done = subprocess.run([command, *words], stdin=subprocess.DEVNULL, capture_output=True, text=True)
        # The faults of flawed-desk are there to be found.
        assert (done.returncode != 0) == ("flawed-desk" in words), done.stdout + done.stderr
        assert ("proven" in done.stdout) == ("flawed-desk" in words), done.stdout + done.stderr
    assert "2 passed, 0 failed" in run(command, "test")
    assert " 0 failed" in run(command, "test", "sql-repair", "flawed-desk", "gitea-replay")
    assert "edit_file" in run(command, "inspect", "bugfix")
    assert sorted(installed.rglob("*")) == before


@pytest.mark.every_way
def test_it_installs_from_git(repository, empty, tmp_path):
    run(find_uv_bin(), "venv", "--python", sys.executable, tmp_path / "venv")
    run(find_uv_bin(), "pip", "install", "--python", tmp_path / "venv/bin/python", f"git+{repository.as_uri()}")
    assert play(tmp_path / "venv/bin/workbench", "support-desk", "kettle", ("refund order=A17 amount=40", "+0.40"))
