"""The one detector of secrets: the values of secret variables, and whatever has the shape of a key."""

from __future__ import annotations

import base64
import copy
import functools
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from workbench.model import pointer
from workbench.model.errors import InputError
from workbench.model.secret_shapes import Found, find_named, find_shapes, is_credential_name
from workbench.model.secret_variables import SHORTEST_SECRET, is_ordinary, listed_variables, secrets_of
from workbench.model.target import Launch
from workbench.model.values import Json, map_text, tag_bytes

MARK = re.compile(r"<redacted ([^<>\"\\]{1,200})>")
"""What stands in a secret's place. It holds the secret's label."""

_VARIABLE_REFERENCE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
_SENSITIVE_HEADER = re.compile(r"auth|cookie|key|token|secret|password", re.IGNORECASE)
_CREDENTIAL_IN_URL = re.compile(r"://[^/@]*:[^/@]+@|[?&][\w-]*(key|token|secret|password)=[^&]", re.IGNORECASE)


def _is_named(name: str, value: str) -> bool:
    return is_credential_name(name) and len(value) >= SHORTEST_SECRET and (value.isdecimal() or not is_ordinary(value))


def refuse_credentials(args: dict[str, Any], folders: Iterable[str | Path] = ()) -> None:
    """Constructor arguments are stored with each session, so a credential must be given by its variable's name."""
    if not args:
        return
    secrets = Secrets(folders)

    def check(name: str, value: Any) -> None:
        if isinstance(value, (dict, list)):
            for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
                check(key, item)
        elif isinstance(value, str) and (
            (_is_named(name, value) and not _VARIABLE_REFERENCE.search(value)) or secrets.find(value)
        ):
            raise InputError(
                f"The argument '{name}' looks like a credential, and arguments are stored.",
                f"Put it in an environment variable and pass its name: --arg '{name}=${{VARIABLE}}'",
            )

    check("", args)


def refuse_literal_headers(headers: dict[str, str]) -> None:
    for name, value in headers.items():
        if (_SENSITIVE_HEADER.search(name) and not _VARIABLE_REFERENCE.search(value)) or Secrets().find(value):
            raise InputError(
                f"The header '{name}' may hold a credential, and headers are stored.",
                f"Put it in an environment variable and pass its name: --header '{name}: Bearer ${{VARIABLE}}'",
            )


def refuse_credentials_in(target: str) -> None:
    """A URL or a command is stored as it is."""
    literal = _VARIABLE_REFERENCE.sub("", target)
    if any(map(_CREDENTIAL_IN_URL.search, literal.split())) or Secrets(named=True).find(target):
        raise InputError(
            "The target seems to hold a credential, and targets are stored.",
            "Put it in an environment variable, and write ${VARIABLE} in its place (in single quotes).",
        )


