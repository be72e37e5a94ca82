"""Telling a function's logic from what it only says: reasons, messages and logs, which no task should have to pin."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from workbench.audit.mutation.module import Function, name_of

_LOGGING = {"print", "debug", "info", "warn", "warning", "error", "exception", "critical"}


def logic(function: Function, is_term: bool) -> list[ast.AST]:
    """The nodes of the body and the defaults that can bear on the result."""
    body = function.body if isinstance(function.body, list) else [function.body]
    roots: list[ast.AST] = [*function.args.defaults, *filter(None, function.args.kw_defaults), *body]
    everything = list(_walk(roots, set()))
    said = {part for node in everything for part in _said(node, is_term)}
    while True:
        nodes = list(_walk(roots, said))
        read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        read.update(name for node in nodes if isinstance(node, (ast.Global, ast.Nonlocal)) for name in node.names)
        # A variable that only prose reads is prose too, and so is a branch that holds nothing else.
        more = {node for node in nodes if _only_sets_unread(node, read) or _only_holds(node, said)}
        if not more:
            return nodes
        said |= more


def _walk(roots: list[ast.AST], skipped: set[ast.AST]) -> Iterator[ast.AST]:
    pending = roots[::-1]
    while pending:
        if (node := pending.pop()) not in skipped:
            yield node
            pending += reversed(list(ast.iter_child_nodes(node)))


def _said(node: ast.AST, is_term: bool) -> Iterator[ast.AST]:
    match node:
        case ast.Return(value=ast.Tuple(elts=[_, reason])) if is_term or is_text(reason):
            yield reason
        case ast.Raise():
            yield from ast.iter_child_nodes(node)
        case ast.Assert(msg=ast.expr() as message):
            yield message
        case ast.Expr(value=ast.Call() as call) if name_of(call) in _LOGGING:
            yield node
        case ast.keyword(arg="timeout"):  # Not prose, but only a task that raced the clock could pin it.
            yield node
        case ast.AnnAssign(annotation=annotation) | ast.arg(annotation=ast.expr() as annotation):
            yield annotation


def is_text(node: ast.expr) -> bool:
    match node:
        case ast.JoinedStr() | ast.Constant(value=str()):
            return True
        case ast.IfExp(body=left, orelse=right) | ast.BinOp(left=left, right=right):
            return is_text(left) or is_text(right)
        case ast.Call(func=ast.Attribute(value=receiver, attr="join" | "format")):
            return is_text(receiver)
    return False


def _only_sets_unread(node: ast.AST, read: set[str]) -> bool:
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name not in read and not name.startswith("_")  # `_ = act()` is there for what it does.
        case ast.AugAssign(target=ast.Name(id=name), value=value):
            return name not in read and is_text(value)
    return False


def _only_holds(node: ast.AST, said: set[ast.AST]) -> bool:
    return isinstance(node, ast.If) and said.issuperset((*node.body, *node.orelse))
