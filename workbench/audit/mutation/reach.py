"""The reward code: the terms' functions, and the user's functions and named numbers that they use.

Names are followed as they are written, which finds code that no task runs. A method of an object of unknown class is
every method of that name. The calls that the tasks were seen to make add what no name leads to.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass

from workbench.audit.mutation.module import Function, Module, name_of, number
from workbench.audit.mutation.prose import logic

_Definition = tuple[Module, ast.AST]
SeenCall = tuple[ast.AST | None, int, _Definition]
"""The calling function if there is one, its line, and the function that ran."""
_BUILT_IN_METHODS = {name for kind in (dict, list, set, str) for name in dir(kind)}


@dataclass(frozen=True)
class Part:
    """A function with the nodes of its logic, the value of a named number, or an expression that makes a function."""

    module: Module
    name: str
    node: ast.AST
    logic: Sequence[ast.AST] = ()
    is_term: bool = False


def reward_code(
    terms: Sequence[tuple[Module, Function]], modules: Sequence[Module], seen: Sequence[SeenCall] = ()
) -> list[Part]:
    parts: dict[ast.AST, Part] = {}
    roots = {function for _, function in terms}
    graders = {module.parents[function] for module, function in terms}
    pending: list[_Definition] = [*terms, *(called for caller, _, called in seen if caller is None)]
    while pending:
        module, node = pending.pop(0)
        if node in parts:
            continue
        if isinstance(node, Function):
            parts[node] = Part(module, name_of(node), node, logic(node, node in roots), node in roots)
            pending += _decorators(node, module, modules, graders)
        elif isinstance(node, ast.expr):
            holder = module.parents[node]
            names = _assigned(holder) if isinstance(holder, (ast.Assign, ast.AnnAssign)) else []
            parts[node] = Part(module, names[0] if names else name_of(holder), node, list(ast.walk(node)))
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and number(node.value) is not None:
            parts[node] = Part(module, _assigned(node)[0], node.value)
        if part := parts.get(node):
            pending += _named(part, modules, graders)
            pending += _seen_from(part, seen, modules, graders)
    return list(parts.values())


def _named(part: Part, modules: Sequence[Module], graders: Set[ast.AST]) -> Iterator[_Definition]:
    for node in part.logic:
        parent = part.module.parents[node]
        is_called = isinstance(parent, ast.Call) and parent.func is node
        for module, meaning in _meanings(node, part.module, modules, graders):
            value = meaning.value if isinstance(meaning, (ast.Assign, ast.AnnAssign)) else None
            # What `ok = between(0, 206)` was made from is part of what `ok(x)` does.
            yield module, value if is_called and value else meaning


def _decorators(
    function: Function, module: Module, modules: Sequence[Module], graders: Set[ast.AST]
) -> Iterator[_Definition]:
    """Those that the user wrote."""
    for decorator in getattr(function, "decorator_list", ()):
        name = decorator.func if isinstance(decorator, ast.Call) else decorator
        if any(_meanings(name, module, modules, graders)):
            yield module, decorator


def _seen_from(
    part: Part, seen: Iterable[SeenCall], modules: Sequence[Module], graders: Set[ast.AST]
) -> Iterator[_Definition]:
    """What it and the functions inside it called, other than for a reason or a message."""
    module, everything = part.module, set(ast.walk(part.node))
    if not (calls := [(line, called) for caller, line, called in seen if caller in everything]):
        return
    prose = everything.difference(part.logic)
    said = {meaning for node in prose for _, meaning in _meanings(node, module, modules, graders)}
    lines = {getattr(node, "lineno", None) for node in part.logic}
    prose_lines = {node.lineno for node in prose if isinstance(node, ast.expr)}
    for line, (other, function) in calls:
        is_formatting = line in prose_lines and name_of(function) in ("__str__", "__repr__", "__format__")
        if line in lines and function not in said and not is_formatting:
            yield other, function


def _meanings(node: ast.AST, module: Module, modules: Sequence[Module], graders: Set[ast.AST]) -> Iterator[_Definition]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
        for scope in module.around(node):
            if isinstance(scope, Function) and _binds(scope, node.id):
                yield from ((module, each) for each in _defined(scope, node.id) if isinstance(each, Function))
                return
        yield from _global(node.id, module, modules, set())
    elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
        yield from _attribute(node, module, modules, graders)


def _attribute(
    node: ast.Attribute, module: Module, modules: Sequence[Module], graders: Set[ast.AST]
) -> Iterator[_Definition]:
    owner = name_of(node.value)
    imported = {alias.asname or alias.name.rpartition(".")[2]: alias.name for _, alias in _imports(module)}
    if owner in imported and (named := _called(imported[owner], modules)):
        for other in named:
            yield from _global(node.attr, other, modules, set())
        return
    classes = [(each, part) for each in modules for part in each.parents if isinstance(part, ast.ClassDef)]
    parameter = _parameter(node.value, module)
    known = {owner} & {part.name for _, part in classes}
    if owner in ("self", "cls", "super"):
        known = {part.name for part in module.around(node) if isinstance(part, ast.ClassDef)}
    elif parameter and parameter.annotation:
        known = set(re.findall(r"\w+", ast.unparse(parameter.annotation)))
    if known and "Any" not in known:
        family = _family(known, [part for _, part in classes])
        classes = [(each, part) for each, part in classes if part.name in family]
    elif node.attr in _BUILT_IN_METHODS or owner in imported:
        return
    elif parameter is None:
        # The environment is reached as `self` or as a parameter, so `self.db.execute` is not its tool `execute`.
        classes = [(each, part) for each, part in classes if part not in graders]
    parent = module.parents[node]
    is_called = isinstance(parent, ast.Call) and parent.func is node
    for each, part in classes:
        for member in _defined(part, node.attr):
            is_property = any("property" in name_of(mark) for mark in getattr(member, "decorator_list", ()))
            if is_called or is_property or known:
                yield each, member


def _parameter(node: ast.expr, module: Module) -> ast.arg | None:
    signatures = (scope.args for scope in module.around(node) if isinstance(scope, Function))
    parameters = (each for signature in signatures for each in ast.walk(signature) if isinstance(each, ast.arg))
    return next((each for each in parameters if isinstance(node, ast.Name) and each.arg == node.id), None)


def _family(names: set[str], classes: Sequence[ast.ClassDef]) -> set[str]:
    """Those classes, with their ancestors and their descendants."""
    above, below = set(names), set(names)
    for _ in classes:
        above |= {name_of(base) for each in classes if each.name in above for base in each.bases}
        below |= {each.name for each in classes if below.intersection(map(name_of, each.bases))}
    return above | below


def _global(name: str, module: Module, modules: Sequence[Module], seen: set[Module]) -> Iterator[_Definition]:
    yield from ((module, node) for node in _defined(module.tree, name))
    for statement, alias in _imports(module):
        if isinstance(statement, ast.ImportFrom) and (alias.asname or alias.name) in (name, "*"):
            for other in _called(statement.module or "", modules):
                if other not in seen:
                    yield from _global(name if alias.name == "*" else alias.name, other, modules, seen | {module})


def _imports(module: Module) -> Iterator[tuple[ast.AST, ast.alias]]:
    return ((parent, node) for node, parent in module.parents.items() if isinstance(node, ast.alias))


def _called(dotted: str, modules: Sequence[Module]) -> list[Module]:
    return [module for module in modules if module.name == dotted.rpartition(".")[2]]


def _binds(function: Function, name: str) -> bool:
    return any(_defined(function, name)) or any(
        (isinstance(node, ast.arg) and node.arg == name)
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        for node in ast.walk(function)
    )


def _defined(scope: ast.AST, name: str) -> Iterator[ast.AST]:
    """The functions and assignments of that name in the scope itself."""
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, Function):
            if name_of(node) == name:
                yield node
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):
            if name in _assigned(node):
                yield node.value if isinstance(node.value, ast.Lambda) else node
        elif isinstance(node, (ast.stmt, ast.ExceptHandler)) and not isinstance(node, ast.ClassDef):
            yield from _defined(node, name)


def _assigned(node: ast.Assign | ast.AnnAssign) -> list[str]:
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return [target.id for target in targets if isinstance(target, ast.Name)]
