"""What the trainer would be given: from the names in the target, from --arg, and from the script's own trainer."""

from __future__ import annotations

import ast
import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.frameworks.reward.importing import Selection, read_script
from workbench.frameworks.reward.script import DEFINITIONS, IMPORTS, names_in
from workbench.model.description import Source
from workbench.model.errors import InputError, suggest
from workbench.model.failure import source_of

_ARGUMENTS = ("data", "reward_weights", "reward_kwargs", "tokenizer", "max_tool_calling_iterations")


@dataclass(frozen=True)
class Reward:
    name: str
    function: Callable[..., Any]
    weight: float = 1.0
    written: Callable[..., Any] | None = None
    """The user's code, where `function` is only our way to call it."""

    @property
    def source(self) -> Source | None:
        inner = _inner(self.written or self.function)
        return source_of(inner) or source_of(type(inner).__call__)

    @property
    def about(self) -> str:
        return " ".join((inspect.getdoc(_inner(self.written or self.function)) or "").partition("\n\n")[0].split())


def _inner(function: Any) -> Any:
    return _inner(function.func) if isinstance(function, functools.partial) else function


class Setup:
    def __init__(self, path: str, names: str | None, arguments: dict[str, Any]) -> None:
        self._script, self._arguments = read_script(path), arguments
        self.notes: list[str] = []
        functions, environment = self._chosen(names)
        tools = self._setting("tools") if self._script.has_trainer() else None
        settings = {
            name: self._setting(name, f"Give the value: --arg {name}=VALUE")
            for name in ("reward_weights", "max_tool_calling_iterations")
            if name not in arguments and self._script.has_trainer()
        }
        if "reward_weights" in settings and (unsure := self._script.possible_weights):
            message = f"{path}:{unsure[0].lineno}: Cannot tell whether the trainer gets these reward_weights."
            raise InputError(message, f"Give those that it gets, as in --arg 'reward_weights={[1] * len(functions)}'")
        expressions = [*functions, *filter(None, (environment, tools, *settings.values()))]
        self._import({name for each in expressions for name in names_in(each)})
        values = {name: self._value(node) for name, node in settings.items() if node} | arguments
        self.most_tool_turns = values.get("max_tool_calling_iterations")
        if not (self.most_tool_turns is None or type(self.most_tool_turns) is int):
            raise InputError("max_tool_calling_iterations must be a whole number.")
        self.tools: list[Any] = list(self._value(tools) or ()) if tools else []
        self.environment: Any = self._value(environment) if environment else None
        # An imported class can be told from a function only now.
        for node in [each for each in functions if isinstance(each, ast.Name) and inspect.isclass(self._value(each))]:
            self.environment = self._value(node)
            functions.remove(node)
        self.rewards = self._rewards(functions, values.get("reward_weights"))

    def _setting(self, name: str, hint: str = "") -> ast.expr | None:
        """The script's value for a setting of its trainer."""
        given = self._script.given(name)
        if len(given) > 1 or not all(map(self._script.is_known, given)):
            written = " or ".join(f"`{ast.unparse(each):.60}`" for each in given)
            message = f"{self._script.path}:{given[0].lineno}: {name} is {written}, which is known only in training."
            raise InputError(message, hint or "Give it one value, made of names at the top level of the file.")
        return given[0] if given else None

    def _chosen(self, names: str | None) -> tuple[list[ast.expr], ast.expr | None]:
        """The reward functions and the environment factory. Whichever kind is not named comes from the trainer."""
        script, candidates = self._script, self._script.candidates()
        example = ",".join(candidates) or "NAME"
        choose = f"Name the rewards, as in reward:{script.path}:{example}"
        if names is None and not script.has_trainer():
            if "compute_score" not in script.names and len(candidates) != 1:
                found = f"several rewards: {', '.join(candidates)}" if candidates else "no reward of TRL's or verl's"
                raise InputError(f"{script.path} holds {found}.", choose)
            names = "compute_score" if "compute_score" in script.names else candidates[0]
        named = (
            [item for name in dict.fromkeys(names.split(",")) for item in script.items(script.named(name))]
            if names
            else []
        )
        factories = {ast.unparse(each) for each in script.given("environment_factory")}
        environments = [each for each in named if ast.unparse(each) in factories or script.is_class(each)]
        if len(environments) > 1:
            raise InputError(f"{names} names several environments.", "Name one of them.")
        functions = [each for each in named if each not in environments]
        environment = next(iter(environments), None)
        if script.has_trainer():
            if not functions and (given := self._setting("reward_funcs", choose)):
                functions = script.items(given)
            environment = environment or self._setting("environment_factory", "Name its class too, after a comma.")
            if others := [text for text in self._trained_with() if text not in map(ast.unparse, functions)]:
                self.notes.append(f"The script also trains with {', '.join(others):.300}, which is not played here.")
        return functions, environment

    def _trained_with(self) -> list[str]:
        return [ast.unparse(each) for node in self._script.given("reward_funcs") for each in self._script.items(node)]

    def _import(self, wanted: set[str]) -> None:
        script = self._script
        selection = Selection(script, wanted)
        unset = selection.set_by_training()
        for key in self._arguments.keys() - {*_ARGUMENTS, *unset}:
            raise InputError(f"Reward functions take no argument '{key}'.", suggest(key, [*_ARGUMENTS, *unset]))
        for name in sorted(unset.keys() - self._arguments.keys()):
            message = (
                f"{script.path}:{unset[name]}: the rewards read {name}, which the script sets only when it trains."
            )
            raise InputError(message, f"Give its value: --arg {name}=VALUE. Write an object as JSON.")
        self.module = selection.imported()
        vars(self.module).update({name: _with_attributes(self._arguments[name]) for name in unset})
        if lines := _lines(selection.left_out()):
            self.notes.append(f"The rewards do not need these lines of the script, so they were not run: {lines}.")

    def _value(self, node: ast.expr) -> Any:
        try:
            return eval(compile(ast.Expression(node), self._script.path, "eval"), vars(self.module))
        except (NameError, AttributeError) as error:
            raise InputError(f"{self._script.path} has no {ast.unparse(node):.60}: {error}.") from None

    def _rewards(self, nodes: list[ast.expr], weights: Any) -> list[Reward]:
        found: list[tuple[str, Any]] = []
        for node in nodes:
            value = self._value(node)
            several = isinstance(value, (list, tuple))
            found += [("", each) for each in value] if several else [(ast.unparse(node), value)]
        rewards: dict[str, Reward] = {}
        for (text, function), weight in zip(found, self._weights([text for text, _ in found], weights), strict=True):
            if not callable(function):
                hint = "Name only functions. A reward model cannot be played."
                raise InputError(f"{text or 'A reward'} is {function!r:.60}, not a function.", hint)
            inner = _inner(function)
            stem = text if text.isidentifier() else getattr(inner, "__name__", type(inner).__name__)
            name = next(
                each for each in (stem, *(f"{stem}_{n}" for n in range(2, len(found) + 2))) if each not in rewards
            )
            rewards[name] = Reward(name, function, weight)
        return list(rewards.values())

    def _weights(self, texts: list[str], weights: Any) -> list[float]:
        if weights is None:
            return [1.0] * len(texts)
        hint = f"Give one for each function: --arg 'reward_weights={[1.0] * len(texts)}'"
        if not isinstance(weights, (list, tuple)) or not all(
            isinstance(each, (int, float)) and math.isfinite(each) for each in weights
        ):
            raise InputError(f"reward_weights is {weights!r:.60}, not a list of numbers.", hint)
        trained = self._trained_with()
        if "reward_weights" not in self._arguments and not (len(trained) == 1 and not any(texts)):
            if len(trained) != len(weights):
                raise InputError("Cannot tell which of the script's reward_weights belongs to which function.", hint)
            if texts != trained:
                weights = [dict(zip(trained, weights, strict=True)).get(text, 1.0) for text in texts]
        if len(weights) != len(texts):
            raise InputError(f"There are {len(weights)} reward_weights for {len(texts)} functions.", hint)
        return list(map(float, weights))


class _Fields(dict[str, Any]):
    """A JSON object that can also stand for parsed arguments or a config."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The value given with --arg has no '{name}'.")
        return self[name]


def _with_attributes(value: Any) -> Any:
    return _Fields({key: _with_attributes(each) for key, each in value.items()}) if isinstance(value, dict) else value


def _lines(statements: list[ast.stmt]) -> str:
    """As ranges, without imports, definitions and docstrings, which do nothing by themselves."""
    ranges: list[list[int]] = []
    for node in sorted(statements, key=lambda each: each.lineno):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not isinstance(node, (*IMPORTS, *DEFINITIONS)) and not is_docstring:
            if not ranges or node.lineno > ranges[-1][1] + 1:
                ranges.append([node.lineno, 0])
            ranges[-1][1] = max(ranges[-1][1], node.end_lineno or node.lineno)
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)
