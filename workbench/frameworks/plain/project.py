"""The author's files around the class, which often say what its signatures do not."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.frameworks.shared.manifest import Manifest
from workbench.model.failure import is_user_code
from workbench.model.project import MANIFEST
from workbench.model.text import read_start

_MOST_FILES = 300
_DEEPEST_FOLDER = 3
_DATA = (".json", ".jsonl", ".yaml", ".yml", ".csv")
_FIELD_OF_REWARD = re.compile(r"""\b(?:\w*reward\w*|rew)["'\]]*(?:\.get\(["']|\.|\[["'])(\w+)""")


class Project:
    """Without a manifest, nothing marks where a project ends, so only the modules already imported count."""

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def modules(self) -> list[ModuleType]:
        loaded = (each for each in list(sys.modules.values()) if type(each) is ModuleType)
        return [each for each in loaded if is_user_code(vars(each).get("__file__") or "<none>")]

    def members(self, stems: str = "") -> Iterator[Any]:
        """Those of the imported modules, and then of the files whose path matches, which are imported for it."""
        for module in self.modules():
            yield from list(vars(module).values())
        for path in self._files if stems else ():
            dotted = ".".join(path.relative_to(self.manifest.folder).with_suffix("").parts).removesuffix(".__init__")
            if path.suffix == ".py" and re.fullmatch(stems, dotted.rpartition(".")[2]):
                yield from list(getattr(self.imported(dotted), "__dict__", {}).values())

    def imported(self, dotted: str) -> ModuleType | None:
        """None if it cannot be imported: the environment itself runs without it."""
        with contextlib.suppress(Exception):
            return importlib.import_module(dotted)
        return None

    def code(self) -> str:
        """Of the imported modules."""
        return "\n".join(_text(Path(each.__file__ or "")) for each in self.modules())

    def data(self) -> str:
        """The names and the starts of the data files."""
        files = (path for path in self._files if path.suffix in _DATA and path.name != MANIFEST)
        return "\n".join(f"'{path.stem}' '{path.parent.name}' {_text(path)}" for path in files)

    def reward_fields(self) -> set[str]:
        """The fields of a reward that its own code reads."""
        texts = [_text(path) for path in self._files if path.suffix == ".py" and "test" not in path.stem]
        return set(_FIELD_OF_REWARD.findall("\n".join(texts) or self.code()))

    @functools.cached_property
    def _files(self) -> list[Path]:
        found: list[Path] = []
        for folder, folders, names in os.walk(self.manifest.folder) if self.manifest.data else ():
            is_deep = len(Path(folder).relative_to(self.manifest.folder).parts) >= _DEEPEST_FOLDER
            folders[:] = [] if is_deep else sorted(name for name in folders if _is_own(Path(folder, name)))
            found += (Path(folder, name) for name in sorted(names) if name.endswith((".py", *_DATA)))
            if len(found) > _MOST_FILES:
                break
        return found[:_MOST_FILES]


def _is_own(folder: Path) -> bool:
    is_other = any((folder / name).exists() for name in ("pyvenv.cfg", MANIFEST))
    return not (is_other or folder.name.startswith((".", "__")) or folder.name == "node_modules")


@functools.cache
def _text(path: Path) -> str:
    return read_start(path)
