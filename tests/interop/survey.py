"""Audits published environments, and prints a line of JSON for each: python -m tests.interop.survey [NAME…]

A name chooses the environments whose names start with it, such as `textarena` or `reasoning-gym:coin_flip`.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tests.interop.interpreters import python_for
from tests.interop.one_worker import one_worker
from workbench import WorkbenchError
from workbench.audit.run import audit
from workbench.jobs.options import JobOptions

GAMES = """
    2048 Bandit Blackjack Countdown Cryptarithm FifteenPuzzle FrozenLake GuessTheNumber LightsOut LogicPuzzle
    Mastermind Minesweeper PegJump RushHour Secretary Set Slitherlink Sokoban Sudoku TowerOfHanoi
"""
LIST_DATASETS = "from reasoning_gym.factory import DATASETS; print(*sorted(set(DATASETS) - {'composite'}))"
LIST_GEM = "import gem; print(*sorted(gem.envs.registration.ENV_REGISTRY))"
# GEM's other ids download a dataset or a word list.
GEM_OFFLINE, GEM_WORD_GAMES = ("game:", "rg:"), ("game:Hangman", "game:Wordle", "game:WordSearch")
# SkyRL-gym ships no rows, so each class gets one of ours. Its other classes need a database or a search server.
SKYRL = {
    "aime.env:AIMEEnv": ('What is 6 times 7? End with a line "Answer: $Answer".', "42"),
    "gsm8k.env:GSM8kEnv": ('What is 6 times 7? Output the final answer after "####".', "42"),
    "gsm8k.multi_turn_env:GSM8kMultiTurnEnv": ('What is 6 times 7? Output the final answer after "####".', "42"),
    "lcb.env:LCBEnv": (
        "Read a number and print 7 times that number. Put your program in a ```python block.",
        json.dumps([{"input": "6\n", "output": "42\n", "testtype": "stdin"}]),
    ),
}


@dataclass(frozen=True)
class Entry:
    name: str
    target: str
    arguments: dict = field(default_factory=dict)


def listed(interpreter, code):
    return subprocess.run(
        [python_for(interpreter), "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()


def reasoning_gym():
    return [Entry(f"reasoning-gym:{name}", f"reasoning-gym:{name}") for name in listed("games", LIST_DATASETS)]


def textarena():
    return [Entry(f"textarena:{name}-v0", f"textarena:{name}-v0") for name in GAMES.split()]


def gem():
    """Every tenth id that needs no download."""
    ids = [each for each in listed("plain", LIST_GEM) if each.startswith(GEM_OFFLINE)]
    ids = [each for each in ids if not each.startswith(GEM_WORD_GAMES)]
    return [Entry(f"gem:{each}", "gem:make", {"env_id": each}) for each in ids[::10]]


def skyrl():
    entries = []
    for path, (question, key) in SKYRL.items():
        extras = {"reward_spec": {"ground_truth": key}, "reward_model": {"ground_truth": key}, "max_turns": 3}
        arguments = {"env_config": {}, "extras": extras, "prompt": [{"role": "user", "content": question}]}
        entries.append(Entry(f"skyrl:{path.partition(':')[2]}", f"skyrl_gym.envs.{path}", arguments))
    return entries


# Each source's entries, its interpreter, and the seconds for each audit.
SOURCES = {
    "reasoning-gym": (reasoning_gym, "games", 7),
    "textarena": (textarena, "games", 12),
    "gem": (gem, "plain", 12),
    "skyrl": (skyrl, "plain", 12),
}


def result(opened, seconds):
    # Another job process would import the framework again for each target.
    report = audit(opened, budget=seconds, job_options=JobOptions(jobs=1))
    return {
        "trials": report.trials,
        "scenarios": report.coverage.checked,
        "unreached": [check.name for check in report.checks if check.unreached],
        "errors": {check.name: check.reason for check in report.checks if check.status == "error"},
        "findings": [
            {"level": each.level, "kind": each.kind, "summary": each.summary, "traceback": each.traceback}
            for each in report.findings
        ],
    }


def survey(entries, interpreter, seconds):
    python = python_for(interpreter)
    with tempfile.TemporaryDirectory() as folder, one_worker(Path(folder), python, entries[0].target) as opening:
        for entry in entries:
            try:
                with opening(entry.target, **entry.arguments) as opened:
                    row = result(opened, seconds)
            except WorkbenchError as error:
                row = {"could_not_run": error.message}
            print(json.dumps({"name": entry.name, **row}), flush=True)


if __name__ == "__main__":
    names = tuple(sys.argv[1:] or SOURCES)
    for source, (entries, interpreter, seconds) in SOURCES.items():
        if any(name.startswith(source) for name in names):
            survey([entry for entry in entries() if entry.name.startswith(names)], interpreter, seconds)
