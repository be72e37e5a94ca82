"""Choosing a mask for a difference, and carrying masked ids from a record into its replay."""

from __future__ import annotations

from workbench.model.action import Action
from workbench.model.masks import Masks
from workbench.model.values import Json, map_text
from workbench.play.comparison import Difference

# Most specific first, so that a mask hides as little as it can.
_VOLATILE_TEXT = (
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?",
    r"\d\d:\d\d:\d\d(?:\.\d+)?",
    r"0x[0-9a-f]{6,}",
    r"\b1\d{9}(?:\.\d+|\d{3,9})?\b",
    r"(?<![0-9a-z])[0-9a-f]{6,}(?![0-9a-z])",
    r"\d+\.\d+ ?(?:ms|s)\b",
)
_SHORTEST_EMBEDDED_ID = 6


def mask_for(difference: Difference) -> Masks | None:
    """The narrowest mask that hides a difference between observations, or None if only hiding them all would."""
    if not difference.path.startswith("/observation"):
        return None
    if path := difference.path.removeprefix("/observation"):
        whole: Masks | None = Masks(observation=(path,))
    else:
        whole = None
    before, after = difference.before, difference.after
    if isinstance(before, str) and isinstance(after, str):
        needed = Masks()
        for pattern in _VOLATILE_TEXT:
            found: tuple[list[Json], list[Json]] = [], []
            for text, matches in zip((before, after), found, strict=True):
                Masks(patterns=(pattern,)).observed(needed.observed(text), matches)
            if found[0] != found[1]:
                needed |= Masks(patterns=(pattern,))
            if needed.observed(before) == needed.observed(after):
                return needed
    return whole


class Aliases:
    """What each masked value of a record is called in its replay, so that later actions can name the new one."""

    def __init__(self, masks: Masks) -> None:
        self._masks = masks
        self._names: dict[str, str] = {}

    def learn(self, recorded: Json, replayed: Json) -> None:
        old: list[Json] = []
        new: list[Json] = []
        self._masks.observed(recorded, old)
        self._masks.observed(replayed, new)
        for before, after in zip(old, new, strict=False):
            if isinstance(before, str) and isinstance(after, str) and before != after:
                self._names[before] = after

    def apply(self, action: Action) -> Action:
        if not self._names:
            return action
        data = action.to_json()
        return Action.from_json(
            {
                key: value if key in ("tool", "op", "secrets") else map_text(value, self._renamed)
                for key, value in data.items()
            }
        )

    def _renamed(self, value: str) -> str:
        for before, after in self._names.items():
            if value == before or len(before) >= _SHORTEST_EMBEDDED_ID:
                value = value.replace(before, after)
        return value
