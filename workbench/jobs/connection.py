"""The main process's link to one job process. It sends jobs, serves requests and undoes what a lost job wrote."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from workbench.jobs.context import JobContext, JobResult, RunLocally, TargetRef, Work
from workbench.jobs.job_process import warm_up
from workbench.jobs.wire import decode, encode
from workbench.model.cancellation import is_cancelled
from workbench.model.errors import RunError, WorkbenchError

if TYPE_CHECKING:
    from workbench.jobs.cluster import RayJobProcess
    from workbench.jobs.process import JobProcess


class Lost(RunError):
    """A job process, or its machine, is gone."""

    def __init__(self, last_output: str) -> None:
        hint = "Look for what ends it, such as a lack of memory. On Ray, each node needs env-workbench's dependencies."
        super().__init__("A process that runs jobs was lost again and again.", hint, last_output)


class JobConnection:
    """Used by one thread at a time."""

    def __init__(self, context: JobContext, process: JobProcess | RayJobProcess, warm: list[TargetRef]) -> None:
        self._context, self._process = context, process
        self._warm_up: bytes | None = encode((warm_up, warm))
        self._ready = False
        self._added: list[str] = []
        self.cancelled = False
        self.out_of_step = False
        """Whether the process was left waiting for an answer, which it would take the next job for."""

    def is_ready(self) -> bool:
        """Whether it has loaded the environments, after a short wait. Raises Lost."""
        if not self._ready:
            request, self._warm_up = self._warm_up, None
            self._ready = self._exchange(request) is not None
        return self._ready

    def is_alive(self) -> bool:
        try:
            self._converse(encode((warm_up, [])))
        except Lost:
            return False
        return True

    def _exchange(self, message: bytes | None) -> bytes | None:
        reply = self._process.exchange(message)
        if isinstance(reply, str):
            raise Lost(reply)
        return reply

    def answer(self, work: Work, job: Any, accept: Callable[[JobResult], None]) -> JobResult:
        """Raises Lost or RunLocally, as `accept` may, and then the job has left nothing in the database."""
        self._added = []
        try:
            answer = self._converse(encode((work, job)))
            accept(answer)
        except BaseException as failure:
            for session in self._added:
                if isinstance(failure, Lost | RunLocally) and self._context.store.has(session):
                    self._context.store.delete(session)
                else:
                    self._context.store.interrupt(session)
            raise
        return answer

    def _converse(self, message: bytes | None) -> JobResult:
        while True:
            if is_cancelled() and not self.cancelled:
                self.cancelled = True
                self._process.cancel()
            reply, message = self._exchange(message), None
            if reply is None:
                continue
            kind, value = decode(reply)
            if kind == "done":
                answer: JobResult = value
                return answer
            if kind == "run locally":
                raise RunLocally
            if kind == "raised":
                raise value
            message = encode(self._served(*value))

    def _served(self, name: str, method: str, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[str, Any]:
        try:
            value = getattr(self._context.store if name == "store" else self._context.service(name), method)(
                *args, **named
            )
        except WorkbenchError as error:
            return "raised", error
        except BaseException:
            self.out_of_step = True
            raise
        if (name, method) == ("store", "add"):
            self._added.append(args[0].session.id)
        return "returned", value

    def close(self) -> None:
        self._process.close(idle=not self._ready)
