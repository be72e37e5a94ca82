"""An agent's tool calls as a step."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any

from workbench.frameworks.agentenv.tools import content_of
from workbench.frameworks.agentenv.wire import Lost, Refused
from workbench.frameworks.agentenv.world import World
from workbench.frameworks.shared.arguments import arguments_of
from workbench.model.action import Call
from workbench.model.errors import InputError, suggest
from workbench.model.failure import Interruption, describe_failure, is_user_code
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.worker.host import observed


def play_calls(world: World, calls: Sequence[Call]) -> Step:
    results = [_play(world, call) for call in calls]
    observations = [observation for observation, _ in results]
    error = next((error for _, error in results if error), None)
    return Step(observation=observed(observations[0] if len(results) == 1 else observations), error=error)


def played(move: Callable[[], Step]) -> Step:
    """The move's step, or one that says how it was cut short."""
    try:
        return move()
    except Lost as lost:
        return Step(error=StepError(lost.kind, str(lost)))
    except Interruption as interruption:
        error = describe_failure(interruption)
        in_own_code = error.source is not None and is_user_code(error.source.file)
        return Step(error=error if in_own_code else StepError(error.kind, "Stopped while waiting for the server."))


def _play(world: World, call: Call) -> tuple[Any, StepError | None]:
    try:
        result = world.call(call.tool, arguments_of(call))
    except InputError as mistake:
        return mistake.message, StepError("invalid", mistake.message)
    except Refused as refused:
        text = str(refused).removesuffix(f" (HTTP {refused.status})")
        return text, _unknown(world, call, text) or StepError(refused.kind, text)
    content = content_of(result)
    if not result.get("isError"):
        return content, None
    text = clip(content if isinstance(content, str) else json.dumps(content), 2000)
    if world.failures:
        error = describe_failure(world.failures[0].__cause__ or world.failures[0], "refusal")
        if error.source is not None and is_user_code(error.source.file):
            return content, error
    is_invalid = "validation error" in text or text.startswith("invalid_params")
    return content, _unknown(world, call, text) or StepError("invalid" if is_invalid else "refusal", text)


def _unknown(world: World, call: Call, text: str) -> StepError | None:
    if not text.casefold().startswith("unknown tool"):
        return None
    advice = suggest(call.tool, [tool.name for tool in world.tools()])
    return StepError("invalid", f"There is no tool '{call.tool}'. {advice}".strip())
