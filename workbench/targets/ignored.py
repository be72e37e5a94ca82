"""Which of a folder's files git ignores, and the secrets that those hold."""

from __future__ import annotations

import contextlib
import heapq
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from workbench.model.secret_variables import secrets_in_settings

# A repository's own settings could otherwise name a program for git to run.
_GIT = ("git", "-c", "core.fsmonitor=false")
_SETTINGS_FOLDERS = (".", "config", "configs", "conf", "secrets", ".secrets")
_SETTINGS_SUFFIXES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".txt", "")
# Past these, a file or a folder holds data and not settings.
_MOST_FILES, _MOST_BYTES, _MOST_SECRETS = 200, 16_000, 20


def ignored_secrets(root: Path, others: Iterable[str] = ()) -> dict[str, str]:
    """By label, from the settings that git ignores, which people use as they use `.env`. `others` are also read."""
    names, found = list(others), {}
    for folder in _SETTINGS_FOLDERS:
        with contextlib.suppress(OSError), os.scandir(root / folder) as entries:
            fitting = (each.name for each in entries if os.path.splitext(each.name)[1] in _SETTINGS_SUFFIXES)
            # Data files are many and numbered, so the settings come first.
            first = heapq.nsmallest(_MOST_FILES, fitting, key=lambda name: (any(map(str.isdigit, name)), name))
            names += (os.path.normpath(f"{folder}/{name}") for name in first)
    for name in sorted(names):
        with contextlib.suppress(OSError):
            if (
                (path := root / name).suffix in _SETTINGS_SUFFIXES
                and path.is_file()
                and path.stat().st_size < _MOST_BYTES
            ):
                secrets = secrets_in_settings(path.stem, path.read_text("utf-8-sig", "replace"))
                if 0 < len(secrets) <= _MOST_SECRETS:
                    found[name] = secrets
    # Git looks behind no link, so a linked folder counts as ignored if the link is.
    asked = {name: top if os.path.islink(root / (top := Path(name).parts[0])) else name for name in found}
    ignored = ignored_by_git(root, asked.values()) if found else set()
    return {
        f"{name}:{label}": value for name in found if asked[name] in ignored for label, value in found[name].items()
    }


def ignored_by_git(root: Path, names: Iterable[str]) -> set[str]:
    """`names` are paths from `root`. Outside a repository, or where all of `root` is ignored, its own rules count."""
    asked = b"\0".join(map(os.fsencode, names))
    try:
        if _git(root, "check-ignore", "-q", "--", str(root)).returncode == 1:
            for options in ((), ("--no-index",)):  # The first fails on a path in a submodule.
                answer = _git(root, "check-ignore", *options, "-z", "--stdin", asked=asked)
                if answer.returncode in (0, 1):
                    return _names(answer.stdout)
        with tempfile.TemporaryDirectory() as empty:
            _git(Path(empty), "init", "--bare")
            place = (f"--git-dir={empty}", f"--work-tree={root}")
            return _names(_git(root, *place, "check-ignore", "-z", "--stdin", asked=asked).stdout)
    except FileNotFoundError:  # There is no git.
        return set()


def _git(folder: Path, *arguments: str, asked: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    # Within a hook, these would name another repository.
    variables = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    }
    return subprocess.run([*_GIT, *arguments], cwd=folder, env=variables, input=asked, capture_output=True, check=False)


def _names(output: bytes) -> set[str]:
    return {os.fsdecode(name) for name in output.split(b"\0") if name}
