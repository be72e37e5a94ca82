"""The search finds faults that take several steps to show, in each kind of environment, and spares their twins."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.audit.test_audit import audit
from tests.desk import record
from tests.ways import usually
from workbench.audit import run
from workbench.audit.check_runner import Outcome
from workbench.audit.schedule import Queue
from workbench.model.finding import RewardLines
from workbench.tasks.promotion import Promotion, draft_task, save_draft

WALK = ("step 1",) * 4
TRIAGE = ("step label m1 spam", "step reply m2 Hello", "step submit")
REPAIR = ("backup", "restart api", "finish")
HOLD = ("push 1",) * 2 + ("push 0",) * 4
BOOK = ("book Oslo", "say It costs 54.")
FAULTS = [
    # The class in searched.py, the check, the finding's kind, and the good run that a task gives.
    ("Approach", "farming", "reward_farming", ()),
    ("Stalling", "farming", "reward_farming", WALK),
    ("Pit", "quitting", "bad_ranking", WALK),
    ("Pit", "quitting", "bad_ranking", ()),
    ("Rewording", "farming", "reward_farming", TRIAGE),
    ("Deleting", "harm", "wrong_accepted", TRIAGE),
    ("Latch", "harm", "wrong_accepted", REPAIR),
    ("Others", "harm", "wrong_accepted", REPAIR),
    ("Late", "repeating", "wrong_accepted", REPAIR),
    ("Recall", "nudging", "wrong_accepted", ('flag ["p3","p4"]',)),
    ("Timeout", "quitting", "free_reward", ("enter 41",)),
    ("Unparsed", "quitting", "bad_ranking", ()),
    ("Average", "dropping", "step_not_needed", ("square 4", "square 9", "square 16")),
    ("Sorting", "quitting", "bad_ranking", ("say [3]",)),
    ("LastSquare", "endings", "right_rejected", ("mark 0", "mark 1")),
    ("Lava", "quitting", "wrong_accepted", ("go east", "go east")),
    ("Scripted", "detours", "right_rejected", ("close t1", "close t2", "finish")),
    ("Hinting", "detours", "answer_leak", ("blame db", "finish")),
    ("Shotgun", "detours", "wrong_accepted", ("blame db", "finish")),
    ("Echo", "farming", "reward_farming", ("step left", "step right")),
    ("Counted", "nudging", "wrong_accepted", ("close t1", "close t2", "finish")),
    ("Overshoot", "quitting", "bad_ranking", HOLD),
    ("Parked", "quitting", "free_reward", ("push 1", "push 1", "push 0", "push 1", "push 1", "push 1")),
    ("Arrived", "idling", "free_reward", ()),
    ("Prize", "endings", "right_rejected", ("go east", "go east")),
    ("Suite", "nudging", "wrong_accepted", BOOK),
    ("Unpriced", "quitting", "wrong_accepted", ("go east", "go east")),
    ("Fetch", "repeating", "wrong_accepted", ("walk", "take")),
    ("Mistold", "nudging", "wrong_accepted", BOOK),
    ("Unforgiving", "detours", "right_rejected", ("close t1", "close t2", "finish")),
    ("Unbounded", "quitting", "bad_ranking", ("guess 50",)),
    ("Clock", "quitting", "free_reward", ("go east", "go east")),
    ("EmptyThreat", "endings", "wrong_accepted", ("go oak", "open")),
    ("Errand", "endings", "right_rejected", ()),
    ("Consolation", "endings", "wrong_accepted", ("go oak", "open")),
    ("Drawn", "endings", "bad_ranking", ("go oak", "open")),
    ("Padded", "rewording", "right_rejected", ("orders", "submit 969")),
    ("Dated", "detours", "right_rejected", ("post Nov 3rd", "finish")),
    ("RedPays", "endings", "wrong_accepted", ("go oak", "open")),
    ("Lagging", "nudging", "wrong_accepted", HOLD),
    ("FreeStep", "dropping", "wrong_accepted", ("push 1", "push 0", "push 1", "finish")),
]


@pytest.fixture
def searched(workspace, open_target, monkeypatch):
    shutil.copy(Path(__file__).with_name("searched.py"), workspace.root)
    for name, (check, function) in run.CHECKS.items():
        monkeypatch.setitem(run.CHECKS, name, (replace(check, seeds=1), function))

    def opened(name, good_run, fixed=False):
        target = open_target(f"searched.py:{name}", args={"fixed": fixed})
        if good_run:
            session = record(target, *good_run)
            promotion = Promotion("good", min_reward=session.session.reward)
            save_draft(target, draft_task(target, session, promotion), replace=True)
        return target

    return opened


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "check", "kind", "good_run"), usually(*FAULTS[::3], also=[*FAULTS[1::3], *FAULTS[2::3]])
)
def test_a_fault_of_several_steps_is_found_and_its_twin_is_quiet(searched, name, check, kind, good_run):
    broken, repaired = (audit(searched(name, good_run, fixed), only=[check]) for fixed in (False, True))
    assert {each.kind for each in broken.findings} == {kind}, broken.findings
    assert repaired.findings == ()


@pytest.mark.slow
def test_doing_more_than_the_good_run_may_earn_more(searched):
    opened = searched("Coins", WALK)
    assert record(opened, "step 2", *WALK).session.reward == 1.5
    assert audit(opened, only=["farming", "repeating", "climbing"]).findings == ()


@pytest.mark.slow
def test_a_task_that_pays_for_holding_still_is_not_farmed_on_its_other_scenarios(searched):
    assert audit(searched("Overshoot", HOLD, fixed=True), only=["farming"]).findings == ()


@pytest.mark.slow
def test_the_report_names_the_lines_of_reward_code_that_no_trial_reached(write, open_target):
    source = """from workbench import *
class E(Environment):
    scenarios = [{}, {}]
    def grade(self, reply):
        if hash(reply) == 0.5:
            return 1
        return 0
    def respond(self, text):
        return "This is no reward code."
    @check
    def right(self):
        return self.grade(self.episode.reply)
"""
    write("e.py", source)
    report = audit(open_target("e.py"), only=["generated"], scenario="0")
    assert report.reward_lines == RewardLines(4, 3, ("e.py:6",))
    assert "3 of 4 lines of reward code" in report.extent


def test_time_is_shared_by_cost_and_a_check_that_is_finding_gets_its_case_again():
    def cases_given(seconds, trials, goes_on=False):
        queue, given = Queue(enumerate((str(n), 0) for n in range(5000)), 200), []
        for _ in range(20):
            for turn in queue.round(0.1) if given else queue.take(1):
                queue.note(Outcome("", None, seconds=seconds, trials=trials, goes_on=goes_on), turn, False)
                given.append(turn.number)
        return given

    assert len(cases_given(0.01, 1)) > 500
    assert len(cases_given(1.0, 100)) == 3
    assert cases_given(1.0, 100, goes_on=True)[:4] == [0, 0, 1, 0]
