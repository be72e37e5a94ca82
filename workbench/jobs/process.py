"""Starting a job process and talking to it. Ray gets this file by value, so it imports only the standard library."""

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
_LAST_OUTPUT_BYTES = 4000
# Not through PYTHONPATH, which the environment would inherit.
_BOOT = """
import sys
sys.path.insert(0, sys.argv[1])
import workbench
del sys.path[0]
from workbench.jobs.job_process import main
main(int(sys.argv[2]), sys.argv[3])
"""
# Again until it stays away: a worker that is still importing writes bytecode, and makes the folders for it anew.
_REMOVAL = """
exec 3<&0
(read _ <&3; for _ in 1 2 3 4 5 6; do rm -rf -- "$0"; sleep 5; [ -e "$0" ] || break; done) >/dev/null 2>&1 &
"""


def _folder_until_we_end() -> str:
    """A detached shell removes the folder when our pipe closes, since Ray kills an actor together with its children."""
    folder = os.path.join(os.path.realpath(tempfile.gettempdir()), f"workbench-{os.urandom(6).hex()}")
    waited_on, _ = os.pipe()
    subprocess.run(["sh", "-c", _REMOVAL, folder], stdin=waited_on, start_new_session=True, check=True)
    os.close(waited_on)
    os.mkdir(folder, 0o700)  # Only now, since the kill may come at any moment.
    return folder


class JobProcess:
    """A new interpreter, never a fork: the main process may be the app, with its threads and its terminal."""

    def __init__(self, package_parent: str, folder: str, archive: str | None = None) -> None:
        """The `archive` holds files by their absolute paths. With one, the two paths mean their copies."""
        self._folder = mirror = ""
        variables = dict(os.environ)
        if archive is not None:
            self._folder = _folder_until_we_end()
            mirror, variables["TMPDIR"] = f"{self._folder}/files", self._folder
            with zipfile.ZipFile(io.BytesIO(base64.b64decode(archive))) as files:
                for entry in files.infolist():
                    os.chmod(files.extract(entry, mirror), 0o600 | entry.external_attr >> 16 & 0o777)
            os.makedirs(mirror + folder, exist_ok=True)
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        self._output = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _BOOT, mirror + package_parent, str(theirs.fileno()), mirror],
                cwd=mirror + folder,
                env=variables,
                stdin=subprocess.PIPE,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def exchange(self, message: bytes | None, seconds: float = _POLL_SECONDS) -> bytes | str | None:
        """Sends the message, if any. Returns a reply, None if there is none yet, or its last output if it died."""
        try:
            if message is not None:
                self._connection.send_bytes(message)
            return self._connection.recv_bytes() if self._connection.poll(seconds) else None
        except (EOFError, OSError):
            with contextlib.suppress(OSError, ValueError):
                self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _LAST_OUTPUT_BYTES))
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
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)
