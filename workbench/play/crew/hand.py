"""A process that runs one job at a time for the origin, and asks it for all that touches the database."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, cast

from workbench.drivers.cancellation import cancellable
from workbench.model.errors import RunError, WorkbenchError
from workbench.model.session import Recording, Session
from workbench.play.bench import Bench
from workbench.play.crew.site import Opening, Site, StayHome, Version
from workbench.play.crew.wire import decode, encode
from workbench.store.sessions import Store


class _Service:
    def __init__(self, site: _Away, name: str) -> None:
        self._site, self._name = site, name

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return functools.partial(self._site.ask, self._name, method)


class _Store(_Service):
    def writing(self) -> contextlib.AbstractContextManager[None]:
        """The origin undoes what a lost job wrote, so no transaction is needed."""
        return contextlib.nullcontext()

    def earlier(self, session: Session) -> list[Recording]:
        return self._site.ask("store", "earlier", session) if session.previous else []

    def targets(self) -> list[str]:
        return [self._site.target(each) for each in self._site.ask("store", "targets")]


class _Away(Site):
    def __init__(self, connection: Connection, mirror: str) -> None:
        super().__init__(cast(Store, _Store(self, "store")))
        self._connection, self.mirror = connection, mirror
        self._asking = threading.Lock()

    def service(self, name: str) -> Any:
        return _Service(self, name)

    def share(self, bench: Bench) -> Bench:
        if bench.resolved.launch.servers:  # Its jobs take turns, which only one process can see to.
            raise StayHome
        return super().share(bench)

    def _version_used(self, bench: Bench) -> Version:
        """With the reason if it cannot be loaded, since the origin's own attempt may succeed."""
        return self.version(bench)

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
            except StayHome:
                reply = encode(("home", None))
            except WorkbenchError as error:
                reply = encode(("raised", error), self.mirror)
            except Exception:
                failure = RunError("A job failed inside the workbench.", "Try --jobs 1.", traceback.format_exc())
                reply = encode(("raised", failure), self.mirror)
            self._connection.send_bytes(reply)


def warm_up(site: Site, openings: list[Opening]) -> None:
    for opening in openings:
        with contextlib.suppress(WorkbenchError, StayHome):  # The first job meets it again, and reports it.
            site.version(site.bench(opening))


def main(socket: int, mirror: str) -> None:
    """The end of standard input cancels the job, whether the origin closed it or died."""
    os.set_inheritable(socket, False)
    site, stop = _Away(Connection(socket), mirror), threading.Event()

    def watch() -> None:
        os.read(0, 1)
        stop.set()

    threading.Thread(target=watch, daemon=True).start()
    with contextlib.closing(site), cancellable(stop), contextlib.suppress(EOFError, OSError):
        site.serve()
