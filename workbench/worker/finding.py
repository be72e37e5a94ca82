"""Finding the environment in a target, and the host that plays it."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from workbench.frameworks.registry import FRAMEWORKS, framework_of, load_host, requirement_for
from workbench.model.errors import InputError, suggest
from workbench.model.failure import is_user_code
from workbench.model.project import manifest_folder
from workbench.model.target import Launch
from workbench.worker.host import Host
from workbench.worker.importing import import_file
from workbench.worker.loader import read_source
from workbench.worker.workdir import Workdir

if TYPE_CHECKING:
    from workbench.frameworks.framework import Framework

_MOST_FILES_SCANNED = 50


def _host_of(framework: Framework) -> type[Host]:
    host: type[Host] = load_host(framework.host)
    return host


def _imported_hosts() -> list[type[Host]]:
    """A package that only shares a framework's name is passed over."""
    hosts = []
    for framework in FRAMEWORKS:
        if framework.module in sys.modules:
            with contextlib.suppress(ImportError):
                hosts.append(_host_of(framework))
    return hosts


def requirements_after(failure: BaseException) -> tuple[str, ...]:
    """What to install after a failure to load, if that would help."""
    for host in _imported_hosts():
        if requirements := host.requirements_after(failure):
            return requirements
    if isinstance(failure, ModuleNotFoundError) and failure.name and failure.name.partition(".")[0] not in sys.modules:
        return (requirement_for(failure.name),)
    return ()


def is_framework(module: str) -> bool:
    return any(each.module and each.module.partition(".")[0] == module for each in FRAMEWORKS)


def may_import(launch: Launch) -> bool:
    """Code that belongs in a container must not stand in for a library outside it."""
    return not framework_of(launch.scheme).in_container


def starts_a_program(launch: Launch) -> bool:
    """Whether the environment is a server or a container, which gets only the variables that are named."""
    return launch.form == "command" or framework_of(launch.scheme).in_container


def warm(launch: Launch) -> None:
    # Every instance offers its module to these hosts, so they are imported once, before the forks.
    for_any_file = [_host_of(each) for each in FRAMEWORKS if each.module == "builtins"]
    for host in [*map(_host_of, _likely_frameworks(launch))] or for_any_file:
        host.warm(launch)


def warm_exportable() -> None:
    for framework in FRAMEWORKS:
        if framework.exportable:
            _host_of(framework).warm(Launch("file", "", ""))


def _likely_frameworks(launch: Launch) -> list[Framework]:
    """Judged without running the user's code. A miss only costs time."""
    if (named := framework_of(launch.scheme)).scheme:
        return [named]
    file = launch.location if launch.scheme == "file" else _module_file(launch)
    if not file:
        return []
    folder = os.path.dirname(file)
    siblings = sorted(os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".py"))
    for path in (file, *siblings[:_MOST_FILES_SCANNED]):
        imported = set(re.findall(r"^\s*(?:from|import)\s+(\w+)", read_source(path), re.MULTILINE))
        if found := [framework for framework in FRAMEWORKS if (framework.module or "").partition(".")[0] in imported]:
            return found
    words = set(re.findall(r"\w+", read_source(file)))
    return [framework for framework in FRAMEWORKS if framework.entry_function in words]


def _module_file(launch: Launch) -> str | None:
    relative = launch.location.replace(".", os.sep)
    for folder in (launch.root, *sys.path):
        for ending in (".py", os.sep + "__init__.py"):
            if os.path.isfile(path := os.path.join(folder, relative + ending)):
                return path
    return None


def find_environment(launch: Launch, workdir: Workdir) -> tuple[type[Host], Any]:
    """Import the target. Returns its host and the candidate to give that host."""
    try:
        likely = _likely_frameworks(launch)
    except (OSError, SyntaxError, ValueError):
        likely = []
    if not likely or any(framework.reads_relative_paths for framework in likely):
        workdir.show(_folders_shown(launch), launch.args.values())
    if launch.scheme not in ("file", "module"):
        return _host_of(likely[0]), launch.location
    for framework in likely:
        with contextlib.suppress(Exception):  # The user's own import meets the same failure, and reports it.
            _host_of(framework).guard()
    module = import_file(launch.location, launch.root) if launch.scheme == "file" else _import_module(launch.location)
    host, candidate = _find(module, launch)
    if any(each.host.endswith(f":{host.__name__}") and not each.reads_relative_paths for each in FRAMEWORKS):
        workdir.withdraw()
    return host, candidate


