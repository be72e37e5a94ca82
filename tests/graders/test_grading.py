"""`workbench grade`, on recorded sessions."""

import json
import os
import sys

import pytest
from click.testing import CliRunner

from tests.graders.examples import check, label_model, multi, python, score_model, similar
from tests.model_server import fails
from workbench.agents.graders import FileGrader
from workbench.cli import cli as workbench
from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.errors import InputError
from workbench.model.session import Recording, Session
from workbench.model.step import Step
from workbench.model.target import Options
from workbench.store.sessions import Store
from workbench.targets import consent


@pytest.fixture
def store(workspace):
    store = Store(workspace.database)
    yield store
    store.close()


@pytest.fixture
def said(store):
    """Stores a session that answered so."""

    def said(text, name="aaa", framework="verifiers"):
        session, state = Session(name, "sums", scenario="0"), {"row": {"answer": "12"}}
        recording = Recording(session, Description("sums", framework), state)
        recording.append(Step(observation="5 + 7?"))
        recording.append(Step(1, Action(say=text), terminated=True))
        store.add(recording)
        return recording

    return said


@pytest.fixture
def grade(grader_file, model, monkeypatch):
    """Runs the command in this process."""
    monkeypatch.setattr(consent, "_ask", None)

    def grade(grader, *arguments, as_json=True):
        path = str(grader_file(grader))
        ran = CliRunner().invoke(workbench, ["grade", "--grader", path, *arguments, *["--json"] * as_json])
        assert ran.exception is None or isinstance(ran.exception, SystemExit), ran.exc_info
        return ran.exit_code, json.loads(ran.stdout) if as_json else ran.output

    return grade


def test_sessions_are_scored_on_their_row_and_the_grade_is_stored_once(grade, said, store):
    said("12"), said("13", "bbb")
    for _ in range(2):
        code, result = grade(check(name="exact"), "a", "b", "aaa")
        assert (code, [(each["session"], each["reward"]) for each in result["grades"]]) == (0, [("aaa", 1), ("bbb", 0)])
    assert [(term["name"], term["score"], term["status"]) for term in result["grades"][0]["terms"]] == [
        ("exact", 1, "ok")
    ]
    assert [each.reward for each in store.grades("bbb")] == [0]
    assert grade(check(name="exact"), "b", "--item", '{"answer": 13}')[1]["grades"][0]["reward"] == 1
    assert [(each.grader, each.reward) for each in store.grades("bbb")] == [("exact", 0), ("exact", 1)]


def test_of_several_seats_the_first_is_graded(grade, store):
    steps = Step(seat="0"), Step(1, Action(say="mine"), seat="1"), Step(2, Action(say="theirs"), terminated=True)
    recording = Recording(Session("aaa", "game"), Description("game", "textarena", seats=("0", "1")), None)
    for step in steps:
        recording.append(step)
    store.add(recording)
    assert grade(check(reference="mine"), "a")[1]["grades"][0]["reward"] == 1


def test_a_grader_cannot_pass_for_a_label(grade, said):
    said("12")
    assert grade(check(name="label"), "a")[1]["grades"][0]["grader"] == "grader:label"


def test_a_row_that_is_not_known_fails_only_the_graders_that_read_it(grade, said):
    said("12", framework="HUD")
    code, result = grade(multi("a + b", a=python("return item.get('x', 0)"), b=check(reference="12")), "a")
    (only,) = result["grades"]
    assert (code, only["reward"], [term["score"] for term in only["terms"]]) == (1, None, [None, 1])
    assert "--item" in only["detail"]["error"]


def test_bad_input_exits_with_2_and_stores_nothing(grade, said, store):
    said("12")
    for grader, *arguments in [
        (check(), "a", "--item", "[1]"),
        (check(), "a", "--item", "{"),
        (check(), "a", "zzz"),
        (check("equals"), "a"),
        (score_model(), "a"),
    ]:
        code, result = grade(grader, *arguments)
        assert (code, bool(result["error"])) == (2, True)
    assert store.grades("aaa") == []


def test_a_model_is_asked_once_and_its_reply_is_shown_beside_the_score(grade, said, model):
    said("12")
    model.script += ['{"result": 0.75}', "0.5", "1"]
    code, result = grade(score_model(), "a", "--base-url", model.url)
    assert (code, result["grades"][0]["reward"], result["grades"][0]["detail"]["raw"]) == (0, 0.75, '{"result": 0.75}')
    assert model.requests[0]["messages"][-1]["content"] == "Wanted: 12. Given: 12"
    code, text = grade(score_model(pass_threshold=0.5), "a", as_json=False)
    assert (code, "0.75 × 1" in text, 'reply: {"result": 0.75}' in text) == (0, True, True)
    assert grade(score_model(), "a", "--base-url", model.url, "--again")[1]["grades"][0]["reward"] == 0.5
    assert grade(score_model(), "a", "--base-url", model.url, "--model", "other")[1]["grades"][0]["reward"] == 1
    assert [request["model"] for request in model.requests] == ["judge-1", "judge-1", "other"]


