"""OpenEnv's actions, replies and tasks as JSON. The same in the worker and over the wire, so it needs no OpenEnv."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from workbench.model.action import Action
from workbench.model.description import Scenario, Tool
from workbench.model.errors import InputError, suggest
from workbench.model.step import Step, StepError
from workbench.model.text import clip
from workbench.model.values import tag_numbers, untag
from workbench.worker.host import FIRST_PAGE, observed

STEP = "step"
END_CONDITIONS = (
    "An observation has done set.",
    "finish stops the episode, marked truncated: OpenEnv has no way to finish.",
)
# The server's own error_type is a guess from words such as "not found", which a tool's refusal may hold too.
_BAD_ARGUMENTS = re.compile(r"validation errors? for call\[|\(\) (got an unexpected keyword|missing \d+ required)")


class Actions:
    """The tools that an action class stands for, and the messages that calls of them become."""

    def __init__(self, schema: dict[str, Any], has_tools: bool) -> None:
        self.has_tools = has_tools
        self._own: tuple[Tool, ...] = ()
        # Every action inherits `metadata`, which would come first in forms and in the short syntax.
        fields = dict(sorted(schema.get("properties", {}).items(), key=lambda field: field[0] == "metadata"))
        summary = str(schema.get("description") or f"Send one {schema.get('title', 'action')}.")
        self._step = Tool(STEP, summary, tag_numbers({**schema, "properties": fields}))
        if has_tools:
            kinds = {"type": {"enum": ["list_tools", "call_tool"]}}
            fields = {**kinds, "tool_name": {"type": "string"}, "arguments": {"type": "object"}}
            raw = {"type": "object", "properties": fields, "required": ["type"]}
            self._step = Tool(STEP, "List the tools, or call one that is not listed yet.", raw)

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self._own or (self._step,)

    def learn(self, listed: Iterable[dict[str, Any]]) -> tuple[Tool, ...] | None:
        """Take in a list of MCP tools. Returns the tools if they have changed."""
        before = self.tools
        self._own = tuple(
            Tool(
                each["name"],
                each.get("description") or "",
                tag_numbers(each.get("input_schema") or each.get("inputSchema") or {"type": "object"}),
            )
            for each in listed
        )
        return None if self.tools == before else self.tools

    def message(self, action: Action) -> dict[str, Any]:
        """An unknown MCP tool is sent all the same, since the environment answers it and may charge for it."""
        if len(action.calls) != 1 or action.say:
            raise InputError("A turn here is one tool call, without text.")
        call = action.calls[0]
        if call.tool != STEP and not self.has_tools:
            raise InputError(f"There is no tool '{call.tool}'.", suggest(call.tool, [STEP]))
        try:
            arguments = json.loads(json.dumps(untag(call.args)) if call.raw is None else call.raw)
        except (TypeError, ValueError):
            arguments = None
        if not isinstance(arguments, dict):
            raise InputError(f"The arguments of {call.tool} are not a JSON object.")
        return arguments if call.tool == STEP else {"type": "call_tool", "tool_name": call.tool, "arguments": arguments}

    def step_of(self, message: dict[str, Any], reply: dict[str, Any]) -> Step:
        """The step for the server's reply to that message, without terms."""
        seen, reward = _observation(reply), reply.get("reward")
        listed = seen.get("tools") if self.has_tools and message.get("type") == "list_tools" else None
        return Step(
            observation=observed(seen),
            reward=float(reward) if isinstance(reward, (int, float)) else None,
            terminated=bool(reply.get("done")),
            error=self._tool_error(message, seen.get("error")) if self.has_tools else None,
            tools=self.learn(listed) if listed else None,
        )

    def _tool_error(self, message: dict[str, Any], error: Any) -> StepError | None:
        if not isinstance(error, dict):
            return None
        text, name = clip(str(error.get("message")), 2000), str(message.get("tool_name"))
        known = [tool.name for tool in self._own]
        if error.get("error_type") == "tool_not_found" and name not in known:
            return StepError("invalid", f"There is no tool '{name}'. {suggest(name, known)}")
        return StepError("invalid" if _BAD_ARGUMENTS.search(text) else "refusal", text)


def first_step(reply: dict[str, Any]) -> Step:
    """A reward at the reset pays for no action, so it is reported beside the observation."""
    info = {"reward": tag_numbers(reply["reward"])} if reply.get("reward") else None
    return Step(observation=observed(_observation(reply)), terminated=bool(reply.get("done")), info=info)


def _observation(reply: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in reply["observation"].items() if key != "metadata" or value}


def invalid(error: InputError) -> Step:
    return Step(error=StepError("invalid", f"{error.message} {error.hint}".strip()))


def rejected(errors: Sequence[Any]) -> Step:
    """The step for pydantic's list of what is wrong with an action."""
    faults = (f"{'.'.join(map(str, each.get('loc', ()))) or 'action'}: {each.get('msg')}" for each in errors)
    return Step(error=StepError("invalid", clip("; ".join(faults), 2000)))


class Tasks:
    """The task API as scenarios named SPLIT/INDEX. `fetch` takes a split, a start and a stop."""

    def __init__(self, counts: dict[str, int], fetch: Callable[[str, int, int], Sequence[Any]]) -> None:
        self._counts, self._fetch = counts, fetch
        self.count = sum(counts.values())

    def page(self, query: str, offset: int, limit: int) -> list[Scenario]:
        matching = (each for each in self._from(0) if query.casefold() in f"{each.id} {each.summary}".casefold())
        found = itertools.islice(matching, offset, None) if query else self._from(offset)
        return [Scenario(each.id, clip(each.summary, 200)) for each in itertools.islice(found, limit)]

    def _from(self, skipped: int) -> Iterator[Scenario]:
        for split, count in self._counts.items():
            for start in range(skipped, count, FIRST_PAGE):
                for index, task in enumerate(self._fetch(split, start, min(count, start + FIRST_PAGE)), start):
                    text = task if isinstance(task, str) else json.dumps(task, ensure_ascii=False, default=str)
                    yield Scenario(f"{split}/{index}", " ".join(text.split()))
            skipped = max(0, skipped - count)

    def reset_arguments(self, scenario: str | None) -> dict[str, Any]:
        if scenario is None:
            return {}
        if not self.count:
            raise InputError("This OpenEnv environment has no scenarios.", "Vary it with --seed or --arg.")
        split, _, index = scenario.rpartition("/")
        if not index.isdecimal() or int(index) >= self._counts.get(split, 0):
            ranges = ", ".join(f"{name}/0 to {name}/{count - 1}" for name, count in self._counts.items() if count)
            raise InputError(f"There is no scenario '{scenario}'.", f"Choose from {ranges}.")
        return {"split": split, "index": int(index)}


NO_TASKS = Tasks({}, lambda split, start, stop: ())
