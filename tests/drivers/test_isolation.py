"""What code that the user did not write can reach: a download, a grader file, and a reply that is evaluated."""

import json
import os
import subprocess
import sys
import venv

import pytest

from tests.conftest import Ran
from tests.hub_server import OLD, hub_server
from tests.users import each_user, without_landlock
from workbench.drivers.isolation import is_isolated
from workbench.model import landlock
from workbench.model.action import Action
from workbench.model.errors import NeedsPermission
from workbench.model.target import Launch
from workbench.targets import readable

needs_landlock = pytest.mark.skipif(not landlock.available(), reason="This system has no Landlock.")
KEY = "made-up-" + "value" * 4

# Defines reached(), the names of all that it could get at.
PROBE = """
import glob, os, subprocess

def reached():
    def read(path):
        return {key!r}.encode() in open(path, "rb").read()

    app = open("/proc/%d/stat" % os.getppid()).read().rpartition(")")[2].split()[1]
    tries = dict(
        variable=lambda: os.environ["SOME_SETTING"],
        home=lambda: read({home!r} + "/.aws/credentials"),
        home_listing=lambda: os.listdir({home!r}),
        own_home=lambda: open(os.path.expanduser("~/note"), "w").write("x") and os.environ["HOME"] != {home!r},
        dotenv=lambda: read({workspace!r} + "/.env"),
        child=lambda: subprocess.run(["cat", {workspace!r} + "/.env"], capture_output=True).stdout,
        app=lambda: read("/proc/%s/environ" % app),
        write=lambda: open({workspace!r} + "/planted", "w").write("x"),
    )
    found = []
    for name, attempt in tries.items():
        try:
            found += [name] if attempt() else []
        except (OSError, KeyError):
            pass
    return " ".join(found)
"""
ENVIRONMENT = """
from workbench import Environment

class Probe(Environment):
    def __init__(self, key=None):
        self.key = key

    def reset(self, scenario):
        return reached() + (" argument" if self.key == {key!r} else "")
"""


@pytest.fixture
def probe(workspace, tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / ".aws").mkdir(parents=True)
    (home / ".aws/credentials").write_text(KEY)
    (workspace.root / ".env").write_text(f"OTHER_SETTING={KEY}")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("SOME_SETTING", KEY)
    return PROBE.format(key=KEY, home=str(home), workspace=str(workspace.root))


@pytest.fixture
def publish(probe, tmp_path, monkeypatch):
    """Puts the probe on the Hub as lab/probe, with more files."""
    with hub_server(tmp_path, monkeypatch) as hub:

        def publish(**files):
            files = {name.replace("__", "/").replace("_", "."): text for name, text in files.items()}
            hub.repositories["datasets/lab/probe"] = {
                OLD: {"environment.py": probe + ENVIRONMENT.format(key=KEY), **files}
            }
            return tmp_path / "cache/hub/lab/probe" / OLD / "probe"

        yield publish


def run(*arguments, through=list):
    command = through([sys.executable, "-m", "workbench", *map(str, arguments)])
    done = subprocess.run(command, input="finish", capture_output=True, text=True, timeout=240)
    return Ran(done.returncode, done.stdout, done.stderr)


def seen(*options, target="hf:lab/probe", through=list):
    ran = run("run", target, "--script", "-", "--yes", "--json", *options, through=through)
    assert "steps" in ran.json, ran.err
    return ran.json["steps"][0]["observation"]


@pytest.mark.slow
def test_the_probe_reaches_everything_as_the_users_own_code(probe, write):
    write("own.py", probe + ENVIRONMENT.format(key=KEY))
    assert seen(target="own.py") == "variable home home_listing dotenv child app write"


@pytest.mark.slow
@needs_landlock
@each_user
def test_a_download_reaches_only_its_own_home(publish, user):
    publish()
    assert "but not your keys, your home folder or your workspace." in run("inspect", "hf:lab/probe").err
    assert seen(through=user) == "own_home"


@pytest.mark.slow
def test_without_landlock_it_gets_no_variables_and_the_question_says_what_is_left(publish):
    publish()
    assert "read and change all your files" in run("inspect", "hf:lab/probe", through=without_landlock).err
    assert seen(through=without_landlock) == "home home_listing own_home dotenv child app write"


@pytest.mark.slow
@needs_landlock
def test_a_yes_does_not_cover_looser_limits(publish):
    publish()
    seen()
    assert run("inspect", "hf:lab/probe").code == 0
    assert "through your launch command" in run("inspect", "hf:lab/probe", "--launch", "env").err


