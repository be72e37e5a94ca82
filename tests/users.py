"""Runs commands as other users would: without root's powers, or on a kernel without Landlock.

Each function wraps a command line, as in `subprocess.run(as_ordinary_user(command))`, and they can be nested.
"""

import ctypes
import errno
import functools
import os
import shutil
import struct
import subprocess
import sys

import pytest

# In a namespace of its own, root becomes a user with no powers who owns root's files. A change of user would lose
# the interpreter, which may be in root's home.
_UNSHARE = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


@functools.cache
def _can_unshare():
    return shutil.which("unshare") and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def as_root(command):
    if os.getuid() != 0:
        pytest.skip("The tests are not running as root.")
    return list(command)


def as_ordinary_user(command):
    if os.getuid() != 0:
        return list(command)
    if not _can_unshare():
        pytest.skip("This system has no user namespaces.")
    return [*_UNSHARE, *command]


def without_landlock(command):
    """The kernel answers that it has no such call, to the command and to all that it starts."""
    return [sys.executable, __file__, *command] if sys.platform == "linux" else list(command)


each_user = pytest.mark.parametrize("user", [as_root, as_ordinary_user], ids=["root", "ordinary"])


def _hide_landlock():
    load_call, jump_if_equal, answer = 0x20, 0x15, 0x06
    fail, allow, create_ruleset = 0x00050000, 0x7FFF0000, 444
    program = [
        (load_call, 0, 0, 0),
        (jump_if_equal, 0, 1, create_ruleset),
        (answer, 0, 0, fail | errno.ENOSYS),
        (answer, 0, 0, allow),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
    no_new_privileges, set_seccomp, filtering = 38, 22, 2
    assert prctl(no_new_privileges, word(1), word(0), word(0), word(0)) == 0
    assert prctl(set_seccomp, word(filtering), struct.pack("HP", len(program), ctypes.addressof(code))) == 0


if __name__ == "__main__":
    _hide_landlock()
    os.execvp(sys.argv[1], sys.argv[1:])
