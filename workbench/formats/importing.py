"""Adding files and folders to the library, whatever their format."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.formats.rollouts.identity import add_new, run_continued
from workbench.formats.rollouts.reading import Problem, RolloutFile
from workbench.formats.rollouts.rows import opening_text
from workbench.formats.rollouts.verifiers import RUN_FILE
from workbench.formats.session_file import KIND, import_sessions
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.text import counted, encodable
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


def import_paths(
    store: Store, paths: Sequence[Path], progress: Callable[[Import], None] = lambda _: None, run: str | None = None
) -> Import:
    """What cannot be read is listed, and the rest is added. It is an error only if nothing at all can be."""
    done = Import()
    for path in paths:
        sought = path.is_dir()
        before = len(done.added), len(done.present), len(done.problems)
        files = list(_files_in(path, done.problems)) if sought else [path]
        name = run or run_continued(store, _recordings_in(files), _name_of(path))
        for file in files:
            try:
                _import_file(store, file, done, sought, progress, encodable(name), is_named=run is not None)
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


def _name_of(path: Path) -> str:
    name = os.path.basename(os.path.abspath(path))
    return name if path.is_dir() else _SOUGHT.sub("", name) or name


def _recordings_in(files: Sequence[Path]) -> Iterator[Recording]:
    """The import itself reports what cannot be read."""
    for file in files:
        with contextlib.suppress(InputError):
            for each in () if _OURS.match(opening_text(file)) else RolloutFile(file):
                if isinstance(each, Recording):
                    yield each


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


def _import_file(
    store: Store, path: Path, done: Import, sought: bool, progress: Callable[[Import], None], run: str, is_named: bool
) -> None:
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
            done.problems += (each for each in batch if isinstance(each, Problem))
            recordings = [each for each in batch if isinstance(each, Recording)]
            for each in recordings:
                each.session = replace(each.session, run=run if is_named else each.session.run or run)
            # Writing creates the database, which a file with no good row must not leave behind.
            for each, is_new in zip(recordings, add_new(store, recordings) if recordings else (), strict=True):
                (done.added if is_new else done.present).append(each.session.id)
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
