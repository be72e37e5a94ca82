"""Keeps the files that loading makes in an instance's private folder, for the instances that follow.

Under verifiers' own runner they stay in the current folder, and environments count on it: an index may cost money.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from workbench.model.removal import remove_folder
from workbench.model.values import dumps
from workbench.worker.host import Context
from workbench.worker.workdir import mirror_in


class LoadCache:
    def __init__(self, context: Context, source: str) -> None:
        """The files outlive an edit of `source`, which is only the occasion to look for more."""
        launch = context.launch
        name = _digest(dumps([launch.root, launch.location, launch.attribute, launch.args]))
        caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        self.folder = Path(caches, "env-workbench-loads", name)
        self._mark = self.folder / f"source-{_digest(source)}"
        self._work = Path(context.folder)
        self.is_used = False

    def around(self, load: Callable[[], None]) -> None:
        before = self._made()
        self._restore()
        try:
            load()
        except Exception as failure:
            if not (self.is_used and (isinstance(failure, FileExistsError) or "already exists" in str(failure))):
                raise
            # It expects a new folder each time, so what it makes is no cache.
            for path in sorted(self._made() - before, reverse=True):
                remove_folder(str(path)) if path.is_dir() and not path.is_symlink() else path.unlink()
            load()
            self._save(set())
        else:
            if not self._mark.exists() and (made := self._made() - before):
                self._save(made)

    def _made(self) -> set[Path]:
        with mirror_in(str(self._work)) as mirror:
            return {path for path in self._work.rglob("*") if str(path) not in mirror.sources}

    def _restore(self) -> None:
        files = self.folder / "files"
        for kept in sorted(files.rglob("*")):
            path = self._work / kept.relative_to(files)
            with mirror_in(str(self._work)) as mirror:
                mirror.need(str(path))  # The user's own file of that name comes first.
                is_taken = os.path.lexists(path) or not path.parent.is_dir()
            if not is_taken:
                _copy(kept, path)
                self.is_used = True

    def _save(self, paths: set[Path]) -> None:
        """If they cannot be kept, the next instance builds them again."""
        self.is_used = bool(paths)
        with contextlib.suppress(OSError), mirror_in(str(self._work)):
            self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.folder.parent) as scratch:
                new = Path(scratch, "new")
                (new / "files").mkdir(parents=True)
                for path in sorted(paths):
                    _copy(path, new / "files" / path.relative_to(self._work))
                (new / self._mark.name).touch()
                with contextlib.suppress(FileNotFoundError):
                    self.folder.rename(Path(scratch, "old"))
                new.rename(self.folder)


def _copy(source: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink() or source.is_file():
        shutil.copy2(source, path, follow_symlinks=False)
    elif source.is_dir():
        path.mkdir(exist_ok=True)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]
