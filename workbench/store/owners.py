"""Naming the process that is playing a session, so that a later one can tell if it died."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path


def this_process() -> str:
    return f"{os.uname().nodename}:{os.getpid()}:{_started(os.getpid())}"


def is_gone(owner: str | None) -> bool:
    """False for a process on another machine, which cannot be checked."""
    if not (named := re.fullmatch(r"(.*):(\d{1,9}):(.*)", str(owner))):
        return True
    machine, pid, started = named.groups()
    return machine == os.uname().nodename and _started(int(pid)) != started


def _started(pid: int) -> str | None:
    """Something that tells a live process from a later one with the same id, or None if there is none."""
    try:
        if sys.platform != "linux":
            os.kill(pid, 0)
            return ""
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except PermissionError:
        return ""
    except OSError:
        return None
    return None if fields[0] in b"ZX" else fields[19].decode()
