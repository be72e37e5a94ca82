"""The folder that holds a user's environments, tasks and sessions."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from workbench.documents.config import CONFIG_NAME, read_config
from workbench.model.errors import InputError, WorkbenchError
from workbench.model.task_search import TASK_SUFFIX as TASK_SUFFIX
from workbench.model.task_search import passed_over
from workbench.model.task_search import task_files as task_files
from workbench.model.text import counted, read_start

_PACKAGE = Path(__file__).resolve().parent.parent
_NAME = re.compile(r"\w[\w\u0300-\u036f.+@-]{0,120}")  # macOS spells an accent as a mark of its own.
_LONGEST_NAME = 200
"""In bytes. A file's name takes 255, with its suffix."""
_FIRST_DOCSTRING_LINE = re.compile(r'^\s*"""\s*(.+?)(?:"""|$)', re.MULTILINE)


def bundled_folder() -> Path:
    """Inside the package in a wheel, and beside it in a checkout."""
    return _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent / "environments"


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None and len(text.encode()) <= _LONGEST_NAME


def is_folder_name(text: str) -> bool:
    """Looser than `is_name`, for a folder that is already there and that the user named."""
    return bool(text) and "/" not in text and not text.startswith(".")


def check_name(text: str, what: str) -> str:
    """A name that will become a file's, and so must not reach another folder."""
    if not is_name(text):
        raise InputError(f"'{text}' cannot be the name of {what}.", "Use letters, digits, '-', '_' and '.'.")
    return text


@dataclass(frozen=True)
class EnvironmentEntry:
    name: str
    folder: Path
    bundled: bool

    @property
    def summary(self) -> str:
        """One line about it, found without running it."""
        try:
            config = read_config(self.folder)
            file = self.folder / (config.target or "environment.py").partition(".py:")[0]
            file = file if file.is_file() else file.with_name(file.name + ".py")
            if config.description or not file.is_file():
                return config.description or config.target or ""
            docstring = _FIRST_DOCSTRING_LINE.search(read_start(file))
        except (WorkbenchError, OSError, ValueError) as error:
            return str(error).partition("\n")[0]
        return docstring.group(1) if docstring else config.target or ""


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find(cls, start: Path | None = None) -> Workspace:
        """$WORKBENCH_DIR, else the nearest folder upward with environments or sessions, else the current one."""
        if chosen := os.environ.get("WORKBENCH_DIR"):
            return cls(Path(chosen).expanduser().resolve())
        return cls.around(start or Path.cwd()) or cls(Path.cwd().resolve())

    @classmethod
    def around(cls, path: Path) -> Workspace | None:
        for folder in (path.resolve(), *path.resolve().parents):
            if (folder / "environments").is_dir() or cls(folder).database.is_file():
                return cls(folder)
        return None

    @property
    def database(self) -> Path:
        return self.root / "sessions" / "sessions.db"

    @property
    def environments_folder(self) -> Path:
        return self.root / "environments"

    def environments(self) -> list[EnvironmentEntry]:
        """The workspace's own, then the bundled ones that they do not replace."""
        own = [EnvironmentEntry(folder.name, folder, False) for folder in _folders(self.environments_folder)]
        entries = {entry.name: entry for entry in own if defines_environment(entry.folder)}
        for folder in _folders(bundled_folder()):
            entries.setdefault(folder.name, EnvironmentEntry(folder.name, folder, True))
        return list(entries.values())

    def task_files(self) -> list[Path]:
        return task_files(self.environments_folder)

    def tasks_passed_over(self, run: Iterable[Path], folder: Path | None = None) -> str:
        """Names the files in the folder, by default the whole workspace, that look like tasks and are not in `run`."""
        names = [self.shorten(path) for path in passed_over(folder or self.root, set(run))]
        heading = f"Not run: {counted(len(names), 'task file')}. Tasks are environments/NAME/tasks/*.task.yaml."
        return "\n  ".join([heading, *names]) if names else ""

    def shorten(self, path: Path) -> str:
        """The path from the workspace's root where it lies inside, and else whole."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def defines_environment(folder: Path) -> bool:
    """False for a folder that only adds tasks or masks to the bundled environment of its name."""
    try:
        holds_one = any(any(folder.glob(pattern)) for pattern in ("*.py", "envs/*/", "evidence.json"))
        return read_config(folder).target is not None or holds_one
    except WorkbenchError:
        return (folder / CONFIG_NAME).is_file()


def _folders(parent: Path) -> list[Path]:
    entries = sorted(parent.iterdir()) if parent.is_dir() else []
    return [path for path in entries if path.is_dir() and is_folder_name(path.name)]
