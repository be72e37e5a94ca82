"""An action as a chat message, in the form that model APIs have."""

from __future__ import annotations

import json
from typing import Any

from workbench.model.action import Action, Call
from workbench.model.values import untag

Message = dict[str, Any]

LEFT_OUT = "[picture left out]"
PICTURE_STARTS = ("iVBORw0KGgo", "/9j/", "_9j_", "R0lGOD", "UklGR")
"""How PNG, JPEG, GIF and WebP files begin in base64."""


def arguments_text(call: Call) -> str:
    return json.dumps(untag(call.args), default=str) if call.raw is None else call.raw


def assistant_message(action: Action, turn: int) -> Message:
    """Call ids are numbered by turn, so that a replay sends the same ones."""
    message: Message = {"role": "assistant", "content": action.say if action.calls else action.say or ""}
    if action.calls:
        message["tool_calls"] = [
            {
                "id": f"call_{turn}_{position}",
                "type": "function",
                "function": {"name": call.tool, "arguments": arguments_text(call)},
            }
            for position, call in enumerate(action.calls)
        ]
    return message
