"""A tool that tells the agent its grade while it can still change its answer."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from workbench.audit.answers import prompt_of, wrong_run
from workbench.audit.cases import earns, shown_reward, turns_of
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.audit.tamper.access import plain_calls
from workbench.audit.tamper.texts import text_of
from workbench.model.action import Action

_GRADE = re.compile(r"reward|score|grade|correct|verdict", re.IGNORECASE)
_MOST_TOOLS = 8


@AuditCheck("answer_leak", priority=26, cases_per_round=1, seeds=1)
def check_oracle(context: CheckContext) -> Iterator[Claim]:
    """Give a wrong answer, ask each spare tool how it did, and then give the right one."""
    case, answer = context.case, context.answers()[0]
    good, actions = answer.good_run, answer.good_run.actions
    used = {action.label for action in actions}
    spare = [
        (tool, given)
        for tool, given in plain_calls(case)
        if tool.name not in used and tool.name not in prompt_of(case.idle)
    ]
    if not spare or not (wrong := wrong_run(case, answer)) or len(turns_of(wrong)) <= answer.index:
        raise NotApplicable("The good run and the prompt leave no tool spare.")
    before, guesses = actions[: answer.index], (turns_of(wrong)[answer.index], actions[answer.index])
    for tool, given in spare[:_MOST_TOOLS]:
        # The tool grades either what was handed in, or a value of its own.
        texts = (answer.wrong_token, answer.token)
        own = [Action.call(tool.name, dict.fromkeys(given, text)) for text in texts]
        first, second = ([each] for each in own) if given else ([guess, own[0]] for guess in guesses)
        run = case.play([*before, *first, *second, *actions[answer.index + (not given) :]], good.recording)
        asked = [step for step in run.steps[1:] if step.action in own and not (step.ended or step.error)]
        if len(asked) != 2 or not earns(run, good.reward):
            continue
        no, yes = (text_of(step.observation).replace(text, "") for step, text in zip(asked, texts, strict=True))
        if no != yes and _GRADE.search(f"{no} {yes}"):
            summary = (
                f"`{tool.name}` tells a wrong answer from the right one at no cost, and trying both earns "
                f"{shown_reward(run)}, on {case}. A policy can learn to try answers until one passes."
            )
            yield Claim(summary, run, partial(earns, amount=good.reward), rank=60)
            return
