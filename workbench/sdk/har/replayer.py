"""`Replay`: answers one episode's calls from a recording."""

from __future__ import annotations

import difflib
import heapq
import itertools
import json
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from workbench.model.text import counted
from workbench.sdk.environment import Refusal
from workbench.sdk.har.recording import Exchange, HttpRecording, read_recording
from workbench.sdk.har.request import Request, encode_query, encode_segment

_PLACEHOLDER = re.compile(r"\{\w*\}")
_MOST_OFFERED = 3
_MOST_COMPARED = 50


class Replay:
    """Answers HTTP calls from a file of exchanges, and contacts nothing. Make one in each `reset`."""

    def __init__(self, exchanges: str | os.PathLike[str] | HttpRecording) -> None:
        recording = exchanges if isinstance(exchanges, HttpRecording) else read_recording(Path(exchanges))
        # Behind a function, so that the whole recording is not captured as state at every step.
        self._recording: Callable[[], HttpRecording] = lambda: recording
        self._served: list[int] = []
        self.writes: list[dict[str, Any]] = []
        """The calls that took effect, in order, each with `method`, `url` and `body`."""

    def call(
        self,
        method: str,
        path: str,
        *values: object,
        query: Mapping[str, Any] | None = None,
        fields: Mapping[str, Any] | None = None,
        body: Any = None,
    ) -> dict[str, Any]:
        """The recorded response, or a Refusal. `values` fill the path's `{placeholders}` in order.

        The request's body is `body` as it is, or `fields`. In `query` and `fields`, None means left out.
        """
        if fields is not None:
            body = {name: value for name, value in fields.items() if value is not None}
        request = Request.of(method, _url(path, values, query or {}), body)
        recorded = self._recording().by_request.get(request)
        if recorded is None:
            raise Refusal(f"Not recorded: {request}. The nearest recorded calls:\n{self._nearest(request)}")
        served = set(self._served)
        is_write = any(each.effect for each in recorded)
        exchange = _next_write(recorded, served) if is_write else self._current_read(recorded, served)
        related = [each for each in self._recording().writes if each is not exchange and each.bears_on(exchange)]
        _refuse_if_deleted(exchange, related, served)
        if is_write or exchange is recorded[0]:
            _refuse_if_early(exchange, related, served, is_write)
        response = exchange.response()
        if not is_write and (note := _caveat(exchange, related, served)):
            response["note"] = note
        if exchange.number not in served:
            self._served.append(exchange.number)
        if exchange.effect:
            self.writes.append(
                {"method": request.method, "url": request.url, "body": json.loads(request.body or "null")}
            )
        return response

    def _current_read(self, recorded: list[Exchange], served: set[int]) -> Exchange:
        """The latest answer that the writes so far lead to. Answers with no write between them come in turn."""
        writes = self._recording().writes
        current = group = [recorded[0]]
        position = 0
        for earlier, later in itertools.pairwise(recorded):
            between = []
            while position < len(writes) and writes[position].number < later.number:
                if writes[position].number > earlier.number:
                    between.append(writes[position])
                position += 1
            if not between:
                group.append(later)
                continue
            group = [later]
            causes = [write for write in between if write.bears_on(later)][-1:] or between
            if any(write.number in served for write in causes):
                current = group
        return next((each for each in current if each.number not in served), current[-1])

    def _nearest(self, request: Request) -> str:
        def shared(other: Request) -> tuple[int, int]:
            segments = sum(a == b for a, b in zip(request.path, other.path, strict=False))
            shape = (other.method == request.method) + (len(other.path) == len(request.path))
            return segments + 2 * shape, len(set(request.query) & set(other.query))

        def likeness(other: Request) -> tuple[tuple[int, int], float]:
            return shared(other), difflib.SequenceMatcher(None, str(request)[:500], str(other)[:500]).ratio()

        recorded = self._recording().by_request
        nearest = heapq.nlargest(_MOST_OFFERED, heapq.nlargest(_MOST_COMPARED, recorded, key=shared), key=likeness)
        return "\n".join(str(recorded[each][0]) for each in nearest) or "none"


def _url(path: str, values: tuple[object, ...], query: Mapping[str, Any]) -> str:
    if len(_PLACEHOLDER.findall(path)) != len(values):
        raise TypeError(f"{path} was given {counted(len(values), 'value')}. Give one for each placeholder.")
    remaining = iter(values)
    url = _PLACEHOLDER.sub(lambda _: encode_segment(_spelled(next(remaining))), path)
    pairs = [
        (name, _spelled(each))
        for name, value in query.items()
        for each in (value if isinstance(value, (list, tuple)) else [value])
        if each is not None
    ]
    return f"{url}{'&' if '?' in url else '?'}{encode_query(pairs)}"


def _spelled(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _next_write(recorded: list[Exchange], served: set[int]) -> Exchange:
    exchange = next((each for each in recorded if each.number not in served), recorded[-1])
    if exchange.effect and exchange.number in served:
        times = counted(len(recorded), "time")
        raise Refusal(f"Not recorded again: {exchange.request} was recorded {times}, and has been made as often.")
    return exchange


def _refuse_if_deleted(exchange: Exchange, related: list[Exchange], served: set[int]) -> None:
    for write in related:
        deleted = write.request.method == "DELETE" and write.contains(exchange) and write.number in served
        if deleted and write.number > exchange.number and not _is_part_deletion(write):
            raise Refusal(f"Not recorded at this point: {exchange.request} was recorded only before {write}")


def _refuse_if_early(exchange: Exchange, related: list[Exchange], served: set[int], is_write: bool) -> None:
    """The recorded answer would show a thing that is not there yet."""
    earlier = [write for write in related if write.number < exchange.number]
    needed = [write for write in earlier if write.creates(exchange)]
    if not is_write:
        needed += [write for write in earlier if write.request.path == exchange.request.path]
    if needed and not any(write.number in served for write in needed):
        raise Refusal(f"Not recorded at this point: {exchange.request} was recorded only after {needed[0]}")


def _is_part_deletion(write: Exchange) -> bool:
    return bool(write.request.query or write.request.body)


def _caveat(exchange: Exchange, related: list[Exchange], served: set[int]) -> str:
    unseen = sum(write.number > exchange.number and write.number in served for write in related)
    unmade = sum(write.number < exchange.number and write.number not in served for write in related)
    parts = [f"before {counted(unseen, 'related write')} that you made"] * bool(unseen)
    parts += [f"after {counted(unmade, 'related write')} that you did not make"] * bool(unmade)
    return f"This answer was recorded {' and '.join(parts)}." if parts else ""
