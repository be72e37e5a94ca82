"""Dealing out jobs, and deciding where each one runs."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from workbench.drivers import shipping
from workbench.drivers.cancellation import InnerStop, cancellable, current_stop, is_cancelled
from workbench.model.errors import RunError, WorkbenchError
from workbench.play.bench import Bench
from workbench.play.crew.lane import Lane, Lost
from workbench.play.crew.process import HandProcess
from workbench.play.crew.site import Answer, Opening, Site, StayHome, Version
from workbench.play.crew.spread import Spread
from workbench.play.fanout import core_count
from workbench.store.sessions import Store

if TYPE_CHECKING:
    from workbench.play.crew.cluster import Cluster

J = TypeVar("J")
R = TypeVar("R")

_ATTEMPTS = 3
_QUEUED_PER_LANE = 64
_END_SECONDS = 10.0
_SAMPLE_SECONDS = 0.5
_WORTHWHILE_SECONDS = 2.0
"""Of this process's own CPU time still to come, for each process that would start. Starting one costs about half."""
_BUSY_SHARE = 0.25
"""Of a core. Below it the threads mostly wait, for a model or a slow environment, and processes would too."""


class Crew:
    """Runs `work(site, job)` for each job. The work must be a module-level function, and jobs and results plain data.

    Jobs begin in threads of this process, the origin. If they keep it busy and enough remain, the threads hand theirs
    to processes; with Ray they do so from the start. Only the origin ever opens the database.
    """

    def __init__(
        self,
        spread: Spread,
        *borrowed: Bench,
        store: Store | None = None,
        files: Callable[[Site], Iterable[Path]] = lambda site: (),
    ) -> None:
        """The borrowed benches are left open. `files` gives what a node needs beside theirs."""
        self.site = Site(store or next((bench.store for bench in borrowed), None), *borrowed)
        self.spread = spread
        self.stays_home = False
        """Local processes get no more jobs: the environment writes beside its source, or has been saved since."""
        self.lanes: dict[int, Lane] = {}
        self._warm = [Opening.of(bench) for bench in borrowed]
        self.cluster: Cluster | None = None
        if spread.ray is not None:
            from workbench.play.crew import cluster

            cluster.connect(spread.ray)  # Before anything slow is loaded.
            try:
                shipped = [*files(self.site), *(file for bench in borrowed for file in files_of(self.site, bench))]
                self.cluster = cluster.Cluster(spread.ray, shipped)
            except BaseException:
                self.site.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        lanes, self.lanes = list(self.lanes.values()), {}
        with contextlib.closing(self.site), ThreadPoolExecutor(len(lanes) or 1) as pool:
            pool.map(Lane.close, lanes)

    def map(
        self,
        work: Callable[[Site, J], R],
        jobs: Sequence[J],
        key: Callable[[J], object] | None = None,
        in_order: bool = True,
    ) -> Iterator[R]:
        """One result for each job. Cancellation reaches every job, and those that remain still run, cancelled.

        Jobs with a `key` can be resumed. It must name all that the result depends on beside the benches' versions.
        """
        return _Round(self, work, jobs, key).results(in_order)

    def lane(self, number: int) -> Lane:
        if number not in self.lanes:
            try:
                hand = self.cluster.start() if self.cluster else HandProcess(str(shipping.PACKAGE.parent), os.getcwd())
            except OSError as error:
                raise Lost(str(error)) from None
            self.lanes[number] = Lane(self.site, hand, self._warm)
        return self.lanes[number]

    def drop(self, number: int) -> None:
        if lane := self.lanes.pop(number, None):
            lane.close()

    def mismatch(self, answer: Answer) -> tuple[Opening, Version] | None:
        """A bench of the answer's that is not what the origin runs."""
        for opening, version in answer.versions.items():
            try:
                if self.site.version(self.site.bench(opening)) != version:
                    return opening, version
            except WorkbenchError:
                return opening, version
        return None


def files_of(site: Site, bench: Bench) -> list[Path]:
    site.version(bench)  # Loading shows which files it reads.
    return shipping.node_files(bench.workspace, bench.resolved, bench.loaded)


