"""The part of the state that holds the task's working folder, and every other file from the step that changes it."""

from __future__ import annotations

import stat
from collections.abc import Callable, Iterator

from workbench.frameworks.harbor.files.reading import Entry, FileSource, Unreadable
from workbench.model import pointer
from workbench.model.diff import Change
from workbench.model.values import FILES, REMOVED, Json, escape_key
from workbench.worker.state.files import DEEPEST, text_or_digest
from workbench.worker.state.leaves import digest

_MODES = "modes"
_MOST_AT_RESET = 500
_MOST_IN_A_STEP = 50_000
_MOST_TEXT_IN_A_STEP = 4 << 20
_FOLDER: Json = {"$type": "folder"}
_CUT = "…"


class ContainerFiles:
    """It reads nothing until it is asked for the state, so an episode that keeps no state pays nothing."""

    def __init__(self, source: Callable[[], tuple[FileSource, str]]) -> None:
        """`source` also gives the working folder."""
        self._open = source
        self._source: FileSource | None = None
        self.is_running = True
        self._tree: dict[str, Json] = {FILES: dict(_FOLDER), _MODES: {"$type": "modes"}}
        self._seen: dict[str, tuple[int, Json, int] | None] = {}
        """The mode, digest and size of each path in the tree, or None where it is gone."""
        self._from_reset: set[str] = set()
        self._changes: list[Change] = []
        self._text_room = 0

    def whole(self) -> dict[str, Json]:
        try:
            if self._source is None and self.is_running:
                self._source, self._workdir = self._open()
                paths = self._source.under(self._workdir, _MOST_AT_RESET) if self._workdir else []
                self._update(paths, _MOST_AT_RESET, self._workdir, lambda path: None)
                self._from_reset = set(self._seen)
        except Unreadable:
            self._give_up()
        self._changes = []
        return self._tree

    def changes(self) -> list[Change]:
        try:
            if self._source and self.is_running and (changed := self._source.changed()):
                order = sorted(changed, key=lambda path: (not pointer.within(path, self._workdir), path.split("/")))
                self._update(order, _MOST_IN_A_STEP, "", self._source.original)
        except Unreadable:
            self._give_up()
        changes, self._changes = self._changes, []
        return changes

    def _give_up(self) -> None:
        self.is_running = False
        self._put([FILES, _CUT], {"$cut": "files that cannot be listed without GNU find, tar, gzip and base64"})

    def _update(self, paths: list[str], most: int, folder: str, original: Callable[[str], Entry | None]) -> None:
        assert self._source is not None
        self._text_room = _MOST_TEXT_IN_A_STEP
        kept = [path for path in paths[:most] if path.count("/") <= DEEPEST]
        for path, entry in self._source.read(kept):
            self._note(path, entry, original)
        if len(kept) < len(paths):
            self._put([*_keys(folder), _CUT], {"$cut": "too many files"})

    def _note(self, path: str, entry: Entry | None, original: Callable[[str], Entry | None]) -> None:
        keys, now = _keys(path), _summary(entry)
        if entry is None and any(self._is_no_folder(each) for each in _above(path)):
            self._seen[path] = None
            return
        first = None if path in self._seen else original(path)
        before = self._seen[path] if path in self._seen else _summary(first)
        if now == before and not (now and path in self._seen and self._holder(keys).get(keys[-1]) in (None, REMOVED)):
            return
        self._seen[path], earlier = now, self._value(first) if first else pointer.MISSING
        if entry is None:
            self._put(keys, REMOVED if path not in self._from_reset and original(path) else pointer.MISSING, earlier)
        elif not (entry.is_folder and before and stat.S_ISDIR(before[0])):
            self._put(keys, self._value(entry), earlier)
        if entry and entry.is_locked:
            self._put([*keys, _CUT], {"$cut": "files that only root may list"})
        usual = 0o755 if entry and entry.is_folder else 0o644
        old, new = (stat.S_IMODE(each[0]) if each and not stat.S_ISLNK(each[0]) else usual for each in (before, now))
        if old != new or (entry is None and path in self._tree[_MODES]):
            self._put(
                [_MODES, path],
                f"{new:o}" if entry else pointer.MISSING,
                f"{old:o}" if before and entry else pointer.MISSING,
            )

    def _is_no_folder(self, path: str) -> bool:
        return path in self._seen and not stat.S_ISDIR((self._seen[path] or (0,))[0])

    def _value(self, entry: Entry) -> Json:
        if entry.is_folder:
            return _FOLDER
        if stat.S_ISLNK(entry.mode):
            return {"$value": (entry.data or b"").decode(errors="replace"), "$type": "symlink"}
        if not stat.S_ISREG(entry.mode):
            return {"$value": "special", "$type": "file"}
        if entry.data is None:
            return {"$cut": f"file of {entry.size:,} bytes"}
        value = text_or_digest(entry.data) if self._text_room > 0 else digest(entry.data)
        self._text_room -= len(value) if isinstance(value, str) else 0
        return value

    def _holder(self, keys: list[str]) -> dict[str, Json]:
        """The folder that holds the last key. Those on the way to it are added to the tree."""
        holder = self._tree
        for depth, key in enumerate(keys[:-1], 1):
            inner = holder.get(key)
            if not (isinstance(inner, dict) and inner.get("$type") in ("folder", "modes")):
                self._put(keys[:depth], _FOLDER)
            holder = holder[key]
        return holder

    def _put(self, keys: list[str], value: Json, earlier: Json = pointer.MISSING) -> None:
        """`earlier` is what the image has there, so that the first change to one of its files has a diff too."""
        if value is pointer.MISSING and pointer.lookup(self._tree, _pointer(keys)) is pointer.MISSING:
            return
        holder, key = self._holder(keys), keys[-1]
        before = holder.get(key, earlier)
        if value is pointer.MISSING:
            self._changes.append(Change("remove", _pointer(keys), holder.pop(key)))
        elif before != value or key not in holder:
            is_new = before is pointer.MISSING or before == value
            self._changes.append(
                Change("add" if is_new else "replace", _pointer(keys), None if is_new else before, value)
            )
            holder[key] = dict(value) if value is _FOLDER else value


def _summary(entry: Entry | None) -> tuple[int, Json, int] | None:
    return entry and (entry.mode, entry.data and hash(entry.data), entry.size)


def _above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _keys(path: str) -> list[str]:
    return [FILES, *map(escape_key, path.split("/")[1:])]


def _pointer(keys: list[str]) -> str:
    return "".join(pointer.child("", key) for key in keys)
