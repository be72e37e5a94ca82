"""An AgentEnv gateway's trajectory: an event to a row, and an episode to a run of the gateway."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

from workbench.formats.chat import as_text, call_of
from workbench.formats.rollouts.rollout import Rollout, ended, part
from workbench.model.action import Action
from workbench.model.errors import InputError
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.model.values import Json, tag_numbers

_NOTE = "A gateway's trajectory holds neither the world's set-up (data, clock, triggers) nor a reward."


def is_event(row: dict[str, Any]) -> bool:
    return "event_type" in row and "event_id" in row


class Events:
    """The agent's calls are steps, a change of role is an operation, and the rest goes in the log."""

    def __init__(self) -> None:
        self._events: list[dict[str, Any]] = []
        self._ids: set[str] = set()
        self._steps = [Step()]
        self._calls: dict[str, int] = {}
        self._role = "default"

    def is_ended_by(self, event: dict[str, Any]) -> bool:
        """A gateway numbers its events from 1, so an id that comes again starts another run."""
        return str(event["event_id"]) in self._ids

    def add(self, event: dict[str, Any]) -> None:
        kind, answers = event["event_type"], self._calls.get(str(event.get("tool_call_event_id")))
        if kind == "tool_call" and not event.get("caused_by"):
            self._call(event)
        elif kind == "tool_call_result" and answers is not None:
            result = event.get("tool_call_result")
            seen, refused = _content(result), isinstance(result, dict) and result.get("isError")
            error = StepError("refusal", clip(as_text(seen), 2000)) if refused else None
            self._steps[answers] = replace(self._steps[answers], observation=seen, error=error)
        elif kind == "tool_call_failed" and answers is not None:
            self._steps[answers] = replace(self._steps[answers], error=StepError("refusal", str(event.get("error"))))
        else:
            detail = {k: v for k, v in event.items() if k not in ("event_type", "event_id", "timestamp_utc", "source")}
            last = self._steps[-1]
            self._steps[-1] = replace(last, log=f"{last.log}{kind} {json.dumps(detail, ensure_ascii=False)}\n")
        self._events.append(event)
        self._ids.add(str(event["event_id"]))

    def _call(self, event: dict[str, Any]) -> None:
        call, role = part(event, "tool_call", dict), part(event, "role", str) or self._role
        if not (name := part(call, "function_name", str)):
            raise InputError("A tool call has no function_name.")
        arguments = call.get("arguments") or {}
        action = Action(calls=(call_of(name, arguments if isinstance(arguments, str) else json.dumps(arguments)),))
        if role != self._role:
            self._role = role
            self._steps.append(Step(len(self._steps), Action(op="role", args={"name": role})))
        self._calls[str(event["event_id"])] = len(self._steps)
        times = {key: event[key] for key in ("timestamp_utc", "virtual_time") if isinstance(event.get(key), str)}
        self._steps.append(Step(len(self._steps), action, info=times or None))

    def rollout(self) -> Rollout:
        return Rollout("agentenv", self._events, ended(self._steps, None), notes=(_NOTE,))


def _content(result: Any) -> Json:
    """What a model is sent: text as a string, other blocks as they are, and a list where there are several."""
    if not isinstance(result, dict) or not isinstance(result.get("content"), list):
        return tag_numbers(result)
    parts = [
        block.get("text") if isinstance(block, dict) and block.get("type") == "text" else block
        for block in result["content"]
    ]
    return tag_numbers(parts[0] if len(parts) == 1 else parts or result.get("structuredContent"))
