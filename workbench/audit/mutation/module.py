"""One of the user's Python files, parsed, with what is needed to find a place in its text."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator
from pathlib import PurePath

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Module:
    """Offsets count bytes of UTF-8, as the parser's columns do."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.data, self.tree = path, text.encode(), ast.parse(text)
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self._starts = [0, *itertools.accumulate(map(len, self.data.splitlines(keepends=True)))]
        file = PurePath(path)
        self.name = file.parent.name if file.stem == "__init__" else file.stem

    def span(self, node: ast.expr) -> tuple[int, int]:
        start = self._starts[node.lineno - 1] + node.col_offset
        return start, self._starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)

    def text(self, node: ast.expr) -> str:
        return self.data[slice(*self.span(node))].decode()

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """What holds the node, innermost first."""
        while node in self.parents:
            node = self.parents[node]
            yield node

    def function_at(self, line: int, name: str) -> Function | None:
        """`line` is the first, decorators included."""
        for node in self.parents:
            if isinstance(node, Function) and name in ("", name_of(node)) and line in (first_line(node), node.lineno):
                return node
        return None


def first_line(function: Function) -> int:
    return min(part.lineno for part in (function, *getattr(function, "decorator_list", ())))


def name_of(node: ast.AST) -> str:
    """What a definition is called, or the last name of a reference or a call."""
    if isinstance(node, ast.Call):
        return name_of(node.func)
    if isinstance(node, ast.Lambda):
        return "<lambda>"
    return getattr(node, "name", None) or getattr(node, "attr", None) or getattr(node, "id", "")


def number(node: ast.AST | None) -> int | float | None:
    """The value of a number that is written out, with its sign. A bool is not one."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        value = number(node.operand)
        return None if value is None else -value
    if isinstance(node, ast.Constant) and isinstance(node.value, (int, float)) and not isinstance(node.value, bool):
        return node.value
    return None
