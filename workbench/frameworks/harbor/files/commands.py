"""The way that works on every engine: running find and tar in the container."""

from __future__ import annotations

import base64
import gzip
import io
import os
import shlex
import stat
import tarfile
from collections.abc import Callable, Iterator

from workbench.frameworks.harbor.files.reading import Entry, Unreadable
from workbench.worker.state.files import LARGEST_TEXT, SKIPPED

_PRUNED = " -o ".join([*(f"-path /{name}" for name in ("proc", "sys", "dev")), *(f"-name {name}" for name in SKIPPED)])
_LIST = rf"find / -mindepth 1 \( {_PRUNED} \) -prune -o -printf '%y %m %s %C@ %p\0%l\0'"
_KINDS = {"d": stat.S_IFDIR, "f": stat.S_IFREG, "l": stat.S_IFLNK}
_MARK = "_files_"
_MOST_KEPT = 16 << 20
_MOST_AT_ONCE = 6 << 20
_LONGEST_NAMES = 60_000


class CommandFiles:
    def __init__(self, run: Callable[[str], str], workdir: str) -> None:
        """`run` gives the output of a command that is run as root."""
        self._run = run
        self._first = self._now = self._listing()
        # Once a file has changed, its old text is gone. These are the ones that agents edit.
        kept, room = [], _MOST_KEPT
        for folder in dict.fromkeys(
            filter(None, (workdir, "/etc", "/home", "/root", "/srv", "/var/www", "/usr/local/bin"))
        ):
            for path in self.under(folder, len(self._first)):
                if (size := self._first[path][0].size) <= LARGEST_TEXT and (room := room - size - 1024) > 0:
                    kept.append(path)
        self._originals = dict(self.read(kept))

    def _output(self, command: str) -> bytes:
        # An engine may add warnings of its own to the output.
        output = self._run(f"echo {_MARK}; {command} 2>/dev/null | gzip -1 | base64; echo {_MARK}")
        try:
            return gzip.decompress(base64.b64decode(output.split(_MARK)[1]))
        except (IndexError, ValueError, OSError, EOFError):
            raise Unreadable from None

    def _listing(self) -> dict[str, tuple[Entry, str]]:
        """Each path, without its content, and when it last changed."""
        listing, parts = {}, self._output(_LIST).split(b"\0")
        try:
            for line, target in zip(parts[::2], parts[1::2], strict=False):
                kind, mode, size, changed, path = os.fsdecode(line).split(" ", 4)
                entry = Entry(_KINDS.get(kind, stat.S_IFIFO) | int(mode, 8), target or None, int(size) * (kind != "d"))
                listing[path] = entry, changed
        except ValueError:
            raise Unreadable from None
        if not listing:
            raise Unreadable
        return listing

    def under(self, folder: str, most: int) -> list[str]:
        paths = (path for path in self._first if path == folder or path.startswith(folder + "/"))
        return sorted(paths, key=lambda path: (path.count("/"), path.split("/")))[: most + 1]

    def changed(self) -> set[str]:
        before, self._now = self._now, self._listing()
        return {path for path, _ in before.items() ^ self._now.items()}

    def read(self, paths: list[str]) -> Iterator[tuple[str, Entry | None]]:
        batch: list[str] = []
        size = length = 0
        for path in paths:
            batch.append(path)
            if self._is_read(path):
                size, length = size + self._now[path][0].size, length + len(os.fsencode(path)) + 3
            if size > _MOST_AT_ONCE or length > _LONGEST_NAMES:
                yield from self._read_at_once(batch)
                batch, size, length = [], 0, 0
        yield from self._read_at_once(batch)

    def _is_read(self, path: str) -> bool:
        return path in self._now and stat.S_ISREG((entry := self._now[path][0]).mode) and entry.size <= LARGEST_TEXT

    def _read_at_once(self, paths: list[str]) -> Iterator[tuple[str, Entry | None]]:
        contents = {}
        if files := list(filter(self._is_read, paths)):
            try:
                with tarfile.open(fileobj=io.BytesIO(self._output(f"tar -cf - {shlex.join(files)}"))) as archive:
                    for member in archive:
                        if (member.isreg() or member.islnk()) and (file := archive.extractfile(member)):
                            contents["/" + member.name] = file.read(LARGEST_TEXT)
            except (tarfile.TarError, KeyError):
                raise Unreadable from None
        for path in paths:
            entry = self._now[path][0] if path in self._now else None
            yield path, entry._replace(data=contents[path]) if entry and path in contents else entry

    def original(self, path: str) -> Entry | None:
        return self._originals.get(path) or (self._first[path][0] if path in self._first else None)
