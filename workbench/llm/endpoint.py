"""A model behind an OpenAI-compatible chat-completions endpoint.

The `openai` client is not used. Its blocking form cannot be cancelled promptly. Its async form can, but it gives up on
a wait of over two minutes, does not retry a stream that is cut, and hides the keep-alives that show a queue.
"""

from __future__ import annotations

import contextlib
import json
import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import urlsplit

from workbench.llm.failures import ModelError, Refusal
from workbench.llm.replies import ErrorEvent, Reply, ReplyBuilder, Unusable
from workbench.llm.requests import ADAPTATIONS, portable
from workbench.model.addresses import needs_no_proxy
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import InputError
from workbench.model.judging import Request
from workbench.model.model_calls import address_of
from workbench.model.secrets import Secrets, refuse_credentials, refuse_credentials_in
from workbench.model.text import clip
from workbench.targets import keys

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"

_POLL_SECONDS = 0.05
_FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 3600
_MOST_WAITS = 20
"""For one reply. A wait that the server asks for does not use up a retry."""
_LARGEST_REPLY = 64 << 20
_ADVICE = {
    "no_credit": ("has no credit or quota left", "Add credit or wait for the quota, and go on with --resume."),
    "moderated": ("blocked the input by moderation", "This says nothing of the model's play."),
    "chat_too_long": ("found the chat too long for the model", "Lower --max-steps, or use a longer context."),
}


