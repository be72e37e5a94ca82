"""Keeps judges, model calls and Prime's cloud from being reached unasked: every rewind and reload would call again."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from workbench.model.addresses import leads_here

VARIABLE = "WORKBENCH_REMOTE_CALLS"
NOTE = f"Judges and other model calls reach only this machine, unless {VARIABLE}=1 is set."
_MODEL_PATH = re.compile(r"(/(completions|responses|messages|embeddings)|[gG]enerateContent)$")
_CLOUD_HOST = re.compile(r"(^|\.)(primeintellect|pinference)\.(ai|io)$")

refusals: list[str] = []
"""Kept apart from the exceptions, which reward code often swallows."""


class NotSent(Exception):
    pass


def require_local(url: str) -> None:
    host = urlsplit(url).hostname or ""
    if os.environ.get(VARIABLE) != "1" and not leads_here(host):
        refusals.append(f"A call to {host} was not sent. Set {VARIABLE}=1 to allow it, on every replay too.")
        raise NotSent(refusals[-1])


@functools.cache
def install() -> None:
    # The SDKs are stopped above their own retries, which would take seconds and bury the reason.
    for sdk in ("openai", "anthropic"):
        _check_before(f"{sdk}._base_client", ("SyncAPIClient", "AsyncAPIClient"), "request", _check_sdk)
    for library in ("httpx", "httpx2"):
        _check_before(library, ("Client", "AsyncClient"), "send", _check_request)
    if os.environ.get(VARIABLE) != "1":
        os.environ.setdefault("OPENAI_API_KEY", "no-key-was-set")  # A judge's client cannot be built without one.


def _check_sdk(client: Any, *args: Any, **kwargs: Any) -> None:
    require_local(str(client.base_url))


def _check_request(client: Any, request: Any, **kwargs: Any) -> None:
    url = request.url
    if _CLOUD_HOST.search(url.host) or (request.method == "POST" and _MODEL_PATH.search(url.path)):
        require_local(str(url))


def _check_before(module: str, classes: tuple[str, ...], method: str, check: Callable[..., None]) -> None:
    if importlib.util.find_spec(module.partition(".")[0]) is not None:
        for name in classes:
            owner = getattr(importlib.import_module(module), name)
            setattr(owner, method, _checked(getattr(owner, method), check))


def _checked(original: Callable[..., Any], check: Callable[..., None]) -> Callable[..., Any]:
    @functools.wraps(original)
    def checked(*args: Any, **kwargs: Any) -> Any:
        check(*args, **kwargs)
        return original(*args, **kwargs)

    return checked
