import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded
from workbench.model.action import FINISH, Action, Call
from workbench.model.action_text import format_action, parse_action, read_script
from workbench.model.description import Tool
from workbench.model.errors import InputError
from workbench.model.values import dumps, tag_numbers

PROPERTIES = {"order": {"type": "string"}, "amount": {"type": "number"}, "items": {"type": "array"}}
TOOLS = [Tool("refund", input_schema={"type": "object", "properties": PROPERTIES})]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("refund order=A17 amount=40", {"tool": "refund", "args": {"order": "A17", "amount": 40}}),
        ("refund 007 .5", {"tool": "refund", "args": {"order": "007", "amount": 0.5}}),
        ("refund order=17", {"tool": "refund", "args": {"order": "17"}}),
        ("refund order='a \"b\"' items=[1, 2]", {"tool": "refund", "args": {"order": 'a "b"', "items": [1, 2]}}),
        ("refund amount=NaN", {"tool": "refund", "args": {"amount": {"$float": "nan"}}}),
        ("other n=3 t=x=y", {"tool": "other", "args": {"n": 3, "t": "x=y"}}),
        ("say The answer's 12", {"say": "The answer's 12"}),
        ("say", {"say": ""}),
        ("finish", {"finish": True}),
        (":clock advance=2h", {"op": "clock", "args": {"advance": "2h"}}),
        (":call say text=hi", {"tool": "say", "args": {"text": "hi"}}),
        ('{"say": "x", "seat": 1}', {"say": "x", "seat": "1"}),
        (
            '{"say": "Checking.", "calls": [{"tool": "a", "args": {}}, {"tool": "b", "raw": "{oops"}]}',
            {"say": "Checking.", "calls": [{"tool": "a", "args": {}}, {"tool": "b", "raw": "{oops"}]},
        ),
    ],
)
def test_lines_parse(line, expected):
    assert dumps(parse_action(line, TOOLS).to_json()) == dumps(expected)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"tool": "refund"', "Bad JSON"),
        ('{"tol": "refund"}', "Did you mean 'tool'?"),
        ('{"finish": true, "say": "x"}', "not one action"),
        ('{"say": 12}', "must be text"),
        ("{}", "not one action"),
        ('refund order="open', "Cannot read the value"),
        ("refund order='open", "never closed"),
        ("refund order=a order=b", "given twice"),
        ("refnd A17", "Did you mean 'refund'?"),
        ("refund a 1 [] extra", "belongs to no argument"),
        ("refund(order=1)", "not the name of a tool"),
        ("refund order: A17", "Write order=VALUE"),
        pytest.param("refund items=" + "[" * 600 + "]" * 600, "nests over 128 levels", id="deep"),
        ("finish now", "takes nothing"),
    ],
)
def test_bad_lines_say_why(line, words):
    with pytest.raises(InputError) as caught:
        parse_action(line, TOOLS)
    assert words in str(caught.value)


def test_a_script_skips_comments_and_names_its_broken_line():
    assert [line.number for line in read_script("# note\n\nfinish\n", "s")] == [3]
    with pytest.raises(InputError, match=r"s\.txt, line 3: Bad JSON"):
        read_script("finish\n\n{oops\n", "s.txt")


AWKWARD = [
    "1",
    "007",
    "1.10",
    "true",
    "null",
    "NaN",
    "a b",
    "say",
    "#x",
    "a=b",
    "a,",
    "“a",
    "$float",
    "\ufeff",
    "\ud800",
]
text = st.text(st.characters(), max_size=8) | st.sampled_from(AWKWARD)
scalars = st.none() | st.booleans() | st.integers() | st.floats() | text
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3), max_leaves=6
)
arguments = st.dictionaries(st.sampled_from([*PROPERTIES, "x"]) | text, values, max_size=3).map(tag_numbers)
names = st.sampled_from(["refund", "say", "finish", "call"]) | text
calls = st.builds(Call, names, arguments) | st.builds(Call, names, raw=text)
actions = st.one_of(
    st.just(FINISH),
    st.builds(Action, say=text, seat=st.none() | text),
    st.builds(Action, calls=st.tuples(calls)),
    st.builds(Action, say=st.none() | text, calls=st.lists(calls, min_size=1, max_size=2).map(tuple)),
    st.builds(Action, op=names, args=arguments),
)


@pytest.mark.slow
@seeded(400)
@given(actions, st.sampled_from([TOOLS, []]))
def test_a_formatted_action_is_one_line_that_parses_back(action, tools):
    (line,) = read_script(format_action(action, tools, tools), "script")
    assert dumps(parse_action(line.text, tools, tools).to_json()) == dumps(action.to_json())


PIECES = [*AWKWARD, *"=\"'[]{}:,\\ ", " ", "order=", " amount=", " items=", "1e999", "9" * 5000, '"tool":', '"args":{']
typed_lines = st.builds(
    lambda head, pieces: head + "".join(pieces),
    st.sampled_from(["refund ", "refund ", "other ", "say ", ":set ", ":call ", '{"say":', "{", ""]),
    st.lists(st.sampled_from(PIECES), max_size=6),
)


@seeded(400)
@given(typed_lines)
def test_any_line_is_refused_or_is_an_action_that_can_be_stored_and_typed_again(line):
    try:
        action = parse_action(line, TOOLS)
    except InputError as error:
        assert error.message
        return
    assert dumps(parse_action(format_action(action, TOOLS), TOOLS).to_json()) == dumps(action.to_json())
    assert len(read_script(line, "script")) == 1


@seeded(100)
@given(st.from_regex(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,8}", fullmatch=True) | st.sampled_from(AWKWARD[:6]))
def test_a_word_for_a_text_argument_is_sent_as_typed(word):
    for line in (f"refund {word}", f"refund order={word}", f"refund  order='{word}' "):
        assert parse_action(line, TOOLS).calls[0].args == {"order": word}
