from pathlib import Path

from tests.desk import record
from tests.interop.interpreters import python_for

BREACHING = Path(__file__).parent / "projects" / "pettingzoo" / "breaching.py"


def test_breaches_and_inner_rewards_are_noted_on_their_steps(open_target):
    opened = open_target(f"{BREACHING}:race", python=python_for("pettingzoo"))
    steps = record(opened, "step 1", "step 0", "step 1", "step 0").steps
    assert [{each.rule for each in step.breaches or ()} for step in steps] == [
        set(),
        set(),
        {"observation_aliased"},
        set(),
        {"observation_outside_space", "agent_vanished"},
    ]
    assert steps[2].terms[0].reason == "Race paid 4, and a wrapper made that 2."
