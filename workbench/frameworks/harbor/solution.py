"""A task's solution as the commands that do what Harbor's oracle does."""

from __future__ import annotations

import base64
import contextlib
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from harbor.models.task.task import Task
from harbor.utils.env import resolve_env_vars
from harbor.utils.file_staging import selected_directory

from workbench.frameworks.harbor.shell import fits

_FOLDER = PurePosixPath("/solution")
_END = "END_OF_SOLUTION_FILE"
_CHUNK = 80_000


@dataclass(frozen=True)
class Solution:
    """Of one step."""

    copies: tuple[str, ...]
    """The commands that write its files."""
    run: str


def solutions(task: Task) -> list[Solution] | None:
    """One for each step, or None if a step has none."""
    paths = task.paths
    own = [paths.step_solution_dir(step.name) for step in task.config.steps or ()]
    folders = [each if each.exists() else paths.solution_dir for each in own or [paths.solution_dir]]
    if not all((folder / "solve.sh").is_file() for folder in folders):
        return None
    variables = {"DEBIAN_FRONTEND": "noninteractive", **resolve_env_vars(task.config.solution.env or {})}
    settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
    # Its output often holds times, which would make each replay differ. The oracle sends it to this file too.
    run = f"{settings} {_FOLDER}/solve.sh >/logs/agent/oracle.txt 2>&1"
    return [Solution(tuple(_copies(task, folder)), run) for folder in folders]


def _copies(task: Task, folder: Path) -> Iterator[str]:
    with selected_directory(task.file_filter.select(folder)) as selected:
        for file in sorted(filter(Path.is_file, selected.rglob("*"))):
            name = file.relative_to(selected).as_posix()
            is_program = name == "solve.sh" or bool(file.stat().st_mode & 0o100)
            yield from _written(_FOLDER / name, file.read_bytes(), is_program)


def _written(path: PurePosixPath, data: bytes, is_program: bool) -> Iterator[str]:
    target = shlex.quote(str(path))
    start = f"mkdir -p {shlex.quote(str(path.parent))} && "
    end = f" <<'{_END}'" + f" && chmod +x {target}" * is_program
    with contextlib.suppress(UnicodeDecodeError):
        text = data.decode()
        writer, body = ("cat", text) if text.endswith("\n") else ("head -c -1", text + "\n")
        if "\0" not in text and _END not in text and fits(command := f"{start}{writer} >{target}{end}\n{body}{_END}"):
            yield command
            return
    for at in range(0, len(data), _CHUNK):
        encoded = base64.encodebytes(data[at : at + _CHUNK]).decode()
        yield f"{start}base64 -d {'>>' if at else '>'}{target}{end}\n{encoded}{_END}"
