"""A model behind an OpenAI-compatible chat-completions endpoint."""

from __future__ import annotations

import contextlib
import email.utils
import json
import os
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit

from workbench.drivers.cancellation import raise_if_cancelled
from workbench.drivers.replies import Reply, ReplyBuilder, Unusable
from workbench.model.addresses import needs_no_proxy
from workbench.model.errors import InputError, RunError
from workbench.model.secrets import Secrets, refuse_credentials, refuse_credentials_in
from workbench.model.text import clip

if TYPE_CHECKING:
    import httpx

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"

_POLL_SECONDS = 0.05
_FIRST_WAIT_SECONDS = 0.5
_RETRIED_STATUSES = (408, 409, 425, 429)
_LARGEST_REPLY = 64 << 20


class ModelError(RunError):
    """The endpoint gave no usable reply."""

    status: int | None = None
    """Of the HTTP response, where it refused the request."""


class ModelTimeout(ModelError):
    """The model was still working when its time ran out."""


@dataclass(frozen=True)
class Endpoint:
    """Holds no key, only the name of its variable, so it is safe to store."""

    model: str
    base_url: str
    key_variable: str = DEFAULT_KEY_VARIABLE
    sampling: dict[str, Any] = field(default_factory=dict)
    """Further fields of each request, such as temperature."""
    timeout: float = 300.0
    """For one attempt at one reply. Also the longest wait that a Retry-After is granted."""
    retries: int = 4

    @classmethod
    def named(cls, model: str, base_url: str | None = None, **settings: Any) -> Endpoint:
        """There is no default address, so that nothing reaches a paid service unasked."""
        url = base_url or os.environ.get("OPENAI_BASE_URL")
        example = "such as http://127.0.0.1:8080/v1"
        if not url:
            raise InputError(f"Where is the model {model}?", f"Add --base-url or set OPENAI_BASE_URL, {example}.")
        refuse_credentials_in(url)
        try:
            parts = urlsplit(url)
            is_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_url = False
        if not is_url:
            raise InputError(f"{url} is not an HTTP address.", f"Give the endpoint's base, {example}.")
        endpoint = cls(model, url, **{name: value for name, value in settings.items() if value is not None})
        refuse_credentials(endpoint.sampling)
        if endpoint.key_variable != DEFAULT_KEY_VARIABLE and endpoint.key_variable not in os.environ:
            # Not quoted, in case the key itself was given.
            raise InputError("The variable that --key-variable names is not set.", "Give its name, not the key.")
        return endpoint

    @property
    def url(self) -> str:
        parts = urlsplit(self.base_url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        return parts._replace(path=path).geturl()


class _Passing(Exception):
    """A failure that another attempt may not meet."""

    def __init__(self, reason: str, wait: float | None = None) -> None:
        super().__init__(reason)
        self.wait = wait


class Chat:
    """Safe to share between threads. Waiting on it can be cancelled like a step."""

    def __init__(self, endpoint: Endpoint) -> None:
        import httpx

        self.endpoint = endpoint
        self._key = os.environ.get(endpoint.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{endpoint.key_variable} holds characters that no key has.", "Set it again.")
        is_local = needs_no_proxy(urlsplit(endpoint.base_url).hostname or "")
        self._secrets = Secrets()
        if self._key:
            self._secrets.remember(endpoint.key_variable)
        self._url, self._sampling = self._secrets.expand([endpoint.url, endpoint.sampling])
        self._client = httpx.Client(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=httpx.Timeout(endpoint.timeout + 1, connect=10),
            limits=httpx.Limits(max_connections=None),
            trust_env=not is_local,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def complete(
        self, messages: Sequence[dict[str, Any]], watch: Callable[[str], object] = lambda news: None, **fields: Any
    ) -> Reply:
        """The whole reply: a stream that is cut is asked for again. `watch` is told the text so far, and of retries."""
        request = {
            "model": self.endpoint.model,
            "messages": messages,
            "stream": True,
            **fields,
            **self._sampling,
        }
        if request["stream"]:
            request.setdefault("stream_options", {"include_usage": True})
        body = json.dumps({name: value for name, value in request.items() if value is not None}).encode()
        retries = 0
        while True:
            try:
                return replace(self._attempt(body, watch), retries=retries)
            except _Passing as failure:
                wait = (
                    _FIRST_WAIT_SECONDS * 2**retries * random.uniform(0.75, 1) if failure.wait is None else failure.wait
                )
                if retries >= self.endpoint.retries or wait > self.endpoint.timeout:
                    asked = f" It asks for a wait of {wait:.0f} s." if wait > self.endpoint.timeout else ""
                    message = f"{self.endpoint.url} gave no reply in {retries + 1} attempt(s): {failure}{asked}"
                    raise ModelError(message, "Check that the server is up, or try later.") from None
                retries += 1
                watch(f"{failure} Trying again in {wait:.1f} s.")
                pause(wait)

    def complete_as_asked(self, request: dict[str, Any]) -> Reply:
        """For a request that holds a `response_format`, which is dropped if the server does not know it."""
        try:
            return self.complete(**request)
        except ModelError as error:
            if error.status not in (400, 422) or not request.get("response_format"):
                raise
        return self.complete(**{name: value for name, value in request.items() if name != "response_format"})

    def _attempt(self, body: bytes, watch: Callable[[str], object]) -> Reply:
        """On a thread of its own, since a blocked read cannot be interrupted."""
        outcome: SimpleQueue[Reply | Exception] = SimpleQueue()
        abandoned, builder = threading.Event(), ReplyBuilder()

        def request() -> None:
            try:
                outcome.put(self._request(body, builder, abandoned))
            except Exception as failure:
                outcome.put(failure)

        threading.Thread(target=request, name="model request", daemon=True).start()
        deadline = time.monotonic() + self.endpoint.timeout
        try:
            while time.monotonic() < deadline:
                raise_if_cancelled()
                with contextlib.suppress(Empty):
                    result = outcome.get(timeout=_POLL_SECONDS)
                    if isinstance(result, Exception):
                        raise result
                    return result.without(self._hidden)
                watch(self._hidden(builder.latest))
        finally:
            abandoned.set()
        raise ModelTimeout(
            f"The model gave no whole reply within {self.endpoint.timeout:g} s.", "Raise --model-timeout."
        )

    def _request(self, body: bytes, builder: ReplyBuilder, abandoned: threading.Event) -> Reply:
        import httpx

        try:
            with self._client.stream("POST", self._url, content=body) as response:
                chunks = _limited(response.iter_bytes(), abandoned)
                if not response.is_success:
                    raise self._refusal(response, b"".join(chunks))
                return builder.read(chunks, "event-stream" in response.headers.get("content-type", ""))
        except (httpx.TransportError, httpx.DecodingError, Unusable) as failure:
            raise _Passing(self._hidden(str(failure).rstrip(".") or type(failure).__name__) + ".") from None

    def _refusal(self, response: httpx.Response, body: bytes) -> Exception:
        status, text = response.status_code, body.decode("utf-8", "replace")
        with contextlib.suppress(ValueError, LookupError, TypeError):
            text = str(json.loads(text)["error"]["message"])
        reason = f"HTTP {status}: {clip(self._hidden(' '.join(text.split())), 300).rstrip('.')}."
        if status in _RETRIED_STATUSES or status >= 500:
            return _Passing(reason, retry_after(response.headers.get("retry-after", "")))
        hint = "Check --model, and that --base-url ends where the API begins, often in /v1."
        if status in (401, 403):
            hint = f"Put a valid key in {self.endpoint.key_variable}, or name another variable with --key-variable."
        error = ModelError(f"{self.endpoint.url} refused the request. {reason}", hint)
        error.status = status
        return error

    def _hidden(self, text: str) -> str:
        """Servers quote the key in their errors."""
        for secret, placeholder in self._secrets.replacements().items():
            text = text.replace(secret, placeholder)
        return text


def _limited(chunks: Iterator[bytes], abandoned: threading.Event) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if abandoned.is_set() or (size := size + len(chunk)) > _LARGEST_REPLY:
            raise ModelError(f"The reply is over {_LARGEST_REPLY >> 20} MB.", "Add --sampling max_tokens=N.")
        yield chunk


def retry_after(header: str) -> float | None:
    """Seconds to wait, from a number or an HTTP date."""
    with contextlib.suppress(ValueError):
        return max(0.0, float(header))
    with contextlib.suppress(ValueError):
        return max(0.0, email.utils.parsedate_to_datetime(header).timestamp() - time.time())
    return None


def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        raise_if_cancelled()
        time.sleep(min(left, _POLL_SECONDS))
