"""Starting a hand and talking to it. Ray gets this file by value, so it imports only the standard library."""

from __future__ import annotations

import base64
import contextlib
import io
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import zipfile
from multiprocessing.connection import Connection

_POLL_SECONDS = 0.05
_EXIT_SECONDS = 5
_LAST_WORDS = 4000
# Not through PYTHONPATH, which the environment would inherit.
_BOOT = """
import sys
sys.path.insert(0, sys.argv[1])
import workbench
del sys.path[0]
from workbench.play.crew.hand import main
main(int(sys.argv[2]), sys.argv[3])
"""


def _remove_when_we_end(folder: str) -> None:
    """Ray kills an actor together with its children, so this is left to an orphan, which waits on a pipe of ours."""
    waited_on, _ = os.pipe()
    script = 'exec 3<&0; (read _ <&3; rm -rf -- "$0") >/dev/null 2>&1 &'
    subprocess.run(["sh", "-c", script, folder], stdin=waited_on, start_new_session=True, check=True)
    os.close(waited_on)


class HandProcess:
    """A new interpreter, never a fork: the origin may be the app, with its threads and its terminal."""

    def __init__(self, package_parent: str, folder: str, archive: str | None = None) -> None:
        """The `archive` holds files by their absolute paths. With one, the two paths mean their copies."""
        self._mirror = ""
        if archive is not None:
            self._mirror = os.path.realpath(tempfile.mkdtemp(prefix="workbench-"))
            _remove_when_we_end(self._mirror)
            with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as files:
                for entry in files.infolist():
                    os.chmod(files.extract(entry, self._mirror), 0o600 | entry.external_attr >> 16 & 0o777)
            os.makedirs(self._mirror + folder, exist_ok=True)
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, self._mirror + package_parent, str(theirs.fileno()), self._mirror],
                cwd=self._mirror + folder,
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def exchange(self, message: bytes | None, seconds: float = _POLL_SECONDS) -> bytes | str | None:
        """Send the message, if any. Returns the next reply, None if there is none yet, or a dead hand's last words."""
        try:
            if message is not None:
                self._connection.send_bytes(message)
            return self._connection.recv_bytes() if self._connection.poll(seconds) else None
        except (EOFError, OSError):
            with contextlib.suppress(OSError, ValueError):
                self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _LAST_WORDS))
                return self._output.read().decode("utf-8", "replace")
            return ""

    def cancel(self) -> None:
        assert self._process.stdin is not None
        self._process.stdin.close()

    def close(self, idle: bool = False) -> None:
        """An `idle` one has run no job, so it has nothing to finish, and its workers end with their pipes."""
        self.cancel()
        self._connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if idle else _EXIT_SECONDS)
        self._process.kill()
        self._process.wait()
        self._output.close()
        if self._mirror:
            shutil.rmtree(self._mirror, ignore_errors=True)
