"""Which of a folder's files git ignores."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

# A repository's own settings could otherwise name a program for git to run.
_GIT = ("git", "-c", "core.fsmonitor=false")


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
