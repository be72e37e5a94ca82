import subprocess
import sys

import pytest

from tests.desk import edit, record
from workbench.documents.files import AlreadyExists
from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.task_search import passed_over
from workbench.tasks.accept import accept
from workbench.tasks.jobs import run_tasks
from workbench.tasks.opening import player_for_task
from workbench.tasks.promotion import Promotion, draft_task, save_draft, try_draft

HEAD = "format: 1\nenvironment: desk\n"


@pytest.fixture
def run(workspace):
    return lambda path: next(iter(list(run_tasks([path], workspace))))


@pytest.fixture
def promote(open_target):
    def promote(*lines, target="desk", name="t", options=None, **choices):
        opened = open_target(target, **(options or {}))
        recording = record(opened, *lines)
        draft = draft_task(opened, recording, Promotion(name, **choices))
        trial = try_draft(opened, recording, draft)
        save_draft(opened, draft)
        return draft.path, trial

    return promote


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "failure"),
    [
        ("rules.py", ">=", ">", (3, "/reward", "1.00", "0.00")),
        ("environment.py", '"paid": self.paid', '"paid": None', (1, "/observation/paid", "0", "null")),
        ("cases.yaml", "Pay me.", "Pay up.", (0, "/observation", '"Pay me."', '"Pay up."')),
        ("environment.py", "self.paid += amount", "self.paid += amount + 1", (3, "/state/paid", "40", "41")),
    ],
)
def test_a_kept_session_fails_with_step_path_expected_and_actual(desk, promote, run, file, old, new, failure):
    path, trial = promote("look", "pay 40", "finish", state_paths=("/paid",))
    assert (trial.verdict, run(path).status) == ("green", "passed")
    edit(desk / file, old, new)
    result = run(path)
    first = result.failures[0]
    assert (result.status, (first.step, first.path, first.expected, first.actual)) == ("failed", failure)
    assert result.fingerprint_changed


@pytest.mark.slow
def test_a_cheat_is_red_until_it_is_fixed_and_cannot_be_accepted(desk, promote, run):
    path, trial = promote("pay 400", max_reward=0)
    assert trial.verdict == "red"
    assert "expected at most 0.00, got 1.00" in trial.lines()[1]
    assert accept(run(path)) == []
    edit(desk / "rules.py", ">=", "==")
    assert run(path).status == "passed"


@pytest.mark.slow
def test_accepting_rewrites_values_and_keeps_comments(desk, promote, run):
    path, _ = promote("look", "pay 40", "finish", state_paths=("/paid",))
    edit(path, "steps:", "# why this matters\nsteps:")
    edit(desk / "cases.yaml", "due: 40", "due: 50")
    assert len(accept(run(path))) == 4
    result = run(path)
    assert (result.status, result.reward, result.fingerprint_changed) == ("passed", 0.0, False)
    assert "# why this matters" in path.read_text()


@pytest.mark.slow
def test_a_crashed_grader_never_passes_whatever_the_bounds(desk, promote, run):
    edit(desk / "rules.py", "paid >= owed", "1 / 0")
    path, trial = promote("pay 1", "finish", max_reward=5)
    assert (trial.verdict, trial.result.status, trial.result.exit_code) == ("red", "error", 1)
    assert "rules.py:2: ZeroDivisionError" in trial.result.error
    kept, _ = promote("pay 1", "finish", name="kept")
    edit(desk / "rules.py", "1 / 0", "0")
    assert [run(each).status for each in (path, kept)] == ["passed", "passed"]


def test_a_session_that_does_not_repeat_says_so(desk, promote):
    edit(desk / "environment.py", 'return "paid"', "return __import__('uuid').uuid4().hex")
    _, trial = promote("look", "pay 40")
    assert (trial.verdict, trial.difference.step) == ("does_not_repeat", 2)


def test_masked_ids_are_carried_into_later_actions(desk, open_target):
    edit(
        desk / "environment.py", 'return "paid"', "self.slip = 'S-' + __import__('uuid').uuid4().hex; return self.slip"
    )
    edit(
        desk / "environment.py",
        "def look(self) -> dict:",
        "def look(self, slip: str):\n        assert slip == self.slip",
    )
    (desk / "environment.toml").write_text("[masks]\npatterns = ['S-[0-9a-f]+']")
    opened = open_target("desk")
    with opened.begin() as episode:
        slip = episode.send(episode.parse("pay 40")).observation
        episode.send(episode.parse(f"look {slip}"))
    draft = draft_task(opened, episode.recording, Promotion("t", min_reward=1))
    assert try_draft(opened, episode.recording, draft).verdict == "green"


@pytest.mark.slow
def test_from_step_makes_set_up_that_asserts_nothing(workspace, desk, promote, run):
    path, _ = promote("look", "pay 15", "pay 25", "finish", from_step=2)
    assert "setup:\n  - look\n  - pay amount=15\n" in path.read_text()
    edit(desk / "environment.py", '"paid": self.paid', '"other": 1')
    assert run(path).status == "passed"
    player = player_for_task(path, workspace, setup_only=True)
    player.start()
    assert (player.live, player.recording.state_at(2)["paid"], player.recording.ended) == (True, 15, False)
    player.close()


@pytest.mark.slow
def test_an_outside_target_gets_an_environment_toml_and_each_task_its_own_arguments(workspace, promote, run):
    slippery, _ = promote("step 1", "step 2", target="gym:FrozenLake-v1", options={"args": {"map_name": "8x8"}})
    plain, _ = promote("step 1", "step 1", "step 1", target="gym:FrozenLake-v1", name="plain")
    assert slippery == workspace.root / "environments/frozenlake-v1/tasks/t.task.yaml"
    assert 'target = "gym:FrozenLake-v1"' in (slippery.parent.parent / "environment.toml").read_text()
    assert "args: {}" in plain.read_text()
    assert [run(path).status for path in (slippery, plain)] == ["passed", "passed"]


