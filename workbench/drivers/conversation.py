"""Requests to one instance and their replies: loading it, answering its questions, timing it out and ending it."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from queue import Empty
from typing import IO, Any

from workbench.drivers.answers import NEED_CONSENT, ask_model, parse_yaml, require_consent
from workbench.drivers.containers import run_when_closed
from workbench.drivers.exit_reason import exit_error
from workbench.drivers.frame_reader import Frame, Inbox
from workbench.drivers.redactor import Redactor
from workbench.drivers.templates import Template, Templates
from workbench.drivers.worker_process import WorkerProcess
from workbench.frameworks.registry import framework_of
from workbench.llm.asking import Asker
from workbench.model.cancellation import Cancelled, is_cancelled, raise_if_cancelled
from workbench.model.errors import InputError, MissingRequirement, NeedsPermission, RunError
from workbench.model.step import ErrorKind, StepError
from workbench.model.target import InstanceSetup, Launch
from workbench.targets import permissions
from workbench.targets.building import Progress

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1.5
_CLOSE_SECONDS = 3.0
_SHORTEST_LOAD_SECONDS = 30.0
_WARM_SECONDS = 600.0

Terminal = Callable[[str], str | None]
"""Shows a debugger's output, which ends in its prompt, and returns the user's line, or None to let the step go on."""


class Gone(RunError):
    """The instance's process ended in the middle of a request."""

    def __init__(self, error: StepError, log: str) -> None:
        place = f" It was at {error.source}." if error.source else ""
        super().__init__(error.message + place, detail=log)
        self.error = error


