"""A state as the rows of a tree, reading only what is unfolded."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

from workbench.model import pointer
from workbench.model.diff import Change
from workbench.model.values import Json, brief, entries, is_leaf, unescape_key

PAGE = 200

_WRAPPERS = ("$set", "$array")


class Node(NamedTuple):
    path: str
    name: str
    value: Json
    depth: int = 0
    more: int = 0
    """For the row that ends a page: how many children of the path are not listed."""


def children(value: Json, path: str) -> Iterator[tuple[str, str, Json]]:
    """The path, name and value of each part. The list inside a set or an array is no level of its own."""
    if isinstance(value, list):
        return ((f"{path}/{index}", str(index), item) for index, item in enumerate(value))
    if is_leaf(value):
        return iter(())
    if wrapper := _wrapper(value):
        return children(value[wrapper], f"{path}/{wrapper}")
    return ((pointer.child(path, key), unescape_key(key), item) for key, item in entries(value))


def _wrapper(value: dict[str, Json]) -> str | None:
    return next((tag for tag in _WRAPPERS if tag in value), None)


def child_count(value: Json) -> int:
    if isinstance(value, list):
        return len(value)
    if is_leaf(value):
        return 0
    if wrapper := _wrapper(value):
        return child_count(value[wrapper])
    return len(value) - sum(tag in value for tag in ("$type", "$keys", "$table", "$dtype"))


def is_table(value: Json) -> bool:
    return isinstance(value, dict) and isinstance(value.get("$table"), list)


def top_level(state: Json, changed: Container[str], read: Container[str]) -> tuple[list[Node], list[Node]]:
    """What changes and then what the reward reads; and apart from those, the constants and then the empty fields.

    While nothing is known to change or to be read, only the empty fields are set apart.
    """
    nodes = [Node(*part) for part in itertools.islice(children(state, ""), PAGE)]
    first = sorted((node for node in nodes if node.path in changed), key=lambda node: node.name.startswith(("_", "@")))
    first += (node for node in nodes if node.path not in changed and node.name in read and not is_empty(node.value))
    leading = {node.path for node in first}
    rest = sorted((node for node in nodes if node.path not in leading), key=lambda node: is_empty(node.value))
    if first:
        return first, rest
    return [node for node in rest if not is_empty(node.value)], [node for node in rest if is_empty(node.value)]


def is_empty(value: Json) -> bool:
    return value is None or value == "" or (not is_leaf(value) and not child_count(value)) or value in ([], {})


def flatten(value: Json, unfolded: Mapping[str, int], path: str = "", depth: int = 0) -> Iterator[Node]:
    """`unfolded` says how many children of each path to list."""
    limit = unfolded.get(path, PAGE)
    for child, name, item in itertools.islice(children(value, path), limit):
        yield Node(child, name, item, depth)
        if child in unfolded:
            yield from flatten(item, unfolded, child, depth + 1)
    if (more := child_count(value) - limit) > 0:
        yield Node(path, "", value, depth, more)


def route(value: Json, target: str) -> Iterator[tuple[str, int]]:
    """Each ancestor of the target that exists, with how many of its children must be listed to reach it."""
    path = ""
    while path != target:
        parts = enumerate(children(value, path), 1)
        found = next(((count, part) for count, part in parts if pointer.within(target, part[0])), None)
        if found is None:
            return
        yield path, found[0]
        path, _, value = found[1]


def marks(changes: Iterable[Change]) -> dict[str, str]:
    """`+` or `~` for each path that changed, and `•` for each that holds a change."""
    found: dict[str, str] = {}
    for change in changes:
        # A removed item's path now names its neighbour, or nothing.
        if change.op != "remove":
            found[change.path] = "+" if change.op == "add" else "~"
        parent = change.path
        while (parent := parent.rpartition("/")[0]) and parent not in found:
            found[parent] = "•"
    return found


def search(value: Json, query: str, path: str = "") -> Iterator[Node | None]:
    """Parts whose name or value holds the query, and None for each other part so that a caller can stop.

    A query with a slash in it is also looked for at the end of the path. It must be in lower case.
    """
    for child, name, item in children(value, path):
        text = item if isinstance(item, str) else brief(item, 200) if is_leaf(item) else ""
        place = child[-len(name) - len(query) :] if "/" in query else name
        yield Node(child, child[1:], item) if query in place.lower() or query in text.lower() else None
        yield from search(item, query, child)
