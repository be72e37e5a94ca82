"""One environment of each of the four kinds, written so that every v0 release runs it."""

from typing import Any

import verifiers as vf
from datasets import Dataset

KIND = "single"


def exact(completion, answer):
    return float(completion[-1]["content"] == answer)


def length(completion):
    return len(completion)


def total(state):
    return state.get("total", 0)


def double(number: int) -> str:
    """Double a number.

    Args:
        number: Not negative.
    """
    if number < 0:
        raise ValueError("too small")
    return str(2 * number)


def add(number: int, state: Any) -> str:
    """Add to the total.

    Args:
        number: Any.
    """
    state["total"] += number
    return f"total {state['total']}"


class Counting(vf.MultiTurnEnv):
    async def env_response(self, messages, state, **kwargs):
        state["total"] = total(state) + int(messages[-1]["content"])
        reply = [{"role": "user", "content": f"So far {state['total']}."}]
        return reply if hasattr(vf, "stop") else (reply, state)


class Adding(vf.StatefulToolEnv):
    async def setup_state(self, state, **kwargs):
        state["total"] = 0
        return state

    def update_tool_args(self, tool_name, tool_args, messages, state, **kwargs):
        return {**tool_args, "state": state}


def load_environment(kind=None):
    rows = Dataset.from_list([{"question": "Make 4.", "answer": "4"}, {"question": "Make 6.", "answer": "6"}])
    common = {"dataset": rows, "rubric": vf.Rubric(funcs=[exact, length, total], weights=[1.0, 0.125, 0.5])}
    match kind or KIND:
        case "single":
            return vf.SingleTurnEnv(**common)
        case "multi":
            return Counting(max_turns=3, **common)
        case "tool":
            return vf.ToolEnv(tools=[double], **common)
    env = Adding(**common)
    env.add_tool(add, args_to_skip=["state"])
    return env
