"""Importing the user's code, always compiled from source, so that stale bytecode can never run."""

from __future__ import annotations

import importlib
import importlib.util
import io
import linecache
import os
import sys
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType

from workbench.model import limits
from workbench.model.failure import is_user_code
from workbench.model.target import Launch


class Loader:
    def __init__(self, pinned: dict[str, str]) -> None:
        self._pinned = pinned
        self.sources: dict[str, str] = {}
        """The text of each of the user's modules, as it was compiled."""
        self._module_names: dict[str, None] = {}

    def install(self, launch: Launch) -> None:
        sys.path[:0] = [folder for folder in dict.fromkeys((launch.root, launch.workspace)) if folder]
        importlib.invalidate_caches()
        from_cache = SourceFileLoader.get_code

        def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
            if not is_user_code(loader.path):
                return from_cache(loader, name)
            self._module_names[name] = None
            return self._compile(os.path.abspath(loader.path))

        # Patched on the class, so that it holds for editable installs and hand-made specs too.
        SourceFileLoader.get_code = get_code  # type: ignore[assignment]

    def _compile(self, path: str) -> CodeType:
        text = self.sources[path] = self._pinned[path] if path in self._pinned else read_source(path)
        # Tracebacks, traces and pdb then show the text that ran, whatever has been saved since.
        linecache.cache[path] = (len(text), None, io.StringIO(text).readlines(), path)
        return compile(text, path, "exec", dont_inherit=True)

    def modules(self) -> list[ModuleType]:
        return list(filter(None, map(sys.modules.get, self._module_names)))


def read_source(path: str) -> str:
    limits.TEXT.check(os.path.getsize(path), path)
    with open(path, "rb") as file:
        return importlib.util.decode_source(file.read())
