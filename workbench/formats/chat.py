"""A recording as the chat that a model in the seat is sent, and a model's reply as an action."""

from __future__ import annotations

import json
import re
import zlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from workbench.formats.conversation import read_conversation
from workbench.model.action import Action, Call
from workbench.model.description import Tool
from workbench.model.json_text import json_or
from workbench.model.messages import LEFT_OUT, PICTURE_STARTS, Message, assistant_message
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, tag_numbers, untag

_readable = json.JSONEncoder(ensure_ascii=False, default=str, skipkeys=True)


def as_text(value: Json) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return _readable.encode(untag(value))


def api_names(tools: Iterable[Tool]) -> dict[str, str]:
    """Model APIs take fewer characters in a tool's name than MCP does. Names that would become alike get a suffix."""
    plain = {tool.name: _api_name(tool.name) for tool in tools}
    uses = Counter(plain.values())
    return {
        own: name if uses[name] == 1 or own == name else f"{name[:55]}_{zlib.crc32(ascii(own).encode()):08x}"
        for own, name in plain.items()
    }


def _api_name(tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", tool)[:64] or "_"


def tool_definitions(tools: Collection[Tool]) -> list[Message]:
    names = api_names(tools)
    return [
        {
            "type": "function",
            "function": {
                "name": names[tool.name],
                "description": tool.description,
                "parameters": {"type": "object", "properties": {}, **tool.input_schema},
            },
        }
        for tool in tools
    ]


def call_of(name: str, arguments: str, tools: Sequence[Tool] = ()) -> Call:
    """Arguments that are not a JSON object are kept as they were written."""
    name = next((own for own, sent in api_names(tools).items() if sent == name), name)
    parsed = json_or(arguments or "{}")
    return Call(name, tag_numbers(parsed)) if isinstance(parsed, dict) else Call(name, raw=arguments)


def messages_of(
    recording: Recording,
    last: int | None = None,
    seat: str | None = None,
    own: Callable[[Step], Message | None] | None = None,
) -> list[Message]:
    """What that seat saw and did, up to and including a step. Operations and `finish` are not in its view.

    `own` is for the agent itself. It gives the message that the agent wrote for a step, if there is one. The agent
    also gets the tokens that the record has only marks for.
    """
    messages: list[Message] = []
    mover, steps = None, recording.steps[: None if last is None else last + 1]
    for step in map(recording.as_shown, steps) if own else steps:
        action, waiting = step.action, []
        if action is not None and not step.is_turn:
            continue
        if action is not None and not action.finish and (seat is None or (action.seat or mover) in (None, seat)):
            messages.append((own and own(step)) or _assistant(action, step.index, recording.tools_at(step.index - 1)))
            waiting = [call["id"] for call in messages[-1].get("tool_calls", ())]
        mover = step.seat
        seen = step.observation if seat is None or step.seat in (None, seat) else None
        # A call that ended the episode may have had no answer, and must not be given one.
        if seen is not None or not step.ended:
            messages += answers(_without_picture_bytes(seen), waiting)
    return messages


def _assistant(action: Action, step: int, tools: Sequence[Tool]) -> Message:
    """With names that a model API accepts, and arguments whose text is not escaped."""
    names = api_names(tools)
    calls = (
        Call(names.get(each.tool) or _api_name(each.tool), raw=as_text(each.args) if each.raw is None else each.raw)
        for each in action.calls
    )
    return assistant_message(Action(say=action.say, calls=tuple(calls)), step)


def _without_picture_bytes(value: Json) -> Json:
    if isinstance(value, list):
        return list(map(_without_picture_bytes, value))
    if not isinstance(value, dict):
        return value
    if str(value.get("$bytes", "")).startswith(PICTURE_STARTS):
        return LEFT_OUT
    return {key: _without_picture_bytes(item) for key, item in value.items()}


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
