"""The warm parent: imports the framework once, forks an instance on request, and relays their messages.

It runs no code of the user's and no threads, so it stays safe to fork and outlives whatever an instance does.
From the app come lines of `ID JSON`, where id 0 is the parent itself. To the app go lines of
`{"id", "log", "message"}`, and `{"id", "log", "exit"}` when an instance is gone.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import re
import select
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.model.lines import complete_lines
from workbench.model.removal import remove_folder
from workbench.model.secrets import Secrets
from workbench.model.short_paths import add_short_name, shortest
from workbench.model.target import InstanceSetup, Launch
from workbench.worker import finding, instance, memory, processes
from workbench.worker.channel import PRIVATE_FOLDER, TEMPLATE
from workbench.worker.confinement import places, refusals, seccomp
from workbench.worker.load_watch import Stamps, are_current
from workbench.worker.log import Log

_READ_SIZE = 1 << 16
_MOST_LOG_READS = 64
_WEIGHING_SECONDS = 0.25
_STACK_DUMP_SECONDS = 1.0
_MORE_STEPS = re.compile(rb'"more":\d+}}\n\Z')
_GATHERING_SECONDS = 0.004


class Child:
    def __init__(self, number: int, pid: int, folder: str, requests: int, replies: int, output: int) -> None:
        self.number, self.pid, self.folder = number, pid, folder
        self.requests, self.replies, self.output = requests, replies, output
        self.fork = 0
        """The process that plays, if the child is a template."""
        self.stamps: Stamps = []
        self.is_loaded = False
        """Of a template: the files that it depends on, and whether its forks have nothing left to load."""
        self.forks, self.wanted = 0, 1
        """How many it has made, and how many the app has asked for."""
        self.log = Log()
        self.partial_reply = bytearray()
        self.outgrew_memory_at: float | None = None
        self.listener: int | None = None
        """Where the writes of a confined instance and its children wait."""
        self.allowed = places.Places([], [], [])
        self.refused: tuple[str, str] | None = None
        self.has_output = select.poll()
        self.has_output.register(output, select.POLLIN)

    @property
    def instance(self) -> int:
        with contextlib.suppress(OSError, OverflowError):
            if self.fork and os.getpgid(self.fork) == self.pid:
                return self.fork
        return self.pid

    @property
    def descriptors(self) -> list[int]:
        return [each for each in (self.requests, self.replies, self.output, self.listener) if each is not None]


class Parent:
    def __init__(self, from_app: int, to_app: int, folder: str, fork: bool) -> None:
        self._from_app, self._to_app = from_app, to_app
        self._folder = folder
        self._fork = fork
        self._children: dict[int, Child] = {}
        self._partial_request = bytearray()
        self._for_app: list[bytes] = []
        self._gathering: list[Child] = []
        self._memory_limit, self._next_weighing = memory.default_limit(), 0.0
        self._selector = selectors.DefaultSelector()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._wake_read, self._wake_write = os.pipe()
        self._listeners, self._for_listeners = socket.socketpair(type=socket.SOCK_DGRAM)

    def serve(self) -> None:
        os.set_blocking(self._wake_write, False)
        signal.set_wakeup_fd(self._wake_write, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        self._watch(self._wake_read, self._reap)
        self._watch(self._from_app, self._read_app)
        self._watch(self._listeners.fileno(), self._take_listener)
        try:
            while True:
                self._flush()
                patience = _GATHERING_SECONDS if self._gathering else _WEIGHING_SECONDS if self._children else None
                ready = self._selector.select(patience)
                self._stop_gathering()
                for key, _ in ready:
                    if (handler := self._handlers.get(key.fd)) and handler is key.data:
                        handler()
                if time.monotonic() > self._next_weighing:
                    self._weigh()
        finally:
            for child in self._children.values():
                processes.kill_group(child.pid)

    def _weigh(self) -> None:
        self._next_weighing = time.monotonic() + _WEIGHING_SECONDS
        by_pid = {pid: child for child in self._children.values() for pid in (child.pid, child.instance)}
        for pid, culprit in memory.over_the_limit(by_pid, self._memory_limit):
            child = by_pid[pid]
            with contextlib.suppress(ProcessLookupError, PermissionError):
                if child.outgrew_memory_at is None:
                    os.kill(pid, signal.SIGABRT)  # First, for the stack dump that names the line.
                    child.outgrew_memory_at = time.monotonic()
                elif time.monotonic() > child.outgrew_memory_at + _STACK_DUMP_SECONDS:
                    os.kill(pid, signal.SIGKILL)
                if culprit != pid:
                    os.kill(culprit, signal.SIGKILL)

    def _take_listener(self) -> None:
        message, (listener,), *_ = socket.recv_fds(self._listeners, _READ_SIZE, 1)
        pid, allowed = json.loads(message)
        if child := next((child for child in self._children.values() if child.pid == pid), None):
            child.listener, child.allowed = listener, places.Places(**allowed)
            self._watch(listener, partial(self._check_write, child, listener))
        else:
            os.close(listener)

    def _check_write(self, child: Child, listener: int) -> None:
        try:
            call = seccomp.receive(listener)
        except EOFError:
            self._unwatch(listener)
            return
        if call is not None and not seccomp.open_name_of_thread(listener, call):
            for write in call.writes:
                child.refused = child.refused or refusals.refused(write, child.allowed)
            if child.refused:  # Before the call returns, so that nothing which follows from it is ever reported.
                processes.kill_group(child.pid)
            seccomp.answer(listener, call, goes_on=not child.refused)

    def _watch(self, descriptor: int, handler: Callable[[], object]) -> None:
        self._selector.register(descriptor, selectors.EVENT_READ, handler)
        self._handlers[descriptor] = handler

    def _flush(self) -> None:
        """All that came in one round goes in one write, which wakes the app once."""
        lines, self._for_app = self._for_app, []
        _write_all(self._to_app, b"".join(lines))

    def _read_app(self) -> None:
        if not (data := os.read(self._from_app, _READ_SIZE)):
            raise SystemExit
        for line in complete_lines(self._partial_request, data):
            number, _, message = line.partition(b" ")
            if int(number) == 0:
                self._flush()  # A command may take seconds.
                self._command(**json.loads(message))
            elif child := self._children.get(int(number)):
                with contextlib.suppress(BrokenPipeError):
                    _write_all(child.requests, message + b"\n")

    def _command(
        self, do: str, id: int = 0, launch: object = None, name: str = "", files: Any = None, memory_limit: int = 0
    ) -> None:
        if do == "warm":
            self._memory_limit = memory_limit or self._memory_limit
            loaded = Launch.from_json(launch)
            InstanceSetup.from_json({"confinement": {}})  # Resolves the type hints once for all instances.
            gc.disable()  # Importing makes little garbage, and looking for it takes a quarter of the time.
            Secrets()  # Looks through the variables once for all instances.
            with contextlib.suppress(Exception):  # The instance meets the same failure, and reports it.
                if self._fork:
                    finding.warm(loaded)
            places.shared(loaded.form == "command")
            gc.freeze()  # Else each fork's first collection would copy the whole framework's pages.
            gc.enable()
        elif do == "files":
            from workbench.worker.unpacking import unpack

            unpack(**files)
        elif do == "spawn":
            self._spawn(id)
        elif do == "fork":
            if child := self._children.get(id):
                child.wanted += 1
                self._offer_fork(child)
        elif child := self._children.get(id):
            with contextlib.suppress(ProcessLookupError):
                os.kill(child.pid if name == "SIGKILL" else child.instance, signal.Signals[name])

    def _offer_fork(self, child: Child) -> None:
        """The files are checked here, since a fork would copy a page of memory for nearly every one."""
        if child.forks != child.wanted:
            return
        if not are_current(child.stamps):
            processes.kill_group(child.pid)
        elif child.is_loaded:
            self._for_app.append(b'{"id":%d,"message":{"ok":null}}\n' % child.number)
        else:
            with contextlib.suppress(BrokenPipeError):
                _write_all(child.requests, b"null\n")

    def _spawn(self, number: int) -> None:
        folder = os.path.join(self._folder, f"{number:06}")
        requests, replies, output = os.pipe(), os.pipe(), os.pipe()
        if (pid := os.fork()) == 0:
            try:
                self._leave_for_instance((requests[1], replies[0], output[0]))
                os.dup2(output[1], 1)
                os.dup2(output[1], 2)
                os.close(output[1])
                start = instance.main if self._fork else _start_afresh
                start(requests[0], replies[1], self._wake_write, self._for_listeners.detach(), folder)
            except BaseException:
                sys.excepthook(*sys.exc_info())
            finally:
                os._exit(1)
        for descriptor in (requests[0], replies[1], output[1]):
            os.close(descriptor)
        child = self._children[number] = Child(number, pid, folder, requests[1], replies[0], output[0])
        os.set_blocking(child.output, False)
        os.set_blocking(child.replies, False)
        self._watch(child.replies, partial(self._read_replies, child))
        self._watch(child.output, partial(self._read_output, child))
        self._send(0, {"spawned": number, "pid": pid})

    def _leave_for_instance(self, parent_ends: tuple[int, ...]) -> None:
        os.setpgid(0, 0)
        processes.die_with_parent()
        memory.volunteer_for_the_oom_killer()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        self._selector.close()
        self._listeners.close()
        siblings = (end for child in self._children.values() for end in child.descriptors)
        for descriptor in (self._from_app, self._to_app, self._wake_read, *parent_ends, *siblings):
            os.close(descriptor)

    def _read(self, descriptor: int) -> bytes:
        try:
            data = os.read(descriptor, _READ_SIZE)
        except BlockingIOError:
            return b""
        if not data:
            self._unwatch(descriptor)
        return data

    def _unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._selector.unregister(descriptor)

    def _read_output(self, child: Child) -> bool:
        child.log.add(data := self._read(child.output))
        return bool(data)

    def _read_replies(self, child: Child) -> bool:
        data = self._read(child.replies)
        for line in complete_lines(child.partial_reply, data):
            if line.isdigit():
                child.fork, child.forks = int(line), child.forks + 1
                if child.forks > 1:
                    self._offer_fork(child)
            elif line.startswith(TEMPLATE):
                child.stamps, child.is_loaded = json.loads(line[len(TEMPLATE) :])
            else:
                log = json.dumps(text).encode() if (text := self._take_log(child)) else b'""'
                self._for_app.append(b'{"id":%d,"log":%s,"message":%s}\n' % (child.number, log, line))
        if _MORE_STEPS.search(data[-32:]) and child.replies in self._handlers:
            # Waking for each step would take as long as the steps do. The instance wakes us after the last.
            self._unwatch(child.replies)
            self._unwatch(child.output)
            self._gathering.append(child)
        return bool(data)

    def _stop_gathering(self) -> None:
        while self._gathering:
            if (child := self._gathering.pop()).number in self._children:
                self._watch(child.replies, partial(self._read_replies, child))
                self._watch(child.output, partial(self._read_output, child))

    def _take_log(self, child: Child) -> str:
        # Bounded, because a thread of the environment may never stop printing.
        for _ in range(_MOST_LOG_READS):
            if child.log.has_whole_step or not (child.has_output.poll(0) and self._read_output(child)):
                break
        if log := child.log.take():
            log = log.replace(child.folder, PRIVATE_FOLDER).replace(shortest(child.folder), PRIVATE_FOLDER)
        return log

    def _reap(self) -> None:
        os.read(self._wake_read, _READ_SIZE)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if child := next((child for child in self._children.values() if child.pid == ended[0]), None):
                    self._bury(child, os.waitstatus_to_exitcode(ended[1]))

    def _bury(self, child: Child, code: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
        while self._read_replies(child):
            pass
        log = self._take_log(child) + self._take_log(child)  # It may have died between a step's mark and its reply.
        for descriptor in child.descriptors:
            self._unwatch(descriptor)
            os.close(descriptor)
        del self._children[child.number]
        remove_folder(child.folder)
        passed_limit = 0 if child.outgrew_memory_at is None else self._memory_limit
        self._send(child.number, {"log": log, "exit": code, "memory_limit": passed_limit, "refused": child.refused})

    def _send(self, number: int, message: dict[str, object]) -> None:
        self._for_app.append(json.dumps({"id": number, **message}).encode() + b"\n")
        self._flush()


def _write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def _start_afresh(requests: int, replies: int, bell: int, parent: int, folder: str) -> None:
    for descriptor in (descriptors := (requests, replies, bell, parent)):
        os.set_inheritable(descriptor, True)
    boot = os.path.join(os.path.dirname(__file__), "boot.py")
    os.execv(sys.executable, [sys.executable, "-u", boot, *map(str, descriptors), folder])


def main(arguments: list[str]) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    if arguments:
        requests, replies, bell, parent = map(int, arguments[:4])
        instance.main(requests, replies, bell, parent, arguments[4])
    # The protocol moves to descriptors of its own, out of reach of print() and input().
    from_app, to_app = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    processes.adopt_orphans()
    folder = os.path.realpath(os.environ.pop("WORKBENCH_WORKER_FOLDER"))
    add_short_name(folder)
    try:
        with contextlib.suppress(SystemExit, BrokenPipeError):
            Parent(from_app, to_app, folder, processes.may_fork()).serve()
    finally:
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        processes.kill_descendants()
        remove_folder(folder)
    os._exit(0)  # A large framework takes seconds to tear down.
