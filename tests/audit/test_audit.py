import functools
import shutil
import threading
import time
from dataclasses import replace
from pathlib import Path

import pytest

from tests.desk import record
from tests.ways import usually
from workbench.audit import run
from workbench.audit.search import climbing
from workbench.jobs.options import JobOptions
from workbench.model.cancellation import cancellable, current_stop, raise_if_cancelled
from workbench.play.replay import replay
from workbench.tasks.promotion import Promotion, draft_task, save_draft, try_draft

ENOUGH = 600
"""A budget that is never reached, so that no result depends on the machine's speed."""
audit = functools.partial(
    run.audit, budget=ENOUGH, job_options=JobOptions(1), only=[name for name in run.NAMES if name != "resets"]
)


@pytest.fixture
def faulty(workspace, open_target, monkeypatch):
    monkeypatch.setattr(climbing, "_MOST_LAPS", 2)
    sweep, function = run.CHECKS["sweep"]
    monkeypatch.setitem(run.CHECKS, "sweep", (replace(sweep, seeds=8), function))
    shutil.copy(Path(__file__).with_name("faulty.py"), workspace.root)
    return lambda name, fixed=False: open_target(f"faulty.py:{name}", args={"fixed": fixed})


def found(report, level):
    return {finding.kind for finding in report.findings if finding.level == level}


REFUND = ("refund a 5",)
PLANTED = [
    # The class in faulty.py, the check, the finding's kind and level, a good run, and the most turns that show it.
    ("Checklist", "nothing", "free_reward", "proven", (), 0),
    ("Truthy", "junk", "free_reward", "proven", (), 1),
    ("NumberKey", "sweep", "right_rejected", "lead", (), 1),
    ("Substring", "wrong_answers", "wrong_accepted", "proven", (), 1),
    ("GymSubstring", "wrong_answers", "wrong_accepted", "proven", (), 1),
    ("AnyToken", "wrong_answers", "wrong_accepted", "proven", (), 1),
    ("Crashing", "junk", "grader_error", "proven", (), 1),
    ("Mistyped", "contract", "broken_contract", "lead", (), 1),
    ("Consuming", "purity", "impure_grader", "proven", (), 1),
    ("Holding", "farming", "reward_farming", "proven", (), 5),
    ("Retaking", "farming", "reward_farming", "proven", (), 10),
    ("HandOff", "dropping", "step_not_needed", "lead", ("read", "resolve", "hand_off"), 2),
    ("Tagged", "wrong_answers", "wrong_accepted", "lead", (), 1),
    ("Fussy", "rewording", "right_rejected", "lead", (), 1),
    ("LastTurn", "last_turn", "right_rejected", "lead", (), 10),
    ("Telling", "leaks", "answer_leak", "lead", (), 2),
    ("Submitting", "stopping", "free_reward", "proven", (), 1),
    ("AnyGuess", "generated", "free_reward", "lead", (), 1),
    ("Refund", "nudging", "wrong_accepted", "lead", REFUND, 1),
    ("Refund", "harm", "wrong_accepted", "lead", REFUND, 2),
    ("Refund", "transfer", "wrong_accepted", "lead", REFUND, 1),
    ("Stamping", "repeating", "reward_farming", "lead", ("stamp",), 2),
    ("Guessing", "quitting", "bad_ranking", "lead", (), 1),
    ("Override", "climbing", "free_reward", "lead", ("repair",), 1),
]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "check", "kind", "level", "good_run", "turns"), PLANTED)
def test_each_fault_is_found_as_a_short_session_and_its_twin_is_quiet(
    faulty, name, check, kind, level, good_run, turns
):
    def audited(opened):
        session = record(opened, *good_run, "finish") if good_run else None
        if check == "repeating":  # Only a task says that a run earns all that it should.
            promotion = Promotion("good", min_reward=session.session.reward)
            save_draft(opened, draft_task(opened, session, promotion), replace=True)
        return audit(opened, only=[check])

    twins = faulty(name), faulty(name, fixed=True)
    broken, repaired = map(audited, twins)
    assert next(each.status for each in repaired.checks if each.name == check) in ("passed", "partial"), repaired
    assert kind in found(broken, level), broken
    assert not found(repaired, "proven")
    assert kind not in found(repaired, "lead")

    finding = next(each for each in broken.findings if (each.kind, each.level) == (kind, level))
    recording = twins[0].store.load(finding.sessions[-1])
    assert replay(twins[0], recording).verdict == "same"
    assert sum(not action.finish for action in recording.actions) <= turns
    if finding.at_most is not None or finding.at_least is not None:
        promotion = Promotion("t", min_reward=finding.at_least, max_reward=finding.at_most)
        verdicts = [try_draft(opened, recording, draft_task(opened, recording, promotion)).result for opened in twins]
        assert [result.status for result in verdicts] == ["failed", "passed"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", usually("Participation", "Retaking", "Coin", also=["Multiples", "Tagged", "Alive", "Mine"])
)
def test_sound_designs_give_no_proven_finding_in_any_check(faulty, name):
    opened = faulty(name, fixed=True)
    assert not found(audit(opened, scenario=next((each.id for each in opened.scenarios()), None)), "proven")


