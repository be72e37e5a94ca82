"""Replacing personal data with made-up values of the same form. One value always gets one stand-in."""

from __future__ import annotations

import hashlib
import html
import itertools
import random
import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.sdk.har import personal
from workbench.sdk.har.personal import CARD, CARD_END, CODE, DIGEST, EMAIL, PHONE, characters

_ESCAPE = re.compile(r"%(?:25)?([2-7][0-9A-Fa-f])|\\u00([2-7][0-9A-Fa-f])|&#(?:\d\d|x[0-9A-Fa-f]{2});|\\[nrt]")
_WORTH_READING = re.compile(r"[\d@]")
_HEADER = re.compile(r"""[\w "'.-]{1,60}([,;\t])[\w "'.,;\t-]{1,4000}\r?\n""")
_NEXT_CELL = re.compile(r"</(t[dh]|dt)>\s*<(td|dd)\b[^<>]*>\s*$|</(b|strong|label)>\s*$")
_SHORTEST_SOUGHT = 6
"""A shorter PIN is replaced only where it is labelled, since it may equal an id, a year or a price."""
_PHONE_DIGITS = 9
"""Those at the end, which are the same with and without a country's prefix."""
_LONGEST_LABEL = 48
_MOST_TRIES = 200


@dataclass
class StandIn:
    number: int
    kind: str
    text: str = ""
    places: Counter[str] = field(default_factory=Counter)


class StandIns:
    """A stand-in follows from the order in which values appear, never from the value, so it cannot be reversed."""

    def __init__(self) -> None:
        self.known: dict[str, StandIn] = {}
        """By the value's letters and digits, in lower case."""
        self.learning = True
        """Until everything has been seen, values are noted and nothing is replaced."""
        self._taken: set[str] = set()
        self._has_words = False
        self._addresses = itertools.count(1)

    def field(self, label: str, value: str, place: str) -> str | None:
        """The stand-in for a whole value, or None if its label does not make it personal."""
        if "mail" in label.lower() and re.fullmatch(r"[\w.+'-]+@[\w.-]+", value):
            return self._stand_in(EMAIL, value.lower(), place) or value
        kind = personal.kind_by_label(label, value, is_field=True)
        if kind is None:
            return None
        made = iter(self._characters_for(kind, value, place))
        return re.sub(r"[A-Za-z0-9]", lambda _: next(made), value)

    def number(self, label: str, value: int, place: str) -> int:
        text = str(value)
        made = self.field(label, text, place) if value > 0 else None
        if made is None and (kind := self._kind_known(text) or _card_in(label, text)):
            made = self._characters_for(kind, text, place)
        return int(made or value)

    def text(self, text: str, place: str, label: str = "") -> str:
        if not self._has_words and not _WORTH_READING.search(text):
            return text
        plain, starts = _unescaped(text)
        pieces, position = [], 0
        for start, end, made in sorted(self._edits(plain, place, label)):
            start, end = starts[start], starts[end]
            if "@" in made and "%" in text[start:end]:
                made = made.replace("@", "%2540" if "%2540" in text[start:end] else "%40")
            pieces += [text[position:start], made]
            position = end
        return "".join([*pieces, text[position:]])

    def _edits(self, text: str, place: str, label: str) -> Iterator[tuple[int, int, str]]:
        if "@" in text:
            for match in personal.EMAIL_SHAPE.finditer(text):
                made = self._stand_in(EMAIL, match[0].lower(), place)
                yield *match.span(), match[0] if self.learning else made
            text = personal.EMAIL_SHAPE.sub(lambda match: "@" * len(match[0]), text)
        columns = dict(_column_names(text))
        for match in personal.CANDIDATE.finditer(text):
            if match.end() - match.start() < 3 or (match[0].isalpha() and not self._has_words):
                continue
            for start, end, kind in self._found(
                text, *match.span(), columns.get(match.start(), "" if match.start() else label)
            ):
                spots = (at for at in range(start, end) if text[at].isascii() and text[at].isalnum())
                for at, made in zip(spots, self._characters_for(kind, text[start:end], place), strict=True):
                    yield at, at + 1, made

    def _found(self, text: str, start: int, end: int, label: str) -> Iterator[tuple[int, int, str]]:
        """The longest runs of a candidate's groups that are personal: another number may stand right beside one."""
        groups = [each.span() for each in re.compile(r"\+?[^ +]+").finditer(text, start, end)]
        first = 0
        while first < len(groups):
            begin = groups[first][0] + (first > 0 and text[groups[first][0]] == "+")
            before = label if label and not first else text[max(0, begin - _LONGEST_LABEL) : begin]
            for last in range(len(groups) - 1, first - 1, -1):
                value = text[begin : groups[last][1]]
                is_code = personal.CODE_FOLLOWS.match(text, groups[last][1])
                if kind := self._kind(value, "pin" if is_code else before):
                    yield begin, groups[last][1], kind
                    first = last
                    break
            first += 1

    def _kind(self, value: str, before: str) -> str | None:
        if (known := self._kind_known(value)) or value.isalpha():
            return known
        shaped = personal.kind_by_shape(value, False) if len(value) >= 9 else None
        if shaped == CARD and (before.endswith(("/", ".")) or personal.labelled(before) == ""):
            shaped = personal.kind_by_shape(value, True)
        if shaped == PHONE and before[-1:].isalnum() and personal.labelled(before) == "":
            return None
        before = _NEXT_CELL.sub(": ", before)
        # A label does not reach into the next sentence, element or parameter.
        is_cut_off = re.search(r"([,;&]|\w{4}\.|</\w+>)\W*$", before[-16:])
        return shaped or (None if is_cut_off else personal.kind_by_label(before, value, is_field=False))

    def _kind_known(self, value: str) -> str | None:
        key = characters(value).lower()
        if len(key) < _SHORTEST_SOUGHT:
            return None
        if (known := self.known.get(key)) and not (known.kind == CODE and "." in value):
            return known.kind
        # With or without the prefix for its country.
        known = self.known.get(f"+{key[-_PHONE_DIGITS:]}") if key.isdigit() and len(key) <= 14 else None
        return known.kind if known else None

    def _characters_for(self, kind: str, value: str, place: str) -> str:
        """As many letters and digits as the value has."""
        plain = characters(value)
        if kind == CARD_END and not self.learning:
            card = next((key for key, each in self.known.items() if each.kind == CARD and key.endswith(plain)), None)
            if card:
                return self._stand_in(CARD, card, place)[-4:]
        key = plain.lower()
        if kind == PHONE and key.isdigit():
            key = f"+{key[-_PHONE_DIGITS:]}"
        self._has_words = self._has_words or key.isalpha()
        made = self._stand_in(kind, key, place).lstrip("+")
        if self.learning:
            return plain
        made = plain[: len(plain) - len(made)] + made
        return "".join(new.upper() if old.isupper() else new for old, new in zip(plain, made, strict=True))

    def _stand_in(self, kind: str, key: str, place: str) -> str:
        if key not in self.known:
            self.known[key] = StandIn(len(self.known) + 1, kind)
            # Avatars are named so, and the address can be guessed from that.
            for algorithm in ("md5", "sha256") if kind == EMAIL else ():
                digest = hashlib.new(algorithm, key.encode("utf-8", "replace"), usedforsecurity=False).hexdigest()
                self.known.setdefault(digest, StandIn(len(self.known) + 1, DIGEST))
        each = self.known[key]
        if not self.learning:
            each.text = each.text or self._unused(each, key)
            each.places[place] += 1
        return each.text

    def _unused(self, each: StandIn, key: str) -> str:
        generator = random.Random(each.number)
        for tries in itertools.count():
            is_address = each.kind == EMAIL
            made = f"person{next(self._addresses)}@example.com" if is_address else _made_up(each.kind, key, generator)
            # A recording may hold nearly every short code, and then they can only be shuffled.
            is_free = made not in self._taken and (made not in self.known or tries > _MOST_TRIES)
            if made != key and (is_free or tries > 100 * _MOST_TRIES):
                break
        self._taken.add(made)
        return made


