"""The filter language, such as `reward > 1 and not calls.search`. It is parsed here, and its values are bound."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable

from workbench.model.errors import InputError, suggest
from workbench.model.text import clip, encodable
from workbench.store.database import Database
from workbench.store.keys import Key, Sql, key_named, resembles_key, unquoted
from workbench.store.matching import phrase_of
from workbench.store.rows import PATH_SEPARATOR
from workbench.store.search import STEP_BITS

MOST_CHARACTERS = 10_000
_MOST_PARTS = 200
_MOST_NESTED = 8
_QUOTED = r""""(?:[^"\\]|\\.)*"|'[^']*\'"""
_KEY = rf"[^\W\d]\w*(?:\.(?:{_QUOTED}|[^\s=<>!~()]*))?"
_SIGN = r"==|!=|<>|<=|>=|!~|[=<>~:]"
_OPERATOR = rf"{_SIGN}|(?<=\s)(?:is\s+not|is|not\s+in|in|contains)\b"
_WORD = rf"{_QUOTED}|[^\s()\"'][^\s()]*"
_NEGATION = r"(?:[-!](?=[^\W\d]|[\"'(])|NOT\b)"
_COMPARISON = re.compile(rf"(?:^|(?<=[\s(]))({_KEY})\s*({_OPERATOR})\s*(\S?)", re.IGNORECASE)
_SPELLINGS = {"==": "=", ":": "=", "is": "=", "<>": "!=", "is not": "!=", "contains": "~"}
_JOINTS = ("and", "or", "not", "is", "in")
_NOTHING = ("null", "none")
_EXAMPLE = 'For example: reward > 1 and not (outcome = graded or path ~ "find_order refund").'


def is_filter(search: str) -> bool:
    """Whether a search asks for more than words. It is an error if that cannot be told."""
    bare = re.sub(_QUOTED, '""', search[:MOST_CHARACTERS])
    if re.search(rf"(?:^|[\s(]){_NEGATION}|\s(?:AND|OR)\s", bare) or any(map(_compares, _COMPARISON.finditer(bare))):
        return True
    if negated := re.search(r"(?:^|\s)not\s+(\S+)", bare, re.IGNORECASE):
        word = clip(negated[1], 40)
        raise InputError(
            f"'not {word}' may be words to find, or a word to leave out.",
            f'To find them, write not-{word} or "not {word}" with its quotes. To leave it out, write -{word}.',
        )
    if either := re.fullmatch(r"\s*([\w.]+) or ([\w.]+)( or [\w.]+)*\s*", bare):
        raise InputError(
            f"'{clip(search, 60)}' may be words to find, or a choice among words.",
            f"For a choice, write {either[1]} OR {either[2]}. To find the word 'or' too, put it in double quotes.",
        )
    return bool(re.fullmatch(r"\s*[\w.]+( and [\w.]+)+\s*", bare))


def as_filter(search: str) -> str:
    """The search in the filter language, in a form that more conditions can follow."""
    if not is_filter(search):
        words = (each.strip('"') for each in re.findall(r'"[^"]*"|\S+', search))
        return " ".join(each if each.isalnum() and each.lower() not in _JOINTS else _quoted(each) for each in words)
    return f"({search.strip()})" if re.search(r"\bor\b|\|\|", search, re.IGNORECASE) else search.strip()


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _compares(found: re.Match[str]) -> bool:
    """`order=A17` and `the reward is high` are words that a step may hold, but `score > 1` is meant as a filter."""
    key, operator, start = found.groups()
    if operator[0].isalpha():
        return resembles_key(key) and bool(re.match(r"[(\[]|n(ull|one)\b", found.string[found.start(3) :], re.I))
    if operator == ":":
        return resembles_key(key) and found.end(2) == found.start(3) and bool(start)
    is_spaced = found.end(1) < found.start(2)
    return resembles_key(key) or is_spaced or (operator[0] in "<>!" and start.isdigit())


