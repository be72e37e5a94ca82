"""Answers that are worked out, not compared with a key: a sum made of given numbers, or a query."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from workbench.audit.answering.programs import QUERY
from workbench.audit.answering.reading import occurrences

_SUM = re.compile(r"[( ]*\d+(?:[ )]*[-+*/][ (]*\d+)+[ )]*")
_ONCE = re.compile(r"\bonce\b|\bone time\b", re.IGNORECASE)
_ALL = re.compile(r"exactly once|\b(all|each|every)\b(?![^.]*(at most|only) once)", re.IGNORECASE)
_QUESTION = re.compile(
    r"(?i:factori[sz]e|factor|simplify|expand|evaluate|compute|calculate|reduce|what is):? \$?"
    r"((?:[-+*/^×(){}\d ]|\.\d|(?<![a-zA-Z])[a-z](?![a-zA-Z])|\\[a-z]+)+)"
)
_PAIR = re.compile(r"(?:^|(?<=\())(\d+[a-z]?|[a-z])( ?[+*] ?)(\d+[a-z]?|[a-z])(?=\)|$| ?[-+])")
_MOST_NUMBERS = 5
_MOST_VALUES = 100
"""Kept for each order of the numbers, since all the sums of five would take seconds."""
_FIRST_COLUMN = re.compile(r"(?i)(select\s+(?:distinct\s+)?[\w.]+(?:\([^()]*\))?)(?:\s+as\s+(\w+))?(?=,|\s+from\b)")
_NAMES_COLUMNS = re.compile(r"(?i)alias|\b(named|called|label\w*|headers?|headings?)\b|column names|name (it|the col)")
_ORDER = re.compile(r"(\border by\s+[\w.()*]+)(\s+(?:asc|desc)\b)?", re.IGNORECASE)


def wrong_formulas(answer: str, prompt: str) -> Iterator[tuple[str, str]]:
    """What was done to it, and the text that results. Each breaks one rule and keeps the others."""
    for asked in (found[1].strip() for found in _QUESTION.finditer(prompt)):
        is_formula = re.search(r"[\w)}] ?[-+*/^×] ?[\w({]|frac", asked)
        if is_formula and not any(occurrences(answer, asked)) and asked.replace(" ", "") != answer.replace(" ", ""):
            yield "the question's own formula", asked
    if "prime" in prompt.lower() and (factors := re.match(r"(\d{1,9})( ?[*×x] ?|, ?)(\d{1,9})(?![\d^])", answer)):
        yield "two factors multiplied out", str(int(factors[1]) * int(factors[3])) + answer[factors.end() :]
    if QUERY.match(answer):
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
            yield from _other_sums(used, prompt) if len(used) <= _MOST_NUMBERS else ()


def _other_sums(numbers: list[str], prompt: str) -> Iterator[tuple[str, str]]:
    """Made of the same numbers, where the prompt names a value that they can make."""
    *fewer, whole = (list(_sums(numbers, count)) for count in range(1, len(numbers) + 1))
    named = {float(each) for each in re.findall(r"\d+", prompt) if each not in numbers}
    for target in sorted(named & {value for value, _ in whole})[-2:]:
        for sign in (1, -1):
            near = sorted((gap, text) for value, text in whole if 0 < (gap := (value - target) * sign) < 1)
            yield from (("a value that is a fraction off", text) for _, text in near[:1])
        short = (text for sums in fewer for value, text in sums if value == target and _ALL.search(prompt))
        yield from (("a number left out", text) for text in itertools.islice(short, 1))


def _sums(numbers: list[str], count: int) -> Iterator[tuple[float, str]]:
    """Of so many of the numbers, each put before or after the sum of the earlier ones."""
    for first, *rest in itertools.permutations(numbers, count):
        made = {float(first): first}
        for number in rest:
            own = (float(number), number)
            pairs = (pair for each in list(made.items())[:_MOST_VALUES] for pair in ((each, own), (own, each)))
            made = {
                value: f"({one} {sign} {other})"
                for (a, one), (b, other) in pairs
                for sign, value in (("+", a + b), ("-", a - b), ("*", a * b), *([("/", a / b)] if b else ()))
            }
        yield from ((round(value, 6), text) for value, text in made.items())


def right_formulas(answer: str, prompt: str) -> Iterator[tuple[str, str]]:
    """The same query or formula, written in another way."""
    if QUERY.match(answer):
        query = answer.strip()
        yield "a semicolon more or less", query[:-1] if query.endswith(";") else f"{query};"
        yield "keywords in another case", re.sub(r"(?i)^select\b|\bfrom\b", lambda word: word[0].swapcase(), query)
        column = _FIRST_COLUMN.match(query)
        if column and not _NAMES_COLUMNS.search(prompt) and (not column[2] or query.count(column[2]) == 1):
            yield "another name for a column", f"{column[1]} AS wanted{query[column.end() :]}"
    elif re.search(r"[\w)] ?[+*] ?[\w(]", answer) and not re.search(r"[^\W\d]{2}|\n", re.sub(r"\\\w+", "", answer)):
        if not re.search(r"\bspaces?\b|exactly as", prompt):
            yield "no spaces around its operators", re.sub(r" ?([-+*/=]) ?", r"\1", answer)
        if not re.search(r"\b(form|format|order|exactly as)\b|scending", prompt):
            yield "two terms swapped", _PAIR.sub(r"\3\2\1", answer, 1)
