"""Keeps an environment from calling a model unasked: every replay, rewind and trial would pay for the call again."""

from __future__ import annotations

import contextlib
import functools
import mmap
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlsplit

from workbench.model.addresses import needs_no_proxy
from workbench.model.model_calls import Permission, is_model_call, not_sent
from workbench.model.record import replace
from workbench.model.step import UNSENT, ModelReply, Step
from workbench.worker.import_hooks import after_import

NOTES_VARIABLE = "WORKBENCH_CALL_NOTES"
"""Gives `Guard.notes` to a program that the environment starts."""

_AWS_MODELS = ("bedrock-runtime", "bedrock-agent-runtime", "sagemaker-runtime")
_LONGEST_HOST = 255
_APP_TRANSPORTS = ("ASGITransport", "WSGITransport", "_TestClientTransport")


class NotSent(Exception):
    pass


class Guard:
    def __init__(self) -> None:
        self.permission: Permission = "none"
        self.allows_play = True
        self.notes = ""
        """The stem of two files. Programs may call while STEM.allowed exists, and add each refusal to STEM.refused."""
        self.is_inherited = False
        self._has_programs = mmap.mmap(-1, 1)  # A fork may be the one to start them.
        self._refused: list[str] = []
        self._process = os.getpid()
        self._from_forks: mmap.mmap | None = None
        self._while_loading: int | None = None
        self._before_episode = 0

    def watch_forks(self) -> None:
        """A grader may call from a pool of forked processes, which then leave the host in memory that they share."""
        self._process, self._from_forks = os.getpid(), self._from_forks or mmap.mmap(-1, _LONGEST_HOST)
        self._from_forks[0], self._has_programs = 0, mmap.mmap(-1, 1)

    def permit(self, permission: Permission) -> None:
        has_changed, self.permission = permission != self.permission, permission
        if has_changed and self._has_programs[0]:
            self.share_with_programs()

    def share_with_programs(self) -> None:
        self._has_programs[0] = 1
        with contextlib.suppress(OSError):
            if self.allows:
                os.close(os.open(f"{self.notes}.allowed", os.O_WRONLY | os.O_CREAT, 0o600))
            else:
                os.unlink(f"{self.notes}.allowed")

    @property
    def refused(self) -> list[str]:
        """Each call's host. Kept apart from the exceptions, which reward code often swallows."""
        if (shared := self._from_forks) and shared[0] and os.getpid() == self._process:
            self._refused.append(shared[:].rstrip(b"\0").decode("utf-8", "replace"))
            shared[0] = 0
        if self._has_programs[0] and os.getpid() == self._process:
            with contextlib.suppress(OSError), open(f"{self.notes}.refused", "r+", errors="replace") as file:
                self._refused += file.read().split()
                file.truncate(0)
        return self._refused

    @property
    def allows(self) -> bool:
        if self.is_inherited:
            return os.path.exists(f"{self.notes}.allowed")
        return self.permission == "asked" or (self.permission == "playing" and self.allows_play)

    def require(self, url: object) -> None:
        """Raises NotSent, unless calls are allowed or the address is on this machine."""
        if not self.allows and not needs_no_proxy(host := urlsplit(str(url)).hostname or ""):
            self.refused.append(host)
            if self.is_inherited:
                with contextlib.suppress(OSError), open(f"{self.notes}.refused", "a") as file:
                    print(host or "?", file=file)
            elif self._from_forks and os.getpid() != self._process:
                self._from_forks[:] = (host or "?").encode()[:_LONGEST_HOST].ljust(_LONGEST_HOST, b"\0")
            raise NotSent(not_sent(host))

    def begin_episode(self) -> None:
        if self._while_loading is None:
            self._while_loading = len(self.refused)
        if self.permission != "none":
            del self.refused[self._while_loading :]
        self._before_episode = 0 if self._while_loading else len(self.refused)

    def onto(self, step: Step) -> Step:
        """Marks each step that may differ from the trainer's, which is any that follows a refusal in its episode."""
        # What stood in for an answer in an earlier episode may have been cached, and be scored again.
        is_scored = step.reward is not None or step.terms
        if hosts := self.refused[0 if is_scored else self._before_episode :]:
            return replace(step, replies=tuple(ModelReply(UNSENT, host) for host in dict.fromkeys(hosts)))
        return step


