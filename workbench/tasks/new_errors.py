"""Noticing an error that accepting would pin. Many environments answer with one as plain text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, brief
from workbench.tasks.expectations import check_observation
from workbench.tasks.file import Task, TaskStep

_TEXT_KEYS = ("content", "text", "message", "result")
_FLAGS = {"ok": False, "success": False, "is_error": True, "isError": True}
_TROUBLE = re.compile(
    r"\b(\w*(?:error|exception)|traceback|fail(?:ed|ure)|invalid|illegal|unknown|unrecogni[sz]ed|unsupported|unavailable"
    r"|unable|cannot|can't|could not|couldn't|denied|forbidden|no such|not (?:found|allowed|supported|valid)"
    r"|does not exist|went wrong|timed out)\b"
)


def new_error(task: Task, recording: Recording, masks: Masks) -> str:
    """Names a step that is answered with an error, where nothing in the task shows that it used to be."""
    moves = (*task.file.setup, *task.file.steps)
    for move, step in zip(moves, recording.steps[1:], strict=False):
        is_error = False
        if isinstance(move, TaskStep) and move.pins_observation:
            if not any(check_observation(move, "", step, masks)) or _reads_as_error(move.observation):
                continue
            # These words are common in sound answers too, so they count only where they are new.
            is_error = bool(_trouble(step.observation) - _trouble(move.observation))
        if (is_error or step.error or _reads_as_error(step.observation)) and not move.invalid:
            said = brief(step.error.message if step.error else step.observation)
            return (
                f"step {step.index} is answered with an error, {said}. If that is meant, pin its `observation` yourself"
            )
    return ""


def is_refused(step: Step, before: Json) -> bool:
    """Whether the step is answered with an error, where it used to be answered with `before`."""
    return bool(step.error or _reads_as_error(step.observation) or _trouble(step.observation) - _trouble(before))


def _reads_as_error(observation: Json) -> bool:
    if isinstance(observation, list):
        return any(map(_reads_as_error, observation))
    if isinstance(observation, dict):
        return bool(observation.get("error")) or any(_reads_as_error(observation.get(key)) for key in _TEXT_KEYS)
    return isinstance(observation, str) and observation.casefold().startswith("error")


def _trouble(observation: Json) -> set[str]:
    texts = (value.casefold() for _, value in _parts(observation) if isinstance(value, str))
    flags = {key for key, value in _parts(observation) if key in _FLAGS and value is _FLAGS[key]}
    return flags | {word for text in texts for word in _TROUBLE.findall(text)}


def _parts(value: Json, key: str = "") -> Iterator[tuple[str, Json]]:
    yield key, value
    if isinstance(value, dict):
        yield from (part for name, item in value.items() for part in _parts(item, name))
    elif isinstance(value, list):
        yield from (part for item in value for part in _parts(item))
