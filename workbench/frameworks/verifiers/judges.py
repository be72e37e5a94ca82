"""Records what an environment asks models through the OpenAI and Anthropic SDKs, and answers from the record."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from workbench.worker.import_hooks import after_import

OWN_ADDRESS = "http://127.0.0.1:0/v1/"
"""Of the client that the person answers. Nothing can listen on that port."""

_LONGEST_SHOWN = 20_000
_EVENT = re.compile(r"^data: ?(.*)", re.MULTILINE)
_ask: dict[int, Callable[..., Any]] = {}
"""By process, since a grader's forks must not write to the instance's pipe."""
_scoring: contextvars.ContextVar[tuple[str, list[str]] | None] = contextvars.ContextVar("scoring", default=None)


@contextlib.contextmanager
def recording(ask: Callable[..., Any]) -> Iterator[None]:
    """For the length of a step."""
    _install()
    _ask[os.getpid()] = ask
    try:
        yield
    finally:
        _ask.clear()


@contextlib.contextmanager
def scoring(term: str, exchanges: list[str]) -> Iterator[None]:
    """Adds to the list, in words, each exchange of the code that runs inside."""
    token = _scoring.set((term, exchanges))
    try:
        yield
    finally:
        _scoring.reset(token)


@dataclass(frozen=True)
class _Exchange:
    ask: Callable[..., Any]
    request: dict[str, Any]

    def stored(self) -> str | None:
        body: str | None = self._tell()
        if body is not None:
            self._show(body)
        return body

    def keep(self, body: str) -> None:
        self._tell(text=body)
        self._show(body)

    def _tell(self, **details: str) -> Any:
        term = current[0] if (current := _scoring.get()) else None
        return self.ask("model", own=True, model=str(self.request["model"]), request=self.request, term=term, **details)

    def _show(self, body: str) -> None:
        asked = [self.request.get(key) for key in ("system", "instructions", "messages", "input", "prompt")]
        words = f"{self.request['model']} was asked: {_shortened(asked)}\nIt answered: {_shortened(_reply_in(body))}"
        if current := _scoring.get():
            current[1].append(words)
        else:
            print(words)


def _exchange(client: Any, options: Any) -> _Exchange | None:
    ask, body = _ask.get(os.getpid()), options.json_data
    if not ask or not isinstance(body, dict) or "model" not in body or str(client.base_url) == OWN_ADDRESS:
        return None
    # What is not JSON is an SDK's mark for an argument that was left out, or one of its models.
    plain = json.dumps(
        {**body, **(options.extra_json or {})}, default=lambda value: getattr(value, "model_dump", type(None))()
    )
    return _Exchange(ask, json.loads(plain))


def _reply_in(body: str) -> Any:
    if events := _EVENT.findall(body):
        return "".join(map(_piece_in, events)) or "(no text)"
    try:
        reply = json.loads(body)
        messages = [choice.get("message", choice) for choice in reply.get("choices") or ()]
        return messages or reply.get("content") or reply.get("output") or "(no text)"
    except (ValueError, AttributeError):
        return body


def _piece_in(event: str) -> str:
    """The text that one event of a stream adds."""
    try:
        data = json.loads(event)
        return _words([each.get("delta", each) for each in data.get("choices") or ()] or data.get("delta"))
    except (ValueError, AttributeError):
        return ""


def _words(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(filter(None, map(_words, value)))
    if isinstance(value, dict):
        return _words([value.get(key) for key in ("content", "text", "tool_calls", "function", "arguments", "input")])
    return "" if value is None else str(value)


def _shortened(value: Any) -> str:
    text, half = _words(value), _LONGEST_SHOWN // 2
    left_out = len(text) - _LONGEST_SHOWN
    return f"{text[:half]}\n… {left_out:,} characters …\n{text[-half:]}" if left_out > 0 else text


@functools.cache
def _install() -> None:
    """These wrap the guard's own wrappers, so that a stored reply needs no permission."""
    after_import({"openai._base_client": _patch, "anthropic._base_client": _patch})


def _patch(module: ModuleType) -> None:
    _patch_client(module.SyncAPIClient, is_async=False)
    _patch_client(module.AsyncAPIClient, is_async=True)


def _patch_client(kind: Any, is_async: bool) -> None:
    send, process = kind.request, kind._process_response

    def request(client: Any, cast_to: Any, options: Any, *args: Any, **more: Any) -> Any:
        exchange = _exchange(client, options)
        if exchange is None or (body := exchange.stored()) is None:
            return send(client, cast_to, options, *args, **more)
        built, stream = client._build_request(options), more.get("stream", False)
        headers = {"content-type": "text/event-stream" if stream else "application/json"}
        response = sys.modules[type(built).__module__].Response(200, text=body, headers=headers, request=built)
        reading = {"stream": stream, "stream_cls": more.get("stream_cls")}
        return process(client, cast_to=cast_to, options=options, response=response, **reading)

    # A stream is read to its end first, so the record is whole however much of it the caller takes.
    def process_response(client: Any, *, options: Any, response: Any, **more: Any) -> Any:
        if exchange := _exchange(client, options):
            response.read()
            exchange.keep(response.text)
        return process(client, options=options, response=response, **more)

    async def process_when_awaited(client: Any, *, options: Any, response: Any, **more: Any) -> Any:
        if exchange := _exchange(client, options):
            await response.aread()
            exchange.keep(response.text)
        return await process(client, options=options, response=response, **more)

    async def request_when_awaited(*args: Any, **kwargs: Any) -> Any:
        return await request(*args, **kwargs)

    kind.request = request_when_awaited if is_async else request
    kind._process_response = process_when_awaited if is_async else process_response