@pytest.mark.slow
def test_a_moved_workspace_still_runs_its_tasks_without_a_database(workspace, desk, promote, monkeypatch, tmp_path):
    desk.rename(workspace.root / "lab")
    promote("pay 40", "finish", target="lab/environment.py")
    workspace.database.unlink()
    moved = workspace.root.rename(tmp_path / "moved")
    monkeypatch.delenv("WORKBENCH_DIR")
    done = subprocess.run([sys.executable, "-m", "pytest", "-q", moved], capture_output=True, text=True, cwd=tmp_path)
    assert "1 passed" in done.stdout
    edit(moved / "lab/rules.py", ">=", ">")
    (moved / "lab/misnamed.task.yml").touch()
    done = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True, cwd=moved)
    assert done.returncode == 1
    assert "step 2, /reward: expected 1.00, got 0.00" in done.stdout
    assert "The fingerprint changed" in done.stdout
    assert "Rename it to end in .task.yaml" in done.stdout
    assert not (moved / "sessions/sessions.db").exists()


@pytest.mark.slow
def test_promotion_never_overwrites_or_leaves_its_folder(desk, promote):
    path, _ = promote("look")
    before = path.read_text()
    with pytest.raises(AlreadyExists):
        promote("pay 1")
    assert path.read_text() == before
    with pytest.raises(InputError, match="cannot be the name"):
        promote("look", name="../escape")


@pytest.mark.slow
@pytest.mark.parametrize(
    "text", ["[/bold] \x1b[2J \x00 \ud800", "no", "007", "1.10", "two\nlines\n", "a: b #c", "x" * 9000]
)
def test_awkward_text_goes_through_a_task(write, open_target, run, text):
    write(
        "echo.py",
        "from workbench import Environment\nclass Echo(Environment):\n    def respond(self, text): return text",
    )
    opened = open_target("echo.py")
    with opened.begin() as episode:
        episode.send(Action(say=text))
    draft = draft_task(opened, episode.recording, Promotion("t"))
    assert try_draft(opened, episode.recording, draft).verdict == "green"
    save_draft(opened, draft)
    edit(opened.workspace.root / "echo.py", "return text", "return text + '!'")
    assert run(draft.path).status == "failed"


def test_a_hand_written_task(desk, write, run):
    body = """scenario: lamp
steps:
  - look
  - {tool: pay, args: {amount: 10}}
  - do: pay 5
    terms: {tidy: 0}
    state: {/paid: 15.00, /notes/x: {$absent: true}}
  - say: 1.10
expect: {reward: {min: 1.00}, terms: {amount: {min: 0.5}}, terminated: true}
"""
    assert run(write("environments/desk/tasks/a.task.yaml", HEAD + body)).status == "passed"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("expect: {terms: {amont: 1}}", "Did you mean 'amount'?"),
        ("expect: {state: {/pad: 0}}", "got (absent)"),
        ("expect: {state: {/ntoes/x: {$absent: true}}}", "Did you mean '/notes'?"),
        ("expect: {state: {/notes.x: {$absent: true}}}", "Did you mean '/notes'?"),
        ("steps:\n  - finish\n  - {do: look, reward: 0}", "1 action not sent"),
    ],
)
def test_an_expectation_that_cannot_be_checked_fails(desk, write, run, body, words):
    result = run(write("environments/desk/tasks/a.task.yaml", HEAD + body))
    assert result.status == "failed"
    assert words in result.lines()[0]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("expcet: {reward: 1}", "line 3: there is no key 'expcet' here.\nDid you mean 'expect'?"),
        ("steps:\n  - do: look\n    rewrd: 1", "line 5: there is no key 'rewrd' here.\nDid you mean 'reward'?"),
        ("expect:\n  reward: {mni: 1}", "line 4: there is no key 'mni' here.\nDid you mean 'min'?"),
        ("expect:\n  reward:", "line 4: expect.reward"),
        ("expect:\n  reward: lots", "line 4: expect.reward"),
        ("expect:\n  reward: true", "line 4: expect.reward"),
        ("expect:\n  reward: {min: 2, max: 1}", "line 4: expect.reward: min (2) is above max (1)"),
        ("expect:\n  state: {paid: 1}", "not a JSON Pointer"),
        ("steps:\n  - look\n  - pay 'x\nexpect: {reward: 1}", "line 5"),
        ("steps:\n  - lok 1\nexpect: {reward: 1}", "line 4: There is no tool 'lok'.\nDid you mean 'look'?"),
        ("scenario: ketle\nexpect: {reward: 1}", "line 3: There is no scenario 'ketle'"),
        ("steps: [look]", "expects nothing"),
        ("format: 1", "appears twice"),
    ],
)
def test_a_broken_task_names_its_line(desk, write, run, body, words):
    result = run(write("environments/desk/tasks/a.task.yaml", HEAD + body))
    assert (result.status, result.exit_code) == ("error", 2)
    assert words in result.error


def test_a_task_from_a_newer_release_is_refused(desk, write, run):
    assert "newer release" in run(write("a.task.yaml", "format: 3\nsomething: new")).error


@pytest.mark.parametrize("name", ["a.task.json", "a", "a.yaml"])
def test_another_file_with_a_tasks_steps_is_named_as_not_run(write, name):
    file = write(f"environments/desk/tasks/{name}", '{"steps": ["pay 40"], "expect": {"reward": 1}}')
    write("environments/desk/tasks/rows.json", '{"steps": 3}')
    assert passed_over(file.parent, set()) == [file]
