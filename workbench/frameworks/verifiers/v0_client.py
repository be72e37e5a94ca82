"""A real OpenAI client whose requests never leave the process. Every v0 release calls its model through one."""

from __future__ import annotations

import importlib
import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import openai
import verifiers as vf

from workbench.frameworks.verifiers.judges import OWN_ADDRESS
from workbench.model.messages import Message

Respond = Callable[[list[Message], Any], Awaitable[Message | None]]
"""From a prompt and its tools to the reply, or to None, which cuts the rollout short."""

# The one way for a model to end a rollout without an error. Old releases match the start of the body exactly.
_TOO_LONG = b'{"error":{"message":"This model\'s maximum context length is reached: the episode was finished."}}'
_JSON = {"content-type": "application/json"}

EMPTY = " " if hasattr(vf, "EmptyModelResponseError") and not hasattr(vf, "Client") else ""
"""The least that this release can be made to accept as a reply."""


class _Transport:
    def __init__(self, respond: Respond) -> None:
        self._respond = respond
        self._count = 0

    async def handle_async_request(self, request: Any) -> Any:
        response = sys.modules[type(request).__module__].Response  # Of httpx or httpx2, as the SDK has it.
        asked = json.loads(await request.aread() or "{}")
        if not request.url.path.endswith("/completions") or asked.get("stream"):
            return response(404, json={"error": {"message": "A person gives only whole replies to prompts."}})
        is_chat = "messages" in asked
        prompt = asked["messages"] if is_chat else [{"role": "user", "content": asked["prompt"]}]
        if (message := await self._respond(prompt, asked.get("tools"))) is None:
            return response(400, content=_TOO_LONG)
        self._count += 1
        choice: dict[str, Any] = {"index": 0, "finish_reason": "tool_calls" if message.get("tool_calls") else "stop"}
        choice |= {"message": message} if is_chat else {"text": message["content"]}
        kind = "chat.completion" if is_chat else "text_completion"
        head = {"id": f"turn_{self._count}", "object": kind, "created": 0, "model": asked.get("model")}
        return response(200, content=json.dumps({**head, "choices": [choice]}), headers=_JSON)

    async def aclose(self) -> None: ...


def warm() -> None:
    """The SDK imports its parts as they are first used."""
    importlib.import_module("openai.resources.chat")


def client_for(respond: Respond, is_finishing: Callable[[], bool]) -> Any:
    http = openai.DefaultAsyncHttpxClient(transport=_Transport(respond))
    client = openai.AsyncOpenAI(base_url=OWN_ADDRESS, api_key="none", max_retries=0, timeout=None, http_client=http)
    if not hasattr(vf, "Client"):
        return client
    wrapped = vf.OpenAIChatCompletionsClient(client)
    refuse_if_empty = wrapped.raise_from_native_response

    async def unless_finishing(response: Any) -> None:
        if not is_finishing():
            await refuse_if_empty(response)

    wrapped.raise_from_native_response = unless_finishing
    return wrapped
