"""The user's choices, kept between runs."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Any

from workbench.documents.files import write_file
from workbench.model.errors import InputError
from workbench.model.text import read_bytes
from workbench.targets.user_folders import settings_folder


def _path() -> Path:
    return settings_folder() / "settings.json"


def load_settings() -> dict[str, Any]:
    """What was saved. A missing or damaged file must not keep the app from starting."""
    try:
        settings = json.loads(read_bytes(_path()))
    except (InputError, ValueError, RecursionError):
        return {}
    return settings if isinstance(settings, dict) else {}


def save_setting(name: str, value: str) -> None:
    # On a read-only home the choice still holds for this run.
    with contextlib.suppress(InputError):
        write_file(_path(), json.dumps({**load_settings(), name: value}, indent=2) + "\n", replace=True)
