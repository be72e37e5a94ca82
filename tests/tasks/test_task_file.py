"""What a task file says is what is checked: nothing is respelled, and no check goes missing."""

import copy
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.desk import record
from tests.properties import seeded
from workbench.documents.yaml import dump_yaml, edit_yaml, parse_yaml, styled
from workbench.model.action import Action, Call
from workbench.model.description import Tool
from workbench.model.errors import InputError
from workbench.model.values import dumps, tag_numbers
from workbench.play.target_cache import TargetCache
from workbench.tasks.accept import accept
from workbench.tasks.file import action_of, parse_task, read_task
from workbench.tasks.promotion import Promotion, draft_task
from workbench.tasks.runner import run_path, run_task

HEAD = "format: 1\nenvironment: desk\n"
PATH = Path("t.task.yaml")
CHECKS = {"observation": "x", "observation_digest": "x", "reward": {"min": 0, "max": 1}, "state": {"/NAME": 1}}
TERMS = {"terms": {"NAME": {"min": 0, "max": 1}}}
ACTIONS = [{"tool": "a", "args": {}, "seat": "1"}, {"say": "x", "calls": [{"tool": "a", "raw": "x"}]}, {"finish": True}]
EVERY_KEY = {
    "format": 1,
    "environment": "desk",
    "description": "x",
    "scenario": "x",
    "seed": 1,
    "hash_seed": 1,
    "args": {},
    "python": "x",
    "with": ["x"],
    "sandbox": "x",
    "launch": "x",
    "timeout": 1,
    "fingerprint": "x",
    "earlier": [{"scenario": "x", "seed": 1, "actions": ACTIONS}],
    "setup": ACTIONS,
    "start": CHECKS | TERMS,
    "steps": [*ACTIONS, {"do": {"op": "set", "args": {}}, **CHECKS, **TERMS}],
    "expect": {"reward": {"min": 0}, "outcome": "graded", "terminated": True, "truncated": False, "same_as_fresh": True}
    | {"state": {"/NAME": 1}, **TERMS},
    "replies": [{"term": "x", "model": "x", "question": "x", "text": "x"}],
}


def refusal(text):
    with pytest.raises(InputError) as caught:
        parse_task(text, PATH)
    return str(caught.value)


def keys_in(value):
    for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        if isinstance(key, str) and "NAME" not in key:
            yield value, key
        if isinstance(item, (dict, list)):
            yield from keys_in(item)


@pytest.mark.slow
def test_every_key_at_every_depth_is_suggested_when_it_is_mistyped():
    task = json.loads(json.dumps(EVERY_KEY))
    parse_task(json.dumps(task), PATH)
    places = list(keys_in(task))
    assert len(places) > 80
    for holder, key in places:
        holder[key + key[-1]] = holder.pop(key)
        assert f"Did you mean '{key}'?" in refusal(json.dumps(task)), key
        holder[key] = holder.pop(key + key[-1])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("expect:\n  reward: 1\n  terminated:\n", "line 5: expect.terminated: it is empty"),
        ("expect:\n  reward:\n    min: 0\n    max:\n", "line 6: expect.reward.max: it is empty"),
        ("expect:\n  reward:\n  outcome: graded\n", "line 4: expect.reward"),
        ("expect: {reward: {min: 0,5}}", "'5' is read as a key"),
        ("expect: {outcome: graded}\nreward: 1", "It belongs directly under `expect`"),
        ("expect:\n  reward: 1\n  steps: [look]", "It belongs at the top level"),
        ("steps:\n  - {say: x, reward: 1}", "it stands beside `do: ACTION`"),
        ("steps:\n  - say The answer is: 12\nexpect: {reward: 1}", "line 4: steps.0.do: YAML splits this action"),
        ("steps:\n  - say Order #12\nexpect: {reward: 1}", "line 4: '#12' starts a comment"),
        ("steps: [1]\nexpect: {reward: 1}", "1 is not an action"),
    ],
)
def test_a_check_that_would_vanish_is_an_error(text, words):
    assert words in refusal(HEAD + text)


