"""The texts in observations, actions and state, and the words by which they are recognised."""

from __future__ import annotations

import itertools
import posixpath
import re
from collections.abc import Iterator

from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.values import Json, entries, is_leaf, unescape_key

PROBE = "zq_probe"
FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]*\w\.[A-Za-z]\w{0,5}\b(?![.(]\w)")
ANSWER_WORDS = r"answer|solution|expect|gold|truth|reference|correct|oracle"
LIKE_AN_ANSWER = re.compile(rf"{ANSWER_WORDS}|fixed|patch|\.orig|\.bak", re.IGNORECASE)
_MOST_LEAVES = 5000


def leaves(value: Json, path: str = "") -> Iterator[tuple[str, Json]]:
    """Each plain or unreadable value with its path, the shallow ones first."""
    pending = [(path, value)]
    for where, item in itertools.islice(pending, _MOST_LEAVES):
        if isinstance(item, list):
            pending += ((f"{where}/{index}", each) for index, each in enumerate(item[:200]))
        elif is_leaf(item):
            yield where, item
        else:
            pending += ((pointer.child(where, key), each) for key, each in entries(item))


def keys_of(path: str) -> list[str]:
    return list(map(unescape_key, pointer.split(path)))


def tables_in(state: Json) -> list[str]:
    """The names of the SQLite tables that have rows."""
    holders = dict.fromkeys(path.rsplit("/", 2)[0] for path, _ in leaves(state))
    return [keys_of(path)[-1] for path in holders if pointer.lookup(state, f"{path}/$table") is not pointer.MISSING]


def as_read(value: Json) -> str:
    """Much as an agent would read it: each value after its key, with no escapes."""
    if isinstance(value, list):
        return "[" + ", ".join(map(as_read, value)) + "]"
    if is_leaf(value):
        return "" if value is None else str(value)
    return "{" + ", ".join(f"{key}: {as_read(item)}" for key, item in entries(value)) + "}"


def sent_in(action: Action) -> str:
    return " ".join([action.say or "", *(as_read(call.args) for call in action.calls)])


def names_file(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(posixpath.basename(name))}(?![\w-]|\.\w)", text))
