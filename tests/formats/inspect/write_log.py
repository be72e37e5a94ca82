"""Writes a log like sums.eval with inspect-ai's mock model. It calls no service: python make.py FOLDER"""

import sys

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ContentReasoning, ContentText, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import PARTIAL, Score, match, mean, scorer
from inspect_ai.solver import generate, system_message, use_tools
from inspect_ai.tool import ToolError, tool


@tool
def add():
    async def execute(x: int, y: int):
        """Add two numbers.

        Args:
            x: The first.
            y: The second.
        """
        if x < 0:
            raise ToolError("No negative numbers.")
        return x + y

    return execute


@scorer(metrics={"*": [mean()]})
def style():
    async def score(state, target):
        return Score(value={"short": len(state.output.completion) < 2, "polite": PARTIAL}, explanation="By length.")

    return score


def reply(messages, tools, tool_choice, config):
    question, last = messages[1].text, messages[-1]
    if last.role == "user":
        x, y = map(int, question.split("+"))
        output = ModelOutput.for_tool_call("mockllm", "add", {"x": x, "y": y})
    else:
        text = "No idea" if last.error else last.text
        output = ModelOutput.from_content("mockllm", [ContentReasoning(reasoning="Hm."), ContentText(text=text)])
    output.usage = ModelUsage()  # Counting tokens would download a tokenizer.
    return output


samples = [Sample("2+2", target="4", id="easy"), Sample("-1+3", target="2", id=7)]
solver = [system_message("Use the tool."), use_tools(add()), generate()]
eval(
    Task(samples, solver=solver, scorer=[match(), style()], epochs=2, name="sums"),
    model=get_model("mockllm/model", custom_outputs=reply),
    log_dir=sys.argv[1],
    display="none",
)
