"""Keeping an instance's writes in its own folder.

Landlock refuses the others, but tells nobody, and the environment may swallow the error or grade what follows from it.
So the instance's parent is also shown each call that writes, and ends the instance at the first that is refused.
"""

from __future__ import annotations

import json
import os
import socket

from workbench.model import landlock
from workbench.model.target import Confinement, Launch
from workbench.worker.confinement import databases, places, seccomp


def confine(folder: str, launch: Launch, confinement: Confinement, parent: socket.socket) -> bool:
    """Call this before any thread starts. False if this system cannot do it."""
    if not landlock.available():
        return False
    allowed = places.of_instance(folder, launch, confinement)
    if (listener := seccomp.listen()) is None:
        return False
    socket.send_fds(parent, [json.dumps([os.getpid(), vars(allowed)]).encode()], [listener])
    os.close(listener)
    landlock.restrict([*allowed.open, *allowed.caches])
    databases.open_for_reading_outside(folder, allowed)
    return True
