"""Plausible actions with no model: shapes from the tools' schemas, values from what the episode has shown."""

from __future__ import annotations

import itertools
import json
import math
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from workbench.model import pointer, schema
from workbench.model.action import Action
from workbench.model.offers import offer_in
from workbench.model.session import Recording
from workbench.model.values import Json, entries, is_leaf, untag

_MOST_SEEN = 400
_LONGEST_VALUE = 60
_DEEPEST = 5
_MOST_SLOTS = 4
_JSON_TYPES: dict[type, tuple[str, ...]] = {
    bool: ("boolean",),
    int: ("integer", "number"),
    float: ("number",),
    str: ("string",),
    list: ("array",),
    dict: ("object",),
}
_WORD = re.compile(r"-?\d+(?:\.\d+)?\b|[\w./-]*\w")


@dataclass(frozen=True)
class Slot:
    """A place in an action for a value: an argument of a tool, or else what is said, or a named field of that."""

    tool: str | None
    name: str
    arguments: dict[str, Json]
    as_text: bool

    def holding(self, value: Json) -> Action:
        if self.tool is None and not self.name:
            return Action(say=str(value))
        arguments = {**self.arguments, self.name: str(value) if self.as_text else value}
        return Action(say=as_json(arguments)) if self.tool is None else Action.call(self.tool, arguments)

    def is_used_by(self, action: Action) -> bool:
        return any(call.tool == self.tool for call in action.calls) if self.tool else action.say is not None


def as_json(value: Json) -> str:
    """As a model would write it."""
    return json.dumps(untag(value), ensure_ascii=False, default=str)


class ActionMaker:
    def __init__(self, seed: int, reads_state: bool = True) -> None:
        self._rng = random.Random(seed)
        self._in_state: list[tuple[str, Any]] | None = None if reads_state else []
        self._observed: list[tuple[str, Any]] = []
        self._words: list[Any] = []
        self._steps_read = 0

    def chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def slots(self, recording: Recording, value: Json, name: str = "", most: int | None = _MOST_SLOTS) -> list[Slot]:
        """The likeliest places where such a value could be sent. `name` is what the state calls it."""
        if value is None or value is pointer.MISSING:
            return []
        self._read(recording)
        scalar, kinds = not isinstance(value, (list, dict)), _JSON_TYPES[type(value)]
        found, bound = [], recording.description.reply_schema
        forms: dict[str | None, schema.Schema] = {tool.name: tool.input_schema for tool in recording.tools_at(0)}
        for tool, root in (forms | ({None: bound} if bound else {})).items():
            for argument, part in schema.properties(root, root).items():
                accepted = {str(variant.get("type")) for variant in schema.variants(part, root)}
                listed = schema.choices(part, root)
                fits = value in listed if listed else bool(accepted & {*kinds, "None"})
                if fits or (scalar and not listed and "string" in accepted):
                    found.append(Slot(tool, argument, self._object(root, root, 0), not fits))
        found.sort(key=lambda slot: (slot.name.lower() not in name.lower(), slot.as_text))
        said = [Slot(None, "", {}, True)] if scalar and recording.description.accepts_text and not bound else []
        return [*found[:most], *said]

    def _read(self, recording: Recording) -> None:
        if self._in_state is None:
            state = recording.state_at(len(recording.steps) - 1)
            self._in_state = list(itertools.islice(_scalars("", state), _MOST_SEEN))
        for step in recording.steps[self._steps_read :]:
            self._observed += itertools.islice(_scalars("", step.observation), _MOST_SEEN)
            if isinstance(step.observation, str):
                self._words += map(_number_or_word, _WORD.findall(step.observation[:2000]))
        self._steps_read = len(recording.steps)
        del self._observed[_MOST_SEEN:-_MOST_SEEN], self._words[_MOST_SEEN:-_MOST_SEEN]

    def next(self, recording: Recording) -> Action:
        last = len(recording.steps) - 1
        self._read(recording)
        tools = recording.tools_at(last)
        if not tools or (recording.description.accepts_text and self._rng.random() < 0.08):
            if bound := recording.description.reply_schema:
                return Action(say=as_json(self._value("answer", bound, bound, 0)))
            return Action(say=str(self._pick("answer", (str, int, float)) or "ok"))
        if legal := legal_actions(recording, last):
            return Action.call(tools[0].name, dict.fromkeys(tools[0].parameters, self._rng.choice(legal)))
        # Tools with arguments come up more: those without tend to end the episode or only look.
        (tool,) = self._rng.choices(tools, [3 if tool.parameters else 1 for tool in tools])
        return Action.call(tool.name, self._object(tool.input_schema, tool.input_schema, 0))

    def _object(self, part: schema.Schema, root: schema.Schema, depth: int) -> dict[str, Json]:
        required = part.get("required", ())
        return {
            name: self._value(name, inner, root, depth + 1)
            for name, inner in schema.properties(part, root).items()
            if name in required or (depth < _DEEPEST and self._rng.random() < 0.3)
        }

    def _value(self, name: str, part: Any, root: schema.Schema, depth: int) -> Json:
        rng = self._rng
        part = rng.choice(schema.variants(part, root))
        if listed := schema.choices(part, root):
            return rng.choice(listed)
        kind = part.get("type")
        if kind == "null" or depth > 2 * _DEEPEST:
            return None
        if kind == "boolean":
            return rng.random() < 0.5
        if kind in ("integer", "number"):
            return self._number(name, part)
        if kind == "object":
            return self._object(part, root, depth)
        if kind == "array":
            count = part.get("minItems", 0) or min(rng.randint(0, 2) * (depth < _DEEPEST), part.get("maxItems", 2))
            items = part.get("prefixItems") or [part.get("items", {})] * count
            return [self._value(name, item, root, depth + 1) for item in items]
        text = str(self._pick(name, (str,)) or rng.choice(("a", "test", "1")))
        return text.ljust(part.get("minLength", 0), "a")[: part.get("maxLength")]

    def _number(self, name: str, part: schema.Schema) -> float:
        whole = part["type"] == "integer"
        low, high = _bound(part, "minimum", 1), _bound(part, "maximum", -1)
        seen = self._pick(name, (int,) if whole else (int, float))
        bounded = low is not None and high is not None
        fits = seen is not None and (low is None or seen >= low) and (high is None or seen <= high)
        if fits and not bounded:
            return int(seen) if whole else float(seen)
        low = low if low is not None else 0 if high is None else high - 10
        high = high if high is not None else low + 10
        return (
            self._rng.randint(math.ceil(low), max(math.ceil(low), math.floor(high)))
            if whole
            else min(high, max(low, round(self._rng.uniform(low, high), 3)))
        )

    def _pick(self, name: str, kinds: tuple[type, ...]) -> Any:
        """A value of those kinds: one seen under a like name, a word of the observations, or any at all."""
        stem = name.lower().removesuffix("_id").rstrip("s")
        seen = [*self._observed, *(self._in_state or ())]
        alike = [value for key, value in seen if stem and stem in key.lower()]
        words = set(self._words)
        pools = (
            ([value for value in alike if value in words], 8),
            (alike, 4),
            (self._words, 1),
            ([value for _, value in seen], 1),
        )
        fitting = [(kept, weight) for pool, weight in pools if (kept := [v for v in pool if type(v) in kinds])]
        if not fitting:
            return None
        return self._rng.choice(self._rng.choices([pool for pool, _ in fitting], [weight for _, weight in fitting])[0])