@dataclass(frozen=True)
class Endpoint:
    """Holds no key, only the name of its variable, so it is safe to store."""

    model: str
    base_url: str
    key_variable: str | None = None
    """Where the user names none, the default key is used, but only at the address that it belongs to."""
    sampling: dict[str, Any] = field(default_factory=dict)
    """Further fields of each request, such as temperature."""
    timeout: float = 300.0
    """For one attempt at one reply. The provider's queue may take twice as long, and does not count."""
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
        if endpoint.key_variable not in (None, DEFAULT_KEY_VARIABLE, *os.environ):
            # Not quoted, in case the key itself was given.
            raise InputError("The variable that --key-variable names is not set.", "Give its name, not the key.")
        return endpoint

    @property
    def url(self) -> str:
        parts = urlsplit(self.base_url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
        return parts._replace(path=path).geturl()


class _Passing(Exception):
    """A broken connection or reply, which is worth a retry."""


class Chat(contextlib.AbstractContextManager["Chat"]):
    """Safe to share between threads. Waiting on it can be cancelled like a step."""

    def __init__(self, endpoint: Endpoint, spend: Callable[[int, int], object] = lambda sent, made: None) -> None:
        """`spend` is told the tokens of each attempt that failed, where the server counted them."""
        import httpx

        self.endpoint, self._spend = endpoint, spend
        self._variable = endpoint.key_variable or DEFAULT_KEY_VARIABLE
        self._secrets = Secrets()
        self._adaptations: tuple[str, ...] = ()
        self._url, self._sampling = self._secrets.expand([endpoint.url, endpoint.sampling])
        own_address = endpoint.base_url == address_of(DEFAULT_KEY_VARIABLE, os.environ)
        self._may_send_key = bool(endpoint.key_variable) or own_address or keys.belongs_to(self._variable, self._url)
        self._key = os.environ.get(self._variable, "").strip() if self._may_send_key else ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{self._variable} holds characters that no key has.", "Set it again.")
        is_local = needs_no_proxy(urlsplit(endpoint.base_url).hostname or "")
        if self._key:
            self._secrets.remember(self._variable)
        self._client = httpx.Client(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._key}"} if self._key else {}),
            timeout=httpx.Timeout(endpoint.timeout + 1, connect=10),
            limits=httpx.Limits(max_connections=None),
            trust_env=not is_local,
        )

    def __exit__(self, *failure: object) -> None:
        self.close()

    def close(self) -> None:
        self._client.close()

    def complete(
        self, messages: Sequence[dict[str, Any]], watch: Callable[[str], object] = lambda news: None, **fields: Any
    ) -> Reply:
        """The whole reply: a stream that is cut is asked for again. `watch` is told the text so far, and of retries."""
        request = {"model": self.endpoint.model, "messages": messages, "stream": True, **fields, **self._sampling}
        if request["stream"]:
            request.setdefault("stream_options", {"include_usage": True})
        request, adaptations = portable(request), self._adaptations
        retries, waits, began = 0, 0, time.monotonic()
        while True:
            for name in adaptations:
                request = ADAPTATIONS[name](request)
            builder, attempt_began = ReplyBuilder(), time.monotonic()
            try:
                reply = self._attempt(json.dumps(request).encode(), builder, watch)
            except (Refusal, _Passing) as failure:
                self._count(builder)
                if isinstance(failure, Refusal) and (wanted := _adaptations_for(failure, request)):
                    adaptations += wanted
                    continue
                reason, asked = self._why_passing(failure)
                if not (asked and waits < _MOST_WAITS) and retries >= self.endpoint.retries:
                    message = f"{self.endpoint.url} gave no reply in {retries + waits + 1} attempt(s): {reason}"
                    raise ModelError(message, "Check that the server is up, or try later.") from None
                wait = _FIRST_WAIT_SECONDS * 2**retries * random.uniform(0.75, 1) if asked is None else asked
                retries, waits = (retries, waits + 1) if asked and waits < _MOST_WAITS else (retries + 1, waits)
                watch(f"{reason} Trying again in {wait:.1f} s.")
                pause(wait)
            except ModelError:
                self._count(builder)
                raise
            else:
                self._adaptations = tuple(filter(None, adaptations))  # Those that were asked for, and helped.
                queued = builder.queued_until - attempt_began
                return replace(reply, retries=retries + waits, waited=attempt_began - began + queued)

    def _count(self, builder: ReplyBuilder) -> None:
        if any(tokens := builder.tokens):
            self._spend(tokens[0] or 0, tokens[1] or 0)

    def _attempt(self, body: bytes, builder: ReplyBuilder, watch: Callable[[str], object]) -> Reply:
        """On a thread of its own, since a blocked read cannot be interrupted."""
        outcome: SimpleQueue[Reply | Exception] = SimpleQueue()
        abandoned, timeout, began = threading.Event(), self.endpoint.timeout, time.monotonic()

        def request() -> None:
            try:
                outcome.put(self._request(body, builder, abandoned))
            except Exception as failure:
                outcome.put(failure)

        threading.Thread(target=request, name="model request", daemon=True).start()
        try:
            while time.monotonic() < builder.queued_until + timeout and builder.queued_until < began + 2 * timeout:
                raise_if_cancelled()
                with contextlib.suppress(Empty):
                    result = outcome.get(timeout=_POLL_SECONDS)
                    if isinstance(result, Exception):
                        raise result
                    return result.without(self._secrets.without_shapes().redact_json)
                watch(self._hidden(builder.latest))
        finally:
            abandoned.set()
        hint = "Raise --model-timeout."
        if builder.has_begun:
            raise ModelError.of("model_timeout", f"The model gave no whole reply within {timeout:g} s.", hint)
        message = f"{self.endpoint.url} had not begun its reply after {time.monotonic() - began:.0f} s in its queue."
        raise ModelError.of("queue_timeout", message, hint)

    def _request(self, body: bytes, builder: ReplyBuilder, abandoned: threading.Event) -> Reply:
        import httpx

        try:
            with self._client.stream("POST", self._url, content=body) as response:
                chunks = _limited(response.iter_bytes(), abandoned)
                if not response.is_success:
                    raise Refusal(response.status_code, b"".join(chunks).decode("utf-8", "replace"), response.headers)
                reply = builder.read(chunks, "event-stream" in response.headers.get("content-type", ""))
        except ErrorEvent as event:
            raise Refusal.in_stream(event.args[0]) from None
        except (httpx.TransportError, httpx.DecodingError, Unusable) as failure:
            raise _Passing(self._hidden(str(failure).rstrip(".") or type(failure).__name__) + ".") from None
        if reply.finish_reason == "content_filter":
            raise ModelError.of("moderated", f"{self.endpoint.url} filtered the reply.", _ADVICE["moderated"][1])
        return reply

    def _why_passing(self, failure: Refusal | _Passing) -> tuple[str, float | None]:
        """The reason, and the wait that the server asks for. Raises ModelError if waiting would not help."""
        if isinstance(failure, _Passing):
            return str(failure), None
        status, cause, wait = failure.status, failure.cause, failure.wait
        reason = f"HTTP {status}: {clip(self._hidden(failure.sentence), 300).rstrip('.')}."
        if failure.is_passing and (wait or 0) <= _LONGEST_WAIT_SECONDS:
            return reason, wait
        if failure.is_passing:
            cause, reason = "no_credit", f"{reason} It asks for a wait of {wait:.0f} s."
        what, hint = _ADVICE.get(cause) or ("refused the request", self._hint(status))
        raise ModelError.of(cause, f"{self.endpoint.url} {what}. {reason}", hint, status) from None

    def _hint(self, status: int) -> str:
        if status in (401, 403) and self._may_send_key:
            return f"Put a valid key in {self._variable}, or name another variable with --key-variable."
        if status in (401, 403):
            return (
                f"No key was sent, since {self._variable} is only for OPENAI_BASE_URL, or OpenAI if that is not set. "
                "Name this server's key with --key-variable NAME."
            )
        if 300 <= status < 400:
            return "Redirects are not followed, so that the key stays at one address. Give the final one."
        return "Check --model, and that --base-url ends where the API begins, often in /v1."

    def _hidden(self, text: str) -> str:
        """Servers quote the key in their errors."""
        return self._secrets.without_shapes().redact(text)


def _limited(chunks: Iterator[bytes], abandoned: threading.Event) -> Iterator[bytes]:
    size = 0
    for chunk in chunks:
        if abandoned.is_set() or (size := size + len(chunk)) > _LARGEST_REPLY:
            raise ModelError(f"The reply is over {_LARGEST_REPLY >> 20} MB.", "Add --sampling max_tokens=N.")
        yield chunk


def _adaptations_for(refusal: Refusal, request: Request) -> tuple[str, ...]:
    """The first that the refusal names and that would change the request."""
    if refusal.status not in (400, 422) or refusal.cause != "model_error":
        return ()
    named = (name for name in ADAPTATIONS if re.search(name, refusal.sentence, re.IGNORECASE))
    return next(((name,) for name in named if ADAPTATIONS[name](request) != request), ())


def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        raise_if_cancelled()
        time.sleep(min(left, _POLL_SECONDS))
