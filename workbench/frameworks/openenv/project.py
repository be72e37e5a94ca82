"""From a folder, an app, a class or a factory to what OpenEnv's server is given: a factory and an action class."""

from __future__ import annotations

import ast
import contextlib
import importlib
import inspect
import os
import re
import sys
import textwrap
import types
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from starlette.applications import Starlette

from workbench.frameworks.openenv.core import core, is_stock
from workbench.frameworks.shared.manifest import read_manifest
from workbench.model.errors import InputError
from workbench.model.failure import describe_failure
from workbench.model.project import MANIFEST
from workbench.worker.host import Context
from workbench.worker.importing import import_file


@dataclass(frozen=True)
class Served:
    factory: Callable[..., Any]
    action_class: Any = None
    """None where only the environment object can tell."""
    note: str = ""


def is_environment_class(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, core.Environment) and not inspect.isabstract(value)


def is_factory(value: Any) -> bool:
    """A function that names an environment class. Another framework's function may sit in the same file."""
    if not isinstance(value, FunctionType):
        return False
    returned = value.__annotations__.get("return")
    named = (value.__globals__.get(name) for name in (*value.__code__.co_names, str(returned)))
    return any(map(is_environment_class, (returned, *named)))


def server_of(app: Any) -> Any:
    """The HTTPEnvServer behind an ASGI app, or None. Only its routes' closures hold it."""
    if issubclass(type(app), core.HTTPEnvServer):
        return app
    if not issubclass(type(app), Starlette):
        return None
    for route in app.routes:
        for cell in getattr(getattr(route, "endpoint", None), "__closure__", None) or ():
            with contextlib.suppress(ValueError):  # An empty cell.
                if isinstance(cell.cell_contents, core.HTTPEnvServer):
                    return cell.cell_contents
    return next(filter(None, (server_of(getattr(route, "app", None)) for route in app.routes)), None)


def server_in(module: ModuleType | None) -> Any:
    return next(filter(None, map(server_of, list(vars(module).values()))), None) if module else None


def served_by(candidate: Any, context: Context) -> Served:
    if isinstance(candidate, Served):
        return candidate
    if isinstance(candidate, str):
        return _of_folder(Path(candidate), context)
    if server := server_of(candidate):
        return Served(server._env_factory, server.action_cls)
    beside = server_in(sys.modules.get(candidate.__module__))
    return Served(candidate, beside.action_cls if beside and beside._env_factory is candidate else None)


def action_class_of(environment: Any, named: str = "") -> Any:
    """For an environment without an app: what its type parameters, its step, or its module and manifest say."""
    kind = type(environment)
    declared = [typing.get_args(base)[:1] for each in kind.__mro__ for base in vars(each).get("__orig_bases__", ())]
    for method in (kind.step, kind.step_async):
        hints = [each.annotation for each in inspect.signature(method).parameters.values()][1:2]
        space = getattr(inspect.unwrap(method), "__globals__", {})
        declared.append(tuple(space.get(hint) if isinstance(hint, str) else hint for hint in hints))
    if annotated := next((each[0] for each in declared if each and _is_action_class(each[0])), None):
        return annotated
    if hasattr(environment, "mcp_server"):
        return core.CallToolAction
    nearby = {value for value in vars(sys.modules[kind.__module__]).values() if _is_action_class(value)}
    nearby = {value for value in nearby if value.__name__ == named} or nearby
    if len(nearby) != 1:
        hint = "Annotate it, as in step(self, action: MyAction), or name the app or its folder as the target."
        raise InputError(f"Cannot tell which action class {kind.__name__} takes.", hint)
    return nearby.pop()


def _is_action_class(value: Any) -> bool:
    return inspect.isclass(value) and core.Action in getattr(value, "__mro__", ())[1:]


def departs_from_protocol(kind: type[Any]) -> bool:
    """Some classes take OpenEnv's base but not its actions or observations, and have a server of their own."""
    if is_stock(kind.step):
        return False
    signature, space = inspect.signature(kind.step), getattr(inspect.unwrap(kind.step), "__globals__", {})
    hints = [signature.return_annotation, *[each.annotation for each in signature.parameters.values()][1:2], None]
    result, action = (space.get(each) if type(each) is str else typing.get_origin(each) or each for each in hints[:2])
    if _is_other(result, core.Observation) or _is_other(action, core.Action):
        return True
    is_declared = action is core.Action or "__orig_bases__" in vars(kind) or hasattr(kind, "_step_impl")
    if not (is_declared or any(map(_is_action_class, (action, *space.values())))):
        return True
    with contextlib.suppress(OSError, TypeError, SyntaxError):
        step = ast.parse(textwrap.dedent(inspect.getsource(kind.step))).body[0]
        for value in _returned(step):
            made = space.get(getattr(getattr(value, "func", None), "id", ""))
            if isinstance(value, (ast.Tuple, ast.Dict)) or _is_other(made, core.Observation):
                return True
    return False


def _is_other(hint: Any, base: type) -> bool:
    says_nothing = (inspect.Signature.empty, Any, object, typing.Union, types.UnionType)
    return isinstance(hint, type) and hint not in says_nothing and base not in hint.__mro__


def _returned(node: ast.AST) -> Iterator[ast.expr | None]:
    """By the function itself, and not by those inside it."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child.value
        elif not isinstance(child, (ast.FunctionDef, ast.AsyncFunctionDef)):
            yield from _returned(child)


def _of_folder(folder: Path, context: Context) -> Served:
    """`entries` holds the app's file, and then the class if the app serves that as it is."""
    if folder.parent.name == "envs":  # OpenEnv's own repository, where they import each other as envs.NAME.
        sys.path.append(str(folder.parent.parent))
    launch = context.launch
    app, *classes = launch.entries or [""]
    try:
        module = import_file(str(folder / app), launch.root) if app else _installed_app(folder, context)
        if (server := _server_made_by(module)) is None:
            hint = "Name a class as FILE.py:Name, or start the server and give its URL."
            raise InputError(f"{app or module.__name__} has no app made by OpenEnv's create_app.", hint)
    except Exception as failure:
        if not classes:
            raise
        file, _, name = classes[0].rpartition(":")
        kind = getattr(import_file(os.path.normpath(folder / file), launch.root), name)
        return Served(kind, note=f"{name} is played without {app}, which failed: {describe_failure(failure).message}")
    return Served(server._env_factory, server.action_cls)


def _installed_app(folder: Path, context: Context) -> ModuleType:
    name = next(each.module for each in read_manifest(folder, context.ask).entry_points if each.name)
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        message = f"{folder / MANIFEST} names the module {name}, which is not there."
        raise InputError(message, "Correct its app line.") from None


def _server_made_by(module: ModuleType) -> Any:
    """A function that makes the app is called. One that also runs it, as `main` does, would never return."""
    functions = (each for each in list(vars(module).values()) if type(each) is FunctionType and not is_stock(each))
    makers = (
        each
        for each in functions
        if each.__code__.co_argcount == len(each.__defaults__ or ())
        and any(re.fullmatch(r"create_\w*app|HTTPEnvServer", name) for name in each.__code__.co_names)
        and {"run", "uvicorn", "serve"}.isdisjoint(each.__code__.co_names)
    )
    return server_in(module) or next(filter(None, (server_of(make()) for make in makers)), None)
