"""Scrubbing recorded traffic: a credential becomes a numbered placeholder, and personal data a stand-in."""

from __future__ import annotations

import base64
import contextlib
import functools
import html
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from workbench.model.secret_variables import RANDOM_VALUE, secret_form_in_field
from workbench.model.secrets import Secrets
from workbench.sdk.har.entries import pairs, part
from workbench.sdk.har.personal import kind_by_label, labelled
from workbench.sdk.har.stand_ins import StandIns

PLACEHOLDER = re.compile(r"REDACTED-\d+")
_ADDRESS_NAME = re.compile(r"^(origin|ip)$|(client|remote|user|real|login|connecting)(ip|addr)|ipaddr|forwardedfor")
_ADDRESS = re.compile(r"(\d{1,3}(\.\d{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:]*:[0-9a-fA-F]+)(, ?[\w.:]+)*")
# Whoever has such a link can use it, so the random parts of its path are credentials.
_LINK_WORDS = r"reset|recover|passw|verif|confirm|activat|invit|magic|unsubscribe|hook|token(?!i[sz])"
_LINK = re.compile(rf"(?i)(?:{_LINK_WORDS})[\w.-]{{0,40}}(?:[/?]|%[23]F)[\w.~=@:%/?&;-]{{1,4000}}")
_LINK_NAME = re.compile(rf"(?i){_LINK_WORDS}")
_LINK_PART = re.compile(r"([/=]|%2[Ff]|%3[Dd])([\w.~-]*[\w-]=*)(?![\w.~-]*(?:[\w@]|:\w|%40|%3[Aa]))")
_TOKEN = re.compile(r"\d[A-Za-z]|[A-Za-z]\d|[A-Z][a-z][A-Z]|\d{12}|[A-Za-z]{20}")
# Such an id is of use only to someone who is signed in.
_HOOK_BY_ID = re.compile(r"(?i)hooks/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(/[a-z_-]+)*")
_GENERIC_KEY = re.compile(
    r"(?i)(number|num|no|value|codes?|digits|national|international|home|work|primary|raw|formatted)"
)
_IN_URL = re.compile(r"([?&;#]([\w.%\[\]-]{1,60})=)([^&;#\s\"'<>\\]+)")
_IN_TEXT = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"""((?<![\w-])([\w-]{1,60})\\?["']?\s?[:=]\s?\\?["'])([^"'\\\n]+)""",
        r"""(\bname=["']([\w.\[\]-]{1,60})["'][^<>]{0,200}?\b(?:value|content)=["'])([^"']+)""",
        r"""(\bvalue=["'](?=[^<>]{0,2000}?\bname=["']([\w.\[\]-]{1,60})["']))([^"']+)""",
        r"""(\bname="([\w.\[\]-]{1,60})"\r?\n\r?\n)([^\r\n]+)""",
        r"(<(?:\w+:)?([\w-]{1,60})>)([^<>]+)(?=</)",
        r"(?m)(^([\w.-]{1,60})(?:=|: ))([^\s&]+)(?=&|\r?$)",
    )
]
_ESCAPE = re.compile(rb"%[0-9A-Fa-f]{2}|\\u[0-9a-fA-F]{4}|\\[nrt]")
_WORDS_ONLY = bytes(code if bytes([code]).isalnum() else ord(" ") for code in range(256))
_SHORTEST_SOUGHT = 8
_MOST_SOUGHT_ONE_BY_ONE = 100
_MOST_REMEMBERED = 50_000


@dataclass
class Secret:
    placeholder: str
    found_as: str
    places: Counter[str] = field(default_factory=Counter)


@functools.lru_cache(maxsize=1 << 14)
def _test_for(name: str) -> re.Pattern[str] | None:
    """What a value under that name must look like to be scrubbed."""
    is_address = _ADDRESS_NAME.search(re.sub(r"[^a-z0-9]", "", name.lower()))
    return secret_form_in_field(name) or (_ADDRESS if is_address else None)


def _is_secret(name: str, value: str) -> bool:
    test = _test_for(name)
    return test is not None and test.fullmatch(value) is not None and not PLACEHOLDER.fullmatch(value)


