"""Importing the rewards of a training script without its model, its dataset or its training."""

from __future__ import annotations

import ast
import copy
import functools
import itertools
import linecache
import os
import re
import symtable
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from workbench.frameworks.reward import script as source
from workbench.frameworks.reward.script import DEFINITIONS, IMPORTS, Script, is_main_block

_TRAINING_PACKAGE = re.compile(
    r"(accelerate|bitsandbytes|datasets|deepspeed|huggingface_hub|mlflow|modelscope|peft|ray|swanlab|torch|trackio"
    r"|transformers|trl|unsloth|verl|vllm|wandb)\b"
)
# Calls that change how a library behaves afterwards.
_CONFIGURES = re.compile(r"seed|set\w+|register\w*|download|load_dotenv")
_modules: dict[Path, ModuleType] = {}


@functools.cache
def _module_name(path: str) -> str:
    name = Path(path).stem.replace(".", "_")
    while name in sys.modules or name in sys.stdlib_module_names:
        name += "_"
    return name


@functools.cache
def read_script(path: str) -> Script:
    """Through the worker's loader, which holds the text that every instance of this version runs."""
    SourceFileLoader(_module_name(path), path).get_code(_module_name(path))
    return Script(path, "".join(linecache.getlines(path)))


class _Statement:
    """One at the top level of the file."""

    def __init__(self, node: ast.stmt) -> None:
        self.node = node
        self.binds = set(source.bound_by(node))
        self.is_import, self.is_definition = isinstance(node, IMPORTS), isinstance(node, DEFINITIONS)
        self.uses, self.changes = set[str](), set[str]()
        if not self.is_import:
            self._read(symtable.symtable(ast.unparse(node), "<statement>", "exec"))
        # In a function, `x[0] = 1` may be about a variable of its own.
        self.changes |= set(source.changed_in(node)) & self.uses
        self.imports_training = any(map(_TRAINING_PACKAGE.match, source.imported_by(node)))
        called = [ast.unparse(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)]
        self.makes_trainer = any(each.endswith("Trainer") for each in called)
        self.calls_train = any(each.endswith(".train") for each in called)

    def _read(self, scope: symtable.SymbolTable, is_top: bool = True) -> None:
        for symbol in scope.get_symbols():
            if symbol.is_referenced() and (is_top or symbol.is_global()):
                self.uses.add(symbol.get_name())
            if symbol.is_assigned() and symbol.is_declared_global() and not is_top:
                self.changes.add(symbol.get_name())
        for child in scope.get_children():
            self._read(child, False)


def _one_name_each(node: ast.stmt) -> Iterator[ast.stmt]:
    if isinstance(node, IMPORTS):
        for alias in node.names:
            single = copy.copy(node)
            single.names = [alias]
            yield single
    else:
        yield node


