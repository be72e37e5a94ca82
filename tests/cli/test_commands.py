import subprocess
import sys
from dataclasses import replace

import pytest

from tests.desk import edit, record
from workbench.cli.screen import show
from workbench.model.target import Options
from workbench.tasks.regrade import regrade

STEP_FIELDS = {"index", "action", "observation", "reward", "error", "terms", "changes"}


def run(cli, script, *options, target="desk"):
    return cli("run", target, "--script", "-", "--json", *options, stdin=script)


@pytest.mark.slow
def test_run_records_and_show_gives_the_same_document(desk, cli):
    ran = run(cli, 'look\n{"tool": "pay", "args": {"amount": 15}}\n', "--scenario", "lamp", "--seed", 7)
    session = ran.json
    assert (ran.code, session["outcome"], session["reward"], session["seed"]) == (0, "graded", 1.0, 7)
    assert all(set(step) >= STEP_FIELDS for step in session["steps"])
    assert session["steps"][2]["changes"] == [{"op": "replace", "path": "/paid", "before": 0, "after": 15}]
    assert session["steps"][3]["action"] == {"finish": True}
    shown = cli("sessions", "show", session["session"][:5], "--json").json
    assert {**shown, "unsent": []} == {**session, "grades": []}
    (listed,) = cli("sessions", "list", "--json").json["sessions"]
    assert [listed[key] for key in ("session", "target", "steps")] == [session["session"], "desk", 3]


@pytest.mark.slow
def test_actions_after_the_end_are_reported_and_not_sent(desk, cli):
    ran = run(cli, "finish\n\npay 40\n")
    assert (len(ran.json["steps"]), ran.json["unsent"]) == (2, ["pay 40"])
    assert "line 3" in ran.err


def test_a_broken_script_plays_nothing(workspace, desk, cli):
    ran = run(cli, "look\n{oops\n")
    assert (ran.code, "line 2" in ran.err, "line 2" in ran.json["error"]) == (2, True, True)
    assert not workspace.database.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "code", "outcome"),
    [
        ("rules.py", "paid >= owed", "1 / 0", 1, "grader_error"),
        ("environment.py", "self.paid += amount", "1 / 0", 3, "env_error"),
        ("environment.py", "self.paid += amount", "__import__('time').sleep(600)", 3, "timeout"),
        ("environment.py", 'self.due = scenario["due"]', "1 / 0", 3, "env_error"),
    ],
)
def test_failures_have_their_own_outcome_and_exit_code(desk, cli, file, old, new, code, outcome):
    edit(desk / file, old, new)
    ran = run(cli, "look\npay 1\n", "--timeout", 4 if outcome == "timeout" else 120)
    assert (ran.code, ran.json["outcome"], ran.json["reward"]) == (code, outcome, None)
    assert f'{file}", line' in ran.err
    assert cli("sessions", "show", ran.json["session"], "--json").json["steps"] == ran.json["steps"]


@pytest.mark.slow
def test_a_term_s_failure_is_told_once(desk, cli):
    edit(desk / "environment.py", "def amount(self):", "def amount(self):\n        return None")
    lines = cli("run", "desk", "--script", "-", stdin="finish").out.splitlines()
    assert len([line for line in lines if "None" in line]) == 1, lines


