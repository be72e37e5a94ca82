import pytest

from workbench.model.action import Action
from workbench.model.description import Description, Tool
from workbench.model.session import Recording, Session
from workbench.model.step import Step
from workbench.play.answer_forms import as_asked
from workbench.play.reference import NoReference, answer_action, key_of

WORKED = "Six and six.\n#### 12"


@pytest.mark.parametrize(
    ("prompt", "key", "reply"),
    [
        ("What is 6 + 6?", 12, "12"),
        ("Question: 6 + 6?\nAnswer:", "12", "12"),
        ("What is 6 + 6?", WORKED, "12"),
        ("Put the result in \\boxed{}.", WORKED, "\\boxed{12}"),
        ("Put the result in \\boxed{}.", "So \\boxed{12}.", "So \\boxed{12}."),
        ('Give the final answer after "####".', "12", "#### 12"),
        ('Give the final answer after "####".', WORKED, WORKED),
        ("#### Task\nAdd 6 and 6.", "12", "12"),
        ("Answer in <answer> tags.", "12", "<answer>12</answer>"),
        ("Use <think>…</think> and <answer>…</answer>.", 12, "<think>Let me see.</think>\n<answer>12</answer>"),
        ("Think in <think></think>, then use \\boxed{}.", 12, "<think>Let me see.</think>\n\\boxed{12}"),
        ("Reply as <answer>\\boxed{...}</answer>.", 12, "<answer>\\boxed{12}</answer>"),
        ("<passage>Six and six.</passage> Answer: how many?", 12, "12"),
        ("Is <b>this</b> a List<int>?", "no", "no"),
        ('Reply with JSON: {"reasoning": "...", "answer": N}', 12, '{"reasoning": "Let me see.", "answer": 12}'),
        ('Reply in JSON with the key "city".', "Köln", '{"city": "Köln"}'),
        ('How many keys has the JSON {"a": 1, "b": 2}?', 2, "2"),
        ("Reply in JSON.", {"a": 1}, '{"a": 1}'),
        ("End with 'Final answer: <number>'.", 12, "Final answer: 12"),
        ("The last line must be: Answer: $LETTER", "B", "Answer: B"),
        ('Finish with "The answer is (X)".', "B", "The answer is (B)"),
        ("Reply as 'VERDICT: <yes or no>'.", "no", "VERDICT: no"),
        ("Wrap your guess in square brackets.", "crane", "[crane]"),
        ("Write each try as [guess].", "crane", "[crane]"),
        ("Write it in a ```python ... ``` code block.", "x = 1", "```python\nx = 1\n```"),
    ],
)
def test_a_key_is_written_as_the_prompt_asks(prompt, key, reply):
    assert as_asked(key, prompt) == reply


def begun(state=None, tools=(), accepts_text=True):
    description = Description("d", "workbench", tools=tools, accepts_text=accepts_text)
    return Recording(Session("s", "t"), description, state, [Step(observation="Go.")])


def tool(name, argument, kind):
    return Tool(name, input_schema={"properties": {argument: {"type": kind}}, "required": [argument]})


@pytest.mark.parametrize(
    ("row", "state", "value"),
    [
        ({"solution": "Because…", "answer": 0, "answer_type": "int"}, {"answer": 5}, 0),
        ({"reward_model": {"style": "rule", "ground_truth": "7"}, "extra_info": {"answer": "So 7"}}, None, "7"),
        ({"Correct Answer": "B", "wrong_answer": "C"}, None, "B"),
        ({"answers": ["Paris", "paris"]}, None, "Paris"),
        ({"answer": [1, 2]}, None, [1, 2]),
        ({"answer": "", "info": {"expected": "x"}}, None, "x"),
        ({}, {"correct": False, "_secret": 4, "rows": [{"answer": 1}]}, 4),
    ],
)
def test_the_likeliest_key_is_taken(row, state, value):
    assert key_of(begun(state), row).value == value


@pytest.mark.parametrize(
    ("row", "state"),
    [
        ({"answer": None, "solution": "Because…"}, None),
        ({"answer": ""}, None),
        ({"target_language": "de"}, {"answer": None}),
    ],
)
def test_a_missing_key_is_no_reference(row, state):
    with pytest.raises(NoReference):
        key_of(begun(state), row)


def test_the_key_goes_to_the_tool_that_takes_answers():
    search, submit = tool("search", "query", "string"), tool("submit", "value", "integer")
    assert answer_action(begun(tools=(search, submit)), "12", "answer") == (Action.call("submit", {"value": 12}), True)
    assert answer_action(begun(tools=(search,)), 12, "answer") == (Action(say="12"), True)
    walk = begun(tools=(tool("step", "action", "integer"),), accepts_text=False)
    assert answer_action(walk, 3, "target") == (Action.call("step", {"action": 3}), False)
    with pytest.raises(NoReference):
        answer_action(walk, [3, 4], "target")
