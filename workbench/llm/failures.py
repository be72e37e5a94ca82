"""What a server's error means. Providers use the same statuses and words for different things."""

from __future__ import annotations

import contextlib
import email.utils
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from workbench.model.errors import RunError

Cause = Literal["model_error", "no_credit", "moderated", "chat_too_long", "queue_timeout", "model_timeout"]

_PASSING_STATUSES = (408, 409, 425, 429)
# By code, since Gemini's limit for one minute has the words of OpenAI's spent quota.
_NO_CREDIT = re.compile(
    r'"(insufficient_quota|credit_balance_exhausted|\w+_(spend|usage)_limit_exceeded)"'
    r'|"quotaId": ?"\w*PerDay|credit balance is too low'
)
_MODERATED = re.compile(r"moderat|flagged|guardrail|blocked|content[_ ](filter|policy|management)", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"context[_ ](length|size|window)|maximum model length|(prompt|input) is too long|maximum number of tokens",
    re.IGNORECASE,
)


class ModelError(RunError):
    """The endpoint gave no usable reply."""

    cause: Cause = "model_error"
    status: int | None = None
    """Of the HTTP response, where it refused the request."""

    @classmethod
    def of(cls, cause: Cause, message: str, hint: str, status: int | None = None) -> ModelError:
        error = cls(message, hint)
        error.cause, error.status = cause, status
        return error

    @property
    def affects_every_request(self) -> bool:
        """There is no credit, or the key, the address or the model's name is wrong."""
        return self.cause == "no_credit" or (self.cause == "model_error" and self.status in (401, 403, 404))


def says_no_credit(message: str) -> bool:
    """For the text of an SDK's exception, which shows the body as Python writes a dict."""
    return "Error code: 402" in message or _NO_CREDIT.search(message.replace("'", '"')) is not None


@dataclass(eq=False)
class Refusal(Exception):
    status: int
    body: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def in_stream(cls, event: dict[str, Any]) -> Refusal:
        """After a 200, the error's code stands for the status."""
        code = event["error"].get("code") if isinstance(event["error"], dict) else None
        return cls(code if type(code) is int and 400 <= code < 600 else 500, json.dumps(event))

    @property
    def cause(self) -> Cause:
        if self.status == 402 or _NO_CREDIT.search(self.body):
            return "no_credit"
        if self.status in (400, 403, 451) and _MODERATED.search(self.body):
            return "moderated"
        is_too_long = self.status == 413 or (self.status != 429 and _TOO_LONG.search(self.body))
        return "chat_too_long" if is_too_long else "model_error"

    @property
    def is_passing(self) -> bool:
        by_status = self.status in _PASSING_STATUSES or self.status >= 500
        advice = self.headers.get("x-should-retry")
        return self.cause == "model_error" and (by_status if advice is None else advice == "true")

    @property
    def wait(self) -> float | None:
        """The seconds that the server asks for."""
        in_body = re.search(r'"retryDelay": *"([\d.]+)s"', self.body)
        after = self.headers.get("retry-after", "")
        for text, unit in ((self.headers.get("retry-after-ms"), 0.001), (after, 1), (in_body and in_body[1], 1)):
            with contextlib.suppress(ValueError):
                return max(0.0, float(text or "") * unit)
        with contextlib.suppress(ValueError):
            return max(0.0, email.utils.parsedate_to_datetime(after).timestamp() - time.time())
        return None

    @property
    def sentence(self) -> str:
        try:
            text = _sentence(json.loads(self.body)) or self.body
        except (ValueError, RecursionError):
            title = re.search(r"<title>(.*?)</title>", self.body[:5000], re.IGNORECASE | re.DOTALL)
            text = title[1] if title else self.body
        return " ".join(text.split())


def _sentence(body: Any) -> str:
    """The message in a body, which may be a list, be nested, or list the fields that were refused."""
    if isinstance(body, list):
        return " ".join(map(_sentence, body))
    if not isinstance(body, dict):
        return body if isinstance(body, str) else ""
    text = next(filter(None, (_sentence(body.get(name)) for name in ("error", "message", "detail", "msg"))), "")
    return f"{'.'.join(map(str, body['loc']))}: {text}." if isinstance(body.get("loc"), list) else text
