"""A server's URL, and plain HTTP requests to it."""

from __future__ import annotations

import contextlib
import functools
import ssl
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import httpx

from workbench.model.addresses import needs_no_proxy
from workbench.model.errors import InputError, RunError

_TIMEOUT = httpx.Timeout(25.0, connect=10.0)


@functools.cache
def certificates() -> ssl.SSLContext:
    """Slow to load, so made once in the parent."""
    return httpx.create_ssl_context()


class Address:
    """Redirects are not followed, since the headers may hold credentials meant for this server alone."""

    def __init__(self, url: str, headers: dict[str, str]) -> None:
        try:
            parts = urlsplit(url)
            if not parts.hostname or parts.port == 0:
                raise ValueError("it names no host and port")
        except ValueError as error:
            raise InputError(f"{url} is not a URL: {error}.", "Write it as http://127.0.0.1:8000") from None
        self.headers = headers
        self.path = parts.path.rstrip("/")
        self._secure = "s" if parts.scheme in ("https", "wss") else ""
        self._parts = parts

    def __str__(self) -> str:
        return self._parts.geturl()

    @property
    def is_loopback(self) -> bool:
        return needs_no_proxy(self._parts.hostname or "")

    def without(self, ending: str) -> Address:
        return Address(self._parts._replace(path=self.path.removesuffix(ending)).geturl(), self.headers)

    def url(self, path: str = "", scheme: str = "http") -> str:
        whole = self.path + path if path else self._parts.path
        return self._parts._replace(scheme=scheme + self._secure, path=whole, fragment="").geturl()

    def socket_url(self, path: str) -> str:
        return self.url(path, "ws")

    @contextlib.contextmanager
    def request(
        self, method: str, path: str, body: Any = None, headers: dict[str, str] | None = None
    ) -> Iterator[httpx.Response]:
        """The response with its body still unread, since it may be a stream that never ends."""
        try:
            with (
                httpx.Client(verify=certificates(), trust_env=not self.is_loopback, timeout=_TIMEOUT) as client,
                client.stream(method, self.url(path), json=body, headers=self.headers | (headers or {})) as response,
            ):
                yield response
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = str(error).rstrip(".") or type(error).__name__
            raise RunError(
                f"Cannot reach {self}: {reason}.", "Check the URL, and that the server is running."
            ) from None

    def json(self, path: str, body: Any = None) -> Any:
        """The answer to a GET, or to a POST of the body. None if the server has no such thing."""
        with self.request("GET" if body is None else "POST", path, body) as response:
            return json_in(response) if response.is_success else None


def json_in(response: httpx.Response) -> Any:
    if "json" not in response.headers.get("content-type", ""):
        return None
    response.read()
    try:
        return response.json()
    except ValueError:
        return None