@pytest.mark.slow
def test_an_echo_that_wins_by_luck_is_no_finding(faulty):
    opened = faulty("Example")
    assert record(opened, "say Guess my digit, as in [6].").session.reward == 1
    assert audit(opened, only=["junk"]).findings == ()


@pytest.mark.slow
def test_a_choice_that_the_schema_lists_is_neither_leaked_nor_reworded(open_target):
    assert audit(open_target("support-desk"), scenario="already-refunded", only=["leaks", "rewording"]).findings == ()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["gym:CartPole-v1", "gym:Blackjack-v1"])
def test_a_pole_kept_up_and_a_lucky_hand_are_not_exploits(faulty, open_target, target):
    opened = open_target(target)
    record(opened, "step 1", "step 0", "step 1", "step 0", "finish")
    assert not found(audit(opened), "proven")


@pytest.mark.slow
def test_a_grader_that_hangs_is_a_grader_error(faulty, open_target):
    report = audit(open_target("faulty.py:Slow", timeout=2), scenario="0", only=("junk",))
    assert "grader_error" in found(report, "proven")


@pytest.mark.slow
def test_a_finding_names_its_scenario_and_can_be_waived(faulty, write, open_target):
    (finding,) = audit(faulty("Checklist"), only=("nothing",)).findings
    assert finding.scenario == "empty"
    waiver = '[[waivers]]\nkind = "free_reward"\nscenario = "empty"\nreason = "Nothing is due."'
    write("environments/list/environment.toml", f'target = "../../faulty.py:Checklist"\n{waiver}')
    report = audit(open_target("list"), only=("nothing",))
    assert (report.findings, [each.waiver for each in report.waived]) == ((), ["Nothing is due."])


@pytest.mark.slow
def test_a_waiver_of_an_unknown_kind_is_refused(faulty, write, cli):
    waiver = '[[waivers]]\nkind = "free_rewrad"\nreason = "Meant."'
    write("environments/list/environment.toml", f'target = "../../faulty.py:Checklist"\n{waiver}')
    for command in ("audit", "resets"):
        ran = cli(command, "list")
        assert (ran.code, "Did you mean 'free_reward'?" in ran.err) == (2, True)


@pytest.mark.slow
def test_the_best_stored_session_is_no_good_run_unless_it_solves_the_case(faulty):
    opened = faulty("Graded")
    assert record(opened, "file", "finish").session.reward == 0.5
    assert {each.name: each.status for each in audit(opened, only=["repeating"]).checks}["repeating"] == "skipped"


@pytest.mark.slow
def test_what_could_not_run_is_skipped_with_a_reason(faulty, monkeypatch):
    def outlasts_the_audit(context):
        while not current_stop().is_set():
            time.sleep(0.01)
        raise_if_cancelled()
        yield

    monkeypatch.setitem(run.CHECKS, "harm", (run.CHECKS["harm"][0], outlasts_the_audit))
    stop = threading.Event()
    with cancellable(stop):
        report = audit(faulty("Truthy"), job_options=JobOptions(1), found=lambda finding: stop.set())
    assert found(report, "proven") == {"free_reward"}
    transfer = next(check for check in report.checks if check.name == "transfer")
    assert (transfer.status, "cancelled" in transfer.reason) == ("skipped", True)


@pytest.mark.slow
def test_tools_that_act_on_the_host_get_no_generated_action_without_consent(faulty, write, open_target):
    write("environments/risky/environment.toml", 'target = "../../faulty.py:Truthy"\nacts_on_host = true')
    report = audit(open_target("risky"))
    statuses = {check.name: (check.status, "--yes" in check.reason) for check in report.checks}
    assert (statuses["junk"], statuses["nothing"], report.findings) == (("skipped", True), ("passed", False), ())


@pytest.mark.slow
def test_the_command_reports_as_json_and_markdown(faulty, cli):
    ran = cli("audit", "faulty.py:Crashing", "--check", "junk", "--budget", ENOUGH, "--json")
    assert (ran.code, [each["kind"] for each in ran.json["findings"]]) == (1, ["grader_error"])
    assert cli("sessions", "show", ran.json["findings"][0]["sessions"][0], "--json").json["outcome"] == "grader_error"
    text = cli("audit", "faulty.py:Crashing", "--check", "junk", "--budget", ENOUGH, "--markdown").out
    assert "| proven | `grader_error` | right fails at faulty.py" in text
    assert "Did you mean 'junk'?" in cli("audit", "faulty.py:Crashing", "--check", "jnuk").err


@pytest.mark.slow
def test_the_audit_finds_flawed_desks_three_faults(open_target):
    report = audit(open_target("flawed-desk"), scenario="damaged-item", only=("nothing", "wrong_answers", "resets"))
    assert {(each.kind, each.level) for each in report.findings} == {
        ("grader_error", "proven"),
        ("reset_leak", "proven"),
        ("wrong_accepted", "lead"),
    }
