"""How a key differs in shape or precision from the keys of other rows, or from its prompt."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from workbench.audit.answering.reading import NUMBER, number_in, places, structure_in, text_of

FEWEST_KEYS = 5
_LONG_DECIMALS = 7
_MOST_NUMBERS = 100
_DECIMAL = re.compile(r"-?\d+(?:\.\d+)?")
_ROUNDING = re.compile(r"round|nearest|decimal|approx|floor|ceil|trunc|integer|whole", re.IGNORECASE)


@dataclass(frozen=True)
class Oddity:
    description: str
    usual_form: str | None = None
    """The key as the other rows would write it, which is what a model would send. None if it has no such form."""


def _kind(key: str) -> str:
    if number_in(key) is not None:
        return "numbers"
    if re.fullmatch(r"[A-Za-z]", key):
        return "capital letters" if key.isupper() else "small letters"
    if key.casefold() in ("yes", "no", "true", "false"):
        return "yes or no" if key.casefold() in ("yes", "no") else "true or false"
    value = structure_in(key)
    return "text" if value is None else "lists" if isinstance(value, list) else "objects"


def oddity(key: str, others: Sequence[str]) -> Oddity | None:
    """None unless all but a sixth of the others agree on what this one lacks."""

    def is_usual(count: int) -> bool:
        return len(others) >= FEWEST_KEYS and count >= len(others) * 5 / 6

    if not others:
        return None
    usual, count = Counter(map(_kind, others)).most_common(1)[0]
    if not key.strip():
        return Oddity("is empty") if is_usual(sum(bool(each.strip()) for each in others)) else None
    if not is_usual(count):
        return None
    if usual == "text":
        tidy = key.strip().removesuffix(".")
        is_odd = tidy != key and is_usual(sum(each == each.strip().removesuffix(".") for each in others))
        return Oddity("has space or a full stop around it", tidy) if is_odd else None
    if usual == "objects" and isinstance(fields := structure_in(key), dict):
        return _odd_fields(fields, [each for each in map(structure_in, others) if isinstance(each, dict)])
    if usual == "numbers":
        return _odd_number(key, [each for each in others if _kind(each) == usual])
    tidy = key.strip(" \n.()")
    tidy = tidy.upper() if usual == "capital letters" else tidy.lower() if usual == "small letters" else tidy
    if _kind(key) == usual:
        return None
    return Oddity(f"is unlike the others, which are {usual}", tidy if _kind(tidy) == usual else None)


def as_shown(key: str, prompt: str) -> str | None:
    """The key with each number as the prompt has it, before any rounding. None unless all come from the prompt."""

    def source(number: str) -> str | None:
        def is_rounded(other: str) -> bool:
            gap, fewest = abs(float(other) - float(number)), min(places(other), places(number))
            return gap == 0 or (places(other) != places(number) and gap < 0.999 * 10**-fewest)

        return min(filter(is_rounded, shown), key=lambda each: abs(float(each) - float(number)), default=None)

    shown, numbers = _DECIMAL.findall(prompt)[:_MOST_NUMBERS], _DECIMAL.findall(key)[:_MOST_NUMBERS]
    if not numbers or _ROUNDING.search(prompt) or not all(sources := list(map(source, numbers))):
        return None
    changed = {old: new for old, new in zip(numbers, sources, strict=True) if new and float(new) != float(old)}
    return _DECIMAL.sub(lambda number: changed.get(number[0], number[0]), key)


def _odd_fields(fields: dict[str, Any], others: list[dict[str, Any]]) -> Oddity | None:
    """Only where the others all but agree on their fields."""
    usual, count = Counter(map(frozenset, others)).most_common(1)[0]
    if count < len(others) * 5 / 6 or not fields.keys() > usual:
        return None
    extra, kept = ", ".join(sorted(fields.keys() - usual)), {name: fields[name] for name in fields if name in usual}
    return Oddity(f"has fields that the others lack ({extra})", text_of(kept))


def _odd_number(key: str, others: list[str]) -> Oddity | None:
    if number_in(key) is None:
        if re.search(r"[\\^=]|\d/\d|^[\da-f]+$", key):  # A formula or another base is a fair answer among numbers.
            return None
        found = NUMBER.findall(key)
        return Oddity("is unlike the others, which are numbers", found[0].replace(",", "") if len(found) == 1 else None)
    if "," in key and not any("," in each for each in others):
        return Oddity("has a thousands separator, unlike the others", key.replace(",", ""))
    if "/" in key or any("/" in each or "e" in each.lower() for each in others):
        return None
    fewest, most, number = min(map(places, others)), max(map(places, others)), float(key.replace(",", ""))
    if "e" in key.lower():
        return Oddity("has an exponent, unlike the others", f"{number:.15f}".rstrip("0").rstrip("."))
    if places(key) > most:
        rounded = f"{number:.{most}f}"
        if float(rounded) == number or (fewest == most > 0) or places(key) >= _LONG_DECIMALS > most + 2:
            sent = rounded if most or float(rounded) == number else f"{number:.4f}"
            return Oddity(f"has {places(key)} decimal places, where the others have at most {most}", sent)
    elif places(key) < fewest == most:
        return Oddity(f"has {places(key)} decimal places, where the others have {most}", f"{number:.{most}f}")
    return None
