"""Interpreters built with uv from a list of requirements, and kept in the user's cache."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from workbench.model.cancellation import Cancelled, is_cancelled
from workbench.model.errors import RunError
from workbench.model.removal import remove_folder
from workbench.targets.limited_build import Limits
from workbench.targets.user_folders import cache_folder

Progress = Callable[[str], None]

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Recipe:
    requirements: tuple[str, ...]
    base: str | None = None
    """The interpreter to build on. By default ours, if it is one of `versions`."""
    versions: str = ""
    compiled: bool = True
    """Whether all its bytecode is written now, rather than as modules are first imported."""

    @staticmethod
    def package_of(requirement: str) -> str:
        return re.sub(r"[_.]", "-", re.split(r"[^\w.-]", requirement.strip())[0].lower())

    @property
    def key(self) -> str:
        base = os.path.realpath(self.base or sys.executable)
        return hashlib.sha256(ascii((base, self.versions, sorted(self.requirements))).encode()).hexdigest()[:16]

    @property
    def _folder(self) -> Path:
        return cache_folder() / "interpreters" / self.key

    @property
    def is_built(self) -> bool:
        return (self._folder / "requirements.txt").is_file() and (self._folder / "bin" / "python").is_file()

    def build(self, progress: Progress, limits: Limits | None = None) -> str:
        """The path of its python, at once if it was built before."""
        folder = self._folder
        python = str(folder / "bin" / "python")
        if self.is_built:
            return python
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.is_built:
                progress(f"Building an interpreter with {', '.join(self.requirements)}; it is kept for next time.")
                remove_folder(str(folder))
                try:
                    self._install(progress, limits)
                except BaseException:
                    remove_folder(str(folder))
                    raise
                (folder / "requirements.txt").unlink(missing_ok=True)  # A build script may have left a link.
                (folder / "requirements.txt").write_text("\n".join(self.requirements) + "\n")
        return python

    def _install(self, progress: Progress, limits: Limits | None) -> None:
        from uv import find_uv_bin

        uv, folder, python = find_uv_bin(), self._folder.absolute(), str(self._folder.absolute() / "bin" / "python")
        create = [
            uv,
            "venv",
            "--color=never",
            "--quiet",
            "--no-project",
            "--python",
            self._python_request(),
            str(folder),
        ]
        install = [
            uv,
            "pip",
            "install",
            "--color=never",
            "--python",
            python,
            *["--compile-bytecode"] * self.compiled,
            "--",
        ]
        if limits is None:
            _run(create, progress)
            _run([*install, *self.requirements], progress)
            return
        with tempfile.TemporaryDirectory(prefix="workbench-build-") as name:
            scratch = Path(name)
            variables, requirements = (
                limits.variables(scratch),
                [limits.copied(each, scratch) for each in self.requirements],
            )
            folder.mkdir()
            if limits.sandbox and self.base:  # uv runs the base, which may be the target's own program.
                _run([*limits.prefix(uv, self.base, folder, scratch), *create], progress, variables, scratch)
            else:
                _run(create, progress, None, scratch)
            _run([*limits.prefix(uv, python, folder, scratch), *install, *requirements], progress, variables, scratch)

    def _python_request(self) -> str:
        if self.base or not self.versions:
            return self.base or sys.executable
        from packaging.specifiers import InvalidSpecifier, SpecifierSet

        try:
            wanted = SpecifierSet(self.versions, prereleases=True)
        except InvalidSpecifier:
            return sys.executable
        if platform.python_version() in wanted:
            return sys.executable
        # pyenv's shims hide its other versions from uv. Failing those, uv looks on PATH and then downloads one.
        installed = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/3.1[0-9].*/bin/python")
        fitting = (
            path for path in sorted(installed) if re.fullmatch(r"[\d.]+", name := path.parts[-3]) and name in wanted
        )
        return str(next(fitting, f">=3.10,{self.versions}"))


@contextlib.contextmanager
def _started(
    command: list[str], variables: dict[str, str] | None, folder: Path | None
) -> Iterator[subprocess.Popen[bytes]]:
    """A limited build gets a session of its own, which keeps it from the terminal. Nothing in that outlives it."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=variables,
        cwd=folder,
        start_new_session=variables is not None,
    ) as process:
        try:
            yield process
        finally:
            process.kill()
            if variables is not None:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)


def _run(
    command: list[str], progress: Progress, variables: dict[str, str] | None = None, folder: Path | None = None
) -> None:
    output, reported = b"", 0
    with _started(command, variables, folder) as process:
        while process.returncode is None:
            try:
                output = process.communicate(timeout=_POLL_SECONDS)[0]
            except subprocess.TimeoutExpired as waiting:
                output = waiting.output or b""
            lines = output.decode("utf-8", "replace").split("\n")[:-1]
            for line in lines[reported:]:
                if line and not line.startswith((" +", "Using")):
                    progress(line.strip())
            reported = len(lines)
            if is_cancelled():
                raise Cancelled
    if process.returncode:
        raise RunError(
            "Could not build the interpreter.", "Check the requirements' names and versions.", "\n".join(lines)
        )
