"""A pristine episode on one core, from asking for it until it is closed, against a bare fork and exit."""

import contextlib
import json
import os
import subprocess
import sys
import time

from tests.benchmarks.counter import OURS
from tests.benchmarks.timing import medians
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace

ROUNDS, EPISODES = 7, 50
# It has imported what the environment has, since a fork costs more in a larger process.
FORKING = """
import json, os, sys, time
import counter

for line in sys.stdin:
    work = line.strip() == "work"
    started = time.perf_counter()
    for _ in range({episodes}):
        if (pid := os.fork()) == 0:
            if work:
                json.dumps(counter.Counter().reset())
            os._exit(0)
        os.waitpid(pid, 0)
    print(time.perf_counter() - started, flush=True)
"""
WITH_ROWS = OURS.replace("max_steps = None", "scenarios = 'rows.jsonl'")
CASES = {
    "the counter": ("counter.py", OURS, True),
    "without the state": ("counter.py", OURS, False),
    "with 50,000 rows": ("rows.py", WITH_ROWS, False),
    "+ clock in __init__": ("made.py", f"import time{WITH_ROWS}    def __init__(self): self.at = time.time()\n", False),
    "a clock at import": ("imported.py", f"import time; AT = time.time(){OURS}", True),
}


def main(folder):
    rows = ({"id": f"r{n}", "prompt": f"Say {n}."} for n in range(50_000))
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    for name, source, _ in CASES.values():
        (folder / name).write_text(source)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # Every process that starts from here on inherits it.
    with contextlib.ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores)
        command = [sys.executable, "-B", "-c", FORKING.format(episodes=EPISODES)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        forking = stack.enter_context(subprocess.Popen(command, cwd=folder, **pipes))

        def forks(kind):
            print(kind, file=forking.stdin, flush=True)
            return float(forking.stdout.readline())

        for title, (name, _, capture) in CASES.items():
            with OpenTarget(Workspace(folder), name, base=folder) as opened:
                sides = (lambda: forks("bare"), lambda: forks("work"), lambda each=capture: episodes(opened, each))
                bare, working, ours = (each / EPISODES * 1000 for each in medians(ROUNDS, *sides))
            print(
                f"  {title:<20} {ours:5.1f} ms   bare fork {bare:.1f} ms, {ours / bare:.1f}x (target: 2x)"
                f"   a fork that resets {working:.1f} ms, {ours / working:.1f}x"
            )


def episodes(opened, capture):
    started = time.perf_counter()
    for _ in range(EPISODES):
        with opened.begin(capture=capture) as episode:
            assert episode.recording.steps[0].observation == {"total": 0}
    return time.perf_counter() - started
