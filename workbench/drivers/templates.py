"""Which of a worker's templates are free, and when to make another. worker/template.py says what one is."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from workbench.drivers.frame_reader import Inbox
from workbench.drivers.redactor import Redactor
from workbench.drivers.worker_process import WorkerProcess
from workbench.model.target import ForkPoint, InstanceSetup

_MOST_KINDS = 3
_MOST_FREE = 16


@dataclass(frozen=True)
class Template:
    number: int
    inbox: Inbox
    redactor: Redactor
    """As it was after loading."""
    log: str
    """What loading printed."""
    read: frozenset[str]
    written: frozenset[str]
    """The user's files that loading touched."""


@dataclass(eq=False)
class Templates:
    """Those of one worker that have loaded the same code in the same way."""

    process: WorkerProcess
    kind: tuple[object, ...]
    digests: set[str]
    """Of the states that loading has given, in any kind of instance."""
    fork_point: ForkPoint | None = None
    _free: list[Template] = field(default_factory=list)
    _loads: int = 0
    """Since a template last saved one."""
    _new_states: int = 0
    _is_dropped: bool = False
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def take(self) -> Template | None:
        with self._lock:
            return self._free.pop() if self._free else None

    def note_use(self) -> None:
        self._loads = self._new_states = 0

    def next_fork_point(self) -> ForkPoint | None:
        """For an instance that has to load. Watching a load takes time, so it is done less often while in vain."""
        self._loads += 1
        return self.fork_point if self._loads.bit_count() == 1 else None

    def has_seen(self, digest: str) -> bool:
        """Whether another load gave the same state. Native code can read a clock without the worker seeing it."""
        if digest in self.digests:
            return True
        self.digests.add(digest)
        self._new_states += 1
        if self._new_states == 1:  # The code or the data may be new, so the next load is compared with this one.
            self._loads = 0
        else:
            self.fork_earlier()
        return False

    def fork_earlier(self) -> None:
        if self.fork_point == "opened":
            self.fork_point, self._loads, self._new_states = "imported", 0, 0

    def give_back(self, template: Template) -> None:
        with self._lock:
            if not self._is_dropped and len(self._free) < _MOST_FREE:
                self._free.append(template)
                return
        self.process.signal(template.number, "SIGKILL")

    def drop(self) -> None:
        self._is_dropped = True
        while template := self.take():
            self.process.signal(template.number, "SIGKILL")


class RecentTemplates:
    def __init__(self) -> None:
        self._kinds: list[Templates] = []
        self._digests: set[str] = set()
        self._lock = threading.Lock()

    def fitting(self, process: WorkerProcess, setup: InstanceSetup) -> Templates:
        if not setup.may_fork:
            return Templates(process, (), self._digests)
        kind = (process, setup.sources, setup.model_calls, setup.confinement)
        with self._lock:
            found = next((each for each in self._kinds if each.kind == kind), None)
            found = found or Templates(process, kind, self._digests, "opened")
            self._keep([found, *(each for each in self._kinds if each is not found and each.process is process)])
        return found

    def drop(self) -> None:
        with self._lock:
            self._keep([])

    def _keep(self, kinds: list[Templates]) -> None:
        before, self._kinds = self._kinds, kinds[:_MOST_KINDS]
        for each in before:
            if each not in self._kinds:
                each.drop()