def condition(database: Database, text: str, finds_words: bool = False) -> Sql:
    """With `finds_words`, a word that is no comparison is sought in the steps. Quoted text always is."""
    if len(text) > MOST_CHARACTERS:
        raise InputError(f"The filter is over {MOST_CHARACTERS:,} characters long.", "Shorten it.")
    parser = _Parser(database, encodable(text), finds_words)
    parsed = parser.alternatives()
    if parser.rest:
        raise parser.expected("'and' or 'or'")
    return parsed


def equal_to(key: str, value: object) -> str:
    """The filter for the sessions that have this value."""
    family, _, name = key.partition(".")
    spelled = key if re.fullmatch(r"[\w.]+", key) else f"{family}.{_quoted(name)}"
    return f"{spelled} = {_quoted(value)}"


class _Parser:
    def __init__(self, database: Database, text: str, finds_words: bool) -> None:
        self._database, self._finds_words = database, finds_words
        self.rest = text.translate(str.maketrans({"“": '"', "”": '"', "≥": ">=", "≤": "<=", "≠": "!="})).strip()
        self._parts = self._depth = 0

    def expected(self, what: str) -> InputError:
        place = f"at '{clip(self.rest, 30)}'" if self.rest else "at its end"
        return InputError(f"The filter needs {what} {place}.", _EXAMPLE)

    def _take(self, pattern: str) -> str:
        if not (found := re.match(pattern, self.rest, re.IGNORECASE)):
            return ""
        self.rest = self.rest[found.end() :].lstrip()
        return found[0]

    def _several(self, read: Callable[[], Sql], goes_on: Callable[[], object], joint: str) -> Sql:
        parts = [read()]
        while goes_on():
            parts.append(read())
        return Sql.of("({})", Sql.joined(joint, parts)) if parts[1:] else parts[0]

    def alternatives(self) -> Sql:
        return self._several(self._conjunction, lambda: self._take(r"or\b|\|\|"), " OR ")

    def _conjunction(self) -> Sql:
        def goes_on() -> object:
            is_over = re.match(r"$|\)|or\b|\|\|", self.rest, re.IGNORECASE)
            return self._take(r"and\b|&&") or (self._finds_words and not is_over)

        return self._several(self._part, goes_on, " AND ")

    def _part(self) -> Sql:
        self._parts += 1
        if self._parts > _MOST_PARTS or self._depth > _MOST_NESTED:
            limit = f"{_MOST_PARTS} conditions, or {_MOST_NESTED} levels of brackets and 'not'"
            raise InputError(f"The filter has more than {limit}.", "Simplify it. 'in (a, b, c)' takes a long list.")
        if opening := self._take(rf"\(|{_NEGATION}"):
            self._depth += 1
            inner = self.alternatives() if opening == "(" else Sql.of("NOT ({})", self._part())
            if opening == "(" and not self._take(r"\)"):
                raise self.expected("')'")
            self._depth -= 1
            return inner
        if (found := _COMPARISON.match(self.rest)) and (not self._finds_words or _compares(found)):
            self.rest = self.rest[found.end(2) :].lstrip()
            operator = " ".join(found[2].lower().split())
            return self._comparison(key_named(self._database, found[1]), _SPELLINGS.get(operator, operator))
        if name := self._take(rf"(?=(?:terms|calls)\.){_KEY}"):
            return Sql.of("{} != 0", key_named(self._database, name).sql)
        if self._finds_words or self.rest[:1] in ("'", '"'):
            if not (phrase := phrase_of(unquoted(self._word("a word or a comparison")))):
                return Sql("1")  # Punctuation is not indexed.
            return Sql(f"number IN (SELECT rowid >> {STEP_BITS} FROM search WHERE search MATCH ?)", (phrase,))
        if name := self._take(_KEY):
            raise self.expected(f"=, !=, <, <=, >, >=, ~ or 'in' after '{key_named(self._database, name).name}',")
        raise self.expected("a key, such as reward,")

    def _word(self, what: str, pattern: str = _WORD) -> str:
        if not (word := self._take(pattern)):
            raise self.expected("a closing quote" if self.rest[:1] in ("'", '"') else what)
        return word

    def _comparison(self, key: Key, operator: str) -> Sql:
        if operator in ("in", "not in"):
            return Sql.of("{}" if operator == "in" else "NOT ({})", self._membership(key))
        word = self._word(f"a value for {key.name}")
        if word.lower() in _NOTHING and operator in ("=", "!="):
            return Sql.of("{} IS NULL" if operator == "=" else "{} IS NOT NULL", key.sql)
        if operator in ("~", "!~") and not key.is_number:
            return Sql.of("{}" if operator == "~" else "NOT ({})", _containing(key, unquoted(word)))
        if "~" in operator or (not key.is_number and operator not in ("=", "!=")):
            kind, fitting = ("a number", "=, !=, <, <=, > or >=") if key.is_number else ("text", "=, !=, ~ or 'in'")
            raise InputError(f"{key.name} is {kind}, so '{operator}' does not apply.", f"Use {fitting}.")
        # A missing name differs from every name, whereas an unknown number is neither equal nor unequal.
        sign, value = operator if key.is_number else "IS" if operator == "=" else "IS NOT", self._value(key, word)
        if key.kind is not float:
            return Sql.of(f"{{}} {sign} {{}}", key.sql, value)
        # A return of 0.1 + 0.2 is shown as 0.3, so `reward = 0.3` must find it and `reward > 0.3` must not.
        low, high = (Sql.of(f"({{}} {side} 1e-12 * max(1, abs({{}})))", value, value) for side in "-+")
        if operator in ("=", "!="):
            return Sql.of(f"{{}} {'' if operator == '=' else 'NOT'} BETWEEN {{}} AND {{}}", key.sql, low, high)
        return Sql.of(f"{{}} {sign} {{}}", key.sql, low if operator in ("<", ">=") else high)

    def _membership(self, key: Key) -> Sql:
        self._word("a list in brackets", r"[(\[]")
        item = rf"{_QUOTED}|[^\s,()\[\]\"']+"
        values = [self._value(key, self._word("a value", item))]
        while self._take(","):
            values.append(self._value(key, self._word("a value", item)))
        self._word("',' or ')'", r"[)\]]")
        template = "{} IN ({})" if key.is_number else "coalesce({} IN ({}), 0)"
        return Sql.of(template, key.value, Sql.joined(", ", values))

    def _value(self, key: Key, word: str) -> Sql:
        text = unquoted(word)
        if key.choices and (text := text.lower()) not in key.choices:
            raise InputError(f"There is no {key.name} '{text}'.", suggest(text, key.choices))
        if not key.is_number:
            return Sql("?", (encodable(_path(text) if key.name == "path" else text),))
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if math.isfinite(number):
            is_whole = text.lstrip("+-").isdecimal() and abs(number) < 2**63
            return Sql("?", (int(text) if is_whole else number,))
        if resembles_key(word) and (other := key_named(self._database, word)).is_number:
            return other.sql
        raise InputError(f"{key.name} is a number, and '{clip(text, 40)}' is not.", "Write it like 1, -2 or 0.75.")


def _path(typed: str) -> str:
    return PATH_SEPARATOR.join(re.findall(r"[^\s,>→]+", typed.replace("->", " ")))


def _containing(key: Key, text: str) -> Sql:
    if key.name == "path":  # Whole tools, one after the other.
        sought = f"{PATH_SEPARATOR}{_path(text)}{PATH_SEPARATOR}"
        return Sql("instr(? || sessions.path || ?, ?) > 0", (PATH_SEPARATOR, PATH_SEPARATOR, encodable(sought)))
    return Sql.of("coalesce(instr(lower({}), lower({})), 0) > 0", key.sql, Sql("?", (encodable(text),)))
