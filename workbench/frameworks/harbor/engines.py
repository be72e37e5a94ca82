"""Which of Harbor's environments runs the container, and what the user must agree to first."""

from __future__ import annotations

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from harbor.environments.factory import EnvironmentFactory
from harbor.models.environment_type import EnvironmentType
from harbor.models.trial.config import EnvironmentConfig

from workbench.frameworks.harbor.bubblewrap.container import find_bubblewrap
from workbench.frameworks.harbor.bubblewrap.environment import BubblewrapEnvironment
from workbench.model.errors import InputError, RunError, suggest
from workbench.worker.host import Context

BUBBLEWRAP = "bubblewrap"
_EITHER = (
    "To use Docker, install it and start it: sudo systemctl start docker\n"
    "Or, on Linux, install bubblewrap 0.11 or later, make a root file system, and add --base FOLDER:\n"
    "  sudo apt-get install bubblewrap debootstrap\n"
    "  sudo debootstrap --variant=minbase --include=python3,python3-pytest stable FOLDER\n"
    '  sudo chown -R "$USER": FOLDER'
)


@dataclass(frozen=True)
class Engine:
    name: str
    base: Path | None = None
    network: bool = False

    @classmethod
    def chosen(cls, context: Context, name: object, base: object, network: object) -> Engine:
        name = str(name or (BUBBLEWRAP if base else "docker"))
        if name not in (known := [BUBBLEWRAP, *(each.value for each in EnvironmentType)]):
            raise InputError(f"Harbor has no engine '{name}'.", suggest(name, known))
        if not isinstance(network, bool):
            raise InputError(f"The argument network is {network!r}.", "Give true or false.")
        if name != BUBBLEWRAP:
            if base or network:
                hint = "Give only one of them. The other engines take the image and the network from the task."
                raise InputError(f"{'--base' if base else 'network=true'} is for bubblewrap, and not for {name}.", hint)
            return cls(name)
        if not base:
            raise InputError("bubblewrap needs a root file system to stand in for the image.", "Add --base FOLDER.")
        return cls(name, Path(context.launch.workspace or context.launch.root, os.path.expanduser(str(base))), network)

    @property
    def has_daemon(self) -> bool:
        return self.name in ("docker", "podman")

    @property
    def note(self) -> str:
        if self.name != BUBBLEWRAP:
            return f"The engine is {self.name}."
        network = "can use the network" if self.network else "has no network while it is played"
        users = " Without root, it has no user but its own root, so `chown` and `su` fail." if os.getuid() else ""
        return f"The engine is bubblewrap. The base stands in for each task's image, and the task {network}.{users}"

    def require(self, task: Path, context: Context) -> None:
        """Raises unless the engine can run here, and the user has agreed to whatever leaves the container."""
        if self.base is None:
            try:
                EnvironmentFactory.run_preflight(EnvironmentType(self.name))
            except (SystemExit, ImportError) as reason:
                raise RunError(f"A Harbor task needs a container engine. {reason}", _EITHER) from None
        elif not self.base.is_dir():
            raise InputError(f"There is no folder {self.base}.", "Give --base the folder of a root file system.")
        elif Path.home().resolve().is_relative_to(self.base.resolve()):
            raise InputError(
                f"The base {self.base} holds your home folder.", "Give --base a separate root file system."
            )
        elif os.getuid() not in (0, (self.base / "etc" if (self.base / "etc").is_dir() else self.base).stat().st_uid):
            raise InputError(
                f"The base {self.base} belongs to another user, so a task could not change its files.",
                f'Make it yours: sudo chown -R "$USER": {shlex.quote(str(self.base))}',
            )
        elif not find_bubblewrap():
            raise RunError("--base needs bubblewrap 0.11 or later, which can mount overlays.", _EITHER)
        if self.network:
            context.ask("consent", message="The task will be able to use the network, and this machine's own services.")
        if self.base is None and not self.has_daemon:
            context.ask("consent", message=f"Each episode and replay runs on {self.name}, which may cost money.")
        elif self.base is None and any(task.rglob("*compose.y*ml")):
            context.ask("consent", message="A compose file can give the task's containers your files and devices.")

    def config(self) -> EnvironmentConfig:
        if self.base is None:
            return EnvironmentConfig(type=EnvironmentType(self.name))
        cache = os.path.join(os.environ.get("WORKBENCH_CACHE", "~/.cache/env-workbench"), "harbor")
        settings = {"base": str(self.base), "cache": cache, "network": self.network}
        return EnvironmentConfig(
            import_path=f"{BubblewrapEnvironment.__module__}:BubblewrapEnvironment", kwargs=settings
        )
