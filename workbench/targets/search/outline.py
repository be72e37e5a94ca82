"""What one Python file defines, imports and calls."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Function = ast.FunctionDef | ast.AsyncFunctionDef
_HEADINGS = re.compile(
    r"^(?:from [\w.]+ import [\w, *]+|import [\w., ]+)$|^class \w+(?:\([\w., \[\]]*\))?:|^ +(?:async )?def \w+",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Import:
    module: str
    """With the dots of a relative import."""
    name: str = ""


@dataclass(frozen=True, eq=False)
class Outline:
    file: Path
    text: str

    @functools.cached_property
    def tree(self) -> ast.Module:
        """Of a file that is broken or needs a newer Python than ours, only its imports, classes and methods' names."""
        return _parsed(self.text) or _parsed("\n".join(_headings(self.text))) or ast.Module([], [])

    @functools.cached_property
    def nodes(self) -> list[ast.AST]:
        return list(ast.walk(self.tree))

    @functools.cached_property
    def classes(self) -> dict[str, ast.ClassDef]:
        return {node.name: node for node in _top_level(self.tree) if isinstance(node, ast.ClassDef)}

    @functools.cached_property
    def imports(self) -> list[tuple[str, Import]]:
        """Each with the name that it binds. One name may be bound twice, as in `except ImportError`."""
        found = []
        for node in self.nodes:
            if isinstance(node, ast.Import):
                found += [(alias.asname or alias.name, Import(alias.name)) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = "." * node.level + (node.module or "")
                found += [(alias.asname or alias.name, Import(module, alias.name)) for alias in node.names]
        return found

    def calls(self, pattern: str) -> list[ast.Call]:
        """Of the functions whose last name matches."""
        if not re.search(rf"(?:{pattern})\s*\(", self.text):
            return []
        calls = (node for node in self.nodes if isinstance(node, ast.Call))
        matching = (call for call in calls if re.fullmatch(pattern, dotted(call.func).rpartition(".")[2]))
        return sorted(matching, key=lambda call: call.lineno)


def dotted(node: ast.AST | None) -> str:
    """`a.b` for the expressions `a.b` and `a.b[T]`. Empty for any other kind."""
    if isinstance(node, ast.Subscript):
        return dotted(node.value)
    if isinstance(node, ast.Attribute):
        return f"{dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def names_in(node: ast.AST) -> set[str]:
    return {dotted(each) for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute)}


def texts_in(node: ast.AST) -> Iterator[str]:
    return (each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str))


def argument(call: ast.Call, position: int, keyword: str) -> ast.expr | None:
    named = (each.value for each in call.keywords if each.arg == keyword)
    return call.args[position] if position < len(call.args) else next(named, None)


def _top_level(node: ast.AST) -> Iterator[ast.AST]:
    """Also what lies under `if` and `try`."""
    for child in ast.iter_child_nodes(node):
        yield child
        if isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _top_level(child)


def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _headings(text: str) -> Iterator[str]:
    in_class = False
    for line in _HEADINGS.findall(text):
        if not line.startswith(" "):
            in_class = line.startswith("class ")
            yield line + "\n pass" * in_class
        elif in_class:
            yield f" {line.strip()}(self, action): return action"
