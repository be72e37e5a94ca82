"""Harbor's own trials, on the bubblewrap engine. No test reaches a container engine's socket."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.hub_server import OLD, hub_server
from tests.interop.harbor_base import base_folder
from tests.interop.harbor_settings import kept_apart
from tests.interop.harbor_tasks import (
    DOCKERFILE,
    GREETING,
    PYTEST,
    SOUND,
    TOTAL,
    TWO_STEPS,
    pays_if,
    script,
    write_task,
)
from tests.interop.interpreters import python_for
from tests.users import as_ordinary_user
from tests.waiting import until
from workbench.agents.policies import PolicyPlan, PolicySeat
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError, RunError
from workbench.model.pointer import lookup
from workbench.model.target import Options
from workbench.play import scratch
from workbench.play.open_target import OpenTarget
from workbench.play.player import Player
from workbench.play.replay import replay
from workbench.targets.consent import NeedsConsent
from workbench.targets.workspace import Workspace

REPOSITORY = Path(__file__).parents[2]
PYTHON, BASE = python_for("harbor"), str(base_folder())
FLAGS = ("--python", PYTHON, "--base", BASE)
_DOWNLOAD_FAILS = "echo 'curl: (6) Could not resolve host: example.invalid' >&2\n"
ODD = {
    "no-runner": TOTAL | {"tests/test.sh": PYTEST.replace("python3 -m pytest", _DOWNLOAD_FAILS + "uvx pytest")},
    "no-library": TOTAL | {"tests/test_outputs.py": "import absent_library\n"},
    "bad-tests": TOTAL | {"tests/test_outputs.py": "def test_it(:\n"},
    "no-reward": GREETING | {"tests/test.sh": script("echo the last words")},
    "slow-verifier": GREETING | {"task.toml": "[verifier]\ntimeout_sec = 0.3\n", "tests/test.sh": script("sleep 60")},
    "needless-download": GREETING | {"tests/test.sh": pays_if(_DOWNLOAD_FAILS + "grep -q hello /app/greeting")},
    "asks-for-a-program": {name: text for name, text in GREETING.items() if name != "solution/solve.sh"}
    | {"instruction.md": "Install a program named greet.", "tests/test.sh": pays_if("greet")},
    "junit": TOTAL
    | {"tests/test.sh": PYTEST.replace("--ctrf /logs/verifier/ctrf.json", "--junitxml /logs/verifier/j.xml")},
    "no-report": TOTAL | {"tests/test.sh": PYTEST.replace("--ctrf /logs/verifier/ctrf.json", "")},
    "little-time": GREETING | {"task.toml": "[agent]\ntimeout_sec = 1.5\n"},
    "wants-a-key": GREETING | {"task.toml": '[environment.env]\nKEY = "${SHOP_KEY}"\n'},
    "compose": GREETING | {"environment/docker-compose.yaml": "services: {}\n"},
    "bad-build": GREETING | {"environment/Dockerfile": DOCKERFILE + "RUN echo no such package; false\n"},
    "bad-toml": GREETING | {"task.toml": "[agent\n"},
    "odd-solution": GREETING
    | {
        "task.toml": '[solution.env]\nWORD = "hel lo"\n',
        "solution/solve.sh": "#!/bin/bash\n[ $(/solution/it\\'s/size) = 256000 ] && echo ${WORD/ } > greeting",
        "solution/it's/size": script("wc -c < /solution/blob"),
        "solution/blob": bytes(range(256)) * 1000,
    },
}


@pytest.fixture(scope="module", autouse=True)
def _apart(tmp_path_factory):
    with kept_apart(tmp_path_factory.mktemp("harbor")) as variables:
        variables.setenv("SHOP_KEY", "k3y-0f-th3-us3r-9182")
        yield


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """All tasks in one folder, so that Harbor is imported once."""
    root = tmp_path_factory.mktemp("tasks").resolve()
    for name, files in (SOUND | ODD).items():
        write_task(root / "set" / name, files)
    (root / "set/odd-solution/solution/it's/size").chmod(0o755)
    (root / "private").write_text("One of the user's files.")
    (write_task(root / "set/linked", GREETING) / "instruction.md").unlink()
    (root / "set/linked/instruction.md").symlink_to(root / "private")
    (root / "set/dirhash.py").write_text("raise SystemExit('code of the folder ran outside the container')")
    with OpenTarget(Workspace(root), str(root / "set"), Options({"base": BASE}, PYTHON, timeout=20)) as opened:
        yield opened


def bash(command):
    return Action.call("bash", {"command": command})


def play(opened, scenario, *commands, finish=True):
    with opened.begin(scenario) as episode:
        episode.play([bash(each) if isinstance(each, str) else each for each in commands] + [FINISH] * finish)
        return episode.recording


def solve(opened, scenario):
    with opened.begin(scenario) as episode:
        turns = PolicySeat(PolicyPlan("reference"), opened).begin(episode.recording, lambda: episode.driver)
        while not episode.ended:
            episode.send(turns.next(episode.recording).action)
        return episode.recording


def result(recording):
    return recording.session.outcome, recording.session.reward


def running(word):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] * (word.encode() in file.read_bytes().split(b"\0"))
        except OSError:
            continue
    return found


@pytest.mark.parametrize(
    ("agent", "ours", "returns"), [("oracle", solve, [1, 0.75, 1, 1]), ("nop", play, [0, 0.25, 0, 0])]
)
def test_rewards_are_those_of_harbor_run(opened, tmp_path, agent, ours, returns):
    for name, files in SOUND.items():
        write_task(tmp_path / "tasks" / name, files)
    engine = "workbench.frameworks.harbor.bubblewrap.environment:BubblewrapEnvironment"
    command = [Path(PYTHON).with_name("harbor"), "run", "-p", "tasks", "-a", agent, "-e", engine, "-o", "jobs", "-q"]
    command += ["--ek", f"base={BASE}", "--ek", f"cache={os.environ['WORKBENCH_CACHE']}/harbor"]
    variables = os.environ | {"PYTHONPATH": str(REPOSITORY), "HOME": str(tmp_path)}
    subprocess.run(command, cwd=tmp_path, env=variables, check=True, capture_output=True, timeout=200)
    results = (json.loads(file.read_text()) for file in tmp_path.glob("jobs/*/*/result.json"))
    theirs = {each["task_name"]: each["verifier_result"]["rewards"] for each in results}
    recordings = {name: ours(opened, name) for name in SOUND}
    assert {name: each.steps[-1].info["harbor_rewards"] for name, each in recordings.items()} == theirs
    assert list(map(result, recordings.values())) == [("graded", each) for each in returns]


def test_a_solution_keeps_its_bytes_modes_and_variables(opened):
    assert result(solve(opened, "odd-solution")) == ("graded", 1)
    with opened.begin("asks-for-a-program") as episode:
        assert episode.driver.solution("asks-for-a-program", 0) is None


EDITS = (
    "sed -i s/max/sum/ prices.py; printf '\\0' > 'a b'; ln -s /etc/shadow link",
    "echo last >> /etc/shells; rm /etc/issue; chmod 700 prices.py",
    "mkdir -p /tmp/a/b; echo deep > /tmp/a/b/c",
    "mv /tmp/a /tmp/z; rm 'a b'",
    "rm -r /etc/skel; mkdir /etc/skel; echo own > /etc/skel/.profile",
    "echo more >> /tmp/z/b/c",
    "touch prices.py; cat /etc/shells >/dev/null",
    "echo so far; sleep 600",
    "seq 300000; exit 4",
    "(sleep 600; echo late) & echo started",
)


def test_the_state_is_the_files_that_each_command_changed_on_any_engine(opened):
    with OpenTarget(
        opened.workspace, opened.resolved.target, Options({"base": BASE}, PYTHON, timeout=2), base=opened.workspace.root
    ) as short:
        recording = play(short, "total", *EDITS, finish=False)
    changed = [
        {each.path.removeprefix("/@files"): (each.before, each.after) for each in step.changes}
        for step in recording.steps
    ]
    original, shells = TOTAL["environment/prices.py"], Path(BASE, "etc/shells").read_text()
    assert lookup(recording.state_at(0), "/@files/app/prices.py") == original
    assert changed[1]["/app/prices.py"] == (original, original.replace("max", "sum"))
    assert changed[1]["/app/link"][1] == {"$value": "/etc/shadow", "$type": "symlink"}
    assert changed[2]["/etc/shells"] == (shells, shells + "last\n")
    assert (changed[2]["/etc/issue"][1]["$value"], changed[2]["/modes/~1app~1prices.py"]) == ("removed", ("644", "700"))
    assert changed[4].keys() == {"/app/a b", "/tmp/a", "/tmp/z", "/tmp/z/b", "/tmp/z/b/c"}
    assert (changed[5]["/etc/skel/.bashrc"][1]["$value"], changed[5]["/etc/skel/.profile"][1]) == ("removed", "own\n")
    assert changed[6:] == [{"/tmp/z/b/c": ("deep\n", "deep\nmore\n")}, {}, {}, {}, {}]
    hang, flood, daemon = (step.observation for step in recording.steps[8:])
    assert (hang, daemon) == ("so far\n[The command was stopped after 2 s.]", "started\n")
    assert (flood[:4], flood[-20:], len(flood) < 31_000) == ("1\n2\n", "300000\n[exit code 4]", True)

    task = opened.workspace.root / "set/total"
    command = [PYTHON, Path(__file__).parent / "projects/harbor/any_engine.py", task, BASE, "2", *EDITS]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(REPOSITORY)}, timeout=200)
    first, *steps = map(json.loads, printed.splitlines())
    assert first["@files"] == recording.state_at(0)["@files"]
    assert steps == [[step.observation, [each.to_json() for each in step.changes]] for step in recording.steps[1:]]


@pytest.mark.parametrize("scenario", ["total", "junit", "no-report"])
def test_terms_are_the_single_tests_with_their_output(opened, scenario):
    last = play(opened, scenario, "echo 5 > total.txt").steps[-1]
    assert {term.name: term.score for term in last.terms} == {"reward": 0, "test_total": 0, "test_written": 1}
    failed = next(term for term in last.terms if term.name == "test_total")
    assert ("assert 3 == 5" in failed.reason, "1 failed, 1 passed" in last.log, last.observation) == (True, True, None)
    assert (failed.source.file, failed.source.line) == (f"{scenario}/tests/test_outputs.py", 7)


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("no-runner", "Harbor reports reward 0.00. The verifier ran no test: /tests/test.sh: line 3: uvx: command not"),
        ("no-library", "No module named 'absent_library'"),
        ("bad-tests", "SyntaxError"),
        ("no-reward", "Harbor reports no reward. The verifier wrote no reward. Its last line was: the last words"),
        ("slow-verifier", "timed out after 0.3 seconds"),
    ],
)
def test_a_verifier_that_did_not_run_is_no_zero(opened, scenario, words):
    recording = play(opened, scenario)
    assert result(recording) == ("grader_error", None)
    assert words in recording.steps[-1].terms[0].reason


@pytest.mark.parametrize(
    ("scenario", "command"),
    [
        ("total", "echo 'def total(:' > prices.py"),
        ("total", "echo 'import absent_library' > prices.py"),
        ("total", "rm /usr/bin/python3"),
        ("needless-download", "true"),
        ("asks-for-a-program", "true"),
    ],
)
def test_an_agent_that_failed_gets_zero_even_if_no_test_ran(opened, scenario, command):
    assert result(play(opened, scenario, command)) == ("graded", 0)


def test_the_agent_sees_no_tests_solution_or_keys_and_steps_follow_each_other(opened):
    look = f"ls -A /tests /solution {opened.workspace.root} 2>/dev/null | grep -v :; env | grep KEY; touch one"
    recording = play(opened, "two-steps", look, Action(say="Done."), look)
    seen = [step.observation for step in recording.steps]
    assert seen == [TWO_STEPS["steps/first/instruction.md"], "", TWO_STEPS["steps/second/instruction.md"], "", None]
    assert recording.term_scores() == {"first: reward": 1, "second: reward": 0, "reward": 0.5}
    assert (recording.steps[0].info, recording.state_at(2)["step"]) == ({"engine": "bubblewrap"}, "second")


def test_mistakes_are_invalid_steps_and_an_agent_out_of_time_is_still_graded(opened):
    wrong = (Action.call("sh", {"command": "ls"}), Action.call("bash", {"command": 3}), bash("x" * 200_000))
    both = Action(say="Both.", calls=(*bash("echo a").calls, *bash("echo b").calls))
    recording = play(opened, "little-time", *wrong, both, "echo hello > greeting; sleep 60", finish=False)
    assert [step.error and step.error.kind for step in recording.steps[1:]] == ["invalid"] * 3 + [None] * 2
    assert recording.steps[4].observation == ["a\n", "b\n"]
    assert (result(recording), recording.session.truncated) == (("graded", 1), True)


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("wants-a-key", "WORKBENCH_SHARE=SHOP_KEY"),
        ("compose", "a compose file"),
        ("bad-toml", "cannot run the task bad-toml"),
        ("linked", "outside the tasks"),
        ("nowhere", "no scenario"),
    ],
)
def test_a_task_that_cannot_run_is_refused_by_name(opened, scenario, words):
    with pytest.raises(InputError) as refusal:
        opened.begin(scenario)
    assert words in str(refusal.value)


def test_an_endless_flood_is_stopped_the_same_way_each_time(opened):
    floods = play(opened, "total", *["yes"] * 4, finish=False).steps[1:]
    assert {step.observation[-33:] for step in floods} == {"16 MB of output.]\n[exit code 137]"}


def test_a_failed_build_is_the_environments_error(opened):
    recording = play(opened, "bad-build", finish=False)
    assert (result(recording), "no such package" in recording.steps[0].error.message) == (("env_error", None), True)


def test_the_engine_and_what_leaves_the_container_are_the_users_choice(workspace, open_target):
    task = write_task(workspace.root / "greeting", GREETING)
    with pytest.raises(RunError, match=r"(?s)start docker.*--base FOLDER.*debootstrap"):
        open_target(task, python=PYTHON).begin()
    with pytest.raises(NeedsConsent, match="network"):
        open_target(task, python=PYTHON, args={"base": BASE, "network": True}).begin()
    with pytest.raises(InputError, match="already runs in a container"):
        open_target(task, python=PYTHON, sandbox="bubblewrap").begin()


def test_an_ordinary_user_plays_on_a_base_of_their_own(workspace, tmp_path):
    def run(base, *commands):
        command = [sys.executable, "-m", "workbench", "run", "greeting", "--python", PYTHON, "--base", base, "--json"]
        script = "".join(f"bash {each}\n" for each in commands) + "finish"
        return subprocess.run(
            as_ordinary_user([*command, "--script", "-"]), input=script, capture_output=True, text=True
        )

    write_task(workspace.root / "greeting", GREETING)
    unpack = "echo hello > /tmp/greeting; tar -cf /tmp/a.tar --owner=7 -C /tmp greeting; tar -xf /tmp/a.tar"
    played = json.loads(run(BASE, unpack, "apt-config dump | grep Sandbox::User", "mkdir -p a/b; chmod 0 a").stdout)
    assert (played["reward"], "exit code" in played["steps"][1]["observation"]) == (1, False)
    assert '"root"' in played["steps"][2]["observation"]
    assert "files that only root may list" in json.dumps(played["steps"][3]["changes"])
    (foreign := tmp_path / "foreign").mkdir()
    os.chown(foreign, 4242, 4242)
    assert "sudo chown -R" in json.loads(run(foreign).stdout)["hint"]


def test_what_a_daemon_holds_is_removed_once_the_instance_has_ended(workspace, open_target, monkeypatch):
    """The program stands in for Docker's client, and notes what it is asked."""
    asked = workspace.root / "asked"
    write_task(workspace.root, {"bin/docker": script(f'echo "$@" >> "{asked}"; [ $1 = ps ] && echo c1; [ $1 = info ]')})
    (workspace.root / "bin/docker").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workspace.root / 'bin'}:{os.environ['PATH']}")
    episode = open_target(write_task(workspace.root / "greeting", GREETING), python=PYTHON).begin()
    assert "The engine is docker." in episode.recording.description.notes
    assert "rm --force" not in asked.read_text()
    episode.driver.kill()
    until(lambda: "rm --force --volumes c1" in asked.read_text())
    name = re.search("--filter name=(.*)", asked.read_text())[1]
    assert f"compose --project-name {name}" in asked.read_text()


