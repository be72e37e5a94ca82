"""A short second name for a worker's folder, since the path of a Unix socket may have only about 100 bytes.

It is a link, so the files themselves stay on the disk that TMPDIR names.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

_LINKS = "/tmp"
_PREFIX = "wb-link-"
_LONGEST_FOLDER = 56
"""This leaves room for an instance's folder and the names that multiprocessing gives its sockets."""


def short_name(folder: str) -> str:
    return os.path.join(_LINKS, _PREFIX + hashlib.sha256(os.fsencode(folder)).hexdigest()[:10])


def add_short_name(folder: str) -> None:
    if len(os.fsencode(folder)) > _LONGEST_FOLDER:
        with contextlib.suppress(OSError):  # All but sockets work without it.
            os.symlink(folder, short_name(folder))


def shortest(path: str) -> str:
    """The path by way of the short name of a folder above it, if one has any."""
    for folder in map(str, Path(path).parents):
        if _target(link := short_name(folder)) == folder:
            return link + path.removeprefix(folder)
    return path


def remove_short_name(folder: str) -> None:
    if _target(link := short_name(folder)) == folder:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(link)


def remove_dead_short_names() -> None:
    """Those of folders that something else removed after their worker was killed."""
    for link in Path(_LINKS).glob(f"{_PREFIX}*"):
        if (folder := _target(str(link))) and not os.path.exists(folder):
            remove_short_name(folder)


def _target(link: str) -> str | None:
    """Another user's link is never followed."""
    try:
        return os.readlink(link) if os.lstat(link).st_uid == os.getuid() else None
    except OSError:
        return None
