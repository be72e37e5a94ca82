"""What changed between two tagged values, and how to apply it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import compress
from operator import is_not
from typing import Any, Literal

from workbench.model import pointer
from workbench.model.record import Record
from workbench.model.values import MARKER_TAGS, Json, is_leaf, same


@dataclass(frozen=True)
class Change(Record):
    """One edit. Edits apply in order. For `reorder`, before and after are a dict's keys."""

    op: Literal["add", "remove", "replace", "reorder"]
    path: str
    before: Json = None
    after: Json = None

    @property
    def old(self) -> Json:
        return pointer.MISSING if self.op == "add" else self.before

    @property
    def new(self) -> Json:
        return pointer.MISSING if self.op == "remove" else self.after


def diff(before: Json, after: Json, path: str = "") -> Iterator[Change]:
    """Type-exact changes. Parts that are the same object are skipped without being read."""
    if before is after:
        return
    if type(before) is not type(after) or is_leaf(before) or is_leaf(after):
        if not same(before, after):
            yield Change("replace", path, before, after)
    elif isinstance(before, list):
        yield from _diff_lists(before, after, path)
    elif list(map(before.get, MARKER_TAGS)) != list(map(after.get, MARKER_TAGS)):
        yield Change("replace", path, before, after)
    else:
        yield from _diff_dicts(before, after, path)


def _diff_dicts(before: dict[str, Json], after: dict[str, Json], path: str) -> Iterator[Change]:
    if list(before) == list(after):
        for key in compress(before, map(is_not, before.values(), after.values())):
            yield from diff(before[key], after[key], pointer.child(path, key))
        return
    for key, old in before.items():
        new = after.get(key, pointer.MISSING)
        if new is pointer.MISSING:
            yield Change("remove", pointer.child(path, key), old)
        elif new is not old:
            yield from diff(old, new, pointer.child(path, key))
    added = [key for key in after if key not in before]
    for key in added:
        yield Change("add", pointer.child(path, key), None, after[key])
    # The order of attributes, files and rows means nothing; that of a dict's keys does.
    if "$type" not in after and "$table" not in after:
        order = [key for key in before if key in after] + added
        if order != list(after):
            yield Change("reorder", path, order, list(after))


def _diff_lists(before: list[Json], after: list[Json], path: str) -> Iterator[Change]:
    shorter = min(len(before), len(after))
    start = tail = 0
    if len(before) != len(after):
        while start < shorter and same(before[start], after[start]):
            start += 1
        while tail < shorter - start and same(before[-1 - tail], after[-1 - tail]):
            tail += 1
    paired = shorter - tail
    for index in compress(range(start, paired), map(is_not, before[start:paired], after[start:paired])):
        yield from diff(before[index], after[index], f"{path}/{index}")
    for index in reversed(range(paired, len(before) - tail)):
        yield Change("remove", f"{path}/{index}", before[index])
    for index in range(paired, len(after) - tail):
        yield Change("add", f"{path}/{index}", None, after[index])


def patch(value: Json, changes: Iterable[Change]) -> Json:
    """The value after the changes. The original is untouched and shares its unchanged parts with the result."""
    holder = [value]
    copies: dict[int, Any] = {}  # Holding each copy keeps its id from being reused.
    for change in changes:
        parent: Any = holder
        key: Any = 0
        for part in pointer.split(change.path):
            node = parent[key]
            if id(node) not in copies:
                node = parent[key] = node.copy()
                copies[id(node)] = node
            parent, key = node, int(part) if isinstance(node, list) else part
        if change.op == "remove":
            del parent[key]
        elif change.op == "reorder":
            parent[key] = {name: parent[key][name] for name in change.after}
        elif change.op == "add" and isinstance(parent, list):
            parent.insert(key, change.after)
        else:
            parent[key] = change.after
    return holder[0]
