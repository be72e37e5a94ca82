"""A worker on the far side of a command, such as ssh or a sandbox, which shares only its stdin and stdout with us."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import signal
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.drivers import shipping
from workbench.drivers.cleanup import FOLDER_VARIABLE
from workbench.drivers.worker_process import WorkerProcess, worker_variables
from workbench.frameworks.registry import framework_of
from workbench.model.errors import InputError, suggest
from workbench.model.secrets import Secrets, refuse_credentials_in
from workbench.model.target import SANDBOXES, Launch, Options
from workbench.model.values import dumps
from workbench.targets import bubblewrap, sharing

# ssh joins its arguments for a shell and docker does not, so none may need quoting: the program goes on stdin, to an
# interactive Python, which reads no further than the line that it runs.
_READING_STDIN = ("-u", "-i", "-q")
_BOOTSTRAP = """
import base64, io, os, sys, traceback, zipfile
try:
    os.mkdir(folder, 0o700)
    data = b""
    while len(data) < size:
        data += os.read(0, size - len(data)) or sys.exit()
    zipfile.ZipFile(io.BytesIO(base64.b64decode(data[1:]))).extractall(folder)
    boot = os.path.join(folder, "workbench", "worker", "boot.py")
    os.execve(sys.executable, [sys.executable, "-u", boot], dict(os.environ, **variables))
except BaseException:
    traceback.print_exc()
    os._exit(1)
"""


@dataclass(frozen=True)
class Route:
    """The command that ends in the worker's Python, and all of that command's environment variables."""

    command: list[str]
    variables: dict[str, str]


def check_route(options: Options, launch: Launch) -> None:
    """Refuse, before anything is built or run, what the options cannot give."""
    if options.sandbox is not None and options.sandbox not in SANDBOXES:
        raise InputError(f"There is no sandbox '{options.sandbox}'.", suggest(options.sandbox, SANDBOXES))
    if options.sandbox and options.launch:
        raise InputError("--sandbox and --launch cannot be used together.", "Put the sandbox in the launch command.")
    if launch.servers:
        raise InputError("A server runs where it is, so it cannot be sandboxed or launched.", "Leave that option out.")
    if options.launch and launch.form == "command":
        hint = f"Put it in the target, as in '{launch.scheme}:ssh HOST COMMAND'."
        raise InputError("A server's command needs no --launch.", hint)
    if options.launch and (options.python or options.requirements):
        hint = "End the command with the interpreter to use there, as in --launch 'ssh HOST venv/bin/python'."
        raise InputError("--python and --with choose an interpreter on this machine, not behind --launch.", hint)


def launched(command: str) -> Route:
    refuse_credentials_in(command)
    try:
        words = Secrets().expand(shlex.split(command))
    except ValueError as error:
        raise InputError(f"Cannot read the launch command: {error}.", "Check its quotes.") from None
    if not words or not re.fullmatch(r"python[\d.]*", os.path.basename(words[-1])):
        words.append("python3")
    return Route(words, dict(os.environ))


def sandboxed(python: str, launch: Launch) -> Route:
    """Of the user's variables, it gets only those that are named."""
    variables = sharing.named_variables(sharing.names_in(launch.to_json())) | {"HOME": "/tmp"}
    return Route([*bubblewrap.confining(filter(None, (python, launch.server_python))), python], variables)


class RemoteProcess(WorkerProcess):
    """Its files are copies, in a folder that it removes. Their paths are translated on the way out and back."""

    shares_files = False

    def __init__(self, route: Route, launch: Launch, hash_seed: int) -> None:
        self._route, self._launch, self._hash_seed = route, launch, hash_seed
        self._home = f"/tmp/workbench-{os.urandom(8).hex()}"
        self._root = f"{self._home}/files/{Path(launch.root).name or 'root'}"
        self._shipped: dict[str, tuple[int, int]] = {}
        self._shipping = threading.Lock()
        self._first_shipment = self._changed_files()
        super().__init__(route.command[-1], launch, hash_seed)

    def _command_line(self, python: str, hash_seed: int) -> tuple[list[str], dict[str, str]]:
        return [*self._route.command, *_READING_STDIN], self._route.variables

    def _greet(self) -> None:
        # A comment, so that it is harmless should the interpreter read it as code.
        runtime = f"#{shipping.packed(shipping.runtime_files().items())}\n"
        variables = worker_variables({}, self._hash_seed) | {FOLDER_VARIABLE: self._home}
        given = {"folder": self._home, "size": len(runtime), "variables": variables}
        preamble = f"exec({_BOOTSTRAP!a}, {given!a})\n{runtime}".encode("ascii")
        preamble += self._line(0, self._first_shipment) + self._line(0, self._warming)
        self._first_shipment = {}

        def write() -> None:
            try:
                self._write(preamble)
            finally:
                self._writing.release()

        self._writing.acquire()  # The far side may take seconds to start reading.
        threading.Thread(target=write, name="worker greeting", daemon=True).start()

    def refresh_files(self) -> None:
        with self._shipping:
            self.send(0, self._changed_files())

    def _changed_files(self) -> dict[str, Any]:
        files = shipping.environment_files(self._launch)
        stamps = {name: (file.stat().st_ctime_ns, file.stat().st_size) for name, file in files.items()}
        # Sources go every time: two quick saves of one size can leave the same stamp.
        changed = [
            each for each in files.items() if each[0].endswith(".py") or self._shipped.get(each[0]) != stamps[each[0]]
        ]
        shipment = {"root": self._root, "archive": shipping.packed(changed), "gone": [*self._shipped.keys() - files]}
        self._shipped = stamps
        return {"do": "files", "files": shipment}

    def _line(self, number: int, message: dict[str, Any]) -> bytes:
        if "launch" in message:
            launch = message["launch"]
            message = message | {"launch": launch | {"workspace": None, "root": self._root}}
            message["launch"]["location"] = self._there(launch["location"])
            for name in shipping.rows_elsewhere(self._launch):
                rows = {framework_of(self._launch.scheme).rows_argument: f"{self._root}/{name}"}
                message["launch"]["args"] = launch["args"] | rows
        if setup := message.get("setup"):
            message["setup"] = setup | {"sources": {self._there(path): text for path, text in setup["sources"].items()}}
        return super()._line(number, message)

    def _there(self, path: str) -> str:
        return (
            str(self._root / Path(path).relative_to(root))
            if Path(path).is_relative_to(root := self._launch.root)
            else path
        )

    def _translated(self, line: bytes) -> bytes:
        there, here = (dumps(path)[1:-1].encode("ascii") for path in (self._root, self._launch.root))
        return line.replace(there, here)

    def _ask_to_end(self) -> None:
        """A signal would end the command and leave the worker; the end of its input reaches it."""
        if self._writing.acquire(timeout=1):
            with contextlib.suppress(OSError):
                self._process.stdin.close()  # type: ignore[union-attr]
            self._writing.release()

    def _force_to_end(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _sweep(self) -> None:
        """The process ids that it reported are not this machine's."""
