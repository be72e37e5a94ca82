"""Running many jobs at once, in threads, in processes or on Ray."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from workbench.drivers import shipping
from workbench.jobs.connection import JobConnection, Lost
from workbench.jobs.context import JobContext, JobResult, RunLocally, TargetRef, Version
from workbench.jobs.options import JobOptions
from workbench.jobs.process import JobProcess
from workbench.jobs.threads import core_count
from workbench.model.cancellation import InnerStop, cancellable, current_stop, is_cancelled
from workbench.model.errors import RunError, WorkbenchError
from workbench.play.open_target import OpenTarget
from workbench.play.reads import have_changed, stamps
from workbench.store.sessions import Store

if TYPE_CHECKING:
    from workbench.jobs.cluster import Cluster

J = TypeVar("J")
R = TypeVar("R")

_ATTEMPTS = 3
_QUEUED_PER_THREAD = 64
_END_SECONDS = 10.0
_JOBS_PER_PROCESS = 100
"""Starting a process costs about a second of CPU. This many jobs of one short episode each repay that."""


class JobPool(contextlib.AbstractContextManager["JobPool"]):
    """Runs `work(context, job)` for each job. `work` is a module-level function. Jobs and results are plain data.

    Each call of `map` decides from the number of its jobs how many processes to start. Other jobs run in threads of
    the main process. With Ray, they run on the cluster. Only the main process ever opens the database.
    """

    def __init__(
        self,
        job_options: JobOptions,
        *borrowed: OpenTarget,
        store: Store | None = None,
        files: Callable[[JobContext], Iterable[Path]] = lambda context: (),
        jobs_per_process: int = _JOBS_PER_PROCESS,
    ) -> None:
        """The `borrowed` targets are left open. `files` gives what a Ray node needs besides their files.

        Lower `jobs_per_process` where one job plays many episodes.
        """
        self.context = JobContext(store or next((opened.store for opened in borrowed), None), *borrowed)
        self.job_options = job_options
        self.jobs_per_process = jobs_per_process
        self.run_locally = False
        """Local processes get no more jobs: the environment writes beside its source, or has been saved since."""
        self.connections: dict[int, JobConnection] = {}
        self._warm = [TargetRef.of(opened) for opened in borrowed]
        self.cluster: Cluster | None = None
        if job_options.ray is not None:
            from workbench.jobs import cluster

            cluster.connect(job_options.ray)  # Before anything slow is loaded.
            try:
                shipped = [
                    *files(self.context),
                    *(file for opened in borrowed for file in files_of(self.context, opened)),
                ]
                self.cluster = cluster.Cluster(job_options.ray, shipped)
            except BaseException:
                self.context.close()
                raise

    def __exit__(self, *failure: object) -> None:
        connections, self.connections = list(self.connections.values()), {}
        with contextlib.closing(self.context), ThreadPoolExecutor(len(connections) or 1) as pool:
            pool.map(JobConnection.close, connections)

    def map(
        self,
        work: Callable[[JobContext, J], R],
        jobs: Sequence[J],
        key: Callable[[J], object] | None = None,
        in_order: bool = True,
    ) -> Generator[R, None, None]:
        """One result for each job. Cancellation reaches every job, and those that remain still run, cancelled.

        Jobs with a `key` can be resumed. It must name all that the result depends on besides the targets' versions.
        """
        return _Round(self, work, jobs, key).results(in_order)

    def connect(self, number: int) -> JobConnection:
        if number not in self.connections:
            try:
                process = (
                    self.cluster.start() if self.cluster else JobProcess(str(shipping.PACKAGE.parent), os.getcwd())
                )
            except OSError as error:
                raise Lost(str(error)) from None
            self.connections[number] = JobConnection(self.context, process, self._warm)
        return self.connections[number]

    def drop(self, number: int) -> None:
        if connection := self.connections.pop(number, None):
            connection.close()

    def mismatch(self, answer: JobResult) -> tuple[TargetRef, Version] | None:
        """A target that the job used, if its version there is not the main process's."""
        for ref, version in answer.versions.items():
            try:
                if self.context.version(self.context.opened(ref)) != version:
                    return ref, version
            except WorkbenchError:
                return ref, version
        return None


def files_of(context: JobContext, opened: OpenTarget) -> list[Path]:
    context.version(opened)  # Loading shows which files it reads.
    return shipping.node_files(opened.workspace, opened.resolved, opened.loaded)


