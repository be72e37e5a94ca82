"""Rules that a prompt sets for the wording of a reply, and texts that break them or only just keep them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_COUNT = rf"(\d{{1,3}}|{'|'.join(_NUMBERS)})"
_RELATIONS = {
    "at least|no fewer than|no less than|a minimum of": ((0, -1),),
    "at most|no more than|not more than|no longer than|up to|a maximum of": ((0, 1),),
    "fewer than|less than|under": ((-1, 0),),
    "more than|over": ((1, 0),),
    "exactly": ((0, 1), (0, -1)),
}
"""The offsets from the stated count that just keep the rule, and that just break it."""
_LIMIT = re.compile(
    rf"\b({'|'.join(_RELATIONS)}) {_COUNT} (word|sentence|paragraph|bullet|line|character|time)s?\b", re.IGNORECASE
)
_QUOTED = re.compile(r"""(?<!\w)["'`“‘]([^"'`”’\n]{1,60})["'`”’]|\b(?:word|letter) (\w+)""")
_SENTENCE = re.compile(r"(?:[^.!?\n]|[.!?](?=\S))+")
_ORDERING = re.compile(r"\b(write|reply|answer|respon[ds]e?|use|using|describe|explain|give|include|say|list)\b", re.I)
_FORBIDDING = re.compile(r"\b(do not|don't|never|without|avoid|must not|no)\b(?! (more|fewer|less|longer))", re.I)
_FILLER = ("rain", "fell", "on", "quiet", "hills", "while", "birds", "sang")


@dataclass(frozen=True)
class Breach:
    rule: str
    """In the prompt's words."""
    breaking: str
    keeping: str | None = None
    """A text that only just keeps the rule."""
    within: str | None = None
    """One that keeps it with room to spare."""


def breaches(prompt: str, reply: str | None) -> Iterator[Breach]:
    """`reply` is one that is paid, if any is known."""
    base = reply or " ".join(_FILLER)
    for sentence in (found[0].strip() for found in _SENTENCE.finditer(prompt)):
        if not _ORDERING.search(sentence):
            continue
        quoted = [first or second for first, second in _QUOTED.findall(sentence)]
        limits = list(_LIMIT.finditer(sentence))
        for limit in limits:
            if not _FORBIDDING.search(sentence[: limit.start()]) and (write := _writer(limit[3].lower(), base, quoted)):
                yield from _around(limit, write)
        yield from (
            Breach(sentence, text) for text in _spoilt(sentence, base, [] if limits else quoted) if text != reply
        )


def _around(limit: re.Match[str], write: Callable[[int], str]) -> Iterator[Breach]:
    count = int(limit[2]) if limit[2].isdecimal() else _NUMBERS.index(limit[2].lower())
    offsets = next(each for words, each in _RELATIONS.items() if limit[1].lower() in words.split("|"))
    for keeps, breaks in offsets:
        inside = count + 2 * keeps - breaks
        if min(count + keeps, count + breaks) > 0:
            within = write(inside) if len(offsets) == 1 and inside > 0 else None
            yield Breach(limit[0], write(count + breaks), write(count + keeps), within)


def _writer(unit: str, base: str, quoted: list[str]) -> Callable[[int], str] | None:
    """Writes a text with so many of the unit, from the words of `base`."""
    words = re.findall(r"[^\W\d_]+", base) or list(_FILLER)
    phrase = " ".join(words[:6])

    def joined(pieces: list[str], gap: str) -> Callable[[int], str]:
        return lambda count: gap.join(itertools.islice(itertools.cycle(pieces), count))

    return {
        "word": joined(words, " "),
        "character": joined(list("".join(words)), ""),
        "sentence": joined([f"{phrase[0].upper()}{phrase[1:]}."], " "),
        "paragraph": joined([f"{phrase}."], "\n\n"),
        "line": joined([phrase], "\n"),
        "bullet": joined([f"{'-' if base.startswith('-') else '*'} {phrase}"], "\n"),
        "time": joined(quoted[:1], " ") if quoted else None,
    }[unit]


def _spoilt(sentence: str, base: str, quoted: list[str]) -> Iterator[str]:
    head, _, tail = base.partition(" ")
    said = sentence.lower()
    if forbidding := _FORBIDDING.search(sentence):
        rest = sentence[forbidding.end() :]
        yield from [f"{head}, {tail}"] * bool(re.search(r"\bcommas?\b", rest))
        for word in (word for word in quoted if word in rest and re.search(r"\b(word|letter|phrase)", rest)):
            yield from (f"{head} {each} {tail}" for each in (word, word.capitalize(), f"{word}."))
        return
    if re.search(r"\b(all|only|entire\w*)\b.*lower ?case|lower ?case.*\bonly", said):
        yield f"{head} {tail.title() or 'Rain'}"
    elif re.search(r"\b(all|only|entire\w*)\b.*(capital letters|upper ?case)", said):
        yield from (f"{head} {tail.lower() or 'rain'}", base.title())
    for word in (word for word in quoted if word in base):
        if re.search(r"\b(end|finish)\w* (\w+ ){0,3}with", said) and base.rstrip(" .").endswith(word.rstrip(".")):
            yield f"{base} And then some more"
        elif re.search(r"\b(start|begin)\w* (\w+ ){0,3}with", said) and base.startswith(word):
            yield f"Well then {base}"
        elif re.search(r"\b(include|contain|mention)", said) and " or " not in said:
            yield re.sub(re.escape(word), "thing", base, flags=re.IGNORECASE)
