"""Recompiles loaded functions so that their values and loops can be followed, without evaluating anything twice."""

from __future__ import annotations

import ast
import builtins
import gc
import linecache
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from types import CodeType, FunctionType
from typing import Any, TypeVar

N = TypeVar("N", bound=ast.expr | ast.stmt)

_HOOK = "__workbench_probe__"
_UNTOUCHED = ("annotation", "returns", "type_params", "pattern")
_SIMPLE = (ast.Name, ast.Attribute, ast.Subscript, ast.Call, ast.Await)
_OPERATORS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}


@dataclass(frozen=True, eq=False)
class Loop:
    """A `for` or `while` statement, or one `for` clause of a comprehension."""

    line: int
    last_line: int
    label: str
    outer: Loop | None
    is_clause: bool = False
    consumer: str = ""
    """The name of the function that a comprehension is passed to."""


@dataclass(frozen=True, eq=False)
class Probe:
    """A place where a value passes through `report`. The tracer has a method for each kind."""

    kind: str
    line: int
    loop: Loop | None
    """The innermost one around it."""
    label: str = ""
    sign: str = ""
    names: tuple[str, ...] = ()
    site: object = None
    """Shared by the probes of one comparison, or of one lookup."""


PROBES: list[Probe] = []
LOOP_AT: dict[tuple[str, int], Loop | None] = {}
"""By file and line: the innermost loop statement, of the same function, whose body holds it."""
_instrumented: set[str] = set()


def report(index: int, value: Any) -> Any:
    """Does nothing. The tracer sees the call, and reads the arguments."""
    return value


