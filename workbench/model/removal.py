"""Removing a folder that an environment has used, whatever modes it set there."""

from __future__ import annotations

import contextlib
import os
import shutil

from workbench.model.short_paths import remove_short_name


def remove_folder(folder: str) -> None:
    remove_short_name(folder)
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)
