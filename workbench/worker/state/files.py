"""Folders as nested dicts: text as text, SQLite files as tables, the rest as digests."""

from __future__ import annotations

import contextlib
import os
import time
from os import lstat  # The plain one, from before the path watch wraps it.

from workbench.model.values import MACHINERY, REMOVED, Json, escape_key
from workbench.worker.mirror import Mirror
from workbench.worker.state.databases import Databases
from workbench.worker.state.leaves import digest
from workbench.worker.workdir import Workdir

LARGEST_TEXT = 1 << 20
LARGEST_FILE = 64 << 20
MOST_FILES = 10_000
MOST_TEXT = 64 << 20
"""Of one folder. Further texts are kept as digests, which still compare."""
DEEPEST = 40

SKIPPED = ("__pycache__", ".pytest_cache", ".git")
_DATABASE_COMPANIONS = ("-wal", "-shm", "-journal")
_DATABASE_HEADER = b"SQLite format 3\0"
# File times are coarse, so a file written just before it was read may change again without its time changing.
_SETTLED_AFTER_NS = 100_000_000


class Folders:
    def __init__(self, workdir: Workdir, databases: Databases) -> None:
        self._workdir = workdir
        self._databases = databases
        self._memo: dict[str, tuple[tuple[int, ...], Json]] = {}
        self._empty_since: dict[str, list[int]] = {}
        self._copied_into: dict[str, list[str]] = {}
        self._room, self._text_room = MOST_FILES, MOST_TEXT

    def read(self, folder: str) -> Json:
        """The folder's contents, less unchanged copies of the user's files. None if that leaves nothing."""
        copies = self._workdir.mirror.sources if folder == self._workdir.work else {}
        try:
            changed = [lstat(path).st_ctime_ns for path in (folder, *copies)]
        except OSError:
            changed = []
        if changed and self._empty_since.get(folder) == changed:
            return None
        settled = time.time_ns() - max(changed, default=0) > _SETTLED_AFTER_NS
        self._room, self._text_room, self._copied_into = MOST_FILES, MOST_TEXT, {}
        with self._workdir.watch.paused():
            for path in copies:
                parent, _, name = path.rpartition(os.sep)
                self._copied_into.setdefault(parent, []).append(name)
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
        names, mirror = {entry.name for entry in entries}, self._workdir.mirror
        gone = {name for name in self._copied_into.get(folder, ()) if not name.endswith(_DATABASE_COMPANIONS)} - names
        contents |= {escape_key(name): REMOVED for name in sorted(gone)[:MOST_FILES]}
        for entry in entries:
            base, dash, suffix = entry.name.rpartition("-")
            if entry.name in SKIPPED or (dash + suffix in _DATABASE_COMPANIONS and base in names):
                continue
            if folder == self._workdir.temporary and entry.name.startswith("pymp-"):  # multiprocessing's sockets.
                continue
            if mirror.is_unchanged(entry.path) and not _has_log(entry.path, names, mirror):
                if entry.is_dir() and len(inner := self._folder(entry.path, depth + 1)) > 1:
                    contents[escape_key(entry.name)] = inner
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
            return {"$opaque": "special file", "$type": MACHINERY}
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
        content = text_or_digest(data) if keeps_text else digest(data)
        self._memo[path] = (stamp if settled else (), content)
        return content


def _has_log(path: str, names: set[str], mirror: Mirror) -> bool:
    """Whether it is a database whose changes are still in its write-ahead log."""
    log = f"{path}-wal"
    return os.path.basename(log) in names and not mirror.is_unchanged(log) and os.path.getsize(log) > 0


def text_or_digest(data: bytes) -> Json:
    if len(data) <= LARGEST_TEXT and b"\0" not in data:
        with contextlib.suppress(UnicodeDecodeError):
            return data.decode("utf-8")
    return digest(data)
