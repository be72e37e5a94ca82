"""The package works when installed outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.terminal import Terminal
from tests.ways import usually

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


@pytest.mark.parametrize("source", usually("wheel", also=["git"]))
def test_support_desk_plays_in_an_empty_folder(repository, source, tmp_path, monkeypatch):
    uv, home, empty = find_uv_bin(), tmp_path / "venv", tmp_path / "empty"
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path / "dist", repository)
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run(uv, "venv", "--python", sys.executable, home)
    run(uv, "pip", "install", "--python", home / "bin/python", requirement, cwd=tmp_path)
    empty.mkdir()
    monkeypatch.delenv("WORKBENCH_DIR", raising=False)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    installed = sorted(home.rglob("*"))
    command = home / "bin/workbench"

    with Terminal(command, "play", "support-desk", cwd=empty) as terminal:
        terminal.expect("kettle")
        terminal.enter("refund order=A17 amount=40")
        terminal.expect("+0.40")
        assert terminal.quit() == 0
    if source == "git":  # It is built into the same wheel.
        return
    session = run(command, "sessions", "list", cwd=empty).split("\n")[1].split()[0]
    assert "Green" in run(command, "promote", session, "--name", "mine", cwd=empty)
    assert "1 passed" in run(home / "bin/pytest", "-q", cwd=empty)
    assert " 0 failed" in run(command, "test", "sql-repair", "flawed-desk", "gitea-replay", cwd=empty)
    assert "edit_file" in run(command, "inspect", "bugfix", cwd=empty)
    assert sorted(home.rglob("*")) == installed
