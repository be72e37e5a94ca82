"""Each kind of grader against its documented behaviour, and the reading of its file."""

import json
import math
import sys

import pytest

from tests.graders.examples import check, label_model, multi, python, score_model, similar
from workbench.frameworks.rft.similarity import compare_texts
from workbench.model.action import FINISH, Action, Call
from workbench.model.errors import InputError
from workbench.model.graders import asking, scoring
from workbench.model.graders.file import read_grader
from workbench.model.graders.templates import Unfilled, fill, sample_of


def scope(said, answer="", **item):
    turn = said if isinstance(said, Action) else Action(say=said)
    return {"sample": sample_of([turn]), "item": {"answer": answer, **item}}


@pytest.fixture
def part(grader_file):
    return lambda grader: read_grader(grader_file(grader)).parts[0]


@pytest.fixture
def combined(grader_file):
    def combined(data, scope):
        grader = read_grader(grader_file(data))
        score = {"StringCheck": scoring.check_string, "TextSimilarity": compare_texts}
        return scoring.combine(grader, [score[type(part).__name__](part, scope) for part in grader.parts])

    return combined


@pytest.mark.parametrize(
    ("operation", "scores"),
    [
        ("eq", [1, 0, 0, 0, 0]),
        ("ne", [0, 1, 1, 1, 1]),
        ("neq", [0, 1, 1, 1, 1]),
        ("like", [1, 1, 0, 1, 0]),
        ("ilike", [1, 1, 1, 1, 0]),
    ],
)
def test_string_check(part, operation, scores):
    answers = ["Paris", "Paris ", "PARIS", "It is Paris.", "Par"]
    assert [scoring.check_string(part(check(operation)), scope(each, "Paris")).score for each in answers] == scores


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{item.a.b[1]}}/{{  item.a.b[-2] }}/{{ item.a.b.0 }}", "y/x/x"),
        ('{{ item["two words"] }} {{item.a}} {{item.none}}', '2.5 {"b": ["x", "y"]} null'),
        ("\\boxed{{{item.answer}}}", "\\boxed{12}"),
        ('{{"result": 1}}', '{{"result": 1}}'),
        ("{{ sample.output_text }}", "{{ item.answer }}"),
        ("{{ sample.choices[0].message.content }}", "{{ item.answer }}"),
    ],
)
def test_templates_are_filled_once(template, text):
    assert fill(template, scope("{{ item.answer }}", 12, a={"b": ["x", "y"]}, none=None, **{"two words": 2.5})) == text


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("item.anwser", "Did you mean 'answer'?"),
        ("item.answer.x", 'item.answer is "12", which has no parts'),
        ("sample.output_json.name", "the answer is not JSON"),
        ("sample.output_tools[0].function", "sample.output_tools is empty"),
        ("sample.choices[1]", "a list of 1"),
    ],
)
def test_a_variable_without_a_value_says_where_it_stops(variable, words):
    with pytest.raises(Unfilled) as error:
        fill(f"{{{{ {variable} }}}}", scope("NaN", "12"))
    assert words in str(error.value)


def test_json_too_deep_to_copy_is_left_unparsed():
    assert ["output_json" in sample_of([Action("[" * n + "]" * n)]) for n in (200, 201, 99_999)] == [True, False, False]


def test_a_sample_of_several_turns_has_the_last_text_and_every_call():
    turns = [Action("First", (Call("a", {"é": 1}),)), Action("[1]"), Action("", (Call("b", raw="{oops"),)), FINISH]
    sample = sample_of(turns)
    assert (sample["output_text"], sample["output_json"]) == ("[1]", [1])
    assert [each["function"] for each in sample["output_tools"]] == [
        {"name": "a", "arguments": '{"é": 1}'},
        {"name": "b", "arguments": "{oops"},
    ]


