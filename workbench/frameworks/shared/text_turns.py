"""What the hosts share whose turn is plain text and whose reward is a bare number."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Mapping
from typing import Any

from workbench.model.action import Action
from workbench.model.description import Source
from workbench.model.errors import InputError
from workbench.model.step import StepError, Term


def text_of(action: Action) -> str | None:
    """What was said, or None for `finish`."""
    if action.calls:
        raise InputError(f"There is no tool '{action.calls[0].tool}'. A turn here is text: say TEXT")
    return None if action.finish else action.say or ""


def scored_term(name: str, value: Any, source: Source | None, giver: str) -> Term:
    """`giver` names what returned the value, for the error if it is no finite number."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, (str, bytes)) and math.isfinite(score := float(value)):
            return Term(name, score, contribution=score, source=source)
    message = f"{giver} returned {value!r:.60}, which is not a finite number."
    return crashed_term(name, StepError("grader", message, source=source), source)


def crashed_term(name: str, error: StepError, source: Source | None) -> Term:
    return Term(name, None, status="error", reason=error.message, source=source, error=error)


def parameters_of(function: Any) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}
