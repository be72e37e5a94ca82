import json

import pytest

from tests.agents.quiz import SOURCE
from workbench.agents.scenario_table import ScenarioTable
from workbench.tasks.promotion import Promotion, draft_task, save_draft

pytestmark = pytest.mark.slow


@pytest.fixture
def quiz(write):
    return write("environments/quiz/environment.py", SOURCE)


def play(opened, scenario, answer=None, seed=0, **agent):
    with opened.begin(scenario, seed) as episode:
        episode.keep(opened.store, "rollout").credit({"stop": "ended"} | agent)
        episode.play(map(episode.parse, [f"submit {answer}"] * bool(answer) + ["finish"]))
    return episode.recording


def test_a_run_shows_the_suspect_rows_first_beside_earlier_policies(quiz, cli):
    first = cli("run", "quiz", "--policy", "nothing", "--scenario", "q[1-7]")
    assert "Played 7 of 8 scenarios. 1 suspect row: doing nothing pays on 1." in first.out
    assert "The reference policy has a return on 0 of 7 rows." in first.out
    ran = cli("run", "quiz", "--policy", "reference", "--scenario", "*", "--json").json
    rows = {row["scenario"]: row for row in ran["scenarios"]}
    assert [(name, row["suspect"]) for name, row in rows.items()][:5] == [
        ("q5", ["nothing_pays", "all_tie"]),
        ("q3", ["reference_fails", "all_tie"]),
        ("q2", ["grader_crashed"]),
        ("q7", ["no_reference"]),
        ("q1", []),
    ]
    assert ran["scenario_counts"] == {"played": 8, "total": 8, "suspect": 4}
    assert [rows[name]["agents"]["reference"]["reward"] for name in ("q1", "q2", "q3", "q7")] == [1, None, 0, None]
    assert "nothing" not in rows["q0"]["agents"]
    assert cli("agents", "quiz", "--json").json["scenarios"] == ran["scenarios"]
    lines = [line.split() for line in cli("agents", "quiz").out.splitlines()]
    assert ["q0", "—", "1.00", "—"] in lines
    assert ["q2", "0.00", "crashed", "—", "the", "grader", "crashed"] in lines


def test_only_a_tie_that_should_not_be_is_suspect(quiz, open_target):
    opened = open_target("quiz")
    for policy in ("nothing", "random"):
        play(opened, "q0", name=policy, policy=policy)
    for answer in (2, 2):
        play(opened, "q1", answer, name="reference", policy="reference")
        play(opened, "q4", answer, name="model")
    worst, best = (play(opened, "q6", answer, name="model") for answer in (1, 7))
    play(opened, "q6", 1, seed=1, name="model")
    save_draft(opened, draft_task(opened, best, Promotion("six")))
    table = ScenarioTable(opened)
    assert {row.name: row.why for row in table.rows} == {
        "q4": "all tie",
        "q0": "",
        "q1": "",
        "q6": "",
        "q6 · seed 1": "",
    }
    six = table.rows[3]
    assert (six.cells["model"].reward, six.episode("model").session) == (0.5, worst.session.id)
    assert six.contrast() == (best.session.id, worst.session.id)
    assert (table.tasks, table.played) == ({"q6": 1}, "Played 4 of 8 scenarios.")
    assert [row.name for row in table.unplayed(opened)] == ["q2", "q3", "q5", "q7"]


def test_a_solver_clears_the_rows_that_it_agrees_on_and_marks_the_one_that_it_fails(quiz, open_target):
    opened = open_target("quiz")
    for row, right in (("q0", 1), ("q1", 2), ("q4", 5), ("q6", 7)):
        play(opened, row, right, name="reference", policy="reference")
        play(opened, row, 9 if row == "q4" else right, name="solver", code="a")
        play(opened, row, 9 if row in ("q0", "q1") else right, name="weak", code="b")
    suspects = {row.name: row.suspect for row in ScenarioTable(opened, ["reference", "solver"]).rows if row.suspect}
    assert suspects == {"q4": {"policy_fails": "solver"}}
    assert ScenarioTable(opened, ["reference", "weak"]).suspect_rows == 0


def test_results_from_before_a_change_are_not_current(quiz, write, open_target):
    before = open_target("quiz")
    play(before, "q5", name="nothing", policy="nothing")
    assert ScenarioTable(before).suspect_rows == 1
    quiz.write_text(SOURCE.replace('name == "q5" or ', ""))
    opened = open_target("quiz")
    table = ScenarioTable(opened, today=opened.description)
    assert (table.suspect_rows, table.coverage.checked, table.rows[0].cells["nothing"].text()) == (0, 0, "outdated")

    write("keys.txt", "changed")
    play(opened, "q0", 1, name="model", read={"keys.txt": "as it was"})
    play(opened, "q1", 2, name="mine", code="first")
    play(opened, "q1", 3, name="mine", code="second")
    table = ScenarioTable(opened)
    assert (table.outdated, table.episodes, table.rows[0].cells["mine"].reward) == (3, 1, 0)


REWARDS = """
def right(completions, answer, **_):
    return [None if key == "none" else float(key in text and key != "bad") for text, key in zip(completions, answer)]

def polite(completions, **_):
    return [1.0] * len(completions)

def cost(completions, **_):
    return [-0.001 * len(text) for text in completions]
"""


@pytest.mark.parametrize(
    ("functions", "key", "reason"), [("right", "none", "no_reward"), ("right,polite,cost", "bad", "reference_fails")]
)
def test_the_check_fails_on_a_row_with_no_reward_or_far_less_than_the_rest(tmp_path, cli, functions, key, reason):
    (tmp_path / "rewards.py").write_text(REWARDS)
    rows = ({"prompt": "Give the answer.", "answer": each} for each in ("1", "22", key, "4444", "55555555"))
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    target = f"reward:{tmp_path}/rewards.py:{functions}", "--data", tmp_path / "rows.jsonl"
    ran = cli("run", *target, "--policy", "reference", "--scenario", "*", "--check", "--json")
    assert {row["scenario"]: row["suspect"] for row in ran.json["scenarios"] if row["suspect"]} == {"2": [reason]}
    assert ran.code == 1
