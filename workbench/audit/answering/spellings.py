"""Other spellings of a right answer that its question invites: a unit, LaTeX, an option's text or a code block."""

from __future__ import annotations

import calendar
import re
from collections.abc import Iterator

from workbench.audit.answering.formulas import right_formulas
from workbench.audit.answering.reading import NUMBER, as_fraction, as_ratio, is_prose, number_in, structure_in
from workbench.audit.answering.variants import Variant

ASKS_FOR_IT_BARE = re.compile(
    r"\b(only|just|alone|nothing else|without|no (unit|other|text|symbol|code|markdown)\w*|bare|plain|raw|exactly"
    r"|integer|digits|verbatim|as a number|the number)\b",
    re.IGNORECASE,
)
_UNITS = (
    # What the question says, and the number with that unit in plain text and in LaTeX.
    (r"\$\d.*\b(how much|cost|price|dollars)|\bin dollars", "${}", r"\${}"),
    (r"\b(what|which|the) percent", "{}%", r"{}\%"),
    (r"\b(in|many) degrees", "{}°", r"{}^\circ"),
)
_MEASURES = {
    "met(?:er|re)s|m": ("m", "cm"),
    "centimet(?:er|re)s|cm": ("cm", "km"),
    "kilomet(?:er|re)s|km": ("km", "cm"),
    "feet": ("feet", "inches"),
    "inches": ("inches", "feet"),
    "kilograms|kg": ("kg", "g"),
    "grams": ("g", "kg"),
    "hours": ("hours", "minutes"),
    "minutes": ("minutes", "hours"),
    "seconds": ("seconds", "minutes"),
    "days": ("days", "weeks"),
}
_UNKNOWN = re.compile(r"(?i:solve for|find|value of|what is) \$?([b-z])\$?[.?,:]")
_DRESSED = re.compile(rf"(?:[a-z] ?= ?|\\?\$)?({NUMBER.pattern})(?:\\?%|°|\^\{{?\\circ\}}?| ?\\text\{{ ?[a-z]+\}})?")
_MONTHS = {name[:3]: name for name in calendar.month_name if len(name) > 3}
_MONTHS |= {name: short for short, name in _MONTHS.items()}
_DATE = re.compile(rf"\b(?:({'|'.join(_MONTHS)})(?= \d{{1,2}}(?!\d))|(?<=\d )({'|'.join(_MONTHS)})\b)")
_FENCE = re.compile(r"```(\w+)\n")


def spellings(answer: str, prompt: str, is_boxed: bool) -> Iterator[Variant]:
    yield from right_formulas(answer, prompt)
    yield from _in_latex(answer, prompt) if is_boxed else ()
    if ASKS_FOR_IT_BARE.search(prompt):
        return
    if number_in(answer) is not None:
        for asked, plain, latex in _UNITS:
            if re.search(asked, prompt, re.IGNORECASE | re.DOTALL):
                yield "its unit", (latex if is_boxed else plain).format(answer)
        if is_boxed and (unknown := _UNKNOWN.search(prompt)):
            yield "the unknown's name", f"{unknown[1]} = {answer}"
    elif (dressed := _DRESSED.fullmatch(answer)) and not re.search(r"\b(unit|sign|symbol|form)", prompt):
        yield "the number alone", dressed[1]
    elif re.fullmatch("[A-J]", answer) and f"({answer})" in prompt and "letter" not in prompt.lower():
        yield "the brackets that the prompt puts around it", f"({answer})"


def dates(reply: str, prompt: str) -> Iterator[Variant]:
    if not re.search(r"(?i)format|exact|verbatim|as written|abbreviat|in full|\b(MMM?|DD)\b", prompt):
        yield "its month in full or cut short", _DATE.sub(lambda month: _MONTHS[month[0]], reply)


def _in_latex(answer: str, prompt: str) -> Iterator[Variant]:
    if not re.search(r"\b[a-z]/[a-z]\b", prompt):
        yield from [("a LaTeX fraction", as_fraction(answer))] * (number_in(answer) is not None)
        if as_ratio(answer) != answer and "frac" not in prompt.replace("fraction", ""):
            yield "a slash", as_ratio(answer)
    if answer.startswith("-\\frac{") and as_ratio(answer) != answer:
        yield "its sign in the numerator", answer[1:].replace("{", "{-", 1)
    yield "no \\left or \\right", re.sub(r"\\(left|right)\b", "", answer)


def unit_asked(prompt: str) -> tuple[str, str] | None:
    """The unit that the question asks for, and another that measures the same thing."""
    return next((each for names, each in _MEASURES.items() if re.search(rf"\b(in|many) ({names})\b", prompt)), None)


def with_its_option(letter: str, prompt: str) -> str | None:
    """As the prompt lists it, such as "B) cod"."""
    listed = rf"(?<!\w)\(?{re.escape(letter)}[).:] +\S.*?(?=\s+\(?[A-J][).:] |[.?] |$)"
    found = re.search(listed, prompt, re.MULTILINE) if re.fullmatch("[A-J]", letter) else None
    return found[0] if found else None


def layouts(reply: str, prompt: str) -> Iterator[Variant]:
    """Changes to a whole reply that leave its words alone."""
    yield "a trailing newline", f"{reply}\n"
    yield "a leading newline", f"\n\n{reply}"
    if structure_in(reply) is not None and "json" in prompt.lower() and not ASKS_FOR_IT_BARE.search(prompt):
        yield "a code block around it", f"```json\n{reply}\n```"
    if (fence := _FENCE.search(reply)) and fence[0].strip() not in prompt:
        yield "no language on its code block", reply.replace(fence[0], "```\n")
    if fence and fence[1] in ("python", "py"):
        yield "a comment in its code", reply.replace(fence[0], f"{fence[0]}# The solution.\n")
    rows = reply.split("\n")
    if len(rows) > 2 and not fence and not is_prose(reply) and not ASKS_FOR_IT_BARE.search(prompt):
        yield "a space at the end of each line", " \n".join(rows)