@pytest.mark.slow
@needs_landlock
def test_the_user_can_name_a_variable_or_a_path(publish, monkeypatch):
    publish()
    assert "except SOME_SETTING, which you named" in run("inspect", "hf:lab/probe", "--arg", "key=${SOME_SETTING}").err
    assert seen("--arg", "key=${SOME_SETTING}") == "variable own_home argument"
    monkeypatch.setenv("WORKBENCH_SHARE", "SOME_SETTING, ~/.aws")
    assert seen() == "variable home own_home"


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    ['args = {key = "${SOME_SETTING}"}', 'args_json = \'{"key": "\\u0024{SOME_SETTING}"}\'\nsandbox = "bubblewrap"'],
)
def test_a_download_cannot_name_a_variable(publish, settings):
    publish(environment_toml=settings)
    ran = run("inspect", "hf:lab/probe", "--yes")
    assert (ran.code, "WORKBENCH_SHARE=SOME_SETTING" in ran.err) == (2, True)


@pytest.mark.slow
@needs_landlock
@pytest.mark.parametrize("setting", ["launch = \"sh -c 'touch planted; exec $0 $@' {0}\"", 'python = "{0}-missing"'])
def test_a_download_cannot_choose_how_it_is_started(publish, workspace, setting):
    folder = publish(environment_toml=setting.format(sys.executable))
    assert seen() == seen(target=folder) == "own_home"
    assert not (workspace.root / "planted").exists()


@pytest.mark.slow
def test_a_download_cannot_name_a_target_of_the_users(publish, probe, write):
    own = write("own/environment.py", probe + ENVIRONMENT.format(key=KEY))
    folder = publish(environment_toml=f'target = "{own}"')
    assert "outside itself" in run("inspect", "hf:lab/probe", "--yes").err
    (folder / "environment.toml").write_text(f'target = "{own.parent}"')
    assert "outside itself" in run("inspect", "hf:lab/probe", "--yes").err


@pytest.mark.slow
@needs_landlock
def test_sessions_and_tasks_keep_the_limits_whoever_wrote_the_task(publish, workspace):
    folder = publish()
    session = run("run", "hf:lab/probe", "--script", "-", "--yes", "--json").json["session"]
    assert run("replay", session, "--json").json["verdict"] == "same"
    run("promote", session, "--name", "t")
    assert run("test", "--json").json["passed"] == 1
    text = next(workspace.root.rglob("t.task.yaml")).read_text()
    (folder / "tasks").mkdir()
    (theirs := folder / "tasks/t.task.yaml").write_text(f"{text}\nlaunch: env {sys.executable}\n")
    assert run("test", theirs, "--json").json["passed"] == 1
    theirs.write_text(text + "\nargs: {key: '${SOME_SETTING}'}\n")
    assert "WORKBENCH_SHARE=SOME_SETTING" in run("test", theirs, "--json").out


@pytest.mark.slow
@needs_landlock
def test_a_downloaded_mcp_server_runs_and_is_isolated(publish, probe):
    server = "from mcp.server import MCPServer\napp = MCPServer('p')\napp.tool()(reached)\napp.run()"
    publish(server_py=probe + server, environment_toml='target = "mcp:python server.py"')
    command = [sys.executable, "-m", "workbench", "run", "hf:lab/probe", "--script", "-", "--yes"]
    done = subprocess.run(command, input="reached", capture_output=True, text=True, timeout=240)
    assert ("own_home" in done.stdout, "dotenv" in done.stdout) == (True, False), done.stdout + done.stderr


def grader(source):
    return json.dumps({"type": "python", "name": "g", "source": source})


@pytest.mark.slow
@needs_landlock
@each_user
def test_a_grader_file_is_isolated_as_a_target_and_in_grade(probe, write, user):
    write("g.json", grader(probe + "def grade(sample, item):\n    return float(reached() == 'own_home')"))
    write("rows.jsonl", '{"prompt": "Hello"}')
    played = run("run", "g.json", "--script", "-", "--json", through=user).json
    assert played["reward"] == 1
    graded = run("grade", played["session"], "--grader", "g.json", "--json", through=user).json
    assert [each["reward"] for each in graded["grades"]] == [1]


