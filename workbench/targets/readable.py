"""The files that isolated code may read, and the command that holds it to them."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from workbench.model import landlock
from workbench.model.errors import RunError
from workbench.targets import sharing

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Not the whole of /etc, which holds keys that root could read.
_SETTINGS = (
    "alternatives fonts group hosts ld.so.cache localtime mime.types nsswitch.conf os-release passwd ssl/certs "
    "ca-certificates gai.conf host.conf pki/ca-trust pki/tls/certs protocols services ssl/cert.pem ssl/openssl.cnf"
)
SETTINGS = tuple(f"/etc/{name}" for name in _SETTINGS.split())
NAME_SERVERS = "/etc/resolv.conf"

_ALSO_READ = ("/proc", "/sys", "/nix/store", "/dev/random", "/dev/urandom", NAME_SERVERS)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/shm")
_RESTRICT = Path(__file__).parent.parent / "worker" / "restrict.py"
_MOST_LINKS = 20
_WHERE_IT_LOADS = (
    "import json, sys; print(); print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, *sys.path]))"
)


def restricting(readable: Iterable[Path], writable: Iterable[Path], listable: Iterable[Path] = ()) -> list[str]:
    """The start of a command line that can reach only those paths. Empty where the system cannot enforce that."""
    if not landlock.available():
        return []
    rules = [f"write={path}" for path in (*writable, *_DEVICES, *Path("/dev").glob("nvidia*"))]
    rules += (f"read={path}" for path in (*readable, *sharing.shared_paths()))
    rules += (f"list={path}" for path in listable)
    return [sys.executable, "-I", "-S", str(_RESTRICT), *dict.fromkeys(rules), "--"]


def system_files() -> list[Path]:
    return [*map(Path, (*SYSTEM, *SETTINGS, *_ALSO_READ)), *certificates()]


def certificates() -> list[Path]:
    return [Path(os.environ[name]).absolute() for name in sharing.CERTIFICATES if os.environ.get(name)]


def holds_home(folder: Path) -> bool:
    return Path.home().resolve().is_relative_to(folder.resolve())


def without(paths: Iterable[Path], private: Iterable[Path]) -> Iterator[Path]:
    """A path that holds a private one gives way to its other entries, as /usr does to a workspace in /usr/src."""
    hidden = [path.resolve() for path in private]
    for path in (each.resolve() for each in paths):
        if not any(each.is_relative_to(path) for each in hidden):
            yield path
        elif path not in hidden:
            with contextlib.suppress(OSError):
                yield from without([entry for entry in path.iterdir() if not entry.is_symlink()], hidden)


def project_files(folder: Path) -> list[Path]:
    """A folder of the user's, without its hidden files, its sessions, or a .env further down."""
    if holds_home(folder):
        return []
    patterns = (".*", "sessions/sessions.db*", "[!.]*/.env*", "[!.]*/[!.]*/.env*")
    private = (path for pattern in patterns for path in folder.glob(pattern) if not path.is_symlink())
    return list(without([folder], private))


def links_from(python: Path) -> Iterator[Path]:
    """It, and each link on the way to the real program."""
    for _ in range(_MOST_LINKS):
        yield python
        if not python.is_symlink():
            return
        python = Path(os.path.normpath(python.parent / os.readlink(python)))


def installation_of(python: Path) -> Path | None:
    """The virtual environment or installed Python that it lies in, found without running its start-up files."""
    prefix = python.parent.parent
    is_one = (prefix / "pyvenv.cfg").is_file() or any(prefix.glob("lib*/python3*/os.py"))
    return prefix if is_one and not holds_home(prefix) else None


def installations_of(python: str) -> list[Path]:
    return list(filter(None, map(installation_of, links_from(Path(python)))))


def ask_interpreter(python: str) -> tuple[str, list[Path], list[Path]]:
    """For one that the user chose: the real program, its installations, and the other folders that it imports from."""
    try:
        asked = subprocess.run([python, "-c", _WHERE_IT_LOADS], stdin=subprocess.DEVNULL, capture_output=True)
        program, prefix, base, *search_path = json.loads(asked.stdout.splitlines()[-1])
    except (OSError, ValueError, IndexError):
        raise RunError(f"{python} does not run as a Python interpreter.", "Check --python.") from None
    installed = [Path(prefix), Path(base), Path(program)]
    folders = (Path(each).absolute() for each in search_path if each)
    return program, installed, [each for each in folders if not any(map(each.is_relative_to, installed))]
