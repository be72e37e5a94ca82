"""The file of exchanges, and which of them bear on which."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.model.errors import InputError, suggest
from workbench.sdk.har.request import Request, encode_segment
from workbench.sdk.har.stream import JsonStream

FORMAT = 1
READING_METHODS = ("GET", "HEAD", "OPTIONS")
_KEYS = ("tool", "method", "url", "body", "effect", "response")
_IDENTIFIER = re.compile(r"(^|_)(id|iid|uid|uuid|number|slug|key|name)$|[a-z]Id$")


@dataclass(frozen=True)
class Exchange:
    number: int
    """Its place in the recording, from 1."""
    tool: str
    request: Request
    effect: bool
    created: frozenset[str]
    """The segments under which the thing that it made may be addressed."""
    text: bytes
    """Responses stay as text, which is several times smaller and gives each caller its own copy."""

    def response(self) -> dict[str, Any]:
        response: dict[str, Any] = json.loads(self.text, strict=False)["response"]
        return response

    def creates(self, other: Exchange) -> bool:
        own, theirs = self.request.path, other.request.path
        return len(theirs) > len(own) and theirs[len(own)] in self.created and theirs[: len(own)] == own

    def contains(self, other: Exchange) -> bool:
        return other.request.path[: len(self.request.path)] == self.request.path

    def bears_on(self, other: Exchange) -> bool:
        """Whether this write is to the other's path, to one directly beneath it, or to what holds it."""
        if other.request.path in (self.request.path, self.request.path[:-1]):
            return True
        return self.creates(other) if self.request.method == "POST" else self.contains(other)

    def __str__(self) -> str:
        return f"{self.tool}: {self.request}" if self.tool else str(self.request)


class HttpRecording:
    def __init__(self, items: Iterable[tuple[Any, str]], name: str) -> None:
        self.by_request: dict[Request, list[Exchange]] = {}
        self.writes: list[Exchange] = []
        for number, (item, text) in enumerate(items, 1):
            exchange = _exchange(number, item, text, f"{name}, exchange {number}")
            self.by_request.setdefault(exchange.request, []).append(exchange)
            if exchange.effect:
                self.writes.append(exchange)


def read_recording(path: Path) -> HttpRecording:
    status = path.stat() if path.is_file() else None
    return _read(path.absolute(), status and (status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=4)
def _read(path: Path, version: object) -> HttpRecording:
    stream = JsonStream(path)
    try:
        recording = HttpRecording(stream.items("exchanges"), str(path))
    finally:
        # A newer format explains any other complaint.
        if stream.fields.get("format", FORMAT) != FORMAT:
            message = f"{path} has format {stream.fields['format']!r}, and this version reads format {FORMAT}."
            raise InputError(message, "Upgrade env-workbench.")
    if not stream.found or "format" not in stream.fields:
        raise InputError(f"{path} lacks `format` or the list `exchanges`.", "`workbench capture` writes such a file.")
    return recording


def _exchange(number: int, item: Any, text: str, where: str) -> Exchange:
    item = item if isinstance(item, dict) else {}
    for key in item:
        if key not in _KEYS:
            raise InputError(f"{where} has the unknown key '{key}'.", suggest(key, _KEYS))
    method, url, response = item.get("method"), item.get("url"), item.get("response")
    if not isinstance(method, str) or not isinstance(url, str) or not re.match(r"/|https?://", url):
        raise InputError(f"{where} lacks a `method` or a `url`.", "A url starts with /, http:// or https://.")
    if not isinstance(response, dict) or type(response.get("status")) is not int:
        raise InputError(f"{where} lacks a `response` with a `status`.", 'Write "response": {"status": 200}.')
    try:
        request = Request.of(method, url, item.get("body"))
    except ValueError as error:
        raise InputError(f"{where} has a bad `url`: {error}.", "Correct it.") from None
    effect = item.get("effect", request.method not in READING_METHODS and response["status"] < 400)
    if not isinstance(effect, bool):
        raise InputError(f"{where}: `effect` is {effect!r}.", "Write true or false.")
    created = frozenset(_identifiers(response) if effect and request.method == "POST" else ())
    return Exchange(number, str(item.get("tool", "")), request, effect, created, text.encode("utf-8", "surrogatepass"))


def _identifiers(response: dict[str, Any]) -> Iterable[str]:
    body, headers = response.get("body"), response.get("headers")
    if isinstance(headers, dict) and "location" in headers:
        yield str(headers["location"]).rstrip("/").rpartition("/")[2]
    if isinstance(body, dict):
        wrapped = next(iter(body.values())) if len(body) == 1 else body.get("data")
        for key, value in (wrapped if isinstance(wrapped, dict) else body).items():
            if type(value) in (int, str) and _IDENTIFIER.search(key):
                yield encode_segment(str(value))
