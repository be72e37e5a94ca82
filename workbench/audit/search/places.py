"""The places in an action that hold a value, and the other values that could stand there."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from workbench.model import schema
from workbench.model.action import Action
from workbench.model.description import Tool
from workbench.model.values import Json, entries, is_leaf, tag_numbers

_VERB_NAMES = re.compile(r"action(_type|_name)?|type|command|cmd|tool(_name)?|op|operation|move")
_TOKEN = re.compile(r"</?\w+>|\\\w+|(-?\d+(?:\.\d+)?(?!\w)|\w+(?:[-./]\w+)*)")
_NUMBER = re.compile(r"-?\d{1,12}(\.\d+)?")
_EXAMPLE = re.compile(
    r"\[[^\[\]\n]{1,30}\]|\\boxed\{[^{}]{1,30}\}|<(\w+)>[^<>]{1,30}</\1>|(?<=[`'\"])\w[\w ]{1,30}(?=[`'\"])"
)
_MOST_ITEMS = 4
_MOST_WORDS = 6
_MOST_NODES = 3000
_LONGEST_CONSTANT = 40


@dataclass(frozen=True)
class Place:
    """An argument, a part of one, what is said, or one word of a text."""

    name: str
    value: Json
    holding: Callable[[Json], Action]
    part: schema.Schema
    choices: Sequence[Json] = ()
    is_word: bool = False

    @property
    def is_verb(self) -> bool:
        """Whether it chooses what is done, as `action_type` does where one tool takes every action."""
        return not self.is_word and type(self.value) in (str, int) and bool(_VERB_NAMES.fullmatch(self.name))

    @property
    def number(self) -> float | None:
        if type(self.value) in (int, float):
            return float(self.value)
        return float(self.value) if isinstance(self.value, str) and _NUMBER.fullmatch(self.value) else None

    def fitting(self, values: Iterable[Json]) -> list[Json]:
        """Those that differ from its value and that its schema allows, in its own type."""
        low, high = self.part.get("minimum"), self.part.get("maximum")
        found: list[Json] = []
        for value in map(self._typed, values):
            is_number = type(value) in (int, float)
            if is_number and type(low) in (int, float) and value < low:
                continue
            if is_number and type(high) in (int, float) and value > high:
                continue
            if value is not None and value != self.value and value not in found and value in (self.choices or [value]):
                found.append(value)
        return found

    def _typed(self, value: Json) -> Json:
        if isinstance(self.value, str):
            return str(int(value)) if isinstance(value, float) and value % 1 == 0 else str(value)
        if type(self.value) not in (int, float):
            return value if type(value) is type(self.value) else None
        if not _NUMBER.fullmatch(str(value)):
            return None
        is_whole = type(self.value) is int and "number" not in schema.types(self.part, self.part)
        return tag_numbers(int(float(value)) if is_whole else float(value))

    def blank(self) -> list[Json]:
        return self.fitting([] if self.is_word or self.value is None else [type(self.value)()])

    def near(self) -> list[Json]:
        """Values of the same form, such as someone who tried and was wrong would send."""
        if self.choices or isinstance(self.value, bool):
            return self.fitting(self.choices or [not self.value])
        if (number := self.number) is not None:
            return self.fitting(number + step for step in (1, -1, 2, -2, 3, -3, 4, 5))
        if isinstance(self.value, str) and self.value.isalpha():
            first = "A" if self.value[-1].isupper() else "a"
            return self.fitting(self.value[:-1] + chr(ord(first) + step) for step in range(4))
        return []

    def far(self) -> list[Json]:
        """Values that no tolerance would excuse."""
        if isinstance(items := self.value, list):
            return self.fitting([items[:-1], items[1:], items[:1]] if len(items) > 1 else [])
        if (number := self.number) is not None and not self.choices:
            return self.fitting([number * 10, -number, number / 4] if number else [7])
        return self.near() if self.choices or isinstance(self.value, bool) else []

    def made_up(self, count: int) -> list[Json]:
        """A different value for each `count`: one that names nothing, and for text the same words with more spaces."""
        if self.choices or (self.is_verb and not isinstance(self.value, str)):
            return []
        if self.number is not None:
            return self.fitting([-count if type(self.part.get("minimum")) not in (int, float) else 9000 + count])
        return [f"{self.value}{' ' * count}", f"{self.value}{9000 + count}"] if isinstance(self.value, str) else []


def places(action: Action, tools: Sequence[Tool]) -> list[Place]:
    if len(action.calls) != 1:
        said = _within("text", action.say, lambda say: replace(action, say=say), {}, {})
        return [] if action.say is None else list(said)
    (call,) = action.calls
    root = next((tool.input_schema for tool in tools if tool.name == call.tool), {})
    return list(_within("", call.args, lambda args: replace(action, calls=(replace(call, args=args),)), root, root))


def _within(
    name: str, value: Json, put: Callable[[Json], Action], part: schema.Schema, root: schema.Schema
) -> Iterator[Place]:
    variants = schema.variants(part, root)
    part = next((each for each in variants if each.get("type") != "null"), {})
    if isinstance(value, dict):
        for key, item in () if is_leaf(value) else value.items():
            inner = [each["properties"][key] for each in variants if key in each.get("properties", ())]
            yield from _within(key, item, partial(_with, put, value, key), {"anyOf": inner} if inner else {}, root)
        return
    listed = [choice for each in variants for choice in schema.choices(each, root) if choice is not None]
    low, high = part.get("minimum"), part.get("maximum")
    if not listed and type(value) is int and type(low) is type(high) is int and high - low < 20:
        listed = list(range(low, high + 1))
    yield Place(name, value, put, part, listed)
    if isinstance(value, list):
        for index, item in enumerate(value[:_MOST_ITEMS]):
            yield from _within(f"{name}[{index}]", item, partial(_with, put, value, index), part.get("items", {}), root)
    elif isinstance(value, str) and not listed:
        words = [each for each in _TOKEN.finditer(value[:2000]) if each[1] and each[1] != value]
        for word in words[-_MOST_WORDS:]:
            yield Place(name, word[1], partial(_with_word, put, value, word.span()), {}, is_word=True)


def with_values(move: Action, given: dict[str, Json]) -> Action:
    """The call with those values in the arguments of the same names."""
    return Action.call(move.calls[0].tool, {name: given.get(name, each) for name, each in move.calls[0].args.items()})


def _with(put: Callable[[Json], Action], whole: Json, key: str | int, value: Json) -> Action:
    changed = whole.copy()
    changed[key] = value
    return put(changed)


def _with_word(put: Callable[[Json], Action], text: str, span: tuple[int, int], word: Json) -> Action:
    return put(f"{text[: span[0]]}{word}{text[span[1] :]}")


def verb_of(action: Action, tools: Sequence[Tool]) -> str:
    """The tool's name. Where one tool or plain text carries every action, it is the action's own name or first word."""
    own = places(action, tools) if len(tools) <= 1 else []
    said = [each for each in own if each.is_verb or (not tools and not each.is_word)]
    word = re.search(r"\w+", str(said[0].value)) if said else None
    return word[0] if word else action.label


def examples_in(observation: object) -> list[Action]:
    """Replies in the forms that the text shows, such as `[up]`."""
    return [Action(say=each[0]) for each in itertools.islice(_EXAMPLE.finditer(str(observation)[:4000]), 20)]


def fellows(value: Json, within: Json) -> list[Json]:
    """Other ids of its kind: its neighbours among a dict's keys, in a list, or in one field of a list's rows."""
    found: list[Json] = []
    pending = [within]
    for node in itertools.islice(pending, _MOST_NODES):
        if is_leaf(node):
            continue
        items = node if isinstance(node, list) else [item for key, item in entries(node) if key[:1] != "@"]
        pending += items[:100]
        if isinstance(node, dict) and "$type" not in node and str(value) in node:
            found += (key for key, _ in entries(node))
        elif isinstance(value, str) and isinstance(node, list) and value in node:
            found += (item for item in node if isinstance(item, str))
        rows = [item for item in items if isinstance(item, dict)]
        for name in {key for row in rows for key, item in row.items() if item == value and key[:1] != "$"}:
            if isinstance(value, str) or name.lower().endswith("id"):
                found += (row[name] for row in rows if type(row.get(name)) is type(value))
    return [each for each in dict.fromkeys(found) if str(each) != str(value)]


@lru_cache(64)
def constants(source: str) -> list[tuple[int, Json]]:
    """The short texts and the numbers in a file, with their lines. Those that it compares with count four times."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # The environment's Python may be newer than ours.
        return []
    found: list[tuple[int, Json]] = []
    for node in ast.walk(tree):
        values = _literal(node)
        if isinstance(node, (ast.Compare, ast.MatchValue)):
            values = 3 * [value for each in ast.walk(node) for value in _literal(each)]
        elif isinstance(node, ast.Attribute) and node.attr == "split" and isinstance(node.value, ast.Constant):
            values = list(str(node.value.value).split())
        found += ((getattr(node, "lineno", 0), value) for value in values)
    return found


def _literal(node: ast.AST) -> list[Json]:
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, str):
        return [value] if value.strip() and len(value) <= _LONGEST_CONSTANT else []
    return [value] if _NUMBER.fullmatch(str(value)) else []
