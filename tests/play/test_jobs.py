import contextlib
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from tests.desk import edit, record
from tests.pool import TASK, Trap, crash_on_seven, pay_once, write_tasks
from tests.waiting import is_running, until
from workbench.agents.rollouts import roll_out, scenario_starts, task_start
from workbench.agents.seat import ModelSeat, SeatPlan
from workbench.agents.standings import Attempt
from workbench.audit.mutation.run import mutate
from workbench.audit.run import audit
from workbench.jobs import pool
from workbench.jobs.context import JobResult
from workbench.jobs.journal import Journal
from workbench.jobs.options import JobOptions
from workbench.llm.endpoint import Endpoint
from workbench.model.cancellation import Cancelled, cancellable
from workbench.model.errors import InputError, RunError
from workbench.tasks.accept import acceptable
from workbench.tasks.jobs import run_tasks
from workbench.tasks.junit import write_junit
from workbench.tasks.regrade import regrade

ONE_PROCESS = JobOptions(1, always_processes=True)
JOB_PROCESS = "jobs.job_process"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))


@pytest.mark.slow
def test_tasks_give_the_same_results_in_a_process_and_as_junit(desk, write, workspace):
    crash_on_seven(desk)
    paths = write_tasks(write)
    here, there = ([*run_tasks(paths, workspace, job_options=each)] for each in (JobOptions(1), ONE_PROCESS))
    assert [replace(each, duration=0) for each in there] == [replace(each, duration=0) for each in here]
    assert [len(acceptable(each)) for each in there] == [0, 1, 0, 0, 0]

    write_junit(workspace.root / "out/junit.xml", workspace, there)
    (suite,) = ElementTree.parse(workspace.root / "out/junit.xml").getroot()
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["5", "2", "2"]
    assert [[child.tag for child in case] for case in suite] == [[], ["failure"], ["failure"], ["error"], ["error"]]
    assert "<b>&\\x00\\x1b]]>\\ud800\\uffff" in suite[3][0].get("message")
    assert (suite[0].get("classname"), suite[0].get("name")) == ("environments.desk.tasks", "0")


@pytest.mark.slow
def test_the_audit_finds_the_same_in_processes_and_when_resumed(desk, write, open_target):
    write("environments/desk/tasks/a.task.yaml", TASK.format(40, "{reward: {min: 1}}"))
    edit(desk / "environment.py", 'return 0, "nothing paid"', "return 1 / 0")
    opened = open_target("desk")
    here = audit(opened, only=["nothing"], budget=600, job_options=JobOptions(1))
    with Journal("run", resume=False) as journal:
        journal.unfinished = True
        there = audit(
            opened, only=["nothing"], budget=600, job_options=JobOptions(2, journal=journal, always_processes=True)
        )
    with Journal("run", resume=True) as journal:
        resumed = audit(opened, only=["nothing"], budget=600, job_options=JobOptions(1, journal=journal))
    assert (journal.reused, resumed.checks, len(resumed.findings)) == (2, there.checks, 1)
    assert [each.status for each in there.checks] == [each.status for each in here.checks]
    (finding,) = there.findings
    assert finding.kind == "grader_error"
    assert "kettle" in finding.summary and "lamp" in finding.summary
    assert len(opened.store.sessions()) == 2  # One for each audit, however many processes met the fault.


def where(context, job):
    time.sleep(job)
    return os.getpid()


def test_processes_start_only_for_a_run_with_many_jobs(monkeypatch):
    monkeypatch.setattr(pool, "core_count", lambda: 2)
    with pool.JobPool(JobOptions()) as short:
        assert (set(short.map(where, [0] * 50)), short.connections) == ({os.getpid()}, {})
    with pool.JobPool(JobOptions()) as long, contextlib.closing(long.map(where, [0.01] * 20_000)) as results:
        other = next(pid for pid in results if pid != os.getpid())
    assert not is_running(other)


def test_a_run_goes_on_in_threads_if_no_process_can_start(monkeypatch):
    monkeypatch.setattr(pool, "core_count", lambda: 2)
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    with pool.JobPool(JobOptions(), jobs_per_process=1) as jobs:
        assert list(jobs.map(where, [0.01] * 10)) == [os.getpid()] * 10


def test_a_journal_keeps_each_unfinished_run_apart_until_it_starts_afresh():
    def found(run, resume):
        with Journal(run, resume) as journal:
            journal.unfinished = True
            earlier = journal.find("job")
            journal.add("job", JobResult(run, {}))
        return earlier and earlier.result

    assert [found("a", True), found("b", False), found("a", True), found("a", False)] == [None, None, "a", None]


