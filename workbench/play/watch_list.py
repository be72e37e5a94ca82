"""Which of an environment's files are watched for saves."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from workbench.documents.config import CONFIG_NAME
from workbench.model.errors import WorkbenchError
from workbench.play.episode import Episode
from workbench.play.open_target import OpenTarget
from workbench.play.watcher import Watcher


class WatchList:
    """Its code, its settings and the data that it reads, but nothing that it writes."""

    def __init__(self) -> None:
        self._watcher: Watcher | None = None
        self._touched: tuple[list[str], list[str]] = [], []

    @property
    def started(self) -> bool:
        return self._watcher is not None

    def start(self, saved: Callable[[], None]) -> None:
        """Nothing is watched until `update`."""
        self._watcher = self._watcher or Watcher(saved)

    def note_touched(self, episode: Episode) -> bool:
        """Files that the code opens by a computed name are only known once it has. True if the list changed."""
        before = self._touched
        with contextlib.suppress(WorkbenchError):
            self._touched = episode.driver.touched_files()
        return self._touched != before

    def update(self, opened: OpenTarget | None, failed: bool = False) -> None:
        """Once loading has `failed`, the fix may be in any Python file nearby."""
        if self._watcher is None or opened is None:
            return
        resolved, loaded_code = opened.resolved, opened.loaded
        read, written = self._touched
        settings = (os.path.join(folder, CONFIG_NAME) for folder in (resolved.home, resolved.launch.root))
        files = {*read, *(loaded_code.data if loaded_code else ()), *settings} - set(written)
        if resolved.launch.file:
            files.add(resolved.launch.file)
        owned = [resolved.launch.root] if resolved.launch.owns_root and not written else []
        self._watcher.watch(loaded_code.sources if loaded_code else {}, files, owned, any_python=failed)

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.close()
