"""The hidden state as a tree that unfolds on request."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Iterator

from textual.content import Content

from workbench.model import pointer
from workbench.model.diff import Change
from workbench.model.text import counted
from workbench.model.values import ATTRIBUTES, Json
from workbench.ui import display
from workbench.ui.widgets.rows import Rows
from workbench.ui.widgets.state_nodes import (
    PAGE,
    Node,
    child_count,
    children,
    flatten,
    is_empty,
    is_table,
    marks,
    route,
    top_level,
)

MARK_STYLES = {"+": display.GOOD, "-": display.BAD, "~": display.WARN, "•": display.WARN}
_LISTED_BY_NAME = ("scope", "folder", "sqlite", "schema")
_FOLD = "fold"
"""In place of a path, for the row that stands for the constants and the empty fields."""
_LEAST_FOLDED = 6


class StateTree(Rows):
    cursor_needs_focus = True

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.nodes: list[Node] = []
        self._state: Json = None
        self._marks: dict[str, str] = {}
        self._unfolded: dict[str, int] = {}
        self._matches: list[Node] | None = None
        self._changed: Container[str] = ()
        self._read: Container[str] = ()
        self._shows_all = False

    def show(
        self, state: Json, changes: Iterable[Change], changed: Container[str] = (), read: Container[str] = ()
    ) -> None:
        """`changed` holds the top-level paths that any step changes, and `read` the names that the reward reads."""
        self._state, self._marks, self._changed, self._read = state, marks(changes), changed, read
        self._rebuild()

    def show_matches(self, matches: list[Node] | None) -> None:
        """List these in place of the tree. None brings the tree back."""
        if matches is not self._matches:
            self._matches = matches
            self._rebuild()

    @property
    def node(self) -> Node | None:
        return self.nodes[self.cursor] if self.nodes and not self._on_fold else None

    @property
    def _on_fold(self) -> bool:
        return bool(self.nodes) and self.nodes[self.cursor].path == _FOLD

    def go_to(self, path: str) -> None:
        """Unfold down to the path, or to what is left of it."""
        for ancestor, needed in route(self._state, path):
            self._unfolded[ancestor] = max(self._unfolded.get(ancestor, PAGE), needed)
        self._matches = None
        self._shows_all |= any(pointer.within(path, node.path) for node in self._top_level()[1])
        self._rebuild(path)
        self.reveal(self.cursor)

    def _top_level(self) -> tuple[list[Node], list[Node]]:
        first, rest = top_level(self._state, self._changed, self._read)
        return (first, rest) if len(rest) >= _LEAST_FOLDED else (first + rest, [])

    def _listed(self) -> Iterator[Node]:
        if child_count(self._state) > PAGE:
            yield from flatten(self._state, self._unfolded)
            return
        first, rest = self._top_level()
        empty = sum(is_empty(node.value) for node in rest)
        counts = (f"{count} {word}" for count, word in ((len(rest) - empty, "unchanged"), (empty, "empty")) if count)
        fold = [Node(_FOLD, ", ".join(counts), [node.name for node in rest])] if rest else []
        for node in (*first, *fold, *(rest if self._shows_all else ())):
            yield node
            if node.path in self._unfolded:
                yield from flatten(node.value, self._unfolded, node.path, 1)

    def _rebuild(self, path: str | None = None) -> None:
        if path is None:
            # A cursor that nobody has moved stays on top while the order changes.
            path = self.nodes[self.cursor].path if self.nodes and (self.cursor or self.has_focus) else ""
        self.nodes = list(self._listed()) if self._matches is None else self._matches
        nearest = [row for row, node in enumerate(self.nodes) if not node.more and pointer.within(path, node.path)]
        self.cursor = nearest[-1] if nearest else 0
        self.rows_changed()

    @property
    def row_count(self) -> int:
        return len(self.nodes)

    def row(self, index: int, width: int) -> Content:
        node = self.nodes[index]
        margin = "  " * min(node.depth, width // 4)
        if node.more:
            return display.hint(f"{margin}  … {node.more:,} more: `Enter`")
        if node.path == _FOLD:
            names = "" if self._shows_all else f": {', '.join(node.value)}"
            return display.line(f"{'▾' if self._shows_all else '▸'} {node.name}{names}", display.MUTED)
        count, mark = child_count(node.value), self._marks.get(node.path, "")
        unfolded = node.path in self._unfolded and self._matches is None
        style = MARK_STYLES[mark] if mark else display.MUTED if node.name.startswith(("@", "_")) else display.PRIMARY
        return Content.assemble(
            (margin + ("▾ " if count and unfolded else "▸ " if count else "  "), display.MUTED),
            display.line(f"{node.name} {mark}".rstrip(), f"bold {style}" if mark else style, width),
            " ",
            _summary(node.value, count, unfolded, max(8, width - len(margin) - len(node.name) - len(mark) - 4)),
        )

    def action_sideways(self, direction: int) -> None:
        node = self.node
        if self._on_fold:
            self._shows_all = direction > 0
            self._rebuild(_FOLD)
        if node is None or self._matches is not None:
            return
        if direction > 0 and not node.more and child_count(node.value):
            self._unfolded.setdefault(node.path, PAGE)
            self._rebuild()
        elif direction < 0 and not node.more and node.path in self._unfolded:
            del self._unfolded[node.path]
            self._rebuild()
        elif direction < 0 and node.depth:
            self.move_to(next(row for row in range(self.cursor, -1, -1) if self.nodes[row].depth < node.depth))

    def action_choose(self) -> None:
        node = self.node
        if node is None:
            self.action_sideways(-1 if self._shows_all else 1)
            return
        if node.more:
            row = self.cursor
            self._unfolded[node.path] = self._unfolded.get(node.path, PAGE) + 5 * PAGE
            self._rebuild()
            self.rows_changed(row)
        elif self._matches is None and child_count(node.value) and not is_table(node.value):
            self.action_sideways(-1 if node.path in self._unfolded else 1)
        else:
            super().action_choose()


def _summary(value: Json, count: int, unfolded: bool, width: int) -> Content:
    if is_table(value):
        # A large frame lists its first rows, and the digest that follows them has the full count.
        rows = value.get("…", {}).get("rows", count - (ATTRIBUTES in value))
        return display.plain(f"table, {counted(rows, 'row')}", display.MUTED)
    if isinstance(value, str) and "\n" in value[:-1]:
        lines = value.count("\n", 0, -1) + 1
        return display.plain(f"{counted(lines, 'line')} ", display.MUTED) + display.value(value, width)
    if not count:
        return display.value(value, width)
    size = display.plain(f"({count:,}) ", display.MUTED)
    if not unfolded and isinstance(value, dict) and value.get("$type") in _LISTED_BY_NAME:
        names = (name for _, name, _ in itertools.islice(children(value, ""), width // 3))
        return size + display.line(", ".join(names), display.MUTED)
    return size if unfolded else size + display.value(value, width, display.MUTED)
