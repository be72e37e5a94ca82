"""Writing a file all at once or not at all."""

from __future__ import annotations

import contextlib
import os
import uuid
from pathlib import Path

from workbench.model.errors import InputError


class AlreadyExists(InputError):
    """The file is there, and the caller did not ask to replace it."""


def write_file(path: Path, text: str, replace: bool = False) -> None:
    if not replace and os.path.lexists(path):
        raise AlreadyExists(f"{path} already exists.", "Choose another name, or add --force to replace it.")
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror}.", "Check the folder and the free space.") from None
