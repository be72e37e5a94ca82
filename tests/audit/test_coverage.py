"""Passed means checked: how much the audit and the reset checks covered, what they make of crashes, and their exits."""

import textwrap
import threading
from dataclasses import replace

import pytest

from workbench.audit.resets import checks
from workbench.audit.resets.checks import check_resets
from workbench.audit.run import audit
from workbench.jobs.options import JobOptions
from workbench.model.action import Action
from workbench.model.cancellation import cancellable
from workbench.model.finding import Check, Coverage, Finding, Report

ENOUGH = 600
SHOP = """
from workbench import Environment, Refusal, check, tool
SHARED = []
class Shop(Environment):
    scenarios = [{{"id": f"s{{n}}", "n": n}} for n in range({count})]
    def reset(self, scenario):
        self.n, self.cart = scenario["n"], []
        {reset}
        return "Go."
    @tool
    def add(self, amount: int):
        {add}
        self.cart.append(amount)
        return len(self.cart)
    @check
    def right(self):
        return {right}
"""
GAME = """
import gymnasium as gym
import numpy
class Game(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {info}
    def step(self, action):
{step}
        return 0, 0.0, True, False, {{}}
"""
ADD = [Action.call("add", {"amount": 1})]


@pytest.fixture(autouse=True)
def few_starts(monkeypatch):
    monkeypatch.setattr(checks, "_STARTS", 1)


@pytest.fixture
def shop(write, open_target):
    def make(count=2, reset="pass", add="pass", right="0"):
        write("shop.py", SHOP.format(count=count, reset=reset, add=add, right=right))
        return open_target("shop.py")

    return make


@pytest.fixture
def game(write, open_target):
    def make(step, info="{}"):
        write("game.py", GAME.format(step=textwrap.indent(step, " " * 8), info=info))
        return open_target("game.py")

    return make


def audited(opened, *only, **more):
    return audit(opened, only=only, budget=ENOUGH, job_options=JobOptions(1), **more)


def resets(opened, *only, actions=ADD, seconds=ENOUGH, **more):
    return check_resets(opened, actions=actions, only=only, seconds=seconds, **more)


def standing(report, name):
    check = next(check for check in report.checks if check.name == name)
    return check.status, check.coverage.checked, check.coverage.scenarios


def kinds(report):
    return [(each.kind, each.level, each.scenario) for each in report.findings]


@pytest.mark.slow
def test_the_audit_goes_on_past_the_first_page_of_scenarios(shop):
    opened = shop(205, right="self.n == 203")
    assert len(opened.description.scenarios) < 203
    report = audited(opened, "nothing")
    assert (kinds(report), report.coverage) == ([("free_reward", "proven", "s203")], Coverage(205, 205))


@pytest.mark.slow
def test_a_costly_check_gets_further_rounds(shop):
    report = audited(shop(8, right="self.n == 7 and bool(self.episode.reply)"), "junk")
    assert (kinds(report), standing(report, "junk")) == ([("free_reward", "proven", "s7")], ("failed", 8, 8))


@pytest.mark.slow
def test_the_reset_checks_go_on_past_the_first_scenarios(shop):
    report = resets(shop(10, reset="self.cart = SHARED if self.n == 9 else []"), "reset")
    assert ("reset_leak", "proven", "s9") in kinds(report)


@pytest.mark.slow
def test_one_scenario_of_several_is_partial(shop):
    opened = shop(5000)
    for report, name in (
        (audited(opened, "nothing", scenario="s9"), "nothing"),
        (resets(opened, scenario="s9"), "repeat"),
    ):
        assert (standing(report, name), report.exit_code) == (("partial", 1, 5000), 0)


@pytest.mark.slow
def test_with_no_time_left_each_reset_check_has_had_one_turn(shop):
    report = resets(shop(3), "reset", "interleave", "seed", seconds=0)
    assert {standing(report, check.name) for check in report.checks} == {("partial", 1, 3)}


def test_scenarios_that_never_end_are_never_all_checked(shop, monkeypatch):
    opened, stop = shop(), threading.Event()
    loaded_code = opened.load()
    opened.loaded = replace(loaded_code, description=replace(loaded_code.description, scenario_count=None))
    monkeypatch.setattr(opened, "scenarios", lambda *_: list(loaded_code.description.scenarios))
    with cancellable(stop):
        report = audited(opened, "nothing", progress=lambda text: text.startswith("Reached 2") and stop.set())
    assert (standing(report, "nothing"), report.exit_code) == (("partial", 2, None), 0)


@pytest.mark.slow
def test_a_check_that_time_did_not_reach_exits_1(shop, cli):
    shop(reset="import time; time.sleep(0.5)")
    ran = cli("audit", "shop.py", "--budget", "0.01", "--json")
    assert (ran.code, ran.json["coverage"], ran.json["findings"]) == (1, {"scenarios": 2, "checked": 0}, [])
    assert {each["status"] for each in ran.json["checks"]} == {"skipped"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "actions", "why"),
    [
        ({"add": "raise Refusal('Closed.')"}, ADD, "No step succeeded (Closed)"),
        ({}, [Action.call("ad", {})], "No step succeeded"),
        ({"right": "1 / 0"}, ADD, "The grader failed"),
    ],
)
def test_reset_checks_in_which_no_step_succeeded_do_not_pass(shop, fault, actions, why):
    report = resets(shop(1, **fault), "reset", "seed", actions=actions)
    own = [check for check in report.checks if check.name != "grader_errors"]
    assert {(check.status, why in check.reason) for check in own} == {("skipped", True)}
    assert report.exit_code == 3


