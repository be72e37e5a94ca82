"""A grader file and its rows, opened as a target."""

import json
from pathlib import Path

import pytest

from tests.graders.examples import check, multi, python, row, score_model
from workbench.agents.graders import FileGrader
from workbench.audit.run import audit
from workbench.frameworks.rft.code import Program
from workbench.frameworks.rft.rows import read_rows
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError
from workbench.model.graders.kinds import PythonCode
from workbench.model.target import Options
from workbench.play import scratch
from workbench.play.replay import replay
from workbench.targets.resolving import resolve
from workbench.tasks.jobs import run_tasks
from workbench.tasks.promotion import Promotion, draft_task, save_draft

FIND = {"type": "function", "function": {"name": "find", "parameters": {"type": "object"}}}
ROWS = row("5 + 7?", "12"), row("Look it up.", "57", tools=[FIND])


def played(opened, action, scenario=None):
    with opened.begin(scenario).keep(opened.store, "run") as episode:
        episode.send(action)
    return episode.recording


@pytest.mark.slow
def test_rows_are_scenarios_and_graders_are_terms_through_the_whole_loop(workspace, grader_file, open_target):
    short = python("SEEN.append(1); return float(len(sample['output_text']) < 3) / len(SEEN)", "SEEN = []")
    grader_file(multi("0.75 * right + short / 4", right=check("like"), short=short), *ROWS, name="sums/grader.json")
    opened = open_target("sums/grader.json")
    assert [(each.id, each.summary) for each in opened.scenarios("look")] == [("1", "Look it up.")]
    assert [(term.name, term.weight) for term in opened.description.terms] == [("right", 0.75), ("short", 0.25)]
    long = played(opened, Action(say="It is 57."), "1")
    assert (long.steps[0].observation, long.tools_at(0)[0].name, long.session.reward) == ("Look it up.", "find", 0.75)
    assert long.state_at(0)["item"]["answer"] == "57"
    assert scratch.explain(opened, long, 1, "right").term.reason == '"It is 57." contains "57"'
    (traced,) = scratch.explain(opened, long, 1, "short").functions
    assert "9 < 3 → False" in [value for line in traced.lines for value in line.values]
    with opened.begin() as first:
        first.send(FINISH)
        with first.reset(None, 0) as second:
            second.send(Action(op="set", args={"path": "/item/answer", "value": "13"}))
            assert (first.recording.session.reward, second.send(Action(say="13")).reward) == (0.25, 1)
    with pytest.raises(InputError, match="no scenario '2'"):
        opened.begin("2")

    draft = draft_task(opened, long, Promotion("wordy"))
    save_draft(opened, draft)
    (newcomer := workspace.root / "sums/more.jsonl").write_text("{}")
    assert [each.status for each in run_tasks([draft.path], workspace)] == ["passed"]
    newcomer.unlink()
    assert {Path(each).name for each in opened.load().data} == {"grader.json", "rows.jsonl"}
    grader_file(multi("right * short", right=check("like"), short=short), name="sums/grader.json")
    assert opened.reload()
    again = replay(opened, long)
    assert (again.verdict, again.reward) == ("reward_changed", 0)


@pytest.mark.slow
def test_the_audit_finds_that_a_substring_check_accepts_wrong_answers(grader_file, open_target):
    report = audit(open_target(grader_file(check("like"), ROWS[0])), only=["wrong_answers"], budget=600)
    assert ("wrong_accepted", "proven") in {(each.kind, each.level) for each in report.findings}


def test_a_model_grader_is_asked_in_play_and_never_again(grader_file, open_target, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    model.script += ['{"result": 0.5}', "Splendid!"]
    opened = open_target(grader_file(score_model(), *ROWS))
    good, bad = (played(opened, Action(say=text)) for text in ("12", "twelve"))
    assert [(each.session.outcome, each.session.reward) for each in (good, bad)] == [
        ("graded", 0.5),
        ("grader_error", None),
    ]
    assert [replay(opened, each).verdict for each in (good, bad)] == ["same", "same"]
    with FileGrader(opened.workspace, opened.store, Path("grader.json"), Options()) as grader:
        assert (grader.grade(good).reward, len(model.requests)) == (0.5, 2)


def test_the_data_is_named_from_the_graders_folder(workspace, grader_file, write):
    grader_file(check(), *ROWS, name="a/grader.json")
    write("rows.jsonl", "{}")

    def data(target, exact=False, **args):
        return resolve(workspace, target, Options(args), exact_args=exact).launch.args.get("data")

    assert data("a/grader.json") == data("a") == data("a", exact=True, data="rows.jsonl") == "rows.jsonl"
    assert data("a/grader.json", data="rows.jsonl") == "../rows.jsonl"
    write("a/other.jsonl", "{}")
    assert (data("a/grader.json"), data("a/grader.json", data="other.jsonl")) == (None, "other.jsonl")
    with pytest.raises(InputError, match=r"Did you mean 'grader\.json'"):
        data("a/gradr.json")


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        ("{}", None, "Beside it are rows.jsonl"),
        ("{}", "row.jsonl", "Did you mean 'rows.jsonl'?"),
        ("\n", "rows.jsonl", "holds no rows"),
        ('{}\n\n{"a": }', "rows.jsonl", "rows.jsonl, line 3, column 7"),
        ("{}\n[]", "rows.jsonl", "line 2: A row must be a JSON object"),
        ('{"messages": ["hi"]}', "rows.jsonl", "line 1: `messages`"),
        ('{"tools": [{"type": "function"}]}', "rows.jsonl", "line 1: `tools`"),
    ],
)
def test_bad_data_is_named_by_its_line(write, text, data, words):
    with pytest.raises(InputError) as error:
        read_rows(write("rows.jsonl", text).parent, data)
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("ids", "names"), [(["x", 7], ["x", "7"]), (["x", "x"], ["0", "1"]), (["1", None], ["0", "1"])]
)
def test_rows_go_by_their_ids_if_each_has_its_own(workspace, ids, names):
    text = "\r\n".join(json.dumps({"item": {"id": each}}) for each in ids)
    (workspace.root / "rows.jsonl").write_text(text, encoding="utf-16")
    assert list(read_rows(workspace.root, "rows.jsonl")) == names


@pytest.mark.parametrize(
    ("source", "words"), [("\ndef grade(:", "the source of 'a', line 2"), ("def score(s, i): ...", "Rename score")]
)
def test_source_that_is_no_grader_is_a_broken_file(source, words):
    with pytest.raises(InputError) as error:
        Program(PythonCode("a", None, False, source), "grader.json")
    assert words in str(error.value)