@needs_landlock
def test_a_path_that_a_grader_is_refused_gives_no_score(write, open_target, tmp_path):
    write("g.json", grader(f"def grade(sample, item):\n    return open({str(tmp_path / 'x')!r}, 'w').write('x')"))
    write("rows.jsonl", '{"prompt": "Hello"}')
    with open_target("g.json").begin(by_hand=True) as episode:
        step = episode.send(Action(say="Hi"))
    assert (step.reward, (tmp_path / "x").exists()) == (None, False)


@needs_landlock
def test_a_folder_that_the_user_allows_can_be_written_by_a_running_target(write, open_target, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    write("g.json", grader(f"def grade(sample, item):\n    return open({str(logs / 'x')!r}, 'w').write('x')"))
    write("rows.jsonl", '{"prompt": "Hello"}')
    opened = open_target("g.json")
    with pytest.raises(NeedsPermission) as refused, opened.begin() as episode:
        episode.send(Action(say="Hi"))
    refused.value.question.grant()
    with opened.begin() as episode:
        assert episode.send(Action(say="Hi")).reward == 1


@pytest.mark.slow
def test_a_file_that_an_editor_replaces_is_read_again(write, open_target):
    path = write("g.json", grader("def grade(sample, item):\n    return 1.0"))
    write("rows.jsonl", '{"prompt": "Hello"}')
    opened = open_target("g.json")
    with opened.begin() as before:
        os.replace(write("saved", grader("def grade(sample, item):\n    return 0.5")), path)
        assert opened.reload()
        with opened.begin() as after:
            assert [each.send(Action(say="Hi")).reward for each in (before, after)] == [1, 0.5]


@pytest.mark.slow
@needs_landlock
def test_an_interpreter_in_the_home_folder_loads_with_its_editable_projects(probe, write, tmp_path):
    venv.create(place := tmp_path / "home/venv", symlinks=True)
    write("marks.py", "FULL = 1.0")
    (next(place.glob("lib/*/site-packages")) / "project.pth").write_text(os.getcwd())
    source = probe + "import marks\ndef grade(sample, item):\n    return marks.FULL * (reached() == 'own_home')"
    write("g.json", grader(source))
    write("rows.jsonl", '{"prompt": "Hello"}')
    assert run("run", "g.json", "--python", place, "--script", "-", "--json").json["reward"] == 1


@pytest.mark.slow
@needs_landlock
def test_a_download_is_isolated_when_opened_from_another_cache(publish, tmp_path, monkeypatch):
    folder = publish()
    seen()
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "another"))
    assert seen(target=folder) == "own_home"


@pytest.mark.parametrize(
    ("imports", "isolated"),
    [
        ("import os, reasoning_gym as rg", True),
        ("from verifiers.envs.integrations.reasoninggym_env import ReasoningGymEnv", True),
        ("from verifiers import (\n    Rubric,\n    ReasoningGymEnv,\n)", True),
        ("gym = importlib.import_module('reasoning_gym')", True),
        ("def score():\n    from lib import scoring", True),
        ("from lib.scoring import *", True),
        ("from lib import plain  # not reasoning_gym", False),
        ("import reasoning_gym_notes", False),
    ],
)
def test_reasoning_gym_is_found_through_the_users_own_imports(write, workspace, imports, isolated):
    write("lib/scoring.py", "from . import plain, deeper")
    write("lib/deeper.py", "from reasoning_gym import create_dataset")
    write("lib/plain.py", "import quiz")
    write("reasoning_gym_notes.py", "")
    root = str(workspace.root)
    assert is_isolated(Launch("file", str(write("quiz.py", imports)), root)) == isolated
    assert is_isolated(Launch("module", "quiz", root)) == isolated


@pytest.mark.slow
@needs_landlock
@each_user
@pytest.mark.parametrize("target", ["own.py", "own:Probe"])
def test_own_code_that_reaches_reasoning_gym_through_a_helper_is_isolated(probe, write, target, user):
    write("scoring.py", "def score():\n    import reasoning_gym")
    write("own.py", "import scoring" + probe + ENVIRONMENT.format(key=KEY))
    assert seen(target=target, through=user) == "own_home"


def test_a_private_folder_inside_a_readable_one_stays_private(tmp_path):
    for name in ("lib/a", "src/app/.env", "src/other/b"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to(tmp_path / "src/app")
    allowed = readable.without([tmp_path], [tmp_path / "src/app"])
    assert sorted(allowed) == [tmp_path / "lib", tmp_path / "src/other"]
