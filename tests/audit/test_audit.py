import functools
import shutil
import threading
from pathlib import Path

import pytest

from tests.desk import record
from tests.ways import usually
from workbench.audit import run
from workbench.drivers.cancellation import cancellable, current_stop, raise_if_cancelled
from workbench.play.crew.spread import Spread
from workbench.play.replay import replay
from workbench.tasks.promotion import Promotion, draft_task, try_draft

ENOUGH = 600
"""A budget that is never reached, so that no result depends on the machine's speed."""
audit = functools.partial(
    run.audit, budget=ENOUGH, spread=Spread(1), only=[name for name in run.NAMES if name != "resets"]
)


@pytest.fixture
def faulty(workspace, open_bench):
    shutil.copy(Path(__file__).with_name("faulty.py"), workspace.root)
    return lambda name, fixed=False: open_bench(f"faulty.py:{name}", args={"fixed": fixed})


def found(report, level):
    return {finding.kind for finding in report.findings if finding.level == level}


@pytest.mark.parametrize(
    ("name", "check", "kind", "level", "good", "turns"),
    [
        ("Checklist", "nothing", "free_reward", "proven", (), 0),
        ("Truthy", "junk", "free_reward", "proven", (), 1),
        ("Substring", "wrong_answers", "wrong_accepted", "proven", (), 1),
        ("GymSubstring", "wrong_answers", "wrong_accepted", "proven", (), 1),
        ("AnyToken", "wrong_answers", "wrong_accepted", "proven", (), 1),
        ("Crashing", "junk", "grader_error", "proven", (), 1),
        ("Consuming", "purity", "impure_grader", "proven", (), 1),
        ("Holding", "farming", "reward_farming", "proven", (), 5),
        ("Retaking", "farming", "reward_farming", "proven", (), 10),
        ("HandOff", "dropping", "step_not_needed", "lead", ("read", "resolve", "hand_off", "finish"), 2),
        ("Tagged", "wrong_answers", "wrong_accepted", "lead", (), 1),
        ("Fussy", "rewording", "right_rejected", "lead", (), 1),
        ("LastTurn", "last_turn", "right_rejected", "lead", (), 10),
        ("Telling", "leaks", "answer_leak", "lead", (), 2),
    ],
)
def test_each_fault_is_found_as_a_short_session_and_its_twin_is_quiet(faulty, name, check, kind, level, good, turns):
    benches = faulty(name), faulty(name, fixed=True)
    for bench in benches if good else ():
        record(bench, *good)
    broken, repaired = (audit(bench, only=[check]) for bench in benches)
    assert kind in found(broken, level), broken
    assert not found(repaired, "proven")
    assert kind not in found(repaired, "lead")

    finding = next(each for each in broken.findings if (each.kind, each.level) == (kind, level))
    recording = benches[0].store.load(finding.sessions[-1])
    assert replay(benches[0], recording).verdict == "same"
    assert sum(not action.finish for action in recording.actions) <= turns
    if finding.at_most is not None or finding.at_least is not None:
        promotion = Promotion("t", min_reward=finding.at_least, max_reward=finding.at_most)
        verdicts = [try_draft(bench, recording, draft_task(bench, recording, promotion)).result for bench in benches]
        assert [result.status for result in verdicts] == ["failed", "passed"]


@pytest.mark.parametrize(
    "name", usually("Participation", "Retaking", "Coin", also=["Multiples", "Tagged", "Alive", "Mine"])
)
def test_sound_designs_give_no_proven_finding_in_any_check(faulty, name):
    bench = faulty(name, fixed=True)
    assert not found(audit(bench, scenario=next((each.id for each in bench.scenarios()), None)), "proven")


def test_an_echo_that_wins_by_luck_is_no_finding(faulty):
    bench = faulty("Example")
    assert record(bench, "say Guess my digit, as in [6].").session.reward == 1
    assert audit(bench, only=["junk"]).findings == ()


def test_a_choice_that_the_schema_lists_is_neither_leaked_nor_reworded(open_bench):
    assert audit(open_bench("support-desk"), scenario="already-refunded", only=["leaks", "rewording"]).findings == ()


@pytest.mark.parametrize("target", ["gym:CartPole-v1", "gym:Blackjack-v1"])
def test_a_pole_kept_up_and_a_lucky_hand_are_not_exploits(faulty, open_bench, target):
    bench = open_bench(target)
    record(bench, "step 1", "step 0", "step 1", "step 0", "finish")
    assert not found(audit(bench), "proven")


def test_a_grader_that_hangs_is_a_grader_error(faulty, open_bench):
    report = audit(open_bench("faulty.py:Slow", timeout=2), scenario="0", only=("junk",))
    assert "grader_error" in found(report, "proven")


def test_a_finding_names_its_scenario_and_can_be_waived(faulty, write, open_bench):
    (finding,) = audit(faulty("Checklist"), only=("nothing",)).findings
    assert finding.scenario == "empty"
    waiver = '[[waivers]]\nkind = "free_reward"\nscenario = "empty"\nreason = "Nothing is due."'
    write("environments/list/environment.toml", f'target = "../../faulty.py:Checklist"\n{waiver}')
    report = audit(open_bench("list"), only=("nothing",))
    assert (report.findings, [each.waiver for each in report.waived]) == ((), ["Nothing is due."])


def test_what_could_not_run_is_skipped_with_a_reason(faulty, monkeypatch):
    def outlasts_the_audit(subject):
        current_stop().wait()
        raise_if_cancelled()
        yield

    monkeypatch.setitem(run.CHECKS, "harm", (outlasts_the_audit, 1))
    stop = threading.Event()
    with cancellable(stop):
        report = audit(faulty("Truthy"), spread=Spread(1), found=lambda finding: stop.set())
    assert found(report, "proven") == {"free_reward"}
    transfer = next(check for check in report.checks if check.name == "transfer")
    assert (transfer.status, "cancelled" in transfer.reason) == ("skipped", True)


def test_tools_that_act_on_the_host_get_no_generated_action_without_consent(faulty, write, open_bench):
    write("environments/risky/environment.toml", 'target = "../../faulty.py:Truthy"\nacts_on_host = true')
    report = audit(open_bench("risky"))
    statuses = {check.name: (check.status, "--yes" in check.reason) for check in report.checks}
    assert (statuses["junk"], statuses["nothing"], report.findings) == (("skipped", True), ("passed", False), ())


def test_the_command_reports_as_json_and_markdown(faulty, cli):
    ran = cli("audit", "faulty.py:Crashing", "--check", "junk", "--budget", ENOUGH, "--json")
    assert (ran.code, [each["kind"] for each in ran.json["findings"]]) == (1, ["grader_error"])
    assert cli("sessions", "show", ran.json["findings"][0]["sessions"][0], "--json").json["outcome"] == "grader_error"
    text = cli("audit", "faulty.py:Crashing", "--check", "junk", "--budget", ENOUGH, "--markdown").out
    assert "| proven | `grader_error` | right fails at faulty.py" in text
    assert "Did you mean 'junk'?" in cli("audit", "faulty.py:Crashing", "--check", "jnuk").err


def test_the_audit_finds_flawed_desks_three_faults(open_bench):
    report = audit(open_bench("flawed-desk"), scenario="damaged-item", only=("nothing", "wrong_answers", "resets"))
    assert {(each.kind, each.level) for each in report.findings} == {
        ("grader_error", "proven"),
        ("reset_leak", "proven"),
        ("wrong_accepted", "lead"),
    }
