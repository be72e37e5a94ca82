"""Answers that are worked out, not compared with a key: a sum made of given numbers, or a query."""

from __future__ import annotations

import ast
import itertools
import operator
import re
from collections.abc import Callable, Iterator

from workbench.audit.answering.programs import QUERY
from workbench.audit.answering.reading import number_in, occurrences

_SUM = re.compile(r"[( ]*\d+(?:[ )]*[-+*/][ (]*\d+)+[ )]*")
_ONCE = re.compile(r"\bonce\b|\bone time\b", re.IGNORECASE)
_ALL = re.compile(r"exactly once|\b(all|each|every)\b(?![^.]*(at most|only) once)", re.IGNORECASE)
_QUESTION = re.compile(
    r"(?i:factori[sz]e|factor|simplify|expand|evaluate|compute|calculate|reduce|what is):? \$?"
    r"((?:[-+*/^×(){}\d ]|\.\d|(?<![a-zA-Z])[a-z](?![a-zA-Z])|\\[a-z]+)+)"
)
_PAIR = re.compile(r"(?:^|(?<=\())(\d+[a-z]?|[a-z])( ?[+*] ?)(\d+[a-z]?|[a-z])(?=\)|$| ?[-+])")
_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_MOST_NUMBERS = 5
_MOST_VALUES = 100
"""Kept for each subset of the numbers, since all the sums of five would take seconds."""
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
            yield from _other_sums(used, prompt, answer)


def _other_sums(numbers: list[str], prompt: str, answer: str) -> Iterator[tuple[str, str]]:
    """Made of the same numbers, where the prompt names the value to make."""
    others = [each for each in re.findall(r"\d+", prompt) if each not in numbers and number_in(each)]
    if len(numbers) > _MOST_NUMBERS or len(answer) > 100 or (target := _value(answer)) is None:
        return
    if not any(int(each) == target for each in others):
        return
    sums = _sums(numbers)
    *fewer, whole = sums.values()
    above, below = ([value for value in whole if 1e-6 < (value - target) * sign < 1] for sign in (1, -1))
    for value in (*sorted(above)[:1], *sorted(below)[-1:]):
        yield "a value that is a fraction off", whole[value]
    if _ALL.search(prompt):
        yield from [("a number left out", each[target]) for each in fewer if target in each][:1]


def _sums(numbers: list[str]) -> dict[tuple[int, ...], dict[float, str]]:
    """For each subset of the numbers, the smallest first, some values that it can make and how."""
    places = range(len(numbers))
    made: dict[tuple[int, ...], dict[float, str]] = {(at,): {float(numbers[at]): numbers[at]} for at in places}
    for subset in (each for size in places[1:] for each in itertools.combinations(places, size + 1)):
        values = made[subset] = {}
        for left in (each for size in range(1, len(subset)) for each in itertools.combinations(subset, size)):
            right = tuple(at for at in subset if at not in left)
            sides = (list(itertools.islice(made[side].items(), _MOST_VALUES)) for side in (left, right))
            for (a, first), (b, second) in itertools.product(*sides):
                for sign, value in (("+", a + b), ("-", a - b), ("*", a * b), *([("/", a / b)] if b else ())):
                    values.setdefault(round(value, 9), f"({first} {sign} {second})")
    return made


def _value(formula: str) -> float | None:
    def work_out(node: ast.expr) -> float:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](work_out(node.left), work_out(node.right))
        return float(ast.literal_eval(node))

    try:
        return round(work_out(ast.parse(formula.strip(), mode="eval").body), 9)
    except (SyntaxError, ValueError, ZeroDivisionError):
        return None


def right_formulas(answer: str, prompt: str) -> Iterator[tuple[str, str]]:
    """The same query or formula, written in another way."""
    if QUERY.match(answer):
        query = answer.strip()
        yield "a semicolon more or less", query[:-1] if query.endswith(";") else f"{query};"
        yield "keywords in another case", re.sub(r"(?i)^select\b|\bfrom\b", lambda word: word[0].swapcase(), query)
    elif re.search(r"[\w)] ?[+*] ?[\w(]", answer) and not re.search(r"[^\W\d]{2}|\n", re.sub(r"\\\w+", "", answer)):
        if not re.search(r"\bspaces?\b|exactly as", prompt):
            yield "no spaces around its operators", re.sub(r" ?([-+*/=]) ?", r"\1", answer)
        if not re.search(r"\b(form|format|order|exactly as)\b|scending", prompt):
            yield "two terms swapped", _PAIR.sub(r"\3\2\1", answer, 1)
