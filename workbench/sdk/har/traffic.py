"""A HAR file or an REA capture, read, sifted, scrubbed and grouped."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from workbench.model.errors import InputError, suggest
from workbench.model.text import counted
from workbench.sdk.har.endpoints import Declared, group
from workbench.sdk.har.entries import FORM, Entry, Unusable, read_entry
from workbench.sdk.har.rea import ReaCapture
from workbench.sdk.har.recording import READING_METHODS
from workbench.sdk.har.request import Request
from workbench.sdk.har.scrub import Scrubber
from workbench.sdk.har.stream import JsonStream

_SEARCH = re.compile(r"[_:]?(m?search|query|lookup)", re.IGNORECASE)
_GRAPHQL_QUERY = re.compile(r"\s*(query\b|\{)(?!.*\bmutation\b)", re.DOTALL)

Progress = Callable[[str, int, int], None]
"""Given the stage, and how much of its total is done."""


class Traffic:
    def __init__(self, source: Path, origins: Sequence[str] = (), progress: Progress = lambda *_: None) -> None:
        self.rea = ReaCapture(source) if source.is_dir() else None
        self.file = self.rea.evidence if self.rea else source
        self.scrubber = Scrubber()
        self.skipped: Counter[str] = Counter()
        self._progress, self._bytes_read = progress, 0
        self._declared: dict[int, Declared] = {}
        self._entries = self._chosen(self._read(), origins)
        self.origins = dict(Counter(entry.origin for entry in self._entries).most_common())
        self.count = len(self._entries)
        if all(entry.started is not None for entry in self._entries):
            self._entries.sort(key=lambda entry: entry.started or 0.0)
        self._scrub_tasks()
        self.scrubber.start_counting()
        self._scrub_tasks(keep=True)
        try:
            self._requests = [self._request(entry) for entry in self._entries]
        except RecursionError:
            raise InputError(f"{self.file} has a request whose body is nested too deeply.", "Remove it.") from None
        numbered = zip(self._entries, self._requests, strict=True)
        declared = {made[0]: self._declared[entry.number] for entry, made in numbered if entry.number in self._declared}
        self.endpoints = group((request for request, _ in self._requests), declared)

    def exchanges(self) -> Iterator[dict[str, Any]]:
        """As they are stored. The scrubber's counts are right after one pass."""
        tools = {request: endpoint.name for endpoint in self.endpoints for request in endpoint.requests}
        for done, (entry, (request, body)) in enumerate(zip(self._entries, self._requests, strict=True), 1):
            exchange = {"tool": tools[request], "method": request.method, "url": request.url}
            yield {
                **exchange,
                **({} if body is None else {"body": body}),
                **({} if request.method in READING_METHODS else {"effect": _has_effect(request, body, entry.status)}),
                "response": self._response(entry),
            }
            self._progress("Writing", done, self.count)

    def _scrub_tasks(self, keep: bool = False) -> None:
        """Prompts and needles must speak of the values that the tools give."""
        for task in self.rea.tasks if self.rea else ():
            prompt = task.prompt and self.scrubber.text(task.prompt, "task")
            needles = [self.scrubber.text(needle, "task") for needle in task.needles]
            if keep:
                task.prompt, task.needles = prompt, needles

    def _raw_entries(self) -> Iterator[tuple[Any, Declared | None]]:
        size = self.file.stat().st_size if self.file.is_file() else 0

        def on_bytes(count: int) -> None:
            self._bytes_read += count
            self._progress("Reading", self._bytes_read, max(size, self._bytes_read))

        if self.rea:
            yield from self.rea.entries(on_bytes)
            return
        stream = JsonStream(self.file, on_bytes)
        yield from ((raw, None) for raw, _ in stream.items("log", "entries"))
        if not stream.found:
            raise InputError(
                f"{self.file} is not a HAR file: it has no list log.entries.",
                "Export one from a browser's network panel or a proxy. For an REA capture, give its folder.",
            )

    def _read(self) -> list[Entry]:
        entries = []
        for number, (raw, declared) in enumerate(self._raw_entries(), 1):
            self.scrubber.learn_from_headers(raw)
            try:
                entry = read_entry(number, raw)
            except Unusable as reason:
                self.skipped[str(reason)] += 1
                continue
            self._sent(entry)
            self._response(entry)
            entries.append(entry)
            if declared:
                self._declared[number] = declared
        if not entries:
            unsaved = any("not saved" in reason for reason in self.skipped)
            raise InputError(
                f"{self.file} holds nothing to replay: {'; '.join(self.reasons()) or 'it has no entries'}.",
                "Export it again with content included." if unsaved else "Record a session in which an API answers.",
            )
        return entries

    def reasons(self) -> list[str]:
        return [f"{counted(count, 'request')} {reason}" for reason, count in self.skipped.most_common()]

    def _chosen(self, entries: list[Entry], wanted: Sequence[str]) -> list[Entry]:
        present = dict.fromkeys(entry.origin for entry in entries)
        chosen: set[str] = set()
        for each in wanted:
            spelling = each.lower().rstrip("/")
            matching = {origin for origin in present if spelling in _spellings(origin)}
            if not matching:
                raise InputError(f"{self.file} has nothing to replay from '{each}'.", suggest(spelling, present))
            chosen |= matching
        kept = [entry for entry in entries if not wanted or entry.origin in chosen]
        self.skipped += Counter({"to an origin that was not chosen": len(entries) - len(kept)})
        return kept

    def _request(self, entry: Entry) -> tuple[Request, Any]:
        origin = "" if entry.origin == next(iter(self.origins)) else entry.origin
        body = self._sent(entry)
        return Request.of(entry.method, origin + self.scrubber.text(entry.target, "URL"), body), body

    def _sent(self, entry: Entry) -> Any:
        return self._body(entry.sent, entry.sent_type, "request body", entry.target.partition("?")[0])

    def _response(self, entry: Entry) -> dict[str, Any]:
        response: dict[str, Any] = {"status": entry.status}
        for name, value in entry.headers:
            headers, value = response.setdefault("headers", {}), self.scrubber.text(value, "response header")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        if entry.missing:
            response["missing"] = f"The body is {entry.missing}."
        elif entry.received:
            response["body"] = self._body(entry.received, entry.received_type, "response body")
        return response

    def _body(self, data: bytes, media_type: str, place: str, about: str = "") -> Any:
        text = data.decode("utf-8", "surrogatepass")
        if media_type.startswith(FORM) and "=" in text and not text.lstrip().startswith(("{", "[")):
            form: dict[str, list[str]] = {}
            for name, value in parse_qsl(text, keep_blank_values=True):
                form.setdefault(name, []).append(value)
            return self.scrubber.data(
                {name: each if each[1:] else each[0] for name, each in form.items()}, place, owner=about
            )
        return self.scrubber.body(text, place, about) if text else None


def _spellings(origin: str) -> tuple[str, ...]:
    address = origin.partition("://")[2]
    return origin, address, re.sub(r":\d+$", "", address)


def _has_effect(request: Request, body: Any, status: int) -> bool:
    query = body.get("query") if isinstance(body, dict) else None
    only_asks = _SEARCH.fullmatch(request.path[-1]) or (isinstance(query, str) and _GRAPHQL_QUERY.match(query))
    return status < 400 and not (request.method == "POST" and status == 200 and only_asks)
