"""An environment's own solution to an episode. It is found without playing, so a bad key shows as an unpaid one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from workbench.drivers.worker_driver import Driver
from workbench.frameworks.registry import framework_named
from workbench.model import pointer, schema
from workbench.model.action import Action
from workbench.model.action_text import sole_argument
from workbench.model.description import Tool
from workbench.model.errors import WorkbenchError
from workbench.model.session import Recording
from workbench.model.values import MARKER_TAGS, Json, cuts, entries, is_cut, is_leaf, tag_numbers, untag
from workbench.play.answer_forms import as_asked, prompt_text

_TRUE = r"(?:correct|expected|gold|golden|true|reference|ref|final|right|ground_?truth|target|secret|hidden)"
_KEY_NAMES = [
    re.compile(pattern)
    for pattern in (
        rf"{_TRUE}_?answers?|answer_?key|ground_?truths?|gt",
        r"answers?|ans",
        rf"gold|golden|{_TRUE}_(?:label|output|result|response|reply|text|letter|choice|option|solution|sql|query)",
        r"(?:canonical_)?solutions?",
        rf"expected|reference|truth|correct|label|targets?|secret|{_TRUE}_(?:word|number|value|code)",
    )
]
"""The likeliest first."""
_DOUBTFUL = len(_KEY_NAMES) - 1
_ANSWERING = re.compile(r"submit|answer|guess|respond|reply", re.IGNORECASE)
_ASKS = re.compile(
    r"answer|truth|\b(?:reply|respond|say|tell|what|which|who|how (?:many|much))\b|boxed|####", re.IGNORECASE
)
_MOST_FIELDS = 3000
_DEEPEST = 2


class NoReference(WorkbenchError):
    exit_code = 0

    def __init__(self, message: str, hint: str = "Write a policy of your own: --policy FILE.py:NAME", detail: str = ""):
        super().__init__(message, hint, detail)


@dataclass(frozen=True)
class Key:
    """A hidden value that is named like the answer."""

    path: str
    value: Any
    in_row: bool
    rank: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_sure(self) -> bool:
        """False for a name such as `target`, which may be a goal and not an answer."""
        return self.rank < _DOUBTFUL

    def __str__(self) -> str:
        return f"{'row' if self.in_row else 'state'} {self.path}"


@dataclass(frozen=True)
class Reference:
    """Finish the episode after the actions, if they leave it running."""

    actions: tuple[Action, ...]
    source: str
    key: Key | None = None
    """None for a solution that the environment ships."""
    must_end: bool = False
    """The key may be only a goal, such as a place to walk to. It is no solution unless sending it ends the episode."""


def reference_of(recording: Recording, instance: Callable[[], Driver]) -> Reference:
    """For an episode that has been reset. `instance` gives its own instance, or a pristine one. Raises NoReference."""
    session = recording.session
    if "solution" in recording.description.abilities:
        if (actions := instance().solution(session.scenario, session.seed)) is None:
            raise NoReference("The environment ships no solution to this scenario.")
        return Reference(tuple(actions), "solution")
    key = key_of(recording, hidden_row(recording, instance))
    action, is_sure = answer_action(recording, key.value, key.name)
    if not is_sure and not action.calls:  # Saying it would end the episode, whatever the task was.
        raise NoReference(f"The prompt asks for no answer, so '{key.name}' is taken for the result of using the tools.")
    return Reference((action,), str(key), key, must_end=not is_sure or not (key.is_sure or key.in_row))


def next_answer(recording: Recording, key: Key) -> Action | None:
    """Where the last turn put another key in that one's place in the state, as a quiz of several questions does."""
    last = len(recording.steps) - 1
    before, now = (pointer.lookup(recording.state_at(index), key.path) for index in (last - 1, last))
    if key.in_row or not key.is_sure or now in (before, None, "", pointer.MISSING):
        return None
    return answer_action(recording, untag(now), key.name)[0]


