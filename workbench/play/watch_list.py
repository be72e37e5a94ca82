"""Which of an environment's files are watched for saves."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from workbench.documents.config import CONFIG_NAME
from workbench.model.errors import WorkbenchError
from workbench.play.bench import Bench
from workbench.play.episode import Episode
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

    def update(self, bench: Bench | None, failed: bool = False) -> None:
        """Once loading has `failed`, the mend may be in any Python file nearby."""
        if self._watcher is None or bench is None:
            return
        resolved, blueprint = bench.resolved, bench.loaded
        read, written = self._touched
        files = {*read, *(blueprint.data if blueprint else ()), str(resolved.home / CONFIG_NAME)} - set(written)
        if resolved.launch.file:
            files.add(resolved.launch.file)
        owned = [resolved.launch.root] if resolved.launch.owns_root and not written else []
        self._watcher.watch(blueprint.sources if blueprint else {}, files, owned, any_python=failed)

    def close(self) -> None:
        if self._watcher is not None:
            self._watcher.close()
