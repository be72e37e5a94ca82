import ast
import json
import signal
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest

from tests.desk import edit, record
from tests.waiting import until
from workbench.audit.mutation import run
from workbench.audit.mutation.mutants import mutants_of
from workbench.drivers.worker_driver import LoadedCode
from workbench.model.description import Description, Source, TermSpec
from workbench.tasks.promotion import Promotion, draft_task, save_draft


def changed_lines(text, term="score", **others):
    """What each mutant makes of its line, for a module with one term."""
    sources = {f"/e/{name}.py": textwrap.dedent(code) for name, code in {"main": text, **others}.items()}
    function = next(node for node in ast.walk(ast.parse(sources["/e/main.py"])) if getattr(node, "name", "") == term)
    terms = (TermSpec(term, source=Source("main.py", function.lineno, term)),)
    mutants, notes = mutants_of(LoadedCode(Description("e", "any", terms=terms), sources), "/e")
    assert not notes
    for mutant in mutants:
        compile(mutant.source, mutant.path, "exec")
    lines = [mutant.source.split("\n")[mutant.line - 1].strip() for mutant in mutants]
    assert len({mutant.source for mutant in mutants}) == len(mutants)
    return lines


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("f(a < b)", ["f(a <= b)", "f(a >= b)"]),
        ("f(a == b)", ["f(a != b)", "f(a <= b)", "f(a >= b)"]),
        ("f('é' == b)", ["f('é' != b)"]),
        ("f((a) not  in (b))", ["f((a) in (b))"]),
        ("f(a is None)", ["f(a is not None)"]),
        ("f(len(a) == 0)", ["f(len(a) != 0)", "f(len(a) >= 0)", "f(len(a) == 1)", "f(len(a) == -1)"]),
        ("f(a and b)", ["f(a or b)", "f(True and b)", "f(a and True)"]),
        ("f(all(a))", ["f(any(a))"]),
        ("if a: f()", ["if not (a): f()", "if True: f()", "if False: f()"]),
        ("if not a: f()", ["if a: f()", "if True: f()", "if False: f()"]),
        (
            "while True: f(-0.5, 2, timeout=5)",
            ["while True: f(-0.45, 2, timeout=5)", "while True: f(-0.5, 3, timeout=5)"],
        ),
        ("return a", ["return 1.0", "return 0.0"]),
        ("return False, f'{a > 1}' if b else 'no'", ["return True, f'{a > 1}' if b else 'no'"]),
    ],
)
def test_operators(line, expected):
    assert sorted(changed_lines(f"def score(a, b):\n    {line}\n")) == sorted(expected)


def test_what_is_only_said_is_left_alone():
    assert changed_lines('''
        def shown(items):
            return items[:3]

        def score(a):
            """At least 1 and at most 2."""
            reason = "fine" if a > 1 else shown(a)
            if a > 2:
                print(a > 3)
            return True, reason
    ''') == ["return False, reason"]


def test_the_reward_code_is_what_the_terms_use():
    main = """
        import rules
        from rules import imported as renamed

        class Base:
            def inherited(self): f(10)

        class Env(Base):
            LIMIT = 20
            def execute(self): f(90)
            def score(self):
                f(self.inherited(), self.LIMIT, self.db.execute(), rules.direct(), renamed(), self.cart.total())
    """
    rules = """
        def direct(): f(30)
        def imported(): imported(40)
        def unused(): f(90)
        class Cart:
            def total(self): f(50)
    """
    found = " ".join(changed_lines(main, rules=rules))
    assert all(str(number) in found for number in (11, 19, 21, 31, 41, 51))
    assert "91" not in found


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("@check", "", ["@check(weight=0)"]),
        ("@check(every_step=True)", "", ["@check(weight=0, every_step=True)"]),
        ("@vf.reward(weight=0.5)", "", ["@vf.reward(weight=0)"]),
        ("@gate", "choices(x, weights=[1, 2])", []),
        ("", "Rubric(funcs=[score, other], weights=[0.8, 0.0])", ["Rubric(funcs=[score, other], weights=[0, 0.0])"]),
        ("", "shares = [1, 2]\nRubric([score, other], weights=shares)", ["shares = [0, 2]", "shares = [1, 0]"]),
        ("", "rubric.add_reward_func(score, weight=w)", ["rubric.add_reward_func(score, weight=0)"]),
    ],
)
def test_weights(before, after, expected):
    assert changed_lines(f"{before}\ndef score(): pass\n{after}\n") == expected


