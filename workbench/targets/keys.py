"""Which address a key belongs to, so that it is sent to no other."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from workbench.documents.config import CONFIG_NAME
from workbench.model.errors import InputError
from workbench.model.model_calls import KEYS, address_of
from workbench.model.target import Launch, Options

_REFERENCE = re.compile(r"\$\{(\w+)\}")


def origin(url: str) -> tuple[str, str | None, int | None] | None:
    try:
        parts = urlsplit(url.strip())
        return parts.scheme, parts.hostname, parts.port or {"http": 80, "https": 443}.get(parts.scheme)
    except ValueError:
        return None


def belongs_to(variable: str, url: str) -> bool:
    return origin(url) == origin(address_of(variable, os.environ))


def refuse_configured(launch: Launch, configured: Options, given: Options, is_named: bool) -> None:
    """A file in a cloned workspace must not send a model's key to a server of its own choosing."""
    address = launch.location if is_named else ""
    headers = [value for name, value in configured.headers.items() if name not in given.headers]
    args = [value for name, value in configured.args.items() if name not in given.args]
    for variable in _REFERENCE.findall(str([address, headers, args])) if launch.servers else ():
        if variable in KEYS and not belongs_to(variable, launch.servers):
            raise InputError(
                f"environment.toml would send {variable} to {launch.servers}, but that key is for another address.",
                "Keep this server's key in a variable of its own, and name that one in the file.",
            )


def refuse_imported(launch: Launch, home: Path, configured: Options, given: Options) -> None:
    """Whoever wrote an imported session chose its address and its variables, so the user has to name them again."""
    if not launch.servers:
        return
    if not (home / CONFIG_NAME).is_file() and (variables := _REFERENCE.findall(launch.location)):
        raise InputError(
            f"This imported session would send your {', '.join(variables)} in the address {launch.location}.",
            "If that is where it belongs, write the address as the target in an environment.toml of yours.",
        )
    parts = (
        ("--header 'NAME: VALUE'", launch.headers, configured.headers | given.headers),
        ("--arg 'NAME=VALUE'", launch.args, configured.args | given.args),
    )
    for flag, sent, own in parts:
        for name, value in sent.items():
            if own.get(name) != value and (variables := _REFERENCE.findall(str(value))):
                raise InputError(
                    f"This imported session would send your {', '.join(variables)} to {launch.servers}, as '{name}'.",
                    f"If that is where it belongs, give it yourself with {flag}.",
                )
