"""Extends the guard on calls to models to the programs that an environment starts.

A Python inherits the guard itself. A command that runs curl or wget is read before it starts.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from workbench.model.model_calls import is_model_call
from workbench.worker.import_hooks import after_import
from workbench.worker.model_calls import NOTES_VARIABLE, guard

_INHERITED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "inherited")
_LONGEST_SCRIPT = 100_000
_CLIENT = re.compile(r"\b(curl|wget)\s")
_SCRIPT = re.compile(r"(?:^|\b(?:(?:ba|z)?sh|source|-c)\s+|[;&|]\s*)([^\s;&|'\"]+\.sh)\b")
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::?-([^}]*))?\}")
_URL = re.compile(r"https?://[^\s'\"\\;|&)]+")
_FIELD = re.compile(r"\"(\w+)\\?\"\s*:")


def install(folder: str) -> None:
    """In live play too, so that a program finds the same variables there as in a replay."""
    guard.notes = os.path.join(folder, "model-calls")
    after_import({"subprocess": _wrap_popen, "multiprocessing.util": _wrap_spawn})
    os.system = _inheriting(os.system)
    os.system.__module__ = "os"  # Where pickle looks for it.


def _starting(command: Any, folder: Any, variables: Mapping[Any, Any]) -> dict[str, str]:
    """Raises NotSent, or gives the variables to add."""
    named = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
    if not guard.allows:
        words = [command] if isinstance(command, (str, bytes, os.PathLike)) else command
        with contextlib.suppress(TypeError, ValueError):  # The library reports a malformed command itself.
            _check(" ".join(map(os.fsdecode, words)), os.fsdecode(folder or "."), named)
    guard.share_with_programs()
    others = [each for each in named.get("PYTHONPATH", "").split(os.pathsep) if each != _INHERITED]
    return {"PYTHONPATH": os.pathsep.join([_INHERITED, *others * any(others)]), NOTES_VARIABLE: guard.notes}


def _check(command: str, folder: str, variables: Mapping[str, str]) -> None:
    text = "\n".join([command, *(_text_of(os.path.join(folder, name)) for name in _SCRIPT.findall(command))])
    if _CLIENT.search(text):
        text = _VARIABLE.sub(lambda found: variables.get(found[1] or found[2]) or found[3] or "", text)
        body = dict.fromkeys(_FIELD.findall(text))
        for url in _URL.findall(text):
            if is_model_call("POST", (parts := urlsplit(url)).hostname or "", parts.path.rstrip("/"), body):
                guard.require(url)


def _text_of(path: str) -> str:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, encoding="utf-8", errors="replace") as file:
                return file.read(_LONGEST_SCRIPT)
    return ""


def _wrap_popen(module: ModuleType) -> None:
    plain = module.Popen._execute_child

    def start(
        self: Any, args: Any, program: Any, before: Any, close: Any, kept: Any, cwd: Any, env: Any, *more: Any
    ) -> Any:
        given = os.environ if env is None else env
        args = args if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        added = _starting(args, cwd, given)
        env = {name: value for name, value in given.items() if os.fsdecode(name) not in added} | added
        return plain(self, args, program, before, close, kept, cwd, env, *more)

    module.Popen._execute_child = start


def _wrap_spawn(module: ModuleType) -> None:
    vars(module)["spawnv_passfds"] = _inheriting(module.spawnv_passfds)


def _inheriting(start: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose child gets this process's variables. `os.environ` does not see what is added."""

    @functools.wraps(start)
    def inheriting(command: Any, *more: Any) -> Any:
        for name, value in _starting(command, None, os.environ).items():
            os.putenv(name, value)
        return start(command, *more)

    return inheriting
