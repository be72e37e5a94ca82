"""What a function does with a parameter and calls its results, read from its source. This stands in for type hints."""

from __future__ import annotations

import ast
import inspect
import textwrap
from dataclasses import dataclass, field
from typing import Any

from workbench.frameworks.shared.text_turns import parameters_of

_DEEPEST_CALL = 3
_DUMPS = ("dict", "model_dump", "json", "model_dump_json", "__dict__")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_CONVERSIONS = ("float", "int", "bool", "round", "array", "asarray", "float32", "tensor")


@dataclass
class Usage:
    attributes: dict[str, None] = field(default_factory=dict)
    keys: dict[str, None] = field(default_factory=dict)
    compared: dict[Any, None] = field(default_factory=dict)
    """The constants that it is compared with."""
    is_object: bool = False
    is_mapping: bool = False
    is_text: bool = False
    unpacked_into: Any = None
    """The class in `Action(**parameter)`."""


def usage_of(function: Any, parameter: str, owner: type) -> Usage:
    """Follows the parameter into the owner's methods and the module's functions."""
    usage = Usage()
    _read(function, parameter, owner, usage, 0)
    return usage


def returned_names(function: Any) -> tuple[tuple[str, ...], ...]:
    """For each `return a, b` of the function itself, what the values are called. One without a name has ""."""
    functions = (each for each in ast.walk(_tree_of(function)) if isinstance(each, _FUNCTIONS))
    own = ast.walk(next(functions, ast.Pass()))
    nested = {node for each in functions for node in ast.walk(each)}
    returned = (each.value for each in own if isinstance(each, ast.Return) and each not in nested)
    return tuple(tuple(map(_name_of, each.elts)) for each in returned if isinstance(each, ast.Tuple))


def _name_of(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        is_conversion = node.args and _name_of(node.func) in _CONVERSIONS
        return _name_of(node.args[0] if is_conversion else node.func)
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _tree_of(function: Any) -> ast.AST:
    try:
        return ast.parse("if 1:\n" + textwrap.indent(inspect.getsource(function), " "))
    except (OSError, TypeError, SyntaxError):
        return ast.Pass()


def _read(function: Any, parameter: str, owner: type, usage: Usage, depth: int) -> None:
    tree = _tree_of(function := inspect.unwrap(function))

    def is_it(node: ast.AST | None) -> bool:
        if isinstance(node, ast.BoolOp):  # As in `(options or {})`.
            return is_it(node.values[0])
        return isinstance(node, ast.Name) and node.id == parameter

    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    for node in sorted(ast.walk(tree), key=lambda node: (getattr(node, "lineno", 0), getattr(node, "col_offset", 0))):
        if isinstance(node, ast.Attribute) and is_it(node.value):
            if node.attr in _DUMPS:
                usage.is_object = True
            elif node not in called:
                usage.attributes[node.attr], usage.is_object = None, True
            else:
                usage.is_mapping |= hasattr(dict, node.attr)
                usage.is_text |= hasattr(str, node.attr)
        elif isinstance(node, ast.Subscript) and is_it(node.value):
            _note_key(usage, node.slice)
        elif isinstance(node, ast.Compare) and is_it(node.left):
            listed = getattr(node.comparators[0], "elts", node.comparators[:1])
            usage.compared |= {each.value: None for each in listed if _is_constant(each, (str, int))}
        elif isinstance(node, ast.Call):
            if isinstance(node.func, ast.Attribute) and is_it(node.func.value) and node.func.attr in ("get", "pop"):
                _note_key(usage, next(iter(node.args), None))
            callee, skipped = _callee(node.func, function, owner)
            if any(each.arg is None and is_it(each.value) for each in node.keywords):
                usage.is_mapping, usage.unpacked_into = True, callee
            if inspect.isfunction(callee) and depth < _DEEPEST_CALL:
                passed = [*zip(list(parameters_of(callee))[skipped:], node.args, strict=False)]
                for name, value in (*passed, *((each.arg, each.value) for each in node.keywords)):
                    if name and is_it(value):
                        _read(callee, name, owner, usage, depth + 1)


def _callee(node: ast.expr, function: Any, owner: type) -> tuple[Any, int]:
    """What is called, and how many of its parameters the call does not name."""
    if isinstance(node, ast.Name):
        return getattr(function, "__globals__", {}).get(node.id), 0
    if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == "self":
        method = inspect.getattr_static(owner, node.attr, None)
        return getattr(method, "__func__", method), int(not isinstance(method, staticmethod))
    return None, 0


def _note_key(usage: Usage, node: Any) -> None:
    if _is_constant(node, (str,)):
        usage.keys[node.value], usage.is_mapping = None, True


def _is_constant(node: Any, kinds: tuple[type, ...]) -> bool:
    return isinstance(node, ast.Constant) and type(node.value) in kinds
