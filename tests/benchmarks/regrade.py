"""The regrade command on four-step sessions of support-desk."""

import json
import subprocess
import time
from unittest import mock

from tests.benchmarks.timing import WORKBENCH
from workbench.jobs import pool
from workbench.jobs.options import JobOptions
from workbench.jobs.threads import core_count
from workbench.play.open_target import OpenTarget
from workbench.play.stored_sessions import sessions_of
from workbench.targets.workspace import Workspace
from workbench.tasks.regrade import regrade

ACTIONS = ("find_order A17", "read_policy damaged", "refund A17 40", "close_ticket")


def seconds_to_regrade(count, *options):
    started = time.perf_counter()
    done = subprocess.run([*WORKBENCH, "regrade", "support-desk", "--json", *options], capture_output=True, check=True)
    elapsed = time.perf_counter() - started
    assert [each["verdict"] for each in json.loads(done.stdout)["sessions"]] == ["same"] * count
    return elapsed


def compare_threads_and_processes(opened):
    """On 300 sessions. More cores cannot share the main process's CPU time, so it bounds the speed-up."""
    sessions = sessions_of(opened, 300)
    with mock.patch.object(pool, "core_count", lambda: 1):  # With no core to spare, it starts no process unasked.
        for name in ("threads", "processes"):
            job_options = JobOptions(core_count(), always_processes=name == "processes")
            started = time.perf_counter(), time.process_time()
            assert {each.verdict for each in regrade(opened, sessions, job_options)} == {"same"}
            elapsed, own = time.perf_counter() - started[0], (time.process_time() - started[1]) / len(sessions)
            print(f"        in {name:<14} {elapsed:5.2f} s  {own * 1000:.2f} ms of the main process's CPU a session")


def main(folder):
    recorded, seconds = 0, {}
    with OpenTarget(Workspace(folder), "support-desk") as opened:
        for count in (0, 100, 300, 1000):
            for seed in range(recorded, count):
                with opened.begin(seed=seed) as episode:
                    episode.keep(opened.store, "run").play(map(episode.parse, ACTIONS))
            recorded, seconds[count] = count, seconds_to_regrade(count)
            each = f"{(seconds[count] - seconds[0]) / count * 1000:.1f} ms a session" if count else "start-up and tasks"
            print(f"  {count:>5} sessions          {seconds[count]:5.2f} s  {each}")
            if count == 300:
                alone = seconds_to_regrade(count, "--jobs", "1")
                ratio = alone / seconds[count]
                print(f"        with --jobs 1     {alone:5.2f} s  {ratio:.2f}x the time on {core_count()} cores")
        compare_threads_and_processes(opened)