@pytest.mark.slow
def test_text_from_an_environment_cannot_drive_the_terminal(desk, cli):
    edit(desk / "environment.py", 'return "paid"', r'print("\x1b[2J"); return "[/bold]\x1b]0;x\x07\x00\ud800"')
    ran = cli("run", "desk", "--script", "-", stdin="pay 1")
    assert r"[/bold]\x1b]0;x\x07\x00\ud800" in ran.out
    assert "\x1b" not in ran.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["inspct", "desk"], "Did you mean 'inspect'?"),
        (["inspect", "dsk"], "Did you mean 'desk'?"),
        (["inspect", "desk", "--scenario", "lmp"], "Did you mean 'lamp'?"),
        (["run", "desk", "--script", "absent.txt"], "Cannot read absent.txt"),
        (["sessions", "show", "zzz"], "sessions list"),
        (["test", "absent"], "no tasks at absent"),
        (["test"], "workbench promote"),
        (["test", "desk"], "workbench promote"),
        (["regrade", "desk", "--scenario", "lmp"], "No session of desk has the scenario 'lmp'"),
        (["audit", "desk", "--budget", "nan"], "give a number"),
        (["audit", "desk", "--json", "--markdown"], "Choose one"),
        (["agents", "desk", "--success", "nan"], "give a number"),
        (["calibrate", "--threshold", "nan"], "give a number"),
        (["new", "desk"], "already exists"),
        (["new", "../x"], "cannot be the name"),
        (["play", "desk"], "needs a terminal"),
    ],
)
def test_bad_input_exits_2_with_advice(desk, cli, arguments, words):
    ran = cli(*arguments)
    assert (ran.code, words in ran.err, "Traceback" in ran.err) == (2, True, False), ran.err


@pytest.mark.slow
def test_a_new_environment_runs_promotes_and_tests(cli):
    assert cli("new", "my-game").code == 0
    described = cli("inspect", "my-game", "--json").json
    assert ([each["id"] for each in described["scenarios"]], described["tools"][0]["name"]) == (
        ["small", "large"],
        "guess",
    )
    session = run(cli, "".join(f"guess {n}\n" for n in range(1, 11)), target="my-game").json
    assert (session["reward"] >= 0.8, session["fingerprint"]) == (True, described["fingerprint"])
    task = cli("promote", session["session"], "--name", "good", "--min-reward", 0.8, "--json").json["task"]
    assert cli("promote", session["session"], "--name", "good").code == 2
    assert cli("promote", session["session"], "--name", "cheat", "--max-reward", 0).code == 0
    tested = cli("test", "--json")
    assert (tested.code, tested.json["passed"], tested.json["failed"]) == (1, 1, 1)
    assert cli("test", task).code == 0


@pytest.mark.slow
def test_the_library_commands_and_consent_for_imported_sessions(desk, cli, open_target):
    session = record(open_target("desk"), "pay 40", "finish").session.id
    cli("sessions", "annotate", session, "--note", "suspicious", "--tag", "later")
    assert cli("sessions", "export", session, "--out", "s.json").code == 0
    assert cli("sessions", "export", session, "--out", "s.json").code == 2
    assert cli("sessions", "delete", session).code == 0
    assert cli("sessions", "search", "suspicious", "--json").json == {"sessions": []}
    assert cli("sessions", "import", "s.json", "--json").json["imported"] == [session]
    assert cli("sessions", "search", "suspicious", "--json").json["sessions"][0]["tags"] == ["later"]
    refused = cli("replay", session)
    assert (refused.code, "--yes" in refused.err) == (2, True)
    assert cli("replay", session, "--yes").code == 0
    (desk / "environment.toml").write_text("acts_on_host = true")
    verdicts = [cli("regrade", "desk", "--json", *flag).json["sessions"][0]["verdict"] for flag in ([], ["--yes"])]
    assert verdicts == ["skipped", "same"]


@pytest.mark.slow
def test_an_imported_session_chooses_no_argument_without_consent(open_target):
    opened = open_target("support-desk")
    recording = record(open_target("support-desk", args={"max_steps": 3}), "finish")
    (result,) = regrade(opened, [replace(recording.session, imported=True)])
    assert (result.verdict, "max_steps=3" in result.lines[0]) == ("skipped", True)
    (result,) = regrade(opened, [replace(recording.session, imported=True)], given=Options({"max_steps": 5}))
    assert result.verdict == "same"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "code", "verdict", "reward", "difference"),
    [
        ("environment.py", "self.notes = 0, {}", "self.notes = 0, []", 0, "same", 1.0, None),
        ("rules.py", ">=", "==", 1, "reward_changed", 0.0, (3, "/reward")),
        ("rules.py", "paid >= owed", "1 / 0", 1, "reward_changed", None, (3, "/reward")),
        ("cases.yaml", "due: 40", "due: 900", 1, "diverged", 0.0, (1, "/observation/due")),
        ("environment.py", "self.paid += amount", "1 / 0", 3, "error", None, (2, "/error")),
    ],
)
def test_replay_verdicts(desk, cli, open_target, file, old, new, code, verdict, reward, difference):
    session = record(open_target("desk"), "look", "pay 400", "finish").session.id
    edit(desk / file, old, new)
    ran = cli("replay", session, "--json")
    first = ran.json["first_difference"]
    assert (ran.code, ran.json["verdict"], ran.json["recorded_reward"], ran.json["reward"]) == (
        code,
        verdict,
        1.0,
        reward,
    )
    assert (first and (first["step"], first["path"])) == difference
    assert verdict != "same" or ran.json["state_differences"][0]["path"] == "/notes"