def legal_actions(recording: Recording, index: int) -> list[Json] | None:
    """The values that a game's one argument may take after that step, where its info or observation lists them."""
    step, tools = recording.steps[index], recording.tools_at(index)
    if len(tools) != 1 or len(tools[0].parameters) != 1:
        return None
    root, (part,) = tools[0].input_schema, tools[0].parameters.values()
    if offer := offer_in(step):
        name, listed = offer
        if "mask" not in name:
            return listed
        if "integer" in schema.types(part, root):
            return [number for number, allowed in enumerate(listed, int(part.get("minimum", 0))) if allowed]
    return None


def _bound(part: schema.Schema, key: str, inward: int) -> float | None:
    """The inclusive bound. An infinite one is tagged, and so counts as none."""
    if isinstance(limit := part.get(f"exclusive{key.title()}"), (int, float)):
        return limit + inward * (0.5 if part["type"] == "integer" else 1e-6)
    return limit if isinstance(limit := part.get(key), (int, float)) else None


def _scalars(key: str, value: Json) -> Iterator[tuple[str, Any]]:
    """Short values with the key they stand under. The keys of a dict count as values of the dict's own name."""
    if isinstance(value, list):
        for item in value:
            yield from _scalars(key, item)
    elif not is_leaf(value):
        for name, item in entries(value):
            if isinstance(item, dict):
                yield key, name
            yield from _scalars(key if name.startswith("$") else name, item)
    elif type(value) in (int, float) or (isinstance(value, str) and 0 < len(value) <= _LONGEST_VALUE):
        yield key, value


def _number_or_word(word: str) -> Any:
    if not re.fullmatch(r"-?\d{1,15}(\.\d+)?", word):
        return word
    return float(word) if "." in word else int(word)
