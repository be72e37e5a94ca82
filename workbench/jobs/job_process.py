"""A process that runs one job at a time for the main process, which reads and writes the database for it."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, cast

from workbench.jobs.context import JobContext, RunLocally, TargetRef, Version
from workbench.jobs.wire import decode, encode
from workbench.model.cancellation import cancellable
from workbench.model.errors import NeedsPermission, RunError, WorkbenchError
from workbench.model.session import Recording, Session
from workbench.play.open_target import OpenTarget
from workbench.store.sessions import Store


class _Service:
    def __init__(self, context: _RemoteContext, name: str) -> None:
        self._context, self._name = context, name

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._context.ask, self._name, method)


class _Store(_Service):
    def writing(self) -> contextlib.AbstractContextManager[None]:
        """The main process undoes what a lost job wrote, so no transaction is needed."""
        return contextlib.nullcontext()

    def earlier(self, session: Session) -> list[Recording]:
        return self._context.ask("store", "earlier", session) if session.previous else []

    def targets(self) -> list[str]:
        return [self._context.target(each) for each in self._context.ask("store", "targets")]


class _RemoteContext(JobContext):
    def __init__(self, connection: Connection, mirror: str) -> None:
        super().__init__(cast(Store, _Store(self, "store")))
        self._connection, self.mirror = connection, mirror
        self._asking = threading.Lock()

    def service(self, name: str) -> Any:
        return _Service(self, name)

    def share(self, opened: OpenTarget) -> OpenTarget:
        if opened.resolved.launch.servers:  # A server's jobs must take turns, so they all run in one process.
            raise RunLocally
        return super().share(opened)

    def _version_used(self, opened: OpenTarget) -> Version:
        """With the reason if it cannot be loaded, since the main process's own attempt may succeed."""
        return self.version(opened)

    def ask(self, service: str, method: str, *args: Any, **named: Any) -> Any:
        with self._asking:
            self._connection.send_bytes(encode(("ask", (service, method, args, named)), self.mirror))
            kind, value = decode(self._connection.recv_bytes())
        if kind == "raised":
            raise value
        return value

    def serve(self) -> None:
        while True:
            request = self._connection.recv_bytes()
            try:
                reply = encode(("done", self.answer(*decode(request))), self.mirror)
            except RunLocally:
                reply = encode(("run locally", None))
            except (WorkbenchError, NeedsPermission) as error:
                reply = encode(("raised", error), self.mirror)
            except Exception:
                failure = RunError("A job failed inside the workbench.", "Try --jobs 1.", traceback.format_exc())
                reply = encode(("raised", failure), self.mirror)
            self._connection.send_bytes(reply)


def warm_up(context: JobContext, refs: list[TargetRef]) -> None:
    for ref in refs:
        # The first job meets it again, and reports it.
        with contextlib.suppress(WorkbenchError, NeedsPermission, RunLocally):
            context.version(context.opened(ref))


def main(socket: int, mirror: str) -> None:
    """The end of standard input cancels the job, whether the main process closed it or died."""
    os.set_inheritable(socket, False)
    context, stop = _RemoteContext(Connection(socket), mirror), threading.Event()

    def watch() -> None:
        os.read(0, 1)
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    with contextlib.closing(context), cancellable(stop), contextlib.suppress(EOFError, OSError):
        context.serve()