@pytest.mark.slow
def test_regrade_covers_every_name_of_the_environment_and_only_adds_grades(desk, cli, open_target):
    opened = open_target("desk")
    good = record(opened, "pay 40", "finish").session.id
    cheat = record(open_target(desk / "environment.py"), "pay 400", "finish").session.id
    record(open_target("gym:Taxi-v4"), "step 0")
    cli("promote", cheat, "--name", "cheat", "--max-reward", 0)
    edit(desk / "rules.py", ">=", "==")
    ran = cli("regrade", "desk", "--json")
    assert {each["session"]: each["verdict"] for each in ran.json["sessions"]} == {
        good: "same",
        cheat: "reward_changed",
    }
    assert (ran.code, [task["status"] for task in ran.json["tasks"]]) == (1, ["passed"])
    assert (opened.store.session(cheat).reward, [grade.reward for grade in opened.store.grades(cheat)]) == (1.0, [0.0])
    assert "fell" in cli("regrade", "desk").out


@pytest.mark.slow
def test_regrade_gives_each_session_its_own_arguments(cli, open_target):
    for slippery in (False, True):
        record(open_target("gym:FrozenLake-v1", args={"is_slippery": slippery}), *["step 2"] * 4)
    ran = cli("regrade", "gym:FrozenLake-v1", "--json")
    assert (ran.code, [each["verdict"] for each in ran.json["sessions"]]) == (0, ["same", "same"])


@pytest.mark.slow
def test_compare_names_the_first_difference_terms_and_state(desk, cli, open_target):
    left, right = (record(open_target("desk"), "look", f"pay {amount}", "finish").session.id for amount in (40, 4))
    compared = cli("sessions", "compare", left, right, "--json").json
    assert (compared["first_difference"]["step"], compared["first_difference"]["path"]) == (2, "/action")
    assert {"name": "amount", "left": 1.0, "right": 0.0} in compared["terms"]
    assert "/paid 40 → 4" in cli("sessions", "compare", left, right).out


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        (
            "from workbench.cli import cli; cli(['--help'], standalone_mode=False)",
            "textual mcp rich pydantic sqlite_utils",
        ),
        ("import workbench.tasks.pytest_plugin", "textual pydantic workbench.model"),
        ("from workbench import open_episode", "textual rich click workbench.worker"),
    ],
)
def test_imports_stay_light(code, unwanted):
    probe = f"{code}; import sys; sys.exit(str([name for name in {unwanted.split()} if name in sys.modules]))"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stderr == "[]\n"


def test_bad_usage_with_json_is_a_json_document(cli):
    ran = cli("inspect", "--json")
    assert ran.code == 2 and "TARGET" in ran.json["error"]


def test_a_crash_of_the_screen_is_not_exit_code_0(workspace, monkeypatch):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("gc.set_threshold", lambda threshold: None)
    monkeypatch.setattr("workbench.ui.app.run_app", lambda *arguments: 1)
    with pytest.raises(SystemExit, match="1"):
        show()


@pytest.mark.slow
def test_the_list_marks_sessions_that_the_user_did_not_play(desk, cli, open_target):
    opened = open_target("desk")
    with opened.begin() as episode:
        episode.keep(opened.store, "reload")
    assert "(reload)" in cli("sessions", "list").out
