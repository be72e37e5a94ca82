"""Files that an environment writes outside its private folder. Left alone, they make later instances not pristine."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from workbench.model.session import Recording
from workbench.model.values import OUTSIDE_FILES, entries
from workbench.play.suspects import harmlessness

_MOST_ENTRIES = 2000
_MOST_BYTES = 16 << 20
_DATABASE_COMPANIONS = ("-wal", "-shm", "-journal")


def _files_written(recording: Recording) -> set[Path]:
    state = recording.state_at(len(recording.steps) - 1) or {}
    return {Path(name) for name, _ in entries(state.get(OUTSIDE_FILES, {}))}


class SourceFolder:
    """Puts back the files beside the source that the checks' own instances wrote, and touches no others."""

    def __init__(self, root: str) -> None:
        self._listings: dict[Path, set[str]] = {}
        self._contents: dict[Path, bytes | None] = {}
        self._written: set[Path] = set()
        self._lock = threading.Lock()
        entries_left, bytes_left = _MOST_ENTRIES, _MOST_BYTES
        for parent, folders, files in os.walk(os.path.realpath(root)) if root else ():
            self._listings[Path(parent)] = {*folders, *files}
            folders[:] = sorted(name for name in folders if name[0] != "." and name != "__pycache__")
            for path in (Path(parent, name) for name in sorted(files)[:entries_left]):
                # Even reading a database that is open would drop this process's locks on it.
                with contextlib.suppress(OSError):
                    if path.is_file() and not _is_in_use(path) and (size := path.stat().st_size) <= bytes_left:
                        self._contents[path] = path.read_bytes()
                        bytes_left -= size
            if (entries_left := entries_left - len(files) - 1) <= 0:
                break

    def _can_restore(self, path: Path) -> bool:
        if path in self._contents:
            return True
        listed = next((folder for folder in path.parents if folder in self._listings), None)
        return listed is not None and path.relative_to(listed).parts[0] not in self._listings[listed]

    def lasting(self, recording: Recording) -> str | None:
        """A file that the episode wrote and that cannot be put back, unless it looks like a log."""
        files = (file for file in _files_written(recording) if not self._can_restore(file))
        return min((str(file) for file in files if not harmlessness(file.name)), default=None)

    @contextlib.contextmanager
    def kept(self) -> Iterator[list[Recording]]:
        """Add to the list what is played inside. Once any file is written, instances take turns."""
        played: list[Recording] = []
        with self._lock if self._written else contextlib.nullcontext():
            for path in list(self._written):  # Someone else may have written to it since.
                with contextlib.suppress(OSError):
                    self._contents[path] = _read(path)
            try:
                yield played
            finally:
                for path in filter(self._can_restore, {path for each in played for path in _files_written(each)}):
                    self._written.add(path)
                    with contextlib.suppress(OSError):
                        self._restore(path)

    def _restore(self, path: Path) -> None:
        before = self._contents.get(path)
        for suffix in _DATABASE_COMPANIONS:
            if self._can_restore(companion := Path(f"{path}{suffix}")) and companion not in self._contents:
                companion.unlink(missing_ok=True)
        if before is None:
            path.unlink(missing_ok=True)
        elif before != _read(path):
            path.write_bytes(before)


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.exists() else None


def _is_in_use(path: Path) -> bool:
    return path.name.endswith(_DATABASE_COMPANIONS) or any(Path(f"{path}{s}").exists() for s in _DATABASE_COMPANIONS)
