"""The classes of TRL's `environment_factory`."""

import pytest

from tests.drivers.test_reward_functions import jsonl
from workbench.model.action import Action

COUNTER = '''
class Counter:
    def __init__(self):
        self.count = 0

    def reset(self, target=2, **row):
        self.count, self.target = 0, target
        return f"Reach {target}."

    def add(self, by: int) -> int:
        """Add to the count.

        Args:
            by: How much.
        """
        if by < 0:
            raise ValueError("Only upwards.")
        self.count += by
        return self.count

    async def peek(self):
        return self.count

    def _hidden(self): ...

    def get_reward(self):
        return float(self.count == self.target)
'''
PROMPT = [{"role": "user", "content": "Count. "}]


def test_public_methods_are_tools_and_get_reward_is_a_term(write, open_target):
    opened = open_target(write("counter.py", COUNTER))
    add, peek = opened.description.tools
    assert (add.signature, add.description, peek.name) == ("add(by: int)", "Add to the count.", "peek")
    assert add.parameters["by"]["description"] == "How much."
    with opened.begin() as episode:
        assert episode.recording.steps[0].observation == "Reach 2."
        refused = episode.send(Action.call("add", {"by": -1}))
        assert (refused.observation, refused.error.kind) == ("{'error': 'Only upwards.'}", "refusal")
        assert episode.send(Action.call("get_reward", {})).observation == "{'error': 'Tool get_reward not found.'}"
        assert [change.path for change in episode.send(Action.call("add", {"by": 2})).changes] == ["/count"]
        assert episode.send(Action.call("peek", {})).observation == "2"
        last = episode.send(Action(say="Done."))
    assert (last.reward, last.terminated, last.terms[0].name, last.terms[0].source.function) == (
        1,
        True,
        "Counter",
        "get_reward",
    )


def test_a_scripts_environments_are_chosen_by_row_and_reach_its_functions(write, open_target):
    script = """
from trl import GRPOConfig, GRPOTrainer
class Idle:
    def reset(self, prompt, target): ...
def shout(text: str): return text.upper()
def seen(completions, environments, log_extra, **kwargs):
    log_extra("completion", completions)
    return [getattr(each, "count", -1) for each in environments]
GRPOTrainer(
    reward_funcs=seen, tools=[shout], environment_factory={"count": lambda: Counter(), "idle": Idle},
    args=GRPOConfig(max_tool_calling_iterations=1),
).train()
"""
    write("rows.jsonl", jsonl({"prompt": PROMPT, "environment": name, "target": 5} for name in ("count", "idle")))
    opened = open_target(write("train.py", COUNTER + script), args={"data": "rows.jsonl"})
    with opened.begin("0") as episode:
        assert episode.recording.steps[0].observation == "Count. Reach 5."
        episode.send(Action.call("add", {"by": 5}))
        last = episode.send(Action.call("add", {"by": 1}))
    assert (last.reward, last.truncated) == (6, True)
    call = {"type": "function", "function": {"name": "add", "arguments": {"by": 5}}}
    assert last.info["completion"][:2] == [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "name": "add", "content": "5"},
    ]
    with opened.begin("1") as episode:
        assert [tool.name for tool in episode.recording.steps[0].tools] == ["shout"]
        assert [term.score for term in episode.send(Action(say="")).terms] == [-1, None]


@pytest.mark.slow
@pytest.mark.parametrize(("reset", "code"), [("self.count, self.target = 0, target", 0), ("self.target = target", 1)])
def test_the_reset_checks_see_what_a_pooled_instance_keeps(write, cli, reset, code):
    write("counter.py", COUNTER.replace("self.count, self.target = 0, target", reset))
    ran = cli("resets", "counter.py:Counter")
    assert (ran.code, "/count" in ran.out) == (code, bool(code)), ran.out + ran.err


def test_a_class_with_step_and_no_sign_of_trl_is_left_to_others(write):
    from workbench.frameworks.reward.script import holds_rewards

    path = write("counter.py", COUNTER.replace("def add", "def step"))
    assert not holds_rewards(path, None)
    assert not holds_rewards(path, "Counter")
