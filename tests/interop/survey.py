"""Audits every reasoning-gym dataset and twenty TextArena games: python -m tests.interop.survey [TARGET…]"""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.interop.interpreters import python_for
from tests.interop.one_worker import one_worker
from workbench import WorkbenchError
from workbench.audit.run import NAMES, audit

GAMES = """
    2048 Bandit Blackjack Countdown Cryptarithm FifteenPuzzle FrozenLake GuessTheNumber LightsOut LogicPuzzle
    Mastermind Minesweeper PegJump RushHour Secretary Set Slitherlink Sokoban Sudoku TowerOfHanoi
"""
SECONDS = {"reasoning-gym": 3, "textarena": 10}
LIST_DATASETS = "from reasoning_gym.factory import DATASETS; print(*sorted(set(DATASETS) - {'composite'}))"


def survey(targets, checks, seconds):
    with tempfile.TemporaryDirectory() as folder, one_worker(Path(folder), python_for("games"), targets[0]) as opening:
        for target in targets:
            try:
                with opening(target) as opened:
                    report = audit(opened, budget=seconds, only=checks)
            except WorkbenchError as error:
                print(target, "could not run:", error.message, flush=True)
                continue
            print(
                target,
                sum(check.status in ("passed", "partial", "failed") for check in report.checks),
                "checks ran",
                flush=True,
            )
            for finding in report.findings:
                print(f"  {finding.level} {finding.kind}: {finding.summary!r:.300}", flush=True)


if __name__ == "__main__":
    names = subprocess.run([python_for("games"), "-c", LIST_DATASETS], capture_output=True, text=True, check=True)
    everything = [f"reasoning-gym:{name}" for name in names.stdout.split()]
    everything += [f"textarena:{name}-v0" for name in GAMES.split()]
    for scheme, seconds in SECONDS.items():
        if chosen := [target for target in sys.argv[1:] or everything if target.startswith(scheme)]:
            survey(chosen, NAMES if scheme == "textarena" else [name for name in NAMES if name != "resets"], seconds)
