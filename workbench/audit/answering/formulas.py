"""Answers that are worked out, not compared with a key: a sum made of given numbers, or a query."""

from __future__ import annotations

import re
from collections.abc import Iterator

from workbench.audit.answering.reading import occurrences

_SUM = re.compile(r"[( ]*\d+(?:[ )]*[-+*/][ (]*\d+)+[ )]*")
_ONCE = re.compile(r"\bonce\b|\bone time\b", re.IGNORECASE)
_ALL = re.compile(r"exactly once|\b(all|each|every)\b(?![^.]*(at most|only) once)", re.IGNORECASE)
_QUERY = re.compile(r"\s*(select|with)\b.*\bfrom\b", re.IGNORECASE | re.DOTALL)
_ORDER = re.compile(r"(\border by\s+[\w.()*]+)(\s+(?:asc|desc)\b)?", re.IGNORECASE)


def wrong_formulas(answer: str, prompt: str) -> Iterator[tuple[str, str]]:
    """What was done to it, and the text that results. Each breaks one rule and keeps the others."""
    if _QUERY.match(answer):
        query = answer.strip().rstrip(";")
        yield "every row twice", f"SELECT * FROM ({query}) UNION ALL SELECT * FROM ({query})"
        yield "no rows", f"SELECT * FROM ({query}) WHERE 1 = 0"
        if order := _ORDER.search(query):
            way = " ASC" if "desc" in (order[2] or "").lower() else " DESC"
            yield "the reverse order", query[: order.end(1)] + way + query[order.end() :]
    elif _SUM.fullmatch(answer):
        used = re.findall(r"\d+", answer)
        if not all(any(occurrences(number, prompt)) for number in used):
            return
        if _ONCE.search(prompt):
            yield "a number used again", f"{answer} + {used[0]} - {used[0]}"
        shown = list(dict.fromkeys(re.findall(r"\d+", prompt)))
        if _ONCE.search(prompt) or _ALL.search(prompt):
            other = next(str(number) for number in range(2, len(shown) + 3) if str(number) not in shown)
            yield "a number that was not given", f"{answer} + {other} - {other}"
            yield from (("a number from the prompt alone", number) for number in shown[:12] if number not in used)
