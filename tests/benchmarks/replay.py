"""Steps a second on one core: regrading and running tasks, against OpenEnv's client playing the same episodes."""

import os
import time

from tests.benchmarks.counter import OURS, their_client
from tests.benchmarks.timing import medians
from workbench.jobs.options import JobOptions
from workbench.model.action import Action
from workbench.play.open_target import OpenTarget
from workbench.targets.workspace import Workspace
from workbench.tasks.file import read_task
from workbench.tasks.regrade import regrade
from workbench.tasks.runner import run_task

ROUNDS = 5
SIZES = ((20, 10), (10, 100), (2, 1000))
TASK = "format: 1\nenvironment: counter.py\nsteps:\n"
TASK_STEP = "  - do: step {number}\n    observation: {{total: {total}}}\n    reward: {reward}\n"


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def measure(opened, folder, play, episodes, steps):
    sessions = []
    for _ in range(episodes):
        with opened.begin().keep(opened.store, "run") as episode:
            episode.play([Action.call("step", {"n": 1})] * steps)
        sessions.append(episode.recording.session)
    path = folder / "count.task.yaml"
    path.write_text(TASK + "".join(TASK_STEP.format(number=1, total=n, reward=1 - n % 2) for n in range(1, steps + 1)))
    task = read_task(path)

    def regrade_all():
        assert [each.verdict for each in regrade(opened, sessions, JobOptions(1))] == ["same"] * episodes

    def run_all():
        assert [run_task(task, opened).status for _ in range(episodes)] == ["passed"] * episodes

    times = medians(ROUNDS, lambda: play(episodes, steps)[0], lambda: seconds(regrade_all), lambda: seconds(run_all))
    theirs, regraded, tasks = (episodes * steps / each for each in times)
    print(
        f"  {steps:>4} steps each   OpenEnv {theirs:5,.0f}   regrade {regraded:5,.0f} {regraded / theirs:.2f}x"
        f"   tasks {tasks:5,.0f} {tasks / theirs:.2f}x (target: {1.5 if steps < 100 else 3}x)"
    )


def main(folder):
    (folder / "counter.py").write_text(OURS)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # Every process that starts from here on inherits it.
    try:
        with OpenTarget(Workspace(folder), "counter.py", base=folder) as opened, their_client() as play:
            for episodes, steps in SIZES:
                measure(opened, folder, play, episodes, steps)
    finally:
        os.sched_setaffinity(0, cores)
