"""Landlock, by which a Linux process gives up access to files, for itself and for all that it starts later."""

from __future__ import annotations

import ctypes
import functools
import os
import stat
import struct
import sys
from collections.abc import Iterable

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _PR_SET_NO_NEW_PRIVS = 1, 1, 38

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER, _TRUNCATE = 1 << 0, 1 << 1, 1 << 2, 1 << 3, 1 << 14
_CHANGE_FOLDER = sum(1 << bit for bit in range(4, 14))  # Remove, make and move entries of every kind.
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE

_libc = ctypes.CDLL(None, use_errno=True)


def _call(number: int, *arguments: int | bytes | None) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    if (result := int(_libc.syscall(*words))) < 0:
        raise OSError(ctypes.get_errno(), f"Landlock: {os.strerror(ctypes.get_errno())}")
    return result


@functools.cache
def _version() -> int:
    try:
        return _call(_CREATE_RULESET, None, 0, _ASK_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def available() -> bool:
    """Version 1 (before Linux 5.19) does not count: it refuses every move between folders, even allowed ones."""
    return _version() >= 2


def restrict(writable: Iterable[str], readable: Iterable[str] | None = None, listable: Iterable[str] = ()) -> None:
    """From now on, allows writes only at or under `writable`, and reads only there and at or under `readable`.

    Reads stay free if `readable` is None. A link stands for what it leads to, and a missing path is passed over. This
    cannot be undone, a second call can only narrow it, and threads that are already running escape it. Under a
    `listable` folder the names can be read, but not the files.
    """
    write = _WRITE_FILE | _CHANGE_FOLDER | (_TRUNCATE if _version() >= 3 else 0)
    read = 0 if readable is None else _EXECUTE | _READ_FILE | _READ_FOLDER
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", write | read), 8, 0)
    try:
        for paths, rights in ((writable, write | read), (readable or (), read), (listable, _READ_FOLDER)):
            for path in paths:
                _allow(ruleset, path, rights)
        _libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        _call(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        place = os.open(path, os.O_PATH)
    except OSError:
        return
    try:
        if not stat.S_ISDIR(os.fstat(place).st_mode):
            rights &= _OF_A_FILE
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
    finally:
        os.close(place)
