"""Finding the instances that use too much memory. Linux only.

What counts is memory in use. A limit on address space would break torch and JAX, which reserve far more than they use.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Container, Iterator

_PAGE = os.sysconf("SC_PAGE_SIZE")
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def default_limit() -> int:
    """Half of what the machine, or the container, has."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * _PAGE]
    sizes += (int(text) for text in map(_read, _CONTAINER_LIMITS) if text.strip().isdecimal())
    return min(sizes) // 2


def volunteer_for_the_oom_killer() -> None:
    """Should the machine run out first, the kernel ends this process and not the app."""
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
        score.write("1000")


def over_the_limit(instances: Container[int], limit: int) -> Iterator[tuple[int, int]]:
    """Pairs of an instance and one of its processes that uses more memory than the limit."""
    if _number("/proc/meminfo", "AnonPages") * 1024 <= limit:  # Then none can be, which one read shows.
        return
    for pid in map(int, filter(str.isdecimal, os.listdir("/proc"))):
        if _number(f"/proc/{pid}/status", "RssAnon") * 1024 > limit:
            ancestor = pid
            while ancestor and ancestor not in instances:
                ancestor = _number(f"/proc/{ancestor}/status", "PPid")
            if ancestor:
                yield ancestor, pid


def _number(file: str, name: str) -> int:
    words = _read(file).partition(f"\n{name}:")[2].split(maxsplit=1)
    return int(words[0]) if words else 0


def _read(file: str) -> str:
    try:
        with open(file, encoding="latin-1") as opened:
            return opened.read()
    except OSError:
        return ""
