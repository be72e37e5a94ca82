"""Which files an environment is made of, and one hash of them all."""

from __future__ import annotations

import ast
import contextlib
import glob
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator

from workbench.model.target import Launch
from workbench.worker.loader import read_source

_NOT_THE_ENVIRONMENT = ("__pycache__", "node_modules", "environment.toml", "README", "sessions.db", ".", "#")
_NOT_DATA = (".task.yaml", ".session.json", ".pyc", ".log", ".swp", ".tmp", "~", "-wal", "-shm", "-journal")
_QUOTED_PATH = re.compile(r"""['"](~?/[^'"\n\0]+)['"]""")
_MOST_FILES = 5000
_LARGEST_READ = 32 << 20


def find_parts(launch: Launch, loaded: dict[str, str], read: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The Python sources by path, and the data files.

    Beyond what loading touched, this takes the modules and files that the code names, since it may open them later.
    """
    sources, data = dict(loaded), {path for path in read if os.path.isfile(path) and _is_data(path)}
    pending = list(sources)
    while pending:
        path = pending.pop()
        for named in _named_by(sources[path], os.path.dirname(path)):
            if not named.endswith(".py") or os.path.isdir(named):
                data.update(_files_in(named))
            elif named not in sources:
                with contextlib.suppress(OSError, SyntaxError, ValueError):
                    sources[named] = read_source(named)
                    pending.append(named)
    if launch.owns_root:
        data.update(_files_in(launch.root))
    return sources, sorted(data - sources.keys())


def absolute_paths_in(sources: Iterable[str], launch: Launch) -> Iterator[str]:
    """The files that the code or an argument names by a full path, or that lie in a folder which an argument names."""
    for source in sources:
        yield from filter(os.path.isfile, map(os.path.expanduser, _QUOTED_PATH.findall(source)))
    for value in launch.args.values():
        if isinstance(value, str) and value.isprintable() and value.strip("./"):
            yield from _files_in(os.path.join(launch.root, value))


def fingerprint(root: str, sources: dict[str, str], data: list[str], framework: str) -> str:
    digests = [hashlib.sha256(text.encode("utf-8", "replace")).hexdigest() for text in sources.values()]
    digests += map(_file_digest, data)
    # Names outside the root would tie the fingerprint to one machine.
    inside = root.rstrip(os.sep) + os.sep
    names = (path.removeprefix(inside) if path.startswith(inside) else "" for path in (*sources, *data))
    return hashlib.sha256(ascii((framework, sorted(zip(names, digests, strict=True)))).encode()).hexdigest()[:16]


def _file_digest(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.sha256(file.read(_LARGEST_READ) + str(os.path.getsize(path)).encode()).hexdigest()
    except OSError:
        return ""


def _named_by(source: str, folder: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        names: list[str] = []
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            base = getattr(node, "module", None) or ""
            modules = [base, *(f"{base}.{alias.name}".lstrip(".") for alias in node.names)]
            names = [module.replace(".", os.sep) + ".py" for module in modules if module]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _may_be_path(node.value):
            is_pattern = "*." in node.value and "**" not in node.value
            names = glob.glob(node.value, root_dir=folder) if is_pattern else [node.value]
        paths = (os.path.normpath(os.path.join(folder, name)) for name in names)
        yield from (path for path in paths if os.path.exists(path) and not (folder + os.sep).startswith(path + os.sep))


def _may_be_path(text: str) -> bool:
    return 0 < len(text) < 200 and text.isprintable() and not os.path.isabs(text)


def _is_data(path: str) -> bool:
    name = os.path.basename(path)
    return not name.startswith(_NOT_THE_ENVIRONMENT) and not name.endswith(_NOT_DATA)


def _files_in(path: str) -> Iterator[str]:
    return itertools.islice(_walk(path), _MOST_FILES)


def _walk(path: str) -> Iterator[str]:
    if os.path.isfile(path) and _is_data(path):
        yield path
    for folder, folders, names in os.walk(path):
        if "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = sorted(filter(_is_data, folders))
        yield from filter(os.path.isfile, (os.path.join(folder, name) for name in sorted(names) if _is_data(name)))
