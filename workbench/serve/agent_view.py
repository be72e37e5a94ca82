"""What an agent is offered and told. Hidden state, terms, logs and tracebacks never pass through here."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.formats.chat import as_text
from workbench.formats.conversation import conversation_text
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.own_tools import ENDED, FAILED, JOBS, own_action, own_tools
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, tag_numbers, without_attributes
from workbench.serve.client_pool import Full
from workbench.serve.client_session import ClientSession
from workbench.store.connection import StoreError

_OVER: dict[str, Json] = {"reward": None, "done": True}


@dataclass(frozen=True)
class Result:
    value: Json
    error: str | None = None
    """`invalid`, `refusal` or `failure`."""
    status: dict[str, Json] | None = None
    """For the trainer rather than the model."""

    @property
    def text(self) -> str:
        return conversation_text(self.value) or as_text(self.value)

    def to_mcp(self) -> dict[str, Any]:
        texts = [self.text, *[ENDED] * bool(self.status and "outcome" in self.status)]
        content = [{"type": "text", "text": text} for text in filter(None, texts)]
        meta = {"_meta": {"workbench": self.status}} if self.status else {}
        return {"content": content, "isError": self.error is not None, **meta}


def added_tools(recording: Recording) -> dict[str, Tool]:
    """The tools that the server adds to this environment's, by their job."""
    tools = own_tools({tool.name for tool in (*recording.description.tools, *current_tools(recording))})
    return {job: tool for job, tool in tools.items() if job != "say" or recording.description.accepts_text}


def current_tools(recording: Recording) -> tuple[Tool, ...]:
    return recording.tools_at(len(recording.steps) - 1)


def offered(session: ClientSession, role: str = "") -> list[Tool]:
    """Each schema has the type `object`, as MCP requires."""
    tools = (tool for tool in current_tools(session.recording) if not is_disabled(session, role, tool.name))
    every = (*tools, *added_tools(session.recording).values())
    return [Tool(tool.name, tool.description, {**tool.input_schema, "type": "object"}) for tool in every]


def listed(session: ClientSession, schema_key: str, role: str = "") -> list[dict[str, Any]]:
    """Each protocol has its own name for the schema."""
    return [{"name": t.name, "description": t.description, schema_key: t.input_schema} for t in offered(session, role)]


def is_disabled(session: ClientSession, role: str, tool: str) -> bool:
    return tool in session.client.disabled.get(role, session.client.disabled.get("*", ()))


def status(recording: Recording, step: Step) -> dict[str, Json]:
    stored = recording.session
    ending = {"outcome": stored.outcome, "return": stored.reward, "truncated": step.truncated} if step.ended else {}
    seats = {name: value for name in ("seat", "rewards") if (value := getattr(step, name)) is not None}
    return {"session": stored.id, "reward": step.reward, "done": step.ended, **ending, **seats}


def result_of(recording: Recording, step: Step) -> Result:
    """An exception's message may quote hidden state, so the agent learns only that the step failed."""
    step = recording.as_shown(step)
    kind, observation = step.error.kind if step.error else None, without_attributes(step.observation)
    if step.error and step.error.fatal:
        return Result(FAILED, "failure", status(recording, step))
    if step.error and kind in ("invalid", "refusal"):
        told = step.error.message if observation is None else observation
        return Result(told, kind, status(recording, step))
    return Result(observation, None, status(recording, step))


def task(session: ClientSession, may_reset: bool) -> Result:
    if session.is_over and not may_reset:
        return Result(ENDED, "invalid", _OVER)
    if session.is_over:
        session.reset(session.client.scenario, session.client.seed)
    recording = session.keep().recording
    return result_of(recording, recording.steps[0])


async def call(
    session: ClientSession, name: str, arguments: dict[str, Any], role: str = "", may_reset: bool = False
) -> Result:
    """A call that fits no tool goes to the environment all the same: it may cost a turn, as in training.

    The agent may begin another episode only with `may_reset`. Under a harness, that would give it a second try.
    """
    recording, job = await session.begun(), None
    if name.endswith(JOBS):
        job = next((job for job, tool in added_tools(recording).items() if tool.name == name), None)
    if job == "get_task":
        return await session.blocking(lambda: task(session, may_reset))
    if job is None and is_disabled(session, role, name):
        return Result(f"The role '{role}' may not use {name}.", "refusal")
    action = Action.call(name, tag_numbers(arguments)) if job is None else own_action(job, name, arguments)
    return Result(action, "invalid") if isinstance(action, str) else await play(session, action)


async def play(session: ClientSession, action: Action) -> Result:
    try:
        step = await session.send_on_loop(action)
    except InputError as error:
        if isinstance(error, StoreError) or not (session.is_over or (await session.begun()).ended):
            raise
        return Result(error.message, "invalid", _OVER)
    return result_of(session.recording, step)


def message_for_client(error: WorkbenchError) -> str:
    """What a client may know of an error. An environment's error may quote its code, so it is withheld."""
    if isinstance(error, StoreError):
        return "The server cannot record just now; its log says why. Reset to try again."
    return str(error) if isinstance(error, (Full, InputError)) else "The environment could not be run."
