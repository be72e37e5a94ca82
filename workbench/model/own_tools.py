"""The tools that a server adds to an environment's, so that an agent can read its task, speak and finish."""

from __future__ import annotations

from collections.abc import Collection

from workbench.model.action import FINISH, Action
from workbench.model.description import Tool
from workbench.model.values import Json

FAILED = "The environment failed, and the episode is over."
ENDED = "The episode has ended."

_NO_ARGUMENTS = {"type": "object", "properties": {}}
_TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
_TOOLS = {
    "get_task": ("Show the task. Call this first.", _NO_ARGUMENTS),
    "say": ("Say something to the user, or give your answer.", _TEXT),
    "finish": ("End the episode, once you have done all that you can.", _NO_ARGUMENTS),
}
JOBS = tuple(_TOOLS)


def own_tools(taken: Collection[str]) -> dict[str, Tool]:
    """Each tool by its job. It is named for the job, with a prefix if the environment has taken that name."""
    return {job: Tool(f"workbench_{job}" if job in taken else job, *rest) for job, rest in _TOOLS.items()}


def own_action(job: str, name: str, arguments: dict[str, Json]) -> Action | str:
    """What a call of `say` or `finish` plays, or why it cannot be played."""
    if job == "finish":
        return FINISH
    text = arguments.get("text")
    return Action(say=text) if isinstance(text, str) else f"{name} needs the argument 'text'."
