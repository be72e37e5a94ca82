"""One running bubblewrap sandbox on an overlay, and the commands that are run in it.

Its first process is a shell that starts each command. Nothing inside can kill that shell, and when it ends the kernel
ends every other process and removes the mounts.
"""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import json
import os
import select
import shlex
import shutil
import signal
import ssl
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

MOST_OUTPUT = 16 << 20
_EXCHANGE = "/dev/.workbench"  # Under /dev, so that its mount point is no part of the task's files.
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "SETGID", "SETUID", "NET_BIND_SERVICE")
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
_SHELL = """
set -m; umask 022; trap 'kill -KILL -- -$job' USR1; echo ready; exec 2>/dev/null
while IFS= read -r -d '' request; do
  (eval "$request") </dev/null & job=$!
  while wait $job; status=$?; kill -0 $job; do :; done
  echo $status
done"""


class ContainerError(RuntimeError):
    """The sandbox could not be started or used."""


@functools.cache
def find_bubblewrap() -> str | None:
    """Only a bubblewrap that can mount overlays, which came in version 0.11."""
    program = shutil.which("bwrap")
    has_overlays = program and b"--overlay" in subprocess.run([program, "--help"], capture_output=True).stdout
    return program if has_overlays else None


class Container:
    """`folder` gets `upper`, which holds every file that differs from the `layers`. The lowest layer is first."""

    def __init__(self, layers: Sequence[Path], folder: Path, network: bool) -> None:
        if not (program := find_bubblewrap()):
            raise ContainerError("This needs bubblewrap 0.11 or later. Install it: apt-get install bubblewrap")
        self.upper, self._exchange = folder / "upper", folder / "exchange"
        for path in (self.upper, self._exchange, folder / "work"):
            path.mkdir()
            path.chmod(0o755)
        self._numbers, self._turn = itertools.count(), threading.Lock()
        self._variables = (self._certificates() if network else {}) | (self._as_only_user() if os.getuid() else {})
        told, tell = os.pipe()
        arguments = [program, *(part for layer in layers for part in ("--overlay-src", str(layer)))]
        arguments += ["--overlay", str(self.upper), str(folder / "work"), "/", "--proc", "/proc", "--dev", "/dev"]
        arguments += ["--ro-bind", str(self._exchange), _EXCHANGE, *self._network(network), "--chdir", "/"]
        arguments += ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--hostname", "localhost", "--as-pid-1"]
        arguments += ["--unshare-user", "--uid", "0", "--gid", "0"] if os.getuid() else []
        arguments += ["--new-session", "--die-with-parent", "--info-fd", str(tell), "--cap-drop", "ALL"]
        arguments += (part for name in _CAPABILITIES for part in ("--cap-add", f"CAP_{name}"))
        pipe = subprocess.PIPE
        with open(told, "rb") as information:
            try:
                self._process = subprocess.Popen(
                    [*arguments, "/bin/bash", "-c", _SHELL],
                    stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0, pass_fds=[tell], env={},
                )  # fmt: skip
            finally:
                os.close(tell)
            assert self._process.stdin and self._process.stdout
            self._requests, self._statuses = self._process.stdin, self._process.stdout
            said = b"".join(itertools.takewhile(lambda line: line != b"ready\n", iter(self._statuses.readline, b"")))
            self._shell = json.loads(information.read() or "{}").get("child-pid")
        if said.startswith(b"bwrap:") or self._process.poll() is not None:
            self.close()
            raise ContainerError(f"bubblewrap could not start the task. {said.decode(errors='replace').strip()}")

    def _network(self, is_shared: bool) -> list[str]:
        (hosts := self._exchange / "hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
        hosts.chmod(0o644)
        if not is_shared:
            return ["--unshare-net", "--ro-bind", str(hosts), "/etc/hosts"]
        return [part for name in ("/etc/hosts", "/etc/resolv.conf") for part in ("--ro-bind-try", name, name)]

    def _certificates(self) -> dict[str, str]:
        """This machine's, since its network may pass through a proxy that only it trusts."""
        if not (bundle := ssl.get_default_verify_paths().cafile):
            return {}
        shutil.copyfile(bundle, self._exchange / "certificates")
        return dict.fromkeys(_CERTIFICATE_VARIABLES, f"{_EXCHANGE}/certificates")

    def _as_only_user(self) -> dict[str, str]:
        """Without root the sandbox has one user, so tar and apt would fail as they switch to another."""
        (self._exchange / "apt.conf").write_text('APT::Sandbox::User "root";\n')
        return {"TAR_OPTIONS": "--no-same-owner", "APT_CONFIG": f"{_EXCHANGE}/apt.conf"}

    @contextlib.contextmanager
    def exchanged(self) -> Iterator[tuple[Path, str]]:
        """A new path that commands can read but not replace, as it is named outside and inside."""
        path = self._exchange / str(next(self._numbers))
        try:
            yield path, f"{_EXCHANGE}/{path.name}"
        finally:
            path.unlink(missing_ok=True)

    def run(
        self,
        words: Sequence[str],
        write: Callable[[bytes], object],
        *,
        folder: str = "/",
        variables: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
        most: int = MOST_OUTPUT,
        stop: threading.Event | None = None,
    ) -> int:
        """The exit code. Both output streams go to `write`. What the command leaves in the background goes on."""
        settings = [f"{name}={value}" for name, value in {**self._variables, **(variables or {})}.items()]
        start = f"cd -- {shlex.quote(folder)} && {_as_user(user)} {shlex.join([*settings, *words])}"
        if "\0" in start:
            write(b"A command cannot hold a NUL character.\n")
            return 126
        with self._turn, self.exchanged() as (path, inside):
            os.mkfifo(path, 0o666)
            output = open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0)  # noqa: SIM115
            try:
                with contextlib.suppress(BrokenPipeError):
                    request = f"exec >{inside} 2>&1; {start}\0".encode(errors="surrogateescape")
                    while request:
                        request = request[self._requests.write(request) :]
                return self._collect(output, write, timeout, most, stop or threading.Event())
            finally:
                _let_go(output)

    def _collect(
        self,
        output: io.FileIO,
        write: Callable[[bytes], object],
        timeout: float | None,
        most: int,
        stop: threading.Event,
    ) -> int:
        deadline, size, watched = timeout and time.monotonic() + timeout, 0, [output, self._statuses]
        is_late = False
        while self._statuses not in (ready := select.select(watched, [], [], 0.05)[0]):
            if ready and (data := output.read(1 << 16)) is not None:
                write(data[: max(0, most - size)])
                size += len(data)
                watched = watched if data else [self._statuses]
            is_late = bool(deadline and time.monotonic() > deadline)
            if is_late or size > most or stop.is_set():
                os.kill(self._shell, signal.SIGUSR1)
        status = self._statuses.readline().strip()
        if size <= most:
            write(output.read(1 << 20) or b"")  # One read takes all that the pipe holds.
        if not status.isdigit():
            raise ContainerError("The task's sandbox has ended.")
        if size > most:
            write(f"\n[The command was stopped after {most >> 20} MB of output.]\n".encode())
            return 128 + signal.SIGKILL  # The shell's status varies with when the signal reached it.
        if is_late:
            raise TimeoutError
        return int(status)

    def close(self) -> None:
        """Returns once every process inside has ended."""
        if self._process.poll() is None and self._shell:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._shell, signal.SIGKILL)
        self._process.wait()
        with self._turn:
            self._requests.close()
            self._statuses.close()


def _as_user(user: str | None) -> str:
    name, _, group = (user or "root").partition(":")
    if name in ("root", "0") and not group:
        return "exec env HOME=/root"
    if os.getuid():
        raise ContainerError(f"The task runs as the user '{name}'. On bubblewrap, that needs the workbench to be root.")
    name, group = shlex.quote(name), shlex.quote(group) if group else '"${group:-0}"'
    return (
        f"{{ IFS=: read -r known _ _ group _ home _ <<<$(getent passwd {name}); true; }} && exec setpriv --reuid {name}"
        f' --regid {group} --$([ "$known" ] && echo init || echo clear)-groups env HOME="${{home:-/}}"'
    )


def _let_go(output: io.FileIO) -> None:
    """A background process may still write to it, and would die if nobody read."""

    def discard() -> None:
        with output:
            os.set_blocking(output.fileno(), True)
            while output.read(1 << 16):
                time.sleep(0.005)  # One that floods must not take a core.

    if output.read(1) == b"":
        output.close()
    else:
        threading.Thread(target=discard, daemon=True).start()
