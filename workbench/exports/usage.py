"""Which of a folder's files an environment uses: those that it was seen to read, and those that its code may name."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from workbench.exports.path_patterns import Code, Pattern
from workbench.model.errors import InputError
from workbench.model.text import read_text

_LARGEST_SEARCHED = 8 << 20
"""Of a file that is searched for the names of others."""
NOTICE = re.compile(r"(?i)(readme|licen[cs]e|copying|notice)[\w-]*(\.(md|rst|txt))?")
"""These are for people, so a file is not used for being named in one."""
_WORD = re.compile(r"[\w.-]*\w")


def entries_under(path: Path, root: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Files, and what is not looked into: hidden folders, installed packages and links that lead out."""
    real = Path(os.path.realpath(path))
    if path.name == "__pycache__" or real in above:
        return
    is_closed = path != root and (
        path.name.startswith(".") or path.name == "node_modules" or os.path.exists(path / "pyvenv.cfg")
    )
    if os.path.isdir(path) and not is_closed and real.is_relative_to(root.resolve()) and os.access(path, os.R_OK):
        for entry in sorted(path.iterdir()):
            yield from entries_under(entry, root, (*above, real))
    else:
        yield path


class Usage:
    """Files are named by their paths from `root`.

    One that git ignores needs better evidence than another, since it is more often private.
    """

    def __init__(self, root: Path, names: Iterable[str], ignored: set[str], seen: set[str], given: str) -> None:
        """`given` is the text of the arguments and scenarios."""
        self._root, self._ignored = root, ignored
        self._names = [name for name in names if "\n" not in name]
        self._listing = "\n".join(self._names)
        self._closed = [name for name in self._names if os.path.isdir(root / name)]
        self._words, self._given = set(_WORD.findall(given)), given
        self._sources: dict[str, str] = {}
        self.used = set(seen)
        self.certain = set(seen)
        """Those that were read, or that the code names in full."""
        self.possible: set[str] = set()
        """Those that the code may name, used or not."""
        self.outside: set[str] = set()
        """What exists beyond the root, and the code may open."""
        self.reaches_any = False
        """Whether the code may open any file of the root, listed in `names` or not."""
        done: set[str] = set()
        while pending := self.used - done:
            done |= pending
            for name in pending:
                self._read(name)
            self._add_named()

    def _read(self, name: str) -> None:
        file = self._root / name
        with contextlib.suppress(InputError, OSError):
            if name.endswith(".py"):
                self._sources[str(file)] = read_text(file)
            elif not NOTICE.fullmatch(name) and file.is_file() and file.stat().st_size <= _LARGEST_SEARCHED:
                self._words.update(_WORD.findall(read_text(file)))

    def _add_named(self) -> None:
        code = Code(str(self._root), self._sources)
        patterns = code.patterns()
        words = self._words | code.texts
        self.outside = {text for text in code.outside if _may_be_needed(text)}
        self.reaches_any = code.opens_any or Pattern("*", True) in patterns
        if self.reaches_any:
            self.possible.update(name for name in self._names if not name.startswith("."))
        for pattern in patterns:
            if pattern.is_placed:
                self.used.update(name for name in self._closed if pattern.text.startswith(f"{name}/"))
            matches = self._matches(pattern)
            self.possible.update(matches)
            is_module = pattern.text.endswith(".py") and "*" not in pattern.text
            if pattern.is_placed and pattern.text in matches:
                self.certain.add(pattern.text)
            # `levels/*.json` can only mean the ignored files if it fits no other. `*.json` could mean any.
            is_narrow = re.search(r"\w", re.sub(r"\*\.\w+$", "", pattern.text)) is not None
            needs_them = is_narrow and (self._ignored.issuperset(matches) or is_module)
            for name in matches:
                path = PurePosixPath(name)
                stem = path.stem if pattern.text.endswith(path.suffix) else name
                is_named = not words.isdisjoint((name, path.name, stem))
                if name not in self._ignored or is_module or (pattern.is_placed and (needs_them or is_named)):
                    self.used.add(name)
        mentioned = self._words.union(*map(_WORD.findall, code.texts))
        for name in self._names:
            path = PurePosixPath(name)
            if (path.suffix and path.name in mentioned) or f'"{name}"' in self._given:
                self.possible.add(name)
                if name not in self._ignored or f'"{name}"' in self._given:
                    self.used.add(name)
        packages = {
            f"{folder}/__init__.py".removeprefix("./")
            for name in self.used
            if name.endswith(".py")
            for folder in PurePosixPath(name).parents
        }
        self.used |= packages.intersection(self._names)

    def _matches(self, pattern: Pattern) -> list[str]:
        """The files that it fits, and those in the folders that it fits."""
        pieces = pattern.text.split("*")
        if len(pieces) > 6:  # More would be slow to match.
            pieces = [*pieces[:5], pieces[-1]]
        if not all(piece in self._listing for piece in pieces):
            return []
        body = ".*".join(map(re.escape, pieces))
        return re.findall(rf"(?m)^{'' if pattern.is_placed else '(?:.*/)?'}{body}(?:/.*)?$", self._listing)


def _may_be_needed(pattern: str) -> bool:
    """Whether a path beyond the root leads to something here that another machine would lack."""
    fixed = os.path.expanduser(os.path.dirname(pattern.partition("*")[0]) if "*" in pattern else pattern)
    is_common = re.fullmatch(r"/(tmp|var/tmp|(dev|proc|sys|usr|s?bin)(/.*)?)?", fixed)
    return not is_common and os.path.exists(fixed)


def named_entries(root: Path, sources: dict[str, str]) -> Iterator[Path]:
    """In a folder that is not the environment's own, and may be the user's home, only these are looked into."""
    firsts = {pattern.text.partition("/")[0] for pattern in Code(str(root), sources).patterns()}
    named = (first for first in firsts if re.search(r"\w", first) and ".." not in first and "[" not in first)
    for first in named:
        with contextlib.suppress(OSError, ValueError):
            yield from itertools.chain.from_iterable(entries_under(entry, root) for entry in root.glob(first))
