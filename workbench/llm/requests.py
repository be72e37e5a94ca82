"""Requests in the form that every provider accepts, and the changes that only some of them want."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from workbench.model.judging import Request
from workbench.model.messages import LEFT_OUT, PICTURE_STARTS, Message

_PICTURE = re.compile(
    rf"(?:data:image/[\w.+-]+;base64,|(?<![\w+/])(?:{'|'.join(PICTURE_STARTS)})|(?<=\"\$packed\": \"))[\w+/=-]{{16,}}"
)


def portable(request: Request) -> Request:
    changed = {name: value for name, value in request.items() if value is not None}
    changed["messages"] = _in_order(list(map(_without_picture_text, request["messages"])))
    if "tools" in changed:
        changed["tools"] = _with_items(changed["tools"])
    form = changed.get("response_format")
    if isinstance(form, dict) and isinstance(spec := form.get("json_schema"), dict) and _is_closed(spec.get("schema")):
        changed["response_format"] = form | {"json_schema": {"strict": True, **spec}}
    return changed


def _in_order(messages: list[Message]) -> list[Message]:
    """At most one system message, which comes first. A user's message opens the chat, and the model never ends it."""
    is_system = [each.get("role") in ("system", "developer") for each in messages] + [False]
    start = is_system.index(False)
    system = "\n\n".join(_text_of(each) for each in messages[:start])
    chat = [each | {"role": "user"} if is_system[at] else each for at, each in enumerate(messages) if at >= start]
    if not chat or chat[0].get("role") != "user":
        chat.insert(0, {"role": "user", "content": "Begin."})
    if chat[-1].get("role") == "assistant":
        chat.append({"role": "user", "content": "Go on."})
    return [{"role": "system", "content": system}, *chat] if system else chat


def _text_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n\n".join(part.get("text") or "" for part in content)


def _without_picture_text(message: Message) -> Message:
    """A part of type `image_url` goes as a picture. A picture within text would only cost tokens."""
    content = message.get("content")
    if message.get("role") == "assistant" or not isinstance(content, (str, list)):
        return message
    if isinstance(content, str):
        return message | {"content": _PICTURE.sub(LEFT_OUT, content)}
    return message | {"content": list(map(_sendable_part, content))}


def _sendable_part(part: Any) -> Any:
    if isinstance(part, dict) and isinstance(part.get("text"), str):
        return part | {"text": _PICTURE.sub(LEFT_OUT, part["text"])}
    return {"type": "text", "text": LEFT_OUT} if isinstance(part, dict) and part.get("type") == "image" else part


def _with_items(schema: Any) -> Any:
    """OpenAI refuses an array that has no `items`. The empty schema allows what was allowed before."""
    if isinstance(schema, list):
        return list(map(_with_items, schema))
    if not isinstance(schema, dict):
        return schema
    kinds = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    return ({"items": {}} if "array" in kinds else {}) | {name: _with_items(each) for name, each in schema.items()}


def _is_closed(schema: Any) -> bool:
    """Whether `strict` is allowed, without which OpenAI does not hold a reply to the schema."""
    if isinstance(schema, list):
        return all(map(_is_closed, schema))
    if not isinstance(schema, dict):
        return True
    if schema.get("type") == "object":
        optional = {*schema.get("properties", ())} - {*schema.get("required", ())}
        if optional or schema.get("additionalProperties") is not False:
            return False
    return all(map(_is_closed, schema.values()))


def _with_assistants(change: Callable[[Message], Message]) -> Callable[[Request], Request]:
    return lambda request: (
        request | {"messages": [change(m) if m.get("role") == "assistant" else m for m in request["messages"]]}
    )


def _with_signature(message: Message) -> Message:
    if not (calls := message.get("tool_calls")) or "extra_content" in calls[0]:
        return message
    stand_in = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}
    return message | {"tool_calls": [calls[0] | stand_in, *calls[1:]]}


def _renamed(old: str, new: str) -> Callable[[Request], Request]:
    return lambda request: {new if name == old else name: value for name, value in request.items()}


def _without(field: str) -> Callable[[Request], Request]:
    return lambda request: {name: value for name, value in request.items() if name != field}


ADAPTATIONS: dict[str, Callable[[Request], Request]] = {
    # Gemini and DeepSeek want their own fields on turns that they did not write, and Mistral refuses both.
    "thought.?signature": _with_assistants(_with_signature),
    "reasoning.?content": _with_assistants(lambda message: {"reasoning_content": "", **message}),
    "stream_options": _without("stream_options"),
    r"\bseed\b": _renamed("seed", "random_seed"),
    # Servers that lack it refuse in too many different words.
    "": _without("response_format"),
}
"""By what a refusal names. Nothing tells which provider is behind an address, so each is made only after a refusal."""
