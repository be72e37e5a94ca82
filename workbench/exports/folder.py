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
from dataclasses import dataclass, field, replace
from pathlib import Path

from workbench.documents.files import AlreadyExists, draft_folder
from workbench.exports.contents import Contents, Loss
from workbench.exports.package import Files
from workbench.model import limits
from workbench.model.errors import InputError
from workbench.model.secrets import Secrets
from workbench.model.target import Launch
from workbench.model.text import counted, read_bytes, visible

MARK = ".workbench-export"
"""An empty file in every export, so that --force replaces nothing else."""
_MOST_SHOWN = 10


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
    secrets: Secrets = field(default_factory=Secrets)
    private: frozenset[Path] = frozenset()
    """Files that git ignores. In these, a value is a secret even for following a name such as `api_key`."""


def build(framework: str, contents: Contents) -> Export:
    """With its README, and the tasks' losses beside the framework's."""
    made: Export = importlib.import_module(f"workbench.exports.{framework}").build(contents)
    losses = [*made.losses, *contents.losses]
    files = {**made.files, "README.md": _readme(contents, made, losses), MARK: ""}
    private = frozenset(contents.sources.files[name] for name in contents.sources.ignored)
    return replace(made, files=files, losses=losses, secrets=contents.secrets, private=private)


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
    out, found = out.resolve(), []
    with draft_folder(out) as draft:
        for name, source in export.files.items():
            if os.path.isabs(name) or ".." in name.split("/"):
                raise InputError(f"The export's {name} would lie outside {out}.", "Rename what it is named after.")
            data = (
                source.encode("utf-8", "backslashreplace")
                if isinstance(source, str)
                else read_bytes(source, limits.EXPORT)
            )
            found += _secrets_in(export, name, data)
            if found:
                continue
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(data)
            if isinstance(source, Path) and os.access(source, os.X_OK):
                (draft / name).chmod(0o755)
        if found:
            more = f"\nand {len(found) - _MOST_SHOWN:,} more" if found[_MOST_SHOWN:] else ""
            raise InputError(
                "Nothing was exported, since it would hold what looks like a secret:\n"
                + "\n".join(found[:_MOST_SHOWN])
                + more,
                "Read each from an environment variable. If one is made up, give it a form that no real key has.",
            )
        _swap(draft, out, out.with_name(f".{uuid.uuid4().hex}.tmp"))


def _secrets_in(export: Export, name: str, data: bytes) -> list[str]:
    """Where each one is, and never what it is."""
    source = export.files[name]
    found = export.secrets.scan(data) or (Secrets(named=True).scan(data) if source in export.private else [])
    place = export.secrets.redact(str(source) if isinstance(source, Path) else f"the export's {name}")
    lines = [f"{place}, line {line} ({kind})" for line, kind in dict.fromkeys(found)]
    return [*lines, f"the name of {place}"] if export.secrets.find(name) else lines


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
