"""What an agent is offered and told by a server. Hidden state, terms and tracebacks never pass through here."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Any

from .episodes import TOOLS, Episode, EpisodeFailed, Turn, load_model

_own = load_model("own_tools")
_OWN_TOOLS = _own.own_tools({tool["name"] for tool in TOOLS})
FAILED: str = _own.FAILED
ENDED: str = _own.ENDED


class NoReward(Exception):
    """The episode has no score. The cause is in the server's log, since it may quote hidden state."""


@dataclass(frozen=True)
class Reply:
    text: str
    error: str | None = None
    """`invalid` or `refusal`."""
    turn: Turn | None = None
    """None if nothing was played."""


def offered(tools: list[dict[str, Any]], jobs: tuple[str, ...]) -> list[dict[str, Any]]:
    own = (_OWN_TOOLS[job] for job in jobs)
    return [*tools, *({"name": t.name, "description": t.description, "input_schema": t.input_schema} for t in own)]


def call(episode: Episode, name: str, arguments: dict[str, Any], jobs: tuple[str, ...]) -> Reply:
    """A call that fits no tool goes to the environment all the same: it costs a turn."""
    job = next((job for job in jobs if _OWN_TOOLS[job].name == name), None)
    if job == "get_task":
        return Reply(episode.prompt)
    if job is None:
        return play(episode, {"tool": name, "args": arguments})
    action = _own.own_action(job, name, arguments)
    return Reply(action, "invalid") if isinstance(action, str) else play(episode, action.to_json())


def play(episode: Episode, action: dict[str, Any]) -> Reply:
    try:
        turn = episode.step(action)
    except EpisodeFailed as failure:
        raise withheld(failure) from None
    except ValueError as error:
        return Reply(str(error), "invalid")
    return Reply(turn.text, turn.error, turn)


def graded(episode: Episode, answer: str | None) -> float:
    """The return. An agent's closing message is its last turn, unless the episode has ended."""
    if answer and not episode.done:
        episode.say(answer)
    total = episode.finish()
    if total is None:
        raise NoReward("The environment has no checks, so there is no reward.")
    return total


def withheld(failure: EpisodeFailed) -> NoReward:
    logging.getLogger(__name__).error("%s", failure, exc_info=failure)
    return NoReward(FAILED)
