import pytest

from tests.audit import test_answers, test_audit, test_search, test_tampering
from tests.desk import edit
from workbench.audit.run import CHECKS, audit


@pytest.mark.slow
@pytest.mark.parametrize("name", ["grader_errors", "terms", "repeat"])
def test_a_check_that_the_report_lists_can_be_asked_for(desk, open_target, name):
    edit(desk / "environment.py", "owed = self.due", "owed = 1 / 0")
    report = audit(open_target("desk"), scenario="kettle", only=[name], budget=600)
    assert {check.name: check.status for check in report.checks}["grader_errors"] == "failed"
    assert (report.exit_code, [each.kind for each in report.findings]) == (1, ["grader_error"])


def test_every_check_has_a_planted_fault():
    planted = (*test_audit.PLANTED, *test_answers.FAULTS, *test_search.FAULTS, *test_tampering.FAULTS)
    assert {row[1] for row in planted} == set(CHECKS)