def test_a_gymnasium_step_has_its_reward_forced():
    lines = changed_lines("def step(self):\n    return seen, paid, over, cut, {}\n", "step")
    assert lines == ["return seen, 0.0, over, cut, {}", "return seen, 1.0, over, cut, {}"]


def test_installed_code_is_named_and_not_mutated():
    terms = (TermSpec("reward", source=Source("/lib/site-packages/game.py", 3, "step")),)
    mutants, (note,) = mutants_of(LoadedCode(Description("e", "any", terms=terms)), "/e")
    assert not mutants
    assert "installed rather than yours" in note


@pytest.fixture
def task(write):
    def task(name, paid, reward):
        text = f"format: 1\nenvironment: desk\nsteps: [pay {paid}]\nexpect: {{reward: {reward}}}\n"
        return write(f"environments/desk/tasks/{name}.task.yaml", text)

    return task


@pytest.mark.slow
def test_survivors_are_listed_until_a_task_kills_them(desk, task, cli):
    task("exact", 40, 1)
    task("wrong", 40, 5)
    files = {path: path.read_bytes() for path in desk.rglob("*") if path.is_file()}
    ran = cli("mutate", "desk")
    assert (ran.code, "1 of 2 tasks killed" in ran.out, "1 task did not pass" in ran.err) == (1, True, True)
    assert "survived environments/desk/rules.py:2 in enough: return forced" in ran.out
    assert "-    return paid >= owed\n    +    return True" in ran.out
    assert "wrong.task.yaml is left out" in ran.out
    assert files == {path: path.read_bytes() for path in desk.rglob("*") if path.is_file()}
    (desk / "tasks/wrong.task.yaml").unlink()
    ran = cli("mutate", "desk", "--markdown", "--min-killed", "90")
    assert ran.code == 1
    assert "```diff\n-    return paid >= owed\n+    return True\n```" in ran.out
    task("short", 39, 0)
    ran = cli("mutate", "desk", "--json", "--min-killed", "50")
    (forced,) = (each for each in ran.json["mutants"] if each["diff"].endswith("+    return True"))
    assert (ran.code, forced["status"], Path(forced["killed_by"]).name) == (0, "killed", "short.task.yaml")


def test_without_a_passing_task_nothing_is_killed(desk, task, open_target):
    assert "no tasks yet" in run.mutate(open_target("desk")).notes[-1]
    task("wrong", 40, 5)
    report = run.mutate(open_target("desk"))
    assert "No task passes" in report.notes[-1]
    assert report.percent_killed is None


@pytest.mark.slow
def test_a_run_that_checked_nothing_fails(desk, task, cli, open_target):
    ran = cli("mutate", "desk")
    assert (ran.code, "nothing was checked" in ran.err) == (1, True)
    task("exact", 40, 1)
    report = run.mutate(open_target("desk"))
    crashed = tuple(replace(each, status="killed", cause="error") for each in report.results)
    assert (report.shortfall, "Every mutant" in replace(report, results=crashed).shortfall) == ("", True)


LOOPS = "import pathlib, time\ndef enough(paid, owed):\n    while paid is None:\n        {}\n    return paid\n"


@pytest.mark.slow
def test_a_mutant_that_loops_is_killed_by_the_limit(desk, task, open_target, monkeypatch):
    monkeypatch.setattr(run, "_SPARE_SECONDS", 1.0)
    monkeypatch.setattr(run, "_SLOWDOWN", 2)
    (desk / "rules.py").write_text(LOOPS.format("time.sleep(owed)"))
    task("exact", 1, 1)
    (looping,) = (each for each in run.mutate(open_target("desk")).results if "is not None" in each.mutant.diff)
    assert (looping.status, looping.cause) == ("killed", "timeout")