def _folders_shown(launch: Launch) -> list[str]:
    """Where its author may have run it from, most likely first."""
    own: list[Path | None] = []
    if launch.scheme == "file":
        folder = Path(launch.location).parent
        own = [manifest_folder(folder, Path(launch.root)), Path(launch.root), folder]
    elif launch.form == "folder":
        own = [Path(launch.location)]
    return [str(each) for each in (*own, launch.root, launch.workspace) if each]


def names_of(candidate: Any, launch: Launch) -> list[str]:
    """The names after the target's colon that open the candidate. An empty one stands for giving none."""
    if launch.scheme == "module":
        module = sys.modules.get(launch.location)
    else:
        loaded = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
        module = next((each for each in loaded if vars(each).get("__file__") == launch.location), None)
    if module is None or launch.scheme not in ("file", "module"):
        return [launch.attribute or ""]
    names = [name for name, value in vars(module).items() if value is candidate]
    names += [candidate] * isinstance(candidate, str)
    with contextlib.suppress(InputError):
        if launch.attribute is None or _find(module, replace(launch, attribute=None))[1] is candidate:
            names.append("")
    return names


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and (name + ".").startswith(error.name + "."):
            hint = f"Check the name, or add --python PATH or --with {requirement_for(name)}."
            raise InputError(f"There is no module '{error.name}'.", hint) from None
        raise


def _find(module: ModuleType, launch: Launch) -> tuple[type[Host], Any]:
    hosts = _imported_hosts()
    members = {name: value for name, value in vars(module).items() if not name.startswith("__")}
    named = launch.attribute is not None
    registered = {name: (host, name) for host in hosts for name in host.registered_by(module)}
    if launch.attribute is not None:
        if launch.attribute not in members:
            if launch.attribute in registered:
                return registered[launch.attribute]
            hint = suggest(launch.attribute, [*members, *registered])
            raise InputError(f"{launch.location} has no '{launch.attribute}'.", hint)
        members = {launch.attribute: members[launch.attribute]}
    found = {
        name: (host, value)
        for name, value in members.items()
        if (host := next((host for host in hosts if host.recognises(value, named)), None))
    }
    if not named:
        found = _most_specific(found, module)
        first = min((hosts.index(host) for host, _ in found.values()), default=0)
        found = {name: entry for name, entry in found.items() if entry[0] is hosts[first]} or {**registered}
    if len(found) > 1:
        raise InputError(
            f"{launch.location} holds several environments: {', '.join(found)}.",
            f"Name one, as in {launch.location}:{next(iter(found))}",
        )
    if not found:
        for each in FRAMEWORKS:
            if each.module and each.module not in sys.modules and callable(members.get(each.entry_function or "")):
                importlib.import_module(each.module)
                return _find(module, launch)
        if "workbench.sdk" in sys.modules:
            importlib.import_module("pydantic")  # Without it the SDK's host was passed over, and that is the cause.
        kinds = ", ".join(framework.title for framework in FRAMEWORKS if framework.module)
        subject = f"'{launch.attribute}' is not an environment" if named else f"{launch.location} holds no environment"
        raise InputError(f"{subject}.", f"These open from files: {kinds}.")
    return next(iter(found.values()))


def _most_specific(found: dict[str, tuple[type[Host], Any]], module: ModuleType) -> dict[str, tuple[type[Host], Any]]:
    """Prefer what the module defines to what it imports, and a subclass to its base."""

    def is_local(value: Any) -> bool:
        home = sys.modules.get(getattr(value, "__module__", ""))
        same_package = getattr(home, "__name__", "").partition(".")[0] == module.__name__.partition(".")[0]
        return same_package or is_user_code(getattr(home, "__file__", None) or "<none>")

    def is_own(value: Any) -> bool:
        is_instance = not isinstance(value, (type, FunctionType))  # Its __module__ is only its class's.
        return is_instance or value.__module__ == module.__name__

    own = {name: entry for name, entry in found.items() if is_own(entry[1])}
    kept = own or {name: entry for name, entry in found.items() if is_local(entry[1])}
    bases = {base for _, value in kept.values() for base in getattr(value, "__mro__", ())[1:]}
    distinct = {id(entry[1]): (name, entry) for name, entry in reversed(kept.items())}
    return dict(reversed([(name, entry) for name, entry in distinct.values() if entry[1] not in bases]))
