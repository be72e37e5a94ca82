"""Letting the user choose among a folder's environments, and keeping the choice."""

from __future__ import annotations

import os
import shlex
from pathlib import Path

from workbench.documents.config import CONFIG_NAME, config_text
from workbench.documents.files import write_file
from workbench.model.errors import InputError
from workbench.model.target import Options
from workbench.model.text import read_text

_MOST_LISTED = 30


class SeveralEnvironments(InputError):
    """`targets` are written from the folder."""

    def __init__(self, folder: Path, targets: list[str]) -> None:
        self.targets, self._config = targets, folder / CONFIG_NAME
        self.question = f"{folder} holds several environments. Your choice is saved in {self._config}."
        shown = Path(os.path.relpath(folder)) if folder.is_relative_to(Path.cwd()) else folder
        lines = [shlex.quote(f"{shown}/{target}".removeprefix("./")) for target in targets[:_MOST_LISTED]]
        lines += [f"and {len(targets) - _MOST_LISTED} more"] * (len(targets) > _MOST_LISTED)
        super().__init__(
            "\n  ".join([f"{folder} holds several environments:", *lines]),
            f"Name one as the target, as in: workbench play {lines[0]}\n"
            f'To keep the choice, put target = "{targets[0]}" in {shown / CONFIG_NAME}',
        )

    def choose(self, target: str) -> None:
        """Saves the answer in the folder's environment.toml, keeping what else is there."""
        import tomlkit

        path = self._config
        document = tomlkit.parse(read_text(path) if path.is_file() else config_text(None, Options()))
        document["target"] = target
        write_file(path, tomlkit.dumps(document), replace=True)
