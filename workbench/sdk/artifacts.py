"""The data that fills a world, kept apart from its code so that either can be swapped."""

from __future__ import annotations

import copy
import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from workbench.model import limits
from workbench.model.errors import InputError, suggest
from workbench.sdk.rows import DATA_SUFFIXES, YamlParser, read_data


class Artifact:
    """A data file, which is parsed, or any other file or a folder, which is copied."""

    def __init__(self, name: str, folders: Iterable[Path], parse_yaml: YamlParser) -> None:
        places = [Path(os.path.normpath(folder / name)) for folder in folders]  # Its last part names the copy.
        self._path = next((place for place in places if os.path.exists(place)), places[0])
        if not os.path.exists(self._path):
            nearby = [entry.name for entry in self._path.parent.glob("*")]
            raise InputError(f"There is no artifact {self._path}.", suggest(self._path.name, nearby))
        self._is_data = self._path.is_file() and self._path.suffix.lower() in DATA_SUFFIXES
        self._data = read_data(self._path, parse_yaml) if self._is_data else None
        limits.ARTIFACT.check(sum(file.stat().st_size for file in self._files()), self._path)

    def _files(self) -> Iterable[Path]:
        return filter(Path.is_file, (self._path, *sorted(self._path.rglob("*"))))

    def digest(self) -> str:
        total = hashlib.sha256()
        for file in self._files():
            total.update(ascii((file.relative_to(self._path).as_posix(), file.stat().st_size)).encode())
            with file.open("rb") as stream:
                while block := stream.read(1 << 20):
                    total.update(block)
        return total.hexdigest()

    def for_episode(self, workdir: Path) -> Any:
        """A copy that the episode may change: the data, or its path in the working folder."""
        if self._is_data:
            return copy.deepcopy(self._data)
        if self._path.is_dir():
            return Path(shutil.copytree(self._path, workdir / self._path.name))
        return Path(shutil.copy(self._path, workdir))
