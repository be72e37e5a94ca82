"""Finding the tasks in a folder, without Harbor."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from workbench.model.text import read_start

DEFINITION = "task.toml"
_DEEPEST = 3
_OTHER_KINDS = ("environment.py", "openenv.yaml", "*/__init__.py", "src/*/__init__.py")
_ENVIRONMENT_CODE = re.compile(
    r"def (?:load_environment|step)\(|^\s*(?:from|import) (?:workbench|verifiers|hud)\b", re.M
)


def _is_task(folder: Path) -> bool:
    parts = ("instruction.md", "steps", "environment", "tests")
    return os.path.isfile(folder / DEFINITION) and any(os.path.exists(folder / part) for part in parts)


def _tasks_under(folder: Path, depth: int) -> Iterator[Path]:
    if _is_task(folder):
        yield folder
    elif depth and not os.path.exists(folder / "pyvenv.cfg"):
        for inner in sorted(folder.glob("[!.]*/")):
            if inner.name != "node_modules":
                yield from _tasks_under(inner, depth - 1)


def holds_tasks(folder: Path) -> bool:
    """A project that wraps tasks in an environment of its own opens as that environment."""
    if _is_task(folder):
        return True
    if not any(_tasks_under(folder, _DEEPEST)):
        return False
    has_package = any(not _is_task(path.parent) for pattern in _OTHER_KINDS for path in folder.glob(pattern))
    return not has_package and not any(_ENVIRONMENT_CODE.search(read_start(file)) for file in folder.glob("*.py"))


def find_tasks(folder: Path) -> dict[str, Path]:
    """By the name of each one's folder, or by its path where two have one name."""
    found = list(_tasks_under(folder, _DEEPEST))
    counts = Counter(path.name for path in found)
    return {path.name if counts[path.name] == 1 else path.relative_to(folder).as_posix(): path for path in found}
