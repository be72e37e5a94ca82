"""Folders as nested dicts: text as text, SQLite files as tables, the rest as digests."""

from __future__ import annotations

import contextlib
import os
import time

from workbench.model.values import Json, escape_key
from workbench.worker.capture.databases import Databases
from workbench.worker.capture.leaves import digest
from workbench.worker.workdir import Workdir

LARGEST_TEXT = 1 << 20
LARGEST_FILE = 64 << 20
MOST_FILES = 10_000
MOST_TEXT = 64 << 20
"""Of one folder. Further texts are kept as digests, which still compare."""
DEEPEST = 40

_SKIPPED = ("__pycache__", ".pytest_cache", ".git")
_DATABASE_COMPANIONS = ("-wal", "-shm", "-journal")
_DATABASE_HEADER = b"SQLite format 3\0"
# File times are coarse, so a file written just before it was read may change again without its time changing.
_SETTLED_AFTER_NS = 100_000_000


class Folders:
    def __init__(self, workdir: Workdir, databases: Databases) -> None:
        self._workdir = workdir
        self._databases = databases
        self._memo: dict[str, tuple[tuple[int, ...], Json]] = {}
        self._empty_since: dict[str, int] = {}
        self._room, self._text_room = MOST_FILES, MOST_TEXT

    def read(self, folder: str) -> Json:
        """The folder's contents, or None if it is empty."""
        try:
            changed = os.stat(folder).st_ctime_ns
        except OSError:
            return None
        if self._empty_since.get(folder) == changed:
            return None
        settled = time.time_ns() - changed > _SETTLED_AFTER_NS
        self._room, self._text_room = MOST_FILES, MOST_TEXT
        if len(contents := self._folder(folder, 0)) > 1:
            return contents
        if settled:
            self._empty_since[folder] = changed
        return None

    def digests(self, files: set[str]) -> Json:
        """Digests alone, for files that are not the instance's own."""
        found = {}
        for file in sorted(files):
            with contextlib.suppress(OSError):
                if os.path.isfile(file):
                    found[file] = self._file(file, as_digest=True)
        return {"$type": "folder", **found} if found else None

    def _folder(self, folder: str, depth: int) -> dict[str, Json]:
        contents: dict[str, Json] = {"$type": "folder"}
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError:
            return contents
        names = {entry.name for entry in entries}
        for entry in entries:
            base, dash, suffix = entry.name.rpartition("-")
            if entry.name in _SKIPPED or (dash + suffix in _DATABASE_COMPANIONS and base in names):
                continue
            if entry.path in self._workdir.links and entry.is_symlink():
                continue
            self._room -= 1
            if self._room < 0 or depth > DEEPEST:
                contents["…"] = {"$cut": "too many files"}
                break
            try:
                contents[escape_key(entry.name)] = self._entry(entry, depth)
            except OSError as error:
                contents[escape_key(entry.name)] = {"$opaque": f"file ({error.strerror})"}
        return contents

    def _entry(self, entry: os.DirEntry[str], depth: int) -> Json:
        if entry.is_symlink():
            return {"$value": os.readlink(entry.path), "$type": "symlink"}
        if entry.is_dir():
            return self._folder(entry.path, depth + 1)
        if not entry.is_file():
            return {"$opaque": "special file"}
        files = self._workdir.databases
        for connection, path in self._databases.shown.items():
            if files.get(connection) == entry.path:
                return {"$same": path}
        # Opening and closing a database as a plain file would drop the locks that this process holds on it.
        if entry.path in files.values():
            return self._databases.of_file(entry.path)
        if type(content := self._file(entry.path, keeps_text=self._text_room > 0)) is str:
            self._text_room -= len(content)
        return content

    def _file(self, path: str, as_digest: bool = False, keeps_text: bool = False) -> Json:
        status = os.stat(path)
        stamp = (status.st_ctime_ns, status.st_size, status.st_ino, keeps_text)
        if path in self._memo and self._memo[path][0] == stamp:
            return self._memo[path][1]
        if status.st_size > LARGEST_FILE:
            return {"$cut": f"file of {status.st_size:,} bytes"}
        settled = time.time_ns() - status.st_ctime_ns > _SETTLED_AFTER_NS
        with open(path, "rb") as file:
            data = file.read()
        if data.startswith(_DATABASE_HEADER) and not as_digest:
            return self._databases.of_file(path)
        content = _text_or_digest(data) if keeps_text else digest(data)
        self._memo[path] = (stamp if settled else (), content)
        return content


def _text_or_digest(data: bytes) -> Json:
    if len(data) <= LARGEST_TEXT and b"\0" not in data:
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode("utf-8")
    return digest(data)
