"""Telling, without running it, whether a target may evaluate an agent's reply as Python."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from workbench.frameworks.registry import FRAMEWORKS
from workbench.model.target import Launch
from workbench.model.text import read_start

_EVALUATOR = re.compile("|".join(each.isolated_imports for each in FRAMEWORKS if each.isolated_imports), re.IGNORECASE)
_IMPORT = re.compile(
    r"""^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*|[^#\n]*)|(?:import_module|__import__)\(["']([\w.]+)""",
    re.MULTILINE,
)
_MOST_FILES = 300


def evaluates_replies(launch: Launch) -> bool:
    """It follows the imports of the user's own files. An installed package is known only by its name."""
    if launch.form in ("command", "url"):
        return False
    is_path = os.path.isabs(launch.location)
    if not is_path and _EVALUATOR.search(launch.location):
        return True
    roots = [Path(each) for each in (launch.root, launch.workspace) if each]
    target = Path(launch.location)
    if not is_path:
        files = list(_files_of(launch.location.replace("-", "_"), roots))
    else:
        files = [*target.glob("*.py"), *target.glob("[!.]*/*.py")] if launch.location == launch.root else [target]
    for count, file in enumerate(files):  # It grows meanwhile.
        if count == _MOST_FILES:
            break
        for module in _imports(file):
            name = module.lstrip(".")
            dots = len(module) - len(name)
            own = list(_files_of(name, list(file.parents)[dots - 1 : dots] if dots else [file.parent, *roots]))
            if _EVALUATOR.search(name) and not own:
                return True
            files += [each for each in own if each not in files]
    return False


def _imports(file: Path) -> Iterator[str]:
    """Each name that it imports, in full, since any of them may be a module."""
    if file.suffix == ".py" and os.path.isfile(file) and os.access(file, os.R_OK):
        for package, names, called in _IMPORT.findall(read_start(file)):
            start = package + "." * (package[-1:] not in ("", "."))
            yield from (start + name for name in re.findall(r"[\w.*]+", names or called) if name != "as")


def _files_of(module: str, folders: list[Path]) -> Iterator[Path]:
    """The files that importing it runs."""
    for path in folders:
        for part in filter(None, module.split(".")):
            path = path / part
            yield from filter(os.path.isfile, (path.with_name(f"{part}.py"), path / "__init__.py"))
