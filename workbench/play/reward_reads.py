"""The names that an environment's reward terms mention, found in their source without running it."""

from __future__ import annotations

import ast
from collections import defaultdict
from pathlib import Path

from workbench.model.description import Description
from workbench.play.open_target import OpenTarget

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def names_read(opened: OpenTarget, description: Description) -> frozenset[str]:
    """The attributes and keys that the terms read, and that the functions of the same file which they use read.

    It goes by name alone, so it suits ordering the state and proves nothing.
    """
    terms: dict[Path, set[str]] = defaultdict(set)
    for source in (term.source for term in description.terms if term.source):
        terms[opened.path_of(source)].add(source.function.rpartition(".")[2])
    names = frozenset(name for path, functions in terms.items() for name in _read_by(path, functions))
    return names | {"@files"} if "workdir" in names else names


def _read_by(path: Path, functions: set[str]) -> set[str]:
    try:
        tree = ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # It is on another machine, or half saved.
        return set()
    # A game's `step` holds its reward, and may also draw.
    defined = [node for node in ast.walk(tree) if isinstance(node, _Function) and node.name != "render"]
    names, used = set[str](), set(functions)
    while reached := [each for each in defined if each.name in used]:
        defined = [each for each in defined if each.name not in used]
        for node in (node for function in reached for node in ast.walk(function)):
            match node:
                case ast.Attribute(attr=name, ctx=ast.Load()) | ast.Subscript(slice=ast.Constant(value=str(name))):
                    names.add(name)
                    used.add(name)
                case ast.Call(func=ast.Name(id=name)):
                    used.add(name)
    return names
