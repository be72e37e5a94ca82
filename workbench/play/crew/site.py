"""What a job finds in the process where it runs."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from workbench.drivers.cancellation import Cancelled
from workbench.drivers.workspace import Workspace
from workbench.model.errors import WorkbenchError
from workbench.model.target import Options
from workbench.play.bench import Bench
from workbench.play.benches import Benches
from workbench.play.crew.surroundings import surroundings
from workbench.store.sessions import Store

T = TypeVar("T")
Work = Callable[["Site", Any], Any]

_used: ContextVar[list[Bench]] = ContextVar("benches of this job")


class StayHome(Exception):
    """The job can only run in the process that started the run."""


@dataclass(frozen=True)
class Opening:
    """All that another process needs to open the same bench."""

    root: Path
    target: str
    options: str

    @classmethod
    def of(cls, bench: Bench) -> Opening:
        return cls(bench.workspace.root, bench.resolved.target, json.dumps(bench.resolved.options.to_json()))


@dataclass(frozen=True)
class Version:
    """The code, data and settings that a bench runs. Empty where it could not be loaded."""

    text: str = ""
    trouble: str = field(default="", compare=False)


@dataclass(frozen=True)
class Answer:
    result: Any
    versions: dict[Opening, Version]
    """Of the benches that the job used."""
    surroundings: tuple[str, ...] = ()
    """Theirs, in a journal."""


class Site:
    """This one is the origin's. Its jobs run in several threads."""

    mirror = ""
    """The folder that stands for the origin's root, where files were shipped."""

    def __init__(self, store: Store | None, *borrowed: Bench) -> None:
        self._store = store
        self._benches = Benches(*borrowed)
        self._opened = {Opening.of(bench): bench for bench in borrowed}
        self._kept: dict[Hashable, Any] = {}
        self._keeping = threading.RLock()
        self._troubles: dict[Bench, str] = {}
        self.services: dict[str, Any] = {}

    def close(self) -> None:
        self._benches.close()

    @property
    def store(self) -> Store:
        assert self._store is not None
        return self._store

    def service(self, name: str) -> Any:
        """An object of the origin's, whose methods run there."""
        return self.services[name]

    def path(self, path: Path | str) -> Path:
        """Where a file of the origin's is found here."""
        return Path(self.mirror + str(path) if Path(path).is_absolute() else path)

    def target(self, target: str) -> str:
        return re.sub(r"^(art:)?(?=/)", lambda scheme: scheme[0] + self.mirror, target)

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something that the jobs of this process share, made by the first that needs it."""
        with self._keeping:
            if key not in self._kept:
                self._kept[key] = make()
            kept: T = self._kept[key]
            return kept

    def name(self, bench: Bench) -> Opening:
        """For a job, which then gets this bench wherever it runs in this process."""
        bench = self._benches.share(bench)
        self._opened.setdefault(opening := Opening.of(bench), bench)
        return opening

    def bench(self, opening: Opening) -> Bench:
        if opening not in self._opened:
            workspace, options = Workspace(self.path(opening.root)), Options.from_json(json.loads(opening.options))
            target = self.target(opening.target)
            bench = Bench(workspace, target, options, base=workspace.root, exact_args=True, store=self._store)
            self._opened[opening] = self._benches.share(bench)
        return self.share(self._opened[opening])

    def share(self, bench: Bench) -> Bench:
        """As `Benches.share`. A job must get each of its benches from here or `bench`, so that its code is known."""
        bench = self._benches.share(bench)
        if bench not in (used := _used.get([])):
            used.append(bench)
        return bench

    def answer(self, work: Work, job: Any) -> Answer:
        used: list[Bench] = []
        token = _used.set(used)
        try:
            result = work(self, job)
        finally:
            _used.reset(token)
        return Answer(result, {Opening.of(bench): self._version_used(bench) for bench in used})

    def surroundings(self, answer: Answer) -> tuple[str, ...]:
        """Looked at once in a run."""
        launches = {opening: self.bench(opening).resolved.launch for opening in answer.versions}
        return tuple(self.keep((surroundings, key), partial(surroundings, each)) for key, each in launches.items())

    def _version_used(self, bench: Bench) -> Version:
        return self.version(bench) if bench.loaded else Version()

    def version(self, bench: Bench) -> Version:
        if bench.loaded or bench not in self._troubles:
            try:
                return Version(f"{bench.description.fingerprint} {bench.resolved.config}")
            except Cancelled:
                return Version()
            except WorkbenchError as error:
                self._troubles[bench] = str(error)
        return Version(trouble=self._troubles[bench])
