"""The real command in a pseudo-terminal."""

import contextlib
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

from tests.counts import ANSWER, counts_in
from tests.desk import edit
from tests.terminal import Terminal
from tests.waiting import is_running, until
from tests.ways import usually

PLAY = (sys.executable, "-m", "workbench", "play")
WIDE, NARROW = (120, 40), (80, 24)


def promote(terminal):
    terminal.press("f9")
    terminal.expect("keep as it is", "format: 2")
    terminal.press("ctrl+j")
    terminal.expect("Wrote", "Green")
    assert terminal.quit() == 0


def run_pytest():
    return subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("size", usually(NARROW, also=[WIDE]), ids=str)
def test_play_promote_change_the_reward_and_see_pytest_fail(workspace, cli, size):
    with Terminal(*PLAY, "support-desk", size=size) as terminal:
        terminal.expect("kettle")
        for line in ("find_order A17", "read_policy damaged", "refund order=A17 amount=40", "close_ticket"):
            terminal.enter(line)
        terminal.expect("graded", "1.00")
        promote(terminal)
    assert "1 passed" in run_pytest().stdout

    cli("new", "support-desk", "--from", "support-desk")
    edit(workspace.root / "environments/support-desk/environment.py", "weight=0.4", "weight=0.5")
    failed = run_pytest()
    assert failed.returncode == 1
    assert "step 3, /reward: expected 0.40, got 0.50 (refund_amount 1.00 × 0.5)" in failed.stdout


def winning_actions(seed):
    env = gymnasium.make("Taxi-v4")
    routes = [(env.reset(seed=seed)[0], [])]
    seen = set()
    for state, route in routes:
        for action, [(_, following, reward, _)] in env.unwrapped.P[state].items():
            if reward == 20:
                return [*route, action]
            if following not in seen:
                seen.add(following)
                routes.append((following, [*route, action]))
    raise AssertionError("no route")


@pytest.mark.slow
@pytest.mark.parametrize("size", usually(WIDE, also=[NARROW]), ids=str)
def test_taxi_is_played_to_the_end_and_promoted(workspace, size):
    actions = winning_actions(3)
    with Terminal(*PLAY, "gym:Taxi-v4", "--seed", 3, size=size) as terminal:
        terminal.expect("drop_off_passenger")
        for action in actions:
            terminal.enter(f"step {action}")
        terminal.expect("graded", f"return {21 - len(actions)}.00")
        promote(terminal)
    assert "1 passed" in run_pytest().stdout


@pytest.mark.slow
def test_sigkill_loses_no_step_that_was_shown_and_leaves_nothing_behind(workspace, write, cli):
    write(
        "counter.py",
        f"""
        import os, subprocess
        from workbench import Environment, tool

        class Counter(Environment):
            def reset(self, scenario):
                self.count = 0
                self.pids = [os.getpid(), os.getppid(), subprocess.Popen(["sleep", "600"]).pid]
                self.folder = list(self.workdir.parts)
                return "ready to count"

            @tool
            def add(self):
                self.count += 1
                return {ANSWER!r}.format(self.count)
        """,
    )
    with Terminal(*PLAY, "counter.py") as terminal:
        terminal.expect("ready to count")
        terminal.type("add\r" * 40)
        terminal.expect(", done")  # Any count: a given one may scroll away between two frames.
        before = terminal.text
        terminal.process.kill(signal.SIGKILL)
        terminal.read_to_the_end()
        shown = max(counts_in(before + terminal.text))

    (listed,) = cli("sessions", "list", "--json").json["sessions"]
    session = cli("sessions", "show", listed["session"], "--json", "--state", 0).json
    assert (session["outcome"], session["steps"][shown]["observation"]) == ("interrupted", ANSWER.format(shown))
    with contextlib.closing(sqlite3.connect(workspace.database)) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    until(lambda: not any(map(is_running, session["state"]["pids"])), "the worker to end")
    assert not Path(*session["state"]["folder"]).exists()
