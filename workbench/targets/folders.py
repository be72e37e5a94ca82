"""What environment a folder holds, judged from its files without running any."""

from __future__ import annotations

import itertools
import os
import re
import sys
from pathlib import Path

from workbench.frameworks.registry import FRAMEWORKS
from workbench.model.project import MANIFEST, manifest_folder
from workbench.model.text import read_start

FRAMEWORK_MODULES = [each.module.partition(".")[0] for each in FRAMEWORKS if each.module]
_FRAMEWORK_IMPORT = re.compile(rf"^\s*(?:from|import)\s+(?:{'|'.join(FRAMEWORK_MODULES)})\b", re.MULTILINE)
_IMPORT = re.compile(r"^\s*(?:from|import)\s+(?=[.\w])(\.*)(\w*)", re.MULTILINE)
_MOST_FOLDERS_UP = 4
_MOST_FILES_FOLLOWED = 30


def scheme_of(folder: Path) -> str | None:
    """For a folder that opens as a whole, rather than through one of its files."""
    return next((each.scheme for each in FRAMEWORKS if each.is_folder and each.is_folder(folder)), None)


def data_file(folder: Path) -> str | None:
    """The name of a file that is an environment by itself, such as a grader, in a folder without Python files."""
    names = (each.default_file for each in FRAMEWORKS if each.default_file)
    return next((name for name in names if (folder / name).is_file() and not any(folder.glob("*.py"))), None)


def usual_file(folder: Path) -> Path | None:
    """An environment.py that is written for a framework needs no search."""
    file = folder / "environment.py"
    is_usual = file.is_file() and not (folder / MANIFEST).is_file() and _FRAMEWORK_IMPORT.search(read_start(file))
    return file if is_usual else None


def may_hold_look_alikes(file: Path) -> bool:
    return len(re.findall(r"^\s+(?:async )?def step\(", read_start(file), re.MULTILINE)) > 1


def project_root(file: Path, limit: Path | None) -> Path:
    """The folder that holds all that a file needs: its manifest, its package and what it imports. Below `limit`."""
    above: list[Path] = []
    for folder in file.parents:
        if above and (folder in (limit, Path.home(), folder.parent) or os.path.exists(above[-1] / ".git")):
            break
        above.append(folder)
    needed = [file.parent, manifest_folder(file.parent, above[-1]) or file.parent]
    needed += itertools.takewhile(lambda folder: (folder / "__init__.py").is_file(), above)
    files, near = [file], above[:_MOST_FOLDERS_UP]
    for each in itertools.islice(files, _MOST_FILES_FOLLOWED):
        for dots, name in _IMPORT.findall(read_start(each)):
            if dots:
                holders = list(itertools.islice(each.parents, len(dots) - 1, len(dots)))
            elif name not in sys.stdlib_module_names and name not in FRAMEWORK_MODULES:
                holders = [folder for folder in near if _holds(folder, name, each)][:1]
            else:
                continue
            needed += (folder for folder in holders if folder in above)
            files += (path for folder in holders if (path := folder / f"{name}.py") not in files and path.is_file())
    return min(needed, key=lambda folder: len(folder.parts))


def _holds(folder: Path, module: str, importer: Path) -> bool:
    files = (start / f"{module}.py" for start in (folder, folder / "src"))
    return any(file != importer and (os.path.isfile(file) or any(file.with_suffix("").glob("*.py"))) for file in files)
