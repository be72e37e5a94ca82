"""The user's environment variables that any program may have, because none of them holds a secret."""

from __future__ import annotations

import os

_BASIC = ("HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LANG", "LC_ALL", "TZ")


def basic_variables(*more: str) -> dict[str, str]:
    return {name: os.environ[name] for name in (*_BASIC, *more) if name in os.environ}
