"""Whether anything was written in an overlay's upper layer, so that a command which only reads costs no walk."""

from __future__ import annotations

import ctypes
import os
import re

_WRITES = 0xFCE
"""inotify's events for a change of content, attributes or names."""
_FIRST_KERNEL = (6, 7)
"""Older ones do not tell the upper layer of a write through the overlay."""
_libc = ctypes.CDLL(None)


class Activity:
    def __init__(self) -> None:
        kernel = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
        descriptor = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if kernel >= _FIRST_KERNEL else -1
        self._events = open(descriptor, "rb", buffering=0) if descriptor >= 0 else None  # noqa: SIM115

    def watch(self, folder: str) -> None:
        if self._events and _libc.inotify_add_watch(self._events.fileno(), os.fsencode(folder), _WRITES) < 0:
            self._events = None

    def was_quiet(self) -> bool:
        """Since the last call. False if that is not known."""
        return self._events is not None and not self._events.read(1 << 20)
