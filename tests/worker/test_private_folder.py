"""An instance's current folder reads like the user's folders, and nothing done there reaches them."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.users import each_user, without_landlock
from workbench.worker import mirror

ENVIRONMENT = """
import ctypes, glob, os, shutil, sqlite3, subprocess
from pathlib import Path
import gymnasium as gym

def natively(name):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(100)
    if (descriptor := libc.open(name.encode(), os.O_RDONLY)) < 0:
        raise OSError(f"cannot open {name}")
    libc.read(descriptor, buffer, 99)
    return buffer.value.decode()

def shell(line):
    return subprocess.run(line, shell=True, capture_output=True, text=True).stdout

def everything():
    return sorted(os.path.join(folder, name)[2:] for folder, inner, names in os.walk(".") for name in inner + names)

class Evaluating(gym.Env):
    action_space = observation_space = gym.spaces.Text(4000, charset="".join(map(chr, range(32, 127))))

    def reset(self, seed=None, options=None):
        return "ready", {}

    def step(self, action):
        return repr(eval(action)), 0.0, False, False, {}
"""
TASK = "format: 1\nenvironment: sim\nsteps: [swordfish]\n"


@pytest.fixture(params=["small", "large"])
def files(request, workspace, write):
    """In a large workspace, nothing of `data` is copied at the start."""
    write("environments/sim/environment.py", ENVIRONMENT)
    write("environments/sim/beside.txt", "beside")
    write("notes.txt", "mine")
    write("data/deep/a.txt", "alpha")
    with closing(sqlite3.connect(workspace.root / "data/shop.db")) as database:
        database.executescript("create table t(n); insert into t values (7)")
    (workspace.root / "linked").symlink_to(write("../outside/b.txt", "beta").parent)
    if request.param == "large":
        pad(workspace.root / "data/padding.bin", mirror.AT_THE_START.size + 1)
        pad(workspace.root.parent / "outside/padding.bin", mirror.AT_THE_START.size + 1)
    return workspace.root


def pad(path, size):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        file.truncate(size)


def play(opened, *expressions):
    """On a new instance. Returns the last observation or error, and the last state."""
    with opened.begin() as episode:
        for expression in expressions:
            episode.send(episode.parse(f"step {json.dumps(expression)}"))
        step = episode.recording.steps[-1]
        return step.error.message if step.error else step.observation, episode.recording.state_at(step.index)


def contents(root):
    folders = (root / "data", root / "environments", root.parent / "outside")
    paths = [root / "notes.txt", *(path for folder in folders for path in folder.rglob("*"))]
    return {path: (path.stat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


@pytest.mark.slow
def test_relative_paths_read(files, open_target):
    opened = open_target("sim")
    reads = {
        "open('data/deep/a.txt').read()": "alpha",
        "open('data/deep/../../beside.txt').read()": "beside",
        "Path('linked/b.txt').read_text()": "beta",
        "glob.glob('data/*/*.txt')": ["data/deep/a.txt"],
        "[str(path) for path in Path('data').glob('deep/a.txt')]": ["data/deep/a.txt"],
        "os.listdir('data/deep')": ["a.txt"],
        "[names for _, _, names, _ in os.fwalk('data/deep')]": [["a.txt"]],
        "[names for folder, _, names, _ in os.fwalk() if folder.endswith('deep')]": [["a.txt"]],
        "os.path.exists('data/deep/a.txt'), Path('data/deep').is_dir(), os.path.exists('data/no')": (True, True, False),
        "os.path.getsize('data/deep/a.txt')": 5,
        "sqlite3.connect('file:data/shop.db?mode=ro', uri=True).execute('select n from t').fetchall()": [(7,)],
        "os.chdir('data') or natively('deep/a.txt')": "alpha",
        "natively('notes.txt')": "mine",
        "shell('cat data/deep/*.txt linked/b.txt')": "alphabeta",
        "shell('cat $(find . -name a.txt)')": "alpha",
        "os.rename('data', 'moved') or (open('moved/deep/a.txt').read(), os.path.exists('data'))": ("alpha", False),
        "shutil.rmtree('data') or os.mkdir('data') or os.listdir('data')": [],
        "os.remove('data/deep/a.txt') or os.listdir('data/deep')": [],
    }
    assert {read: play(opened, read)[0] for read in reads} == {read: repr(value) for read, value in reads.items()}


def test_a_native_library_reads_a_large_file_that_the_code_names(write, workspace, open_target):
    write("environments/sim/environment.py", ENVIRONMENT + "\nTEXT = natively('data/named.bin')")
    os.truncate(write("data/named.bin", "named"), mirror.AT_THE_START.size + 1)
    write("data/other.bin", "other")
    opened = open_target("sim")
    assert play(opened, "TEXT")[0] == "'named'"
    assert (
        "Too large to copy to the environment's folder unasked: data/other.bin"
        in play(opened, "natively('data/other.bin')")[0]
    )


@pytest.mark.slow
def test_a_listing_names_large_files_without_copying_them(workspace, write, open_target):
    write("environments/sim/environment.py", ENVIRONMENT)
    write("data/labels.csv", "a,b\n1,2")
    os.truncate(write("data/weights.bin", "weights"), size := mirror.IN_CASE.size + 1)
    for name in ("model.ckpt", "data/run.session.json"):
        pad(workspace.root / name, mirror.LIMIT.size + 1)
    opened, both = open_target("sim"), ["labels.csv", "weights.bin"]
    reads = {
        "sorted(os.listdir())": ["data", "environment.py", "environments", "model.ckpt"],
        "sorted(os.listdir(b'data'))": [name.encode() for name in both],
        "[sorted(names) for _, _, names in os.walk('data')]": [both],
        "[sorted(names) for _, _, names, _ in os.fwalk('data')]": [both],
        "[sorted(names) for folder, _, names, _ in os.fwalk() if folder == './data']": [both],
        "[os.read(os.open('weights.bin', 0, dir_fd=at), 7) for *_, at in os.fwalk('data')]": [b"weights"],
        "[os.stat('weights.bin', dir_fd=at).st_size for *_, at in os.fwalk('data')]": [size],
        "sorted(path.name for path in Path('data').iterdir())": both,
        "[path.read_text() for path in Path().rglob('*.csv')]": ["a,b\n1,2"],
        "sorted((each.stat().st_size, each.is_file()) for each in os.scandir('data'))": [(7, True), (size, True)],
        "open(*glob.glob('*/*.bin')).read(7), sorted(os.listdir('data'))": ("weights", both),
        "os.listdir('data') and os.remove('data/weights.bin') or os.listdir('data')": ["labels.csv"],
        "os.listdir('data') and shutil.rmtree('data') or os.mkdir('data') or os.listdir('data')": [],
        "sorted(os.listdir(shutil.copytree('data', 'copy')))": both,
    }
    assert {read: play(opened, read)[0] for read in reads} == {read: repr(value) for read, value in reads.items()}
    assert "not empty" in play(opened, "os.remove('data/labels.csv'), os.rmdir('data')")[0]
    assert "@files" not in play(opened, "everything()")[1]


@pytest.mark.slow
@each_user
@pytest.mark.parametrize("kernel", [list, without_landlock], ids=["as it is", "without Landlock"])
def test_nothing_reaches_the_users_files(files, user, kernel, monkeypatch):
    for name in ("PWD", "OLDPWD"):
        monkeypatch.setenv(name, str(files))
    before = contents(files)
    changes = [
        "os.chmod('data/deep/a.txt', 0o600), os.truncate('linked/b.txt', 0)",
        "sqlite3.connect('data/shop.db').executescript('drop table t')",
        "ctypes.CDLL(None).truncate(b'notes.txt', ctypes.c_long(1))",
        "shell('echo x > notes.txt; echo x >> linked/b.txt; chmod 700 data; rm environments/sim/beside.txt')",
        "shell('cd - && echo x > notes.txt'), Path(os.environ['PWD'], 'notes.txt').write_text('x')",
        "os.rename('data/deep', 'elsewhere'), os.remove('beside.txt')",
        "shutil.rmtree(Path('data').resolve()), shutil.rmtree(os.path.realpath('linked'))",
        "sorted(os.listdir()), open('notes.txt').read()",
    ]
    script = "".join(f"step {json.dumps(change)}\n" for change in changes)
    command = [str(Path(sys.executable).with_name("workbench")), "run", "sim", "--script", "-", "--json", "--yes"]
    ran = subprocess.run(user(kernel(command)), input=script, capture_output=True, text=True)
    assert "(['elsewhere', 'environment.py', 'environments', 'notes.txt'], 'x" in ran.stdout, ran.stdout + ran.stderr
    assert contents(files) == before


def test_the_state_shows_only_changes_and_the_next_instance_sees_none(files, open_target):
    opened = open_target("sim")
    assert "@files" not in play(opened, "everything()", "shell('cat notes.txt')")[1]
    _, state = play(opened, "everything()", "shell('printf ALPHA > data/deep/a.txt; rm notes.txt; printf n > new')")
    deep = {"$type": "folder", "a.txt": "ALPHA"}
    assert state["@files"] == {
        "$type": "folder",
        "data": {"$type": "folder", "deep": deep},
        "new": "n",
        "notes.txt": {"$value": "removed", "$type": "file"},
    }
    after = "open('data/deep/a.txt').read(), os.path.exists('notes.txt'), os.path.exists('new')"
    assert play(opened, after)[0] == repr(("alpha", True, False))


def test_hidden_files_tasks_and_sessions_are_never_shown(workspace, write, open_target):
    root = workspace.root
    write("environments/sim/environment.py", ENVIRONMENT)
    for name in ("environments/sim/tasks/good.task.yaml", "data/plain.yml", "data/old.task.yaml.bak"):
        write(name, TASK)
    for name in (".env", "data/.key", "data/.git/config", "data/run.session.json", "sessions/notes.txt"):
        write(name, "swordfish")
    write("data/run.json", '{"kind":"workbench-sessions","format":1,"sessions":["swordfish"]}')
    write("data/tasks/problem.json", "{}")
    links = {"key": "../.env", "git": ".git", "answers": "../environments/sim/tasks", "up": "..", "old": "../sessions"}
    for name, target in {**links, "config": ".git/config", "note": "../sessions/notes.txt"}.items():
        (root / "data" / name).symlink_to(target)
    opened = open_target("sim")
    shown = ["data", "data/tasks", "data/tasks/problem.json", "environment.py"]
    shown += ["environments", "environments/sim", "environments/sim/environment.py"]
    assert play(opened, "everything()")[0] == repr(shown)
    paths = [".env", "data/../.env", "data/up/.env", "tasks", "environments/sim/tasks/good.task.yaml", "data/key"]
    assert play(opened, f"[path for path in {paths} if os.path.exists(path)]")[0] == "[]"
    assert play(opened, "shell('grep -Rl swordfish .')")[0] == "''"


def test_the_real_files_are_fingerprinted_and_edits_are_seen(files, write, open_target):
    write("environments/sim/environment.py", ENVIRONMENT + "\nTEXT = open('da' + 'ta/deep/a.txt').read()")
    opened = open_target("sim")
    assert play(opened, "TEXT")[0] == "'alpha'"
    assert str(files / "data/deep/a.txt") in opened.loaded.data
    assert str(files / "notes.txt") not in opened.loaded.data
    write("data/deep/a.txt", "omega")
    assert play(opened, "TEXT")[0] == "'omega'"


def test_past_the_limit_there_is_a_message_that_cannot_be_swallowed(workspace, write, open_target):
    careful = "\ndef careful():\n  try: return open('da' + 'ta/huge.bin')\n  except Exception: return []"
    write("environments/sim/environment.py", ENVIRONMENT + careful)
    write("data/small.txt", "small")
    pad(workspace.root / "data/huge.bin", mirror.LIMIT.size + 1)
    opened = open_target("sim")
    assert play(opened, "open('data/small.txt').read()")[0] == "'small'"
    assert "'data/huge.bin' is too large to use by a relative path" in play(opened, "careful()")[0]
    assert play(opened, "shutil.rmtree('data') or os.path.exists('data/small.txt')")[0] == "False"


def test_an_sdk_environment_that_imports_another_framework_starts_empty(write, open_target):
    write("notes.txt", "mine")
    source = """
        import os
        import gymnasium
        from workbench.sdk import Environment

        class Plain(Environment):
            def reset(self, scenario):
                return str((os.listdir(), os.path.exists("notes.txt")))
    """
    with open_target(write("plain.py", source)).begin() as episode:
        assert "([], False)" in str(episode.recording.steps[0].observation)
        assert "@files" not in episode.recording.state_at(0)
