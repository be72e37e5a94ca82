"""Adding files and folders to the library, whatever their format."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.formats.rollouts import harbor
from workbench.formats.rollouts.identity import add_new, run_for
from workbench.formats.rollouts.reading import Problem, RolloutFile, RolloutRecording, Shards
from workbench.formats.rollouts.rows import opening_text
from workbench.formats.rollouts.verifiers import RUN_FILE
from workbench.formats.session_file import KIND, import_sessions
from workbench.model.cancellation import Cancelled, raise_if_cancelled
from workbench.model.errors import InputError
from workbench.model.text import counted, encodable
from workbench.store.connection import StoreError
from workbench.store.sessions import Store

_ROWS_PER_COMMIT = 100
_SOUGHT = re.compile(r"\.(parquet|eval|(jsonl?|ndjson)(\.(gz|bz2|xz|zstd?|zip))?)$", re.IGNORECASE)
_NAMED_FOR_ROLLOUTS = re.compile(r"(results|traces|rollouts|trajectories)\.(jsonl|ndjson|parquet)", re.IGNORECASE)
_ONE_STEP = re.compile(r"((global_|train_)?step|completions)[_=-]?\d+|\d{1,5}", re.IGNORECASE)
_ABOUT_A_RUN = (RUN_FILE, *harbor.RESULT_FILES, "config.json", "lock.json")
_OURS = re.compile(rf'\s*\{{[^\[{{]*("kind"\s*:\s*"{KIND}"|"sessions"\s*:\s*\[)')
_FORMATS = (
    "It takes exported sessions, chat JSONL,"
    " and files of verifiers, prime-rl, ART, verl, TRL, NeMo Gym, Inspect, Harbor and AgentEnv."
)


@dataclass
class Import:
    added: list[str] = field(default_factory=list)
    present: list[str] = field(default_factory=list)
    """Already in the library, and left as they were."""
    problems: list[Problem] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    """A folder's files that hold something else."""
    runs: dict[str, None] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    """What the user should know of how the files were read."""
    interrupted: bool = False
    shards: Shards = field(default_factory=dict)
    read: set[str] = field(default_factory=set)

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys([*self.present, *self.added]))

    @property
    def summary(self) -> str:
        present = f" {len(self.present):,} already here." if self.present else ""
        failed = f" {len(self.problems):,} could not be read." if self.problems else ""
        told = f"Imported {counted(len(self.added), 'session')}.{present}{failed}"
        return f"Interrupted. {told} Import it again to add the rest." if self.interrupted else told


def import_paths(
    store: Store, paths: Sequence[Path], progress: Callable[[Import], None] = lambda _: None, run: str | None = None
) -> Import:
    """What cannot be read is listed, and the rest is added. It is an error only if nothing at all can be."""
    done = Import()
    try:
        for whole, parts in itertools.groupby(paths, _whole_of):
            _import_path(store, whole, list(parts), done, progress, run, is_alone=len(paths) == 1)
    except Cancelled:
        done.interrupted = True
    except StoreError as error:
        error.hint = f"{error.hint} {done.summary} Import it again to add the rest." if done.added else error.hint
        raise
    if not (done.added or done.present or done.interrupted) and len(done.problems) == 1:
        raise InputError(str(done.problems[0]))
    return done


def _whole_of(path: Path) -> Path:
    """A file that holds one training step belongs to its folder's run."""
    return path.parent if path.is_file() and _ONE_STEP.fullmatch(_name_of(path)) else path


def _import_path(
    store: Store,
    path: Path,
    parts: list[Path],
    done: Import,
    progress: Callable[[Import], None],
    run: str | None,
    is_alone: bool,
) -> None:
    """`parts` are those of it that were asked for."""

    def add(recordings: list[RolloutRecording]) -> None:
        for each in recordings:
            each.session = replace(each.session, run=encodable(run or each.session.run or name))
            done.runs[str(each.session.run)] = None
        for each, is_new in zip(recordings, add_new(store, recordings), strict=True):
            (done.added if is_new else done.present).append(each.session.id)
        progress(done)

    sought, before = any(map(Path.is_dir, parts)), (len(done.added), len(done.present), len(done.problems))
    files = list(_files_in(path, done.problems)) if sought else parts
    is_repeat = any(os.path.realpath(file) in done.read for file in files)
    name = run or run_for(store, _recordings_in(files), _name_of(path), Path(os.path.abspath(path)).parent.name)
    for file in files:
        raise_if_cancelled()
        if (real := os.path.realpath(file)) in done.read:  # A shard that was read twice would count twice.
            continue
        done.read.add(real)
        try:
            if _OURS.match(opening_text(file)):
                ours = import_sessions(store, file, run)
                done.added += ours.added
                done.present += ours.present
            else:
                _import_rollouts(file, done, sought, add)
        except StoreError:
            raise
        except InputError as error:
            if is_alone and not (sought or done.added or done.present):
                raise
            done.problems.append(Problem(str(file), None, f"{error.message} {error.hint}".strip()))
    if before == (len(done.added), len(done.present), len(done.problems)) and not is_repeat:
        done.problems.append(Problem(str(path), None, f"{path} holds no sessions or rollouts. {_FORMATS}"))


def _name_of(path: Path) -> str:
    name = os.path.basename(os.path.abspath(path))
    return name if path.is_dir() else _SOUGHT.sub("", name) or name


def _recordings_in(files: Sequence[Path]) -> Iterator[RolloutRecording]:
    """The import itself reports what cannot be read."""
    shards: Shards = {}
    for file in files:
        with contextlib.suppress(InputError):
            for each in () if _OURS.match(opening_text(file)) else RolloutFile(file, shards):
                raise_if_cancelled()
                if isinstance(each, RolloutRecording):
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
        if harbor.is_trial_folder(Path(parent)):
            folders[:], names = [], [name for name in names if name in harbor.RESULT_FILES]
        folders[:] = _in_order(folders)
        yield from (Path(parent, name) for name in _in_order(names) if _SOUGHT.search(name))


def _in_order(names: list[str]) -> list[str]:
    """Step 2 comes before step 10. Hidden ones are left out."""
    shown = (name for name in names if not name.startswith("."))
    return sorted(shown, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))


def _import_rollouts(path: Path, done: Import, sought: bool, add: Callable[[list[RolloutRecording]], None]) -> None:
    file, first_problem = RolloutFile(path, done.shards), len(done.problems)
    results = iter(file)
    while True:
        batch = []
        try:
            for result in itertools.islice(results, _ROWS_PER_COMMIT):
                batch.append(result)
        finally:  # The rows before the place where a file breaks off are good.
            done.problems += (each for each in batch if isinstance(each, Problem))
            done.notes |= file.notes
            # Writing creates the database, which a file with no good row must not leave behind.
            if recordings := [each for each in batch if isinstance(each, RolloutRecording)]:
                add(recordings)
        if len(batch) < _ROWS_PER_COMMIT:
            break
        raise_if_cancelled()
    if file.recognised:
        return
    problems = done.problems[first_problem:]
    del done.problems[first_problem:]
    if sought and not file.damaged and not _NAMED_FOR_ROLLOUTS.match(path.name):
        if path.name not in _ABOUT_A_RUN:
            done.passed_over.append(str(path))
    elif problems:
        raise InputError(str(problems[0]), "" if file.damaged and sought else _FORMATS)
    else:
        raise InputError(f"{path} holds no sessions or rollouts.", "It has no rows.")
