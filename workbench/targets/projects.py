"""What the project around an environment says about its interpreter."""

from __future__ import annotations

import ast
import contextlib
import re
import sys
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.frameworks.registry import FRAMEWORKS
from workbench.model.errors import InputError
from workbench.model.text import read_start, read_text
from workbench.targets.building import Recipe
from workbench.targets.downloads import download_of

_DECLARATIONS = ("pyproject.toml", "requirements.txt", "server/requirements.txt", "setup.py")
_DEEPEST_INCLUDE = 3
_INLINE_METADATA = re.compile(r"^# /// script\n((?:#.*\n)+?)# ///$", re.MULTILINE)


@dataclass(frozen=True)
class Project:
    folder: Path
    virtual_environment: Path | None = None
    requirements: tuple[str, ...] = ()
    python: str = ""
    """The versions of Python that it asks for."""


def find_project(start: Path, script: Path | None = None, inner: Path | None = None) -> Project | None:
    """The nearest folder upward, within one repository, that has a .venv or declares dependencies.

    `inner` is the environment's own folder, below `start`. What the folders on the way to it declare comes first.
    """
    if script is not None and script.is_file() and (inline := _INLINE_METADATA.search(read_text(script))):
        metadata = _toml(re.sub(r"(?m)^# ?", "", inline.group(1)), script)
        return Project(
            script.parent, None, tuple(metadata.get("dependencies", ())), metadata.get("requires-python", "")
        )
    servers = tuple(dict.fromkeys(_of_servers(start)))
    download = download_of(start)
    between = [each for each in (inner, *inner.parents) if start in each.parents] if inner else []
    if nearer := [each for each in between if any(_declared(each)) or _virtual_environment(each)]:
        own = next(filter(None, map(_virtual_environment, (*nearer, start))), None)
        # A pyproject.toml is complete, whereas a folder's requirements.txt may only add to those above.
        last = next((index for index, each in enumerate(nearer) if (each / "pyproject.toml").is_file()), len(nearer))
        declared = [_declared(each) for each in (*nearer, start)[: last + 1]]
        python = next((each for _, each in declared if each), "")
        return Project(nearer[0], own, _merged(requirements for requirements, _ in declared), python)
    for folder in (start, *start.parents):
        own = _virtual_environment(folder)
        if folder == Path.home() and folder != start:
            break
        if own or any((folder / name).is_file() for name in _DECLARATIONS):
            return Project(folder, own, *_declared(folder))
        if servers and (folder / "tasks").is_dir():
            return Project(folder, None, servers)
        if (folder / ".git").exists() or folder == download:
            break
    return None


def _virtual_environment(folder: Path) -> Path | None:
    return folder / ".venv" if (folder / ".venv/bin/python").is_file() and not download_of(folder) else None


def _of_servers(folder: Path) -> Iterator[str]:
    for framework in FRAMEWORKS:
        for path in sorted(folder.glob(framework.requirement_files)) if framework.requirement_files else ():
            # A framework pins its companion packages itself.
            yield from (each for each in _listed(path) if not each.startswith(f"{framework.requirement}-"))


def _declared(folder: Path) -> tuple[tuple[str, ...], str]:
    pyproject = folder / "pyproject.toml"
    data = _toml(read_text(pyproject), pyproject) if pyproject.is_file() else {}
    project, poetry = data.get("project", {}), data.get("tool", {}).get("poetry", {}).get("dependencies", {})
    lists = [project.get("dependencies", ())]
    lists += (_listed(path) for path in (folder / name for name in _DECLARATIONS[1:3]) if path.is_file())
    # Poetry writes versions in a syntax of its own, so only the names are taken.
    lists += (_of_setup(folder / "setup.py"), [name for name, version in poetry.items() if isinstance(version, str)])
    return tuple(each for each in _merged(lists) if each != "python"), project.get("requires-python", "")


def _merged(lists: Iterable[Iterable[str]]) -> tuple[str, ...]:
    """The first list to name a package gives its version. Authors often keep only one of their lists complete."""
    merged: list[str] = []
    for requirements in lists:
        named = set(map(Recipe.package_of, merged))
        merged += [each for each in requirements if Recipe.package_of(each) not in named]
    return tuple(merged)


def _of_setup(path: Path) -> list[str]:
    """Only a list that is written out, since the file is not run."""
    if found := re.search(r"(?s)install_requires\s*=\s*(\[.*?\])\s*[,)]", read_start(path) if path.is_file() else ""):
        with contextlib.suppress(SyntaxError, ValueError):
            return list(map(str, ast.literal_eval(found[1])))
    return []


def _listed(path: Path, depth: int = 0) -> tuple[str, ...]:
    """Options such as another index are left out: the user agrees to the packages that they are shown."""
    found: list[str] = []
    for line in (re.split(r"(?:^|\s)(?:#|--)", line)[0].strip(" \t\\") for line in read_text(path).split("\n")):
        included = path.parent / line[2:].strip() if line.startswith("-r") and depth < _DEEPEST_INCLUDE else None
        if included and included.is_file() and download_of(included) == download_of(path):
            found += _listed(included, depth + 1)
        elif line and not line.startswith("-") and line not in sys.stdlib_module_names:
            found.append(line)
    return tuple(found)


def _toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}.", "Correct it, or choose the interpreter with --python.") from None
