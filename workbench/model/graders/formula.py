"""The arithmetic of a multi grader. It is parsed, never run as Python."""

from __future__ import annotations

import ast
import itertools
import math
import operator
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from workbench.model.errors import InputError, suggest

_TOKEN = re.compile(r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>[^\W\d]\w*)|\*\*|\S")
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "min": lambda *values: min(values),
    "max": lambda *values: max(values),
    "abs": abs,
    "floor": math.floor,
    "ceil": math.ceil,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "log": math.log,
}
_OPERATIONS = _FUNCTIONS | {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_OPERATIONS["^"] = math.pow
_SIGNS = {ast.Add: "+", ast.UAdd: "+", ast.Sub: "-", ast.USub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_IN_PYTHON = {sign: sign for sign in "+-*/(),"} | {"^": "**"}
_TOKEN_WIDTH = 3
_HINT = f"A formula has numbers, the graders' keys, + - * / ^ (power), brackets and {', '.join(_FUNCTIONS)}."
_MOST_TOKENS = 600
_DEEPEST = 50


@dataclass(frozen=True)
class _Applied:
    operation: str
    operands: tuple[_Node, ...]


_Node = float | str | _Applied


class Undefined(ArithmeticError):
    """The formula has no finite value for these scores."""


class Formula:
    def __init__(self, text: str, variables: Collection[str]) -> None:
        parser = _Parser(text, variables)
        self.text = text
        self._tree = parser.whole()
        self.variables = parser.used

    def value(self, scores: Mapping[str, float]) -> float:
        return _value(self._tree, scores)

    @property
    def weights(self) -> dict[str, float] | None:
        """Each variable's factor, if the formula is a weighted sum and nothing else."""
        factors = _linear(self._tree)
        return None if factors is None or factors.pop("", 0) else factors


def _value(node: _Node, scores: Mapping[str, float]) -> float:
    if not isinstance(node, _Applied):
        return scores[node] if isinstance(node, str) else node
    operands = []
    for operand in node.operands:  # A comprehension would double the depth of a long sum.
        operands.append(_value(operand, scores))
    try:
        result = float(_OPERATIONS[node.operation](*operands))
    except (ArithmeticError, ValueError):
        result = math.nan
    if not math.isfinite(result):
        shown = [f"{each:g}" for each in operands]
        call = f"{node.operation}({', '.join(shown)})"
        raise Undefined(f"{call if node.operation in _FUNCTIONS else f' {node.operation} '.join(shown)} has no value.")
    return result


def _linear(node: _Node) -> dict[str, float] | None:
    """The factors by variable, with the constant under the empty name."""
    if not isinstance(node, _Applied):
        return {node: 1.0} if isinstance(node, str) else {"": node}
    parts = []
    for operand in node.operands:
        if (part := _linear(operand)) is None:
            return None
        parts.append(part)
    left, right, operation = parts[0], parts[-1], node.operation
    if all(part.keys() == {""} for part in parts):
        try:
            return {"": _value(node, {})}
        except Undefined:
            return None
    if operation == "*" and left.keys() == {""}:
        left, right = right, left
    apply = _OPERATIONS[operation]
    if operation in ("+", "-"):
        factors = {name: apply(left.get(name, 0.0), right.get(name, 0.0)) for name in left | right}
    elif right.keys() == {""} and (operation == "*" or (operation == "/" and right[""])):
        factors = {name: apply(factor, right[""]) for name, factor in left.items()}
    else:
        return None
    return factors if all(map(math.isfinite, factors.values())) else None


class _Parser:
    """Python parses the formula's shape, with `_` for each name and number, since a key may be a word like `pass`."""

    def __init__(self, text: str, variables: Collection[str]) -> None:
        self._tokens = list(_TOKEN.finditer(text))
        self._variables = variables
        self.used: set[str] = set()

    def whole(self) -> _Node:
        if len(self._tokens) > _MOST_TOKENS:
            raise InputError(f"The formula has over {_MOST_TOKENS} parts.", "Use a python grader.")
        depths = [0, *itertools.accumulate((each[0] == "(") - (each[0] == ")") for each in self._tokens)]
        if max(depths) > _DEEPEST:
            raise InputError(f"The formula nests over {_DEEPEST} deep.", "Use a python grader.")
        shape = ["_" if each.lastgroup else _IN_PYTHON.get(each[0], "") for each in self._tokens]
        if "" in shape:
            raise self._unexpected(shape.index("") * _TOKEN_WIDTH)
        if depths[-1] > 0:
            raise InputError("The formula ends where ')' should be.", _HINT)
        try:
            return self._node(ast.parse("".join(each.ljust(_TOKEN_WIDTH) for each in shape), mode="eval").body)
        except SyntaxError as error:
            raise self._unexpected((error.offset or 0) - 1) from None

    def _unexpected(self, column: int) -> InputError:
        if not 0 <= column < len(self._tokens) * _TOKEN_WIDTH:
            return InputError("The formula ends where a number or a name should be.", _HINT)
        token = self._tokens[column // _TOKEN_WIDTH]
        return InputError(f"The formula cannot be read from '{token[0]}' at character {token.start() + 1}.", _HINT)

    def _node(self, node: ast.expr) -> _Node:
        """As in mathematics, -2^2 is -4 and 2^3^2 is 512."""
        match node:
            case ast.BinOp(left, sign, right):
                return _Applied(_SIGNS[type(sign)], (self._node(left), self._node(right)))
            case ast.UnaryOp(sign, operand):
                return _Applied(_SIGNS[type(sign)], (0.0, self._node(operand)))
            case ast.Call(ast.Name() as function, [_, *_] as operands, []):
                return self._call(self._tokens[function.col_offset // _TOKEN_WIDTH][0], operands)
            case ast.Name():
                return self._leaf(self._tokens[node.col_offset // _TOKEN_WIDTH])
        raise self._unexpected(node.col_offset)

    def _leaf(self, token: re.Match[str]) -> _Node:
        if token["number"]:
            if not math.isfinite(float(token[0])):
                raise InputError(f"{token[0]} is too large.", "Use a smaller number.")
            return float(token[0])
        if token[0] not in self._variables:
            raise InputError(f"'{token[0]}' is not a key of `graders`.", suggest(token[0], self._variables))
        self.used.add(token[0])
        return token[0]

    def _call(self, name: str, operands: list[ast.expr]) -> _Node:
        if name not in _FUNCTIONS:
            raise InputError(f"There is no function '{name}'.", suggest(name, _FUNCTIONS))
        if len(operands) > 1 and name not in ("min", "max"):
            raise InputError(f"{name} takes one value, not {len(operands)}.", "Only min and max take several.")
        return _Applied(name, tuple(map(self._node, operands)))
