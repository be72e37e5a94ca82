"""A folder's Python files, and which of them each name and import leads to."""

from __future__ import annotations

import ast
import contextlib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.model.project import MANIFEST, MOST_FILES, MOST_FOLDERS, folders_under, package_names
from workbench.model.text import read_start
from workbench.targets.folders import FRAMEWORK_MODULES
from workbench.targets.search.outline import Import, Outline, dotted

LARGEST_FILE = 1_000_000
_NOT_OWN = re.compile(r"/(tests?|openenv/core|openenv/cli)/")
"""Tests, and a copy of the framework."""
_TESTS = re.compile(r"tests?|test_.*|.*_tests?|conftest")


@dataclass(frozen=True)
class Class:
    outline: Outline
    node: ast.ClassDef


class Sources:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: dict[Path, Outline] = {}
        """Nearest first, and without tests."""
        self.manifest_folders: list[Path] = []
        folders = folders_under(root)
        for folder, names in itertools.islice(folders, MOST_FOLDERS):
            if not _NOT_OWN.search(f"/{folder.relative_to(root)}/"):
                self._read(folder, names)
        self.is_cut = len(self.files) >= MOST_FILES or next(folders, None) is not None
        """Whether the limits left some of the folder unread."""
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for file in self.files:
            self._by_name[_module_path(file).name].append(file)
        self._packages = {name: each for each in (root, *self.manifest_folders) for name in package_names(each)}

    def _read(self, folder: Path, names: list[str]) -> None:
        self.manifest_folders += [folder] * (MANIFEST in names)
        for file in (folder / name for name in names if name.endswith(".py")):
            with contextlib.suppress(OSError):
                is_wanted = len(self.files) < MOST_FILES and not _TESTS.fullmatch(file.stem)
                if is_wanted and file.stat().st_size <= LARGEST_FILE:
                    self.files[file] = Outline(file, read_start(file))

    def matching(self, pattern: str) -> list[Outline]:
        """Most files need no parsing, which is the slow part."""
        compiled = re.compile(pattern, re.MULTILINE)
        return [outline for outline in self.files.values() if compiled.search(outline.text)]

    def module(self, name: str, folder: Path) -> Outline | None:
        """What code in that folder means by a module's name. The nearest wins, since a project may hold a copy."""
        parts = list(filter(None, name.split(".")))
        if dots := len(name) - len(name.lstrip(".")):
            return self._at(folder.joinpath(*[".."] * (dots - 1), *parts).resolve())
        if not parts:
            return None
        above = [each for each in (folder, *folder.parents) if each.is_relative_to(self.root)]
        places = [start.joinpath(*parts) for each in above for start in (each, each / "src")]
        if parts[0] in self._packages:
            places.append(self._packages[parts[0]].joinpath(*parts[1:]))
        if len(parts) > 1:  # From some other folder, such as the one that a Dockerfile copies.
            paths = map(_module_path, self._by_name.get(parts[-1], ()))
            places += (path for path in paths if list(path.parts[-len(parts) :]) == parts)
        return next(filter(None, map(self._at, places)), None)

    def _at(self, path: Path) -> Outline | None:
        return self.files.get(path / "__init__.py") or self.files.get(Path(f"{path}.py"))

    def imported_by(self, outline: Outline) -> list[Outline]:
        names = (name for _, each in outline.imports for name in (each.module, _joined(each)))
        found = (self.module(name, outline.file.parent) for name in dict.fromkeys(names))
        return [each for each in dict.fromkeys(found) if each and each is not outline]

    def levels_from(self, outlines: Iterable[Outline]) -> Iterator[list[Outline]]:
        """These files, then those that they import, and so on."""
        seen = set(level := list(outlines))
        while level:
            yield level
            imported = dict.fromkeys(each for outline in level for each in self.imported_by(outline))
            seen.update(level := [each for each in imported if each not in seen])

    def class_named(self, name: str, outline: Outline, seen: set[tuple[str, Outline]] | None = None) -> Class | None:
        """The class that a name, which may be dotted, stands for in a file."""
        if name in outline.classes:
            return Class(outline, outline.classes[name])
        seen = set() if seen is None else seen
        if (name, outline) in seen:
            return None
        seen.add((name, outline))
        prefix, _, last = name.rpartition(".")
        for bound, imported in outline.imports:
            if bound == prefix:
                module, member = _joined(imported), last
            elif not prefix and imported.name and bound in (name, "*"):
                module, member = imported.module, name if bound == "*" else imported.name
            else:
                continue
            if (home := self.module(module, outline.file.parent)) and (found := self.class_named(member, home, seen)):
                return found
        return None

    def classes_named(self, names: Iterable[str], outline: Outline) -> set[Class]:
        return {found for name in names if (found := self.class_named(name, outline))}

    def lineage(self, start: Class) -> tuple[list[Class], set[str]]:
        """The class with its bases in the project, and the full names of its bases from elsewhere."""
        own, foreign = [start], set()
        for each in own:
            for name in map(dotted, each.node.bases):
                if (base := self.class_named(name, each.outline)) and base not in own:
                    own.append(base)
                first, dot, rest = name.partition(".")
                origins = [_joined(imported) + dot + rest for bound, imported in each.outline.imports if bound == first]
                # A base in the project may be a copy of the framework's, or stand in for it where an import fails.
                of_framework = [origin for origin in origins if origin.partition(".")[0] in FRAMEWORK_MODULES]
                foreign.update(of_framework if base else origins or [name])
        return own, foreign


def _module_path(file: Path) -> Path:
    return file.parent if file.stem == "__init__" else file.with_suffix("")


def _joined(imported: Import) -> str:
    return imported.module + "." * (bool(imported.name) and not imported.module.endswith(".")) + imported.name
