"""Linux's seccomp notifications, by which one process sees another's system calls before they run."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import select
import struct
from dataclasses import dataclass
from typing import Literal

Effect = Literal["open", "make", "remove", "replace", "change"]
Operand = tuple[Effect, int | None, int]
"""What a call does to a path, and which arguments hold the folder that the path starts from, and the path."""

# Each call's number on x86-64 and on ARM64, then its operands. The flags of an `open` follow its path.
_CALLS: dict[str, tuple[int, int | None, list[Operand]]] = {
    "open": (2, None, [("open", None, 0)]),
    "openat": (257, 56, [("open", 0, 1)]),
    "creat": (85, None, [("replace", None, 0)]),
    "mkdir": (83, None, [("make", None, 0)]),
    "mkdirat": (258, 34, [("make", 0, 1)]),
    "mknodat": (259, 33, [("make", 0, 1)]),
    "link": (86, None, [("make", None, 1)]),
    "linkat": (265, 37, [("make", 2, 3)]),
    "symlink": (88, None, [("make", None, 1)]),
    "symlinkat": (266, 36, [("make", 1, 2)]),
    "rmdir": (84, None, [("remove", None, 0)]),
    "unlink": (87, None, [("remove", None, 0)]),
    "unlinkat": (263, 35, [("remove", 0, 1)]),
    "rename": (82, None, [("remove", None, 0), ("replace", None, 1)]),
    "renameat": (264, 38, [("remove", 0, 1), ("replace", 2, 3)]),
    "renameat2": (316, 276, [("remove", 0, 1), ("replace", 2, 3)]),
    "truncate": (76, 45, [("change", None, 0)]),
    "chmod": (90, None, [("change", None, 0)]),
    "fchmodat": (268, 53, [("change", 0, 1)]),
    "fchmodat2": (452, 452, [("change", 0, 1)]),
    "chown": (92, None, [("change", None, 0)]),
    "fchownat": (260, 54, [("change", 0, 1)]),
    "utimensat": (280, 88, [("change", 0, 1)]),
}
_MACHINE = os.uname().machine
# The kernel's code for the architecture, and the number of the call `seccomp`.
_ARCHITECTURES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
_NUMBERS = {name: x86 if _MACHINE == "x86_64" else arm for name, (x86, arm, _) in _CALLS.items()}
_OPERANDS = {number: _CALLS[name][2] for name, number in _NUMBERS.items() if number}
_LINK_FLAG_AT = {_NUMBERS["utimensat"]: 3, _NUMBERS["fchownat"]: 4, _NUMBERS["fchmodat2"]: 3}
_AT_SYMLINK_NOFOLLOW = 0x100

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_PR_SET_NO_NEW_PRIVS, _SET_FILTER = 38, 1
_KEEP_SPECULATION, _NEW_LISTENER, _ONLY_KILL_INTERRUPTS = 1 << 2, 1 << 3, 1 << 5
_NOTIFICATION, _RESPONSE = struct.Struct("=QI4xi12x6Q"), struct.Struct("=QqiI")
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_DESCRIPTOR, _ADD_DESCRIPTOR, _AS_THE_RESULT = struct.Struct("=QIIII"), 0x40182103, 2
_NAME_OF_A_THREAD = re.compile(r"/proc/(?:self|\d+)/task/(\d+)/comm")
_CURRENT_FOLDER, _LONGEST_PATH = -100, 4096

_libc = ctypes.CDLL(None)


def _filter(architecture: int) -> bytes:
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    program = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IF_EQUAL, 1, 0, architecture), allow, (_LOAD, 0, 0, _NUMBER_AT)]
    for number, ((effect, _, path), *_) in _OPERANDS.items():
        if_writing = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * (path + 1)), (_IF_ANY_BIT, 1, 0, _WRITING), allow, notify]
        then = if_writing if effect == "open" else [notify]
        program += [(_IF_EQUAL, 0, len(then), number), *then]
    return b"".join(struct.pack("=HBBI", *line) for line in (*program, allow))


def listen() -> int | None:
    """From now on, each write of this process and its children waits for an answer on the descriptor returned."""
    if _MACHINE not in _ARCHITECTURES:
        return None
    architecture, seccomp = _ARCHITECTURES[_MACHINE]
    code = ctypes.create_string_buffer(program := _filter(architecture))
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    words = map(ctypes.c_long, (seccomp, _SET_FILTER, _KEEP_SPECULATION | _NEW_LISTENER | _ONLY_KILL_INTERRUPTS))
    listener: int = _libc.syscall(*words, struct.pack("HP", len(program) // 8, ctypes.addressof(code)))
    return None if listener < 0 else listener


@dataclass(frozen=True)
class Write:
    effect: Effect
    path: str
    """Absolute, with its links as the caller wrote them."""
    flags: int = 0
    """Those of an `open`."""
    of_the_link: bool = False
    """Whether a change is to a link itself, and not to what it leads to."""


@dataclass(frozen=True)
class Notification:
    id: int
    thread: int
    writes: list[Write]


def receive(listener: int) -> Notification | None:
    """None if no call is waiting. Raises EOFError once all the processes have ended."""
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    events = sum(happened for _, happened in poll.poll(0))
    if events & select.POLLHUP:
        raise EOFError
    if not events & select.POLLIN:  # The call below would block.
        return None
    try:
        fcntl.ioctl(listener, _RECEIVE, data := bytearray(_NOTIFICATION.size))
    except OSError:  # A signal has interrupted the caller.
        return None
    id, thread, number, *arguments = _NOTIFICATION.unpack(data)
    writes = []
    for effect, start, path in _OPERANDS[number]:
        with contextlib.suppress(OSError, OverflowError):  # A bad address or descriptor, or the caller is gone.
            descriptor = _CURRENT_FOLDER if start is None else ctypes.c_int(arguments[start]).value
            flags = arguments[path + 1] if effect == "open" else 0
            of_the_link = number in _LINK_FLAG_AT and bool(arguments[_LINK_FLAG_AT[number]] & _AT_SYMLINK_NOFOLLOW)
            writes.append(Write(effect, _path(thread, descriptor, arguments[path]), flags, of_the_link))
    return Notification(id, thread, writes)


def _path(thread: int, start: int, address: int) -> str:
    memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        path = os.fsdecode(os.pread(memory, _LONGEST_PATH, address).partition(b"\0")[0])
    finally:
        os.close(memory)
    if os.path.isabs(path):
        return path
    return os.path.join(os.readlink(f"/proc/{thread}/{'cwd' if start == _CURRENT_FOLDER else f'fd/{start}'}"), path)


def open_name_of_thread(listener: int, notification: Notification) -> bool:
    """Carry out the call if it opens the name of one of the caller's own threads, which some drivers must set.

    Landlock cannot allow this to a process that is yet to be forked.
    """
    for write in notification.writes:
        if write.effect == "open" and (named := _NAME_OF_A_THREAD.fullmatch(write.path)):
            path = f"/proc/{notification.thread}/task/{named[1]}/comm"
            with contextlib.suppress(OSError), open(path, "r+b", buffering=0) as file:
                given = (notification.id, _AS_THE_RESULT, file.fileno(), 0, write.flags & os.O_CLOEXEC)
                fcntl.ioctl(listener, _ADD_DESCRIPTOR, _DESCRIPTOR.pack(*given))
                return True
    return False


def answer(listener: int, notification: Notification, goes_on: bool) -> None:
    outcome = (0, _CONTINUE) if goes_on else (-errno.EACCES, 0)
    with contextlib.suppress(OSError):  # The caller is gone.
        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(notification.id, 0, *outcome))
