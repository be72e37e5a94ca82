"""Scenarios: the task rows that lie beside an environment, then its bare templates."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from hud import Task, Taskset

from workbench.model import limits
from workbench.model.errors import InputError
from workbench.model.text import read_text
from workbench.worker.importing import import_file

_STEMS = ("tasks", "taskset")


def find_rows(environment: Any, home: ModuleType) -> dict[str, Any]:
    """`Task` objects by scenario id."""
    found = list(Taskset._scan_tasks(home))
    folder = Path(home.__file__ or "").parent
    for path in (folder / f"{stem}{suffix}" for stem in _STEMS for suffix in (".py", ".json", ".jsonl")):
        if path.is_file():
            found += Taskset._scan_tasks(loaded_module(str(path))) if path.suffix == ".py" else _read(path)
    rows = {row.slug: row for row in found if row.env == environment.name and row.id in environment.tasks}
    return rows | {name: Task(env=environment.name, id=name) for name in environment.tasks if name not in rows}


def loaded_module(path: str) -> ModuleType:
    """Importing a file twice would make a second environment."""
    loaded = (each for each in list(sys.modules.values()) if getattr(each, "__dict__", {}).get("__file__") == path)
    return next(loaded, None) or import_file(path)


def _read(path: Path) -> list[Any]:
    text = read_text(path, limits.DATA)
    if '"env"' not in text or '"id"' not in text:  # The environment's own data, under the same name.
        return []
    try:
        return list(Taskset.from_file(path))
    except ValueError as error:
        raise InputError(
            f"{path} does not hold HUD task rows: {error}", "Correct or rename it. HUD reads only plain UTF-8."
        ) from None


def summary_of(row: Any, template: Any) -> str:
    arguments = " ".join(f"{key}={json.dumps(value, default=str)}" for key, value in row.args.items())
    purpose = template.description or (template.func.__doc__ or "").strip().partition("\n")[0]
    return " ".join(filter(None, (row.id if row.slug != row.id else "", arguments, purpose)))
