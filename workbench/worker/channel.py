"""An instance's connection to the app."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Callable
from os import listdir  # The plain one, from before it is wrapped.
from typing import Any

from workbench.model.description import Source
from workbench.model.errors import InputError, RunError, WorkbenchError
from workbench.model.failure import Interruption
from workbench.model.record import fields_of
from workbench.model.secret_variables import secrets_of
from workbench.model.step import Term
from workbench.model.text import clip
from workbench.model.values import LONGEST_MESSAGE, dumps, json_writer

PRIVATE_FOLDER = "<private>"
"""Stands for the instance's own folder in everything recorded, so that a recording replays in another."""

TEMPLATE = b"template "
"""Starts the line in which a template tells the parent of itself."""

_LONGEST_REASON = 100_000


class Channel:
    def __init__(self, requests: int, replies: int, bell: int) -> None:
        for descriptor in (requests, replies, bell):
            os.set_inheritable(descriptor, False)
        self._bell = bell
        self._requests = os.fdopen(requests, "rb")
        self._replies = os.fdopen(replies, "wb")
        self._replacements: dict[str, str] = {}
        self.names_private_folder = False
        """Whether the last message received names the private folder."""
        self.root = ""
        """With its final separator. It is left off the file names in records, which then hold on another machine."""
        self._asking = threading.Lock()
        self.questions: set[str] = set()
        """The kinds that have been asked."""
        self._write = json_writer(self._fields)
        self._inherited: dict[str, str] = {}
        self._added: list[tuple[str, str]] = []
        self.new_files: Callable[[], object] = lambda: None
        """Gives the files that were touched since it was last called. They go along with the next message."""

    def report_secrets(self, inherited: dict[str, str]) -> None:
        """Tell the app these secrets, and those of variables that are set from now on, so that it can redact them."""
        self._inherited, put = inherited, os.putenv

        def putenv(name: Any, value: Any, /) -> None:
            put(name, value)
            self._added.append((os.fsdecode(name), os.fsdecode(value)))

        os.putenv = putenv  # `os.environ` calls it, so a step that sets nothing costs nothing.

    def hide(self, replacements: dict[str, str]) -> None:
        """From now on, write each key as its value."""
        self._replacements |= {dumps(private)[1:-1]: public for private, public in replacements.items()}

    def receive(self) -> Any:
        line = self._requests.readline()
        if not line:
            os._exit(0)
        text = line[:-1].decode("ascii")
        self.names_private_folder = PRIVATE_FOLDER in text
        return json.loads(text)

    def send(self, message: dict[str, Any], verbatim: bool = False) -> None:
        """The message may hold records."""
        if self._inherited or self._added:
            inherited, added, self._inherited, self._added = self._inherited, self._added, {}, []
            secrets = [secret for variable in added for secret in secrets_of(*variable).values()]
            message = {"variables": {"inherited": inherited, "added": secrets}, **message}
        line = self._write(message)
        if len(line) > LONGEST_MESSAGE:
            hint = "Keep bulk data out of observations, reasons and state."
            raise RunError(f"The environment's reply is over the limit of {LONGEST_MESSAGE >> 20} MB.", hint)
        if files := self.new_files():
            line = f'{{"files":{dumps(files)},{line[1:]}'
        if not verbatim:
            for private, public in self._replacements.items():
                line = line.replace(private, public)
        self._replies.write(line.encode("ascii") + b"\n")
        self._replies.flush()

    def _fields(self, record: object) -> dict[str, Any]:
        if type(record) is Source:
            return record.__dict__ | {"file": record.file.removeprefix(self.root)}
        if type(record) is Term and len(record.reason or "") > _LONGEST_REASON:
            return record.__dict__ | {"reason": clip(record.reason, _LONGEST_REASON)}
        return fields_of(record)

    def send_error(self, error: WorkbenchError) -> None:
        texts, requirements = [error.message, error.hint, error.detail], getattr(error, "requirements", ())
        self.send({"error": texts, "input": isinstance(error, InputError), "requirements": requirements})

    def wake_parent(self) -> None:
        """It leaves the replies in the pipe while more steps are to follow."""
        with contextlib.suppress(BlockingIOError):  # Then it has been woken already.
            os.write(self._bell, b".")

    def send_template(self, stamps: object, is_loaded: bool) -> None:
        """Tell the parent which files the forks depend on, and whether they are ready for a reset as they are."""
        self._replies.write(TEMPLATE + dumps([stamps, is_loaded]).encode("ascii") + b"\n")
        self._replies.flush()

    def send_pid(self) -> None:
        """Tell the parent that this process is now the instance, which its signals are for."""
        os.write(self._replies.fileno(), b"%d\n" % os.getpid())

    def hand_over(self) -> None:
        """Tell the app that the pipes are free for another instance. Nothing is sent after it."""
        self._asking.acquire()
        # Ports and locks are freed first, since the app does not wait for the exit.
        replies = self._replies.fileno()
        for descriptor in {*map(int, listdir("/proc/self/fd"))} - {replies}:
            with contextlib.suppress(OSError):  # That of the listing itself.
                os.close(descriptor)
        os.write(replies, b'{"closed":true}\n')

    def ask(self, question: str, **details: Any) -> Any:
        """Have the app do something in the middle of a request. The step's clock stops meanwhile."""
        self.questions.add(question)
        with self._asking:
            self.send({"ask": question, "details": details}, verbatim=question == "yaml")
            answer = self.receive()
        if "interrupt" in answer:
            raise Interruption(answer["interrupt"])
        if "error" in answer:
            raise (InputError if answer["input"] else RunError)(*answer["error"])
        return answer["ok"]