def test_numbers_and_text_are_read_as_the_format_wants_them():
    file = parse_task(HEAD + "scenario: 1.10\nsteps: [say: 1.10, say: no]\nexpect: {reward: {min: .5}}", PATH).file
    assert [file.scenario, *(step.do["say"] for step in file.steps)] == ["1.10", "1.10", "no"]
    assert file.expect.reward.min == 0.5


def test_an_argument_keeps_its_spelling_where_the_tool_wants_text():
    text = {"type": "string"}
    properties = {"version": text, "also": {"type": "array", "items": text}, "price": {"type": "number"}}
    task = parse_task(
        HEAD + "steps: [{tool: a, args: {version: 1.10, also: [2.50], price: 1.10}}]\nexpect: {reward: 1}", PATH
    )
    action = action_of(task.file.steps[0].do, [Tool("a", input_schema={"properties": properties})], ())
    assert dumps(action.calls[0].args) == '{"version":"1.10","also":["2.50"],"price":1.1}'


def test_a_task_that_is_named_nearly_right_is_not_passed_over(workspace, write):
    for name in ("a.task.yml", "b.task.yaml.txt", "._c.task.yaml"):
        write(f"environments/desk/tasks/{name}", HEAD + "expect: {reward: 1}")
    assert [path.name for path in workspace.task_files()] == ["a.task.yml", "b.task.yaml.txt"]
    for path in workspace.task_files():
        with pytest.raises(InputError, match=r"Rename it to end in \.task\.yaml"):
            read_task(path)


def test_a_mistyped_cheat_does_not_pass_for_a_fixed_one(desk, open_target):
    opened = open_target("desk")
    for line, meant in (("pay amuont=400", "amount"), ("payy amount=400", "pay")):
        result = run_task(parse_task(HEAD + f"steps: [{line}]\nexpect: {{reward: {{max: 0}}}}", PATH), opened)
        assert result.status == "failed"
        assert f"Did you mean '{meant}'?" in str(result.failures[0])
        draft = draft_task(opened, record(opened, line, "finish"), Promotion("t", max_reward=0))
        assert run_task(parse_task(draft.text, draft.path), opened).status == "passed"


@pytest.mark.parametrize(
    ("form", "where"), [("setup: [look, {}]", "/setup/1"), ("earlier: [actions: [look, {}]]", "/earlier/0/actions/1")]
)
def test_nor_does_one_whose_preparation_is_mistyped(desk, open_target, form, where):
    def run(action):
        return run_task(parse_task(f"{HEAD}{form.format(action)}\nexpect: {{reward: {{max: 0}}}}", PATH), opened)

    opened = open_target("desk")
    (failure,) = run("pay amuont=400").failures
    assert (failure.where, "Did you mean 'amount'?" in failure.note) == (where, True)
    assert run("{do: pay amuont=400, mistyped: true}").status == run("pay amount=0").status == "passed"
    for action in ("{do: look, reward: 0}", "{tool: look, mistyped: true}"):
        assert "{do: ACTION, invalid: true}" in refusal(f"{HEAD}{form.format(action)}\nexpect: {{reward: 0}}")


def test_a_slip_before_a_promoted_task_is_written_as_meant(desk, open_target):
    opened = open_target("desk")
    slipped = record(opened, "pay amuont=400", "look", "finish")
    draft = draft_task(opened, slipped, Promotion("t", from_step=2), earlier=[slipped])
    assert draft.text.count("invalid: [pay.amuont, pay.amount]") == 2
    assert run_task(parse_task(draft.text, draft.path), opened).status == "passed"


@pytest.mark.parametrize("hint", ["str", "str | None", "'str'", "typing.Optional[str]"])
def test_a_number_for_a_constructors_text_is_refused_rather_than_respelled(write, workspace, hint):
    source = f"""
        import typing
        from workbench import Environment

        class Pinned(Environment):
            def __init__(self, version: {hint} = "", rate: float = 0):
                self.version = version

            def reset(self):
                return [self.version]
    """
    write("pinned.py", source)

    def run(version):
        text = f"format: 1\nenvironment: pinned.py\nargs: {{version: {version}, rate: 1.10}}\n"
        with TargetCache() as target_cache:
            return run_path(write("a.task.yaml", text + "start: {observation: ['1.10']}"), workspace, target_cache)

    assert "takes 'version' as text, but was given the number 1.1.\nPut it in quotes" in run("1.10").error
    assert run('"1.10"').status == "passed"