class _Prober(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self._file = file
        self._loop: Loop | None = None
        self._in_result = False
        self._consumers: dict[ast.AST, str] = {}
        self._bases: set[ast.AST] = set()
        """Expressions that are only looked into, such as `self.orders` in `self.orders[0]`."""

    def _wrap(self, value: ast.expr, kind: str, place: Any, label: str = "", sign: str = "", **more: Any) -> ast.expr:
        PROBES.append(Probe(kind, place.lineno, self._loop, label, sign, **more))
        call = ast.Call(ast.Name(_HOOK, ast.Load()), [ast.Constant(len(PROBES) - 1), value], [])
        return _located(call, value if hasattr(value, "lineno") else place)

    def _signal(self, kind: str, place: Any, *targets: ast.expr) -> ast.expr:
        """A probe of the variables in the targets. Its value is always true."""
        names = list(_variables(targets))
        values: list[ast.expr] = [*(ast.Name(name, ast.Load()) for name in names), ast.Constant(None)]
        return self._wrap(ast.Tuple(values, ast.Load()), kind, place, names=tuple(names))

    def _statement(self, kind: str, place: Any, *targets: ast.expr) -> ast.stmt:
        return _located(ast.Expr(self._signal(kind, place, *targets)), place)

    def _shown(self, node: ast.expr, kinds: tuple[type, ...] = _SIMPLE, kind: str = "value") -> ast.expr:
        if not isinstance(node, kinds):
            return self._visited(node)
        label = ast.unparse(node)
        return self._wrap(self.visit(node), kind, node, label, "→" if kind == "condition" else "=")

    def _visited(self, node: ast.expr) -> ast.expr:
        visited: ast.expr = self.visit(node)
        return visited

    def _condition(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            node.operand = self._condition(node.operand)
            return node
        return self._shown(node, kind="condition")

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(statements, [])).body  # type: ignore[no-any-return]

    def _others(self, node: Any, *done: str) -> Any:
        """Visit the other fields. Annotations and patterns must stay as they are written."""
        held = {name: getattr(node, name) for name in (*done, *_UNTOUCHED) if hasattr(node, name)}
        vars(node).update(dict.fromkeys(held))
        super().generic_visit(node)
        vars(node).update(held)
        return node

    def generic_visit(self, node: ast.AST) -> Any:
        return self._others(node)

    def visit_FunctionDef(self, node: Any) -> Any:
        around, self._loop, self._in_result = (self._loop, self._in_result), None, False
        if isinstance(node, ast.Lambda):
            node.body = self.visit(node.body)
        else:
            self._own_lines(node)
            node.body = self._block(node.body)
        self._loop, self._in_result = around
        return node

    visit_AsyncFunctionDef = visit_Lambda = visit_FunctionDef

    def _own_lines(self, node: Any) -> None:
        for line in range(max(node.lineno + 1, node.body[0].lineno), node.body[-1].end_lineno + 1):
            LOOP_AT[self._file, line] = self._loop

    def visit_For(self, node: ast.For | ast.AsyncFor | ast.While) -> list[ast.stmt]:
        outer = self._loop
        label = f"while {ast.unparse(node.test)}" if isinstance(node, ast.While) else _heading(node)
        if not isinstance(node, ast.While):
            node.iter = self.visit(node.iter)
        self._loop = Loop(node.lineno, node.body[-1].end_lineno or node.lineno, label, outer)
        self._own_lines(node)
        if isinstance(node, ast.While):
            before, first = [self._statement("loop", node)], []
            node.test = _located(ast.BoolOp(ast.And(), [self._signal("pass", node), self._condition(node.test)]), node)
        else:
            before, first = [], [self._statement("pass", node, node.target)]
            node.iter = self._wrap(node.iter, "loop", node)
        node.body = [*first, *self._block(node.body)]
        last = self._statement("failed_test" if before else "exhausted", node)
        self._loop = outer
        node.orelse = [last, *self._block(node.orelse)]
        return [*before, node]

    visit_AsyncFor = visit_While = visit_For

    def visit_ListComp(self, node: Any) -> ast.expr:
        around, self._in_result = (self._loop, self._in_result), False
        for position, clause in enumerate(node.generators):
            label, items = _heading(clause), self.visit(clause.iter)
            consumer = self._consumers.get(node, "") if clause is node.generators[-1] else ""
            self._loop = Loop(clause.target.lineno, node.end_lineno, label, self._loop, True, consumer)
            clause.iter = self._wrap(items, "inner_loop" if position else "loop", clause.target)
            tests = [self._signal("pass", clause.target, clause.target)]
            for test in clause.ifs:
                either = [self._condition(test), self._wrap(ast.Constant(False), "filtered", test)]
                tests.append(_located(ast.BoolOp(ast.Or(), either), test))
            clause.ifs = tests
        field = "value" if isinstance(node, ast.DictComp) else "elt"
        if isinstance(node, ast.DictComp):
            node.key = self.visit(node.key)
        item = getattr(node, field)
        label = "" if isinstance(item, ast.Compare | ast.Name) else ast.unparse(item)
        setattr(node, field, self._wrap(self.visit(item), "item", item, label, "→"))
        self._loop, self._in_result = around
        return self._wrap(node, "generator", node) if isinstance(node, ast.GeneratorExp) else node

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        label, site = ast.unparse(node), object()
        in_result, self._in_result = self._in_result, False
        signs = ["", *(_OPERATORS[type(operator)] for operator in node.ops)]
        labels = [ast.unparse(operand) for operand in (node.left, *node.comparators)]
        node.left, *node.comparators = (
            self._wrap(self.visit(operand), "operand", node, name, sign, site=site)
            for operand, name, sign in zip((node.left, *node.comparators), labels, signs, strict=True)
        )
        self._in_result = in_result
        return self._wrap(node, "comparison", node, label, site=site)

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        in_result, self._in_result = self._in_result, False
        node.values = [self._condition(value) for value in node.values]
        self._in_result = in_result
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        node.left, node.right = (self._shown(side, _SIMPLE[1:]) for side in (node.left, node.right))
        return node

    def visit_If(self, node: ast.If | ast.IfExp) -> Any:
        in_result, self._in_result = self._in_result, False
        node.test = self._condition(node.test)
        self._in_result = in_result
        return self._others(node, "test")

    visit_IfExp = visit_If

    def visit_Return(self, node: ast.Return | ast.Yield) -> ast.AST:
        in_result, self._in_result = self._in_result, True
        self.generic_visit(node)
        self._in_result = in_result
        return node

    visit_Yield = visit_Return

    def visit_Name(self, node: ast.Name) -> ast.AST:
        is_shown = self._in_result and isinstance(node.ctx, ast.Load) and node not in self._bases
        return self._wrap(node, "name", node, node.id) if is_shown else node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        node.value = self._wrap(self.visit(node.value), "value", node, node.target.id, "=")
        return node

    def visit_Assign(self, node: ast.Assign | ast.AugAssign | ast.AnnAssign) -> Any:
        if node.value is None:
            return node
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        label, node.value = ast.unparse(targets[0]), self.visit(node.value)
        if isinstance(node, ast.AugAssign):
            sign = ast.unparse(ast.BinOp(ast.Name("a"), node.op, ast.Name("b")))[2:-2]
            node.value = self._wrap(node.value, "increment", node, label, f"{sign}=")
        elif isinstance(targets[0], ast.Attribute | ast.Subscript):  # Reading it back could run code.
            node.value = self._wrap(node.value, "value", node, label, "=")
        return [node, self._statement("variables", node, *targets)] if any(_variables(targets)) else node

    visit_AugAssign = visit_AnnAssign = visit_Assign

    def visit_Call(self, node: ast.Call) -> Any:
        called = node.func
        self._bases.add(called)
        if isinstance(called, ast.Name) and node.args and not any(each.arg == "key" for each in node.keywords):
            self._consumers[node.args[0]] = called.id
        if not isinstance(called, ast.Attribute):
            return self.generic_visit(node)
        if called.attr == "get" and node.args and not isinstance(node.args[0], ast.Starred):
            self._others(node, "func")
            called.value, node.args[0] = self._lookup(node, called.value, node.args[0])
            return node
        if isinstance(called.value, ast.Name):
            self._bases.add(called.value)
        called.value = self.visit(called.value)
        return self._others(node, "func")

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if isinstance(node.ctx, ast.Load):
            node.value = self._read(node, node.value, node.attr)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if not isinstance(node.ctx, ast.Load) or isinstance(node.slice, ast.Slice | ast.Tuple):
            return self.generic_visit(node)
        node.value, node.slice = self._lookup(node, node.value, self.visit(node.slice))
        return node

    def _read(self, node: ast.expr, holder: ast.expr, key: object, kind: str = "read") -> ast.expr:
        self._bases.add(holder)
        return self._wrap(self.visit(holder), kind, node, sign="." if node in self._bases else "", site=key)

    def _lookup(self, node: ast.expr, holder: ast.expr, key: ast.expr) -> tuple[ast.expr, ast.expr]:
        if isinstance(key, ast.Constant):
            return self._read(node, holder, key.value), key
        site, sign = object(), "." if node in self._bases else ""
        return self._read(node, holder, site, "holder"), self._wrap(key, "key", node, sign=sign, site=site)


def _variables(targets: Iterable[ast.expr]) -> Iterator[str]:
    for target in targets:
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, ast.Tuple | ast.List):
            yield from _variables(target.elts)
        elif isinstance(target, ast.Starred):
            yield from _variables([target.value])