def test_a_run_goes_on_where_the_cache_cannot_be_written(tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    with Journal("run", resume=True) as journal:
        journal.add("job", JobResult(1, {}))
        assert journal.find("job") is None


def fall(context, job):
    os._exit(1)


@pytest.mark.slow
def test_a_job_that_ends_every_process_is_given_up(monkeypatch):
    monkeypatch.setattr(pool, "_ATTEMPTS", 2)
    with pool.JobPool(ONE_PROCESS) as doomed, pytest.raises(RunError, match="lost again and again"):
        list(doomed.map(fall, [1]))


@pytest.mark.slow
def test_a_process_that_loads_newer_code_does_not_answer(desk, open_target):
    opened = open_target("desk")
    session = record(opened, "pay 40", "finish").session
    edit(desk / "rules.py", ">=", ">")
    assert [each.verdict for each in regrade(opened, [session], ONE_PROCESS)] == ["same"]


@pytest.mark.slow
def test_cancelling_reaches_a_step_in_a_process(desk, open_target, tmp_path):
    trap, opened, stop = Trap(desk, tmp_path), open_target("desk"), threading.Event()
    session = record(opened, "pay 40", "finish").session
    trap.arm()
    threading.Thread(target=lambda: (trap.caught(), stop.set())).start()
    with cancellable(stop), pytest.raises(Cancelled):
        list(regrade(opened, [session], ONE_PROCESS))
    until(lambda: not is_running(trap.caught()))
    assert opened.store.grades(session.id) == []


def played(opened, model, count, job_options, resume=False, **limits):
    with contextlib.closing(ModelSeat(SeatPlan(Endpoint("m", model.url), **limits))) as seat:
        return list(roll_out(seat, scenario_starts(opened, ["*"], 0), count, job_options, resume))


@pytest.mark.slow
def test_a_lost_rollout_is_in_the_record_once(desk, open_target, model, tmp_path):
    model.policy, opened = pay_once, open_target("desk")
    killed = Trap(desk, tmp_path).kill_when_caught(JOB_PROCESS)
    returned = [each.recording.session for each in played(opened, model, 1, ONE_PROCESS)]
    assert (len(killed), len(model.requests)) == (1, 5)
    assert sorted(opened.store.sessions(), key=lambda each: each.scenario) == returned
    assert [each.reward for each in returned] == [1, 1]


@pytest.mark.slow
def test_after_a_save_only_one_job_is_played_in_vain(desk, open_target, model):
    model.policy, opened = pay_once, open_target("desk")
    opened.load()
    edit(desk / "rules.py", ">=", ">")
    assert [each.recording.session.reward for each in played(opened, model, 2, ONE_PROCESS)] == [1] * 4
    assert len(model.requests) == 2 * 5


@pytest.mark.slow
def test_rollouts_resume_from_the_record_with_what_they_spent(desk, open_target, model):
    model.policy, opened = pay_once, open_target("desk")
    first = played(opened, model, 2, JobOptions(1), max_tokens=220)
    assert [each.recording is None for each in first] == [False, True, True, True]
    played(opened, model, 2, JobOptions(1), resume=True, max_tokens=220)
    assert len(model.requests) == 2
    whole = [each.recording.session for each in played(opened, model, 2, JobOptions(1), resume=True)]
    assert (whole[0], len(model.requests)) == (first[0].recording.session, 8)
    assert sorted(each.scenario for each in whole) == ["kettle", "kettle", "lamp", "lamp"]
    assert len({each.agent["batch"] for each in whole}) == 1
    edit(desk / "rules.py", ">=", ">")
    played(open_target("desk"), model, 1, JobOptions(1), resume=True)
    assert len(model.requests) == 12


def test_resumed_rollouts_tell_a_task_from_its_namesake_and_from_its_edit(desk, write, open_target, model):
    model.policy, opened = pay_once, open_target("desk")
    text = "format: 1\nenvironment: desk\nsetup: [pay {}]\nexpect: {{reward: 1}}"
    paths = [write(f"environments/desk/tasks/{n}/t.task.yaml", text.format(n)) for n in (1, 2)]

    def set_ups(resume, **limits):
        starts = [task_start(path, opened, lambda _: opened) for path in paths]
        with contextlib.closing(ModelSeat(SeatPlan(Endpoint("m", model.url), **limits))) as seat:
            recordings = [each.recording for each in roll_out(seat, starts, 1, JobOptions(1), resume)]
        assert len({Attempt.of(each).problem for each in recordings}) == 2
        return sorted(each.actions[0].calls[0].args["amount"] for each in recordings), len(opened.store.sessions())

    assert set_ups(resume=False) == set_ups(resume=True) == ([1, 2], 2)
    paths[0].write_text(text.format(3))
    assert set_ups(resume=True) == ([2, 3], 3)
    assert set_ups(resume=True, max_steps=9) == ([2, 3], 5)


@pytest.mark.slow
def test_a_result_is_not_reused_after_a_file_beside_a_lone_environment_changes(write, workspace):
    code = """
        from pathlib import Path
        from workbench import Environment, check

        class Lone(Environment):
            @check
            def paid(self):
                return float((Path(__file__).parent / f"w{1}.txt").read_text())
    """
    write("lone.py", code)
    path = write("a.task.yaml", "format: 1\nenvironment: lone.py\nexpect: {reward: 1}")
    results = []
    for text in ("1", None, "0.5"):
        if text:
            write("w1.txt", text)
        with Journal("run", resume=True) as journal:
            journal.unfinished = True
            results += [
                (each.status, journal.reused)
                for each in run_tasks([path], workspace, job_options=JobOptions(journal=journal))
            ]
    assert results == [("passed", 0), ("passed", 1), ("failed", 0)]


@pytest.mark.slow
def test_a_killed_regrade_resumes_and_grades_each_session_once(desk, open_target, cli, tmp_path):
    trap, opened = Trap(desk, tmp_path, amount=50), open_target("desk")
    sessions = [record(opened, f"pay {amount}", "finish").session for amount in (1, 50, 2, 3)]
    trap.arm()
    with subprocess.Popen([sys.executable, "-m", "workbench", "regrade", "desk", "--jobs", "1"]) as first:
        trap.caught()
        first.send_signal(signal.SIGKILL)
    ran = cli("regrade", "desk", "--resume", "--json")
    assert ([each["verdict"] for each in ran.json["sessions"]], ran.err) == (
        ["same"] * 4,
        "Resumed, with 2 jobs already done.\n",
    )
    assert [len(opened.store.grades(each.id)) for each in sessions] == [1] * 4
    with contextlib.closing(sqlite3.connect(tmp_path / "cache/runs/journal.db")) as journal:
        assert journal.execute("SELECT * FROM jobs").fetchall() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "old", "new", "status"),
    [
        ("rules.py", "", "", "passed"),
        ("rules.py", ">=", ">", "failed"),
        ("cases.yaml", "40", "41", "failed"),
        ("tasks/a.task.yaml", "pay 40", "pay 4", "failed"),
        ("environment.toml", "format = 1", "format = 1\ntimeout = 9", "passed"),
    ],
)
def test_a_result_is_reused_only_while_all_behind_it_is_unchanged(desk, write, workspace, file, old, new, status):
    path = write("environments/desk/tasks/a.task.yaml", TASK.format(40, "{reward: 1}"))
    with Journal("run", resume=False) as journal:
        journal.unfinished = True
        list(run_tasks([path], workspace, job_options=JobOptions(journal=journal)))
    edit(desk / file, old, new)
    with Journal("run", resume=True) as journal:
        (result,) = run_tasks([path], workspace, job_options=JobOptions(journal=journal))
    assert (result.status, journal.reused) == (status, int(old == new))


