"""HAR entries: which can be replayed, and what is kept of them."""

from __future__ import annotations

import base64
import contextlib
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from workbench.model.errors import InputError
from workbench.model.times import parse_time
from workbench.sdk.har.recording import READING_METHODS
from workbench.sdk.har.request import encode_query

FORM = "application/x-www-form-urlencoded"
_ASSET_TYPE = re.compile(r"^(image|font|audio|video)/|css|javascript|ecmascript|font|wasm|manifest\+json")
_ASSET_PATH = re.compile(r"\.(css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|[ot]tf|eot|wasm|mp[34]|webm)$", re.I)
_USEFUL_HEADER = re.compile(r"link|location|retry-after|content-range|x-(total.*|.*page.*|.*cursor|has-?more)")
_DEFAULT_PORTS = {"http": 80, "https": 443}

Pairs = list[tuple[str, str]]


class Unusable(Exception):
    """The entry cannot be replayed. The message is the reason, worded to follow a count."""


@dataclass
class Entry:
    """Not yet scrubbed. Bodies are UTF-8, which takes up to four times less memory than text."""

    number: int
    started: float | None
    method: str
    origin: str
    target: str
    sent: bytes
    sent_type: str
    status: int
    headers: Pairs
    received: bytes
    received_type: str
    missing: str
    """Why the response's body is not known."""


def part(holder: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        holder = holder.get(key) if isinstance(holder, dict) else None
    return holder if isinstance(holder, dict) else {}


def rows(holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
    listed = holder.get(key)
    return [row for row in listed if isinstance(row, dict)] if isinstance(listed, list) else []


def pairs(holder: dict[str, Any], key: str) -> Pairs:
    return [(str(row.get("name") or ""), str(row.get("value") or "")) for row in rows(holder, key)]


def read_entry(number: int, raw: Any) -> Entry:
    request, response = part(raw, "request"), part(raw, "response")
    method, url = str(request.get("method") or "").strip().upper(), request.get("url")
    status = str(response.get("status")).removesuffix(".0")
    if not isinstance(url, str) or not re.fullmatch(r"[A-Z-]+", method):
        raise Unusable("without a valid method or URL")
    origin, path, query = _split(url)
    if not re.fullmatch(r"[1-9][0-9][0-9]", status):
        raise Unusable("without a response")
    headers = [(name.lower(), value) for name, value in pairs(response, "headers")]
    content, posted = part(response, "content"), part(request, "postData")
    received_type = str(content.get("mimeType") or dict(headers).get("content-type", "")).lower()
    reads = method in READING_METHODS
    if int(status) < 200:
        raise Unusable("opening a WebSocket or another protocol")
    if method in ("OPTIONS", "CONNECT") or "ocsp" in received_type:
        raise Unusable("of browser housekeeping (preflight, tunnel or certificate check)")
    is_data = "json" in received_type and not path.endswith(".map")
    if reads and (_ASSET_TYPE.search(received_type) or (_ASSET_PATH.search(path) and not is_data)):
        raise Unusable("for a static asset")
    received, missing = _text(content, received_type)
    has_no_body = method == "HEAD" or status in ("204", "205") or (status[0] == "3" and status != "304")
    if not received and not missing and not has_no_body:
        size = content.get("size")
        said_empty = dict(headers).get("content-length") == "0" or (size == 0 and ("text" in content or not reads))
        missing = "" if said_empty and status != "304" else "not saved in the recording"
    if missing and reads and int(status) < 400:
        raise Unusable(f"whose response body is {missing}")
    sent_type = str(posted.get("mimeType") or "").lower()
    sent, unreadable = _text(posted, sent_type)
    if (params := pairs(posted, "params")) and (not sent or "multipart" in sent_type):
        sent, sent_type, unreadable = encode_query(params).encode(), FORM, ""
    size = request.get("bodySize")
    if unreadable or (not sent and not reads and isinstance(size, int) and size > 0):
        raise Unusable(f"whose request body is {unreadable or 'not saved in the recording'}")
    query = query or encode_query(pairs(request, "queryString"))
    kept = [(name, value) for name, value in headers if _USEFUL_HEADER.fullmatch(name)]
    if response.get("redirectURL") and "location" not in dict(kept):
        kept.append(("location", str(response["redirectURL"])))
    started = None
    with contextlib.suppress(InputError):
        started = parse_time(str(raw.get("startedDateTime"))).timestamp()
    target = f"{path or '/'}?{query}"
    return Entry(
        number, started, method, origin, target, sent, sent_type, int(status), kept, received, received_type, missing
    )


def _split(url: str) -> tuple[str, str, str]:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        raise Unusable("with a malformed URL") from None
    if parts.scheme not in _DEFAULT_PORTS:
        raise Unusable("not over HTTP")
    if not re.fullmatch(r"[\w.:-]+", host):
        raise Unusable("with a malformed URL")
    suffix = "" if port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{port}"
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{suffix}", parts.path, parts.query


def _text(content: dict[str, Any], media_type: str) -> tuple[bytes, str]:
    """A body, or why there is none. Binary data cannot be scrubbed, so it is never kept."""
    text = content.get("text")
    if not isinstance(text, str):
        return b"", ""
    if content.get("encoding") == "base64":
        charset = re.search(r"charset=\"?([\w-]+)", media_type)
        try:
            text = base64.b64decode(text).decode(charset.group(1) if charset else "utf-8")
        except (ValueError, LookupError):
            return b"", "binary"
    return (b"", "binary") if "\0" in text else (text.removeprefix("\ufeff").encode("utf-8", "surrogatepass"), "")
