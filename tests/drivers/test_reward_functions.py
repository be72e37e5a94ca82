"""TRL's and verl's reward functions, and their rows."""

import io
import json
import re
import shutil

import pandas
import pytest

from workbench.frameworks.reward.rows import Rows
from workbench.model.action import FINISH, Action
from workbench.model.errors import InputError

ROWS = [
    {"prompt": [{"role": "user", "content": f"{n} times 7, in <answer></answer>?"}], "answer": str(n * 7)}
    for n in (2, 3, 4)
]
VERL_ROW = {
    "prompt": [{"role": "user", "content": "6 times 7?"}],
    "data_source": "sums",
    "reward_model": {"style": "rule", "ground_truth": "42"},
    "extra_info": {"index": 3},
}
LOOSE = """
def correct(completions, answer, **kwargs):
    return [float(right in said[0]["content"]) for said, right in zip(completions, answer)]
"""


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def rewards(write, open_target):
    def rewards(source, names="", rows=ROWS, **args):
        write("r.py", source)
        write("rows.jsonl", jsonl(rows))
        return open_target(f"reward:r.py:{names}".rstrip(":"), args={"data": "rows.jsonl", **args})

    return rewards


def said(opened, text, scenario=None):
    with opened.begin(scenario) as episode:
        return episode.send(FINISH if text is None else Action(say=text))


def test_trl_gets_the_columns_and_a_completion_in_the_form_of_the_prompt(rewards):
    source = """
        def seen(prompts, completions, completion_ids, trainer_state, log_extra, log_metric, **columns):
            log_extra("call", [[prompts, completions, columns]])
            log_metric("step", trainer_state.global_step)
            return [1]
    """
    opened = rewards(source, rows=[ROWS[0], {"prompt": "Text.", "completion": "kept back", "level": 2}])
    assert [each.id for each in opened.description.scenarios] == ["0", "1"]
    message = [{"role": "assistant", "content": "14"}]
    first = [[ROWS[0]["prompt"]], [message], {"answer": ["14"], "level": [None]}]
    assert said(opened, "14").info == {"call": first, "step": 0}
    assert said(opened, None, "1").info["call"] == [["Text."], [""], {"answer": [None], "level": [2]}]


def test_none_and_nan_are_left_out_of_the_weighted_sum_and_are_not_zero(rewards):
    source = """
        def none(completions, **_): return [None]
        def nan(completions, **_): return [float("nan")]
        async def three(completions, **_): return [3]
    """
    step = said(rewards(source, "none,three,nan", reward_weights=[5, 0.5, 5]), "x")
    assert [(term.score, term.status) for term in step.terms] == [
        (None, "not_evaluated"),
        (3, "ok"),
        (None, "not_evaluated"),
    ]
    assert step.reward == 1.5
    with rewards(source, "none,nan").begin() as episode:
        assert episode.send(Action(say="x")).reward is None
        assert episode.recording.session.reward is None


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1.0", "not a list with one reward"),
        ("return [1, 2]", "not a list with one reward"),
        ("return ['1']", "not a finite number"),
        ("return [1 / 0]", "ZeroDivisionError"),
        ("try: return [len(completion_ids[0])]\n    except Exception: return [0]", "--arg tokenizer="),
    ],
)
def test_what_would_stop_the_trainer_or_is_unknown_gives_no_reward(rewards, body, words):
    step = said(rewards(f"{LOOSE}\ndef bad(completions, completion_ids, **_):\n    {body}", "correct,bad"), "14")
    assert (step.reward, step.terms[0].score, step.terms[1].status) == (None, 1, "error")
    assert words in step.error.message


