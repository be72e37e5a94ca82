"""What the user shares with isolated or sandboxed code: named variables, and the paths in WORKBENCH_SHARE."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from workbench.model import landlock
from workbench.model.secret_variables import is_secret_name
from workbench.model.target import Options
from workbench.model.values import Json, dumps
from workbench.model.variables import basic_variables

SHARE = "WORKBENCH_SHARE"
ALLOW_WRITES = "WORKBENCH_ALLOW_WRITES"
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy")
_LOGIN_IN_URL = re.compile(r"://[^/\s]*@|://\S*\?\S*=")


def _entries() -> list[str]:
    return [entry for each in os.environ.get(SHARE, "").split(",") if (entry := each.strip())]


def shared_names() -> list[str]:
    return [entry for entry in _entries() if entry.isidentifier()]


def shared_paths() -> list[str]:
    return [os.path.abspath(os.path.expanduser(entry)) for entry in _entries() if not entry.isidentifier()]


def names_in(value: Json) -> set[str]:
    """The variables that it refers to as ${NAME}."""
    return set(re.findall(r"\$\{(\w+)}", dumps(value)))


def holds_login(text: str) -> bool:
    return _LOGIN_IN_URL.search(text) is not None


def named_variables(names: Iterable[str] = ()) -> dict[str, str]:
    """The basic ones, those names, and the shared ones."""
    return basic_variables(*names, *shared_names())


def settings(prefix: str, *names: str) -> dict[str, str]:
    """The variables that say how to reach the network, and a program's own, without any that holds a login."""
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(prefix) or name in (*CERTIFICATES, *_PROXIES, *names)
        if not (is_secret_name(name) or "USERNAME" in name or holds_login(value))
    }


def reach(options: Options) -> str:
    """Ends the sentence "This runs its code …", truthfully for this machine."""
    shared = [*sorted(names_in(options.to_json())), *shared_names(), *shared_paths()]
    shared += () if options.sandbox else filter(None, os.environ.get(ALLOW_WRITES, "").split(os.pathsep))
    but = f" (except {', '.join(dict.fromkeys(shared))}, which you named)" if shared else ""
    if options.launch:
        return "through your launch command, where it can reach all that this command can, keys and files included"
    if options.sandbox:
        return f"in a sandbox, where it can reach its own files, but not the network, your keys or your files{but}"
    if landlock.available():
        return (
            "on your machine, where it can reach its own files, the network and local services, "
            f"but not your keys, your home folder or your workspace{but}"
        )
    return (
        "on your machine, which has no Landlock, so although it is handed none of your keys"
        f"{but}, it can find them, read and change all your files, and reach the network"
    )
