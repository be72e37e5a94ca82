"""The files beside an environment with no folder of its own, which it may read though its fingerprint omits them."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
from collections import deque
from collections.abc import Iterator

from workbench.model.target import Launch
from workbench.targets.workspace import TASK_SUFFIX

_MOST_ENTRIES = 5000
_PASSED_OVER = (".", "__pycache__", "node_modules", "sessions")


def surroundings(launch: Launch) -> str:
    """A digest of their names, sizes and times."""
    if launch.owns_root or launch.file is None:
        return ""
    stamps = list(itertools.islice(_stamps(launch.root), _MOST_ENTRIES))
    return hashlib.sha256(ascii([each for each in stamps if each]).encode()).hexdigest()[:16]


def _stamps(root: str) -> Iterator[tuple[object, ...]]:
    """Nearest first. A folder gives an empty one, so that it counts towards the limit."""
    folders = deque([root])
    while folders:
        with contextlib.suppress(OSError):
            entries = sorted(os.scandir(folders.popleft()), key=lambda entry: entry.name)
            if any(entry.name == "pyvenv.cfg" for entry in entries):
                continue
            for entry in entries:
                if entry.name.startswith(_PASSED_OVER) or entry.name.endswith((TASK_SUFFIX, ".log")):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                    yield ()
                elif entry.is_file():
                    yield entry.path, entry.stat().st_size, entry.stat().st_mtime_ns
