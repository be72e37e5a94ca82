"""The layout of somebody's project, as both the app and the worker need to know it."""

from __future__ import annotations

import itertools
import os
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from workbench.model.text import read_start

MANIFEST = "openenv.yaml"
MOST_FILES = 2000
MOST_FOLDERS = 2000

_NOT_SOURCE = re.compile(r"\..*|__pycache__|node_modules|site-packages|build|dist|sessions|.*\.egg-info")
_DECLARED_NAME = re.compile(r"""^name\s*[:=]\s*["']?([\w .-]+)""", re.MULTILINE)


def manifest_folder(start: Path, top: Path | None = None) -> Path | None:
    """The nearest folder upward that has a manifest, within one repository and not above `top`."""
    for folder in (start, *start.parents):
        if os.path.isfile(folder / MANIFEST):
            return folder
        if folder == top or os.path.exists(folder / ".git"):
            break
    return None


def package_names(folder: Path) -> list[str]:
    """The names under which a project's code may import the folder itself."""
    files = filter(os.path.isfile, (folder / MANIFEST, folder / "pyproject.toml"))
    declared = [match[1].strip() for file in files if (match := _DECLARED_NAME.search(read_start(file)))]
    names = (re.sub(r"\W", "_", name) for name in (*declared, folder.name, f"{folder.name}_env"))
    return list(dict.fromkeys(each for name in names for each in (name.removeprefix("openenv_"), name, name.lower())))


def folders_under(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder of source with the names of its files, nearest first. Links to folders are not followed."""
    waiting = deque([root])
    while waiting:
        try:
            entries = sorted(os.scandir(folder := waiting.popleft()), key=lambda entry: entry.name)
            names = [entry.name for entry in entries if entry.is_file()]
        except OSError:
            continue
        if folder == root or not any(entry.name in ("pyvenv.cfg", "conda-meta") for entry in entries):
            yield folder, names
            inner = (entry for entry in entries if entry.is_dir(follow_symlinks=False))
            waiting += (Path(entry) for entry in inner if not _NOT_SOURCE.fullmatch(entry.name))


def python_files(root: Path) -> Iterator[Path]:
    folders = itertools.islice(folders_under(root), MOST_FOLDERS)
    files = (folder / name for folder, names in folders for name in names if name.endswith(".py"))
    return itertools.islice(files, MOST_FILES)
