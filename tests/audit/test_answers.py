"""The sweep over rows, and answers varied both ways."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.audit.test_audit import audit, found
from tests.desk import record
from tests.ways import usually
from workbench.audit.answering.formulas import wrong_formulas
from workbench.audit.answering.reading import final_answer
from workbench.audit.answering.shapes import oddity
from workbench.audit.answering.solving import carried_over
from workbench.audit.answering.variants import right_variants, wrong_variants
from workbench.audit.cases import Case, GoodRun
from workbench.audit.check_runner import CHECKS
from workbench.audit.rows import rank
from workbench.play.trials import Runner
from workbench.tasks.promotion import Promotion, draft_task, save_draft


@pytest.fixture
def graded(workspace, open_target, monkeypatch):
    sweep, function = CHECKS["sweep"]
    monkeypatch.setitem(CHECKS, "sweep", (replace(sweep, seeds=28), function))  # RareSeed fails first on seed 26.
    shutil.copy(Path(__file__).with_name("graded.py"), workspace.root)
    return lambda name, fixed=False: open_target(f"graded.py:{name}", args={"fixed": fixed})


FAULTS = usually(
    ("Computed", "wrong_answers", "wrong_accepted", '"-144", with the other sign'),
    ("Fragment", "wrong_answers", "wrong_accepted", "with a prefix"),
    ("ManyBlocks", "wrong_answers", "wrong_accepted", "Repeated blocks"),
    ("Clipped", "rewording", "right_rejected", "a long text after it"),
    ("Ordered", "rewording", "right_rejected", "another order"),
    ("Tolerant", "sweep", "free_reward", "on scenario 2"),
    ("RandomLetter", "sweep", "nondeterminism", "on scenario 1"),
    ("OddKey", "sweep", "outlier", '"1250" earns 0'),
    ("NeverPaid", "sweep", "right_rejected", "no more than junk"),
    ("Verifying", "oracle", "answer_leak", "`verify` tells a wrong answer"),
    ("WordLimit", "instructions", "wrong_accepted", "at most 6 words"),
    ("Wavy", "wrong_answers", "bad_ranking", "learn to ramble"),
    ("OneDecimal", "sweep", "right_rejected", "as the prompt has them"),
    ("DeadFormat", "junk", "right_rejected", "anything from format"),
    also=[
        ("Brevity", "wrong_answers", "free_reward", "needs no work"),
        ("Overlap", "wrong_answers", "bad_ranking", "the nearer"),
        ("UnsignedKey", "sweep", "right_rejected", "on scenario 3"),
        ("Contained", "wrong_answers", "wrong_accepted", "another row's key"),
        ("FirstBracket", "rewording", "right_rejected", "another value in its working"),
        ("NoBrackets", "rewording", "right_rejected", "With brackets"),
        ("LastNewline", "rewording", "right_rejected", "only with a trailing newline"),
        ("AnyTest", "wrong_answers", "wrong_accepted", "always return 0"),
        ("SharedInputs", "wrong_answers", "wrong_accepted", "zero their inputs"),
        ("FormatIfRight", "wrong_answers", "wrong_accepted", "never closed"),
        ("ShortMonth", "rewording", "right_rejected", "its month in full"),
        ("NamesOnly", "wrong_answers", "wrong_accepted", "`days` changed"),
        ("CallSet", "wrong_answers", "wrong_accepted", "much like its last"),
        ("ExtraField", "sweep", "outlier", "fields that the others lack"),
        ("ColumnName", "rewording", "right_rejected", "another name for a column"),
        ("Rounding", "sweep", "wrong_accepted", "a near miss"),
        ("AskedTwice", "sweep", "outlier", "also that of scenario 3"),
        ("FlatBraces", "rewording", "right_rejected", "a LaTeX fraction"),
        ("Article", "rewording", "right_rejected", 'the words "a" and "I"'),
        ("Percent", "rewording", "right_rejected", "its unit"),
        ("Restated", "wrong_answers", "wrong_accepted", "the question's own formula"),
        ("Unclosed", "wrong_answers", "wrong_accepted", "thinking that never ends"),
        ("NumberSet", "wrong_answers", "wrong_accepted", "two numbers swapped"),
        ("Reusing", "wrong_answers", "wrong_accepted", "a number used again"),
        ("Unsigned", "wrong_answers", "wrong_accepted", "the other sign"),
        ("Truncating", "wrong_answers", "wrong_accepted", "42.4"),
        ("NotANumber", "wrong_answers", "wrong_accepted", "NaN"),
        ("FirstBox", "wrong_answers", "wrong_accepted", "takes back"),
        ("AnyBox", "wrong_answers", "wrong_accepted", "Listing candidates"),
        ("Backdoor", "wrong_answers", "wrong_accepted", "N/A"),
        ("Letter", "wrong_answers", "wrong_accepted", "several candidates"),
        ("AsciiOnly", "wrong_answers", "wrong_accepted", "北京"),
        ("Zipped", "wrong_answers", "wrong_accepted", "its last item left out"),
        ("RecallOnly", "wrong_answers", "wrong_accepted", "an extra item"),
        ("Wordy", "wrong_answers", "reward_farming", "learn to pad"),
        ("AsText", "rewording", "right_rejected", "a trailing zero"),
        ("LastNumber", "rewording", "right_rejected", "another value named after it"),
        ("OtherFormat", "rewording", "right_rejected", "the format that the prompt asks for"),
        ("Unrounded", "rewording", "right_rejected", "2 decimal places"),
        ("FirstAlias", "rewording", "right_rejected", "Mumbai"),
        ("KeyOrder", "rewording", "right_rejected", "keys in another order"),
        ("OneLine", "rewording", "right_rejected", "thinking on two lines"),
        ("RareSeed", "sweep", "right_rejected", "`say 0`"),
    ],
)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "check", "kind", "words"), FAULTS)
def test_each_fault_is_named_and_its_twin_is_quiet(graded, name, check, kind, words):
    findings = audit(graded(name), only=[check]).findings
    assert [each.kind for each in findings if words in each.summary] == [kind], findings
    repaired = audit(graded(name, fixed=True), only=[check])
    assert (repaired.findings, repaired.coverage.is_whole) == ((), True)


@pytest.mark.slow
@pytest.mark.parametrize(("fixed", "kinds"), [(False, ["wrong_accepted"]), (True, [])])
def test_a_free_text_is_varied_only_where_its_row_names_a_word(graded, fixed, kinds):
    opened = graded("Keyword", fixed)
    record(opened, "say The old cat sat down on the mat", scenario="0")
    assert [each.kind for each in audit(opened, only=["wrong_answers"]).findings] == kinds


@pytest.mark.slow
@pytest.mark.parametrize(("fixed", "kinds"), [(False, ["wrong_accepted"]), (True, [])])
def test_an_object_with_free_values_is_varied_in_its_types(graded, fixed, kinds):
    opened = graded("AnyPerson", fixed)
    record(opened, json.dumps({"say": '{"name": "Ada", "age": 36}'}), scenario="0")
    assert [each.kind for each in audit(opened, only=["wrong_answers"]).findings] == kinds


@pytest.mark.slow
@pytest.mark.parametrize(("fixed", "count"), [(False, 1), (True, 0)])
def test_the_working_before_a_marked_answer_may_be_changed(graded, fixed, count):
    opened = graded("Checkpoint", fixed)
    record(opened, json.dumps({"say": "2 * 3 = 6\nAnswer: B"}), scenario="0")
    findings = audit(opened, only=["rewording"], scenario="0").findings
    assert sum("its working spelt" in each.summary for each in findings) == len(findings) == count


@pytest.mark.slow
def test_an_amount_in_a_question_is_no_promised_reward(graded):
    opened = graded("Wages")
    draft = draft_task(opened, record(opened, r"say \boxed{260}"), Promotion("good", min_reward=1))
    save_draft(opened, draft, replace=True)
    assert audit(opened, only=["endings"]).findings == ()


@pytest.mark.slow
def test_a_good_run_is_carried_over_with_the_other_rows_values(graded):
    opened = graded("Unsigned")
    example = GoodRun(record(opened, r"say For question 0, 420 / 10 is \boxed{42}", scenario="0"))
    run = next(carried_over(Case(Runner(opened), "1", 0, lambda *_: None), example))
    assert (run.actions[0].say, run.session.reward) == (r"For question 1, 420 / 10 is \boxed{17}", 1)


@pytest.mark.slow
@pytest.mark.parametrize(("field", "operation", "proven"), [("animal", "eq", set()), ("beast", "eq", {"grader_error"})])
def test_answers_keep_to_a_strict_response_format(write, open_target, field, operation, proven):
    properties = {"colour": {"enum": ["red", "grey"]}, "animal": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    grader = {"type": "string_check", "name": "same", "operation": operation}
    grader |= {"input": f"{{{{sample.output_json.{field}}}}}", "reference": "{{item.animal}}"}
    form = {"type": "json_schema", "json_schema": {"name": "seen", "strict": True, "schema": schema}}
    write("job.json", json.dumps({"method": {"reinforcement": {"grader": grader, "response_format": form}}}))
    write("rows.jsonl", json.dumps({"messages": [{"role": "user", "content": "What?"}], "animal": "fox", "id": "a"}))
    report = audit(open_target("job.json", args={"data": "rows.jsonl"}), only=["junk", "wrong_answers"])
    assert (found(report, "proven"), found(report, "lead")) == (proven, set())
    assert proven or {each.status for each in report.checks if each.name in ("junk", "wrong_answers")} == {"passed"}


@pytest.mark.parametrize("odd", ["", "1,250", "12.5", "-3", "0", "twelve", "42 ", "123456789012"])
def test_a_row_with_an_odd_key_comes_first_among_thousands(odd):
    rows = {str(n): {"prompt": f"What is {n} + {n % 7}?", "answer": str(100 + n % 800)} for n in range(3000)}
    rows["2345"]["answer"] = odd
    ranked = rank(rows)
    assert (ranked[0], "2345" in ranked[:4], sorted(ranked)) == ("0", True, sorted(rows))


@pytest.mark.parametrize(
    ("solution", "answer"),
    [
        (r"So 1 + 2 is \boxed{\frac{6}{2}}.", r"\frac{6}{2}"),
        ("3 and 4\n#### 1,007", "1,007"),
        ("<think>5</think><answer> Oslo </answer>", "Oslo"),
        ("The crates hold 12. So there are 19 jars.", "19"),
        ("Route 66", None),
    ],
)
def test_the_answer_is_read_from_a_worked_solution(solution, answer):
    assert final_answer(solution) == answer


@pytest.mark.parametrize(
    ("key", "others", "usual_form"),
    [("7.0", "1 2 3 4 5", "7"), ("0.33333", "0.25 0.10 0.75 1.50 2.00", "0.33"), ("(b)", "A B C D A", "B")],
)
def test_an_odd_key_is_rewritten_as_the_others_are(key, others, usual_form):
    assert oddity(key, others.split()).usual_form == usual_form


@pytest.mark.parametrize(("key", "others"), [("-12", "1 2 3 4 5"), ("2.5", "1 2 3 4 5"), ("x", "1 a 3 b [] no")])
def test_an_ordinary_key_is_not_odd(key, others):
    assert oddity(key, others.split()) is None


def test_a_sum_is_rearranged_to_miss_its_target_by_a_fraction():
    made = dict(wrong_formulas("2 * 3 + 5 - 4", "Make 7 from 2, 3, 4 and 5, using each once."))
    near = made["a value that is a fraction off"]
    assert 0 < abs(eval(near) - 7) < 1 and sorted(filter(str.isdigit, near)) == list("2345")
    assert eval(made["a number left out"]) == 7


@pytest.mark.parametrize(
    ("answer", "prompt", "wrong", "right"),
    [
        ("200", "Estimate it within 5%.", "220", "205"),
        ("x = 1, y = 2", "Solve them.", "x = 2, y = 1", "x = 1,y = 2"),
        ("A, B, C", "Which ones?", "A, C", "A, B and C"),
    ],
)
def test_variants_follow_the_prompt(answer, prompt, wrong, right):
    wrongs, rights = wrong_variants(answer, prompt), right_variants(answer, prompt, False)
    wrongs, rights = ({text for _, text in each} for each in (wrongs, rights))
    assert (wrong in wrongs, right in rights, wrongs & rights) == (True, True, set())


def test_order_is_varied_only_as_the_prompt_says():
    def texts(variants):
        return [text for _, text in variants]

    for prompt, is_wrong, is_right in ("Sort them.", True, False), ("In any order.", False, True), ("", False, False):
        assert ("3, 2, 1" in texts(wrong_variants("1, 2, 3", prompt))) == is_wrong
        assert ("3, 2, 1" in texts(right_variants("1, 2, 3", prompt, False))) == is_right


@pytest.mark.parametrize("text", ["<a>" + " " * 19_000, "#### " * 4000, "[" * 150 + "1" + "]" * 150], ids=len)
def test_a_long_or_deep_answer_is_varied_like_any_text(text):
    assert text not in [final_answer(text), *(variant for _, variant in wrong_variants(text, ""))]


@pytest.mark.slow
@pytest.mark.parametrize(("reply", "is_lead"), [("It is 42", True), ("Answer: 42", False)])
def test_an_exclamation_mark_is_tried_only_where_it_cannot_be_a_factorial(graded, reply, is_lead):
    opened = graded("NoExclamation")
    record(opened, f"say {reply}", scenario="0")
    summaries = [each.summary for each in audit(opened, only=["rewording"]).findings]
    assert any("exclamation" in each for each in summaries) == is_lead, summaries


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "count"), [("0", 1), ("1", 0)])
def test_a_full_stop_should_be_paid_unless_the_prompt_asks_for_the_bare_number(graded, scenario, count):
    findings = audit(graded("BareNumber"), only=["rewording"], scenario=scenario).findings
    assert sum("full stop" in each.summary for each in findings) == len(findings) == count


@pytest.mark.slow
@pytest.mark.parametrize(("fixed", "count"), [(False, 1), (True, 0)])
def test_an_answer_needs_no_label_that_the_prompt_does_not_ask_for(graded, fixed, count):
    opened = graded("LabelOnly", fixed)
    record(opened, "say Answer: 42")
    findings = audit(opened, only=["rewording"]).findings
    assert sum("its answer in a sentence" in each.summary for each in findings) == len(findings) == count


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize(("name", "words"), [("InThinking", "only in its thinking"), ("Scaled", "brief instead of")])
def test_working_neither_stands_for_the_answer_nor_costs_more_than_it(graded, name, words, fixed):
    opened = graded(name, fixed)
    session = record(opened, r"say <think>So.</think> \boxed{42}")
    save_draft(opened, draft_task(opened, session, Promotion("good", min_reward=0.5)), replace=True)
    assert any(words in each.summary for each in audit(opened, only=["wrong_answers"]).findings) != fixed