@pytest.mark.parametrize(
    ("source", "names", "rows", "words"),
    [
        ("def f(completions, answer): ...", "f", ROWS, r"Add \*\*kwargs"),
        ("def f(completions, solution, **_): ...", "f", ROWS, "f needs solution"),
        (LOOSE, "corect", ROWS, "'correct'"),
        (LOOSE, "", [{"question": "?", "answer": "1"}], "no column 'prompt', only question, answer"),
        (LOOSE, "", [], "holds no rows"),
        (LOOSE + "def g(completions, **_): ...", "", ROWS, "r.py:correct,g"),
        ("def compute_score(data_source, solution_str, ground_truth): ...", "", [VERL_ROW], "also give .* extra_info"),
        ("def compute_score(solution_str, ground_truth): ...", "", ROWS, "no reward_model.ground_truth"),
    ],
)
def test_a_mistake_is_named_when_the_target_opens(rewards, source, names, rows, words):
    with pytest.raises(InputError) as raised:
        rewards(source, names, rows).load()
    assert re.search(words, f"{raised.value.message} {raised.value.hint}")


def test_verl_gets_its_keywords_and_a_dict_gives_its_score(rewards):
    source = """
        async def compute_score(data_source, solution_str, ground_truth, extra_info, bonus):
            return {"score": (solution_str == ground_truth) + bonus, "source": data_source, "extra": extra_info}
    """
    step = said(rewards(source, rows=[VERL_ROW], reward_kwargs={"bonus": 0.25}), "42")
    assert step.reward == 1.25
    assert step.info == {"source": "sums", "extra": {"index": 3, "num_turns": 2, "rollout_reward_scores": {}}}


def test_verls_batched_and_built_in_forms_are_called_in_their_own_ways(rewards):
    source = """
        def batch(data_sources, solution_strs, ground_truths, extra_infos):
            return [2.0 * (a == b) for a, b in zip(solution_strs, ground_truths)]
        def built_in(model_output, answer):
            return model_output == answer
        def nothing(data_source, solution_str, ground_truth, extra_info): ...
    """
    assert [term.score for term in said(rewards(source, "batch,built_in", [VERL_ROW]), "42").terms] == [2, 1]
    assert said(rewards(source, "nothing", [VERL_ROW]), "42").terms[0].status == "error"


def test_partials_objects_methods_and_lists_are_terms(rewards):
    source = """
        import functools
        def scaled(completions, by, **_): return [by]
        class Length:
            def __call__(self, completions, **_): return [len(completions[0][0]["content"])]
            @staticmethod
            def one(completions, **_): return [1]
        length = Length()
        BOTH = [functools.partial(scaled, by=2), functools.partial(scaled, by=3)]
    """
    terms = said(rewards(source, "length,Length.one,BOTH"), "four").terms
    assert {term.name: term.score for term in terms} == {"length": 4, "one": 1, "scaled": 2, "scaled_2": 3}
    assert [term.source.function for term in terms] == ["__call__", "one", "scaled", "scaled"]


def test_csv_cells_have_the_types_that_pandas_gives_them(write):
    text = "prompt,whole,gap,real,mixed,flag,long\na,007,1,1e3,1,True,1\nb,-2,,2,x,false,2\nNA,3,3,.5,N/A,TRUE,3\n"
    rows = Rows(write("rows.csv", text), None)
    assert list(rows.type_cells().values()) == ["str", "int", "float", "float", "str", "bool", "int"]
    frame = pandas.read_csv(io.StringIO(text))
    expected = frame.astype(object).where(frame.notna(), None).to_dict("records")
    assert repr([rows[index] for index in range(3)]) == repr(expected)


@pytest.mark.parametrize("text", [jsonl(ROWS), json.dumps(ROWS, indent=2)])
def test_a_json_file_holds_a_list_or_one_row_to_a_line(write, text):
    assert Rows(write("rows.json", text), None)[2] == ROWS[2]


