"""Whether the files behind a task's result are still as they were when it ran."""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from dataclasses import dataclass, replace
from importlib.util import decode_source
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.documents.config import CONFIG_NAME
from workbench.play.reads import Stamps, files_read, have_changed, stamps
from workbench.targets.workspace import TASK_SUFFIX

if TYPE_CHECKING:
    from workbench.play.open_target import OpenTarget


@dataclass(frozen=True)
class Inputs:
    """The environment's files. Code is compared by its text; data, which may be large, by its size and time."""

    sources: tuple[tuple[str, str], ...] = ()
    stamps: Stamps = ()
    listings: tuple[tuple[Path, str, frozenset[str]], ...] = ()
    """The files of each kind in each folder of data, since the environment may load all that it finds there."""

    @classmethod
    def of(cls, opened: OpenTarget) -> Inputs:
        resolved, loaded_code = opened.resolved, opened.loaded
        data = loaded_code.data if loaded_code else ()
        files = [*(str(Path(folder, CONFIG_NAME)) for folder in (resolved.home, resolved.launch.root)), *data]
        if loaded_code is None and resolved.launch.file:
            files.append(resolved.launch.file)
        # Installing or upgrading a package changes this folder.
        files += _package_folders(resolved.options.python or sys.executable)
        sources = tuple((path, _digest(text)) for path, text in loaded_code.sources.items()) if loaded_code else ()
        kinds = sorted({(path.parent, path.suffix) for path in map(Path, data) if path.suffix})
        return cls(sources, stamps(files), tuple((*kind, _listing(*kind)) for kind in kinds))

    def with_reads(self) -> Inputs:
        """These, and the files that the job's episodes turned out to read."""
        known = {path for path, _ in (*self.sources, *self.stamps)}
        return replace(self, stamps=self.stamps + stamps(path for path in files_read() if path not in known))

    def __or__(self, other: Inputs) -> Inputs:
        """A file that the two saw differently counts as changed."""
        parts = zip(vars(self).values(), vars(other).values(), strict=True)
        return Inputs(*(tuple(dict.fromkeys(ours + theirs)) for ours, theirs in parts))

    def to_json(self) -> list[Any]:
        listings = [(str(folder), suffix, sorted(names)) for folder, suffix, names in self.listings]
        return [self.sources, self.stamps, listings]

    @classmethod
    def from_json(cls, data: list[Any]) -> Inputs:
        sources, known, listings = data
        return cls(
            tuple(map(tuple, sources)),
            tuple((path, stamp and tuple(stamp)) for path, stamp in known),
            tuple((Path(folder), suffix, frozenset(names)) for folder, suffix, names in listings),
        )

    def changed(self) -> bool:
        return (
            have_changed(self.stamps)
            or any(_listing(folder, suffix) != names for folder, suffix, names in self.listings)
            or any(_source_digest(path) != digest for path, digest in self.sources)
        )


def _listing(folder: Path, suffix: str) -> frozenset[str]:
    try:
        names = os.listdir(folder)
    except OSError:
        return frozenset()
    return frozenset(name for name in names if name.endswith(suffix) and not name.endswith(TASK_SUFFIX))


@functools.cache
def _package_folders(python: str) -> list[str]:
    return list(map(str, Path(python).parent.parent.glob("lib/python*/site-packages")))


@functools.lru_cache(maxsize=1024)
def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _source_digest(path: str) -> str | None:
    try:
        return _digest(decode_source(Path(path).read_bytes()))
    except (OSError, SyntaxError, ValueError):
        return None
