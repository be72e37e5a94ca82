"""A chat completion, put together from a stream of events or from one JSON body."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.model.lines import event_data
from workbench.model.messages import Message

_LATEST = 80
_STREAMED = ("content", "refusal", "reasoning", "reasoning_content", "arguments", "text", "summary", "thinking")
"""The fields whose text comes in pieces. Any other, such as a signature, comes whole."""
_BROKEN_OFF = ("error", "aborted", "abort", "insufficient_system_resource")


class Unusable(Exception):
    """The response is not a complete chat completion."""


class ErrorEvent(Exception):
    """The server reported an error after it had answered 200. The argument is the body."""


@dataclass(frozen=True)
class Reply:
    message: Message = field(default_factory=dict)
    """The assistant's message with every field that the server gave it."""
    finish_reason: str | None = None
    input_tokens: int | None = None
    """None where the server does not say."""
    output_tokens: int | None = None
    retries: int = 0
    waited: float = 0.0
    """Seconds spent in the provider's queue and on failed attempts, which are not the model's."""

    @property
    def text(self) -> str:
        return _text(self.message.get("content") or self.message.get("refusal"))

    @property
    def reasoning(self) -> str:
        parts = content if isinstance(content := self.message.get("content"), list) else []
        own = self.message.get("reasoning_content") or self.message.get("reasoning")
        return _text(own) + "".join(_text(part.get("thinking")) for part in parts)

    @property
    def calls(self) -> tuple[tuple[str, str], ...]:
        """Each tool's name, and its arguments as the model wrote them."""
        functions = (call["function"] for call in self.message.get("tool_calls", ()))
        return tuple((each["name"], each["arguments"]) for each in functions)

    def without(self, hide: Callable[[Any], Any]) -> Reply:
        return replace(self, message=hide(self.message))


class ReplyBuilder:
    """Other threads may read its public attributes."""

    def __init__(self) -> None:
        self._message: Message = {"role": "assistant", "content": None}
        self._calls: dict[object, dict[str, Any]] = {}
        self._ids: dict[object, object] = {}
        self._finish_reason: str | None = None
        self._usage: dict[str, Any] = {}
        self.has_begun = False
        self.queued_until = time.monotonic()
        """When the server last sent a keep-alive before the reply began."""
        self.latest = ""
        """The end of what has come so far."""

    @property
    def tokens(self) -> tuple[int | None, int | None]:
        """Input and output. Gemini counts its thinking only in the total."""
        counts = (self._usage.get(name) for name in ("prompt_tokens", "completion_tokens", "total_tokens"))
        sent, made, total = (count if type(count) is int and count >= 0 else None for count in counts)
        return sent, made if sent is None or total is None else max(made or 0, total - sent)

    def read(self, chunks: Iterable[bytes], streamed: bool) -> Reply:
        is_whole, chunks = not streamed, self._noting_queue(chunks)
        for payload in event_data(chunks) if streamed else [b"".join(chunks)]:
            if streamed and payload == b"[DONE]":
                is_whole = True
                break
            try:
                self._add(json.loads(payload), streamed)
            except (ValueError, AttributeError, TypeError, LookupError, RecursionError):
                start = payload[:120].decode("utf-8", "replace")
                raise Unusable(f"The reply is not a chat completion: {start}") from None
        if not self.has_begun or not (is_whole or self._finish_reason):
            raise Unusable("The stream ended early" if streamed else "The reply holds no choices")
        if self._finish_reason in _BROKEN_OFF:
            raise Unusable(f"The server broke off its reply ({self._finish_reason})")
        calls = {"tool_calls": list(self._calls.values())} if self._calls else {}
        return Reply(self._message | calls, self._finish_reason, *self.tokens)

    def _noting_queue(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if not self.has_begun and chunk.lstrip()[:1] in (b"", b":"):
                self.queued_until = time.monotonic()
            yield chunk

    def _add(self, event: dict[str, Any], streamed: bool) -> None:
        self._usage = dict(event.get("usage") or self._usage)
        choices = [each for each in event.get("choices") or () if not each.get("index")]
        if failed := next((each for each in (event, *choices) if each.get("error")), None):
            raise ErrorEvent({"error": failed["error"]})
        for choice in choices:
            piece = dict((choice.get("delta") or {}) if streamed else choice["message"])
            self.has_begun = True
            self._finish_reason = _text(choice.get("finish_reason")) or self._finish_reason
            news = Reply(piece)
            self.latest = (self.latest + news.reasoning + news.text)[-_LATEST:]
            for position, call in enumerate(piece.pop("tool_calls", None) or ()):
                self._add_call(dict(call), None if streamed else position)
            _merge(self._message, piece)

    def _add_call(self, piece: dict[str, Any], position: int | None) -> None:
        # Some servers give every call one index, or none, and mark the start of each by its id.
        index, function = (position, piece.pop("index", None)), dict(piece.get("function") or {})
        if function.get("name") and piece.get("id"):
            self._ids[index] = piece["id"]
        empty = {"type": "function", "function": {"name": "", "arguments": ""}}
        call: dict[str, Any] = self._calls.setdefault((index, self._ids.get(index)), empty)
        known, name, arguments = call["function"]["name"], _text(function.get("name")), function.get("arguments") or ""
        function["name"] = name if name == known else known + name
        function["arguments"] = arguments if isinstance(arguments, str) else json.dumps(arguments)
        self.latest = (self.latest + name + function["arguments"])[-_LATEST:]
        _merge(call, piece | {"function": function})


def _merge(whole: dict[str, Any], piece: dict[str, Any]) -> None:
    """Adds a piece of a stream, whatever its fields are, so that the whole is what one body would have held."""
    for name, new in piece.items():
        old = whole.get(name)
        if new is None or (old and not new):
            continue
        if isinstance(new, dict) and isinstance(old, dict):
            _merge(old, new)
        elif old and (isinstance(new, list) or isinstance(old, list)):
            parts = whole[name] = _parts(old)
            for part in _parts(new):
                if _continues(parts[-1], part):
                    _merge(parts[-1], part)
                else:
                    parts.append(part)
        else:
            whole[name] = old + new if name in _STREAMED and old else new


def _parts(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [{"type": "text", "text": value}]


def _continues(last: Any, part: Any) -> bool:
    if not (isinstance(last, dict) and isinstance(part, dict)) or last.keys().isdisjoint(_STREAMED):
        return False
    return all(part.get(name) in (None, last.get(name)) for name in ("type", "index", "id"))


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return "" + (content or "")
