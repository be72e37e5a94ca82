"""What an agent is offered and told. Hidden state, terms, logs and tracebacks never pass through here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.formats.chat import as_text
from workbench.formats.conversation import conversation_text
from workbench.model.action import FINISH, Action
from workbench.model.description import Tool
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, tag_numbers
from workbench.serve.lobby import Full
from workbench.serve.table import Table
from workbench.store.connection import StoreError

FAILED = "The environment failed, and the episode is over."

_OVER: dict[str, Json] = {"reward": None, "done": True}
_NO_ARGUMENTS = {"type": "object", "properties": {}}
_TEXT = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}
_OWN_TOOLS = (
    ("get_task", "Show the task. Call this first.", _NO_ARGUMENTS),
    ("say", "Say something to the user, or give your answer.", _TEXT),
    ("finish", "End the episode, once you have done all that you can.", _NO_ARGUMENTS),
)
_JOBS = tuple(job for job, _, _ in _OWN_TOOLS)


@dataclass(frozen=True)
class Result:
    value: Json
    error: str | None = None
    """`invalid`, `refusal` or `failure`."""
    standing: dict[str, Json] | None = None
    """For the trainer rather than the model."""

    @property
    def text(self) -> str:
        return conversation_text(self.value) or as_text(self.value)

    def to_mcp(self) -> dict[str, Any]:
        texts = [self.text, *["The episode has ended."] * bool(self.standing and "outcome" in self.standing)]
        content = [{"type": "text", "text": text} for text in filter(None, texts)]
        meta = {"_meta": {"workbench": self.standing}} if self.standing else {}
        return {"content": content, "isError": self.error is not None, **meta}


def own_tools(recording: Recording) -> dict[str, Tool]:
    """Ours, by their job. One gets another name where the environment has a tool of its own by that."""
    taken = {tool.name for tool in (*recording.description.tools, *current_tools(recording))}
    return {
        job: Tool(f"workbench_{job}" if job in taken else job, summary, schema)
        for job, summary, schema in _OWN_TOOLS
        if job != "say" or recording.description.accepts_text
    }


def current_tools(recording: Recording) -> tuple[Tool, ...]:
    return recording.tools_at(len(recording.steps) - 1)


def offered(table: Table, role: str = "") -> list[Tool]:
    """Each schema is of an object, as MCP requires."""
    tools = (tool for tool in current_tools(table.recording) if not is_disabled(table, role, tool.name))
    every = (*tools, *own_tools(table.recording).values())
    return [Tool(tool.name, tool.description, {**tool.input_schema, "type": "object"}) for tool in every]


def listed(table: Table, schema_key: str, role: str = "") -> list[dict[str, Any]]:
    """Each protocol has its own name for the schema."""
    return [{"name": t.name, "description": t.description, schema_key: t.input_schema} for t in offered(table, role)]


def is_disabled(table: Table, role: str, tool: str) -> bool:
    return tool in table.client.disabled.get(role, table.client.disabled.get("*", ()))


def standing(recording: Recording, step: Step) -> dict[str, Json]:
    session = recording.session
    ending = {"outcome": session.outcome, "return": session.reward, "truncated": step.truncated} if step.ended else {}
    seats = {name: value for name in ("seat", "rewards") if (value := getattr(step, name)) is not None}
    return {"session": session.id, "reward": step.reward, "done": step.ended, **ending, **seats}


def result_of(recording: Recording, step: Step) -> Result:
    """An exception's message may quote hidden state, so only that it failed is told."""
    kind = step.error.kind if step.error else None
    if step.error and step.error.fatal:
        return Result(FAILED, "failure", standing(recording, step))
    if step.error and kind in ("invalid", "refusal"):
        told = step.error.message if step.observation is None else step.observation
        return Result(told, kind, standing(recording, step))
    return Result(step.observation, None, standing(recording, step))


def task(table: Table, may_reset: bool) -> Result:
    if table.is_over and not may_reset:
        return Result("The episode has ended.", "invalid", _OVER)
    if table.is_over:
        table.reset(table.client.scenario, table.client.seed)
    recording = table.keep().recording
    return result_of(recording, recording.steps[0])


async def call(table: Table, name: str, arguments: dict[str, Any], role: str = "", may_reset: bool = False) -> Result:
    """A call that fits no tool goes to the environment all the same: it may cost a turn, as in training.

    Only `may_reset` lets the agent begin another episode: where a harness does that, it would be a second try.
    """
    recording, job = await table.begun(), None
    if name.endswith(_JOBS):
        job = next((job for job, tool in own_tools(recording).items() if tool.name == name), None)
    if job == "get_task":
        return await table.blocking(lambda: task(table, may_reset))
    if job is None and is_disabled(table, role, name):
        return Result(f"The role '{role}' may not use {name}.", "refusal")
    if job == "say" and not isinstance(arguments.get("text"), str):
        return Result(f"{name} needs the argument 'text'.", "invalid")
    if job is None:
        return await play(table, Action.call(name, tag_numbers(arguments)))
    return await play(table, FINISH if job == "finish" else Action(say=arguments["text"]))


async def play(table: Table, action: Action) -> Result:
    try:
        step = await table.send_on_loop(action)
    except InputError as error:
        if isinstance(error, StoreError) or not (table.is_over or (await table.begun()).ended):
            raise
        return Result(error.message, "invalid", _OVER)
    return result_of(table.recording, step)


def told(error: WorkbenchError) -> str:
    """What a client may know of an error. The environment's own may quote its code."""
    if isinstance(error, StoreError):
        return "The server cannot record just now; its log says why. Reset to try again."
    return str(error) if isinstance(error, (Full, InputError)) else "The environment could not be run."
