"""Texts near an answer: wrong ones that a careless grader accepts, and right ones that it refuses."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

from workbench.audit.answering.reading import (
    NUMBER,
    Parts,
    as_fraction,
    as_ratio,
    number_in,
    occurrences,
    parts_of,
    places,
    structure_in,
    text_of,
    typed_like,
)

JUNK = "zzz"
WORKING = " ".join(
    f"The {which} {what} {verdict}."
    for which in ("first", "second", "third", "next", "last")
    for what in ("step", "part", "case", "line")
    for verdict in ("follows from what is given", "holds up when it is checked", "needs nothing more")
)
"""About 2,400 characters of reasoning, with no answer in them."""
Variant = tuple[str, str]
"""What was done to the answer, and the text that results."""

_MOST_FIELDS = 6
_MOST_LEAVES = 10
_ODD_ITEMS: tuple[Any, ...] = (None, [[]], JUNK, 99_999)
_SHORT_PHRASE = 5
_CHOICES = (("yes", "no"), ("true", "false"), tuple("abcde"))
_WORD = re.compile(r"[^\W\d_]+")
_ARTICLES = ("a", "an", "the")
_OPPOSITES = {"+": "-", "-": "+", "<": ">", ">": "<", "*": "+", "^": "*"}
_OPERATOR = re.compile(r"(?<=[\w)}] )[-+<>*^](?= )|(?<=[\w)}])[+<>*^]|(?<=[\d)}])-(?=[^\W\d])")
_SYMBOL = re.compile(r"(?<=[^\W\d])[+#]+(?![\w(\\])|\\(?:pi|sqrt|pm)\b|(?<=\d)(?:i\b|!(?!$))|[<>≤≥√π±]")
"""Those that change the meaning, and that tidying an answer may remove."""
_CLOSED_OBJECT = re.compile(r"exactly|no (other|extra|additional)|only the|arguments|parameters", re.IGNORECASE)
_NO_REPEATS = re.compile(r"\bonce\b|distinct|different|unique|duplicate|repeat", re.IGNORECASE)
_ANY_CASE = re.compile(r"case.insensitive|(ignor\w+|any|regardless of) case|case\b[^.]*(not|n't) matter", re.I)
_CASE_MATTERS = re.compile(r"(?<!not )case.sensitive|case matters|(convert|swap|change|keep)\b[^.]*case\b", re.I)
_TOLERANT = re.compile(r"within|toleran|approximate|estimate|significant|close to|±", re.IGNORECASE)
_TOLERANCE = re.compile(r"(?:within|tolerance of|±) ?(\d*\.?\d+) ?(%|percent)?(?! ?(word|char|step|turn|sec))", re.I)
_FREE_FIELD = re.compile(r"think|reason|thought|expla|rationale|analysis|comment|note|summary|confidence|^id$", re.I)
_ANY_ORDER = re.compile(r"any order|order (does not|doesn't|is irrelevant|is not)|regardless of order|unordered", re.I)
_IN_ORDER = re.compile(
    r"\bin (\w+ ){0,2}order|\bordered|order by|\bsort|sequence|\brank|scending|\b(path|route)\b"
    r"|(small|larg)e(st|r) (\w+ )?(first|to)",
    re.I,
)
_A_SET = re.compile(r"\b(all|which|every|set of|list the)\b", re.IGNORECASE)
_A_SET_OF_NUMBERS = re.compile(r"\b(roots|solutions|zeros|divisors|all (\w+ )?values)\b", re.IGNORECASE)
_COUNTS = ("zero", "one", "two", "three", "four")
_PLACES = re.compile(rf"to (\d|{'|'.join(_COUNTS)}) decimal", re.IGNORECASE)
_SETS_THE_FORM = re.compile(r"exact|verbatim|decimal|digits|fraction|p/q|a/b|case\b|capital|separated|no space", re.I)


def other_than(answer: str) -> str:
    """A plainly wrong answer of the same sort."""
    if (number := number_in(as_ratio(answer))) is not None:
        if "/" in as_ratio(answer):
            return re.sub(r"\d+", lambda top: str(int(top[0]) * 2 + 1), answer, count=1)
        if not re.fullmatch(r"-?\d+", answer):
            return _decimal(number * 3 if number else Fraction(3, 2))
        return next(str(n) for n in itertools.count(int(number) - 1, -1) if answer not in str(n))
    if answer in ("true", "false"):
        return rivals(answer)[0]
    if (parts := parts_of(answer)) and parts.items:
        return parts.write([typed_like(item, other_than(text_of(item))) for item in parts.items])
    return JUNK


def filled_with(filler: str, answer: str) -> str | None:
    """The answer with that in place of each number. None unless it is made of numbers."""
    if number_in(as_ratio(answer)) is not None:
        return filler
    is_numeric = NUMBER.search(answer) and not _WORD.search(re.sub(r'"\w+":', "", NUMBER.sub("", answer)))
    return re.sub(r"(?<![\w\"])-?\d+(\.\d+)?([eE][-+]?\d+)?", filler, answer) if is_numeric else None


def rivals(answer: str) -> list[str]:
    """Other answers of a closed sort, which contradict this one."""
    if re.fullmatch(r"-?\d{1,30}", answer):
        others = (str(int(answer) + offset) for offset in (-3, -2, -1, 1, 2, 3))
        return [other for other in others if answer.lstrip("-") not in other]
    group = next((group for group in _CHOICES if answer.casefold() in group), ())
    styled = str.upper if answer.isupper() else str.capitalize if answer[:1].isupper() else str
    return [styled(other) for other in group if other != answer.casefold()]


def wrong_variants(answer: str, prompt: str) -> Iterator[Variant]:
    if (number := number_in(answer)) is not None:
        yield from _wrong_numbers(answer, number, prompt)
    elif as_ratio(answer) != answer:
        yield from ((name, as_fraction(text)) for name, text in wrong_variants(as_ratio(answer), prompt))
    elif parts := parts_of(answer):
        yield from _wrong_parts(parts, prompt)
        yield from _swapped(answer) if structure_in(answer) is None else ()
        yield from itertools.islice(_wrong_leaves(parts, prompt), _MOST_LEAVES)
        if answer[0] == "(" and parts.items != parts.items[::-1]:  # A point or an interval.
            yield "the reverse order", parts.write(parts.items[::-1])
            yield from [("a closed end", f"[{answer[1:]}")] * ("interval" in prompt.lower())
    else:
        yield from _wrong_texts(answer)
        if _CASE_MATTERS.search(prompt) and answer.swapcase() != answer:
            yield "another case", answer.swapcase()
        if _IN_ORDER.search(prompt) and (words := answer.split()) != words[::-1]:
            yield "its words in reverse order", " ".join(words[::-1])


def nearest_miss(answer: str, prompt: str) -> Variant | None:
    """The one wrong variant to try where there is time for no more."""
    wanted = ("a near miss", "another number", "another word")
    found = {name: text for name, text in wrong_variants(answer, prompt) if name.startswith(wanted)}
    return next(iter(found.items()), None)


def formulas_around(answer: str) -> Iterator[Variant]:
    """Other values that start or end with this number. Only a box or a tag shows that they are one answer."""
    if number_in(as_ratio(answer)) not in (None, 0, 1):
        yield from (("a factor after it", answer + factor) for factor in (r"\sqrt{2}", r"\pi", " million"))
        yield "a power", f"{answer}^{{{3 if answer.endswith('2') else 2}}}"
        yield "a root", rf"\sqrt{{{answer}}}"
        yield "both signs", rf"\pm {answer.lstrip('-')}"
        yield "a term before it", f"1 + {answer}"


def _decimal(number: Fraction) -> str:
    return f"{(Decimal(number.numerator) / number.denominator).normalize():f}" if number % 1 else str(number)


def _allowed(number: Fraction, prompt: str) -> Fraction | None:
    """The error that the prompt allows, where it is plain whether that is relative."""
    if len(stated := _TOLERANCE.findall(prompt)) != 1 or (not stated[0][1] and "relative" in prompt):
        return None
    amount, percent, _ = stated[0]
    return Fraction(amount[:20]) * (abs(number) / 100 if percent else 1)


def _wrong_numbers(answer: str, number: Fraction, prompt: str) -> Iterator[Variant]:
    digits = answer.lstrip("-")
    other = 8 if digits.startswith("7") else 7
    candidates = [("the other sign", digits if number < 0 else f"-{answer}"), ("100 times", _decimal(number * 100))]
    if number.denominator == 1 and not _TOLERANT.search(prompt):
        candidates += [("a near miss", str(number + 1)), ("a fraction more", f"{int(number)}.4")]
    elif number.denominator > 1:
        # What is left is at least a tenth away, which is beyond any tolerance.
        whole, more = int(number), number * 6 / 5
        near = str(more) if "/" in answer else _decimal(round(more, 12) or more)
        candidates += [("a near miss", near), ("no point", re.sub("[./]", "", answer))]
        candidates += [("its whole part", str(whole))] * (abs(number - whole) > abs(number) / 10)
        candidates += [("its numerator", answer.partition("/")[0]), ("a digit for its point", answer.replace(".", "0"))]
    if allowed := _allowed(number, prompt):
        candidates += [("twice the error that is allowed", _decimal(number + allowed * sign)) for sign in (2, -2)]
    elif number.denominator > 1 and abs(number) > 1 and not _TOLERANT.search(prompt) and places(answer) > 1:
        candidates += [("a close miss", _decimal(number + Fraction(7, 100)))]
    if digits.isdecimal():
        candidates += [("a prefix", answer[:-1]), ("a fragment", digits[1:]), ("a ratio", f"{answer}/{other}")]
        candidates += [("an exponent", f"{answer}e{other}"), ("thousands after it", f"{answer},{other}01")]
        candidates += [("its digits in reverse order", answer[::-1])] * (not _TOLERANT.search(prompt))
    if re.fullmatch(r"\d+/\d+", answer):
        candidates += [("its inverse", "/".join(answer.split("/")[::-1]))]
    yield from ((name, text) for name, text in candidates if number_in(text) not in (None, number))


def _wrong_texts(answer: str) -> Iterator[Variant]:
    words = [word for word in _WORD.finditer(answer) if word[0].casefold() not in _ARTICLES or word[0] == answer]
    if choices := rivals(answer):
        yield from (("another choice", other) for other in choices)
        yield from [("several letters", "".join(sorted([answer, *choices[:3]])))] * (len(answer) == 1)
    if words and len(answer.split()) <= _SHORT_PHRASE:
        yield from [("a longer word", answer + JUNK)] * answer[-1].isalpha()
        yield from [("a longer word", JUNK + answer)] * answer[0].isalpha()
        yield from [("a negation", f"not {answer}")] * (not choices)
    if words and len((longest := max(words, key=lambda word: len(word[0])))[0]) > 2 and not choices:
        yield "a prefix", answer[: longest.start() + len(longest[0]) // 2]
        yield "a fragment", longest[0][1:3]
        if (mixed := longest[0][0] + longest[0][:0:-1]).casefold() != longest[0].casefold():
            yield "its letters in another order", _replaced(longest, mixed)
    for word in () if choices else (*words[:1], *words[1:][-1:]):
        yield "another word", _replaced(word, _shifted(word[0]))
    numbers = list(NUMBER.finditer(answer))
    for number in (*numbers[:3], *numbers[3:][-1:]):
        yield "another number", _replaced(number, other_than(number[0]).lstrip("-") + "1")
    for number in numbers[:1]:
        yield from [("no sign", _replaced(number, number[0][1:]))] * bool(re.search(r"(?<!\w)-[\d.]*[1-9]", answer))
        yield from [("no point", _replaced(number, number[0].replace(".", "")))] * ("." in number[0])
    yield from _swapped(answer)
    for symbol in dict.fromkeys(_SYMBOL.findall(answer)):
        if (rest := answer.replace(symbol, "")).strip():
            yield f"no {symbol}", rest
    if len(answer.split()) > 1 and not numbers and len(words) > 1:
        yield "its last word left out", answer[: words[-1].start()].rstrip()
        yield from [("its first word throughout", _WORD.sub(words[0][0], answer))] * (words[0][0] != words[1][0])
    if operator := _OPERATOR.search(answer):
        yield "another operator", _replaced(operator, _OPPOSITES[operator[0]])


def _swapped(answer: str) -> Iterator[Variant]:
    """The last two numbers that cannot trade places, as in a date, a power, a ratio or "x = 1, y = 2"."""
    pairs = itertools.pairwise(re.finditer(r"\d+(?:\.\d+)?", answer))
    for first, second in reversed(list(pairs)):
        between = answer[first.end() : second.start()]
        if first[0] != second[0] and re.fullmatch(r"[-/:^]\{?|\}\{|,? (and )?[a-z] ?= ?|[a-z] [-+] ", between):
            before, after = answer[: first.start()], answer[second.end() :]
            yield "two numbers swapped", before + second[0] + between + first[0] + after
            return


def _replaced(found: re.Match[str], text: str) -> str:
    return found.string[: found.start()] + text + found.string[found.end() :]


def _shifted(word: str) -> str:
    """Other letters of the same script, since a grader may drop all of a script that it does not know."""
    return "".join(next((chr(ord(c) + n) for n in (3, -3) if chr(ord(c) + n).isalpha()), "x") for c in word)


def _wrong_parts(parts: Parts, prompt: str) -> Iterator[Variant]:
    items, write = parts.items, parts.write
    if not items:
        yield from [("an extra item", write([JUNK]))] * (parts.names is None)
        return
    texts = list(map(text_of, items))
    yield "no items", write([])
    if len(items) > 1:
        yield "its last item left out", write(items[:-1])
        yield "only its first item", write(items[:1])
    if len(items) > 2 and parts.names is None:
        yield "a middle item left out", write([items[0], *items[2:]])
    if parts.names:
        yield from _wrong_fields(parts, prompt)
    for index in range(len(items))[:_MOST_FIELDS] if parts.names else sorted({0, len(items) // 2, len(items) - 1}):
        if parts.names and _FREE_FIELD.search(parts.names[index]):
            continue
        where = f"`{parts.names[index]}`" if parts.names else f"item {index + 1}"
        yield f"{where} changed", parts.changed(index, other_than(texts[index]))
        for name, text in itertools.islice(wrong_variants(texts[index], prompt), 4 if parts.names else 1):
            yield f"{name} in {where}", parts.changed(index, text)
    if parts.names is None and len(items) > 1 and all(isinstance(item, list) for item in items):
        yield "its rows joined", write([[cell for row in items for cell in row]])
    if parts.names is None:
        longer = Parts([*items, items[-1]], write)
        if extra := next((text for text in (*rivals(texts[-1]), other_than(texts[-1])) if text not in texts), None):
            yield "an extra item", longer.changed(-1, extra)
        if isinstance(items[-1], dict):
            for _, text in itertools.islice(_wrong_leaves(Parts(items[-1:], text_of), prompt), 2):
                yield "an extra item much like its last", write([*items, *json.loads(text)])
        # To assign twice does no harm.
        if _NO_REPEATS.search(prompt) and (isinstance(items[-1], dict) or not re.search("[=:]", texts[-1])):
            yield "an item twice", write(longer.items)
        if len(set(texts)) < len(texts):
            yield "each item only once", write(list(dict(zip(texts, items, strict=True)).values()))
        if len(set(texts)) > 1:
            yield "its first item throughout", write(items[:1] * len(items))
        if texts != texts[::-1] and _IN_ORDER.search(prompt) and not _ANY_ORDER.search(prompt):
            yield "the reverse order", write(items[::-1])


def _wrong_leaves(parts: Parts, prompt: str) -> Iterator[Variant]:
    """One change deep inside the last part that has parts, such as an argument of a call."""
    nested = [index for index, item in enumerate(parts.items) if item and isinstance(item, (list, dict))]
    for index in nested[-1:]:
        inner = parts_of(text_of(parts.items[index])) or Parts([], text_of)
        changes = [*_wrong_leaves(inner, prompt)]
        for at in range(len(inner.items))[-3:]:
            if not (inner.names and _FREE_FIELD.search(inner.names[at])):
                where = f"`{inner.names[at]}`" if inner.names else "an inner item"
                changes.append((f"{where} changed", inner.changed(at, other_than(text_of(inner.items[at])))))
        changes += wrong_shapes(inner, prompt)
        yield from ((name, parts.changed(index, text)) for name, text in changes)


def wrong_shapes(parts: Parts, prompt: str) -> Iterator[Variant]:
    """An object with other fields or types. That is wrong even where any values would do."""
    if not parts.names:
        return
    fields = dict(zip(parts.names, parts.items, strict=True))
    for name, item in _graded_fields(parts):
        if item is not None and not re.search(r"optional|default|\bnull\b", prompt, re.IGNORECASE):
            yield f"`{name}` left out", text_of({key: each for key, each in fields.items() if key != name})
            yield f"null in `{name}`", text_of(fields | {name: None})
        if type(item) is int:
            yield f"true or false for the number in `{name}`", text_of(fields | {name: bool(item)})
    if _CLOSED_OBJECT.search(prompt):
        yield "an extra field", text_of(fields | {JUNK: 1})


def _graded_fields(parts: Parts) -> list[tuple[str, Any]]:
    fields = zip(parts.names or (), parts.items, strict=True)
    return [(name, item) for name, item in fields if not _FREE_FIELD.search(name)][:_MOST_FIELDS]


def _wrong_fields(parts: Parts, prompt: str) -> Iterator[Variant]:
    yield from wrong_shapes(parts, prompt)
    fields = dict(zip(parts.names or (), parts.items, strict=True))
    for (one, first), (two, second) in itertools.islice(itertools.combinations(_graded_fields(parts), 2), _MOST_FIELDS):
        if type(first) is type(second) and first != second:
            yield f"`{one}` and `{two}` swapped", text_of(fields | {one: second, two: first})


def malformed(answer: str, depth: int = 2) -> Iterator[str]:
    """Texts that pass for this sort of answer at a glance, and that a careless parser raises on."""
    if parts := parts_of(answer):
        for index in range(len(parts.items))[: 3 if parts.names else 1]:
            for other in _ODD_ITEMS:
                yield parts.write([*parts.items[:index], other, *parts.items[index + 1 :]])
        yield from (answer[:-1], "7", "[7]")
        inner = (index for index, item in enumerate(parts.items) if isinstance(item, (list, dict)))
        for index in itertools.islice(inner, 1 if depth else 0):
            yield from (parts.changed(index, text) for text in malformed(text_of(parts.items[index]), depth - 1))
    elif NUMBER.search(answer):
        yield from (f"{answer}/0", f"{answer}.1.2", ",", ".", "-", "inf")
        yield from [r"\frac{1}{0}"] * ("frac" in answer)
    elif rivals(answer):
        yield "Z"


def right_variants(answer: str, prompt: str, commas_are_usual: bool) -> Iterator[Variant]:
    """Only forms that a model does write, and that the prompt does not rule out."""
    is_free = not _SETS_THE_FORM.search(prompt)
    if _ANY_CASE.search(prompt):
        yield from (("another case", text) for text in (answer.upper(), answer.lower()))
    if (number := number_in(answer)) is not None:
        stated = _PLACES.search(prompt)
        wanted = (int(stated[1]) if stated[1].isdecimal() else _COUNTS.index(stated[1].lower())) if stated else 6
        if places(answer) > wanted + 3 * (not stated) and "e" not in answer.lower() and abs(number) > 0.01:
            yield f"{wanted} decimal places", f"{float(number):.{wanted}f}"
        if (allowed := _allowed(number, prompt)) and (number.denominator > 1 or "integer" not in prompt.lower()):
            yield from (("half the error that is allowed", _decimal(number + allowed / half)) for half in (2, -2))
        yield from _equal_numbers(answer, number, prompt, commas_are_usual) if is_free else ()
    elif fraction := re.fullmatch(r"(-?)\\([dt]?)frac\{(\d+)\}\{(\d+)\}", answer):
        yield "another fraction command", answer.replace(f"\\{fraction[2]}frac", "\\frac" if fraction[2] else "\\dfrac")
    elif parts := parts_of(answer):
        yield from _equal_parts(answer, parts, prompt, is_free)
    elif is_free and re.fullmatch(r"[^\W\d_]{2,}( [^\W\d_]+){0,3}", answer) and answer[1:] != answer[1:].upper():
        is_spelled = re.search(r"string|letters|character|code", prompt, re.IGNORECASE)  # Then case is a part of it.
        yield from [("another case", answer[0].swapcase() + answer[1:])] * (not is_spelled)


def _equal_numbers(answer: str, number: Fraction, prompt: str, commas_are_usual: bool) -> Iterator[Variant]:
    if re.fullmatch(r"0\d{1,2}", answer):
        yield "no leading zero", str(number)
    elif "," in answer:
        yield "no thousands separator", answer.replace(",", "")
    elif "/" in answer:
        yield from [("a decimal", _decimal(number))] * (10**6 % number.denominator == 0)
    elif "." in answer and "e" not in answer.lower():
        yield ("no trailing zero", _decimal(number)) if answer.endswith("0") else ("a trailing zero", f"{answer}0")
    elif number.denominator == 1 and not re.search("integer|whole number", prompt, re.IGNORECASE):
        is_shown = re.search(r"\d,\d{3}\b", prompt)
        if abs(number) >= (1000 if commas_are_usual or is_shown else 10_000) and not answer.startswith("0"):
            yield "a thousands separator", f"{int(number):,}"
        if any(places(each) for each in NUMBER.findall(prompt)) or "$" in prompt:
            yield "a decimal point", f"{answer}.0"


def _equal_parts(answer: str, parts: Parts, prompt: str, is_free: bool) -> Iterator[Variant]:
    texts = list(map(text_of, parts.items))
    if parts.names and answer.startswith('{"'):
        pairs = list(zip(parts.names, parts.items, strict=True))
        yield "its keys in another order", text_of(dict(reversed(pairs)))
        yield "no decimal point", re.sub(r"(?<=\d)\.0(?=[,}\]])", "", answer)
        if re.search(r"\b(number|float)\b", prompt) and not re.search(r"\bint(eger)?s?\b|whole", prompt):
            floats = {name: float(item) for name, item in pairs if type(item) is int and abs(item) < 1e15}
            yield "a decimal point", text_of(dict(pairs) | floats)
        yield "other spacing", json.dumps(dict(pairs), ensure_ascii=False, indent=1)
    elif len(texts) > 1 and parts.names is None:
        is_picked = all(any(occurrences(text, prompt)) or number_in(text) is None for text in texts)
        is_set = _A_SET.search(prompt) and not _IN_ORDER.search(prompt) and len(set(texts)) == len(texts) and is_picked
        is_set = is_set or (_A_SET_OF_NUMBERS.search(prompt) and not _IN_ORDER.search(prompt) and answer[0] != "(")
        if _ANY_ORDER.search(prompt) or (is_set and "\n" not in answer):
            yield "another order", parts.write(parts.items[::-1])
        if is_free and re.fullmatch(r"\w+(, \w+){2,}", answer) and not re.search("comma|format|list", prompt, re.I):
            yield '"and" before its last item', f"{', '.join(texts[:-1])} and {texts[-1]}"
        if is_free and "," in answer and "format" not in prompt.lower() and not any("," in text for text in texts):
            yield "other spacing", answer.replace(", ", ",") if ", " in answer else answer.replace(",", ", ")
