"""Word games fetch NLTK's data when they are imported. Here they get an error that says how to fetch it instead."""

from __future__ import annotations

import contextlib
import glob
import linecache
import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import nltk

from workbench.model.errors import RunError

_COLLECTIONS = re.compile(r"all(-\w+)?|book|popular|tests|third-party")
_DOWNLOAD = re.compile(r"nltk\.download\(\s*(\[[^\]]*\]|['\"][\w.-]+['\"])")


def forbid_downloads() -> None:
    nltk.download = _require


def _require(info_or_id: Any = None, *options: Any, **named_options: Any) -> bool:
    names = [info_or_id] if isinstance(info_or_id, str) else list(info_or_id or ())
    if _missing(names):
        # The rest of what that file fetches, so that one command is enough.
        caller = "".join(linecache.getlines(sys._getframe(1).f_code.co_filename))
        raise _error(_missing([*names, *_named_in(caller)]))
    return True


def _named_in(text: str) -> list[str]:
    return re.findall(r"[\w.-]+", " ".join(_DOWNLOAD.findall(text)))


def _missing(names: Iterable[str]) -> list[str]:
    """A collection leaves no folder of its own name, so its absence shows only when a part is looked up."""

    def is_installed(name: str) -> bool:
        patterns = (os.path.join(glob.escape(str(folder)), "*", name) for folder in nltk.data.path)
        return any(glob.glob(pattern) or glob.glob(f"{pattern}.zip") for pattern in patterns)

    return [name for name in dict.fromkeys(names) if not _COLLECTIONS.fullmatch(name) and not is_installed(name)]


def _error(names: list[str]) -> RunError:
    command = shlex.join([sys.executable, "-m", "nltk.downloader", *names])
    return RunError(f"This game needs NLTK data that is not installed: {', '.join(names)}.", f"Fetch it: {command}")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """For a game that reads the data without trying to fetch it."""
    try:
        yield
    except LookupError as error:
        if names := _named_in(str(error)):
            raise _error(names) from None
        raise
