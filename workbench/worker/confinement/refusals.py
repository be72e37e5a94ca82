"""Deciding whether a write will fail because of the confinement, or for some other reason."""

from __future__ import annotations

import os
import re

from workbench.worker.confinement.places import Places
from workbench.worker.confinement.seccomp import Write

# These name the caller's own descriptors and threads, and would name ours here.
_OF_THE_CALLER = re.compile(r"/dev/(stdout|stderr|fd/)|/proc/(self|thread-self|\d+)/")
# Whoever writes these goes on as well without: Python's bytecode, and its search for a temporary folder.
_OPTIONAL = re.compile(r".*/__pycache__(/.*)?")
_TEMPFILE_PROBE = re.compile(r"(/var|/usr)?/tmp/[a-z0-9_]{8}")
_PROBING = os.O_EXCL | os.O_NOFOLLOW


def refused(write: Write, allowed: Places) -> tuple[str, str] | None:
    """The real path, and the place that would have to be allowed. None too for a write that would fail anyway."""
    if _OF_THE_CALLER.match(write.path):
        return None
    folder, name = os.path.split(write.path.rstrip(os.sep) or os.sep)
    follows_link = (write.effect in ("open", "change") and not write.of_the_link) or name in (os.curdir, os.pardir)
    path = os.path.realpath(write.path) if follows_link else os.path.join(os.path.realpath(folder), name)
    if allowed.allow(path, is_removal=write.effect == "remove") or _OPTIONAL.fullmatch(path):
        return None
    if write.flags & _PROBING == _PROBING and _TEMPFILE_PROBE.fullmatch(path):
        return None
    folder, exists = os.path.dirname(path), os.path.lexists(path)
    may_alter_folder = os.path.isdir(folder) and os.access(folder, os.W_OK)
    if write.effect == "open" and os.path.isdir(path):
        folder, would_work = path, write.flags & os.O_TMPFILE == os.O_TMPFILE and os.access(path, os.W_OK)
    elif write.effect == "open" and exists:
        would_work = not write.flags & os.O_EXCL and os.access(path, os.W_OK)
        folder = folder if os.path.isfile(path) else path  # A device or a pipe is allowed by itself.
    elif write.effect == "open":
        would_work = bool(write.flags & os.O_CREAT) and may_alter_folder
    elif write.effect == "change":
        would_work = exists
    else:
        would_work = may_alter_folder and {"make": not exists, "remove": exists, "replace": True}[write.effect]
    return (path, folder) if would_work else None
