"""NeMo Gym's rollouts: a request to the Responses API, the response, and the reward."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from workbench.formats.rollouts.labels import short_digest
from workbench.formats.rollouts.plain_chat import read_chat
from workbench.formats.rollouts.rollout import Rollout, part

_REQUEST, _RESPONSE = "responses_create_params", "response"


def is_rollout(row: dict[str, Any]) -> bool:
    return _REQUEST in row and _RESPONSE in row


def read_rollout(row: dict[str, Any]) -> Rollout:
    request, response = part(row, _REQUEST, dict), part(row, _RESPONSE, dict)
    chat = {key: value for key, value in row.items() if key not in (_REQUEST, _RESPONSE, "messages", "contents")}
    chat |= {key: request.get(key) for key in ("input", "instructions", "tools")}
    # A response with no output is still a rollout, and has its reward.
    chat |= {"output": part(response, "output", list) or [{"role": "assistant", "content": ""}]}
    rollout = read_chat({"model": response.get("model"), **chat})
    return replace(
        rollout, format="nemo-gym", source=row, scenario=rollout.scenario or short_digest(request.get("input"))
    )