def test_preview_branch_and_edits_to_the_tests_and_the_dockerfile(workspace, open_target):
    task, told = write_task(workspace.root / "greeting", GREETING), []
    opened = open_target(task, python=PYTHON, args={"base": BASE})
    player = Player.for_target(opened)
    player.progress = told.append
    try:
        player.start()
        player.send(bash("echo hello > greeting"))
        assert scratch.preview_score(opened, player.recording, 1).reward == 1
        assert player.send(bash("ls /tests; cat greeting")).observation.endswith("No such file or directory\nhello\n")
        player.send(bash("echo hi > greeting"), at=0)
        player.send(FINISH)
        assert (result(player.recording), player.recording.session.fork_step) == (("graded", 0), 0)
        assert replay(opened, player.recording).verdict == "same"

        (task / "tests/test.sh").write_text(pays_if("grep -qx hi /app/greeting && [ ! -e /built ]"))
        told.clear()
        assert (player.reload().changed, result(player.recording), told) == (True, ("graded", 1), [])
        (task / "environment/Dockerfile").write_text(DOCKERFILE + "RUN touch /built; sleep 0.3\n")
        assert (player.reload().changed, result(player.recording)) == (True, ("graded", 0))
        assert any("RUN touch /built" in message for message in told)
    finally:
        player.close()


