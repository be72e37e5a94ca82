"""Where a class takes its seed, its task and the user's arguments: in the constructor, in `reset`, or in a setter."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from workbench.frameworks.plain import hints
from workbench.frameworks.plain.usage import usage_of
from workbench.frameworks.shared.text_turns import parameters_of

Place = Literal["constructor", "setter", "reset"]
EMPTY = inspect.Parameter.empty

_HOLDERS = ("options", "config", "request", "req", "params", "payload", "body")
_SEED = re.compile(r"(random_|rng_|base_|env_|episode_)?seed|random_state")
# From the surest name to the least sure.
_TASK = [
    re.compile(rf"((default|target|initial|start|current|selected)_)?({words})")
    for words in (
        r"task(_?(id|name|key|slug))?",
        r"task_(mode|type|level|difficulty|index|idx|num|number|tier)",
        r"difficulty(_level)?|level|tier",
        r"scenario(_(id|name|type))?",
        r"task_(config|cfg|def|definition|spec|data)",
        r"mode",
    )
]


@dataclass(frozen=True)
class Input:
    place: Place
    name: str
    hint: Any = Any
    default: Any = None
    inside: str | None = None
    """The parameter that holds it, such as `options`."""
    is_chosen: bool = False
    """Whether the user said that it takes the task."""

    @property
    def is_required(self) -> bool:
        return self.default is EMPTY

    def __str__(self) -> str:
        owner = {"constructor": "the constructor's", "reset": "reset()'s", "setter": "the setter's"}[self.place]
        return f"{owner} `{self.inside}.{self.name}`" if self.inside else f"{owner} `{self.name}`"


def inputs_of(function: Callable[..., Any], place: Place, owner: type) -> list[Input]:
    """Its parameters, with the keys that it reads from `**keywords` or from a parameter such as `options`."""
    is_class = isinstance(function, type)
    written = function.__init__ if is_class else function
    parameters = list(parameters_of(function).values())
    found = []
    for each in parameters[1:] if parameters and parameters[0].name == "self" else parameters:
        hint = hints.hint_of(function if hints.is_record(function) else written, each.name)
        if each.kind is each.VAR_KEYWORD:
            found += [Input(place, key) for key in usage_of(written, each.name, owner).keys]
        elif each.kind is not each.VAR_POSITIONAL:
            found.append(Input(place, each.name, hint, each.default))
            kind = hints.options_of(hint)[0]
            if each.name in _HOLDERS and hints.is_record(kind):
                for key, part in hints.schema_of(kind, {})["properties"].items():
                    found.append(Input(place, key, hints.hint_of(kind, key), part.get("default"), each.name))
            elif each.name in _HOLDERS and place == "reset":  # A constructor's dict would replace all its defaults.
                found += [Input(place, key, inside=each.name) for key in usage_of(written, each.name, owner).keys]
    return found


def seed_inputs(inputs: list[Input]) -> list[Input]:
    return [each for each in inputs if _SEED.fullmatch(each.name)]


def task_inputs(inputs: list[Input], chosen: str) -> list[Input]:
    """The surest one, which is `reset`'s among equals, and any other that is required."""
    if chosen:
        return [replace(each, is_chosen=True) for each in inputs if each.name == chosen]
    ranks = {
        index: (rank, each.place != "reset")
        for index, each in enumerate(inputs)
        for rank, pattern in enumerate(_TASK)
        if pattern.fullmatch(each.name)
    }
    ranked = [inputs[index] for index in sorted(ranks, key=ranks.__getitem__)]
    return [each for each in ranked if each is ranked[0] or each.is_required]
