"""Noticing that an environment's files were saved."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Callable, Iterable

_QUIET_MS = 15
_RESCAN_MS = 250
_LARGEST_HASHED = 8 << 20


class Watcher:
    """Calls back, on its own thread, when a watched file's content changes or a file appears in a watched folder.

    It watches folders and compares content, because editors save by rename and file times are coarse.
    """

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._lock = threading.Lock()
        self._digests: dict[str, bytes | None] = {}
        self._owned: frozenset[str] = frozenset()
        self._any_python = False
        self._restart = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)

    def watch(
        self, sources: dict[str, str], files: Iterable[str], owned: Iterable[str] = (), any_python: bool = False
    ) -> None:
        """`sources` is the text that is running. With `any_python`, saving any .py file nearby counts."""
        with self._lock:
            folders = self._folders()
            known = self._digests
            self._digests = {path: known[path] if path in known else _digest(path) for path in files}
            for path, text in sources.items():
                self._digests[path] = known[path] if path in known else _digest_if_running(path, text)
            self._owned, self._any_python = frozenset(owned), any_python
            if self._folders() != folders:
                self._restart.set()
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._closed = True
        self._restart.set()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join(5)

    def _folders(self) -> set[str]:
        return {folder for folder in (*map(os.path.dirname, self._digests), *self._owned) if os.path.isdir(folder)}

    def _run(self) -> None:
        import watchfiles

        while not self._closed:
            self._restart.clear()
            with self._lock:
                folders = self._folders()
            if self._closed or not folders:
                self._restart.wait(_RESCAN_MS / 1000)
                continue
            events = watchfiles.watch(
                *folders,
                watch_filter=None,
                step=_QUIET_MS,
                stop_event=self._restart,
                rust_timeout=_RESCAN_MS,
                yield_on_timeout=True,
                recursive=False,
                ignore_permission_denied=True,
            )
            try:
                for round_number, changes in enumerate(events):
                    # The first round checks everything, for a save made before the watch began.
                    if self._differs({path for _, path in changes}, everything=round_number == 0):
                        self._changed()
                    with self._lock:
                        # A folder that has been created, or replaced, needs a new watch.
                        if self._folders() != folders or any(path in folders for _, path in changes):
                            break
            except FileNotFoundError:
                continue

    def _differs(self, paths: set[str], everything: bool) -> bool:
        with self._lock:
            fresh = {path: _digest(path) for path in self._digests if everything or path in paths}
            differs = any(self._digests[path] != digest for path, digest in fresh.items())
            self._digests |= fresh
            return differs or any(self._is_newcomer(path) for path in paths - fresh.keys())

    def _is_newcomer(self, path: str) -> bool:
        name = os.path.basename(path)
        if name.startswith((".", "#")) or name.endswith((".task.yaml", "~")) or not os.path.isfile(path):
            return False
        owned = any(path.startswith(folder + os.sep) for folder in self._owned)
        return owned or (self._any_python and name.endswith(".py"))


def _digest(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            status = os.fstat(file.fileno())
            data = file.read() if status.st_size <= _LARGEST_HASHED else str(status.st_ctime_ns).encode()
    except OSError:
        return None
    return hashlib.sha256(data).digest()


def _digest_if_running(path: str, text: str) -> bytes | None:
    """The file's digest, or one that matches no file if it was saved again since that text was loaded."""
    from importlib.util import decode_source

    try:
        with open(path, "rb") as file:
            data = file.read()
        return hashlib.sha256(data).digest() if decode_source(data) == text else b""
    except (OSError, SyntaxError, ValueError):
        return b""