def _heading(loop: ast.For | ast.AsyncFor | ast.comprehension) -> str:
    target = ast.unparse(loop.target)
    return f"for {target[1:-1] if target.startswith('(') else target} in {ast.unparse(loop.iter)}"


def _located(node: N, place: Any) -> N:
    """On the place's first line alone, so that a probe makes no other line seem to run."""
    node.lineno = node.end_lineno = place.lineno
    node.col_offset = node.end_col_offset = place.col_offset
    return node


def parse_file(file: str) -> ast.Module | None:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):
        return None


def instrument(files: Iterable[str]) -> None:
    """Swap the code of every function from these files. There is no way back, so use a scratch instance.

    A generator or coroutine keeps the code that it began with, so call this before it begins.
    """
    setattr(builtins, _HOOK, report)
    compiled: list[CodeType] = []
    for file in set(files) - _instrumented:
        _instrumented.add(file)
        if tree := parse_file(file):
            probed = ast.fix_missing_locations(_Prober(file).visit(tree))
            compiled += _nested(compile(probed, file, "exec", dont_inherit=True))
    counts = Counter(map(_identity, compiled))
    replacements = {_identity(code): code for code in compiled if counts[_identity(code)] == 1}
    if not replacements:
        return
    gc.unfreeze()
    for candidate in gc.get_objects():
        if type(candidate) is FunctionType and (code := replacements.get(_identity(candidate.__code__))):
            candidate.__code__ = code


def _identity(code: CodeType) -> tuple[Any, ...]:
    return code.co_filename, code.co_firstlineno, code.co_name, code.co_freevars


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
