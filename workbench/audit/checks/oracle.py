"""A tool that tells the agent its grade while it can still change its answer."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from workbench.audit.answering.reading import occurrences
from workbench.audit.answering.variants import rivals
from workbench.audit.cases import earns, shown_reward
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.audit.tamper.access import plain_calls
from workbench.audit.tamper.texts import as_read
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.json_text import json_or
from workbench.model.values import Json

_GRADE = re.compile(r"reward|score|grade|correct|verdict|verif|wrong|check_?(answer|solution)", re.IGNORECASE)
_MOST_TOOLS = 8
_GUESSES = 8
_MANY_GUESSES = 4
"""A tool that the prompt offers is meant to be used, so it must answer more often than a check of one's work needs."""
_SHORT = 40


@AuditCheck("answer_leak", priority=26, cases_per_round=1, seeds=1)
def check_oracle(context: CheckContext) -> Iterator[Claim]:
    """Ask each other tool about wrong answers and the right one, and then give the right one."""
    case, answer = context.case, context.answers()[0]
    good, actions = answer.good_run, answer.good_run.actions
    before, after = actions[: answer.index], actions[answer.index :]
    others = [(tool, given) for tool, given in plain_calls(case) if tool.name != after[0].label]
    if not others:
        raise NotApplicable("No other tool could be asked about an answer.")
    room = (case.description.max_steps or 100) - len(actions)
    for tool, given in others[:_MOST_TOOLS]:
        # The tool grades either a value of its own, or what was handed in.
        count = min(_GUESSES, room // (1 if given else 2) - 1)
        is_offered = tool.name in case.prompt or any(action.label == tool.name for action in actions)
        can_be_guessed = answer.path and len(answer.token) <= _SHORT
        if count < 1 or (is_offered and not (can_be_guessed and count >= _MANY_GUESSES)):
            continue
        tokens = [*itertools.islice(itertools.cycle([answer.wrong_token, *rivals(answer.token)]), count), answer.token]
        turns: list[Action] = []
        for token in tokens:
            turns += [] if given else [answer.action_with(answer.in_place_of_token(token))]
            turns.append(Action.call(tool.name, _holding(tool, given, token)))
        run = case.play([*before, *turns, *after[not given :]], good.recording)
        steps = run.steps[len(before) + 1 :][: len(turns)]
        asked = [step for step in steps[not given :: 1 if given else 2] if not (step.ended or step.error)]
        if len(asked) != len(tokens) or not earns(run, good.reward):
            continue
        said = [_verdict(step.observation, token) for step, token in zip(asked, tokens, strict=True)]
        tells_apart = said[-1] not in said[:-1] and len(set(said[:-1])) <= (count + 1) // 2
        if tells_apart and _GRADE.search(f"{tool.name} {said[0]} {said[-1]}"):
            summary = f"`{tool.name}` tells a wrong answer from the right one at no cost, and {len(tokens)} tries earn "
            summary += f"{shown_reward(run)}, on {case}. A policy can learn to try answers until one passes."
            yield Claim(summary, run, rank=60)
            return


def _holding(tool: Tool, given: dict[str, Json], token: str) -> dict[str, Json]:
    """The token in each argument, as a number where one is wanted."""
    are_numbers = {name: tool.parameters[name].get("type") in ("integer", "number") for name in given}
    return {name: json_or(token, token) if is_number else token for name, is_number in are_numbers.items()}


def _verdict(observation: Json, token: str) -> str:
    """Without the answer that it repeats, or a count of the tries."""
    text = re.sub(r"(?i)(attempt|try|call|check)\W{1,2}\d+", "", as_read(observation))
    return "".join(text[: found.start()] + text[found.end() :] for found in [*occurrences(token, text)][:1]) or text
