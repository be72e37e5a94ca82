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
from workbench.drivers.contract import Blueprint
from workbench.drivers.targets import ResolvedTarget
from workbench.drivers.workspace import Workspace, bundled_folder
from workbench.model.errors import InputError
from workbench.model.target import Launch

LARGEST_SHIPMENT = 256 << 20
PACKAGE = Path(__file__).resolve().parent.parent

_RUNTIME = ("model", "sdk", "worker")
_LEFT_BEHIND = (".", "__pycache__", "node_modules", "sessions.db")


def runtime_files() -> dict[str, Path]:
    files = (PACKAGE / "__init__.py", *(file for part in _RUNTIME for file in (PACKAGE / part).rglob("*.py")))
    return {file.relative_to(PACKAGE.parent).as_posix(): file for file in files}


def package_files() -> list[Path]:
    """What a node needs of ours to run jobs, so that it runs the very same release."""
    return [file for file in PACKAGE.rglob("*.py") if file.relative_to(PACKAGE).parts[0] not in ("bundled", "ui")]


def node_files(workspace: Workspace, resolved: ResolvedTarget, blueprint: Blueprint | None) -> list[Path]:
    """What a node needs to resolve the target as we do, and to load it. Folders among them are to exist there."""
    root = Path(resolved.launch.root)
    folders = (root, resolved.home, workspace.root / resolved.target, bundled_folder() / resolved.name)
    own = filter(os.path.isdir, folders)
    configs = filter(os.path.isfile, (folder / CONFIG_NAME for folder in folders))
    # It may import or read from elsewhere in the workspace. The rest of the machine is not ours to send.
    touched = map(Path, (*blueprint.sources, *blueprint.data) if blueprint else ())
    near = (path for path in touched if path.is_file() and path.resolve().is_relative_to(workspace.root))
    return [workspace.root, *own, *configs, *near, *environment_files(resolved.launch).values()]


def environment_files(launch: Launch) -> dict[str, Path]:
    """All of a folder that is the environment's own. Of any other, which may be the user's home, only what is named."""
    root = Path(launch.root)
    if launch.owns_root or launch.location == launch.root:
        files = list(_files_under(root, root))
    else:
        rows = f"/{launch.args.get('data', '')}" if launch.scheme == "rft" else ""
        files = _named_files(root, launch.location.removeprefix(launch.root) + rows)
    if sum(file.stat().st_size for file in files) > LARGEST_SHIPMENT:
        raise InputError(
            f"The environment's files in {root} are over {LARGEST_SHIPMENT >> 20} MB, too much to send to its worker.",
            "Move what it does not need out of that folder.",
        )
    return {file.relative_to(root).as_posix(): file for file in files}


def _named_files(root: Path, target: str) -> list[Path]:
    unnamed, files, texts = _entries(root, root), [], [target]
    while texts:
        text = texts.pop()
        for entry in [entry for entry in unnamed if _is_named(entry, text)]:
            unnamed.remove(entry)
            files += (found := list(_files_under(entry, root)))
            texts += (file.read_text("utf-8", "replace") for file in found if file.suffix == ".py")
    return files


def _is_named(entry: Path, text: str) -> bool:
    """As a path, in quotes or on a command line, or as a module in an import. A word in prose names nothing."""
    name, module = re.escape(entry.name), re.escape(entry.name.removesuffix(".py"))
    as_path = rf"""["'/]{name}(?=["'/]|$)""" if entry.suffix != ".py" else rf"(?<![\w.]){name}\b"
    as_module = rf"^\s*(?:from \.?{module}\b|(?:from \. )?import [\w., ]*\b{module}\b)|\A{module}\b"
    return re.search(f"{as_path}|{as_module}", text, re.MULTILINE) is not None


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
