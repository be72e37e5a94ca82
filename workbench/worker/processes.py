"""Making sure that no process outlives the worker."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys

_SET_PARENT_DEATH_SIGNAL = 1
_SET_CHILD_SUBREAPER = 36
_libc = ctypes.CDLL(None)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        _libc.prctl(option, value, 0, 0, 0)


def may_fork() -> bool:
    """macOS system frameworks do not survive a fork."""
    return os.environ.get("WORKBENCH_FORK", "0" if sys.platform == "darwin" else "1") != "0"


def die_with_parent() -> None:
    _prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)


def adopt_orphans() -> None:
    """Become the parent of any descendant that detaches itself, so that `kill_descendants` finds it."""
    _prctl(_SET_CHILD_SUBREAPER, 1)


def has_children() -> bool:
    """Even ones that have ended. It does not reap them."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def kill_group(leader: int) -> None:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(leader, signal.SIGKILL)


def kill_descendants() -> None:
    while children := _children():
        for child in children:
            kill_group(child)
            with contextlib.suppress(ChildProcessError):
                os.waitpid(child, 0)


def _children() -> list[int]:
    try:
        os.waitpid(-1, os.WNOHANG)
        candidates = [name for name in os.listdir("/proc") if name.isdecimal()]
    except (ChildProcessError, FileNotFoundError):
        return []
    children = []
    for name in candidates:
        with contextlib.suppress(OSError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children
