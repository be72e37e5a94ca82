"""How an environment is named and started."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from workbench.model.model_calls import Permission
from workbench.model.record import Record
from workbench.model.values import Json

SANDBOXES = ("bubblewrap",)
Form = Literal["id", "command", "function", "folder", "data", "url"]
"""Targets are written SCHEME:ID, SCHEME:COMMAND, SCHEME:FILE.py:FUNCTION, or as a folder, a data file or a URL."""
ForkPoint = Literal["imported", "opened"]
"""How far a template has loaded: its module is imported, or the environment is also constructed, with its scenarios."""


@dataclass(frozen=True)
class Options(Record):
    """What the user gave beside a target. Whatever is unset comes from environment.toml."""

    args: dict[str, Json] = field(default_factory=dict)
    python: str | None = None
    requirements: tuple[str, ...] = ()
    timeout: float | None = None
    headers: dict[str, str] = field(default_factory=dict)
    """For a server. A value names its secrets as `${VARIABLE}`."""
    sandbox: str | None = None
    launch: str | None = None
    """A command that carries stdio to wherever the worker is to run."""

    @property
    def runs_elsewhere(self) -> bool:
        return self.sandbox is not None or bool(self.launch)

    def anchored(self, folder: Path) -> Options:
        """These options, with a relative interpreter path taken from that folder."""
        is_local = self.python is not None and (folder / self.python).exists()
        return replace(self, python=str(folder / (self.python or ""))) if is_local else self

    def over(self, base: Options) -> Options:
        """These options, with the base's filling the gaps."""
        own_interpreter = self.python is not None or bool(self.requirements)
        if self.launch:  # The base's interpreter is on this machine.
            base = replace(base, python=None, requirements=())
        return Options(
            args={**base.args, **self.args},
            python=self.python if own_interpreter else base.python,
            requirements=tuple(dict.fromkeys((*(() if self.python else base.requirements), *self.requirements))),
            timeout=base.timeout if self.timeout is None else self.timeout,
            headers={**base.headers, **self.headers},
            sandbox=self.sandbox or base.sandbox,
            launch=self.launch or (None if own_interpreter or self.sandbox else base.launch),
        )


@dataclass(frozen=True)
class Launch(Record):
    """What the worker needs to load an environment."""

    scheme: str
    """`file`, `module`, `url`, `hf`, or a framework's scheme."""
    location: str
    """The absolute path, module name, registry id, command or URL."""
    root: str
    """The folder that the environment's relative paths start from."""
    attribute: str | None = None
    owns_root: bool = False
    """Whether everything in the root belongs to this environment."""
    workspace: str | None = None
    args: dict[str, Json] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Json] = field(default_factory=dict)
    """The tables of environment.toml that a host reads, by name."""
    server_python: str | None = None
    """For a command: the interpreter whose programs come first on its PATH."""
    form: Form | None = None
    """What the location is, where the scheme is a framework's."""
    servers: str = ""
    """The addresses of the running servers that playing it acts on, if there are any."""
    chosen: str = ""
    """For the user: what the search of a folder chose, and why."""
    entries: tuple[str, ...] = ()
    """For the form `folder`: what the search found to open, each as FILE.py or FILE.py:Name from that folder."""

    @property
    def file(self) -> str | None:
        """The Python file that the target names, if it names one."""
        return self.location if self.scheme == "file" or self.form == "function" else None


@dataclass(frozen=True)
class Confinement(Record):
    """An instance may write only in its own folder and in libraries' caches, and what is here changes that."""

    writable: tuple[str, ...] = ()
    """What the user has allowed besides."""
    protected: tuple[str, ...] = ()
    """These stay closed even if they lie in a cache."""
    required: bool = True
    """Whether the user must be asked, on a system that cannot confine."""


@dataclass(frozen=True)
class InstanceSetup(Record):
    """How one instance differs from another of the same launch."""

    sources: dict[str, str] = field(default_factory=dict)
    """Python source by absolute path, used in place of what is on disk."""
    render: bool = False
    capture: bool = True
    traced_file: str | None = None
    """Where a term that will be traced is written. Code that is running by then can no longer be instrumented."""
    model_calls: Permission = "none"
    """While it loads."""
    confinement: Confinement | None = field(default_factory=Confinement)
    may_fork: bool = False
    """Whether it may be a fork of a process that has already loaded the environment."""
