"""A stored `bash true` step with its diff, against the same call through the bare Harbor environment (medians)."""

import os
import statistics
import subprocess
import time
from pathlib import Path

from tests.benchmarks.timing import medians
from tests.interop.harbor_base import base_folder
from tests.interop.harbor_tasks import GREETING, write_task
from tests.interop.interpreters import python_for
from workbench.model.action import Action
from workbench.model.target import Options
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace

REPOSITORY = Path(__file__).parents[2]
CALLS = 20
MANY = "for a in {1..100}; do mkdir d$a; for b in {1..100}; do echo $a $b > d$a/f$b; done; done"


def main(folder):
    task, python, base = write_task(folder / "task", GREETING), python_for("harbor"), str(base_folder())
    command = [python, REPOSITORY / "tests/interop/projects/harbor/bare.py", task, base]
    variables = os.environ | {"PYTHONPATH": str(REPOSITORY), "HARBOR_TELEMETRY": "0"}
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables) as other,
        OpenTarget(Workspace(folder), str(task), Options({"base": base}, python)) as opened,
        opened.begin() as episode,
    ):
        episode.keep(opened.store, "run")

        def seconds(command):
            started = time.perf_counter()
            episode.send(Action.call("bash", {"command": command}))
            return time.perf_counter() - started

        def bare():
            print(CALLS, file=other.stdin, flush=True)
            return float(other.stdout.readline())

        for label, first, target in (("no changed files", "true", 3), ("10,000 changed files", MANY, 10)):
            once = seconds(first)
            theirs, ours = medians(7, bare, lambda: statistics.median(seconds("true") for _ in range(CALLS)))
            figures = f"bare {theirs * 1000:.1f} ms  ours {ours * 1000:.1f} ms  {ours / theirs:.1f}x"
            print(f"  {label:<21} {figures} (target: under {target}x); the step before took {once:.2f} s")
