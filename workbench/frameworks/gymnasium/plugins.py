"""Finding the installed package that registers a Gymnasium id. Since 1.0, Gymnasium loads no plug-ins itself."""

from __future__ import annotations

import contextlib
import importlib.metadata
import re
from collections.abc import Iterator

_REGISTERING_FILE = re.compile(r"(\w+)/(?:envs/)?(?:__init__|regist\w*)\.py")


def plugins_for(name: str) -> list[str]:
    """Packages that depend on Gymnasium and spell ids of that family, such as "MiniGrid-…". Nothing is imported."""
    family = re.split(r"[-/]", name)[0]
    spelling = re.compile(rf"""["']{re.escape(family)}[-/]""")
    return sorted({package for package, text in _registering_files() if family and spelling.search(text)})


def _registering_files() -> Iterator[tuple[str, str]]:
    for distribution in importlib.metadata.distributions():
        if any(re.match(r"gymnasium(?![\w-])", needed, re.IGNORECASE) for needed in distribution.requires or ()):
            for file in distribution.files or ():
                if (match := _REGISTERING_FILE.fullmatch(file.as_posix())) and match[1] not in (
                    "gymnasium",
                    "workbench",
                ):
                    with contextlib.suppress(OSError, ValueError):
                        yield match[1], file.read_text("utf-8")