ECHO = """
    from workbench import Environment, check, tool

    class Echo(Environment):
        max_steps = 50

        def reset(self):
            self.heard, self.worth = [], 0.0

        @tool
        def echo(self, value=None, text: str = "", worth: float = 0.0):
            self.heard.append({text: value})
            self.worth += worth
            return text or value

        @check(every_step=True)
        def paid(self):
            return self.worth
"""
AWKWARD = [
    *("no", "007", "1.10", "1e3", "~", "null", "true", "<<", "=", "-", "?", "#1", "a #1", "a:b", "2020-01-01"),
    *("$float", "$absent", "\ud800", "\x85", "\ufeff", "“q”", "a,", "`"),
]
texts = st.sampled_from(AWKWARD) | st.text(max_size=6) | st.text(" \n\r\t:#-'\"a1[]{},?\\", max_size=8)
numbers = st.integers() | st.floats() | st.sampled_from([1e-7, 1e16, 1e22, -0.0, 0.1 + 0.2])
values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
arguments = st.fixed_dictionaries({}, optional={"value": values, "text": texts | values, "worth": st.floats(-1e9, 1e9)})
calls = st.builds(Call, st.sampled_from(["echo", "echo", "ecoh"]), arguments.map(tag_numbers))
actions = st.builds(Action, calls=st.lists(calls, min_size=1, max_size=2).map(tuple)) | st.builds(
    Action, say=texts, calls=st.tuples(calls | st.builds(Call, texts, raw=texts))
)


@pytest.mark.slow
def test_any_promoted_session_reads_back_passes_and_survives_accepting(write, open_target):
    opened = open_target(write("echo.py", ECHO))

    @seeded(20)
    @given(st.lists(actions, min_size=1, max_size=6), texts, st.integers(0, 1))
    def holds(played, description, from_step):
        with opened.begin() as episode:
            episode.play(played)
            episode.finish()
        recording = episode.recording
        draft = draft_task(opened, recording, Promotion("t", description, from_step=from_step, state_paths=("/heard",)))
        task = parse_task(draft.text, draft.path)
        written = [move.do for move in (*task.file.setup, *task.file.steps)]
        read = [action_of(each, recording.description.tools, ()) for each in written]
        assert [dumps(each.to_json()) for each in read] == [dumps(each.to_json()) for each in recording.actions]
        assert task.file.description == description
        assert run_task(task, opened).status == "passed"

        def spoil(data):
            data["expect"]["state"]["/heard"] = "stale"

        draft.path.parent.mkdir(parents=True, exist_ok=True)
        draft.path.write_text(edit_yaml(draft.text, spoil), "utf-8")
        assert len(accept(run_task(read_task(draft.path), opened))) == 1
        assert dumps(read_task(draft.path).file.model_dump()) == dumps(task.file.model_dump())

    holds()


@pytest.mark.slow
@seeded(150)
@given(values.map(tag_numbers), st.booleans())
def test_a_value_survives_writing_and_then_an_edit_beside_it(value, inline):
    written = dump_yaml({"value": styled(value, inline), "n": 1})
    edited = edit_yaml(written, lambda data: data.update({"n": 2}))
    assert dumps(parse_yaml(edited, "f").value) == dumps({"value": value, "n": 2})


@pytest.mark.slow
@seeded(80)
@given(st.data())
def test_a_damaged_task_is_read_or_refused_with_its_line(data):
    task = copy.deepcopy(EVERY_KEY)
    holder, key = data.draw(st.sampled_from(list(keys_in(task))))
    holder[key] = data.draw(values.map(tag_numbers))
    text = json.dumps(task)
    try:
        read = parse_task(text, PATH)
    except InputError as error:
        assert error.message.startswith("t.task.yaml, line 1: ")
    else:
        assert len(read.file.steps) == len(task["steps"])
