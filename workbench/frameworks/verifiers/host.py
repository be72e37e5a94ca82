"""Recognises environments of both v0 and v1, and chooses the host of the installed version."""

from __future__ import annotations

import contextlib
import importlib
import importlib.metadata
import importlib.util
import inspect
import linecache
import os
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.frameworks.verifiers import releases
from workbench.model.errors import InputError, MissingRequirement
from workbench.model.target import Launch
from workbench.worker.host import Context, Host
from workbench.worker.model_calls import guard

_V1 = "0.4.0"
_V0_IMPORT = re.compile(r"^(import|from) verifiers\b(?!\.v1)", re.MULTILINE)


class VerifiersHost(Host):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        if releases.order(_version()) >= releases.order(releases.RELEASES[0]):
            _host().warm(launch)

    @classmethod
    def guard(cls) -> None:
        # Published environments bring judges and cloud sandboxes as defaults, so even playing one needs permission.
        guard.allows_play = False
        if not guard.allows:
            os.environ.setdefault("OPENAI_API_KEY", "no-key-was-set")  # A judge's client cannot be built without one.

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        written_for = _written_for(candidate, named)
        if written_for is None or named or written_for == _installed():
            return written_for is not None
        # A module may serve both versions.
        siblings = vars(sys.modules[candidate.__module__]).values()
        return not any(_written_for(sibling, False) == _installed() for sibling in siblings)

    @classmethod
    def requirements_after(cls, failure: BaseException) -> tuple[str, ...]:
        if isinstance(failure, AttributeError) and isinstance(failure.obj, ModuleType):
            lacking = failure.obj.__name__
        else:
            lacking = failure.name or "" if isinstance(failure, ImportError) else ""
        if lacking.split(".")[:2] == ["verifiers", "v1"]:
            return (f"verifiers=={_V1}",) if _installed() != "v1" else ()
        file = _v0_file_in(failure)
        if lacking.partition(".")[0] != "verifiers":
            # v0 environments lean on packages that only v0 brings, such as datasets.
            is_v0 = isinstance(failure, ImportError) and _installed() == "v1" and file
            return (f"verifiers=={_release_for(file)}",) if is_v0 else ()
        release: str | None = _release_for(file)
        if releases.order(release or "") == releases.order(_version()):
            release = releases.after(_version())
        return (f"verifiers=={release}",) if release else ()

    @classmethod
    def open(cls, candidate: Any, context: Context) -> Host:
        cls.guard()
        if isinstance(candidate, str):
            candidate = _registered(candidate)
        wanted = _written_for(candidate, True)
        file = getattr(sys.modules.get(candidate.__module__), "__file__", None)
        if wanted is not None and wanted != _installed():
            message = f"This is a verifiers {wanted} environment, and the interpreter has verifiers {_version()}."
            raise MissingRequirement(message, [f"verifiers=={_V1 if wanted == 'v1' else _release_for(file)}"])
        if releases.order(_version()) < releases.order(oldest := releases.RELEASES[0]):
            message = f"The workbench plays verifiers from {oldest} on, and the interpreter has {_version()}."
            raise MissingRequirement(message, [f"verifiers=={oldest}"])
        return _host()(candidate, context)


def _v0_file_in(failure: BaseException) -> str | None:
    for frame in traceback.extract_tb(failure.__traceback__):
        text = "".join(linecache.getlines(frame.filename))
        if _V0_IMPORT.search(text) and "\ndef load_environment(" in text:
            return frame.filename
    return None


def _release_for(file: str | None) -> str:
    if file is None:
        return releases.RELEASES[-1]
    path = Path(file)
    specifier = releases.declared_for(path)
    if "site-packages" in path.parts:
        package = Path(path.parts[path.parts.index("site-packages") + 1]).stem
        specifier = ""
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            specifier = releases.declared_in("\n".join(importlib.metadata.requires(package) or ()))
    return releases.written_for(path, specifier) or releases.RELEASES[-1]


def _version() -> str:
    return getattr(importlib.import_module("verifiers"), "__version__", "")


def _installed() -> str:
    return "v1" if releases.order(_version()) >= (0, 4) else "v0"


def _host() -> type[Host]:
    if _installed() == "v1":
        from workbench.frameworks.verifiers.v1 import V1Host

        return V1Host
    from workbench.frameworks.verifiers.v0 import V0Host

    return V0Host


def _written_for(candidate: Any, named: bool) -> str | None:
    """Judged by names, since the other version's classes cannot be imported."""
    if inspect.isfunction(candidate):
        is_frameworks = candidate.__module__.partition(".")[0] in ("verifiers", "hud")
        is_loader = candidate.__name__.startswith("load_") if named else candidate.__name__ == "load_environment"
        return "v0" if is_loader and not is_frameworks else None
    kind = candidate if isinstance(candidate, type) else type(candidate)
    bases = {base.__name__ for base in kind.__mro__ if str(base.__module__).startswith("verifiers.")}
    if "Taskset" in bases and kind is candidate and not inspect.isabstract(kind):
        return "v1"
    return "v0" if named and "Environment" in bases else None


def _registered(identifier: str) -> Any:
    """An id is an installed module's name, as both versions' own loaders have it."""
    package = identifier.rpartition("/")[2].partition("@")[0]
    name = package.replace("-", "_")
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"'{identifier}' is not a verifiers id.", "An id names a package, as in verifiers:my-env.")
    bundled = f"verifiers.v1.tasksets.{name}"
    if importlib.util.find_spec("verifiers") and _installed() == "v1" and "." not in name:
        name = bundled if importlib.util.find_spec(bundled) else name
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        hint = f"Add --python PATH, or --with the package that holds it (often --with {package}), or name its folder."
        raise InputError(f"The verifiers environment '{identifier}' is not installed.", hint) from None
    exported = [getattr(module, each, None) for each in (*getattr(module, "__all__", vars(module)), "load_environment")]
    found = {_written_for(member, False): member for member in exported}
    if (chosen := found.get(_installed()) or found.get("v0") or found.get("v1")) is None:
        raise InputError(f"The module {name} has neither load_environment nor a Taskset.", "Check the id.")
    return chosen
