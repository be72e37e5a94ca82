"""Gives each episode a process of its own, as the workbench does.

So no two share a current or temporary folder, a module, a class attribute, a random generator or a variable.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

_BOOT = Path(__file__).resolve().parent / "runtime" / "workbench" / "worker" / "boot.py"
_START = """
import runpy, sys
boot, descriptor, *path = sys.argv[1:]
runpy.run_path(boot)["load_package"]()
sys.path += [folder for folder in path if folder not in sys.path]
from workbench.worker.exported.parent import main
main(int(descriptor))
"""
_CLOSING_SECONDS = 10


class Crash(Exception):
    """The environment raised an exception, or its process ended. The cause holds the traceback."""


class _Parent:
    """The process that forks instances. A fork of our own would copy the trainer's threads and state."""

    def __init__(self, hash_seed: int) -> None:
        self.requests, theirs = socket.socketpair()
        self.requests.settimeout(None)
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, _BOOT, str(theirs.fileno()), *map(os.path.abspath, sys.path)],
                stdin=subprocess.DEVNULL,
                cwd=_BOOT.parent,
                env=variables_for(hash_seed),
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        atexit.register(self._stop)

    def _stop(self) -> None:
        self.requests.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_CLOSING_SECONDS)


_parents: dict[int, _Parent] = {}
"""By hash seed, which a fork cannot change."""
_starting = threading.Lock()


def variables_for(hash_seed: int) -> dict[str, str]:
    return {**os.environ, "PYTHONHASHSEED": str(hash_seed)}


class Instance:
    """Its requests are served by `runtime/workbench/worker/exported/instance.py`."""

    def __init__(self, hash_seed: int) -> None:
        self._in_use, self._has_ended = threading.Lock(), False
        (talk, their_talk), (self._lease, their_lease) = socket.socketpair(), socket.socketpair()
        for each in (talk, their_talk, self._lease):
            each.settimeout(None)  # The trainer may have set a default.
        self._connection = Connection(talk.detach())
        with their_talk, their_lease, _starting:
            if hash_seed not in _parents or _parents[hash_seed].process.poll() is not None:
                _parents[hash_seed] = _Parent(hash_seed)
            self._lease.sendall(os.fsencode(tempfile.mkdtemp(prefix="episode-")))
            socket.send_fds(_parents[hash_seed].requests, [b"."], [their_talk.fileno(), their_lease.fileno()])

    def ask(self, do: str, **details: Any) -> dict[str, Any]:
        with self._in_use:
            return self._exchange({"do": do, **details})

    def _exchange(self, request: dict[str, Any], seconds: float | None = None) -> dict[str, Any]:
        try:
            self._connection.send_bytes(json.dumps(request).encode())
            if seconds is not None and not self._connection.poll(seconds):
                raise Crash(f"It did not answer within {seconds} seconds.")
            reply: dict[str, Any] = json.loads(self._connection.recv_bytes())
        except (EOFError, OSError):
            self._has_ended = True
            raise Crash("Its process ended.") from None
        if "crash" in reply:
            raise Crash(reply["crash"]) from RuntimeError(reply["traceback"])
        return reply

    def close(self) -> None:
        """The environment's own `close` runs first, unless a step is still running."""
        if not self._has_ended and self._in_use.acquire(blocking=False):
            try:
                self._exchange({"do": "close"}, _CLOSING_SECONDS)
            except Crash:  # That does not change the score.
                logging.getLogger(__name__).exception("The environment failed to close.")
            finally:
                self._in_use.release()
        with self._lease, contextlib.suppress(OSError):
            self._lease.shutdown(socket.SHUT_WR)
            self._lease.recv(1)  # The parent closes its end once all is cleared up.
        with self._in_use:
            self._connection.close()
