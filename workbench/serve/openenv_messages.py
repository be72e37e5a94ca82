"""OpenEnv's actions and observations, for any environment."""

from __future__ import annotations

from typing import Any

from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.errors import InputError, RunError
from workbench.model.own_tools import FAILED
from workbench.model.values import tag_numbers
from workbench.serve import agent_view
from workbench.serve.agent_view import Result
from workbench.serve.client_session import ClientSession
from workbench.serve.web import object_in

_TOOL_ACTION = {
    "title": "CallToolAction",
    "type": "object",
    "properties": {
        "type": {"enum": ["call_tool", "list_tools", "turn"], "default": "call_tool"},
        "tool_name": {"type": "string"},
        "arguments": {"type": "object"},
        "turn": {"type": "object", "description": "Text, several calls or finish, as in a workbench script."},
    },
}
_ERROR_TYPES = {"invalid": "invalid_args", "refusal": "execution_error"}


class Messages:
    """If the only tool is `step`, an action is that tool's arguments. Otherwise actions are MCP tool calls."""

    def __init__(self, description: Description) -> None:
        is_plain = [tool.name for tool in description.tools] == ["step"] and not description.accepts_text
        self._plain_schema = description.tools[0].input_schema if is_plain else None

    def schemas(self) -> dict[str, Any]:
        state = {"episode_id": {"type": "string"}, "step_count": {"type": "integer"}}
        return {
            "action": _TOOL_ACTION if self._plain_schema is None else self._plain_schema,
            "observation": {"type": "object"},
            "state": {"type": "object", "properties": state},
        }

    def first(self, result: Result) -> dict[str, Any]:
        return _reply({"prompt": result.value} if self._plain_schema is None else _as_object(result), result)

    async def step(self, session: ClientSession, data: dict[str, Any]) -> dict[str, Any]:
        if self._plain_schema is not None:
            fields = {name: value for name, value in data.items() if name != "metadata" or value}
            result = await agent_view.play(session, Action.call("step", tag_numbers(fields)))
            return _reply(_as_object(result), result)
        name = data.get("tool_name")
        if data.get("type") == "list_tools":
            tools = await session.blocking(lambda: agent_view.listed(session, "input_schema"))
            return {"observation": {"tools": tools}, "reward": None, "done": False}
        if "turn" in data:
            if (action := Action.from_agent(data["turn"])).op is not None:
                raise InputError("Operations are not an agent's to send.")
            result = await agent_view.play(session, action)
        elif isinstance(name, str):
            result = await agent_view.call(session, name, object_in(data, "arguments"))
        else:
            raise InputError("An action needs 'tool_name' and 'arguments', or 'turn', or the type list_tools.")
        content = {
            "content": [{"type": "text", "text": result.text}],
            "data": result.value,
            "is_error": bool(result.error),
        }
        error = result.error and {"error_type": _ERROR_TYPES.get(result.error), "message": result.text}
        return _reply({"tool_name": name or "", "result": content, "error": error}, result)


def _as_object(result: Result) -> dict[str, Any]:
    value = result.value
    return value if isinstance(value, dict) else {"error" if result.error else "observation": value}


def _reply(observation: dict[str, Any], result: Result) -> dict[str, Any]:
    """A reward that is unknown is null. `metadata` says why, and is beside the observation so that it replays."""
    if result.error == "failure":
        raise RunError(FAILED)
    if result.status is None:
        raise InputError(result.text)
    standing = dict(result.status)
    return {
        "observation": observation,
        "reward": standing.pop("reward"),
        "done": standing.pop("done"),
        "metadata": standing,
    }