def _card_in(label: str, digits: str) -> str | None:
    """A bare integer is more often an id, so it must be called a number."""
    return (
        personal.kind_by_shape(digits, False) if label.endswith("number") and personal.labelled(label) is None else None
    )


def _column_names(text: str) -> Iterator[tuple[int, str]]:
    """In CSV with a personal column, where each cell begins, with the column's name."""
    header = _HEADER.match(text.removeprefix("\ufeff"))
    names = [name.strip('"\r\n ') for name in header[0].split(header[1])] if header else []
    if header and any(map(personal.labelled, names)):
        column = 0
        for cell in re.finditer(rf' *("[^"]*(?:""[^"]*)*"|[^{header[1]}\n]*)\r?(\n|{header[1]}|$)', text):
            if column < len(names):
                yield cell.start(1) + cell[1].startswith('"'), names[column]
            column = 0 if cell[2] == "\n" else column + 1


def _made_up(kind: str, key: str, generator: random.Random) -> str:
    if kind == DIGEST:
        return f"{generator.getrandbits(4 * len(key)):0{len(key)}x}"

    def another(old: str, digits: str = string.digits) -> str:
        choices = digits if old.isdigit() else string.ascii_lowercase if old.isalpha() else old
        return choices[int(generator.random() * len(choices))]  # Only `random` is the same in every Python.

    # With no zero in front, it is as long as a number as it is as text.
    made = another(key[0], "123456789") + "".join(map(another, key[1:]))
    if key.startswith("+"):
        return f"{made[:-7]}555{made[-4:]}"
    if kind == CARD:
        return next(card for last in string.digits if personal.passes_luhn(card := f"4{made[1:-1]}{last}"))
    if personal.is_iban(key.upper()):
        return next(
            iban for check in range(2, 99) if personal.is_iban((iban := f"{key[:2]}{check:02}{made[4:]}").upper())
        )
    return made


def _unescaped(text: str) -> tuple[str, range | list[int]]:
    """The text without the escapes of URLs, JSON and HTML, and where each of its characters began."""
    pieces, position = [], 0
    starts: list[int] = []
    for match in _ESCAPE.finditer(text):
        code = match[1] or match[2]
        character = chr(int(code, 16)) if code else html.unescape(match[0]) if match[0][0] == "&" else "\n"
        pieces += [text[position : match.start()], character or " "]
        starts += range(position, match.start() + 1)
        position = match.end()
    if not pieces:
        return text, range(len(text) + 1)
    return "".join([*pieces, text[position:]]), [*starts, *range(position, len(text) + 1)]
