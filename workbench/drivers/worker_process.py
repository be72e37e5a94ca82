"""The worker's warm parent, as seen from the app: one pipe that carries every instance's messages."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from workbench.drivers import cleanup
from workbench.drivers.frame_reader import FrameReader, Inbox
from workbench.frameworks.registry import NO_TELEMETRY
from workbench.model.errors import InputError, RunError
from workbench.model.target import Launch
from workbench.model.values import LONGEST_MESSAGE, dumps

_BOOT = Path(__file__).parent.parent / "worker" / "boot.py"
_EXIT_SECONDS = 3
_ADDRESSEE = re.compile(rb'\{"id": ?(\d+)')
_DEFAULT_VARIABLES = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"}


def worker_variables(inherited: Mapping[str, str], hash_seed: int) -> dict[str, str]:
    variables = {**_DEFAULT_VARIABLES, **inherited, **NO_TELEMETRY, "PYTHONHASHSEED": str(hash_seed)}
    if search_path := variables.get("PYTHONPATH"):  # Instances run in another folder.
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
    return variables


def _memory_limit() -> int:
    """In bytes. Zero leaves it to the worker, which knows its own machine."""
    if not (text := os.environ.get("WORKBENCH_MEMORY_GB")):
        return 0
    with contextlib.suppress(ValueError, OverflowError):
        if (limit := int(float(text) * 2**30)) > 0:
            return limit
    raise InputError(f"WORKBENCH_MEMORY_GB is '{text}'.", "Give a number above zero, such as 16, or unset it.")


class WorkerProcess:
    shares_files = True
    """Whether the files that it touches are this machine's."""

    def __init__(self, python: str, launch: Launch, hash_seed: int) -> None:
        """Returns at once; the framework loads in the background."""
        self._inboxes: dict[int, Inbox] = {}
        self._pids: dict[int, int] = {}
        self._numbers = itertools.count(1)
        self._writing = threading.Lock()
        self._unsent: list[bytes] = []
        self._final_frame: dict[str, Any] | None = None
        self._warming = {"do": "warm", "launch": launch.to_json(), "memory_limit": _memory_limit()}
        try:
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115
            self._folder = cleanup.WorkerFolder()
        except OSError as error:
            hint = "Free some disk space, or set TMPDIR to a folder that has some."
            raise RunError(f"Cannot make a temporary folder: {error.strerror}.", hint) from None
        command, variables = self._command_line(python, hash_seed)
        try:
            # A session of its own keeps the terminal, and its signals, away from the environment.
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=variables,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            self._folder.remove()
            raise RunError(f"Cannot start {command[0]}: {error.strerror}.", "Check --python or --launch.") from None
        assert self._process.stdout is not None
        self.frames = FrameReader(self._process.stdout.fileno(), self._deliver)
        self._reader = threading.Thread(target=self._read, name="worker reader", daemon=True)
        self._reader.start()
        self._greet()

    def _inherited(self) -> Mapping[str, str]:
        return os.environ

    def _command_line(self, python: str, hash_seed: int) -> tuple[list[str], dict[str, str]]:
        variables = worker_variables(self._inherited(), hash_seed) | {cleanup.FOLDER_VARIABLE: self._folder.path}
        return [python, "-u", str(_BOOT)], variables

    def _greet(self) -> None:
        self.send(0, self._warming)

    def refresh_files(self) -> None:
        """Make the next instance see the environment's files as they are now. On this machine it does anyway."""

    @property
    def alive(self) -> bool:
        return self._final_frame is None

    @property
    def is_idle(self) -> bool:
        return not self._inboxes

    def spawn(self) -> tuple[int, Inbox]:
        number, inbox = next(self._numbers), Inbox()
        self._inboxes[number] = inbox
        if self._final_frame is not None:
            self.frames.put(inbox, self._final_frame)
        self.send(0, {"do": "spawn", "id": number})
        return number, inbox

    def send(self, number: int, message: dict[str, Any]) -> None:
        line = self._line(number, message)
        with self._writing:
            self._write(line)

    def send_on_loop(self, number: int, message: dict[str, Any]) -> None:
        """All that one round of the event loop sends goes in one write."""
        import asyncio

        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._send_unsent)
        self._unsent.append(self._line(number, message))

    def _send_unsent(self) -> None:
        lines, self._unsent = self._unsent, []
        with self._writing:
            self._write(b"".join(lines))

    def _line(self, number: int, message: dict[str, Any]) -> bytes:
        line = f"{number} {dumps(message)}\n".encode("ascii")
        if number and len(line) > LONGEST_MESSAGE:
            raise InputError(f"The action is over the limit of {LONGEST_MESSAGE >> 20} MB.", "Send a smaller one.")
        return line

    def _translated(self, line: bytes) -> bytes:
        return line

    def _write(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # The reader reports a worker that is gone.
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def signal(self, number: int, name: str) -> None:
        self.send(0, {"do": "signal", "id": number, "name": name})

    def close(self) -> None:
        self._ask_to_end()
        self.frames.hurry()
        self._reader.join(_EXIT_SECONDS)
        if self._reader.is_alive():
            self._force_to_end()
            self._reader.join(_EXIT_SECONDS)

    def _ask_to_end(self) -> None:
        self._process.terminate()

    def _force_to_end(self) -> None:
        self._process.kill()

    def _read(self) -> None:
        try:
            cleanup.sweep_abandoned(Path(self._folder.path).parent)
            self.frames.read_to_the_end()
        finally:
            self._clean_up()

    def _deliver(self, line: bytes) -> None:
        if not line.startswith(b'{"id":'):  # A start-up script may print too.
            return
        try:
            frame = json.loads(text := self._translated(line).decode("utf-8", "replace"))
        except (ValueError, RecursionError):
            # Whoever reads, reads for all, so one instance's garbage must not raise here.
            if (addressee := _ADDRESSEE.match(line)) and (inbox := self._inboxes.get(int(addressee[1]))):
                self.frames.put(inbox, {"exit": 0, "garbled": True})
            return
        if "spawned" in frame:
            self._pids[frame["spawned"]] = frame["pid"]
            self.frames.put(self._inboxes[frame["spawned"]], frame)
        elif "exit" in frame:
            self._pids.pop(frame["id"], None)
            self.frames.put(self._inboxes.pop(frame["id"]), frame)
        else:
            frame["text"] = text  # It is quicker to look for secrets in.
            self.frames.put(self._inboxes[frame["id"]], frame)

    def _sweep(self) -> None:
        """The parent does this itself, unless it was killed."""
        for pid in self._pids.values():
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        cleanup.end_processes(self._folder.path, self._process.pid)

    def _clean_up(self) -> None:
        try:
            code = self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._force_to_end()
            code = self._process.wait()
        if code:
            self._sweep()
        self._folder.remove()
        self._errors.seek(0)
        self._final_frame = {"exit": code, "log": self._errors.read().decode("utf-8", "replace"), "worker": True}
        for stream in (self._errors, self._process.stdout, self._process.stdin):
            with contextlib.suppress(OSError):
                stream.close()  # type: ignore[union-attr]
        for inbox in list(self._inboxes.values()):
            self.frames.put(inbox, self._final_frame)
