"""An export's folder, written whole or not at all.

A framework is a module of this package, named as `--to` names it, with `build(contents: Contents) -> Export`. It takes
`package.package_files`, adds its templates and metadata, and lists `package.losses` and its own.
"""

from __future__ import annotations

import importlib
import os
import re
import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path

from workbench.documents.files import AlreadyExists
from workbench.exports.contents import Contents, Loss
from workbench.exports.package import Files
from workbench.exports.sources import refuse_secrets
from workbench.model.errors import InputError
from workbench.model.secrets import Secrets
from workbench.model.target import Launch
from workbench.model.text import counted, visible

MARK = ".workbench-export"
"""An empty file in every export, so that --force replaces nothing else."""


@dataclass(frozen=True)
class Export:
    files: Files
    """All but README.md."""
    losses: list[Loss]
    usage: str
    """Markdown for the README: how to install and run it."""
    command: str
    """The next step, to be typed in the export's folder."""
    front_matter: str = ""
    """YAML for the top of the README."""


def build(framework: str, contents: Contents) -> Export:
    """With its README, and the tasks' losses beside the framework's."""
    made: Export = importlib.import_module(f"workbench.exports.{framework}").build(contents)
    losses = [*made.losses, *contents.losses]
    files = {**made.files, "README.md": _readme(contents, made, losses), MARK: ""}
    return Export(files, losses, made.usage, made.command, made.front_matter)


def plain(text: str) -> str:
    """Text as one line of Markdown that holds no markup."""
    return re.sub(r"[\\`*\[\]<>|#!&~]|(?<![^\W_])_|_(?![^\W_])|^[-+=]", r"\\\g<0>", visible(" ".join(text.split())))


def _readme(contents: Contents, export: Export, losses: list[Loss]) -> str:
    description = contents.description
    parts = [
        f"---\n{export.front_matter.strip()}\n---" if export.front_matter else "",
        f"# {contents.name}",
        plain(description.summary),
        f"Exported from env-workbench {description.framework_version}, with fingerprint `{description.fingerprint}`. "
        f"It has {counted(len(contents.starts) - len(contents.runs), 'scenario')} of its own "
        f"and {counted(len(contents.runs), 'saved task')}.",
        export.usage.strip(),
        "## What does not carry over",
        "\n".join(f"- {plain(str(loss))}" for loss in losses) or "Nothing.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def check_apart(out: Path, launch: Launch) -> None:
    """Inside the environment's folder an export would become part of it, and around it would replace it."""
    place, root = out.resolve(), Path(launch.root).resolve()
    if root.is_relative_to(place) or (launch.owns_root and place.is_relative_to(root)):
        raise InputError(f"{out} overlaps the environment's own folder.", "Choose an --out beside it.")


def check_destination(out: Path, force: bool) -> None:
    if not os.path.lexists(out):
        return
    if not os.path.isdir(out):
        raise InputError(f"{out} is not a folder.", "Choose another --out.")
    if os.path.exists(out / MARK):
        if not force:
            raise AlreadyExists(
                f"{out} already holds an export.", "Choose another --out, or add --force to replace it."
            )
    elif not os.access(out, os.R_OK) or any(out.iterdir()):
        raise InputError(f"{out} holds files that are not an export.", "Choose a new or empty folder.")


def write(export: Export, out: Path, force: bool) -> None:
    """What is hidden at the top of an earlier export, such as .git or .venv, is kept."""
    check_destination(out, force)
    out, secrets = out.resolve(), Secrets()
    draft, old = (out.with_name(f".{uuid.uuid4().hex}.tmp") for _ in range(2))
    try:
        for name, source in export.files.items():
            if os.path.isabs(name) or ".." in name.split("/"):
                raise InputError(f"The export's {name} would lie outside {out}.", "Rename what it is named after.")
            data = source.encode("utf-8", "backslashreplace") if isinstance(source, str) else source.read_bytes()
            refuse_secrets(name, data, secrets)
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
            if isinstance(source, Path) and os.access(source, os.X_OK):
                (draft / name).chmod(0o755)
        _swap(draft, out, old)
    except OSError as error:
        message = f"Cannot write {out}: {error.strerror} ({error.filename})."
        raise InputError(message, "Check the folder and the free space.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _swap(draft: Path, out: Path, old: Path) -> None:
    if not out.exists():
        draft.rename(out)
        return
    # The folder itself stays, since a shell may be in it.
    old.mkdir()
    stale = [each for each in out.iterdir() if not each.name.startswith(".") or (draft / each.name).exists()]
    moves = [*((each, old / each.name) for each in stale), *((each, out / each.name) for each in draft.iterdir())]
    done: list[tuple[Path, Path]] = []
    try:
        for source, destination in moves:
            source.rename(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.rename(source)
        old.rmdir()
        raise
    shutil.rmtree(old, ignore_errors=True)
