"""The quick way: reading an overlay's layers from outside the container."""

from __future__ import annotations

import contextlib
import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from workbench.frameworks.harbor.files.activity import Activity
from workbench.frameworks.harbor.files.reading import Entry, read_plain_file
from workbench.worker.state.files import LARGEST_FILE, SKIPPED

# File times are coarse, so a file written just before it was listed may change again without its time changing.
_SETTLED_AFTER_NS = 20_000_000


class OverlayFiles:
    def __init__(self, upper: Path, layers: Sequence[Path]) -> None:
        """The lowest layer is first."""
        self._upper = os.path.realpath(upper)
        self._image = [os.path.realpath(each) for each in reversed(layers)]
        self._stamps: dict[str, dict[str, int]] = {}
        """By folder of the upper layer: when each of its entries last changed."""
        self._unsettled: set[str] = set()
        self._activity = Activity()
        self._at_reset = dict(self.read(sorted(self.changed())))

    def under(self, folder: str, most: int) -> list[str]:
        found = [folder]
        for path in found:
            if len(found) > most:
                break
            found += (f"{path}/{name}" for name in _names(_resolve([self._upper, *self._image], path)))
        return found

    def changed(self) -> set[str]:
        if self._activity.was_quiet() and self._stamps:
            return set()
        before, self._stamps, recent = self._stamps, {}, time.time_ns() - _SETTLED_AFTER_NS
        changed, self._unsettled, folders = self._unsettled, set(), [""]
        for folder in folders:
            stamps, old = self._list(folder, folders), before.pop(folder, {})
            self._stamps[folder] = stamps
            if stamps != old:
                names = {name for name, _ in stamps.items() ^ old.items()}
                changed.update(f"{folder}/{name}" for name in names)
                self._unsettled.update(f"{folder}/{name}" for name in names if stamps.get(name, 0) > recent)
        changed.update(f"{folder}/{name}" for folder, names in before.items() for name in names)
        # A folder that was removed and made again hides all that the image had in it.
        for folder in changed & self._stamps.keys():
            if _hides_lower(self._upper + folder):
                changed.update(self._in_image(folder))
        return changed

    def _in_image(self, folder: str) -> Iterator[str]:
        for name in _names(_resolve(self._image, folder)):
            yield (path := f"{folder}/{name}")
            if path in self._stamps:
                yield from self._in_image(path)

    def _list(self, folder: str, folders: list[str]) -> dict[str, int]:
        stamps = {}
        with contextlib.suppress(OSError):
            descriptor = os.open(self._upper + folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                self._activity.watch(f"/proc/self/fd/{descriptor}")
                for entry in os.scandir(descriptor):
                    if (name := entry.name) not in SKIPPED:
                        try:
                            stamps[name] = entry.stat(follow_symlinks=False).st_ctime_ns
                        except FileNotFoundError:
                            continue
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(f"{folder}/{name}")
            finally:
                os.close(descriptor)
        return stamps

    def read(self, paths: list[str]) -> Iterator[tuple[str, Entry | None]]:
        folder, holders = None, []
        for path in paths:
            parent, _, name = path.rpartition("/")
            if parent != folder:
                folder, holders = parent, _resolve([self._upper, *self._image], parent)
            yield path, _entry(_step(holders, name))

    def original(self, path: str) -> Entry | None:
        return self._at_reset[path] if path in self._at_reset else _entry(_resolve(self._image, path))


_Found = list[tuple[str, os.stat_result]]
"""Where a path is in each layer that counts, from the top. Only folders can be in several."""


def _resolve(layers: list[str], path: str) -> _Found:
    found = [(layer, os.lstat(layer)) for layer in layers]
    for name in path.split("/")[1:]:
        found = _step(found, name)
    return found


def _step(folders: _Found, name: str) -> _Found:
    found: _Found = []
    for folder, folder_status in folders:
        try:
            status = os.lstat(path := f"{folder}/{name}") if stat.S_ISDIR(folder_status.st_mode) else None
        except OSError:
            continue
        if status is None or _is_whiteout(status):
            break
        if not stat.S_ISDIR(status.st_mode):
            return found or [(path, status)]
        found.append((path, status))
        if _hides_lower(path):
            break
    return found


def _is_whiteout(status: os.stat_result) -> bool:
    return stat.S_ISCHR(status.st_mode) and status.st_rdev == 0


def _hides_lower(folder: str) -> bool:
    for mark in ("user.overlay.opaque", "trusted.overlay.opaque"):
        with contextlib.suppress(OSError):
            return os.getxattr(folder, mark, follow_symlinks=False) == b"y"
    return False


def _names(folders: _Found) -> list[str]:
    names: set[str] = set()
    for folder, status in folders:
        with contextlib.suppress(OSError):
            names.update(os.listdir(folder) if stat.S_ISDIR(status.st_mode) else ())
    return sorted(names.difference(SKIPPED))


def _entry(found: _Found) -> Entry | None:
    if not found:
        return None
    (path, status), data = found[0], None
    if stat.S_ISLNK(status.st_mode):
        with contextlib.suppress(OSError):
            data = os.readlink(os.fsencode(path))
    elif stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE:
        data = read_plain_file(path, LARGEST_FILE)
    elif stat.S_ISDIR(status.st_mode):
        return Entry(status.st_mode, is_locked=not os.access(path, os.R_OK | os.X_OK))
    return Entry(status.st_mode, data, status.st_size)
