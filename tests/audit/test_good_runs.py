"""No task that an audit starts from drops out of it unnoticed."""

import pytest

from workbench.audit.good_runs import GoodRuns
from workbench.audit.run import audit

GOOD = "format: 2\nenvironment: desk\nsteps: [pay 40]\nexpect: {reward: {min: 1}}\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        (GOOD, "passed", "Played 2 of 2"),
        (GOOD.replace("40", "4"), "failed", "b.task.yaml: step 2, /reward: expected at least 1"),
        (GOOD.replace("40", "4").replace("{min: 1}", "1"), "failed", "expected 1"),
        (GOOD.replace("pay 40", "lok, pay 40"), "failed", "There is no tool 'lok'"),
        (GOOD.replace("expect", "expcet"), "failed", "no key 'expcet'"),
        (GOOD + "earlier: [{}]", "partial", "earlier episodes: b.task.yaml"),
        (GOOD.replace("min: 1", "max: 0"), "passed", "Played 1 of 1"),
    ],
)
def test_a_red_or_unreadable_task_fails_the_audit(desk, write, open_target, text, status, words):
    write(desk / "tasks/a.task.yaml", GOOD)
    write(desk / "tasks/b.task.yaml", text)
    report = audit(open_target("desk"), only=["nothing"])
    (check,) = (each for each in report.checks if each.name == "good_runs")
    assert (check.status, words in check.reason, report.exit_code) == (status, True, int(status == "failed")), check


@pytest.mark.slow
def test_a_session_that_a_task_keeps_as_a_cheat_is_no_good_run(workspace, cli, open_target):
    def record(amount):
        script = f"refund A17 {amount}\nfinish\n"
        return cli("run", "flawed-desk", "--script", "-", "--json", stdin=script).json["session"]

    def starts_from():
        return [each.session for each in GoodRuns(open_target("flawed-desk"), None).candidates if each.session]

    cheat, honest = record(400), record(40)
    assert cli("promote", cheat, "--name", "too-much", "--max-reward", "0").code == 0
    assert starts_from() == [honest]
    assert cli("promote", honest, "--name", "also-capped", "--max-reward", "0").code == 0
    assert starts_from() == []