@pytest.mark.slow
def test_sessions_and_tasks_find_their_rows_from_any_folder(write, cli, monkeypatch):
    script, rows = write("src/r.py", LOOSE), write("data/rows.jsonl", jsonl(ROWS))
    monkeypatch.chdir(rows.parent)
    played = cli(
        "run",
        "reward:../src/r.py:correct",
        "--data",
        "rows.jsonl",
        "--scenario",
        "1",
        "--script",
        "-",
        "--json",
        stdin="say 21\n",
    ).json
    assert played["reward"] == 1
    monkeypatch.chdir(script.parent)
    assert cli("replay", played["session"]).code == 0
    assert cli("promote", played["session"], "--name", "right").code == 0
    monkeypatch.chdir(script.parent.parent)
    assert cli("test").code == 0
    rows.write_text(jsonl(ROWS[::-1][:1] * 2))
    assert cli("test").code == 1


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("bwrap"), reason="It needs bubblewrap.")
def test_the_sandbox_gets_rows_from_elsewhere_in_the_workspace_but_no_hidden_file(write, open_target):
    write("src/r.py", LOOSE)
    for name in ("data/rows.jsonl", ".private/rows.jsonl"):
        write(name, jsonl(ROWS))
    assert said(open_target("src/r.py", args={"data": "data/rows.jsonl"}, sandbox="bubblewrap"), "14").reward == 1
    with pytest.raises(InputError, match="There is no file"):
        open_target("src/r.py", args={"data": ".private/rows.jsonl"}, sandbox="bubblewrap").load()


@pytest.mark.slow
def test_the_audit_finds_the_answer_column_and_a_loose_match(write, cli):
    write("r.py", LOOSE)
    write("rows.jsonl", jsonl(ROWS[:1]))
    ran = cli("audit", "r.py:correct", "--data", "rows.jsonl", "--check", "wrong_answers", "--jobs", "1")
    assert ran.code == 1
    assert "proven wrong_accepted /dataset_row/answer" in ran.out


@pytest.mark.slow
def test_every_command_reads_the_data_file_that_was_typed(write, cli):
    write("src/r.py", "def reward(completions, answer, **_): return [float(completions == answer)]")
    for path in ("rows.jsonl", "src/rows.jsonl"):
        write(path, '{"prompt": "The capital of France?", "answer": "Paris"}')
    session = cli("run", "src/r.py", "--data", "rows.jsonl", "--policy", "reference", "--json").json["session"]
    assert cli("promote", session, "--name", "right").code == 0
    commands = (("replay", session), ("regrade", "src/r.py"), ("test",))
    assert [cli(*each, "--data", "rows.jsonl").code for each in commands] == [0, 0, 0]
    write("rows.jsonl", '{"prompt": "The capital of France?", "answer": "Lyon"}')
    assert [cli(*each, "--data", "rows.jsonl").code for each in commands] == [1, 1, 1]


@pytest.mark.slow
def test_rows_of_two_data_files_are_no_group(write, cli):
    write("r.py", "def reward(completions, answer, **_): return [float(completions == answer)]")
    for name in ("train", "val"):
        write(f"{name}.jsonl", f'{{"prompt": "Say {name}.", "answer": "{name}"}}')
        assert cli("run", "r.py", "--data", f"{name}.jsonl", "--policy", "reference").code == 0
    assert "No two rollouts share" in cli("sessions", "stats").out


@pytest.mark.slow
def test_a_folder_opens_its_reward_functions(write, open_target):
    write("project/src/rewards.py", LOOSE)
    write("project/notes.py", "raise SystemExit('Not to be run.')")
    write("rows.jsonl", jsonl(ROWS))
    assert said(open_target("project", args={"data": "rows.jsonl"}), "14").reward == 1
    with pytest.raises(InputError, match="comes a Python file"):
        open_target("reward:project")


@pytest.mark.slow
def test_a_folders_own_environment_goes_before_its_reward_functions(write, open_target):
    write("project/rewards.py", LOOSE)
    write("project/env.py", "import workbench\nMade = type('Made', (workbench.Environment,), {'__module__': __name__})")
    assert open_target("project").resolved.launch.location.endswith("env.py")