guard = Guard()


def inherit() -> None:
    """In a Python that the environment has started."""
    if notes := os.environ.get(NOTES_VARIABLE):
        guard.notes, guard.is_inherited = notes, True
        install()


def install() -> None:
    guard.watch_forks()
    # SDKs are stopped above their own retries, which would take seconds and bury the reason.
    sdk = _checking(("SyncAPIClient", "AsyncAPIClient"), "request", _sdk)
    httpx = _checking(("Client", "AsyncClient"), "send", _httpx)
    after_import(
        {
            "openai._base_client": sdk,
            "anthropic._base_client": sdk,
            "botocore.client": _checking(("BaseClient",), "_make_api_call", _botocore),
            "httpx": httpx,
            "httpx2": httpx,
            "requests.sessions": _checking(("Session",), "send", _requests),
            "aiohttp.client": _checking(("ClientSession",), "_request", _aiohttp),
            "urllib.request": _checking(("OpenerDirector",), "open", _urllib),
            "urllib3.connectionpool": _checking(("HTTPConnectionPool",), "urlopen", _connection),
            "http.client": _checking(("HTTPConnection",), "request", _connection),
        }
    )


def _checking(classes: tuple[str, ...], method: str, check: Callable[..., None]) -> Callable[[ModuleType], None]:
    def wrap(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if not guard.allows:
                with contextlib.suppress(TypeError, ValueError):  # The library reports a malformed call itself.
                    check(*args, **kwargs)
            try:
                return original(*args, **kwargs)
            except BaseException as error:  # An agent may be shown the traceback, which has no such frame in training.
                error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                raise

        return checked

    def hook(module: ModuleType) -> None:
        for name in classes:
            with contextlib.suppress(AttributeError):  # The user's own module may have a library's name.
                owner = getattr(module, name)
                setattr(owner, method, wrap(getattr(owner, method)))

    return hook


def _check(method: str, url: object, body: Any) -> None:
    parts = urlsplit(str(url))
    if is_model_call(method, parts.hostname or "", unquote(parts.path).rstrip("/"), body):
        guard.require(url)


def _sdk(client: Any, *args: Any, **kwargs: Any) -> None:
    guard.require(client.base_url)


def _botocore(client: Any, *args: Any, **kwargs: Any) -> None:
    if client.meta.service_model.service_name in _AWS_MODELS:
        guard.require(client.meta.endpoint_url)


def _httpx(client: Any, request: Any, **kwargs: Any) -> None:
    # An app in this process costs nothing, and its own calls are checked in turn.
    if type(getattr(client, "_transport", None)).__name__ not in _APP_TRANSPORTS:
        _check(request.method, request.url, getattr(request, "_content", None))


def _requests(session: Any, request: Any, **kwargs: Any) -> None:
    _check(getattr(request, "method", None) or "", request.url, getattr(request, "body", None))


def _aiohttp(session: Any, method: str, str_or_url: Any, *, json: Any = None, data: Any = None, **kwargs: Any) -> None:
    _check(method, session._build_url(str_or_url), json or data)


def _urllib(opener: Any, fullurl: Any, data: Any = None, *args: Any, **kwargs: Any) -> None:
    body = data or getattr(fullurl, "data", None)
    _check("POST" if body else "GET", getattr(fullurl, "full_url", fullurl), body)


def _connection(connection: Any, method: str, url: str, body: Any = None, *args: Any, **kwargs: Any) -> None:
    # Through a proxy, the real host is in the URL or at the tunnel's end.
    host = getattr(connection, "_tunnel_host", None) or connection.host
    _check(method, f"//{f'[{host}]' if ':' in host else host}{url}" if url.startswith("/") else url, body)