@pytest.mark.slow
def test_ctrl_c_keeps_the_results_and_kills_nothing(desk, task, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_ALLOW_WRITES", str(tmp_path))
    started = tmp_path / "started"
    (desk / "rules.py").write_text(LOOPS.format(f"pathlib.Path({str(started)!r}).touch(); time.sleep(owed)"))
    task("exact", 1, 1)
    with subprocess.Popen(
        [sys.executable, "-m", "workbench", "mutate", "desk", "--json"], stdout=subprocess.PIPE
    ) as ran:
        until(started.exists)
        ran.send_signal(signal.SIGINT)
        report = json.loads(ran.communicate()[0])
    assert [each["status"] for each in report["mutants"] if "is not None" in each["diff"]] == ["not_run"]
    assert report["notes"][-1].startswith("Cancelled")
    assert ran.returncode == (0 if report["killed"] + report["survived"] else 1)


def test_a_spent_budget_leaves_mutants_not_run(desk, task, open_target):
    task("exact", 40, 1)
    report = run.mutate(open_target("desk"), budget=1e-9)
    assert {result.status for result in report.results} == {"not_run"}
    assert report.notes == (f"Out of time with {len(report.results)} mutants not run.",)


def test_a_task_that_passes_by_chance_is_left_out(desk, task, open_target, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_ALLOW_WRITES", str(tmp_path))
    seen = f"__import__('pathlib').Path({str(tmp_path / 'seen')!r})"
    edit(desk / "rules.py", "paid >= owed", f"not {seen}.exists() and not {seen}.touch()")
    task("lucky", 40, 1)
    assert "passes only sometimes" in run.mutate(open_target("desk")).notes[0]


INDIRECT = """
    import asyncio, functools
    from workbench import Environment, check, tool

    def bare(function):
        def wrapper(self):
            return function(self)
        return wrapper

    def capped(function):
        @functools.wraps(function)
        def wrapper(self):
            return min(function(self), 100)
        return wrapper

    def between(low, high):
        return lambda value: low <= value <= high

    def in_a_table(value):
        return value < 300

    def in_a_thread(value):
        return value < 400

    def only_said(value):
        return value < 900

    ok = between(0, 206)
    RULES = {"first": in_a_table, "second": in_a_thread}

    class Desk(Environment):
        def __str__(self):
            return "a desk"[:900]

        def reset(self, scenario):
            self.paid = 0

        @tool
        def pay(self, amount: int) -> str:
            self.paid = amount if amount < 910 else 0
            return "paid"

        @check
        @bare
        def hidden(self):
            return self.paid < 500

        @check
        @capped
        def indirect(self):
            import late
            return ok(self.paid) and RULES["first"](self.paid) and late.fits(self.paid)

        @check
        async def threaded(self):
            return await asyncio.to_thread(RULES["second"], self.paid), f"{only_said(self.paid)} at {self}"
"""


def test_reward_code_is_mutated_however_it_is_reached(desk, task, write, open_target, monkeypatch):
    write("environments/desk/environment.py", INDIRECT)
    write("environments/desk/late.py", "def fits(value):\n    return value < 600\n")
    task("exact", 40, 3)
    judge = run._judge
    monkeypatch.setattr(
        run,
        "_judge",
        lambda context, job: judge(context, job) if ">= 600" in job[0].diff else run.Result(job[0], "not_run"),
    )
    report = run.mutate(open_target("desk"), job_options=replace(run.LOCALLY, jobs=1))
    diffs = "\n".join(each.mutant.diff for each in report.results)
    wanted = ("101", "207", "301", "401", "501", "601", "low < value")
    assert [each for each in wanted if each not in diffs] == []
    assert ("900" in diffs, "910" in diffs, diffs.count("@check(weight=0)")) == (False, False, 3)
    assert [each.mutant.function for each in report.having("killed")] == ["fits"]


JUDGED = """
from workbench import Environment, check

class Apology(Environment):
    scenarios = [{"id": "late", "prompt": "Where is my order?"}]

    @check
    def tone(self):
        score, _ = self.episode.judge("Be kind.", model="judge", show=self.episode.reply[:3])
        return score
"""


def test_a_mutant_that_only_changes_a_judges_question_is_not_judged(write, open_target, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    model.policy = lambda request: json.dumps({"reason": "Kind.", "score": 0.75})
    write("environments/apology/environment.toml", 'format = 1\ntarget = "environment.py"\n')
    write("environments/apology/environment.py", JUDGED)
    opened = open_target("apology")
    save_draft(opened, draft_task(opened, record(opened, "say Sorry."), Promotion("kind")))
    report = run.mutate(opened, job_options=replace(run.LOCALLY, jobs=1))
    assert ["reply[:4]" in each.mutant.diff for each in report.having("not_judged")] == [True]
    assert (len(report.having("killed")), report.percent_killed, report.to_json()["not_judged"]) == (3, 75, 1)
    assert (report.summary.endswith("0 survived, 1 not judged."), len(model.requests)) == (True, 1)
    assert "No mutant could be judged" in replace(report, results=tuple(report.having("not_judged"))).shortfall
