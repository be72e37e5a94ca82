"""The user's folders for settings and caches. Every episode asks for them, and finding one takes longer than a step."""

from __future__ import annotations

import functools
import os
from pathlib import Path


def settings_folder() -> Path:
    return _folder("config", os.environ.get("XDG_CONFIG_HOME"), os.environ.get("HOME"))


def cache_folder() -> Path:
    if chosen := os.environ.get("WORKBENCH_CACHE"):
        return Path(chosen)
    return _folder("cache", os.environ.get("XDG_CACHE_HOME"), os.environ.get("HOME"))


@functools.cache
def _folder(kind: str, *variables: str | None) -> Path:
    import platformdirs

    return (platformdirs.user_config_path if kind == "config" else platformdirs.user_cache_path)("env-workbench")
