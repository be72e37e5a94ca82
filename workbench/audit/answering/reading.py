"""What an answer's text holds: a number, a list, an object, or the last line of a worked solution."""

from __future__ import annotations

import ast
import contextlib
import itertools
import json
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from workbench.audit.answering.programs import QUERY, is_python
from workbench.model.json_text import json_or

NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?(?:[eE][-+]?\d{1,3}(?!\d))?")
_RATIO = re.compile(r"-?\d+/[1-9]\d*")
_LONGEST_NUMBER = 100
_PROSE_WORDS = 5
_DEEPEST = 20
_ITEM_WORDS = 3
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}")
_MARKED = (
    _BOXED,
    re.compile(r"####[ \t]*(\S.*)"),
    re.compile(r"<(?!think|reason)(\w+)>([^<>]+)</\1>"),
    re.compile(r"(?i)\banswer(?: is:?|:)[ \t]*(.*[^\s.])"),
)


def occurrences(token: str, text: str) -> Iterator[re.Match[str]]:
    """Where the token stands on its own, and not as a part of a word or a number."""
    return re.finditer(rf"(?<![\w.-]){re.escape(token)}(?!\w|\.\d)|^{re.escape(token)}\Z", text)


def number_in(text: str) -> Fraction | None:
    """The value, if the whole text is a number or a ratio."""
    is_number = len(text) <= _LONGEST_NUMBER and (NUMBER.fullmatch(text) or _RATIO.fullmatch(text))
    return Fraction(text.replace(",", "")) if is_number else None


def as_ratio(text: str) -> str:
    """A LaTeX fraction of whole numbers, with a slash. Any other text stays as it is."""
    return re.sub(r"\A(-?)\\[dt]?frac\{(\d+)\}\{([1-9]\d*)\}\Z", r"\1\2/\3", text)


def as_fraction(text: str) -> str:
    return re.sub(r"\A(-?)(\d+)/(\d+)\Z", r"\1\\frac{\2}{\3}", text)


def places(number: str) -> int:
    return len(number.partition(".")[2])


def is_prose(text: str) -> bool:
    return len(re.findall(r"[^\W\d]{2,}", text)) >= _PROSE_WORDS


def marked_answer(text: str) -> str | None:
    """What stands in its last box or answer tag, or after a marker such as ####. One may hold another."""
    answer = None
    for pattern in _MARKED:
        if found := list(pattern.finditer(answer or text)):
            answer = found[-1][pattern.groups].strip() or answer
    return answer


def final_answer(text: str) -> str | None:
    """The result of a worked solution: what it marks as that, or else the last number of a text in prose."""
    if marked := marked_answer(text):
        return marked
    is_worked = is_prose(text) and structure_in(text) is None and not QUERY.match(text) and not is_python(text)
    numbers = NUMBER.findall(text) if is_worked else []
    return numbers[-1] if numbers else None


def structure_in(text: str) -> list[Any] | dict[str, Any] | None:
    """The list or object that the text spells, as JSON or as Python does."""
    depths = itertools.accumulate(1 if sign in "[{" else -1 for sign in re.findall(r"[][{}]", text))
    if text[:1] not in ("[", "{") or max(depths) > _DEEPEST:
        return None
    if (value := json_or(text)) is None:
        with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            value = json.loads(json.dumps(ast.literal_eval(text)))
    return value if isinstance(value, (list, dict)) else None


def text_of(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def typed_like(model: Any, text: str) -> Any:
    """The inverse of `text_of`. Text that spells no other value stays text."""
    return text if isinstance(model, str) else json_or(text, text)


@dataclass(frozen=True)
class Parts:
    """The items of a list or the values of an object, and how to write others in the same way."""

    items: list[Any]
    write: Callable[[list[Any]], str]
    names: list[str] | None = None
    """An object's keys."""

    def changed(self, index: int, text: str) -> str:
        items = list(self.items)
        items[index] = typed_like(items[index], text)
        return self.write(items)


def parts_of(text: str) -> Parts | None:
    if (value := structure_in(text)) is not None:
        spell = repr if json_or(text) is None else text_of if ", " in text or ": " in text else _compact
        if isinstance(value, list):
            return Parts(value, spell)
        names = list(value)
        return Parts(list(value.values()), lambda items: spell(dict(zip(names, items, strict=False))), names)
    if number_in(text) is not None:
        return None
    is_enclosed = re.fullmatch(r"[(\[{].*[)\]}]", text)
    opening, inside, closing = (text[0], text[1:-1], text[-1]) if is_enclosed else ("", text, "")
    for separator in ("\n", "; ", ", ", ",", " "):
        items = inside.split(separator)
        are_numbers = all(number_in(item) is not None for item in items)
        are_short = all(len(re.findall(r"[^\W\d]{2,}", item)) <= _ITEM_WORDS for item in items)
        if len(items) > 1 and all(items) and (are_numbers or (separator != " " and are_short)):
            return Parts(items, lambda items, by=separator: opening + by.join(map(str, items)) + closing)  # type: ignore[misc]
    return None


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