def test_a_bad_reply_is_an_error_that_is_kept(grade, said, model, monkeypatch):
    said("12")
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    model.script += ['{"result": 7}', "good"]
    for _ in range(2):
        code, result = grade(multi("a + b", a=score_model(), b=label_model()), "a")
        (only,) = result["grades"]
        assert (code, only["outcome"], only["reward"], len(model.requests)) == (1, "grader_error", None, 2)
    assert {name: each["raw"] for name, each in only["detail"]["replies"].items()} == {
        "a": '{"result": 7}',
        "b": "good",
    }


def test_a_reply_outlives_a_refusal_of_the_next_request(grade, said, model):
    said("12")
    model.script += ["1", fails(404), "bad"]
    arguments = multi("a - b", a=score_model(), b=label_model()), "a", "--base-url", model.url
    assert grade(*arguments)[0] == 3
    assert grade(*arguments)[1]["grades"][0]["reward"] == 1
    assert len(model.requests) == 3


def test_python_runs_in_the_worker_and_each_failure_is_an_error_with_its_cause(grade, said):
    said("12")
    failing = {
        "raises": (python("return item['nope']"), "KeyError: 'nope'. The hosted service would have given 0."),
        "text": (python("return '1'"), "not a finite number. The hosted service would have given 0."),
        "nan": (python("return float('nan')"), "not a finite number"),
        "exits": (python("raise SystemExit(0)"), "SystemExit"),
        "dies": (python("os._exit(9)", "import os"), "status 9"),
        "imports": (python("return 1", "import not_installed_here"), "Add --with not_installed_here"),
    }
    if sys.platform == "linux":
        failing["memory"] = (python("return len(bytes(3 << 30))"), "may use 2 GB")
    failing["disk"] = (python("return open('big', 'w').truncate(2 << 30)"), "File too large")
    working = {
        "pid": python("print('noise'); return os.getpid()", "import os"),
        "reads": python("return float(sample['output_json'] == int(item.pop('answer')))"),
        "near": similar("fuzzy_match"),
    }
    code, result = grade(multi("reads + raises", **working, **{name: each[0] for name, each in failing.items()}), "a")
    terms = {term["name"]: term for term in result["grades"][0]["terms"]}
    assert (code, result["grades"][0]["reward"], terms["reads"]["score"], terms["near"]["score"]) == (1, None, 1, 1)
    assert terms["pid"]["score"] not in (None, os.getpid())
    for name, (_, words) in failing.items():
        assert (terms[name]["score"], terms[name]["status"]) == (None, "error")
        assert words in terms[name]["reason"]


@pytest.mark.slow
def test_python_that_hangs_is_stopped_and_the_next_grader_runs(grade, said):
    said("12")
    code, result = grade(multi("a + b", a=python("time.sleep(99)", "import time"), b=check()), "a", "--timeout", "3")
    hung, following = result["grades"][0]["terms"]
    assert (code, hung["status"], hung["error"]["source"]["line"], following["score"]) == (1, "timeout", 3, 1)


def test_the_interpreter_is_the_users_choice(workspace, store, said, grader_file):
    with (
        FileGrader(workspace, store, grader_file(python("return 1")), Options(python="/no/python")) as grader,
        pytest.raises(InputError, match="no interpreter at /no/python"),
    ):
        grader.grade(said("12"))


@pytest.mark.slow
def test_an_sdk_scenario_gives_its_row_however_long(write, open_target, grade):
    write(
        "quiz.py",
        """
        from workbench import Environment

        class Quiz(Environment):
            scenarios = [{"id": "a", "prompt": "?"}, {"id": "it's", "prompt": "?", "answer": "é" * 20_000}]

            def reset(self, scenario):
                return scenario["prompt"]
        """,
    )
    opened = open_target("quiz.py")
    with opened.begin("it's").keep(opened.store, "run") as episode:
        episode.send(Action(say="é" * 20_000))
    code, result = grade(check(), episode.recording.session.id)
    assert (code, result["grades"][0]["reward"]) == (0, 1)
