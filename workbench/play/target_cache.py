"""Open targets shared by many jobs, so that each framework is loaded once."""

from __future__ import annotations

import threading
from contextlib import AbstractContextManager

from workbench.model.values import dumps
from workbench.play.open_target import OpenTarget


class TargetCache(AbstractContextManager["TargetCache"]):
    def __init__(self, *borrowed: OpenTarget) -> None:
        """The borrowed ones are used where they fit, and left open."""
        self._target_cache = {_key(opened): opened for opened in borrowed}
        self._borrowed = borrowed
        self._lock = threading.Lock()

    def share(self, opened: OpenTarget) -> OpenTarget:
        """The first open target seen that runs the same thing as this one, which must not have been started."""
        with self._lock:
            return self._target_cache.setdefault(_key(opened), opened)

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        for opened in list(self._target_cache.values()):
            if opened not in self._borrowed:
                opened.close()


def _key(opened: OpenTarget) -> tuple[object, ...]:
    resolved = opened.resolved
    return resolved.identity, dumps(resolved.options.to_json()), resolved.home, opened.workspace
