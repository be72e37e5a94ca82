"""Between chat messages, as model APIs have them, and our actions, observations and tools."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from workbench.model.description import Tool
from workbench.model.messages import Message
from workbench.model.values import Json, tag_numbers
from workbench.worker.host import observed


def tools_of(definitions: Iterable[Message] | None) -> tuple[Tool, ...]:
    """From chat-completions tool definitions, nested under `function` or flat."""
    functions = (definition.get("function", definition) for definition in definitions or ())
    return tuple(
        Tool(each["name"], each.get("description") or "", tag_numbers(each.get("parameters") or {"type": "object"}))
        for each in functions
    )


def news(messages: Sequence[Message], first_turn: bool) -> Json:
    """What the model is sent that it has not seen: everything at first, and then what follows its last turn.

    A lone message from the user or a tool is just its content. Several are a list of `{"role", "content"}`.
    """
    own_turns = [index for index, message in enumerate(messages) if message.get("role") == "assistant"]
    fresh = messages if first_turn or not own_turns else messages[own_turns[-1] + 1 :]
    if len(fresh) == 1 and fresh[0].get("role") in ("user", "tool"):
        return observed(fresh[0].get("content"))
    return observed([{"role": each.get("role"), "content": each.get("content")} for each in fresh]) or None
