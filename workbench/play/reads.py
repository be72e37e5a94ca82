"""The files that episodes read. A fingerprint is taken before any reset, so it can miss them."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path

from workbench.drivers.worker_driver import Driver
from workbench.model.errors import WorkbenchError

Stamps = tuple[tuple[str, tuple[int, int] | None], ...]
"""Each file's size and time of change, or None where it is absent."""

_noted: ContextVar[set[str]] = ContextVar("files read in this job")
_CLOCK_TICK_NS = 20_000_000


@contextlib.contextmanager
def noting_reads() -> Iterator[None]:
    """In this block, `files_read` knows of every episode that has been closed."""
    token = _noted.set(set())
    try:
        yield
    finally:
        _noted.reset(token)


def files_read() -> tuple[str, ...]:
    return tuple(sorted(_noted.get(set())))


def note_reads(read: Callable[[], set[str]]) -> None:
    if (noted := _noted.get(None)) is not None:
        noted.update(read())


def read_by(driver: Driver, began_ns: int) -> set[str]:
    try:
        read, written = driver.touched_files()
    except WorkbenchError:  # Its process has ended.
        return set()
    # SQLite opens a file for writing even to read it, so only one that did change is the episode's own output.
    output = {path for path, stamp in stamps(written) if stamp is None or stamp[1] >= began_ns - _CLOCK_TICK_NS}
    return {*read, *written} - output


def file_digest(path: Path) -> str | None:
    """For where a stamp will not do, since a copy of the file on another machine must match."""
    return _digest(path, _stamp(str(path)))


@functools.lru_cache(maxsize=4096)
def _digest(path: Path, stamp: object) -> str | None:
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return None


def stamps(paths: Iterable[str]) -> Stamps:
    return tuple((path, _stamp(path)) for path in paths)


def have_changed(known: Stamps) -> bool:
    return any(_stamp(path) != stamp for path, stamp in known)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns
