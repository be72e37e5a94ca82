"""Messages of any model API, rewritten as Chat Completions writes them. What has no place there is refused."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.formats.rollouts import blocks
from workbench.formats.rollouts.blocks import ABOUT_TOOLS, decoded, filled, kind_of
from workbench.model.errors import InputError, suggest
from workbench.model.messages import Message
from workbench.model.values import brief

_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_OTHER_NAMES = {"human": "user", "ai": "assistant", "gpt": "assistant", "model": "assistant", "ipython": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function", "chat")
_CALL_KEYS = ("tool_calls", "toolCalls", "invalid_tool_calls", "function_call")
_REASONING_KEYS = ("reasoning_content", "reasoning")
_READ_KEYS = ("content", "parts", "additional_kwargs", *_CALL_KEYS, *_REASONING_KEYS)


def chat_messages(items: Sequence[Any]) -> list[Message]:
    """An assistant's message may also have `reasoning`, `weight` and `extra`, and a tool's `is_error`."""
    messages: list[Message] = []
    open_turn = False
    for position, written in enumerate(items, 1):
        item = _unwrapped(decoded(written))
        try:
            new = list(_messages(item))
        except InputError as error:
            raise InputError(f"Message {position}: {error.message}") from None
        # The Responses API lists one turn's reasoning, text and calls as separate items.
        is_part = "role" not in item
        if new[0]["role"] == "assistant" == (messages and messages[-1]["role"]) and (is_part or open_turn):
            messages[-1] = _joined(messages[-1], new.pop(0))
        messages += new
        open_turn = is_part
    return messages


def _unwrapped(item: Any) -> Any:
    """LangChain gives the role as `type`, and may nest the message under `data` or `kwargs`."""
    if not isinstance(item, dict):
        return item
    item = filled(item)
    if "lc" in item and isinstance(item.get("kwargs"), dict):
        item = filled(item["kwargs"])
    if "role" not in item and item.get("type") in _LANGCHAIN_TYPES:
        return {"role": item["type"], **filled(item["data"] if isinstance(item.get("data"), dict) else item)}
    return item


def _messages(item: Any) -> Iterator[Message]:
    if not isinstance(item, dict):
        raise InputError(f"It must be an object, not {type(item).__name__}.")
    if "role" not in item:
        kind = kind_of(item)[0]
        if kind not in ("call", "result", "reasoning"):
            raise _unread(item) if "type" in item else InputError("It has no role.")
        item = {"role": "user" if kind == "result" else "assistant", "content": [item]}
    role = _role(item["role"])
    for key, value in item.items():
        if key not in _READ_KEYS and ABOUT_TOOLS.search(key) and value and isinstance(decoded(value), (dict, list)):
            raise InputError(f"It has '{key}', which is not read. Write calls as 'tool_calls'.")
    if "content" not in item and "parts" not in item and item.get("text", item.get("value")):
        raise InputError("Its text is not under 'content'.")
    content = item.get("content") or decoded(item.get("parts")) or item.get("content")
    if role == "assistant":
        yield from _turn(item, blocks.blocks_of(content))
    elif _listed_calls(item):
        raise InputError(f"It has tool calls, and its role is {role}, not assistant.")
    else:
        yield from _answers(item, role, content)


def _role(written: Any) -> str:
    """An unknown role is refused, because its turn would be mistaken for an observation."""
    role = str(written).strip().casefold()
    if (role := _OTHER_NAMES.get(role, role)) not in _ROLES:
        raise InputError(f"It has the role {brief(written, 30)}. {suggest(role, _ROLES)}")
    return "tool" if role == "function" else role


def _turn(item: Message, content: list[Any]) -> Iterator[Message]:
    said, calls = "", []
    reasoning = [item[key] for key in _REASONING_KEYS if item.get(key)][:1]
    for block in content:
        kind, body = kind_of(block)
        if kind == "text":
            said += body
        elif kind == "call":
            calls.append(blocks.chat_call(body))
        elif kind == "reasoning":
            reasoning.append(blocks.reasoning_of(body))
        elif kind != "hint":
            raise _unread(block)
    # LangChain repeats the calls of the content in `tool_calls`, and that copy is the one that it runs.
    listed = _listed_calls(item)
    repeated = [(call["id"], call["function"]["name"]) for call in listed]
    calls = [call for call in calls if (call["id"], call["function"]["name"]) not in repeated] + listed
    extra = {k: v for k, v in item.items() if k not in _READ_KEYS and v and isinstance(v, (dict, list))}
    yield {
        "role": "assistant",
        "content": said or item.get("refusal") or "",
        "tool_calls": calls,
        "reasoning": "\n".join(each if isinstance(each, str) else json.dumps(each) for each in reasoning if each),
        "weight": item.get("weight"),
        "extra": extra | _other_kwargs(item),
    }


def _listed_calls(item: Message) -> list[dict[str, Any]]:
    """LangChain keeps the provider's own spelling of the calls in `additional_kwargs`."""
    for holder in (item, decoded(item.get("additional_kwargs")) or {}):
        lists = {key: decoded(holder[key]) for key in _CALL_KEYS if holder.get(key) not in (None, "", "null", {})}
        older = lists.pop("function_call", [])
        written = [call for each in lists.values() for call in _as_list(each)] or _as_list(older)
        if written:
            return list(map(blocks.chat_call, written))
    return []


def _other_kwargs(item: Message) -> dict[str, Any]:
    kwargs = decoded(item.get("additional_kwargs")) or {}
    return {key: value for key, value in kwargs.items() if value and key not in _CALL_KEYS}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _answers(item: Message, role: str, content: Any) -> Iterator[Message]:
    """Anthropic, Gemini and Bedrock put tools' results in a user's message. They come first, as in a chat."""
    parts = blocks.blocks_of(content)
    results, rest = [], []
    for block in parts:
        kind, body = kind_of(block)
        if kind == "result":
            results.append(blocks.chat_result(body))
        elif kind == "call" and role != "tool":
            raise InputError(f"It has a tool call, and its role is {role}, not assistant.")
        elif kind == "other" and _is_about_tools(block, role) and not isinstance(content, dict):
            raise _unread(block)
        elif kind != "hint":
            rest.append(block)
    yield from results
    if role == "tool" and not results:
        yield blocks.chat_result({**item, "content": content, "id": None})
    elif rest or not results:
        is_blocks = results or isinstance(content, list)
        yield {"role": role, "content": blocks.content_of(rest) if is_blocks else content}


def _is_about_tools(block: Any, role: str) -> bool:
    """A tool's own data may have keys of any name, so there only a block's type counts."""
    if role == "tool":
        return isinstance(block, dict) and str(block.get("type")).startswith("tool")
    return bool(ABOUT_TOOLS.search(blocks.name_of(block)))


def _joined(turn: Message, more: Message) -> Message:
    return {
        **turn,
        "content": turn["content"] + more["content"],
        "tool_calls": turn["tool_calls"] + more["tool_calls"],
        "reasoning": "\n".join(filter(None, (turn["reasoning"], more["reasoning"]))),
        "extra": turn["extra"] | more["extra"],
    }


def _unread(block: Any) -> InputError:
    return InputError(
        f"It holds a block of the kind '{blocks.name_of(block)}', which cannot be played as text or as a call of the"
        " environment's tools. Remove the block, or rewrite it as text or a function call."
    )
