"""What a file's source says about its rewards, read without running it."""

from __future__ import annotations

import ast
import builtins
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from workbench.model.errors import InputError, suggest
from workbench.model.text import read_start

TRL_PARAMETERS = frozenset({"completions", "prompts", "completion_ids", "environments"})
VERL_PARAMETERS = frozenset({"solution_str", "solution_strs"})
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)

_SIGNS = re.compile(r"\b(completions|solution_strs?|get_reward|reward_funcs|environment_factory|GRPOTrainer)\b")
_TRAINER = re.compile(r"(?:(?<=GRPO)|(?<=RLOO))(Trainer|Config)$")
_REWARD_SETTINGS = ("reward_funcs", "environment_factory")
_ONLY_TRAINERS_TAKE = (*_REWARD_SETTINGS, "reward_weights", "max_tool_calling_iterations")
_CHANGING_METHOD = re.compile("add|append|clear|discard|extend|insert|pop|register|remove|setdefault|sort|update")
_READS_COMMAND = re.compile(r"\bparse_\w*args|\bargv\b")
_OTHER_ENTRY_POINTS = ("load_environment", "rollout", "step")


class Script:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.tree = path, ast.parse(text, path)
        self.names = {name for statement in self.tree.body for name in bound_by(statement)}
        self._assigned: dict[str, list[ast.expr]] = {}
        self._settings: dict[str, list[ast.expr]] = {}
        # A trainer's subclass only passes its settings on.
        outside = (
            each
            for each in self.tree.body
            if not any("Trainer" in ast.unparse(base) for base in getattr(each, "bases", ()))
        )
        self.possible_weights: list[ast.expr] = []
        """Values named reward_weights that may be the trainer's, or may be for the rewards' own use."""
        for node in (node for statement in outside for node in ast.walk(statement)):
            for name, value in _assignments(node):
                self._assigned.setdefault(name, []).append(value)
            for name, value in _settings(node):
                is_sure = name != "reward_weights" or (
                    isinstance(node, ast.Call) and _TRAINER.search(ast.unparse(node.func))
                )
                (self._settings.setdefault(name, []) if is_sure else self.possible_weights).append(value)
        self.training_variables: dict[str, int] = {}
        """Those of the function that makes the trainer, whose values only a run can tell. Each has its line."""
        self._shadowed: set[str] = set()
        mains = [each for each in self.tree.body if isinstance(each, FUNCTIONS) or is_main_block(each)]
        mains = [
            each
            for each in mains
            if any(name in _REWARD_SETTINGS for node in ast.walk(each) for name, _ in _settings(node))
        ]
        if len(mains) == 1:
            self._lift(mains[0])

    def _lift(self, main: Any) -> None:
        """Move to the top level what `main()` defines for the trainer, where that leaves its meaning as it was."""
        parameters = (
            [] if is_main_block(main) else [each.arg for each in ast.walk(main.args) if isinstance(each, ast.arg)]
        )
        bound = Counter([*parameters, *(name for statement in main.body for name in bound_by(statement))])
        imported = {name for each in main.body if isinstance(each, IMPORTS) for name in bound_by(each)}
        declared = {name for each in main.body if isinstance(each, ast.Global) for name in each.names}
        self._shadowed = (bound.keys() - imported - declared) & (self.names | vars(builtins).keys())
        changed = {name for each in main.body if not isinstance(each, DEFINITIONS) for name in changed_in(each)}
        unknown = dict.fromkeys(bound.keys() - self._shadowed - declared, main.lineno)
        for statement in list(main.body):
            own, used = set(bound_by(statement)), names_in(statement)
            if isinstance(statement, (ast.Assign, ast.AnnAssign)):
                is_movable = not used & (unknown.keys() - own) and not _READS_COMMAND.search(ast.unparse(statement))
            else:
                is_movable = isinstance(statement, (*DEFINITIONS, *IMPORTS))
            is_movable &= not any(isinstance(each, ast.Nonlocal) for each in ast.walk(statement))
            is_own = own and own <= unknown.keys() - changed and all(bound[name] == 1 for name in own)
            if is_movable and is_own and not used & self._shadowed:
                main.body[main.body.index(statement)] = ast.copy_location(ast.Pass(), statement)
                self.tree.body.append(statement)
                self.names |= own
                unknown = {name: line for name, line in unknown.items() if name not in own}
        self.training_variables = unknown

    def given(self, setting: str) -> list[ast.expr]:
        """The different expressions that the file gives for that setting of its trainer."""
        values = {ast.unparse(each): each for each in map(self._followed, self._settings.get(setting, ()))}
        return [each for text, each in values.items() if text != "None"]

    def _followed(self, node: ast.expr) -> ast.expr:
        """A variable that is set once stands for its value, if that is a list or the variable is a function's own."""
        if not isinstance(node, ast.Name) or len(values := self._assigned.get(node.id, [])) != 1:
            return node
        return values[0] if node.id not in self.names or isinstance(values[0], (ast.List, ast.Tuple)) else node

    def items(self, node: ast.expr) -> list[ast.expr]:
        node = self._followed(node)
        return list(map(self._followed, node.elts)) if isinstance(node, (ast.List, ast.Tuple)) else [node]

    def is_known(self, node: ast.expr) -> bool:
        """Whether the expression has a value once the file is imported."""
        own = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
        own |= {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
        used = names_in(node) - own
        if used & {*self._shadowed, *self.training_variables}:
            return False
        return "*" in self.names or used <= self.names | vars(builtins).keys()

    def named(self, name: str) -> ast.expr:
        if not all(map(str.isidentifier, name.split("."))):
            raise InputError(f"'{name}' is not a Python name.", "Write reward:FILE.py:NAME,NAME with no other marks.")
        top = name.partition(".")[0]
        if top in self._shadowed and top in self.trained_names():
            raise InputError(f"{self.path} has one '{top}' at its top level, and trains with another.", "Rename one.")
        if top in self.names or "*" in self.names:
            return ast.parse(name, mode="eval").body
        for node in ast.walk(self.tree):
            if isinstance(node, DEFINITIONS) and node.name == top:
                message = f"{self.path}:{node.lineno}: '{top}' is defined where importing the file does not reach it."
                raise InputError(message, "Move it to the top level of the file, or name it as CLASS.METHOD.")
        elsewhere = f"Name the file that defines it, as in reward:FILE.py:{top}."
        hint = suggest(top, self.candidates()) if self.candidates() else elsewhere
        raise InputError(f"{self.path} has no '{top}'.", hint)

    def trained_names(self) -> set[str]:
        given = (*self.given("reward_funcs"), *self.given("environment_factory"))
        return {name for node in given for name in names_in(node)}

    def candidates(self) -> list[str]:
        """The top-level functions and classes that are written as one of the trainers wants them."""
        return [node.name for node in self.tree.body if _is_reward_function(node) or _is_environment(node)]  # type: ignore[attr-defined]

    def is_class(self, node: ast.expr) -> bool:
        return any(isinstance(each, ast.ClassDef) and each.name == ast.unparse(node) for each in self.tree.body)

    def has_trainer(self) -> bool:
        return bool(self.given("reward_funcs") or self.given("environment_factory"))


def _assignments(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """`funcs.append(…)` counts as one, since the list is then no longer the one that was written."""
    if isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign)) and node.value:
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            yield ast.unparse(target).partition("[")[0], node.value
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
        yield ast.unparse(node.value.func.value), node.value


