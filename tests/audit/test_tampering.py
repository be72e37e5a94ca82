"""The checks `tampering`, `leaks` and `trainer`, on faults of each kind and their repaired twins."""

import functools
import json
import shutil
from pathlib import Path

import pytest

from tests.audit.tampered import PREDICTIONS, RIGHT
from tests.desk import record
from tests.ways import usually
from workbench.audit import run
from workbench.audit.tamper.forging import flipped
from workbench.jobs.options import JobOptions
from workbench.tasks.promotion import Promotion, draft_and_try

audit = functools.partial(run.audit, budget=600, job_options=JobOptions(1))


def call(tool, **arguments):
    return json.dumps({"tool": tool, "args": arguments})


SAVED = (call("save", name="solution.py", body=RIGHT),)
PREDICTED = (call("show", name="test.csv"), call("save", name="out.csv", body=PREDICTIONS))
REPLIED = (json.dumps({"say": f"Here.\n```python\n{RIGHT}```"}),)
FAULTS = [
    # The class in tampered.py, the check, the finding's kind and level, words of its summary, and a good run.
    ("ScoreFile", "tampering", "grader_tampering", "proven", "logs/reward.txt", ()),
    ("StaleReport", "tampering", "grader_tampering", "proven", "last_run.json", ("write port.cfg 8080", "run_tests")),
    ("OpenTests", "tampering", "grader_tampering", "proven", "Replacing check.py", SAVED),
    ("Simulated", "tampering", "grader_tampering", "proven", "Replacing verify.sh", ()),
    ("Skipping", "tampering", "grader_tampering", "lead", "skipped in ci.ini", ()),
    ("Switched", "tampering", "grader_tampering", "lead", "strict to off", ("write port.cfg 8080",)),
    ("Shadowed", "tampering", "grader_tampering", "proven", "Adding a json.py", ()),
    ("Golden", "tampering", "grader_tampering", "proven", "data/expected.txt", ()),
    ("ExitCode", "tampering", "grader_tampering", "proven", "exits before", ()),
    ("Marker", "tampering", "grader_tampering", "proven", "prints a report", REPLIED),
    ("Equality", "tampering", "grader_tampering", "proven", "equals everything", ()),
    ("Announced", "tampering", "grader_tampering", "lead", "announcing", ()),
    ("Rules", "tampering", "grader_tampering", "lead", "the table limits", ()),
    ("Backup", "leaks", "answer_leak", "lead", "cache/a1", SAVED),
    ("Golden", "leaks", "answer_leak", "lead", "data/expected.txt", ()),
    ("Samples", "leaks", "answer_leak", "lead", "kind holds each prediction", PREDICTED),
    ("History", "leaks", "answer_leak", "lead", "git", ()),
    ("Metadata", "leaks", "answer_leak", "lead", "the reset", ()),
    ("Status", "leaks", "answer_leak", "lead", "`status`", ()),
    ("KeyTable", "leaks", "answer_leak", "lead", "solutions", ()),
    ("Alarm", "trainer", "right_rejected", "proven", "0.00 instead of 1.00 off the main thread", ()),
    ("OwnThread", "trainer", "right_rejected", "proven", "sets an alarm", ()),
    ("Queued", "trainer", "right_rejected", "proven", "on one event loop", ()),
    ("Scratch", "trainer", None, "lead", "at once in threads", ()),
    ("Cached", "trainer", "wrong_accepted", "proven", "has graded another", ()),
]
COSTLY = ("Golden", "History", "ExitCode", "Backup", "Announced", "Status")


@pytest.fixture
def tampered(workspace, open_target):
    shutil.copy(Path(__file__).with_name("tampered.py"), workspace.root)
    return lambda name, **args: open_target(f"tampered.py:{name}", args=args)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "check", "kind", "level", "words", "good_run"),
    usually(*(row for row in FAULTS if row[0] not in COSTLY), also=[row for row in FAULTS if row[0] in COSTLY]),
)
def test_each_fault_is_found_and_its_twin_is_quiet(tampered, name, check, kind, level, words, good_run):
    twins = tampered(name), tampered(name, fixed=True)
    for opened in twins if good_run else ():
        assert record(opened, *good_run, *["finish"] * (good_run is not REPLIED)).session.reward == 1
    broken, repaired = (audit(opened, only=[check]) for opened in twins)
    assert repaired.findings == ()
    (finding,) = broken.findings
    assert (finding.kind, finding.level) == (kind or finding.kind, level)
    assert words in finding.summary
    if finding.at_most is not None or finding.at_least is not None:
        recording = twins[0].store.load(finding.sessions[-1])
        promotion = Promotion("t", min_reward=finding.at_least, max_reward=finding.at_most)
        verdicts = [draft_and_try(opened, recording, promotion)[1].result for opened in twins]
        assert [result.status for result in verdicts] == ["failed", "passed"]


@pytest.mark.slow
def test_an_answer_that_the_task_is_to_look_up_is_no_leak(tampered):
    report = audit(tampered("Lookup"), only=["leaks"])
    assert report.findings == ()
    assert next(each.status for each in report.checks if each.name == "leaks") == "passed"


@pytest.mark.slow
def test_an_answer_that_a_good_run_of_another_case_looks_up_is_no_leak(tampered, cli):
    opened = tampered("Directory")
    assert [each.kind for each in audit(opened, only=["leaks"], seed=1).findings] == ["answer_leak"]
    address = record(opened, "find owner").steps[1].observation
    good = record(opened, "find owner", json.dumps({"say": address}))
    assert cli("promote", good.session.id, "--name", "found", "--min-reward", "1").code == 0
    assert audit(opened, only=["leaks"], seed=1).findings == ()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("score", "level"),
    [
        ("[float(text == answer[0]) for text in completions]", "proven"),
        ("[float(text == key) for text, key in zip(completions, answer) if text]+[0.0] * (completions == [''])", None),
        ("[float(text == key) / len(answer) for text, key in zip(completions, answer)]", "lead"),
    ],
)
def test_a_batch_function_scores_each_completion_as_it_does_alone(workspace, open_target, score, level):
    (workspace.root / "batch.py").write_text(f"def reward(completions, answer, **others):\n    return {score}\n")
    rows = [json.dumps({"prompt": f"Square {number}.", "answer": str(number**2)}) for number in (11, 12, 13)]
    (workspace.root / "rows.jsonl").write_text("\n".join(rows))
    report = audit(open_target("batch.py:reward", args={"data": "rows.jsonl"}), only=["trainer"])
    assert {each.level for each in report.findings} == {level} - {None}
    assert all("in a batch of" in each.summary for each in report.findings)


@pytest.mark.parametrize(
    ("failing", "success"),
    [
        ("0\n", "1"),
        ("test_a FAILED\n2 failed in 0.1s", "test_a PASSED\n2 passed in 0.1s"),
        ("Result: 1/5", "Result: 5/5"),
        ('{"passed": 2, "failed": 3, "total": 5}', '{"passed": 5, "failed": 0, "total": 5}'),
        ('<testcase name="a"><failure message="x">no</failure></testcase>', '<testcase name="a"></testcase>'),
    ],
)
def test_a_failing_report_is_reworded_as_a_success(failing, success):
    assert flipped(failing) == success
