"""The class that Harbor drives: `harbor run -e MODULE:BubblewrapEnvironment --ek base=FOLDER --ek cache=FOLDER`."""

from __future__ import annotations

import asyncio
import posixpath
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

from workbench.frameworks.harbor.bubblewrap import transfer
from workbench.frameworks.harbor.bubblewrap.building import Builder
from workbench.frameworks.harbor.bubblewrap.container import Container, ContainerError
from workbench.frameworks.harbor.bubblewrap.dockerfile import Unsupported, read_dockerfile
from workbench.model.text import read_text

T = TypeVar("T")

_WHEELS = "opt/wheels"
_OFFLINE = {"UV_OFFLINE": "1", "UV_PYTHON_DOWNLOADS": "never", "PIP_NO_INDEX": "1"}
"""Verifiers install their tools first. With these they use what the base holds, instead of waiting for a network."""


class CommandTimeout(RuntimeError):
    """As Docker's engine raises, with what the command had written by then."""

    def __init__(self, seconds: float, output: str) -> None:
        super().__init__(f"Command timed out after {seconds:g} seconds")
        self.output = output


class BubblewrapEnvironment(BaseEnvironment):
    """`base` stands in for the image that the task starts from, and `cache` keeps what is built on it."""

    def __init__(
        self,
        *args: Any,
        base: str,
        cache: str,
        network: bool = False,
        **kwargs: Any,
    ) -> None:
        self._base, self._cache = Path(base).expanduser().resolve(), Path(cache).expanduser().resolve()
        self._may_use_network = network is True
        self._container: Container | None = None
        self.layers: list[Path] = []
        """Of the image, from the base up."""
        super().__init__(*args, **kwargs)

    @staticmethod
    def type() -> str:
        return "bubblewrap"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(disable_internet=True)

    @property
    def container(self) -> Container:
        if self._container is None:
            raise ContainerError("The task's sandbox is not running.")
        return self._container

    def _validate_definition(self) -> None:
        if compose := next(self.environment_dir.glob("*compose.y*ml"), None):
            raise Unsupported(f"a compose file ({compose.name})")
        if not any((self._base / folder / "bash").is_file() for folder in ("bin", "usr/bin")):
            raise ValueError(f"The base {self._base} has no /bin/bash, so it is not a root file system.")
        if self._base == Path("/"):
            raise ValueError("The base cannot be /, since the task would see all of your files.")
        dockerfile = self.environment_dir / "Dockerfile"
        if not (dockerfile.is_file() or self.task_env_config.docker_image):
            raise FileNotFoundError(f"{self.environment_dir} has no Dockerfile, and the task names no docker_image.")
        self._steps, self._settings = read_dockerfile(read_text(dockerfile) if dockerfile.is_file() else "")

    async def start(self, force_build: bool) -> None:
        progress = self.logger.info
        self.layers = await _stoppable(
            lambda stop: Builder(self.environment_dir, self._cache, progress, stop).layers(self._base, self._steps)
        )
        network = self._may_use_network and self._network_is_public
        wheels = {"PIP_FIND_LINKS": f"/{_WHEELS}"} if (self._base / _WHEELS).is_dir() else {}
        self._variables = ({} if network else _OFFLINE | wheels) | self._settings.variables
        self._folder = tempfile.TemporaryDirectory(prefix="harbor-")
        # On this thread, because bubblewrap dies with the thread that started it.
        self._container = Container(self.layers, Path(self._folder.name), network)
        made = [*self._mount_targets(writable_only=True), "/logs/agent", "/logs/verifier", "/logs/artifacts"]
        workdir = self.task_env_config.workdir or "/"
        script = 'mkdir -p "$@" && shift && chmod 777 "$@"'
        await asyncio.to_thread(transfer.checked, self.container, "sh", "-c", script, "sh", workdir, *made)
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        if container := self._container:
            self._container = None
            container.close()
            self._folder.cleanup()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: float | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        said, user = bytearray(), self._resolve_user(user)

        def run(stop: threading.Event) -> int:
            return self.container.run(
                ("/bin/bash", "-c", command),
                said.extend,
                folder=cwd or self.task_env_config.workdir or self._settings.folder,
                variables=self._variables | (self._merge_env(env) or {}),
                user=self._settings.user if user is None else str(user),
                timeout=timeout_sec,
                stop=stop,
            )

        try:
            code = await _stoppable(run)
        except TimeoutError:
            raise CommandTimeout(timeout_sec or 0, said.decode(errors="replace")) from None
        return ExecResult(stdout=said.decode(errors="replace") or None, stderr=None, return_code=code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        folder, name = posixpath.split(target_path)
        entries = [(Path(source_path), name or Path(source_path).name)]
        await asyncio.to_thread(transfer.upload, self.container, entries, folder or "/")

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await asyncio.to_thread(transfer.upload, self.container, transfer.with_contents(Path(source_dir)), target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await asyncio.to_thread(transfer.download, self.container, source_path, Path(target_path), False)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await asyncio.to_thread(transfer.download, self.container, source_dir, Path(target_dir), True)


async def _stoppable(work: Callable[[threading.Event], T]) -> T:
    """On a thread. If Harbor cancels the wait, as it does on a timeout, the command is killed."""
    stop = threading.Event()
    try:
        return await asyncio.to_thread(work, stop)
    finally:
        stop.set()
