"""Messages from a conversation that a tokenizer decoded, where only the roles' names and the tags are left."""

from __future__ import annotations

import re
from typing import Any

from workbench.formats.rollouts.blocks import decoded
from workbench.model.json_text import json_or

Fields = dict[str, Any]

_CHATML = re.compile(r"<\|(?:im_start|im_end|endoftext)\|>")
_OPENING = re.compile(r"\s*(?:system|user)\n(\n?)")
_ROLE_LINE = re.compile(r"(?:\A|\n)(system|user|assistant|model|tool)\n")
_ROLE_IN_LLAMA = re.compile(r"(system|user|assistant|ipython)\n\n")
_ANSWER_BEGINS = re.compile(r"(?:\n|(?<=</tool_call>))(?:user|tool)\n|(?:user\n)?(?=<tool_response>)")
_ANSWER_ENDS = re.compile(
    r"(?:\n|(?<=</tool_response>))assistant\n|</tool_response>(?!\s*(?:<tool_response>|assistant\n))"
)


def prompt_messages(text: str) -> list[Fields]:
    """Text that does not open with a role's name is one message of the user's."""
    bare = _CHATML.sub("", text)
    if not (opening := _OPENING.match(bare)):
        return [{"role": "user", "content": text}]
    parts = (_ROLE_IN_LLAMA if opening[1] else _ROLE_LINE).split(bare.lstrip())[1:]
    messages = [{"role": role, "content": content} for role, content in zip(parts[::2], parts[1::2], strict=True)]
    # The last role only tells the model to begin.
    return messages[:-1] if messages[-1]["role"] in ("assistant", "model") else messages


def reply_messages(text: str) -> list[Fields]:
    """The model's turns, and what the environment answered between them."""
    text, messages, at = _CHATML.sub("", text), list[Fields](), 0
    while begins := _ANSWER_BEGINS.search(text, at):
        ends = _ANSWER_ENDS.search(text, begins.end())
        turn = _turn(text[at : begins.start()])
        if ends is None and not turn["tool_calls"]:
            break
        answer = text[begins.end() : ends.start() if ends else len(text)]
        results = _tagged(f"{answer}</tool_response>", "tool_response")[1] or [answer]
        role = "tool" if turn["tool_calls"] else "user"
        messages.append(turn)
        messages += (
            {"role": role, "content": each.strip("\n"), "tool_call_id": str(n)} for n, each in enumerate(results)
        )
        at = ends.end() if ends else len(text)
    return [*messages, _turn(text[at:])] if text[at:].strip() or not messages else messages


def tools_in(prompt: str) -> list[Fields]:
    """The definitions that a Hermes-style template lists in the system prompt."""
    lines = (line for listed in _tagged(prompt, "tools")[1] for line in listed.splitlines())
    return [each for each in map(decoded, lines) if isinstance(each, dict)]


def _turn(text: str) -> Fields:
    """A call that cannot be parsed stays text, as it does for the trainer."""
    between, written = _tagged(text, "tool_call")
    said, calls = between[0], list[Fields]()
    for body, after in zip(written, between[1:], strict=True):
        if call := _call(body):
            calls.append({"id": str(len(calls)), **call})
        said += after if call else f"<tool_call>{body}</tool_call>{after}"
    return {"role": "assistant", "content": said.strip() if calls else said, "tool_calls": calls}


def _call(body: str) -> Fields | None:
    call = json_or(body)
    if isinstance(call, dict) and isinstance(call.get("name"), str) and call["name"]:
        return {"name": call["name"], "arguments": call.get("arguments", call.get("parameters"))}
    if not (function := re.match(r"\s*<function=([^>\s]+)>", body)):
        return None
    # Qwen3-Coder's form, in which only the tool's schema would tell the text 7 from the number.
    parameters = (each.partition("</parameter>")[0].partition(">") for each in body.split("<parameter=")[1:])
    return {"name": function[1], "arguments": {name: json_or(text, text.strip("\n")) for name, _, text in parameters}}


def _tagged(text: str, tag: str) -> tuple[list[str], list[str]]:
    """The text around each closed pair of these tags, and the text inside."""
    *closed, last = text.split(f"</{tag}>")
    outside, inside = [""], []
    for piece in closed:
        before, opened, body = piece.rpartition(f"<{tag}>")
        outside[-1] += before if opened else f"{piece}</{tag}>"
        if opened:
            inside.append(body)
            outside.append("")
    outside[-1] += last
    return outside, inside
