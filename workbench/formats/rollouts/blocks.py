"""The blocks of a message's content, and tool calls, as each model API spells them."""

from __future__ import annotations

import json
import re
from typing import Any, Literal

from workbench.model.errors import InputError
from workbench.model.json_text import json_or
from workbench.model.messages import Message
from workbench.model.text import clip

Kind = Literal["text", "reasoning", "call", "result", "hint", "other"]

ABOUT_TOOLS = re.compile(r"tool|function|call|execut", re.IGNORECASE)

# Anthropic, OpenAI, LangChain and the AI SDK give a block's kind as its `type`.
_BY_TYPE: dict[str, Kind] = {
    **dict.fromkeys(("text", "input_text", "output_text", "refusal"), "text"),
    **dict.fromkeys(("thinking", "redacted_thinking", "reasoning"), "reasoning"),
    **dict.fromkeys(("tool_use", "tool_call", "invalid_tool_call", "function_call", "custom_tool_call"), "call"),
    **dict.fromkeys(("tool_result", "function_call_output", "custom_tool_call_output"), "result"),
}
# Gemini and Bedrock nest a block under a key that gives its kind.
_BY_KEY: dict[str, Kind] = {
    **dict.fromkeys(("functionCall", "function_call", "toolUse"), "call"),
    **dict.fromkeys(("functionResponse", "function_response", "toolResult"), "result"),
    "reasoningContent": "reasoning",
    "cachePoint": "hint",
}
_CALL_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolUseId", "id")
_ARGUMENTS = ("arguments", "args", "input", "parameters")
_RESULTS = ("content", "output", "response")


def filled(holder: dict[str, Any]) -> dict[str, Any]:
    """Datasets and SDKs write every possible key, with null in those that do not apply."""
    return {key: value for key, value in holder.items() if value is not None}


def decoded(value: Any) -> Any:
    """The object or list that this text holds as JSON. Anything else is returned as it is."""
    return json_or(value, value) if isinstance(value, str) and value.lstrip()[:1] in ("[", "{") else value


def kind_of(block: Any) -> tuple[Kind, Any]:
    """What the block is, and its body. The body of a text block is its text."""
    if not isinstance(block, dict):
        return "text" if isinstance(block, str) else "other", block
    block = filled(block)
    if "type" not in block and (key := next((key for key in _BY_KEY if key in block), None)):
        return _BY_KEY[key], block[key]
    kind = _BY_TYPE.get(str(block.get("type", "text")), "other")
    if kind != "text":
        return kind, block
    text = block.get("text", block.get("refusal"))
    if not isinstance(text, str) or any(value and ABOUT_TOOLS.search(key) for key, value in block.items()):
        return "other", block
    return ("reasoning", block) if block.get("thought") else ("text", text)


def name_of(block: Any) -> str:
    """What a message about this block calls it."""
    if not isinstance(block, dict):
        return type(block).__name__
    return clip(str(block.get("type") or ", ".join(filled(block))), 60)


def blocks_of(content: Any) -> list[Any]:
    """Text stays text unless it is the JSON of blocks with a call or a result, as datasets store them."""
    inner = decoded(content)
    if isinstance(inner, list) and any(_is_linked(*kind_of(each)) for each in inner):
        return inner
    if isinstance(content, (int, float)):
        return [json.dumps(content)]
    return [] if content is None else content if isinstance(content, list) else [content]


def _is_linked(kind: Kind, body: Any) -> bool:
    """An API gives each call an id, which a model that writes a call as text does not."""
    return kind in ("call", "result") and isinstance(body, dict) and _first(body, _CALL_IDS) is not None


def content_of(blocks: list[Any]) -> Any:
    """A lone text block is its text. Pictures and the like stay as they were written."""
    read = [(*kind_of(each), each) for each in blocks]
    if len(read) == 1 and read[0][0] == "text":
        return read[0][1]
    return [{"type": "text", "text": body} if kind == "text" else each for kind, body, each in read] or None


def reasoning_of(block: dict[str, Any]) -> str:
    """Its readable text. Encrypted reasoning has none."""
    parts = [block.get(key) for key in ("thinking", "reasoning", "reasoningText", "text", "summary", "content")]
    flat = [each for part in parts for each in (part if isinstance(part, list) else [part])]
    return "\n".join(filter(None, (reasoning_of(each) if isinstance(each, dict) else each for each in flat)))


def chat_call(written: Any) -> dict[str, Any]:
    """The call as Chat Completions writes it."""
    call = decoded(written)
    if not isinstance(call, dict):
        raise InputError(f"A tool call must be an object, not {clip(json.dumps(call), 60)}.")
    function = decoded(call.get("function") or call.get("custom") or call)
    if not isinstance(function, dict) or not isinstance(function.get("name"), str) or not function["name"]:
        raise InputError("A tool call has no name.")
    arguments = _first(function, _ARGUMENTS)
    if arguments is None and (unread := [key for key, value in function.items() if _may_be_arguments(key, value)]):
        raise InputError(f"A tool call has '{unread[0]}' where 'arguments' is expected.")
    text = arguments if isinstance(arguments, str) else json.dumps({} if arguments is None else arguments)
    name = function["name"]
    # Gemini's calls may have no id, and their results then go by name.
    return {"id": _first(call, _CALL_IDS) or name, "type": "function", "function": {"name": name, "arguments": text}}


def _may_be_arguments(key: str, value: Any) -> bool:
    return bool(value) and key not in ("cache_control", "caller") and isinstance(decoded(value), (dict, list))


def chat_result(result: dict[str, Any]) -> Message:
    """The result as a tool's message."""
    content = _first(result, _RESULTS)
    if content is None and (unread := [key for key, value in result.items() if value and key in ("result", "parts")]):
        raise InputError(f"A tool's result has '{unread[0]}' where 'content' is expected.")
    if isinstance(content, list) and content and all(isinstance(each, dict) for each in content):
        is_json = len(content) == 1 and filled(content[0]).keys() == {"json"}
        content = content[0]["json"] if is_json else content_of(content) if _are_blocks(content) else content
    return {
        "role": "tool",
        "tool_call_id": _first(result, _CALL_IDS) or result.get("name"),
        "content": content,
        "is_error": result.get("is_error") is True or result.get("status") == "error",
    }


def _are_blocks(items: list[dict[str, Any]]) -> bool:
    """A tool may return records of its own that have a `text` among their fields."""
    return all("type" in each or filled(each).keys() == {"text"} for each in items)


def _first(holder: dict[str, Any], keys: tuple[str, ...]) -> Any:
    return next((holder[key] for key in keys if holder.get(key) is not None), None)
