"""The parts of observations and state that may differ between runs without counting as a difference."""

from __future__ import annotations

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass

from workbench.model import pointer
from workbench.model.episode_ids import episode_ids, random_words
from workbench.model.values import Json

MASKED = "<masked>"


@dataclass(frozen=True)
class Masks:
    """In a path, `*` stands for any one key or index. Patterns are regular expressions, sought in all text."""

    state: tuple[str, ...] = ()
    observation: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()

    def __or__(self, other: Masks) -> Masks:
        pairs = ((self.state, other.state), (self.observation, other.observation), (self.patterns, other.patterns))
        return Masks(*(tuple(dict.fromkeys(ours + theirs)) for ours, theirs in pairs))

    @property
    def touch_observations(self) -> bool:
        return bool(self.observation or self.patterns)

    def touch(self, observations: Iterable[Json]) -> bool:
        """Whether something in these may be masked, so that an action which names it has to be translated."""
        return self.touch_observations or any(map(episode_ids, observations))

    def hides_state(self, path: str) -> bool:
        return _matches(path, self.state)

    def observed(self, observation: Json, found: list[Json] | None = None) -> Json:
        """The observation with its masked parts and its episode id blanked. They are added to `found` in order."""
        found = [] if found is None else found
        observation = self.as_written(observation, found)
        return _without(episode_ids(observation), observation, found)

    def pair(self, left: Json, right: Json, known: Set[str] = frozenset()) -> tuple[Json, Json]:
        """Two observations as they are compared. `known` are the `random_words` of the environment's other episodes."""
        left, right = self.as_written(left), self.as_written(right)
        words = random_words(left, right).union(known)
        return _without(episode_ids(left, words), left, []), _without(episode_ids(right, words), right, [])

    def as_written(self, observation: Json, found: list[Json] | None = None) -> Json:
        """The same with the user's own masks alone."""
        if not self.touch_observations:
            return observation
        return self._blank(observation, "", self.observation, [] if found is None else found)

    def without_patterns(self, value: Json) -> Json:
        return self._blank(value, "", (), []) if self.patterns else value

    def _blank(self, value: Json, path: str, paths: tuple[str, ...], found: list[Json]) -> Json:
        if _matches(path, paths):
            found.append(value)
            return MASKED
        if isinstance(value, list):
            return [self._blank(item, f"{path}/{index}", paths, found) for index, item in enumerate(value)]
        if isinstance(value, dict):
            blanked: dict[str, Json] = {}
            for key, item in value.items():
                name = self._blank_text(key, found)
                while name in blanked:
                    name += "'"
                blanked[name] = self._blank(item, pointer.child(path, key), paths, found)
            return blanked
        return self._blank_text(value, found) if isinstance(value, str) else value

    def _blank_text(self, text: str, found: list[Json]) -> str:
        for pattern in self.patterns:
            found += (match.group() for match in re.finditer(pattern, text))
            text = re.sub(pattern, MASKED, text)
        return text


def _without(ids: list[str], value: Json, found: list[Json]) -> Json:
    return Masks(patterns=tuple(map(re.escape, ids)))._blank(value, "", (), found) if ids else value


def _matches(path: str, masks: tuple[str, ...]) -> bool:
    keys = path.split("/")
    return any(
        len(parts) <= len(keys) and all(part in ("*", key) for part, key in zip(parts, keys, strict=False))
        for parts in (mask.split("/") for mask in masks)
    )
