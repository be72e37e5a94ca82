"""Which writes a confined instance may make."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.users import each_user
from workbench.api import open_episode
from workbench.model import landlock
from workbench.model.errors import WorkbenchError

pytestmark = pytest.mark.skipif(not landlock.available(), reason="This system has no Landlock.")

RUNNER = """
import multiprocessing, os, pathlib, shutil, sqlite3, subprocess, sys, tempfile, threading
from workbench import Environment, tool

def sh(line):
    subprocess.run(line, shell=True, check=True)

class Runner(Environment):
    def reset(self):
        return "Go."

    @tool
    def run(self, code: str):
        exec(code)
        return "done"
"""
POLICY = """
import json, sys
from workbench.targets.workspace import Workspace
from workbench.model.action import Action, Call
from workbench.model.errors import NeedsPermission
from workbench.play.open_target import OpenTarget

def outcome(code):
    try:
        with opened.begin(capture=False) as episode:
            step = episode.send(Action(calls=(Call("run", {"code": code}),)))
        return step.error.message if step.error else step.observation
    except NeedsPermission as needed:
        return needed.question.message

with OpenTarget(Workspace.find(), "runner.py") as opened:
    print(json.dumps([outcome(code) for code in sys.argv[1:]]))
"""


@pytest.fixture
def outcomes(write, draft, tmp_path):
    write("runner.py", RUNNER)
    (home := tmp_path.resolve() / "home").mkdir()
    variables = {name: value for name, value in os.environ.items() if "CACHE" not in name}

    def outcomes(user, lines, **more):
        command = user([sys.executable, "-c", POLICY, *lines])
        done = subprocess.run(command, env=variables | {"HOME": str(home)} | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return outcomes


@pytest.mark.slow
@each_user
def test_every_kind_of_write_outside_is_stopped_and_named(user, outcomes, draft):
    file, new, database = str(draft), str(draft.with_name("new")), str(draft.with_name("data.db"))
    with closing(sqlite3.connect(database)) as connection:
        connection.execute("CREATE TABLE t (n)")
    before = {each: (each.read_bytes(), each.stat().st_mode) for each in draft.parent.iterdir()}
    writes = {
        f"open({file!r}, 'w')": file,
        f"os.rename({file!r}, 'mine')": file,
        f"os.chmod({file!r}, 0)": file,
        f"os.mkdir({new!r})": new,
        f"os.symlink({file!r}, 'link'); open('link', 'a')": file,
        f"shutil.rmtree({str(draft.parent)!r}, ignore_errors=True)": str(draft.parent),
        f"t = threading.Thread(target=os.truncate, args=[{file!r}, 0]); t.start(); t.join()": file,
        f"sqlite3.connect({database!r}).execute('INSERT INTO t VALUES (1)')": database,
        f"sh('echo x > {new} || true')": new,
        f"sh('cd {draft.parent} && setsid -w rm -f draft.txt')": file,
    }
    for (code, path), outcome in zip(writes.items(), outcomes(user, writes), strict=True):
        assert f"tried to change {path}" in str(outcome), code
    assert {each: (each.read_bytes(), each.stat().st_mode) for each in draft.parent.iterdir()} == before


@each_user
def test_ordinary_work_goes_on(user, outcomes, draft):
    with closing(sqlite3.connect(database := str(draft.with_name("data.db")))) as connection:
        connection.execute("CREATE TABLE t (n)")
    lines = [
        f"shutil.copy({str(draft)!r}, 'a'); os.mkdir('b'); os.rename('a', 'b/a'); shutil.rmtree('b')",
        "tempfile.TemporaryFile().write(b'x'); sh('mktemp; echo x > /dev/null; echo x > /dev/stderr')",
        f"sqlite3.connect({database!r}).execute('SELECT * FROM t'); os.makedirs({str(draft.parent)!r}, exist_ok=True)",
        "p = multiprocessing.Pool(1); assert p.map(abs, [-1]) == [1]; p.terminate()",
    ]
    assert outcomes(user, lines) == ["done"] * len(lines)


@pytest.mark.slow
@each_user
def test_caches_are_open_but_not_what_is_installed_in_them(user, outcomes, tmp_path):
    cache, moved = tmp_path.resolve() / "home/.cache", tmp_path.resolve() / "models"
    (cache / "env-workbench").mkdir(parents=True)
    lines = [
        "sh('mkdir -p ~/.cache/any-library && echo x > ~/.cache/any-library/entry')",
        "open(os.environ['HF_HOME'] + '/entry', 'w')",
        "sh('echo x > ~/.cache/env-workbench/entry')",
        "sh('mkdir ~/.cache/uv')",
        "sh('echo x > ~/.bashrc')",
    ]
    results = outcomes(user, lines, HF_HOME=str(moved))
    assert results[:2] == ["done", "done"]
    assert (cache / "any-library/entry").exists() and (moved / "entry").exists()
    assert all("tried to change" in each for each in results[2:])
    assert sorted(os.listdir(cache)) == ["any-library", "env-workbench"] and not os.listdir(cache / "env-workbench")


def test_a_cache_variable_that_names_more_than_a_cache_opens_nothing(outcomes, draft, tmp_path):
    (outcome,) = outcomes(list, [f"os.remove({str(draft)!r})"], XDG_CACHE_HOME=str(tmp_path))
    assert "tried to change" in outcome and draft.exists()


@pytest.mark.slow
def test_an_instance_that_is_not_forked_is_confined_too(outcomes, draft):
    (outcome,) = outcomes(list, [f"os.remove({str(draft)!r})"], WORKBENCH_FORK="0")
    assert "tried to change" in outcome and draft.exists()


def test_a_policy_in_python_gets_an_ordinary_error(draft):
    with open_episode("tidy.py") as episode, pytest.raises(WorkbenchError, match=r"draft\.txt"):
        episode.step("delete")
    assert draft.exists()
