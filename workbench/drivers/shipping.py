"""What a worker is sent when it cannot see this machine's files: our runtime, and the environment's own."""

from __future__ import annotations

import base64
import io
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.documents.config import CONFIG_NAME
from workbench.drivers.worker_driver import LoadedCode
from workbench.frameworks.registry import FRAMEWORKS, framework_of
from workbench.model.errors import InputError
from workbench.model.project import MANIFEST
from workbench.model.target import Launch
from workbench.model.text import read_start
from workbench.targets.downloads import download_of
from workbench.targets.resolving import ResolvedTarget
from workbench.targets.workspace import Workspace, bundled_folder

LARGEST_SHIPMENT = 256 << 20
PACKAGE = Path(__file__).resolve().parent.parent

_RUNTIME = ("model", "sdk", "worker", "frameworks")
_LEFT_BEHIND = (".", "__pycache__", "node_modules", "sessions.db")


def runtime_files() -> dict[str, Path]:
    files = (PACKAGE / "__init__.py", *(file for part in _RUNTIME for file in (PACKAGE / part).rglob("*.py")))
    return {file.relative_to(PACKAGE.parent).as_posix(): file for file in files}


def exported_runtime_files() -> dict[str, Path]:
    """Of the frameworks that cannot be exported, only the `__init__.py` that the registry reads."""
    needed = {"shared", *(each.host.partition(".")[0] for each in FRAMEWORKS if each.exportable)}

    def is_needed(name: str) -> bool:
        folder = re.match(r"workbench/frameworks/(\w+)/", name)
        return folder is None or folder[1] in needed or name.endswith("/__init__.py")

    return {name: file for name, file in runtime_files().items() if is_needed(name)}


def package_files() -> list[Path]:
    """What a node needs of ours to run jobs, so that it runs the very same release."""
    return [file for file in PACKAGE.rglob("*.py") if file.relative_to(PACKAGE).parts[0] not in ("bundled", "ui")]


def node_files(workspace: Workspace, resolved: ResolvedTarget, loaded_code: LoadedCode | None) -> list[Path]:
    """What a node needs to resolve the target as we do, and to load it. Folders among them are to exist there."""
    root = Path(resolved.launch.root)
    folders = (root, resolved.home, workspace.root / resolved.target, bundled_folder() / resolved.name)
    own = filter(os.path.isdir, folders)
    configs = filter(os.path.isfile, (folder / CONFIG_NAME for folder in folders))
    # It may import or read from elsewhere in the workspace. The rest of the machine is not ours to send.
    touched = map(Path, (*loaded_code.sources, *loaded_code.data) if loaded_code else ())
    near = (path for path in touched if path.is_file() and path.resolve().is_relative_to(workspace.root))
    return [workspace.root, *own, *configs, *near, *environment_files(resolved.launch).values()]


def environment_files(launch: Launch) -> dict[str, Path]:
    """All of a folder that is the environment's own. Of any other, which may be the user's home, only what is named."""
    root = Path(launch.root)
    is_project = (launch.file or launch.entries) and any((root / name).is_file() for name in (MANIFEST, "__init__.py"))
    if launch.owns_root or launch.location == launch.root or is_project:
        files = list(_files_under(root, root))
    else:
        argument = framework_of(launch.scheme).rows_argument
        rows = f"/{launch.args.get(argument, '')}" if argument else ""
        files = _named_files(root, launch.location.removeprefix(launch.root) + rows)
    named = {file.relative_to(root).as_posix(): file for file in files} | rows_elsewhere(launch)
    if sum(file.stat().st_size for file in named.values()) > LARGEST_SHIPMENT:
        raise InputError(
            f"The environment's files in {root} are over {LARGEST_SHIPMENT >> 20} MB, too much to send to its worker.",
            "Move what it does not need out of that folder.",
        )
    return named


def rows_elsewhere(launch: Launch) -> dict[str, Path]:
    """A file of rows outside the root, by the name that it gets inside. A stranger's settings may have named it."""
    rows = launch.args.get(framework_of(launch.scheme).rows_argument or "")
    if not isinstance(rows, str) or not os.path.isfile(path := (Path(launch.location).parent / rows).resolve()):
        return {}
    if path.is_relative_to(launch.root) or not launch.workspace or not path.is_relative_to(launch.workspace):
        return {}
    is_hidden = any(part.startswith(".") for part in path.relative_to(launch.workspace).parts)
    return {} if is_hidden or download_of(launch.root) else {f".rows/{path.name}": path}


def _named_files(root: Path, target: str) -> list[Path]:
    unnamed, files, texts = _entries(root, root), [], [target]
    while texts:
        text = texts.pop()
        for entry in [entry for entry in unnamed if _is_named(entry, text)]:
            unnamed.remove(entry)
            files += (found := list(_files_under(entry, root)))
            texts += (read_start(file) for file in found if file.suffix == ".py")
    return files


def _is_named(entry: Path, text: str) -> bool:
    """As a path, in quotes or on a command line, or as a module in an import. A word in prose names nothing."""
    name, module = re.escape(entry.name), re.escape(entry.name.removesuffix(".py"))
    as_path = rf"""["'/]{name}(?=["'/]|$)""" if entry.suffix != ".py" else rf"(?<![\w.]){name}\b"
    as_module = rf"^\s*(?:from \.*{module}\b|(?:from \. )?import [\w., ]*\b{module}\b)|\A{module}\b"
    inner = entry.iterdir() if entry.name == "src" and entry.is_dir() else ()
    return bool(re.search(f"{as_path}|{as_module}", text, re.MULTILINE)) or any(_is_named(each, text) for each in inner)


def _entries(folder: Path, root: Path) -> list[Path]:
    """A link that leads out of the root is left behind: it could name any file of the user's."""
    entries = (entry for entry in sorted(folder.iterdir()) if not entry.name.startswith(_LEFT_BEHIND))
    inside = root.resolve()
    return [each for each in entries if not each.is_symlink() or (each.is_file() and inside in each.resolve().parents)]


def _files_under(path: Path, root: Path) -> Iterator[Path]:
    if os.path.isfile(path):
        yield path
    elif os.path.isdir(path) and not (path / "pyvenv.cfg").exists():
        for entry in _entries(path, root):
            yield from _files_under(entry, root)


def packed_by_path(files: Iterable[Path]) -> str:
    """Named by their absolute paths, so that they keep their places relative to each other."""
    return packed({os.path.abspath(file).lstrip("/") or ".": file for file in files}.items())


def packed(files: Iterable[tuple[str, Path]]) -> str:
    """A zip archive, in base64."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as writer:
        for name, file in files:
            try:
                writer.write(file, name)
            except OSError as error:
                raise InputError(f"Cannot read {file}: {error.strerror}.", "Move it, or let it be read.") from None
    return base64.b64encode(archive.getvalue()).decode("ascii")