class Secrets:
    """Knows the secret variables of this process, and those of the `.env` files in and above `folders`.

    With `named`, a value also counts for following a name such as `api_key`. That suits text from elsewhere, but not
    an environment's own made-up data.
    """

    def __init__(self, folders: Iterable[str | Path] = (), named: bool = False) -> None:
        self._named, self._knows_shapes = named, True
        # Both are replaced rather than changed, since copies and other threads share them.
        self.values: dict[str, str] = {}
        """By label, which is the name of a variable."""
        self._labels: dict[str, str] = {}
        """By each spelling of a value."""
        for name, value in sorted(os.environ.items()):
            self.learn(secrets_of(name, value))
        self.read_files(folders)

    def read_files(self, folders: Iterable[str | Path]) -> None:
        for name, value in listed_variables(folders):
            self.learn(secrets_of(name, value, is_listed=True))

    def learn(self, secrets: dict[str, str]) -> None:
        for label, value in secrets.items():
            if self.values.get(label, value) != value:  # Two values must not read as one.
                label = f"{label} {digest(value)}"
            if label not in self.values:
                self.values = self.values | {label: value}
                self._labels = dict.fromkeys(_spellings(value), label) | self._labels
                quoted = quote(value.encode("utf-8", "replace"), "")
                if quoted != value and not label.endswith(".url"):  # A replay must put back the same spelling.
                    self.learn({f"{label}.url": quoted})

    def forget(self, values: Iterable[str]) -> None:
        """Stop finding these values."""
        spellings = {spelling for value in values for spelling in _spellings(value)}
        self._labels = {spelling: label for spelling, label in self._labels.items() if spelling not in spellings}

    def relabel(self, value: str, label: str) -> None:
        """Write the value with this label, whichever variable holds it."""
        self._labels = self._labels | dict.fromkeys(_spellings(value), label)

    def without_shapes(self) -> Secrets:
        """One that finds only the values that are known so far."""
        other = copy.copy(self)
        other._named = other._knows_shapes = False
        return other

    def remember(self, name: str) -> str:
        """The value of a variable that the user named, which is a secret from now on."""
        if name not in os.environ:
            raise InputError(f"The environment variable {name} is not set.", f"Set it first: export {name}=…")
        self.learn(secrets_of(name, os.environ[name], is_named=True))
        return os.environ[name]

    def expand(self, value: Any) -> Any:
        """The value with each `${NAME}` replaced by that variable. Only for what the user wrote."""
        return map_text(value, lambda text: _VARIABLE_REFERENCE.sub(lambda match: self.remember(match[1]), text))

    def expand_launch(self, launch: Launch) -> Launch:
        location = self.expand(launch.location) if launch.form in ("url", "command") else launch.location
        return replace(
            launch, location=location, headers=self.expand(launch.headers), settings=self.expand(launch.settings)
        )

    def find(self, text: str) -> list[Found]:
        """The secrets in the text, in order. None overlaps another."""
        found: list[Found] = []
        for spelling in filter(text.__contains__, labels := self._labels):
            found += (Found(*match.span(), labels[spelling]) for match in re.finditer(re.escape(spelling), text))
        if "…" in text:
            found += self._find_clipped(text)
        if self._knows_shapes:
            found += self._find_shapes(text)
        if len(found) < 2:
            return found
        apart: list[Found] = []
        for each in sorted(found, key=lambda each: (each.start, -each.end)):
            if not apart or each.start >= apart[-1].end:
                apart.append(each)
            elif each.end > apart[-1].end:
                apart[-1] = Found(apart[-1].start, each.end, "key")
        return apart

    def _find_clipped(self, text: str) -> Iterator[Found]:
        """The starts of values that were shortened for display."""
        for spelling, label in self._labels.items():
            for match in re.finditer(re.escape(spelling[:SHORTEST_SECRET]), text):
                end = text.find("…", match.end(), match.start() + len(spelling))
                if end >= 0 and spelling.startswith(text[match.start() : end]):
                    yield Found(match.start(), end, label)

    def _find_shapes(self, text: str) -> list[Found]:
        return [*find_shapes(text), *find_named(text)] if self._named else find_shapes(text)

    def scan(self, data: bytes) -> list[tuple[int, str]]:
        """The line and the kind of each secret in a file's contents."""
        is_wide = data.startswith((b"\xff\xfe", b"\xfe\xff"))
        text = data.decode("utf-16", "replace") if is_wide else data.decode("latin-1")
        lines, line, position = [], 1, 0
        for start, _, kind in self.find(text):
            line, position = line + text.count("\n", position, start), start
            lines.append((line, kind))
        return lines

    def may_be_in(self, written: str) -> bool:
        """Whether `redact_json` may change the value that this JSON text holds. Far quicker than trying."""
        if "$bytes" in written or "~1" in written:
            return True
        if "\\" in written:
            try:
                written = written.encode("ascii").decode("unicode_escape")
            except UnicodeError:
                return True
        if "…" in written and any(self._find_clipped(written)):
            return True
        return any(map(written.__contains__, self._labels)) or bool(find_shapes(written))

    def redact(self, text: str, taken: dict[str, str] | None = None) -> str:
        """With `<redacted NAME>` for a variable's value, and the kind and a short digest for any other secret.

        `taken` is given each secret by its label.
        """
        pieces, position = [], 0
        for start, end, kind in self.find(text):
            secret = text[start:end]
            label = self._labels.get(secret) or f"{kind} {digest(secret)}"
            if taken is not None:
                taken[label] = secret
            pieces += [text[position:start], f"<redacted {label}>"]
            position = end
        return "".join([*pieces, text[position:]]) if pieces else text

    def redact_bytes(self, data: bytes, taken: dict[str, str] | None = None) -> bytes:
        return self.redact(data.decode("latin-1"), taken).encode("latin-1", "replace")

    def redact_json(self, value: Json, taken: dict[str, str] | None = None, name: str = "") -> Json:
        """Redacts a tagged value's texts, keys and bytes."""
        if isinstance(value, str):
            if len(value) < SHORTEST_SECRET:
                return value
            clean = self.redact(value, taken)
            if not (self._named and _is_named(name, value)) or MARK.search(clean):
                return clean
            label = f"key {digest(value)}"
            if taken is not None:
                taken[label] = value
            return f"<redacted {label}>"
        if isinstance(value, (list, tuple)):
            return [self.redact_json(item, taken, name) for item in value]
        if not isinstance(value, dict):
            return value
        if (data := bytes_in(value)) is not None:
            return value if (kept := self.redact_bytes(data, taken)) == data else tag_bytes(kept)
        parts = {self.redact_json(key, taken): self.redact_json(item, taken, key) for key, item in value.items()}
        if value.keys() == {"op", "path", "before", "after"} and str(value["path"]).startswith("/"):
            # A change must still lead to the keys that it names.
            keys = self.redact_json(pointer.split(value["path"]), taken)
            parts["path"] = functools.reduce(pointer.child, keys, "")
        return parts


def is_same_secret(written: Json, recorded: Json) -> bool:
    """Whether a redacted value is the one that a file spells out, or holds a shorter digest of."""
    if isinstance(written, dict) and isinstance(start := written.get("$redacted"), str):
        if isinstance(recorded, dict):
            return str(recorded.get("$redacted")).startswith(start)
        mark = MARK.fullmatch(recorded) if isinstance(recorded, str) else None
        return mark is not None and (" " not in mark[1] or mark[1][-8:].startswith(start))
    is_redacted = isinstance(written, str) and isinstance(recorded, str) and MARK.search(recorded)
    return bool(is_redacted and Secrets().redact(written) == recorded)


def bytes_in(value: dict[str, Json]) -> bytes | None:
    try:
        return base64.b64decode(value["$bytes"], validate=True) if len(value) == 1 and "$bytes" in value else None
    except (TypeError, ValueError):
        return None  # Someone's own key that only looks like the tag.


@functools.lru_cache(maxsize=1024)
def _spellings(value: str) -> tuple[str, ...]:
    """As it is, in bytes, in JSON and in a repr."""
    data, written = value.encode("utf-8", "replace"), json.dumps(value)[1:-1]
    halves = written.encode("ascii").decode("unicode_escape")  # As `may_be_in` reads characters beyond 16 bits.
    return value, data.decode("latin-1"), written, halves, repr(value)[1:-1]


def digest(secret: str) -> str:
    """Enough to tell two secrets apart."""
    return hashlib.sha256(secret.encode("utf-8", "replace")).hexdigest()[:8]