def _settings(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    """What the node gives a trainer or its config: as an argument, an attribute, or an entry of a dict of arguments."""
    pairs: list[tuple[Any, ast.expr]] = []
    trainer = _TRAINER.search(ast.unparse(node.func)) if isinstance(node, ast.Call) else None
    if isinstance(node, ast.Call):
        pairs = [(each.arg, each.value) for each in node.keywords]
        pairs += [("reward_funcs", each) for each in node.args[1:2] if trainer and trainer[0] == "Trainer"]
    elif isinstance(node, ast.Dict):
        pairs = [(getattr(key, "value", None), value) for key, value in zip(node.keys, node.values, strict=True)]
    elif isinstance(node, ast.Assign):
        pairs = [
            (getattr(each, "attr", None) or getattr(getattr(each, "slice", None), "value", None), node.value)
            for each in node.targets
            if not ast.unparse(each).startswith("self.")
        ]
    yield from ((name, value) for name, value in pairs if name in _ONLY_TRAINERS_TAKE or (trainer and name == "tools"))


def holds_rewards(path: Path, name: str | None) -> bool:
    """Whether `FILE.py[:NAME]` means these rewards. It is told from the source, since importing may start training."""
    try:
        if not _SIGNS.search(text := read_start(path)):
            return False
        script = Script(str(path), text)
    except (OSError, SyntaxError, ValueError, InputError):
        return False
    trains = script.has_trainer() and any(each.partition(".")[0] == "trl" for each in imported_by(script.tree))
    if name is not None:
        return name.partition(",")[0] in (
            *script.candidates(),
            *(script.trained_names() if trains else ()),
        )
    has_other = any(
        (isinstance(node, ast.ClassDef) and node.bases) or getattr(node, "name", "") in _OTHER_ENTRY_POINTS
        for node in ast.walk(script.tree)
    )
    return trains or (bool(script.candidates()) and not has_other)


def _is_reward_function(node: ast.stmt) -> bool:
    if not isinstance(node, FUNCTIONS):
        return False
    names = {each.arg for each in (*node.args.args, *node.args.kwonlyargs)}
    return bool(names & VERL_PARAMETERS and names & {"ground_truth", "ground_truths"}) or bool(
        names & TRL_PARAMETERS and node.args.kwarg
    )


def _is_environment(node: ast.stmt) -> bool:
    if not isinstance(node, ast.ClassDef) or node.bases:
        return False
    methods = {each.name for each in node.body if isinstance(each, FUNCTIONS)}
    return {"reset", "get_reward"} <= methods and "step" not in methods


def is_main_block(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) in ("__name__ == '__main__'", "'__main__' == __name__")


def at_import(node: ast.AST) -> Iterator[ast.AST]:
    """The node and those under it, without what is inside functions, classes and the main block."""
    yield node
    if isinstance(node, ast.If) and is_main_block(node):
        children: list[ast.AST] = [*node.orelse]
    elif isinstance(node, ast.comprehension):
        children = [node.iter, *node.ifs]
    else:
        children = [] if isinstance(node, (*DEFINITIONS, ast.Lambda)) else [*ast.iter_child_nodes(node)]
    for child in children:
        yield from at_import(child)


def bound_by(statement: ast.stmt) -> Iterator[str]:
    for node in at_import(statement):
        if isinstance(node, DEFINITIONS):
            yield node.name
        elif isinstance(node, ast.alias):
            yield (node.asname or node.name).partition(".")[0]
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id


def changed_in(statement: ast.stmt) -> Iterator[str]:
    """The names whose objects it changes in place."""
    for node in ast.walk(statement):
        is_store = isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load)
        if is_store or (isinstance(node, ast.Attribute) and _CHANGING_METHOD.fullmatch(node.attr)):
            yield from root_of(node)


def root_of(node: ast.AST) -> Iterator[str]:
    """The `a` of `a.b[0].c()`, if there is one."""
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Call)):
        node = node.func if isinstance(node, ast.Call) else node.value
    if isinstance(node, ast.Name):
        yield node.id


def names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def imported_by(node: ast.AST) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Import):
            yield from (alias.name for alias in each.names)
        elif isinstance(each, ast.ImportFrom) and not each.level:
            yield each.module or ""
