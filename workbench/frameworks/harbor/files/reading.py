"""One file of the container, and what every way of reading them offers."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable
from typing import NamedTuple, Protocol


class Entry(NamedTuple):
    mode: int
    """With the bits that say what kind of file it is."""
    data: bytes | None = None
    """A file's content, or where a link leads. None if it was not read."""
    size: int = 0
    is_locked: bool = False
    """Whether it is a folder that the workbench may not look into."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


class FileSource(Protocol):
    """Paths are the container's own, and start with a slash."""

    def under(self, folder: str, most: int) -> list[str]:
        """What the folder held at the reset, outermost first."""

    def changed(self) -> set[str]:
        """The paths that may have changed since the last call, or since the reset."""

    def read(self, paths: list[str]) -> Iterable[tuple[str, Entry | None]]:
        """As they are now, in that order."""

    def original(self, path: str) -> Entry | None:
        """As it was at the reset."""


class Unreadable(Exception):
    """The container's files cannot be listed."""


def read_plain_file(path: str, most: int) -> bytes | None:
    """Of a path without links. The task may swap any part of it for a link to one of the user's files at any time."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status, opened = os.fstat(file.fileno()), f"/proc/self/fd/{file.fileno()}"
            is_elsewhere = os.path.islink(opened) and os.readlink(opened) != path
            return file.read(min(most, status.st_size)) if stat.S_ISREG(status.st_mode) and not is_elsewhere else None
    except OSError:
        return None
