"""Installing a stranger's dependencies, whose build scripts get the network and none of the user's keys or files."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from workbench.model.errors import InputError
from workbench.targets import bubblewrap, readable, sharing

_NOT_COPIED = shutil.ignore_patterns(".env*", ".venv", "sessions.db*")
_UV_PLACES = ("UV_CACHE_DIR", "UV_CONFIG_FILE")


@dataclass(frozen=True)
class Limits:
    sandbox: bool
    workspace: Path
    may_read: Callable[[str], bool]
    """Whether a requirement that is a path on this machine may be built."""

    def prefix(self, uv: str, python: str, folder: Path, scratch: Path) -> list[str]:
        """The start of a command line that may write to the new interpreter's folder, and to the scratch folder."""
        wheels = (Path(each).absolute() for each in os.environ.get("UV_FIND_LINKS", "").split(",") if each)
        files = [Path(uv), *wheels, *_index_settings()]
        if self.sandbox:
            return bubblewrap.confining([python], [*files, *readable.certificates()], [folder, scratch], network=True)
        files += (*readable.system_files(), *readable.installations_of(python))
        return readable.restricting(readable.without(files, [Path.home(), self.workspace]), [folder, scratch])

    def variables(self, scratch: Path) -> dict[str, str]:
        """With a cache of its own, since a build script could plant a package in the user's."""
        variables = {name: value for name, value in sharing.settings("UV_").items() if name not in _UV_PLACES}
        variables["UV_LINK_MODE"] = "copy"
        if files := _index_settings():
            variables["UV_CONFIG_FILE"] = str(files[0])
        return variables | sharing.named_variables() | dict.fromkeys(("HOME", "TMPDIR"), str(scratch))

    def copied(self, requirement: str, scratch: Path) -> str:
        """A local project is built from a copy, because building writes in its folder."""
        name, bracket, extras = requirement.partition("[")
        source = Path(os.path.expanduser(name)).absolute()
        if not ((name.startswith(".") or os.sep in name or name.endswith(".whl")) and os.path.exists(source)):
            return requirement
        if not self.may_read(requirement):
            raise InputError(
                f"The requirement {requirement} lies outside the environment's folder.",
                "If you trust the environment to read it, name it yourself with --with.",
            )
        copy = scratch / os.urandom(4).hex() / source.resolve().name
        copy.parent.mkdir()
        if source.is_dir():
            shutil.copytree(source, copy, symlinks=True, ignore=_NOT_COPIED)
        else:
            shutil.copy(source, copy)
        return f"{copy}{bracket}{extras}"


def _index_settings() -> list[Path]:
    """uv's settings, which may name the user's own index, unless they hold its login."""
    own = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "uv", "uv.toml")
    files = (Path(os.environ.get("UV_CONFIG_FILE") or own).absolute(), Path("/etc/uv/uv.toml"))
    return [file for file in files if file.is_file() and not sharing.holds_login(file.read_text("utf-8", "replace"))]
