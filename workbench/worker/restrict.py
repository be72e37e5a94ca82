"""Gives up access to files, and then becomes a command, so that even the command's start-up files are restricted.

Run as a script: restrict.py [read=PATH | write=PATH | list=PATH]... -- COMMAND...
"""

import ctypes
import os
import runpy
import struct
import sys

_CAPABILITIES_VERSION = 0x20080522
_OVERRIDE_FILE_MODES = 1 << 1


def drop_capabilities() -> None:
    """With its other powers, root could read another process's variables in spite of Landlock."""
    libc, header = ctypes.CDLL(None, use_errno=True), struct.pack("Ii", _CAPABILITIES_VERSION, 0)
    sets = ctypes.create_string_buffer(24)
    libc.capget(header, sets)
    kept = struct.unpack("6I", sets.raw)[1] & _OVERRIDE_FILE_MODES
    if libc.capset(header, struct.pack("6I", kept, kept, 0, 0, 0, 0)):
        raise OSError(ctypes.get_errno(), "Cannot give up capabilities")


def main(arguments: list[str]) -> None:
    end = arguments.index("--")
    paths: dict[str, list[str]] = {"write": [], "read": [], "list": []}
    for kind, _, path in (argument.partition("=") for argument in arguments[:end]):
        paths[kind].append(path)
    landlock = runpy.run_path(os.path.join(os.path.dirname(os.path.dirname(__file__)), "model", "landlock.py"))
    drop_capabilities()
    landlock["restrict"](*paths.values())
    os.execv(arguments[end + 1], arguments[end + 1 :])


if __name__ == "__main__":
    main(sys.argv[1:])
