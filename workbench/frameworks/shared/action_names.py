"""Names for the actions of a Discrete space. There is no standard place for them."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Mapping
from typing import Any

from gymnasium import spaces

_ATTRIBUTES = ("actions", "Actions", "ACTIONS", "action_names", "ACTION_NAMES", "action_meanings")
_ACTION_SECTION = re.compile(r"^\s*#+ Action Space\s*$(.*?)(?=^\s*#+ |\Z)", re.MULTILINE | re.DOTALL)
_DOCUMENTED_ACTION = re.compile(r"^\s*(?:[-*] (\d+):|\| *(\d+) *\|)([^|(\n]+)", re.MULTILINE)


def action_names(env: Any, space: Any) -> dict[str, int]:
    """Each action's number by its name, or nothing unless every action has a name of its own."""
    if not isinstance(space, spaces.Discrete):
        return {}
    numbers = range(int(space.start), int(space.start + space.n))
    for labels in _candidates(env, numbers.start):
        names = {_slug(label): number for number, label in labels.items() if number in numbers}
        if len(names) == len(numbers) and all(name and not name.lstrip("-").isdecimal() for name in names):
            return names
    return {}


def _candidates(env: Any, start: int) -> Iterator[Mapping[int, str]]:
    if callable(meanings := getattr(type(env), "get_action_meanings", None)):
        yield dict(enumerate(map(str, meanings(env)), start))
    for name in _ATTRIBUTES:
        held = vars(env).get(name, getattr(type(env), name, None))
        if isinstance(held, enum.EnumMeta):
            members: Mapping[str, enum.Enum] = held.__members__
            yield {member.value: key for key, member in members.items() if isinstance(member.value, int)}
        elif isinstance(held, (list, tuple)) and all(isinstance(item, str) for item in held):
            yield dict(enumerate(held, start))
        elif isinstance(held, dict):
            yield {key: item for key, item in held.items() if isinstance(item, str)}
            yield {item: key for key, item in held.items() if isinstance(key, str) and isinstance(item, int)}
    if section := _ACTION_SECTION.search(type(env).__doc__ or ""):
        yield {int(listed or cell): text for listed, cell, text in _DOCUMENTED_ACTION.findall(section.group(1))}


def _slug(label: str) -> str:
    return "_".join(re.findall(r"[\w-]+", label.replace("'", "").lower()))