def test_a_repository_is_gated_promoted_and_tested(workspace, cli, tmp_path, monkeypatch):
    free = GREETING | {"tests/test.sh": pays_if("true")}
    files = {
        f"tasks/{task}/{name}": text
        for task, own in (("sound", GREETING), ("free", free))
        for name, text in own.items()
    }
    with hub_server(tmp_path, monkeypatch) as hub:
        hub.repositories = {"datasets/lab/set": {OLD: files | {"adapter.py": "raise SystemExit"}}}
        gate = ("run", "hf:lab/set", *FLAGS, "--yes", "--scenario", "*", "--check", "--json", "--policy")
        solved, idle = cli(*gate, "reference"), cli(*gate, "nothing")
    assert (solved.code, idle.code, "doing nothing pays" in idle.err) == (0, 1, True), solved.err
    session = next(each["session"] for each in solved.json["sessions"] if each["scenario"] == "sound")
    promoted = cli("promote", session, "--name", "oracle")
    assert BASE in (workspace.root / "environments/set/environment.toml").read_text(), promoted.err
    tested = subprocess.run([sys.executable, "-m", "pytest", "-q", "environments"], capture_output=True, text=True)
    assert "1 passed" in tested.stdout, tested.stdout


def test_nothing_is_left_running_after_a_kill(workspace):
    task, seconds = write_task(workspace.root / "greeting", GREETING), f"600.{os.getpid()}"
    (workspace.root / "script").write_text(f"bash setsid sleep {seconds} & sleep {seconds}\n")
    command = [sys.executable, "-m", "workbench", "run", task, *FLAGS, "--script", "script"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as app:
        until(lambda: len(running(seconds)) == 2)
        app.send_signal(signal.SIGKILL)
    until(lambda: not running(seconds))
    assert os.environ["WORKBENCH_CACHE"] not in Path("/proc/self/mountinfo").read_text()