class Selection:
    """The statements that some names need. A file that uses no training library needs them all."""

    def __init__(self, script: Script, wanted: Iterable[str]) -> None:
        self._script = script
        self._all = [_Statement(each) for node in script.tree.body for each in _one_name_each(node)]
        self._binding: dict[str, list[_Statement]] = {}
        for statement in self._all:
            for name in statement.binds:
                self._binding.setdefault(name, []).append(statement)
        loads_training = any(each.imports_training and not each.is_definition for each in self._all)
        self._is_whole = not loads_training and not script.has_trainer()
        starts = (each for each in self._all if not each.is_definition and not is_main_block(each.node))
        self._training_line = min((each.node.lineno for each in starts if self._trains(each)), default=sys.maxsize)
        self._kept: set[_Statement] = set()
        self._needed = {*wanted}
        while more := [each for each in self._all if each not in self._kept and self._is_needed(each)]:
            self._kept.update(more)
            self._needed.update(*(each.uses for each in more if not is_main_block(each.node)))

    def _trains(self, statement: _Statement) -> bool:
        reach = self._reach(statement)
        runs = any(each.calls_train for each in reach if each is statement or each.is_definition)
        return runs and any(each.makes_trainer for each in reach)

    def _reach(self, statement: _Statement) -> set[_Statement]:
        """It, and the statements behind the names that it uses."""
        found, pending = {statement}, [statement]
        while pending:
            behind = {each for name in pending.pop().uses for each in self._binding.get(name, ())}
            pending += (fresh := behind - found)
            found |= fresh
        return found

    def _changed_by(self, statement: _Statement) -> set[str]:
        """The needed names that running it changes, itself or through the functions that it mentions."""
        called = (each for each in self._reach(statement) if each.is_definition and each not in self._kept)
        return statement.changes.union(*(each.changes for each in called)) & self._needed

    def _is_own(self, name: str) -> bool:
        return name in self._binding and not any(each.is_import for each in self._binding[name])

    def _may_change(self, name: str) -> bool:
        """Whether a call that is given this variable of the file's could change it."""
        values = [getattr(each.node, "value", each.node) for each in self._binding.get(name, ())]
        fixed = (ast.Constant, ast.JoinedStr, ast.Lambda, *DEFINITIONS, *IMPORTS)
        return any(each and not isinstance(each, fixed) and not ast.unparse(each).startswith("re.") for each in values)

    def _is_needed(self, statement: _Statement) -> bool:
        node = statement.node
        if self._is_whole or getattr(node, "module", None) == "__future__":
            return True
        if is_main_block(node) and not statement.binds:
            return False
        reach = self._reach(statement)
        is_code = statement.is_definition or statement.is_import
        if not is_code and (node.lineno >= self._training_line or any(each.makes_trainer for each in reach)):
            return False
        if statement.binds & self._needed:
            return True
        for_training = any(each.imports_training for each in reach)
        if statement.is_import:
            # A star may bring any name, and an own module that is never mentioned is there for what its import does.
            is_own = getattr(node, "level", 0) or any(map(self._lies_beside, source.imported_by(node)))
            is_mentioned = any(statement.binds & each.uses for each in self._all)
            is_plain = isinstance(node, ast.Import) or not getattr(node, "module", None)
            return not for_training and ("*" in statement.binds or bool(is_own and is_plain and not is_mentioned))
        if isinstance(node, DEFINITIONS):  # A decorator may put it in a table that the rewards read.
            return any(self._may_alter(_Statement(ast.Expr(each)), False) for each in node.decorator_list)
        return self._may_alter(statement, for_training)

    def _may_alter(self, statement: _Statement, for_training: bool) -> bool:
        """Whether it may change what the rewards use, though it gives none of it a name."""
        changed = self._changed_by(statement)
        if any(map(self._is_own, changed)) or (not for_training and (changed or statement.changes & {"sys", "os"})):
            return True
        for call in (each for each in source.at_import(statement.node) if isinstance(each, ast.Call)):
            root, last = next(source.root_of(call), ""), ast.unparse(call.func).rpartition(".")[2]
            if not self._is_own(root):
                if not for_training and _CONFIGURES.fullmatch(last) and (root in self._needed or "dotenv" in last):
                    return True
            # A training library's result, such as `dataset = dataset.map(…)`, is no change to its arguments.
            elif not for_training or isinstance(statement.node, (ast.Expr, ast.For, ast.With)):
                given = {root, *(each.id for each in call.args if isinstance(each, ast.Name))}
                inside = {name for each in self._binding[root] if each in self._kept for name in each.changes}
                if any(map(self._may_change, given & self._needed)) or (inside and not for_training):
                    return True
        return False

    def _lies_beside(self, module: str) -> bool:
        stem = os.path.join(os.path.dirname(self._script.path), module.partition(".")[0])
        return os.path.isfile(f"{stem}.py") or os.path.isfile(os.path.join(stem, "__init__.py"))

    def left_out(self) -> list[ast.stmt]:
        return [each.node for each in self._all if each not in self._kept and not each.node.col_offset]

    def set_by_training(self) -> dict[str, int]:
        """The variables that the rewards read and only the training run sets, each with the line that leads there."""
        found = {name: line for name, line in self._script.training_variables.items() if name in self._needed}
        for each in self._all:
            is_idle = each in self._kept or each.is_definition or each.is_import
            if isinstance(each.node, ast.If) and is_main_block(each.node):
                bound = {name for part in each.node.body for name in source.bound_by(part)}
            elif is_idle or each.node.lineno > self._training_line:
                continue
            else:
                bound = each.binds
            names = filter(self._is_own, self._changed_by(each) | (bound & self._needed))
            found |= dict.fromkeys(names, each.node.lineno)
        return {} if self._is_whole else found

    def imported(self) -> ModuleType:
        """By its path, as verl does: its package's __init__.py runs only if the file imports from the package."""
        path = Path(self._script.path)
        if path in _modules:  # A second environment in the same process shares the module, as it would in training.
            return _modules[path]
        packages = list(itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents))
        sys.path[:0] = [str(path.parent), *(str(top.parent) for top in packages[-1:])]
        sys.argv = [str(path)]  # A script that reads its command line gets its defaults.
        name = _module_name(str(path))
        module = sys.modules[name] = _modules[path] = ModuleType(name)
        module.__file__, module.__package__ = str(path), ".".join(each.name for each in reversed(packages))
        tree = ast.Module([each.node for each in self._all if each in self._kept], [])
        exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
        return module
