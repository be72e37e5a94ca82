"""A worker's temporary folder, and clearing away what a killed worker left: that folder, and its processes.

The app locks the folder for as long as the worker runs. The system drops the lock however the app ends, so a folder
that can be locked has no owner.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from workbench.model.removal import remove_folder
from workbench.model.short_paths import remove_dead_short_names, short_name

FOLDER_VARIABLE = "WORKBENCH_WORKER_FOLDER"

_PREFIX = "workbench-run-"
_MOST_ROUNDS = 100


class WorkerFolder:
    def __init__(self) -> None:
        while True:
            self.path = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX))
            # Until it is locked, another app may take it for abandoned.
            with contextlib.suppress(FileNotFoundError, BlockingIOError):
                self._lock = _locked(self.path)
                return

    def remove(self) -> None:
        remove_folder(self.path)
        os.close(self._lock)


def sweep_abandoned(temporary: Path) -> None:
    """Clear away after this user's workers that were killed together with their app."""
    for folder in temporary.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            if folder.lstat().st_uid == os.getuid():
                lock = _locked(str(folder))
                try:
                    end_processes(str(folder))
                    remove_folder(str(folder))
                finally:
                    os.close(lock)
    remove_dead_short_names()


def end_processes(folder: str, session: int | None = None) -> None:
    """Kill all that descends from the worker of that folder, which led that session. Linux only."""
    sessions = set() if session is None else {session}
    for _ in range(_MOST_ROUNDS):  # One of them may be starting another.
        if not (found := _descendants(folder, sessions)):
            return
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


class _Process(NamedTuple):
    pid: int
    parent: int
    session: int
    variables: bytes
    folder: str


def _descendants(folder: str, sessions: set[int]) -> set[int]:
    """Known by an inherited variable, by their parent, or by a session that no stranger leads."""
    settings = (f"{FOLDER_VARIABLE}={folder}\0", f"TMPDIR={folder}/", f"TMPDIR={short_name(folder)}/")
    marks = [os.fsencode(f"\0{setting}") for setting in settings]
    others = [each for each in _processes() if each.session not in (0, os.getsid(0))]
    alive = {each.pid for each in others}
    found: set[int] = set()

    def descends(process: _Process) -> bool:
        # A shell that someone has open in the folder has a leader; the worker's session has lost its own.
        is_stranded = process.session not in alive and process.folder.startswith(f"{folder}/")
        is_marked = any(mark in process.variables for mark in marks)
        return is_marked or is_stranded or process.parent in found or process.session in sessions

    while more := [each for each in others if each.pid not in found and descends(each)]:
        found.update(each.pid for each in more)
        sessions.update(each.session for each in more if each.session in found or each.session not in alive)
    return found


def _processes() -> list[_Process]:
    processes = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            state, parent, _, session = (entry / "stat").read_bytes().rpartition(b")")[2].split()[:4]
            variables, folder = b"", ""
            with contextlib.suppress(OSError):  # Another user's.
                variables, folder = b"\0" + (entry / "environ").read_bytes(), os.readlink(entry / "cwd")
            if state not in b"ZX":
                processes.append(_Process(int(entry.name), int(parent), int(session), variables, folder))
    return processes


def _locked(folder: str) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.stat(folder)  # Whoever held it before may have removed it.
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