def _is_personal(name: str, value: str) -> bool:
    """Short codes keep their form, though their names are those of credentials."""
    return kind_by_label(name, value, is_field=True) is not None and not re.search("(?i)password|secret", name)


def _cookie(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    return (name, value) if value.strip("=") or len(name) < 16 else ("without a name", text)


def _plain_name(name: str) -> str:
    """For the report. The name of a cookie or a field may itself hold an address or a number."""
    return re.sub(r"[^\s_:=]*(@|%40)\S*|[A-Za-z0-9]*\d[\d -]{3,}[A-Za-z0-9]*", "…", name[:80])


def _words(text: str) -> list[bytes]:
    """Runs of letters and digits, and the empty word, which is all that some secrets have."""
    data = text.encode("utf-8", "surrogatepass")
    if b"%" in data or b"\\" in data:
        data = _ESCAPE.sub(b" ", data)
    return [b"", *data.translate(_WORDS_ONLY).split()]


class Scrubber:
    """Show it everything once, so that it knows a secret even where nothing marks it. Then `start_counting`."""

    def __init__(self) -> None:
        self.secrets: dict[str, Secret] = {}
        self.dropped: Counter[str] = Counter()
        """Headers and cookies that held credentials. None is ever stored."""
        self._sought: dict[str, Secret] = {}
        self._by_word: dict[bytes, list[str]] = {}
        self.personal = StandIns()
        self._detector = Secrets()
        self._ordinary: set[tuple[str, str]] = set()
        """Names and values in which nothing was found. Most come again and again."""
        self._learning = True

    def start_counting(self) -> None:
        self._learning = self.personal.learning = False
        self._ordinary.clear()
        for secret in self.secrets.values():
            secret.places.clear()
        for spelling in self._sought:
            self._by_word.setdefault(max(_words(spelling), key=len), []).append(spelling)

    def learn_from_headers(self, raw: Any) -> None:
        for side in ("request", "response"):
            cookies = dict(pairs(part(raw, side), "cookies"))
            for name, value in pairs(part(raw, side), "headers"):
                if name.lower() in ("cookie", "set-cookie"):
                    listed = re.split(r"[;\n]", re.sub(";.*", "", value) if side == "response" else value)
                    cookies.update(_cookie(each.strip()) for each in listed if each.strip())
                elif _is_secret(name, value):
                    self.dropped[f"header {name.lower()}"] += 1
                    if not _is_personal(name, value):
                        self._learn_header(name.lower(), value)
                if labelled(name):
                    self.personal.field(name, value, "")
            for name, value in cookies.items():
                name = _plain_name(name)
                self.dropped[f"cookie {name}"] += 1
                # A cookie may hold a user's name or a setting, which the responses need to keep.
                if _is_secret(name, value) or RANDOM_VALUE.fullmatch(value.strip('"')):
                    self._note(unquote(value.strip('"')), f"cookie {name}", value.strip('"'))
        with contextlib.suppress(ValueError):
            self.text(str(part(raw, "request").get("url")), "")

    def _learn_header(self, name: str, value: str) -> None:
        scheme, _, rest = value.partition(" ")
        self._note(rest if rest and scheme.isalpha() else value, f"header {name}")
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                user, _, password = base64.b64decode(rest).decode().partition(":")
                self._note(password or user, f"header {name}")

    def _note(self, value: str, found_as: str, *spellings: str) -> Secret:
        if value not in self.secrets:
            secret = self.secrets[value] = Secret(f"REDACTED-{len(self.secrets) + 1}", _plain_name(found_as))
            if len(value) >= _SHORTEST_SOUGHT and value.lower() not in ("redacted", "password", "undefined"):
                escaped, data = json.dumps(value)[1:-1], value.encode("utf-8", "surrogatepass")
                forms = (escaped, escaped.replace("/", "\\/"), html.escape(value), quote(data, ""), quote_plus(data))
                self._sought.update(dict.fromkeys((value, *forms, *spellings), secret))
        return self.secrets[value]

    def _replace(self, value: str, found_as: str, place: str) -> str:
        secret = self._note(value, found_as)
        secret.places[place] += 1
        return secret.placeholder

    def _known_in(self, text: str) -> list[str]:
        if self._learning:
            return []
        candidates: Any = self._sought
        if len(candidates) > _MOST_SOUGHT_ONE_BY_ONE:
            words = self._by_word.keys() & _words(text)
            candidates = sorted(spelling for word in words for spelling in self._by_word[word])
        return sorted((spelling for spelling in candidates if spelling in text), key=len, reverse=True)

    def text(self, text: str, place: str, is_document: bool = False, name: str = "") -> str:
        """A document, such as a page or XML, is also searched for named values. `name` is that of its field."""

        def named(match: re.Match[str]) -> str:
            lead, name, value = match.groups()
            value = unquote_plus(value) if match.re is _IN_URL else value
            is_secret = _is_secret(name, value) and not _is_personal(name, value)
            return lead + self._replace(value, f"field {name}", place) if is_secret else match.group()

        def link(address: str) -> str:
            shortest = 6 if address.startswith("hooks.") else 12

            def token(match: re.Match[str]) -> str:
                is_token = len(match[2]) >= shortest and _TOKEN.search(match[2]) and not PLACEHOLDER.search(match[2])
                return match[1] + self._replace(match[2], "a token in a link", place) if is_token else match[0]

            return address if _HOOK_BY_ID.fullmatch(address) else _LINK_PART.sub(token, address)

        for spelling in self._known_in(text):
            secret = self._sought[spelling]
            secret.places[place] += text.count(spelling)
            text = text.replace(spelling, secret.placeholder)
        for start, end, kind in reversed(self._detector.find(text)):
            if not PLACEHOLDER.fullmatch(text[start:end]):
                text = text[:start] + self._replace(text[start:end], f"a secret ({kind})", place) + text[end:]
        for pattern in (_IN_URL, *_IN_TEXT) if is_document else (_IN_URL,):
            text = pattern.sub(named, text)
        if "/" in text or "%" in text:
            text = _LINK.sub(lambda match: link(match[0]), text)
            if _LINK_NAME.search(name) and (address := re.match(r"https?://[^/\s]+", text)):
                text = address[0] + link(text[address.end() :])
        return self.personal.text(text, place, name)

    def body(self, text: str, place: str, about: str = "") -> Any:
        """JSON as data, and anything else as text. `about` gives a bare `code` its meaning, as /verify does."""
        try:
            return self.data(json.loads(text, parse_constant=int), place, owner=about)
        except (ValueError, RecursionError):
            return self.text(text, place, is_document=True)

    def data(self, value: Any, place: str, name: str = "", owner: str = "") -> Any:
        """`name` is the value's key, and `owner` the key of what holds it."""
        if isinstance(value, dict):
            label = value.get("name", value.get("key", value.get("type")))
            # {"name": "API_TOKEN", "value": …} and {"token": {"value": …}} name their value from outside.
            outer = label if isinstance(label, str) and (_test_for(label) or labelled(label)) else name
            return {
                self._string(key, place, "", ""): self.data(
                    item, place, outer if key == "value" else key, outer or owner
                )
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.data(item, place, name, owner) for item in value]
        label = f"{owner} {name}" if _GENERIC_KEY.fullmatch(name) else name
        if owner and not labelled(label) and labelled(owner) and label != name and "code" not in name.lower():
            label = owner
        if type(value) is int and value > 99:
            return self.personal.number(label, value, place)
        return self._string(value, place, name, label) if isinstance(value, str) else value

    def _string(self, value: str, place: str, name: str, label: str) -> str:
        if (label, value) in self._ordinary:
            return value
        if _is_secret(name, value) and not _is_personal(label, value):
            return self._replace(value, f"field {name}", place)
        if value in self._sought:
            return self.text(value, place)
        if (made := self.personal.field(label, value, place)) is not None:
            return made
        scrubbed = self.text(value, place, '"' in value or "<" in value, label)
        if scrubbed == value and len(value) < 200:
            if len(self._ordinary) > _MOST_REMEMBERED:
                self._ordinary.clear()
            self._ordinary.add((label, value))
        return scrubbed
