"""Recognising a plain class. Every Python file is offered, so this imports the host only once it is needed."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import re
from pathlib import Path
from typing import Any

from workbench.model.target import Launch
from workbench.model.text import read_start
from workbench.worker.host import Context, Host

_FACTORY = re.compile(r"make|create|build|env")
_HOST = "workbench.frameworks.plain.host"
_SLOW_TO_IMPORT = {"pydantic": "pydantic.main", "numpy": "numpy.random", "fastapi": "fastapi"}
_MOST_FILES_READ = 50


class PlainOpener(Host):
    @classmethod
    def warm(cls, launch: Launch) -> None:
        importlib.import_module(_HOST)
        beside = sorted(Path(launch.file).parent.glob("*.py"))[:_MOST_FILES_READ] if launch.file else []
        text = "\n".join(read_start(path) for path in beside if path.is_file())
        for name, module in _SLOW_TO_IMPORT.items():
            if re.search(rf"^(from|import) {name}\b", text, re.MULTILINE):
                with contextlib.suppress(ImportError):  # The user's own import reports it.
                    importlib.import_module(module)

    @classmethod
    def recognises(cls, candidate: Any, named: bool) -> bool:
        if isinstance(candidate, type):
            is_abstract = inspect.isabstract(candidate) or getattr(candidate, "_is_protocol", False)
            return is_environment(candidate) and not is_abstract
        is_factory = named and inspect.isfunction(candidate) and _FACTORY.search(candidate.__name__)
        return bool(is_factory or (named and is_environment(type(candidate))))

    @classmethod
    def open(cls, candidate: Any, context: Context) -> Host:
        host: Host = importlib.import_module(_HOST).PlainHost(candidate, context)
        return host


def start_of(kind: Any) -> str | None:
    """The method that starts an episode. SkyRL-gym calls it `init`."""
    return next((name for name in ("reset", "init") if _has_method(kind, name)), None)


def is_environment(kind: type) -> bool:
    return _has_method(kind, "step") and start_of(kind) is not None


def _has_method(kind: Any, name: str) -> bool:
    """Without asking a metaclass, which may answer to any name."""
    member = inspect.getattr_static(kind, name, None)
    return callable(member) or isinstance(member, classmethod)
