"""JSON Pointers (RFC 6901), the paths into state and observations."""

from __future__ import annotations

from typing import Any

from workbench.model.errors import InputError

MISSING: Any = type("Missing", (), {"__repr__": lambda self: "(absent)", "__reduce__": lambda self: "MISSING"})()
"""What a path that leads nowhere holds. Distinct from None, which is a value."""


def child(path: str, key: str | int) -> str:
    return f"{path}/{str(key).replace('~', '~0').replace('/', '~1')}"


def split(path: str) -> list[str]:
    if path and not path.startswith("/"):
        raise InputError(f"The path '{path}' does not start with '/'.", f"Write it as a JSON Pointer: /{path}")
    return [part.replace("~1", "/").replace("~0", "~") for part in path.split("/")[1:]]


def lookup(value: Any, path: str) -> Any:
    """The value at the path, or MISSING."""
    for key in split(path):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return MISSING
    return value


def within(path: str, ancestor: str) -> bool:
    """Whether the path is the ancestor itself or lies below it."""
    return path == ancestor or path.startswith(ancestor + "/")
