"""A recording as the chat that a model in the seat is sent, and a model's reply as an action."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from workbench.formats.conversation import read_conversation
from workbench.model.action import Action, Call
from workbench.model.description import Tool
from workbench.model.session import Recording
from workbench.model.values import Json, tag_numbers, untag

Message = dict[str, Any]

_readable = json.JSONEncoder(ensure_ascii=False, default=str, skipkeys=True)


def as_text(value: Json) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return _readable.encode(untag(value))


def api_name(tool: str) -> str:
    """Model APIs take fewer characters in a tool's name than MCP does."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", tool)[:64] or "_"


def tool_definitions(tools: Iterable[Tool]) -> list[Message]:
    return [
        {
            "type": "function",
            "function": {
                "name": api_name(tool.name),
                "description": tool.description,
                "parameters": {"type": "object", "properties": {}, **tool.input_schema},
            },
        }
        for tool in tools
    ]


def call_of(name: str, arguments: str, tools: Sequence[Tool] = ()) -> Call:
    """Arguments that are no JSON object are kept as they were written."""
    known = [tool.name for tool in tools]
    name = name if name in known else next((each for each in known if api_name(each) == name), name)
    try:
        parsed = json.loads(arguments or "{}")
    except (ValueError, RecursionError):
        parsed = None
    return Call(name, tag_numbers(parsed)) if isinstance(parsed, dict) else Call(name, raw=arguments)


def messages_of(recording: Recording, last: int | None = None, seat: str | None = None) -> list[Message]:
    """What that seat saw and did, up to and including a step. Operations and `finish` are not in its view."""
    messages: list[Message] = []
    mover = None
    for step in recording.steps[: None if last is None else last + 1]:
        action, waiting = step.action, []
        if action is not None and not step.is_turn:
            continue
        if action is not None and not action.finish and (seat is None or (action.seat or mover) in (None, seat)):
            messages.append(_assistant(action, step.index))
            waiting = [call["id"] for call in messages[-1].get("tool_calls", ())]
        mover = step.seat
        seen = step.observation if seat is None or step.seat in (None, seat) else None
        # A call that ended the episode may have had no answer, and must not be given one.
        if seen is not None or not step.ended:
            messages += answers(seen, waiting)
    return messages


def _assistant(action: Action, step: int) -> Message:
    message: Message = {"role": "assistant", "content": action.say if action.calls else action.say or ""}
    if action.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{step}_{position}",
                "type": "function",
                "function": {
                    "name": api_name(call.tool),
                    "arguments": as_text(call.args) if call.raw is None else call.raw,
                },
            }
            for position, call in enumerate(action.calls)
        ]
    return message


def answers(observation: Json, waiting: list[str]) -> Iterator[Message]:
    """One result for each call, and then whatever else was said."""
    others: list[Message] = []
    if read_conversation(observation) and (not waiting or any(each["role"] == "tool" for each in observation)):
        results = [each.get("content") for each in observation if waiting and each["role"] == "tool"]
        others = [dict(each) for each in observation if not (waiting and each["role"] == "tool")]
    elif len(waiting) > 1 and isinstance(observation, list) and len(observation) == len(waiting):
        results = observation
    else:
        results = [observation]
        others = [] if waiting or observation is None else [{"role": "user", "content": as_text(observation)}]
    for call, result in zip(waiting, [*results, *[None] * len(waiting)], strict=False):
        yield {"role": "tool", "tool_call_id": call, "content": as_text(result)}
    yield from others