class Conversation:
    """The part of a `Driver` that does not depend on what is asked."""

    terminal: Terminal | None = None
    """Where `breakpoint()` and `debug` talk to the user. Without one, breakpoints are passed."""
    progress: Progress | None = None
    """Told how a long step is going, such as one that builds an image."""
    unconfined = False
    """Whether it was started without a confinement."""
    close_error: StepError | None = None
    """How the environment's own `close` failed, once it is closed."""

    def __init__(
        self,
        process: WorkerProcess,
        line: tuple[int, Inbox],
        launch: Launch,
        timeout: float,
        redactor: Redactor,
        templates: Templates,
    ) -> None:
        self._process, self._launch, self._timeout = process, launch, timeout
        self.redactor = redactor
        """Has redacted all that the instance sent. The caller gives it each step once the step has its action."""
        self._number, self._inbox = line
        self._templates = templates
        self._template: Template | None = None
        """The one that it is a fork of, whose number and inbox it has on loan."""
        self._early: list[Frame] = []
        """A frame that the event loop has already taken from the inbox."""
        self._asked_at = 0.0
        self._alive = True
        self._busy = False
        self._clean_up: IO[bytes] | None = None
        self._log = ""
        self._setup = InstanceSetup()
        self._read = self._written = frozenset[str]()
        """The user's files that the instance has touched, which it reports along with its messages."""
        self.asker = Asker()
        """Answers the environment's questions to models. Each episode sets its own."""
        self._waited = 0.0
        """Seconds that the request under way has spent waiting for models."""

    @property
    def alive(self) -> bool:
        """Whether the instance can still be reset."""
        return self._alive and self._process.alive

    def load(self, setup: InstanceSetup) -> None:
        with self._loading(setup):
            self._await(_WARM_SECONDS, interruptible=False)
            launch, fork_point = self._launch.to_json(), self._templates.next_fork_point()
            self._request("load", self._load_timeout, launch=launch, setup=setup.to_json(), fork_point=fork_point)

    def load_from(self, template: Template, setup: InstanceSetup) -> bool:
        """False if the template has ended, as it does when a file that it read has changed."""
        self._template, self._log = template, template.log
        self._read, self._written = template.read, template.written
        with self._loading(setup):
            self._before_request()
            self._process.send(0, {"do": "fork", "id": self._number})
            try:
                self._reply(self._load_timeout)
            except Gone as gone:
                if gone.error.kind != "crash":
                    raise
        return self._alive

    @contextlib.contextmanager
    def _loading(self, setup: InstanceSetup) -> Iterator[None]:
        self._setup = setup
        self.asker.permission, self.unconfined = setup.model_calls, setup.confinement is None
        try:
            yield
        except BaseException:
            self.kill()
            raise

    @property
    def _load_timeout(self) -> float:
        return max(self._timeout, _SHORTEST_LOAD_SECONDS)

    def close(self) -> None:
        """End the instance and all its processes. May be called twice."""
        if self._alive and not self._busy:
            self._process.send(self._number, {"do": "close"})
            with contextlib.suppress(Empty):
                self._await_exit()
        self.kill()

    def _await_exit(self) -> None:
        frame = self._process.frames.take(self._inbox, _CLOSE_SECONDS)
        if self._template and "closed" in frame.get("message", ()):
            self._alive = False
            self._templates.give_back(self._template)
            return
        if "ok" in frame.get("message", ()):
            self.close_error = StepError.from_json(self.redactor.incoming(frame)["message"]["ok"])
            frame = self._process.frames.take(self._inbox, _CLOSE_SECONDS)
        self._raise_if_refused(frame)
        # SIGKILL comes from outside, as when the worker is being closed.
        if frame.get("exit") not in (None, 0, -signal.SIGKILL) and not frame.get("worker"):
            frame = self.redactor.incoming(frame)
            self.close_error = exit_error(frame, None, frame.get("log", ""), self._launch.root)

    def _raise_if_refused(self, frame: Frame) -> None:
        if refused := frame.get("refused"):
            self.kill()
            raise NeedsPermission(permissions.RefusedWrite(self._launch, *refused))

    def kill(self) -> None:
        if self._alive:  # After that, its number may be another instance's.
            self._alive = False
            self._process.signal(self._number, "SIGKILL")
        if self._clean_up:
            self._clean_up.close()

    def _take_log(self) -> str:
        log, self._log = self._log, ""
        return log

    def _request(self, name: str, timeout: float, /, **arguments: Any) -> Any:
        self._send(name, arguments)
        return self._reply(timeout)

    def _send(self, name: str, arguments: dict[str, Any]) -> None:
        self._before_request()
        self._process.send(self._number, self._message(name, **arguments))

    def _message(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        return {"do": name, "model_calls": self.asker.permission, **arguments}

    def _before_request(self) -> None:
        raise_if_cancelled()
        if not self._alive:
            raise RunError("The environment's process has ended.", "Reset, or branch from an earlier step.")
        self._busy, self._waited, self._asked_at = True, 0.0, time.monotonic()

    def _reply(self, timeout: float) -> Any:
        deadline = self._asked_at + timeout
        while "ask" in (message := self._await(deadline - time.monotonic())["message"]):
            asked = time.monotonic()
            if message["ask"] == "model":
                answer = {"interrupt": "timeout"} if asked > deadline else ask_model(self.asker, message["details"])
                self._waited += (waited := time.monotonic() - asked)
                deadline += waited
            else:
                answer = self._answer(message["ask"], message["details"])
                deadline = time.monotonic() + timeout
            self._process.send(self._number, answer)
        self._busy = False
        if "error" in message:
            raise_if_cancelled()
            text, hint, detail = message["error"]
            if message["requirements"]:
                raise MissingRequirement(text, message["requirements"], hint, self._take_log() + detail)
            raise (InputError if message["input"] else RunError)(text, hint, self._take_log() + detail)
        return message["ok"]

    def _await(self, timeout: float, interruptible: bool = True) -> dict[str, Any]:
        """The next frame. An overdue step is interrupted, then aborted with a stack dump, then killed."""
        deadline = time.monotonic() + timeout
        stopped: ErrorKind | None = None
        harder = iter(("SIGABRT", "SIGKILL"))
        while True:
            try:
                frame = self._early.pop() if self._early else self._process.frames.take(self._inbox, _POLL_SECONDS)
            except Empty:
                overdue = time.monotonic() > deadline
                if stopped is None and (overdue or is_cancelled()):
                    if not interruptible:
                        raise (RunError("The framework did not load in time.") if overdue else Cancelled()) from None
                    stopped = "timeout" if overdue else "cancelled"
                    self._process.signal(self._number, "SIGUSR2" if overdue else "SIGUSR1")
                    deadline = time.monotonic() + _GRACE_SECONDS
                elif overdue:
                    self._process.signal(self._number, next(harder, "SIGKILL"))
                    deadline = time.monotonic() + _GRACE_SECONDS
                continue
            if "files" in frame.get("message", ()):  # Before redaction, which could change a path.
                read, written = frame["message"].pop("files")
                self._read, self._written = self._read.union(read), self._written.union(written)
            frame = self.redactor.incoming(frame)
            self._log += frame.get("log", "")
            if "exit" in frame:
                self._raise_if_refused(frame)
                self.kill()
                raise Gone(exit_error(frame, stopped, self._log, self._launch.root), self._log)
            return frame

    def _answer(self, question: str, details: dict[str, Any]) -> dict[str, Any]:
        if question == "yaml":
            return parse_yaml(details)
        if question in NEED_CONSENT:
            require_consent(question, details, self._launch)
            return {"ok": True}
        if question == "progress":  # Like any question, it starts the step's time limit again.
            if self.progress and details.get("message"):
                self.progress(str(details["message"]))
            return {"ok": self._timeout}
        if question == "clean_up":
            if (command := framework_of(self._launch.scheme).clean_up) and self._process.shares_files:
                self._clean_up = run_when_closed(command(**details))
            return {"ok": True}
        if question == "may_be_template":
            if self._templates.has_seen(details["digest"]):
                redactor = self.redactor.copy()
                self._template = Template(self._number, self._inbox, redactor, self._log, self._read, self._written)
            return {"ok": self._template is not None}
        if question == "fork_earlier":
            self._templates.fork_earlier()
            return {"ok": True}
        if question == "can_debug":
            return {"ok": self.terminal is not None}
        return {"ok": self.terminal and self.terminal(self._take_log() + details["output"])}
