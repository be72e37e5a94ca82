"""Importing a file so that its imports of its own project work, from whichever folder its author ran it."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.model.project import MANIFEST, manifest_folder, package_names
from workbench.model.text import read_start
from workbench.worker.loader import read_source

_MOST_FILES_READ = 200


def import_file(path: str, root: str | None = None) -> ModuleType:
    """Import a file under the name it has in its project, which is at most `root`."""
    file = Path(path)
    top = Path(root) if root and file.is_relative_to(root) else file.parent
    folders = [folder for folder in file.parents if folder.is_relative_to(top)]
    home = manifest_folder(file.parent, top)
    outside_packages = next((folder for folder in file.parents if not _is_package(folder)), file.parent)
    imported, depth, imports_own_name = _imports_of(file)

    starts = list(dict.fromkeys(filter(None, (home, outside_packages, *folders))))
    # A module of a package must not stand in for the library of its name, nor a file for what it imports itself.
    late = [each for each in starts if each != home and (_is_package(each) or _hides_a_folder(each, starts))]
    late += [file.parent] * imports_own_name
    early = (each for each in (*starts, (home or top) / "src", top / "src") if each.is_dir())
    sys.path[:] = [each for each in dict.fromkeys((*map(str, early), *sys.path)) if Path(each) not in late]
    sys.meta_path.append(_LastResort(list(map(str, late)), file.stem * imports_own_name))

    names = [parts for start in starts if _leads_to(parts := _parts(file, start), start)]
    if home or all(_depth(file, parts) < depth for parts in names):
        whole = [_as_package(home or top), *_parts(file, home or top)] if home or depth else []
        names.insert(0 if _is_package(home or top) else len(names), whole)
    names = sorted(filter(None, names), key=lambda parts: (_depth(file, parts) < depth, parts[0] not in imported))
    failures: list[ImportError] = []
    for name in dict.fromkeys(map(".".join, names)):
        try:
            return importlib.import_module(name)
        except ImportError as failure:
            failures.append(failure)
    if failures:
        raise _cause(failures, folders) from None
    return _import_alone(file, file.stem * imports_own_name)


def _is_package(folder: Path) -> bool:
    return (folder / "__init__.py").is_file()


def _imports_of(file: Path) -> tuple[set[str], int, bool]:
    """The top-level names, the most dots of a relative import, and whether loading it imports its own name."""
    try:
        tree = ast.parse(read_source(str(file)))
    except (OSError, SyntaxError, ValueError):  # The import reports it.
        return set(), 0, False

    def names(nodes: Iterable[ast.AST]) -> Iterator[str]:
        for node in _statements(nodes):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield (node.module or "").partition(".")[0]

    depth = max((node.level for node in _statements([tree]) if isinstance(node, ast.ImportFrom)), default=0)
    at_once = (each for each in tree.body if isinstance(each, (ast.Import, ast.ImportFrom, ast.Try)))
    return set(names([tree])), depth, file.stem in names(at_once)


def _statements(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """`ast.walk` without the expressions, which took a quarter of a load."""
    pending = list(nodes)
    for node in pending:
        yield node
        for block in ("body", "orelse", "handlers", "finalbody", "cases"):
            pending += getattr(node, block, ())


def _hides_a_folder(folder: Path, starts: list[Path]) -> bool:
    """Python prefers env/env.py to a folder env/ without an __init__.py, wherever they stand in its path."""
    outer = [start for start in starts if start in folder.parents]
    return any(any((start / file.stem).glob("*.py")) for start in outer for file in folder.glob("*.py"))


@dataclass(frozen=True)
class _LastResort:
    folders: list[str]
    left_out: str

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return None if path or name == self.left_out else PathFinder.find_spec(name, self.folders)


def _parts(file: Path, start: Path) -> list[str]:
    parts = list(file.relative_to(start).with_suffix("").parts)
    return parts[:-1] if file.stem == "__init__" else parts


def _depth(file: Path, parts: list[str]) -> int:
    """How many dots its relative imports may have under that name."""
    return len(parts) - (file.stem != "__init__")


def _places(name: str) -> list[Path] | None:
    """Where a top-level name is imported from. None if from nowhere."""
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # It is imported already, and was made by hand.
        return []
    return list(map(Path, spec.submodule_search_locations or filter(None, [spec.origin]))) if spec else None


def _leads_to(parts: list[str], start: Path) -> bool:
    """False where something else has the name, as `server.py` does beside `server/`."""
    if not parts or "." in "".join(parts):
        return False
    last = start.joinpath(*parts)
    is_file = last.with_suffix(".py").is_file()
    if is_file and _is_package(last):
        return False
    return (last.with_suffix(".py") if is_file and len(parts) == 1 else start / parts[0]) in (_places(parts[0]) or ())


def _import_alone(file: Path, reserved: str) -> ModuleType:
    name = file.stem.replace(".", "_")
    while _places(name) is not None or name == reserved:
        name += "_"
    spec: Any = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@dataclass(frozen=True)
class _FolderAsPackage:
    name: str
    folder: Path

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != self.name:
            return None
        spec: Any = ModuleSpec(name, None, is_package=True)
        if _is_package(self.folder):
            spec = importlib.util.spec_from_file_location(name, self.folder / "__init__.py")
        spec.submodule_search_locations = [str(self.folder)]
        return spec  # type: ignore[no-any-return]


def _as_package(folder: Path) -> str:
    """Makes the folder importable, as installing it would. A clone is seldom named as its code expects."""
    files = itertools.islice(itertools.chain(folder.glob("*.py"), folder.glob("[!.]*/*.py")), _MOST_FILES_READ)
    text = "\n".join(read_start(file) for file in files if file.is_file())
    members = "|".join(re.escape(entry.stem) for entry in folder.iterdir())
    use = rf"\.(?:{members})\b" + r"| import" * _is_package(folder)
    free = [name for name in package_names(folder) if _is_free(name, folder)]
    used = (name for name in free if re.search(rf"(?:from|import) {name}(?:{use})", text))
    unused = (name for name in free if not re.search(rf"(?:from|import) {name}\b", text))
    name = next(itertools.chain(used, unused), "environment_project")
    sys.meta_path.insert(0, _FolderAsPackage(name, folder))
    return name


def _is_free(name: str, folder: Path) -> bool:
    """Whether the folder may take this name. It does take it from an installed copy of itself."""
    places = _places(name)
    if places is None or places == [folder]:
        return True
    copies = (place for place in places if (place / "server").is_dir() or (place / MANIFEST).is_file())
    return name not in sys.modules and any(folder not in place.parents for place in copies)


def _cause(failures: list[ImportError], folders: list[Path]) -> ImportError:
    """An author's `except ImportError` tries another layout, and so hides a missing package behind its own."""
    own = {"envs", "core", "src", *(name for folder in folders for name in package_names(folder))}
    for folder in (*folders, folders[-1] / "src"):
        with contextlib.suppress(OSError):
            own |= {entry.stem for entry in folder.iterdir()}
    for failure in failures:
        link: BaseException | None = failure
        while link is not None:
            if isinstance(link, ModuleNotFoundError) and link.name and link.name.partition(".")[0] not in own:
                return link
            link = link.__context__
    return failures[0]
