"""Finding the random id that an environment gives each episode, which is no difference between two runs."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator

from workbench.model.values import Json, dumps

_WORDS = ("episode", "rollout", "trajectory")
_WORD = f"(?P<word>{'|'.join(_WORDS)})"
_UUID = "[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
# A padded counter is not random: it tells how many episodes came before, which is a leak.
_RANDOM = f"(?:{_UUID}|(?!0000)[0-9a-f]{{6,64}})"
_ID = f"(?P<id>(?:[a-z]{{1,20}}[-_]){{0,3}}{_RANDOM})(?![0-9a-z])"
_NAME = f"{_WORD}[-_ ]?(?:uu)?id"
_KEY = re.compile(f"_*(?:current_)?{_WORD}(?:[-_ ]?(?:uu)?id)?", re.IGNORECASE)
_IS_RANDOM = re.compile(f"(?<![0-9a-z]){_RANDOM}(?![0-9a-z])", re.IGNORECASE)
_IN_TEXT = [
    re.compile(rf"(?<!\w){pattern}", re.IGNORECASE)
    for pattern in (
        rf"{_NAME}(?: is)?\W{{1,6}}{_ID}",
        rf"{_WORD}[\W_]{{1,4}}(?!\d{{6,7}}\b){_ID}",
        rf"{_WORD}\b[^\n\d]{{1,24}}?\b(?P<id>{_UUID})\b",
    )
]
_MIXED = re.compile(r"(?=.*\d).*[a-f]", re.IGNORECASE)
_LONGEST_ID = 128


def episode_ids(value: Json, words: Container[str] = _WORDS) -> list[str]:
    """Random-looking text that is labelled as the id of an episode, by its key or by the words before it.

    Several different ids under one label are data, such as a list of a podcast's episodes, and do not count.
    """
    return [each for word, ids in _by_word(value).items() if word in words for each in ids]


def random_words(*values: Json) -> set[str]:
    """The labels under which any of these has an id with both digits and letters.

    One without may be a date, a count or a word. It may also be random, but then hardly on both sides of a comparison.
    """
    labelled = ((word, each) for value in values for word, ids in _by_word(value).items() for each in ids)
    return {word for word, each in labelled if any(map(_MIXED.match, _IS_RANDOM.findall(each)))}


def _by_word(value: Json) -> dict[str, list[str]]:
    if not isinstance(value, (str, dict, list)) or not _has_word(value if isinstance(value, str) else dumps(value)):
        return {}
    by_word: dict[str, set[str]] = {}
    for word, found in _labelled(value, ""):
        by_word.setdefault(word.lower(), set()).add(found)
    # An id may also be shown shortened, so the longest comes first.
    groups = ((word, sorted(ids, key=lambda each: (-len(each), each))) for word, ids in by_word.items())
    return {word: ids for word, ids in groups if all(other in ids[0] for other in ids)}


def is_other_episode_id(path: str, before: Json, after: Json) -> bool:
    """Whether two texts at that place in the state differ in their episode ids alone."""
    if not (isinstance(before, str) and isinstance(after, str)):
        return False
    sides = [{path.rpartition("/")[2]: text} for text in (before, after)]
    old, new = (episode_ids(side, random_words(*sides)) for side in sides)
    return bool(old and new) and before.replace(old[0], new[0]) == after


def _has_word(text: str) -> bool:
    return any(map(text.lower().__contains__, _WORDS))


def _labelled(value: Json, key: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _labelled(item, key if name == "$value" else name)
    elif isinstance(value, list):
        for item in value:
            yield from _labelled(item, "")
    elif isinstance(value, str):
        label = _KEY.fullmatch(key)
        if label and len(value) <= _LONGEST_ID and " " not in value and _IS_RANDOM.search(value):
            yield label["word"], value
        elif _has_word(value):
            yield from ((match["word"], match["id"]) for pattern in _IN_TEXT for match in pattern.finditer(value))
