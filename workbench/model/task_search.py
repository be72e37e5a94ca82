"""Finding task files, with those that are named or placed wrongly, so that none is passed over in silence."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

TASK_SUFFIX = ".task.yaml"

_YAML = re.compile(r"\.ya?ml(\.txt)?$", re.IGNORECASE)
_NAMED_AS_TASK = re.compile(r"\.tasks?(?![a-z])", re.IGNORECASE)
_BACKUP = re.compile(r"\.tasks?(?![a-z]).*\.ya?ml|\.task$", re.IGNORECASE)
_EDITORS_OWN = re.compile(r"\._|\.?#|.*\.sw[a-p]$")
_TOP_KEY = re.compile(
    rb"""(?:^|^\xef\xbb\xbf|^\xff\xfe|[{,]\s*)["']?(format|environment|steps|expect)["']?:""", re.MULTILINE
)
_BYTES_READ = 4096
_NOT_THE_USERS = {".git", ".hg", ".cache", "node_modules", "site-packages", "__pycache__"}


def is_task_file(path: Path) -> bool:
    """True also where it is named nearly right, or reads as a task."""
    if path.name.startswith(".") or not _YAML.search(path.name):
        return False
    return _NAMED_AS_TASK.search(path.name) is not None or _reads_as_task(path)


def looks_like_task(path: Path) -> bool:
    """A task file, a backup of one, or a file among the tasks that has a task's steps."""
    is_among_tasks = path.parent.name == "tasks" and path.suffix.lower() in ("", ".yaml", ".yml", ".json")
    has_steps = is_among_tasks and {b"steps", b"expect"} <= set(_TOP_KEY.findall(_start_of(path)))
    return has_steps or _BACKUP.search(path.name) is not None or is_task_file(path)


def task_files(path: Path) -> list[Path]:
    """Links are followed. A folder that cannot be read is listed too, and reading it says why."""
    unreadable: list[Path] = []
    found = [file for file in _files(path, unreadable, follow=True, hidden=False) if is_task_file(file)]
    return sorted(found + unreadable)


def passed_over(path: Path, run: set[Path]) -> list[Path]:
    """What else under that folder looks like a task: in other or hidden folders, or saved as a backup."""
    known = {os.path.realpath(each) for each in run}
    return sorted(
        file
        for file in _files(path, [], follow=False, hidden=True)
        if not _EDITORS_OWN.match(file.name) and looks_like_task(file)
        if os.path.realpath(file) not in known
    )


def _files(top: Path, unreadable: list[Path], follow: bool, hidden: bool) -> Iterator[Path]:
    def note(error: OSError) -> None:
        if isinstance(error, PermissionError):
            unreadable.append(Path(error.filename))

    for folder, folders, names in os.walk(top, onerror=note, followlinks=follow):
        here = Path(folder)
        if "pyvenv.cfg" in names or (follow and _loops(here, top)):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name not in _NOT_THE_USERS and (hidden or name[0] != ".")]
        for name in names:
            if name == "tasks" or here.name == "environments":  # A broken link here stood for a folder of tasks.
                unreadable += [here / name] * (name[0] != "." and not os.path.exists(here / name))
            yield here / name


def _loops(folder: Path, top: Path) -> bool:
    """Whether it is a link to a folder that the walk has come through, or to one above that."""
    if folder == top or not folder.is_symlink():
        return False
    above = (parent for parent in folder.parents if parent.is_relative_to(top))
    return any(parent.resolve().is_relative_to(folder.resolve()) for parent in above)


def _reads_as_task(path: Path) -> bool:
    has_keys = {b"format", b"environment"} <= set(_TOP_KEY.findall(start := _start_of(path)))
    return has_keys and re.search(rb"""format["']?:\s*\d""", start) is not None


def _start_of(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(_BYTES_READ).replace(b"\0", b"")
    return b""
