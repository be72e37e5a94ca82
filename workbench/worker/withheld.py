"""Which of the user's files an instance's folder never shows: they hold keys, or the answers to its own episodes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from workbench.model.task_search import looks_like_task

_SESSIONS = re.compile(r"^sessions\.db|\.session\.json", re.IGNORECASE)
_EXPORTED_SESSIONS = re.compile(rb'"kind":\s*"workbench-sessions"')
_MARKS_OF_A_WORKSPACE = ("sessions/sessions.db", "environments")
_BYTES_READ = 256


def is_withheld(path: str, homes: Iterable[str]) -> bool:
    """For a path without links. The `homes` are the folders that are shown, and may themselves lie in hidden ones."""
    shared = max((os.path.commonpath((path, home)) for home in homes), key=len)
    names = path.removeprefix(shared).split(os.sep)
    return any(name.startswith(".") or name == "__pycache__" for name in names) or is_task_or_session(path)


def is_task_or_session(path: str) -> bool:
    """Also true of their folders. A `tasks` folder that holds other files is the environment's own data."""
    name = os.path.basename(path)
    if _SESSIONS.search(name) or _is_in_sessions(path):
        return True
    try:
        if os.path.isdir(path):
            return name == "tasks" and _holds_only_tasks(path)
        if not os.path.isfile(path):
            return False
        with open(path, "rb") as file:
            return _EXPORTED_SESSIONS.search(file.read(_BYTES_READ)) is not None or looks_like_task(Path(path))
    except OSError:
        return False


def _is_in_sessions(path: str) -> bool:
    workspaces = (path[: found.start()] for found in re.finditer(r"/sessions(?=/|$)", path))
    return any(os.path.exists(f"{each}/{mark}") for each in workspaces for mark in _MARKS_OF_A_WORKSPACE)


def _holds_only_tasks(folder: str) -> bool:
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names if name[0] != ".")
    return all(map(looks_like_task, files))
