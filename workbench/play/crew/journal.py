"""The finished jobs of a run, kept until it is over so that it can be resumed."""

from __future__ import annotations

import contextlib
import hashlib
import os
import struct
import threading
import time
import zlib
from typing import Self

from workbench.drivers.building import cache_folder
from workbench.model.version import VERSION
from workbench.play.crew.site import Answer
from workbench.play.crew.wire import decode, encode

_HEADING = struct.Struct("<16sII")
"""A job's digest, and its answer's length and checksum."""
_KEPT_SECONDS = 30 * 24 * 3600


def _digest(value: object) -> bytes:
    return hashlib.sha256(ascii((VERSION, value)).encode()).digest()[:16]


class Journal:
    """In the user's cache, not the workspace: it holds pickles, which a cloned repository must not supply.

    A run goes on without one where the cache cannot be written.
    """

    def __init__(self, run: object, resume: bool) -> None:
        self.path = cache_folder() / "runs" / _digest(run).hex()
        self.resumed = resume
        self.reused = 0
        self.unfinished = False
        """Whether the run was cut short, though it returned."""
        self._entries: dict[bytes, bytes] = {}
        self._lock = threading.Lock()
        self._file: int | None = None
        with contextlib.suppress(OSError):
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            self._file = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            os.ftruncate(self._file, self._read() if resume else 0)
            for other in self.path.parent.iterdir():
                if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    other.unlink()

    def _read(self) -> int:
        """Returns where the whole entries end."""
        data, end = self.path.read_bytes(), 0
        while (start := end + _HEADING.size) < len(data):
            key, size, checksum = _HEADING.unpack_from(data, end)
            if not size or zlib.crc32(entry := data[start : start + size]) != checksum:
                break
            self._entries[key], end = entry, start + size
        return end

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._lock, contextlib.suppress(OSError):
            file, self._file = self._file, None
            if file is not None:
                is_empty = not os.fstat(file).st_size
                os.close(file)
                if is_empty or (failure is None and not self.unfinished):
                    self.path.unlink()

    def find(self, key: object) -> Answer | None:
        if self._entries and (entry := self._entries.pop(_digest(key), None)):
            with contextlib.suppress(Exception):  # Written by other code than today's; the job runs again.
                answer: Answer = decode(entry)
                return answer
        return None

    def add(self, key: object, answer: Answer) -> None:
        entry = encode(answer)
        with self._lock, contextlib.suppress(OSError):
            if self._file is not None:
                os.write(self._file, _HEADING.pack(_digest(key), len(entry), zlib.crc32(entry)) + entry)
