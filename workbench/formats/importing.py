"""Adding files and folders to the library, whatever their format."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.formats.rollouts.reading import Problem, RolloutFile
from workbench.formats.rollouts.rows import opening_text
from workbench.formats.rollouts.verifiers import RUN_FILE
from workbench.formats.session_file import KIND, import_sessions
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.text import counted
from workbench.store.connection import StoreError
from workbench.store.sessions import Store

_ROWS_PER_COMMIT = 100
_SOUGHT = re.compile(r"\.(parquet|(jsonl?|ndjson)(\.(gz|bz2|xz|zstd?|zip))?)$", re.IGNORECASE)
_NAMED_FOR_ROLLOUTS = re.compile(r"(results|traces|rollouts|trajectories)\.(jsonl|ndjson|parquet)", re.IGNORECASE)
_OURS = re.compile(rf'\s*\{{[^\[{{]*("kind"\s*:\s*"{KIND}"|"sessions"\s*:\s*\[)')
_FORMATS = (
    "It takes exported sessions, verifiers results and traces, ART trajectories, AgentEnv trajectories and chat JSONL."
)


@dataclass
class Import:
    added: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    """Already in the library, and left as they were."""
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """A folder's files that hold something else."""

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys([*self.present, *self.added]))

    @property
    def summary(self) -> str:
        present = f" {len(self.present):,} already here." if self.present else ""
        failed = f" {len(self.problems):,} could not be read." if self.problems else ""
        return f"Imported {counted(len(self.added), 'session')}.{present}{failed}"


def import_paths(store: Store, paths: Sequence[Path], progress: Callable[[Import], None] = lambda _: None) -> Import:
    """What cannot be read is listed, and the rest is added. It is an error only if nothing at all can be."""
    done = Import()
    for path in paths:
        sought = path.is_dir()
        before = len(done.added), len(done.present), len(done.problems)
        for file in _files_in(path, done.problems) if sought else [path]:
            try:
                _import_file(store, file, done, sought, progress)
            except StoreError:
                raise
            except InputError as error:
                if len(paths) == 1 and not sought and not done.sessions:
                    raise
                done.problems.append(Problem(str(file), None, f"{error.message} {error.hint}".strip()))
        if before == (len(done.added), len(done.present), len(done.problems)):
            done.problems.append(Problem(str(path), None, f"{path} holds no sessions or rollouts. {_FORMATS}"))
    if not done.sessions and len(done.problems) == 1:
        raise InputError(str(done.problems[0]))
    return done


def _files_in(folder: Path, problems: list[Problem]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        problems.append(Problem(str(error.filename), None, f"Cannot read {error.filename}: {error.strerror}."))

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if _SOUGHT.search(name) and not name.startswith("."))


def _import_file(store: Store, path: Path, done: Import, sought: bool, progress: Callable[[Import], None]) -> None:
    if _OURS.match(opening_text(path)):
        ours = import_sessions(store, path)
        done.added += ours.added
        done.present += ours.present
        return
    file, first_problem = RolloutFile(path), len(done.problems)
    results = iter(file)
    while True:
        batch = []
        try:
            for result in itertools.islice(results, _ROWS_PER_COMMIT):
                batch.append(result)
        finally:  # The rows before the place where a file breaks off are good.
            # Writing creates the database, which a file with no good row must not leave behind.
            with store.writing() if any(isinstance(each, Recording) for each in batch) else contextlib.nullcontext():
                for each in batch:
                    if isinstance(each, Problem):
                        done.problems.append(each)
                    else:
                        _add(store, each, done)
        if len(batch) < _ROWS_PER_COMMIT:
            break
        progress(done)
        raise_if_cancelled()
    if file.recognised:
        return
    problems = done.problems[first_problem:]
    del done.problems[first_problem:]
    if sought and not file.damaged and not _NAMED_FOR_ROLLOUTS.match(path.name):
        if path.name != RUN_FILE:
            done.passed_over.append(str(path))
    elif problems:
        raise InputError(str(problems[0]), "" if file.damaged and sought else _FORMATS)
    else:
        raise InputError(f"{path} holds no sessions or rollouts.", "It has no rows.")


def _add(store: Store, recording: Recording, done: Import) -> None:
    """The same row is a new session if it is now read differently, as when its run names another model."""
    session = recording.session
    if store.has(session.id) and not _reads_alike(store.load(session.id), recording):
        name = hashlib.sha256(repr([session.id, session.agent, _reading(recording)]).encode()).hexdigest()[:12]
        session = recording.session = replace(session, id=name)
    if store.has(session.id):
        done.present.append(session.id)
    else:
        store.add(recording)
        done.added.append(session.id)


def _reads_alike(stored: Recording, new: Recording) -> bool:
    """A file that was copied without its run's metadata names no model."""
    return new.session.agent in (None, stored.session.agent) and _reading(stored) == _reading(new)


def _reading(recording: Recording) -> list[object]:
    session = recording.session
    return [session.scenario, session.reward, [action.label for action in recording.actions]]