@pytest.mark.parametrize(
    ("metric", "text", "reference", "score"),
    [
        ("fuzzy_match", "JANE ROE!", "jane roe", 1),
        ("fuzzy_match", "abcd", "abce", 0.75),
        # Of six words against five, four are shared, and so are two pairs and one triple.
        ("rouge_1", "The cat sat on a mat.", "the cat sat, by mat", 2 * 4 / (6 + 5)),
        ("rouge_2", "The cat sat on a mat.", "the cat sat, by mat", 2 * 2 / (5 + 4)),
        ("rouge_3", "The cat sat on a mat.", "the cat sat, by mat", 2 * 1 / (4 + 3)),
        ("rouge_4", "a b c d e", "a b c d f", 1 / 2),
        ("rouge_5", "a b c d e", "a b c d f", 0),
        ("rouge_l", "police kill the gunman", "police killed the gunman", 3 / 4),
        ("rouge_l", "the gunman kill police", "police killed the gunman", 2 / 4),
        ("rouge_1", "猫が好き。", "犬が好き", 3 / 4),
        ("rouge_1", "नमस्ते दुनिया", "नमस्ते दोस्त", 1 / 2),
        ("bleu", "a b c d e", "a b c d f", (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25),
        ("bleu", "a b c d", "a b c d e f", math.exp(1 - 6 / 4)),
        ("bleu", "Paris", "paris", 1),
        ("meteor", "a b c d", "a b c d", 1 - 0.5 * (1 / 4) ** 3),
        ("gleu", "a b c d e", "a b c d f", (4 + 3 + 2 + 1) / (5 + 4 + 3 + 2)),
        *((metric, "", "a b", 0) for metric in ("fuzzy_match", "bleu", "gleu", "rouge_1", "rouge_l")),
    ],
)
def test_text_similarity(part, metric, text, reference, score):
    term = compare_texts(part(similar(metric)), scope(text, reference))
    assert term.score == pytest.approx(score)
    assert "approximate" in term.reason


def test_a_metric_that_cannot_run_says_what_to_install(part, monkeypatch):
    import nltk

    monkeypatch.setattr(nltk.data, "path", [])
    monkeypatch.setitem(sys.modules, "rouge_score.rouge_scorer", None)
    needs = {"rouge_l": "--with rouge-score", "meteor": "nltk.downloader wordnet", "cosine": "sentence-transformers"}
    for metric, words in needs.items():
        term = compare_texts(part(similar(metric)), scope("a cat", "a dog"))
        assert (term.status, term.score) == ("error", None)
        assert words in term.reason


def test_a_multi_grader_of_json_fields(combined):
    grader = multi(
        "(name + email) / 2",
        name=similar("fuzzy_match", "{{sample.output_json.name}}", "{{item.name}}", pass_threshold=0.9),
        email=check("eq", "{{sample.output_json.email}}", "{{item.email}}"),
    )
    item = {"name": "abcd", "email": "a@example.com"}
    reward, (name, email) = combined(grader, scope(json.dumps(item | {"name": "abce"}), **item))
    assert (reward, name.contribution, email.contribution) == (0.875, 0.375, 0.5)
    assert "below its pass_threshold" in name.reason
    reward, (name, email) = combined(grader, scope('{"name": "abcd"}', **item))
    assert (reward, name.score, name.contribution, email.status) == (None, 1, None, "error")
    assert "invalid_variable_error" in email.reason


def test_a_multi_grader_of_a_tool_call(combined):
    grader = multi(
        "0.5 * tool + 0.5 * arguments",
        tool=check("eq", "find", "{{sample.output_tools[0].function.name}}"),
        arguments=check("eq", '{"order": "{{item.answer}}"}', "{{sample.output_tools[0].function.arguments}}"),
    )
    rewards = [combined(grader, scope(Action.call("find", {"order": each}), "A17"))[0] for each in ("A17", "B2")]
    assert rewards == [1, 0.5]


def test_a_formula_that_is_no_weighted_sum_is_a_term_that_carries_the_reward(combined):
    reward, terms = combined(multi("(a + 1)^2 * b", a=check(), b=check("like")), scope("x", "x"))
    assert (reward, [(t.name, t.contribution) for t in terms]) == (4, [("a", 0), ("b", 0), ("calculate_output", 4)])
    reward, terms = combined(multi("1 / a", a=check()), scope("y", "x"))
    assert (reward, terms[-1].status, terms[-1].reason) == (None, "error", "In 1 / a, 1 / 0 has no value.")


def test_a_model_is_sent_the_files_messages_in_the_chat_form(part):
    parts = ["{{item.answer}}", {"type": "input_text", "text": "b"}, {"type": "input_image", "image_url": "{{item.u}}"}]
    messages = [{"role": "developer", "content": "Be strict.", "type": "message"}, {"role": "user", "content": parts}]
    grader = part(
        score_model(input=messages, range=[1, 5], sampling_params={"max_completions_tokens": 9, "seed": None})
    )
    request = asking.request_of(grader, scope("", "a", u="data:,"))
    system, user = request["messages"]
    assert (system["role"], system["content"][:10], system["content"][-12:]) == ("system", "Be strict.", "from 1 to 5.")
    assert [each.get("text") or each["image_url"]["url"] for each in user["content"]] == ["a", "b", "data:,"]
    assert (request["max_completion_tokens"], "seed" in request) == (9, False)
    assert asking.request_of(grader, scope("", "a", u="data:,")) == request


@pytest.mark.parametrize(
    ("grader", "raw", "score", "words"),
    [
        (score_model(), '{"result": 0.5, "steps": [{"description": "d", "conclusion": "Half."}]}', 0.5, "Half."),
        (score_model(), '```json\n{"result": 0}\n```', 0, ""),
        (score_model(range=[1, 7]), " 7\n", 7, ""),
        (score_model(), '{"result": 7}', None, "outside 0 to 1. The hosted service would have given 1."),
        (score_model(range=[1, 7]), '{"result": -2}', None, "would have given 1."),
        (score_model(), '{"result": "1"}', None, "not a number. The hosted service would have given 0."),
        (score_model(), '{"result": NaN}', None, "not a number"),
        (score_model(), '{"result": true}', None, "not a number"),
        (score_model(), 'It wrote {"result": 1}.', None, "not one JSON object"),
        (label_model(), '{"result": "fair"}', 1, "Labelled fair."),
        (label_model(), "bad", 0, "Labelled bad."),
        (label_model(), '{"result": ["good"]}', None, "not one of good, fair, bad"),
        (label_model(), "not good", None, "not one JSON object"),
    ],
)
def test_a_reply_is_read_strictly(part, grader, raw, score, words):
    term = asking.read_reply(part(grader), raw)
    assert (term.score, term.crashed) == (score, score is None)
    assert words in term.reason


@pytest.mark.parametrize(
    ("grader", "place", "words"),
    [
        ([check()], ":", "not an object"),
        ({"tpye": "python"}, ":", "Did you mean 'type'?"),
        (check(type="string_chek"), ", type:", "Did you mean 'string_check'?"),
        (check(refrence="x"), ":", "Did you mean 'reference'?"),
        (check(reference=None), ":", "'reference' is missing"),
        (check(reference=12), ", reference:", "not text"),
        (check("ilke"), ", operation:", "Did you mean 'ilike'?"),
        (check(input="{{ sample.output }}"), ", input:", "Did you mean 'output_text'?"),
        (check(input="{{ items.a }}"), ", input:", "Did you mean 'item'?"),
        (check(input="{{ item.a | upper }}"), ", input:", "Cannot read"),
        (check(pass_threshold="1"), ", pass_threshold:", "not a number"),
        (multi("a", a=similar("rougeL")), ", graders.a.evaluation_metric:", "Did you mean 'rouge_l'?"),
        (multi("a", a=multi("b", b=check())), ", graders.a.type:", "cannot hold another"),
        (multi("exat", exact=check()), ", calculate_output:", "Did you mean 'exact'?"),
        (multi("1"), ", graders:", "empty"),
        (python("return 1", "#" * (256 << 10)), ", source:", "limit of 256 kB"),
        (score_model(range=[1, 0]), ", range:", "not a range"),
        (score_model(input=[{"role": "usr", "content": ""}]), ", input[0].role:", "Did you mean 'user'?"),
        (score_model(sampling_params={"temprature": 0}), ", sampling_params:", "Did you mean 'temperature'?"),
        (label_model(passing_labels=["god"]), ", passing_labels:", "Did you mean 'good'?"),
    ],
)
def test_a_broken_file_is_named_with_its_key(grader_file, grader, place, words):
    path = grader_file(grader)
    with pytest.raises(InputError) as error:
        read_grader(path)
    assert str(error.value).startswith(f"{path}{place}")
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("text", "words"), [('{"type": "python",\n}', "line "), ('{"a": 1, "a": 2}', "'a' appears twice")]
)
def test_broken_json_is_refused(write, text, words):
    with pytest.raises(InputError, match=words):
        read_grader(write("grader.json", text))


def test_a_request_that_holds_a_grader_reads_as_that_grader(grader_file):
    job = {"model": "m", "method": {"type": "reinforcement", "reinforcement": {"grader": check()}}}
    first, *others = (read_grader(grader_file(each)) for each in (check(), {"grader": check(), "item": {}}, job))
    assert others == [first, first]