def hidden_row(recording: Recording, instance: Callable[[], Driver]) -> dict[str, Any]:
    """The scenario's row of data. Empty where the environment has none."""
    scenario, framework = recording.session.scenario, framework_named(recording.description.framework)
    row = pointer.lookup(recording.state_at(0), f"/{framework.row_key}") if framework.row_key else None
    is_whole = isinstance(row, dict) and next(cuts(row), None) is None
    if not is_whole and scenario is not None and isinstance(own := instance().scenario_row(scenario), dict):
        return own
    return {key: value for key, value in untag(row).items() if key not in MARKER_TAGS} if isinstance(row, dict) else {}


def key_of(recording: Recording, row: dict[str, Any]) -> Key:
    """The row's likeliest field, or else the first state's. Raises NoReference."""
    empty = None
    for in_row in (True, False):
        keys = sorted(keys_in(tag_numbers(row) if in_row else recording.state_at(0), in_row), key=lambda key: key.rank)
        for key in keys:
            if key.value not in (None, "", [], {}):
                return key
            empty = empty or key
            if in_row and key.value != "":  # A lesser field would hide the gap. But some frameworks fill in "".
                raise NoReference(f"The key '{key.name}' is empty.", "Fill it in.")
    if empty and empty.in_row:
        raise NoReference(f"The key '{empty.name}' is empty.", "Fill it in.")
    raise NoReference("The environment ships no solution, and no field of its row or state is named like an answer.")


def keys_in(value: Json, in_row: bool) -> Iterator[Key]:
    """Shallow ones first. Lists are passed over: they hold the other rows, or the turns so far."""
    pending: list[tuple[str, Json]] = [("", value)]
    for path, item in itertools.islice(pending, _MOST_FIELDS):
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|[ -]", "_", path.rpartition("/")[2]).lower().strip("_")
        rank = next((rank for rank, pattern in enumerate(_KEY_NAMES) if pattern.fullmatch(name)), None)
        is_flag = rank == _DOUBTFUL and isinstance(item, bool) and not in_row
        if rank is not None and not is_flag and not is_cut(item):
            found = untag(item)
            is_choice = isinstance(found, list) and found and name.endswith("s")  # Any of them is right.
            yield Key(path, found[0] if is_choice else found, in_row, rank)
        elif isinstance(item, dict) and not is_leaf(item) and path.count("/") <= _DEEPEST:
            pending += ((pointer.child(path, key), each) for key, each in entries(item) if key[:1] != "@")


def answer_action(recording: Recording, value: Any, name: str = "") -> tuple[Action, bool]:
    """The turn that gives this answer in the form that the prompt asks for, and whether it is surely the right turn.

    `name` is what the environment calls the answer. Raises NoReference.
    """
    tools, prompt = recording.tools_at(0), prompt_text(recording.as_shown(recording.steps[0]).observation)
    takers = [(tool, argument) for tool in tools if (argument := _one_argument(tool))]
    named = [
        (tool, argument) for tool, argument in takers if argument == name or _ANSWERING.search(tool.name + argument)
    ]
    if not named and recording.description.accepts_text:
        return Action(say=as_asked(value, prompt)), not tools or bool(_ASKS.search(f"{name} {prompt}"))
    for tool, argument in named or takers[: len(tools) == 1]:
        if (sent := _as_argument(value, tool, argument, prompt)) is not None:
            return Action.call(tool.name, {argument: sent}), bool(named)
    raise NoReference(f"No tool takes the key '{name}' as its one argument.")


def _one_argument(tool: Tool) -> str | None:
    """The argument that makes a whole call. Of several optional ones, that is the one for an answer."""
    optional = () if tool.input_schema.get("required") else tool.parameters
    return sole_argument(tool) or next(filter(_ANSWERING.search, optional), None)


def _as_argument(value: Any, tool: Tool, argument: str, prompt: str) -> Json:
    """A key that does not fit is sent all the same, since it may be a bad one. None if it never could fit."""
    part, root = tool.parameters[argument], tool.input_schema
    types = schema.types(part, root) - {"null"}
    if choices := schema.choices(part, root):
        return next((each for each in choices if str(each) == str(value)), tag_numbers(value))
    if types == {"string"} or (isinstance(value, str) and (not types or "string" in types)):
        return as_asked(value, prompt)
    if isinstance(value, (list, dict)) and types and not types & {"array", "object"}:
        return None
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,18}(\.\d+)?", value.strip()):
        return float(value) if "." in value else int(value)
    return tag_numbers(value)
