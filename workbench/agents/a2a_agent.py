"""An A2A agent in the seat. An episode is one conversation, in which each reply is an action."""

from __future__ import annotations

import asyncio
import functools
import json
import re
import time
import uuid
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

import httpx

from workbench.agents.seat import Move, Moves, PolicyError
from workbench.formats.chat import as_text, messages_of
from workbench.model.action import Action, Call
from workbench.model.action_text import parse_action
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.description import Tool
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.session import Recording
from workbench.model.text import clip

try:
    from a2a import types
    from a2a.client import A2ACardResolver, Client, ClientConfig, create_client
    from a2a.helpers import get_data_parts, get_text_parts, new_text_message
except ImportError:
    raise InputError(
        "a2a:URL needs the A2A SDK, which is not installed.", 'Run: pip install "env-workbench[a2a]"'
    ) from None


T = TypeVar("T")

_CARD_SECONDS = 30.0
_REPLY_SECONDS = 300.0
_POLL_SECONDS = 0.1
_FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
_certificates = functools.cache(httpx.create_ssl_context)
_STATE = types.TaskState
_HOW = 'Reply with one action and nothing else: {"tool": NAME, "args": {…}} calls a tool, and {"finish": true} ends.'


def read_card(url: str) -> types.AgentCard:
    """`url` is the agent's address, or that of the card itself."""
    if not re.match(r"https?://[^/\s]", url):
        raise InputError(f"'{url}' is not an agent's address.", "Write it as a2a:http://HOST:PORT")

    async def read() -> types.AgentCard:
        async with _http() as http:
            base, _, file = url.rpartition("/")
            is_card = urlsplit(url).path.endswith(".json")
            card = await A2ACardResolver(http, base if is_card else url).get_agent_card(file if is_card else None)
            await _client(card, http)  # It may offer no transport that we have.
            return card

    try:
        return asyncio.run(_within(_CARD_SECONDS, read()))
    except PolicyError as error:
        raise PolicyError(error.message, f"Check that an A2A agent is running at {url}.") from None


def _http() -> httpx.AsyncClient:
    return httpx.AsyncClient(timeout=None, verify=_certificates())


async def _client(card: types.AgentCard, http: httpx.AsyncClient) -> Client:
    bindings = ["JSONRPC", "HTTP+JSON"]
    return await create_client(card, ClientConfig(False, httpx_client=http, supported_protocol_bindings=bindings))