class _Round(Generic[J, R]):
    """One call of `map`, with a thread for each job that may run at once."""

    def __init__(
        self, crew: Crew, work: Callable[[Site, J], R], jobs: Sequence[J], key: Callable[[J], object] | None
    ) -> None:
        self._crew, self._work, self._jobs, self._key = crew, work, jobs, key
        self._journal = crew.spread.journal if key else None
        self._width = min(len(jobs), crew.spread.jobs or (crew.cluster.cores if crew.cluster else core_count()))
        self._waiting: SimpleQueue[tuple[int, int] | None] = SimpleQueue()
        """A job's place, and how often it has been lost."""
        self._finished: SimpleQueue[tuple[int | None, Any, BaseException | None]] = SimpleQueue()
        """A job's place, or None for a failure of the whole run; its result; and what it raised."""
        self._stop, self._over = InnerStop(current_stop()), False
        self._left, self._timed = len(jobs), 0
        self._clocks: tuple[float, float] | None = None
        self._processes = 0

    def results(self, in_order: bool) -> Iterator[R]:
        threads = [
            threading.Thread(target=copy_context().run, args=(self._drive, number), name="job", daemon=True)
            for number in range(self._width)
        ]
        unqueued = ((place, 0) for place in range(len(self._jobs)))
        for entry in itertools.islice(unqueued, self._width * _QUEUED_PER_LANE):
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
        crew, false_starts = self._crew, 0
        must_leave = crew.cluster is not None or crew.spread.always_processes
        with cancellable(self._stop):
            while not self._over:
                lane = None
                if self._may_leave(number, must_leave) and false_starts < _ATTEMPTS:
                    try:
                        # Until it is ready it takes no job, so one that waits for a core holds none up.
                        if (starting := crew.lane(number)).is_ready(wait=must_leave):
                            lane, false_starts = starting, 0
                        elif must_leave:
                            continue
                    except Lost as lost:
                        crew.drop(number)
                        if (false_starts := false_starts + 1) < _ATTEMPTS:
                            continue
                        if must_leave:
                            self._finished.put((None, None, lost))
                            return
                if (entry := self._waiting.get()) is None or self._over:
                    return
                self._take(number, lane, *entry)

    def _may_leave(self, number: int, must_leave: bool) -> bool:
        crew = self._crew
        if is_cancelled() or (crew.stays_home and not crew.cluster):
            return False
        # The first thread stays, since the origin's worker is warm already.
        return must_leave or number in crew.lanes or 0 < number <= self._processes

    def _take(self, number: int, lane: Lane | None, place: int, losses: int) -> None:
        if lane and losses and not lane.is_alive():
            # A lost node takes its idle hands with it, and finding those must not use up the job's attempts.
            self._waiting.put((place, losses))
            self._crew.drop(number)
            return
        try:
            self._finished.put((place, self._result(None if is_cancelled() else lane, self._jobs[place]), None))
        except Lost as lost:
            if losses + 1 == _ATTEMPTS:
                self._finished.put((place, None, lost))
            else:
                self._waiting.put((place, losses + 1))
            self._crew.drop(number)
        except BaseException as failure:
            self._finished.put((place, None, failure))
        if lane and (lane.cancelled or lane.confused):
            self._crew.drop(number)

    def _result(self, lane: Lane | None, job: J) -> Any:
        crew, journal = self._crew, self._journal
        key = (self._work.__qualname__, self._key(job)) if journal and self._key else None
        if journal and (known := journal.find(key)) and self._still_holds(known):
            journal.reused += 1
            self._left -= 1
            return known.result
        answer = None
        if lane:
            with contextlib.suppress(StayHome):
                answer = lane.answer(self._work, job, self._accept)
        answer = answer or crew.site.answer(self._work, job)
        if journal and is_cancelled():
            journal.unfinished = True
        elif journal and answer.versions and all(each.text for each in answer.versions.values()):
            journal.add(key, replace(answer, surroundings=crew.site.surroundings(answer)))
        self._weigh()
        return answer.result

    def _still_holds(self, known: Answer) -> bool:
        return not self._crew.mismatch(known) and known.surroundings == self._crew.site.surroundings(known)

    def _accept(self, answer: Answer) -> None:
        """A process that loaded after a file was saved runs other code than the origin does, and so may a node."""
        if not (found := self._crew.mismatch(answer)) or is_cancelled():
            return
        if not self._crew.cluster:
            self._crew.stays_home = True
            raise StayHome
        opening, version = found
        raise RunError(
            f"{opening.target} is not the same on a node as here: {version.trouble or 'its fingerprint differs.'}",
            "Give each node the same version of its framework, and keep its files inside its folder.",
        )

    def _weigh(self) -> None:
        """Decide how many processes the rest is worth. Timed from the first result, which pays for loading."""
        self._left -= 1
        now = time.monotonic(), time.process_time()
        if self._clocks is None:
            self._clocks = now
            return
        self._timed += 1
        elapsed, used = now[0] - self._clocks[0], now[1] - self._clocks[1]
        if not self._processes and elapsed >= _SAMPLE_SECONDS and used / elapsed >= _BUSY_SHARE:
            worth = used / self._timed * self._left / _WORTHWHILE_SECONDS
            self._processes = min(core_count() - 1, math.floor(worth))
