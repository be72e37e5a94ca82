"""Chat JSONL: a conversation to a row, in the spelling of any model API."""

from __future__ import annotations

from typing import Any

from workbench.formats.rollouts.blocks import decoded, filled
from workbench.formats.rollouts.labels import holders_in, model_of, place_of, terms_in
from workbench.formats.rollouts.messages import chat_messages
from workbench.formats.rollouts.rollout import (
    Rollout,
    ended,
    failure_in,
    number_of,
    part,
    row_error,
    start_of,
    steps_of,
    tools_of,
)
from workbench.model.errors import InputError

_SYSTEM_KEYS = ("system", "systemInstruction", "system_instruction", "instructions")
_REPLY_KEYS = ("output", "completion", "response", "choices", "candidates")
_READ_KEYS = ("messages", "contents", "tools", "reward", "metrics")


def is_chat(row: dict[str, Any]) -> bool:
    return "messages" in row or "contents" in row or ("input" in row and isinstance(row.get("output"), list))


def read_chat(row: dict[str, Any]) -> Rollout:
    metadata = part(row, "metadata", dict)
    sent = next((key for key in ("messages", "contents") if key in row), "input")
    asked = [{"role": "user", "content": row[sent]}] if sent == "input" and isinstance(row[sent], str) else None
    messages = chat_messages(asked or part(row, sent, list))
    if sent == "input" or not messages or messages[-1]["role"] != "assistant":
        messages += chat_messages(next(filter(None, (_replies(row.get(key)) for key in _REPLY_KEYS)), []))
    system = next((row[key] for key in _SYSTEM_KEYS if row.get(key)), None)
    if system and not any(each["role"] == "system" for each in messages):
        content = system.get("parts", system) if isinstance(system, dict) else system
        messages = chat_messages([{"role": "system", "content": content}]) + messages
    # In fine-tuning data, a weight of 0 marks an assistant message that is only context.
    own = [at for at, each in enumerate(messages) if each["role"] == "assistant"]
    steps = steps_of(messages, next((at for at in own if messages[at]["weight"] != 0), 0))
    reward = number_of(filled(row).get("reward", metadata.get("reward")))
    error = failure_in(metadata) or row_error(row.get("error"))
    if not own and not error and "outcome" not in metadata:
        raise InputError("It has no assistant message, so it is a prompt and not a rollout.")
    info = {key: value for key, value in row.items() if key not in (sent, *_READ_KEYS)}
    tools = part(row, "tools", list) or part(row, "functions", list) or part(row, "toolConfig", dict).get("tools")
    return Rollout(
        "chat",
        row,
        ended(
            steps,
            reward,
            terms=terms_in(reward, row),
            error=error,
            truncated=metadata.get("truncated") is True,
            info={**info, "metrics": part(row, "metrics", dict)},
        ),
        metadata.get("environment"),
        *start_of(*holders_in(row)),
        model=model_of(row),
        place=place_of(row),
        tools=tools_of(tools or ()),
    )


def _replies(value: Any) -> list[Any]:
    """The messages in what an API answered, where a log keeps that beside the request."""
    value = decoded(value)
    if isinstance(value, dict):
        if "role" in value:
            return [value]
        inner = (_replies(value.get(key)) for key in ("message", "content", *_REPLY_KEYS))
        return next(filter(None, inner), [])
    if not isinstance(value, list) or not value or not all(isinstance(each, dict) for each in value):
        return []
    if all("role" in each or "type" in each for each in value):
        return value
    choices = list(filter(None, map(_replies, value)))
    if len(choices) > 1:
        raise InputError(f"It has {len(choices)} alternative replies. Give each a row of its own.")
    return choices[0] if choices else []