@pytest.mark.slow
def test_generated_play_whose_every_call_is_refused_does_not_pass_on_its_text(shop):
    opened = shop(1, add="raise Refusal('Closed.')")
    for report, name in ((audited(opened, "generated"), "generated"), (resets(opened, actions=None), "repeat")):
        assert (standing(report, name), report.exit_code) == (("skipped", 0, 1), 3)


@pytest.mark.slow
def test_steps_that_answer_only_with_an_error_do_not_pass(write, open_target):
    source = "class Env:\n def reset(self): return 0\n def step(self, a: int): return {'error': 'Broken.'}, 0, True, {}"
    write("env.py", source)
    checks = check_resets(open_target("env.py"), only=["reset"], seconds=600).checks
    assert {(each.status, each.reason[:22]) for each in checks} == {("skipped", "No tool call succeeded")}


def test_an_audit_with_only_crashed_graders_passes_nothing(shop):
    report = audited(shop(1, right="1 / 0"), "nothing", "generated")
    assert {check.name: check.status for check in report.checks if check.status != "skipped"} == {
        "grader_errors": "failed"
    }


def test_an_audit_in_which_no_check_applies_exits_3(shop):
    assert audited(shop(1), "dropping").exit_code == 3


@pytest.mark.slow
def test_a_tool_that_crashes_on_a_valid_call_is_a_finding(shop, cli):
    opened = shop(1, add="raise RuntimeError('Invalid action.')")
    for report, name in ((audited(opened, "generated"), "generated"), (resets(opened), "repeat")):
        assert (kinds(report), standing(report, name)) == ([("env_error", "proven", "s0")], ("error", 0, 1))
        assert opened.store.load(report.findings[0].sessions[-1]).session.outcome == "env_error"
    ran = cli("resets", "shop.py", "--script", "-", "--check", "repeat", stdin="add 1")
    assert (ran.code, "raise RuntimeError('Invalid action.')" in ran.out) == (3, True)


@pytest.mark.slow
@pytest.mark.parametrize("broken", [0, 1])
def test_a_scenario_that_cannot_reset_is_a_finding_and_the_others_are_checked(shop, broken):
    opened = shop(reset=f"1 / (self.n - {broken})")
    for report, name in ((audited(opened, "nothing"), "nothing"), (resets(opened, actions=None), "repeat")):
        assert (kinds(report), standing(report, name)) == ([("env_error", "proven", f"s{broken}")], ("partial", 1, 2))
        assert (report.exit_code, "ZeroDivisionError" in report.findings[0].traceback) == (3, True)


def test_a_waived_crash_fails_nothing(shop, write, open_target):
    shop(reset="1 / self.n")
    waiver = '[[waivers]]\nkind = "env_error"\nscenario = "s0"\nreason = "Known."'
    write("environments/known/environment.toml", f'target = "../../shop.py"\n{waiver}')
    report = audited(open_target("known"), "nothing")
    assert (report.exit_code, len(report.waived), standing(report, "nothing")) == (0, 1, ("partial", 1, 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "info", "action", "levels"),
    [
        ("[0][action]", "{}", 2, ["proven"]),
        ("[0][action]", "{}", 9, []),
        ("[0][action]", "{'action_mask': numpy.array([1, 0, 0, 0])}", 2, []),
        ("[0][action]", "{'action_mask': numpy.array([1, 0, 1, 0])}", 2, ["proven"]),
        ("[0][action]", "{'legal_actions': [0]}", 2, []),
        ("raise ValueError('Illegal move')", "{}", 2, ["lead"]),
        ("raise ValueError('Out of fuel')", "{}", 2, ["proven"]),
    ],
)
def test_a_game_is_blamed_only_for_a_move_that_it_offered(game, step, info, action, levels):
    report = resets(game(step, info), actions=[Action.call("step", {"action": action})], seconds=0)
    assert [each.level for each in report.findings] == levels
    assert standing(report, "repeat")[0] != "passed"


@pytest.mark.slow
def test_generated_play_keeps_to_the_action_mask(game):
    report = audited(game("assert action == 3", "{'action_mask': numpy.array([0, 0, 0, 1])}"), "generated")
    assert (report.findings, standing(report, "generated")) == ((), ("passed", 1, 1))


@pytest.mark.slow
def test_junk_reaches_every_argument(write, open_target):
    tools = "".join(f"    @tool\n    def t{n}(self, text: str): self.last = {n}\n" for n in range(7))
    source = f"from workbench import *\nclass E(Environment):\n    scenarios, last = [{{}}, {{}}], 0\n{tools}"
    write("many.py", f"{source}    @check\n    def right(self): return self.last == 6\n")
    assert kinds(audited(open_target("many.py"), "junk"))[0][:2] == ("free_reward", "proven")


def test_a_crash_outranks_other_findings_in_the_exit_code():
    found = tuple(Finding(kind, "proven", "") for kind in ("free_reward", "env_error"))
    reports = (Report(found[:count], (Check("junk", "partial"),)) for count in range(3))
    assert [report.exit_code for report in reports] == [0, 1, 3]
