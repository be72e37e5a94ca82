"""Copies of the user's files in an instance's folder, so that relative paths read them and no write reaches them.

Only a copy is safe from every program and every user. Copying a whole workspace for each instance would be slow, so
most files are copied when they are first needed, which `path_watch.py` finds out.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from workbench.model.limits import GB, MB
from workbench.model.removal import remove_folder
from workbench.worker.withheld import is_withheld

_DEEPEST = 40


class Amount(NamedTuple):
    files: int
    size: int

    def less(self, other: Amount) -> Amount:
        return Amount(self.files - other.files, self.size - other.size)


AT_THE_START = Amount(100, 4 * MB)
IN_CASE = Amount(1000, 64 * MB)
"""For a folder that a library or a program may be about to read without our seeing it."""
LIMIT = Amount(50_000, 4 * GB)


class CannotCopy(BaseException):
    """Not an Exception, so that the environment does not go on as if the files did not exist."""


class _Entry(NamedTuple):
    path: str
    source: str
    size: int | None
    """None for a folder."""


class Mirror:
    """Every path given to it is absolute, normalised, and at or under its folder."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.sources: dict[str, str] = {}
        """The user's file or folder behind each copy."""
        self._homes: list[str] = []
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._settled: set[str] = set()
        """Paths that were copied or are the environment's own. One that is missing later was removed."""
        self._listed: dict[str, list[_Entry]] = {}
        """Folders that were listed, each with the large files that were left for later."""
        self._whole: set[str] = set()
        """Folders in which nothing is left to copy, at any depth."""
        self._too_large: set[str] = set()
        self._room = LIMIT

    def show(self, homes: Iterable[str]) -> None:
        """Start afresh with these folders, of which the first to have a name supplies it."""
        self._homes, self._room = list(dict.fromkeys(map(os.path.realpath, homes))), LIMIT
        for record in (self.sources, self._stamps, self._settled, self._listed, self._whole, self._too_large):
            record.clear()
        # Native libraries open files unseen, so small data is there at once. Python code and its neighbours can wait.
        names = sorted(itertools.islice(self._names(self.folder), IN_CASE.files))
        data = [name for name in names if not name.endswith(".py") and name != "environments"]
        self._share_out(data[: AT_THE_START.files], AT_THE_START)

    def empty(self, keep_showing: bool) -> None:
        """Remove all that the folder holds."""
        for name in os.listdir(self.folder):
            _remove(os.path.join(self.folder, name))
        self.show(self._homes if keep_showing else ())

    def is_unchanged(self, path: str) -> bool:
        """Whether it is a copy that the environment has left as it was. Of a folder, this says nothing of its files."""
        try:
            return path in self._stamps and self._stamps[path] == _stamp(path)
        except OSError:
            return False

    def mark_changed(self, path: str) -> None:
        self._stamps.pop(path, None)

    def give_up(self, path: str) -> None:
        """Copy nothing more at or under a path, which the environment is about to remove or replace."""
        self._settled.add(path)
        self._whole.add(path)

    def make_way(self, path: str) -> None:
        """Remove the user's entry of that name, for good. What takes its place is left alone."""
        if path not in self._settled or self.sources.pop(path, None) is not None:
            self.give_up(path)
            for inner in [inner for inner in self.sources if inner.startswith(path + os.sep)]:
                del self.sources[inner]
            self.mark_changed(path)
            _remove(path)

    def need(self, path: str) -> None:
        """Copy a file, or make a folder without its contents."""
        if path != self.folder and path not in self._settled:
            self.need(os.path.dirname(path))
            self._copy_or_refuse(path, self._missing(path, depth=0))

    def need_listing(self, path: str) -> None:
        """Copy a folder's entries, but for large files, which `uncopied` names."""
        self.need(path)
        if path not in self._listed and self._is_open(path):
            missing = list(itertools.islice(self._missing(path, depth=1), LIMIT.files + 1))
            large = {each for each in missing if each and (each.size or 0) > IN_CASE.size}
            self._copy_or_refuse(path, (each for each in missing if each not in large))
            self._listed[path] = sorted(each for each in large if not is_withheld(each.source, self._homes))

    def uncopied(self, folder: str) -> dict[str, str]:
        """The source of each name that a listing of the folder must add."""
        large = self._listed.get(folder, ()) if self._is_open(folder) else ()
        waiting = (each for each in large if each.path not in self._settled and not os.path.lexists(each.path))
        return {os.path.basename(each.path): each.source for each in waiting}

    def need_entries(self, path: str) -> None:
        self.need_listing(path)
        for name in self.uncopied(path):
            self.need(os.path.join(path, name))

    def need_whole(self, path: str) -> None:
        self.need(path)
        if self._is_open(path):
            self._copy_or_refuse(path, self._missing(path))
            self._whole.add(path)

    def offer(self, path: str) -> None:
        """Copy a file, or a whole folder unless it is large. Refuses nothing, since it may never be read."""
        if path == self.folder or path in self._too_large or path in self._whole:
            return
        self.need(os.path.dirname(path))
        is_file = path not in self._settled and (entry := self._entry(path)) is not None and entry.size is not None
        if self._copy_within(path, LIMIT if is_file else IN_CASE) is None:
            self._too_large.add(path)

    def offer_all(self) -> list[str]:
        """Copy the top entries that fit, and name the others."""
        names = sorted(itertools.islice(self._names(self.folder), LIMIT.files))
        return self._share_out(names[: IN_CASE.files], IN_CASE) + names[IN_CASE.files :]

    def has(self, path: str) -> bool:
        """Whether the user has an entry that belongs there. This copies no file."""
        if path == self.folder or path in self.sources:
            return True
        if not self.has(folder := os.path.dirname(path)):
            return False
        if folder != self.folder and (entry := self._entry(folder)) and entry.size is None:
            self.need(folder)
        return self._entry(path) is not None

    def lacks(self, path: str) -> bool:
        """Whether the user has an entry that belongs there, and it has not been copied."""
        if path in self._settled or not self.has(path) or not (entry := self._entry(path)):
            return False
        return not is_withheld(entry.source, self._homes)

    def _share_out(self, names: list[str], room: Amount) -> list[str]:
        """Copy each top entry whole or not at all. Returns those for which there was no room."""
        left_out = []
        for name in names:
            if (copied := self._copy_within(os.path.join(self.folder, name), room)) is None:
                left_out.append(name)
            else:
                room = room.less(copied)
        return left_out

    def _copy_within(self, path: str, room: Amount) -> Amount | None:
        found = _within(self._missing(path, most=room.files), Amount(*map(min, room, self._room)))
        if found is None:
            return None
        copied = self._copy(found)
        self._whole.add(path)
        return copied

    def _copy_or_refuse(self, path: str, missing: Iterator[_Entry | None]) -> None:
        if (found := _within(missing, self._room)) is None:
            raise CannotCopy(
                f"'{os.path.relpath(path, self.folder)}' is too large to use by a relative path. An instance works on "
                f"copies, of at most {LIMIT.files:,} files and {LIMIT.size / GB:g} GB. "
                'Use an absolute path, such as Path(__file__).parent / "data".'
            )
        self._copy(found)

    def _is_open(self, folder: str) -> bool:
        """Whether entries of the user's may still be added to it."""
        while folder not in self._whole:
            if folder == self.folder:
                return True
            if folder not in self.sources:
                break
            folder = os.path.dirname(folder)
        return False

    def _places(self, folder: str) -> list[str]:
        if not self._is_open(folder):
            return []
        return self._homes if folder == self.folder else [self.sources[folder]]

    def _names(self, folder: str) -> Iterator[str]:
        seen = set()
        for place in self._places(folder):
            for name in _names_in(place):
                if name not in seen:
                    seen.add(name)
                    yield name

    def _entry(self, path: str, places: list[str] | None = None) -> _Entry | None:
        folder, name = os.path.split(path)
        if name.startswith(".") or path.count(os.sep) > self.folder.count(os.sep) + _DEEPEST:
            return None
        for place in self._places(folder) if places is None else places:
            with contextlib.suppress(OSError, ValueError):
                status = os.lstat(source := os.path.join(place, name))
                if stat.S_ISLNK(status.st_mode):
                    status = os.stat(source := os.path.realpath(source))
                    if (place + os.sep).startswith(source.rstrip(os.sep) + os.sep):  # It would hold itself.
                        continue
                if stat.S_ISREG(status.st_mode):  # Whether it is withheld is asked on copying, since that reads it.
                    return _Entry(path, source, status.st_size)
                holds_instances = source == os.path.dirname(os.path.dirname(self.folder))
                if stat.S_ISDIR(status.st_mode) and not holds_instances and not is_withheld(source, self._homes):
                    return _Entry(path, source, None)
        return None

    def _missing(self, path: str, depth: int = _DEEPEST, most: int = LIMIT.files) -> Iterator[_Entry | None]:
        """What is not yet copied, folders before their contents. Ends in None on seeing more than `most` names."""
        pending: list[tuple[str, list[str] | None, int]] = [(path, None, depth)]
        while pending:
            path, places, depth = pending.pop()
            if path == self.folder or path in self._settled:
                names, places = self._names(path), self._places(path)
            elif entry := self._entry(path, places):
                yield entry
                if entry.size is not None:
                    continue
                names, places = _names_in(entry.source), [entry.source]
            else:
                continue
            if depth:
                for each in (os.path.join(path, name) for name in names):
                    most -= each not in self._settled
                    if most < 0:
                        yield None
                    pending.append((each, places, depth - 1))

    def _copy(self, entries: list[_Entry]) -> Amount:
        for path, source, size in entries:
            try:
                if size is None:
                    os.mkdir(path)
                elif os.path.lexists(path) or is_withheld(source, self._homes):
                    self._settled.add(path)
                    continue
                else:
                    _copy_file(source, path)
                self.sources[path], self._stamps[path] = source, _stamp(path)
            except FileExistsError:  # A program or a forked process made the folder.
                if os.path.isdir(path) and not os.path.islink(path):
                    self.sources[path] = source
            except OSError as error:
                if error.errno in (errno.ENOSPC, errno.EDQUOT):
                    hint = "Free some disk space, or set TMPDIR to a folder that has some."
                    raise CannotCopy(f"Cannot copy {source}: {error.strerror}. {hint}") from None
            self._settled.add(path)
        copied = Amount(len(entries), sum(entry.size or 0 for entry in entries))
        self._room = self._room.less(copied)
        return copied


def _within(entries: Iterator[_Entry | None], room: Amount) -> list[_Entry] | None:
    found: list[_Entry] = []
    size = 0
    for entry in entries:
        if entry is None or len(found) >= room.files or (size := size + (entry.size or 0)) > room.size:
            return None
        found.append(entry)
    return found


def _names_in(folder: str) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        yield from (entry.name for entry in entries if not entry.name.startswith("."))


def _copy_file(source: str, path: str) -> None:
    """It keeps the source's time, so that a write shows even within the clock tick in which it was copied."""
    try:
        shutil.copy2(source, path)
    except BaseException:
        _remove(path)
        raise


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        remove_folder(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _stamp(path: str) -> tuple[int, ...]:
    status = os.lstat(path)
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns
