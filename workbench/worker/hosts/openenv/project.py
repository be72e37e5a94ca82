"""From a folder, an app, a class or a factory to what OpenEnv's server is given: a factory and an action class."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import inspect
import json
import re
import sys
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from starlette.applications import Starlette

from workbench.model.errors import InputError
from workbench.worker.hosts.base import Context
from workbench.worker.hosts.openenv.core import core, is_stock

MANIFEST = "openenv.yaml"
_ENVIRONMENT_CLASS = re.compile(r"^class \w+\([^)]*Environment\b", re.MULTILINE)


@dataclass(frozen=True)
class Served:
    factory: Callable[..., Any]
    action_class: Any = None
    """None where only the environment object can tell."""
    summary: str = ""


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
    if isinstance(candidate, str):
        return _of_folder(Path(candidate), context)
    if server := server_of(candidate):
        return Served(server._env_factory, server.action_cls)
    beside = server_in(sys.modules.get(candidate.__module__))
    return Served(candidate, beside.action_cls if beside and beside._env_factory is candidate else None)


def action_class_of(environment: Any) -> Any:
    """For an environment without an app: what its type parameters, its step or its module say."""
    kind = type(environment)
    declared = [typing.get_args(base)[:1] for each in kind.__mro__ for base in vars(each).get("__orig_bases__", ())]
    for method in (kind.step, kind.step_async):
        hints = [each.annotation for each in inspect.signature(method).parameters.values()][1:2]
        space = getattr(inspect.unwrap(method), "__globals__", {})
        declared.append(tuple(space.get(hint) if isinstance(hint, str) else hint for hint in hints))
    if named := next((each[0] for each in declared if each and _is_action_class(each[0])), None):
        return named
    if hasattr(environment, "mcp_server"):
        return core.CallToolAction
    nearby = {value for value in vars(sys.modules[kind.__module__]).values() if _is_action_class(value)}
    if len(nearby) != 1:
        hint = "Annotate it, as in step(self, action: MyAction), or name the app or its folder as the target."
        raise InputError(f"Cannot tell which action class {kind.__name__} takes.", hint)
    return nearby.pop()


def _is_action_class(value: Any) -> bool:
    return inspect.isclass(value) and core.Action in getattr(value, "__mro__", ())[1:]


def _of_folder(folder: Path, context: Context) -> Served:
    path = folder / MANIFEST
    text = path.read_text("utf-8", "replace") if path.is_file() else "{}"
    manifest = json.loads(context.ask("yaml", text=text, name=str(path), is_ours=False)) or {}
    if not isinstance(manifest, dict):
        raise InputError(f"{path} is not a mapping.", "It needs a line such as app: server.app:app")
    summary = str(manifest.get("description") or "")
    project = _Project(folder, str(manifest.get("name") or ""))
    name, _, attribute = str(manifest.get("app") or "server.app:app").partition(":")
    if "app" in manifest or project.holds(name):
        module = project.load(name)
        app = getattr(module, attribute or "app", None)
        server = server_of(app() if isinstance(app, FunctionType) and _takes_nothing(app) else app) or server_in(module)
        if server is not None:
            return Served(server._env_factory, server.action_cls, summary)
    modules = [project.load(name) for name in project.modules_with_environments()]
    members = [value for module in modules for value in vars(module).values()]
    classes = {value for value in members if is_environment_class(value) and not is_stock(value)}
    classes -= {base for each in classes for base in each.__mro__[1:]}
    if len(classes) != 1:
        found = f"several environment classes: {', '.join(sorted(each.__name__ for each in classes))}"
        raise InputError(
            f"{folder} has no app made by OpenEnv's create_app, and {found if classes else 'no environment class'}.",
            "Name a class as FILE.py:Name, or start the server and give its URL.",
        )
    named = (value for value in members if _is_action_class(value) and value.__name__ == manifest.get("action"))
    return Served(classes.pop(), next(named, None), summary)


def _takes_nothing(function: FunctionType) -> bool:
    return function.__code__.co_argcount == len(function.__defaults__ or ())


class _Project:
    """Imports a folder's modules. Authors write for two layouts: the folder as a package, and as the current one."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder = folder
        self._roots = [root for root in (folder, folder / "src") if root.is_dir()]
        sys.path[:0] = [str(root) for root in self._roots if str(root) not in sys.path]
        if folder.parent.name == "envs":  # OpenEnv's own repository, where they import each other as envs.NAME.
            sys.path.append(str(folder.parent.parent))
        # A download's folder may be named after a commit, so the manifest's name comes first unless the code differs.
        names = [re.sub(r"\W", "_", each) for each in (name, folder.name, f"{folder.name}_env") if each]
        free = [each for each in names if self._is_free(each)] or ["openenv_project"]
        text = "".join(source for _, source in self._sources())
        self._package = next((each for each in free if re.search(rf"(from|import) {each}\b", text)), free[0])

    def _is_free(self, name: str) -> bool:
        """Whether the folder may take this name. It does take it from an installed copy of itself."""
        if name in sys.modules:
            return list(getattr(sys.modules[name], "__path__", ())) == [str(self._folder)]
        spec = importlib.util.find_spec(name)
        if spec is None:
            return True
        places = [Path(place) for place in spec.submodule_search_locations or ()]
        return any((place / "server").is_dir() and self._folder not in place.parents for place in places)

    def _sources(self) -> Iterator[tuple[Path, str]]:
        for path in sorted((*self._folder.glob("*.py"), *self._folder.glob("server/*.py"))):
            if not path.name.startswith("test_") and path.is_file():
                yield path, path.read_text("utf-8", "replace")

    def holds(self, module: str) -> bool:
        path = self._folder.joinpath(*module.split("."))
        return path.is_dir() or path.with_name(f"{path.name}.py").is_file()

    def modules_with_environments(self) -> list[str]:
        paths = (path for path, source in self._sources() if _ENVIRONMENT_CLASS.search(source))
        return [".".join(path.relative_to(self._folder).with_suffix("").parts) for path in paths]

    def load(self, module: str) -> ModuleType:
        if not self.holds(module) and self.holds(inner := module.removeprefix(f"{self._folder.name}.")):
            module = inner
        if not self.holds(module):
            return self._load_elsewhere(module)
        if (self._folder / module.partition(".")[0] / "server").is_dir():  # The package lies inside the folder.
            return importlib.import_module(module)
        try:
            self._import_package()
            return importlib.import_module(f"{self._package}.{module}")
        except ImportError as failure:
            first = self._cause(failure)
        try:
            return importlib.import_module(module)
        except ImportError:
            raise first from None

    def _load_elsewhere(self, module: str) -> ModuleType:
        try:
            return importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise
            message = f"{self._folder / MANIFEST} names the module {module}, which is not there."
            raise InputError(message, "Correct its app line.") from None

    def _import_package(self) -> None:
        if self._package in sys.modules:
            return
        start, places = self._folder / "__init__.py", [str(self._folder)]
        spec: Any = ModuleSpec(self._package, None, is_package=True)
        if start.is_file():
            spec = importlib.util.spec_from_file_location(self._package, start)
        spec.submodule_search_locations = places
        module = sys.modules[self._package] = importlib.util.module_from_spec(spec)
        if start.is_file():
            spec.loader.exec_module(module)

    def _cause(self, failure: ImportError) -> ImportError:
        """An author's `except ImportError` tries the other layout, and so hides a missing package behind its own."""
        own = {self._package, "envs", "core", *(path.stem for root in self._roots for path in root.iterdir())}
        link: BaseException | None = failure
        while link is not None:
            if isinstance(link, ModuleNotFoundError) and link.name and link.name.partition(".")[0] not in own:
                return link
            link = link.__context__
        return failure
