"""Save to re-scored screen at step 100 of support-desk, against restarting and replaying (medians of 7)."""

import statistics
import time

import pexpect

from tests.benchmarks.timing import WORKBENCH, running
from workbench import open_episode
from workbench.play.scaffold import create_environment
from workbench.targets.workspace import Workspace


def compare_with_restart(target, options, actions, source, line, number, restarts, saves):
    """Seconds from an edit of the reward to the banner that reports it: by restarting, and by saving."""
    with open_episode(target, **options) as episode:
        for action in actions:
            episode.step(action)
    command = (*WORKBENCH, "play", "--session", episode.session["session"])
    original, numbers = source.read_text(), iter(range(11, 99))
    assert line.format(number) in original

    def edit():
        source.write_text(original.replace(line.format(number), line.format(f"0.{next(numbers)}"), 1))
        return time.perf_counter()

    restarted, saved = [], []
    for _ in range(restarts):
        started = edit()
        with running(*command) as process:
            process.expect_exact("reward changed")
            restarted.append(time.perf_counter() - started)
    with running(*command) as process:
        process.expect_exact("reward changed")
        for _ in range(saves):
            settle(process)
            started = edit()
            process.expect_exact("reward changed")
            saved.append(time.perf_counter() - started)
            process.expect_exact("Regraded")
    return statistics.median(restarted), statistics.median(saved)


def settle(process):
    """Closes the banner and reads all that was drawn, so that the next banner seen is a new one."""
    for _ in range(2):
        process.send("\x1b")
        process.expect(pexpect.TIMEOUT, timeout=0.4)
    process.expect(r"(?s).*")


def main(folder):
    source = create_environment(Workspace(folder), "desk", "support-desk") / "environment.py"
    actions = [*["find_order A17"] * 99, "refund A17 40"]
    options = {"args": {"max_steps": 200}}
    restart, live = compare_with_restart("desk", options, actions, source, "weight={}, every_step", "0.4", 7, 7)
    print(f"  restart and replay      {restart:.2f} s")
    print(f"  save                    {live:.2f} s  {restart / live:.1f}x faster (target: 5x; aim: under 0.3 s)")
