"""A request in the one spelling under which equal calls are equal."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, quote, unquote_to_bytes, urlencode, urlsplit

from workbench.model.text import clip


@dataclass(frozen=True)
class Request:
    method: str
    path: tuple[str, ...]
    """The origin, which is "" for the main one, and then the segments, percent-encoded."""
    query: tuple[tuple[str, str], ...]
    body: str
    """As JSON with sorted keys, or "" for none."""

    @classmethod
    def of(cls, method: str, url: str, body: Any = None) -> Request:
        origin, slash, rest = url.partition("://") if not url.startswith("/") else ("", "", url)
        host = urlsplit(f"//{rest}").netloc if slash else ""
        path, _, query = rest[len(host) :].partition("#")[0].partition("?")
        segments = (encode_segment(unquote_to_bytes(_bytes(each))) for each in path[1:].split("/"))
        pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
        return cls(
            method.upper(),
            (origin + slash + host, *segments),
            tuple(sorted((pair for pair in pairs if any(pair)), key=lambda pair: pair[0])),
            "" if body is None else json.dumps(_with_whole_numbers(body), sort_keys=True, ensure_ascii=False),
        )

    @property
    def url(self) -> str:
        return "/".join(self.path) + (f"?{encode_query(self.query)}" if self.query else "")

    def __str__(self) -> str:
        return f"{self.method} {self.url} {clip(self.body, 300)}".rstrip()


def _bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def encode_segment(value: str | bytes) -> str:
    return quote(_bytes(value) if isinstance(value, str) else value, safe="@:,;=+$!*'()")


def encode_query(pairs: Any) -> str:
    try:
        return urlencode(pairs, safe=":,/[]", errors="surrogateescape")
    except UnicodeEncodeError:
        return urlencode(pairs, safe=":,/[]", errors="surrogatepass")


def _with_whole_numbers(value: Any) -> Any:
    """1.0 is 1 in JSON."""
    if isinstance(value, dict):
        return {str(key): _with_whole_numbers(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_with_whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