@pytest.mark.slow
def test_mutation_goes_on_where_it_was_stopped(desk, write, open_target):
    write("environments/desk/tasks/a.task.yaml", TASK.format(40, "{reward: 1}"))
    opened, stop = open_target("desk"), threading.Event()
    with Journal("run", resume=False) as journal:
        cut = mutate(opened, job_options=JobOptions(1, journal=journal), stop=stop, progress=lambda *_: stop.set())
    with Journal("run", resume=True) as journal:
        whole = mutate(opened, job_options=JobOptions(1, journal=journal))
    assert cut.having("not_run") and not whole.having("not_run")
    assert 2 <= journal.reused <= 1 + len(cut.results) - len(cut.having("not_run"))


@pytest.mark.parametrize(
    ("address", "complaint"), [("local", "not a Ray"), ("", "not a Ray"), ("auto", r"env-workbench\[ray\]")]
)
def test_ray_needs_a_running_clusters_address_and_its_extra(monkeypatch, address, complaint):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    with pytest.raises(InputError, match=complaint):
        pool.JobPool(JobOptions(ray=address))


@pytest.mark.slow
def test_tasks_run_under_xdist_as_under_the_command(desk, write, cli, workspace):
    crash_on_seven(desk)
    write_tasks(write)
    ours = cli("test", "--junit", "ours.xml", "--json")
    assert ours.json["passed"] == 1
    command = [sys.executable, "-m", "pytest", "-n", "2", "-q", "--junitxml", "theirs.xml", "-p", "no:cacheprovider"]
    theirs = subprocess.run([*command, "-p", "no:hypothesispytest", "environments"], capture_output=True, text=True)
    assert "4 failed, 1 passed" in theirs.stdout, theirs.stdout + theirs.stderr
    passing = [
        [case.get("name") for case in ElementTree.parse(workspace.root / name).iter("testcase") if not len(case)]
        for name in ("ours.xml", "theirs.xml")
    ]
    assert passing == [["0"], ["0"]]
