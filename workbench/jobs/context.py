"""What a job finds in the process where it runs."""

from __future__ import annotations

import contextlib
import json
import re
import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from workbench.frameworks.registry import schemes
from workbench.jobs.surroundings import surroundings
from workbench.model.cancellation import Cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.target import Confinement, Options
from workbench.play.open_target import OpenTarget
from workbench.play.reads import Stamps, files_read, noting_reads
from workbench.play.target_cache import TargetCache
from workbench.store.sessions import Store
from workbench.targets import permissions
from workbench.targets.workspace import Workspace

T = TypeVar("T")
Work = Callable[["JobContext", Any], Any]

_used: ContextVar[list[OpenTarget]] = ContextVar("targets of this job")


class RunLocally(Exception):
    """The job can only run in the process that started the run."""


@dataclass(frozen=True)
class TargetRef:
    """All that another process needs to open the same target."""

    root: Path
    target: str
    options: str
    own_args: tuple[str, ...] = field(default=(), compare=False)
    loads_by_hand: bool = field(default=False, compare=False, repr=False)
    confinement: Confinement | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, opened: OpenTarget) -> TargetRef:
        options = json.dumps(opened.resolved.options.to_json())
        root, target = opened.workspace.root, opened.resolved.target
        return cls(root, target, options, opened.own_args, opened.loads_by_hand, opened.confinement())


@dataclass(frozen=True)
class Version:
    """The code, data and settings that a target runs. Empty where it could not be loaded."""

    text: str = ""
    trouble: str = field(default="", compare=False)


@dataclass(frozen=True)
class JobResult:
    result: Any
    versions: dict[TargetRef, Version]
    """Of the targets that the job used."""
    read: tuple[str, ...] = ()
    """The data files that its episodes read."""
    surroundings: tuple[str, ...] = ()
    """In a journal: a digest of the files beside each target."""
    stamps: Stamps = ()
    """In a journal: the stamps of the files that it read."""


class JobContext:
    """The main process's context, which several threads share. A job process has a subclass."""

    mirror = ""
    """The folder that stands for the main process's root folder, where files were shipped."""

    def __init__(self, store: Store | None, *borrowed: OpenTarget) -> None:
        self._store = store
        self._target_cache = TargetCache(*borrowed)
        self._opened = {TargetRef.of(opened): opened for opened in borrowed}
        self._kept: dict[Hashable, Any] = {}
        self._kept_lock = threading.RLock()
        self._refs: dict[OpenTarget, tuple[object, TargetRef]] = {}
        self._troubles: dict[OpenTarget, str] = {}
        self.services: dict[str, Any] = {}
        self.at_close = contextlib.ExitStack()
        self.at_close.callback(self._target_cache.close)

    def close(self) -> None:
        self.at_close.close()

    @property
    def store(self) -> Store:
        assert self._store is not None
        return self._store

    def service(self, name: str) -> Any:
        """An object in the main process, whose methods run there."""
        return self.services[name]

    def path(self, path: Path | str) -> Path:
        """Where one of the main process's files is found here."""
        return Path(self.mirror + str(path) if Path(path).is_absolute() else path)

    def target(self, target: str) -> str:
        return re.sub(rf"^(({'|'.join(schemes('function'))}):)?(?=/)", lambda scheme: scheme[0] + self.mirror, target)

    def keep(self, key: Hashable, make: Callable[[], T]) -> T:
        """Something that the jobs of this process share, made by the first that needs it."""
        with self._kept_lock:
            if key not in self._kept:
                self._kept[key] = make()
            kept: T = self._kept[key]
            return kept

    def name(self, opened: OpenTarget) -> TargetRef:
        """For a job, which then gets this target wherever it runs in this process."""
        opened = self._target_cache.share(opened)
        self._opened.setdefault(ref := TargetRef.of(opened), opened)
        return ref

    def opened(self, ref: TargetRef) -> OpenTarget:
        if ref not in self._opened:
            workspace, options = Workspace(self.path(ref.root)), Options.from_json(json.loads(ref.options))
            target = self.target(ref.target)
            opened = OpenTarget(
                workspace,
                target,
                options,
                base=workspace.root,
                exact_args=True,
                store=self._store,
                own_args=ref.own_args,
            )
            opened.loads_by_hand = ref.loads_by_hand
            if self.mirror and (allowed := ref.confinement):  # A node has none of the user's settings.
                writable = (*allowed.writable, *(str(self.path(each)) for each in allowed.writable))
                permissions.adopt(opened.resolved.launch, replace(allowed, writable=writable))
            self._opened[ref] = self._target_cache.share(opened)
        return self.share(self._opened[ref])

    def share(self, opened: OpenTarget) -> OpenTarget:
        """As `TargetCache.share`. A job gets every target through this object, so that its code is known."""
        opened = self._target_cache.share(opened)
        if opened not in (used := _used.get([])):
            used.append(opened)
        return opened

    def answer(self, work: Work, job: Any) -> JobResult:
        used: list[OpenTarget] = []
        token = _used.set(used)
        try:
            with noting_reads():
                result, read = work(self, job), files_read()
        finally:
            _used.reset(token)
        code = {path for opened in used if opened.loaded for path in opened.loaded.sources}
        versions = {self._ref(opened): self._version_used(opened) for opened in used}
        return JobResult(result, versions, tuple(path for path in read if path not in code))

    def _ref(self, opened: OpenTarget) -> TargetRef:
        """Making one reads the user's settings, which takes as long as a short episode."""
        resolved, ref = self._refs.get(opened, (None, None))
        if ref is None or resolved is not opened.resolved:
            self._refs[opened] = opened.resolved, (ref := TargetRef.of(opened))
        return ref

    def surroundings(self, answer: JobResult) -> tuple[str, ...]:
        """Looked at once in a run."""
        launches = {ref: self.opened(ref).resolved.launch for ref in answer.versions}
        return tuple(self.keep((surroundings, key), partial(surroundings, each)) for key, each in launches.items())

    def _version_used(self, opened: OpenTarget) -> Version:
        return self.version(opened) if opened.loaded else Version()

    def version(self, opened: OpenTarget) -> Version:
        if opened.loaded or opened not in self._troubles:
            try:
                return Version(f"{opened.description.fingerprint} {opened.resolved.config}")
            except Cancelled:
                return Version()
            except WorkbenchError as error:
                self._troubles[opened] = str(error)
        return Version(trouble=self._troubles[opened])
