"""A small environment with every way to end, and a neighbour named as one of support-desk's is."""

from pathlib import Path

SOURCE = '''
import asyncio

import policy
from workbench import Environment, check, gate, tool


class Counter(Environment):
    """Count to the goal. <b>[x](y)</b>"""

    scenarios = "rows.yaml"
    clock_start = "2026-01-01T00:00:00Z"
    max_steps = 4

    def __init__(self, bonus=0):
        self.bonus = bonus

    def reset(self, scenario):
        self.total = self.bonus
        (self.workdir / "mine").touch(exist_ok=False)
        assert not hasattr(policy, "used")
        policy.used = open("also mine", "x").close()

    @tool
    async def add(self, amount: int) -> int:
        await asyncio.sleep(0)
        if amount == 13:
            raise KeyError("unlucky")
        self.total += amount
        return self.total

    @check(weight=policy.WEIGHT, every_step=True)
    def moved(self):
        return 1 / (self.total != 7)

    @check
    def reached(self):
        return self.total == self.scenario["goal"]

    @gate
    def modest(self):
        return self.total < 100
'''

TASKS = {
    "halfway": "args: {bonus: 1}\nseed: 5\nsetup: [add amount=1, ':clock advance=1m']\nsteps: [add amount=1]",
    "operates": "steps: [':clock advance=1m', add amount=3]",
    "over": "setup: [finish]",
    "lost": "scenario: nowhere",
}


def write_counter(folder: Path) -> Path:
    (folder / "tasks").mkdir(parents=True)
    (folder / "environment.py").write_text(SOURCE)
    (folder / "environment.toml").write_text('format = 1\ntarget = "environment.py"\n')
    (folder / "policy.py").write_text("WEIGHT = 0.25\n")
    (folder / "rows.yaml").write_text("- {id: three, prompt: Count to 3., goal: 3}\n")
    (folder / ".env").write_text("PRIVATE=1\n")
    for name, text in TASKS.items():
        heading = "format: 1\nenvironment: counter\nexpect: {reward: {min: 0}}\n"
        (folder / "tasks" / f"{name}.task.yaml").write_text(f"{heading}{text}\n")
    return folder