async def _within(seconds: float, work: Coroutine[Any, Any, T]) -> T:
    task, deadline = asyncio.ensure_future(work), time.monotonic() + seconds
    try:
        while not (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
            raise_if_cancelled()
            if time.monotonic() > deadline:
                raise PolicyError(f"The agent did not reply within {seconds:g} s.", "--timeout sets that limit.")
        return task.result()
    except WorkbenchError:
        raise
    except Exception as error:  # The SDK's, protobuf's and httpx's failures share no base class.
        raise PolicyError(f"The agent failed: {clip(str(error).strip() or type(error).__name__, 500)}") from None
    finally:
        task.cancel()


class _Conversation:
    def __init__(self) -> None:
        self._context = str(uuid.uuid4())
        self._task: str | None = None
        """The one that is waiting for input."""
        self._artifacts: list[types.Artifact] = []
        self.tools: Sequence[Tool] | None = None
        """Those that it has been told of. None before the first message."""

    async def say(self, card: types.AgentCard, text: str) -> Sequence[types.Part]:
        async with _http() as http:
            return await self._exchange(await _client(card, http), text)

    async def _exchange(self, client: Client, text: str) -> Sequence[types.Part]:
        message = new_text_message(text, context_id=self._context, task_id=self._task, role=types.Role.ROLE_USER)
        (reply,) = [each async for each in client.send_message(types.SendMessageRequest(message=message))]
        if reply.HasField("message"):
            self._context = reply.message.context_id or self._context
            return list(reply.message.parts)
        task = reply.task
        while task.status.state in (_STATE.TASK_STATE_SUBMITTED, _STATE.TASK_STATE_WORKING):
            await asyncio.sleep(_POLL_SECONDS)
            task = await client.get_task(types.GetTaskRequest(id=task.id))
        state, said = task.status.state, list(task.status.message.parts)
        made = [part for each in task.artifacts if each not in self._artifacts for part in each.parts]
        self._context, self._artifacts = task.context_id or self._context, list(task.artifacts)
        if state == _STATE.TASK_STATE_INPUT_REQUIRED:
            self._task = task.id
            return said or made
        if state != _STATE.TASK_STATE_COMPLETED:
            name = _STATE.Name(state).removeprefix("TASK_STATE_").lower().replace("_", " ")
            raise PolicyError(f"The agent's task ended as {name}. {clip(' '.join(get_text_parts(said)), 500)}".strip())
        self._task, self._artifacts = None, []
        return made or said


def converse(card: types.AgentCard, recording: Recording, timeout: float | None) -> Moves:
    """With several seats, each has a conversation of its own, so that none sees what another was shown."""
    conversations: dict[str | None, _Conversation] = {}
    while True:
        last, started = len(recording.steps) - 1, time.perf_counter()
        tools, conversation = (
            recording.tools_at(last),
            conversations.setdefault(recording.seat_at(last), _Conversation()),
        )
        text, conversation.tools = _news(recording, conversation.tools), tools
        parts = asyncio.run(_within(timeout or _REPLY_SECONDS, conversation.say(card, text)))
        recording = yield Move(_action(parts, tools), {"seconds": round(time.perf_counter() - started, 3)})


def _news(recording: Recording, known: Sequence[Tool] | None) -> str:
    """What was shown since its last turn, or the whole episode at first. The tools follow where they are new."""
    last = len(recording.steps) - 1
    messages, tools = messages_of(recording, last, recording.seat_at(last), lambda step: None), recording.tools_at(last)
    turns = [index for index, each in enumerate(messages) if each["role"] == "assistant"]
    if known is not None and turns:
        messages = messages[turns[-1] + 1 :]
    texts = []
    for message in messages:
        calls = (each.get("function", each) for each in message.get("tool_calls") or ())
        said = [as_text(message.get("content")), *(f"{each['name']} {as_text(each['arguments'])}" for each in calls)]
        texts.append("You: " * (message["role"] == "assistant") + "\n".join(filter(None, said)))
    if tools and tools != known:
        listed = ({"name": each.name, "description": each.description, "args": each.input_schema} for each in tools)
        texts.append("\n".join(["Tools:", *(json.dumps(each, ensure_ascii=False) for each in listed)]))
        texts.append(_HOW + " Any other text is said as it is." * recording.description.accepts_text)
    return "\n\n".join(filter(None, texts)) or "(Nothing is shown.)"


def _action(parts: Sequence[types.Part], tools: Sequence[Tool]) -> Action:
    """Whatever is no action is what the agent said. Operations are the tester's, so they count as that too."""
    data = [json.dumps(_whole_numbers(each), ensure_ascii=False) for each in get_data_parts(parts)]
    texts = get_text_parts(parts)
    if not data and not texts:
        raise PolicyError("The agent's reply holds neither text nor data.")
    said = "".join(texts) if texts else data[0]
    names = {tool.name for tool in tools}
    for line in (*data, fenced[1] if (fenced := _FENCED.fullmatch(said.strip())) else said):
        word, rest = [*line.split(None, 1), "", ""][:2]
        try:
            action = parse_action(line, tools)
        except InputError:
            if word in names:
                return Action(calls=(Call(word, raw=rest),))
            continue
        if action.op is None and (word.startswith("{") or all(call.tool in names for call in action.calls)):
            return action
    return Action(say=said)


def _whole_numbers(value: Any) -> Any:
    """Protobuf has only floats."""
    if isinstance(value, list):
        return list(map(_whole_numbers, value))
    if isinstance(value, dict):
        return {key: _whole_numbers(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value
