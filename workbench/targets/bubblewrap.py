"""The command that confines a worker: a read-only system, a private /tmp, and no network or home."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.model.errors import RunError
from workbench.targets.readable import NAME_SERVERS, SETTINGS, SYSTEM, installation_of, links_from
from workbench.targets.sharing import shared_paths


def confining(
    interpreters: Iterable[str], readable: Iterable[Path] = (), writable: Iterable[Path] = (), network: bool = False
) -> list[str]:
    """The start of a command line that runs those interpreters in a sandbox. Raises if there can be none."""
    program = shutil.which("bwrap")
    if program is None:
        hint = "Install it (apt install bubblewrap; Linux only), or leave out --sandbox."
        raise RunError("The sandbox needs bubblewrap, and there is no bwrap on PATH.", hint)
    command = [program, "--unshare-all", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    if network:
        command += ["--share-net", "--ro-bind-try", NAME_SERVERS, NAME_SERVERS]
    for path in (*SYSTEM, *SETTINGS):
        command += ["--ro-bind-try", path, path]
    for mount in dict.fromkeys(mount for python in interpreters for mount in _mounts_for(Path(python))):
        command += mount
    for path in (*map(str, readable), *shared_paths()):
        if not any(map(Path(path).is_relative_to, (*SYSTEM, *SETTINGS))):
            command += ["--ro-bind-try", path, path]
    for path in map(str, writable):
        command += ["--bind", path, path]
    command += ["--remount-ro", "/", "--chdir", "/tmp", "--"]
    trial = subprocess.run([*command, "/bin/sh", "-c", ":"], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if trial.returncode:
        hint = "It needs user namespaces, which containers and some distributions turn off. Nothing was run."
        raise RunError(f"bubblewrap cannot make a sandbox here: {trial.stderr.strip()}", hint)
    return command


def _mounts_for(python: Path) -> Iterator[tuple[str, str, str]]:
    """Found by following links, since asking the interpreter would run its start-up code unconfined."""
    for link in links_from(python):
        if any(map(link.is_relative_to, SYSTEM)):
            pass
        elif prefix := installation_of(link):
            yield "--ro-bind", str(prefix), str(prefix)
        elif link.is_symlink():
            yield "--symlink", os.readlink(link), str(link)
        else:
            hint = "Give --python the real program or a virtual environment, not a wrapper script."
            raise RunError(f"The sandbox cannot hold {link} without more of this machine.", hint)