class _Round(Generic[J, R]):
    """One call of `map`, with a thread for each job that may run at once."""

    def __init__(
        self, pool: JobPool, work: Callable[[JobContext, J], R], jobs: Sequence[J], key: Callable[[J], object] | None
    ) -> None:
        self._pool, self._work, self._jobs, self._key = pool, work, jobs, key
        self._journal = pool.job_options.journal if key else None
        self._width = min(len(jobs), pool.job_options.jobs or (pool.cluster.cores if pool.cluster else core_count()))
        self._waiting: SimpleQueue[tuple[int, int] | None] = SimpleQueue()
        """A job's place, and how often it has been lost."""
        self._finished: SimpleQueue[tuple[int | None, Any, BaseException | None]] = SimpleQueue()
        """A job's place, or None for a failure of the whole run; its result; and what it raised."""
        self._stop, self._over = InnerStop(current_stop()), False
        self._processes = min(core_count() - 1, len(jobs) // pool.jobs_per_process)

    def results(self, in_order: bool) -> Generator[R, None, None]:
        threads = [
            threading.Thread(target=copy_context().run, args=(self._drive, number), name="job", daemon=True)
            for number in range(self._width)
        ]
        unqueued = ((place, 0) for place in range(len(self._jobs)))
        for entry in itertools.islice(unqueued, self._width * _QUEUED_PER_THREAD):
            self._waiting.put(entry)
        for thread in threads:
            thread.start()
        held: dict[int, tuple[Any, BaseException | None]] = {}
        try:
            for turn in range(len(self._jobs)):
                while turn not in held:
                    place, result, failure = self._finished.get()
                    held[place if in_order and place is not None else turn] = result, failure
                result, failure = held.pop(turn)
                if failure:
                    raise failure
                if following := next(unqueued, None):
                    self._waiting.put(following)
                yield result
        finally:
            self._over = True
            self._stop.set()
            for _ in threads:
                self._waiting.put(None)
            deadline = time.monotonic() + _END_SECONDS
            for thread in threads:
                thread.join(max(0, deadline - time.monotonic()))

    def _drive(self, number: int) -> None:
        pool, failed_starts = self._pool, 0
        required = pool.cluster is not None or pool.job_options.always_processes
        # Thread 0 runs its jobs here, since the main process has loaded the environment already.
        has_process = required or 0 < number <= self._processes or number in pool.connections
        with cancellable(self._stop):
            while not self._over:
                connection = None
                if has_process and not is_cancelled() and (pool.cluster or not pool.run_locally):
                    try:
                        # It takes no job until it is ready, so a process that waits for a core delays none.
                        if not (connection := pool.connect(number)).is_ready():
                            continue
                        failed_starts = 0
                    except Lost as lost:
                        pool.drop(number)
                        has_process = (failed_starts := failed_starts + 1) < _ATTEMPTS
                        if required and not has_process:
                            self._finished.put((None, None, lost))
                            return
                        continue
                if (entry := self._waiting.get()) is None or self._over:
                    return
                self._take(number, connection, *entry)

    def _take(self, number: int, connection: JobConnection | None, place: int, losses: int) -> None:
        if connection and losses and not connection.is_alive():
            # A lost node takes its idle processes with it. Finding them gone must not use up the job's attempts.
            self._waiting.put((place, losses))
            self._pool.drop(number)
            return
        try:
            self._finished.put((place, self._result(None if is_cancelled() else connection, self._jobs[place]), None))
        except Lost as lost:
            if losses + 1 == _ATTEMPTS:
                self._finished.put((place, None, lost))
            else:
                self._waiting.put((place, losses + 1))
            self._pool.drop(number)
        except BaseException as failure:
            self._finished.put((place, None, failure))
        if connection and (connection.cancelled or connection.out_of_step):
            self._pool.drop(number)

    def _result(self, connection: JobConnection | None, job: J) -> Any:
        pool, journal = self._pool, self._journal
        key = (self._work.__qualname__, self._key(job)) if journal and self._key else None
        if journal and (known := journal.find(key)) and self._still_holds(known):
            journal.reused += 1
            return known.result
        answer = None
        if connection:
            with contextlib.suppress(RunLocally):
                answer = connection.answer(self._work, job, self._accept)
        answer = answer or pool.context.answer(self._work, job)
        if journal and is_cancelled():
            journal.unfinished = True
        elif journal and answer.versions and all(each.text for each in answer.versions.values()):
            journal.add(
                key, replace(answer, surroundings=pool.context.surroundings(answer), stamps=stamps(answer.read))
            )
        return answer.result

    def _still_holds(self, known: JobResult) -> bool:
        if self._pool.mismatch(known) or have_changed(known.stamps):
            return False
        return known.surroundings == self._pool.context.surroundings(known)

    def _accept(self, answer: JobResult) -> None:
        """Refuses a result from other code than ours, as on a node, or in a process that started after a save."""
        if not (found := self._pool.mismatch(answer)) or is_cancelled():
            return
        if not self._pool.cluster:
            self._pool.run_locally = True
            raise RunLocally
        ref, version = found
        raise RunError(
            f"{ref.target} is not the same on a node as here: {version.trouble or 'its fingerprint differs.'}",
            "Give each node the same version of its framework, and keep its files inside its folder.",
        )
