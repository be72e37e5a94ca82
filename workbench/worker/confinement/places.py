"""Where a confined instance may write: its folder, harmless devices, and libraries' caches."""

from __future__ import annotations

import contextlib
import functools
import glob
import importlib.machinery
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from workbench.model.target import Confinement, Launch

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm", "mqueue")
_ACCELERATORS = ("nvidia*", "dri", "kfd", "accel*", "dxg")

# Most libraries use the user's cache folder. These variables move a cache out of it.
_CACHE_VARIABLES = (
    *("XDG_CACHE_HOME", "PIP_CACHE_DIR", "MPLCONFIGDIR", "NUMBA_CACHE_DIR", "TIKTOKEN_CACHE_DIR", "NLTK_DATA"),
    *("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_MODULES_CACHE", "HF_XET_CACHE", "TRANSFORMERS_CACHE"),
    *("TORCH_HOME", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"),
    "PYTHONPYCACHEPREFIX",
)
# And these modules keep theirs elsewhere by default.
_LIBRARIES = {
    "matplotlib": "{config}/matplotlib",
    "triton": "{home}/.triton",
    "nvidia": "{home}/.nv",
    "nltk": "{home}/nltk_data",
    "sklearn": "{home}/scikit_learn_data",
}
# What these hold is installed, or linked into installations. An MCP server is often started by uvx or npx.
_INSTALLED, _LAUNCHERS = ("pypoetry", "pre-commit"), {"UV_CACHE_DIR": "{cache}/uv", "npm_config_cache": "{home}/.npm"}


def is_within(path: str, places: Iterable[str]) -> bool:
    return any(path == place or path.startswith(place.rstrip(os.sep) + os.sep) for place in places)


@dataclass(frozen=True)
class Places:
    """Real paths."""

    open: list[str]
    caches: list[str]
    closed: list[str]
    """Inside the caches. Landlock has no exceptions, so it is the parent alone that refuses these."""

    def allow(self, path: str, is_removal: bool = False) -> bool:
        if is_within(path, self.open):
            return True
        takes_closed = is_removal and any(is_within(each, [path]) for each in self.closed)
        return is_within(path, self.caches) and not is_within(path, self.closed) and not takes_closed


def of_instance(folder: str, launch: Launch, confinement: Confinement) -> Places:
    worker, home = os.path.dirname(folder), os.path.realpath(os.path.expanduser("~"))
    # A worker that is elsewhere has its own copy of the environment, and one for strangers' code its own home.
    copies = [each for each in (launch.root, home) if is_within(os.path.realpath(each), [worker])]
    devices, caches, installed = shared(launch.form == "command")
    # A variable may name a folder that is much more than a cache, such as /tmp.
    caches = [each for each in caches if not (is_within(home, [each]) or is_within(worker, [each]))]
    precious = _real(sys.prefix, launch.root, *installed, *confinement.protected)
    own = _real(folder, *copies, *confinement.writable)
    return Places([*own, *devices], caches, [each for each in precious if is_within(each, caches)])


@functools.cache
def shared(is_command: bool) -> tuple[list[str], list[str], list[str]]:
    """Devices, caches, and installed programs. The parent calls this too, so that its forks need not."""
    devices = [path for name in (*_DEVICES, *_ACCELERATORS) for path in glob.glob(f"/dev/{name}")]
    launchers = [*_named(_LAUNCHERS), *_defaults(_LAUNCHERS.values())]
    needed = [*_named(_CACHE_VARIABLES), *_defaults(["{cache}"]), *(launchers if is_command else ())]
    needed += _defaults(each for name, each in _LIBRARIES.items() if importlib.machinery.PathFinder.find_spec(name))
    for folder in needed:
        with contextlib.suppress(OSError):  # Landlock can only allow a folder that exists.
            os.makedirs(folder, exist_ok=True)
    # A child process may have libraries that this interpreter lacks.
    caches = filter(os.path.isdir, (*needed, *_defaults(_LIBRARIES.values())))
    installed = [*_defaults(f"{{cache}}/{name}" for name in _INSTALLED), *(() if is_command else launchers)]
    return _real(*devices), _real(*caches), installed


def _real(*paths: str) -> list[str]:
    return list(dict.fromkeys(os.path.realpath(path) for path in paths if path))


def _named(variables: Iterable[str]) -> Iterator[str]:
    for name in variables:
        yield from filter(os.path.isabs, map(os.path.expanduser, os.environ.get(name, "").split(os.pathsep)))


def _defaults(patterns: Iterable[str]) -> Iterator[str]:
    home = os.path.expanduser("~")
    for pattern in patterns:
        for given in (os.environ, dict[str, str]()):  # Some libraries ignore these, and an MCP server lacks them.
            cache, config = (given.get(f"XDG_{kind.upper()}_HOME") or f"{home}/.{kind}" for kind in ("cache", "config"))
            yield pattern.format(home=home, cache=cache, config=config)
