"""Where a step lists the legal moves, and where it says that a move was illegal or that a call failed."""

from __future__ import annotations

import re

from workbench.model.step import Step
from workbench.model.values import Json, brief

OFFERS = ("action_mask", "action_masks", "legal_actions", "legal_moves", "valid_actions")
_ILLEGAL = re.compile(r"(is_|was_)?(illegal|invalid)(_move|_action)?")
_LEGAL = re.compile(r"(is_|was_)?(legal|valid)_(move|action)|(move|action)_(is_|was_)?(legal|valid)|(is_)?legal")
_SAYS_ILLEGAL = re.compile(r"\W*(illegal|invalid)[ _](move|action)\b", re.IGNORECASE)
_SAYS_FAILED = re.compile(
    r"error|exception|traceback|fail(ed|ure)|went wrong|unavailable|unable to|could ?n.t|could not", re.IGNORECASE
)


def offer_in(step: Step) -> tuple[str, list[Json]] | None:
    """The name and value of a mask or a list of moves."""
    for shown in (step.info, step.observation):
        if isinstance(shown, dict):
            for name in OFFERS:
                if isinstance(listed := shown.get(name), list):
                    return name, listed
    return None


def is_called_illegal(step: Step) -> str | None:
    """The field that says so of the step's move."""
    for name, value in _fields(step):
        flagged = (value is True and _ILLEGAL.fullmatch(name)) or (value is False and _LEGAL.fullmatch(name))
        if flagged or (isinstance(value, str) and _SAYS_ILLEGAL.match(value)):
            return f"{name}: {brief(value, 60)}"
    return None


def failure_in(step: Step) -> str | None:
    """What the reply says, if it reads like a failure."""
    if step.error:
        return step.error.message if step.error.kind in ("refusal", "invalid") else None
    for name, value in _fields(step):
        if value and _SAYS_FAILED.search(name) and isinstance(value, (str, dict, bool)):
            return value if isinstance(value, str) else f"{name}: {brief(value, 200)}"
        if isinstance(value, str) and _SAYS_FAILED.search(value[:80]):
            return value
        if value is False and name in ("ok", "success"):
            return brief(step.observation, 200)
    return None


def _fields(step: Step) -> list[tuple[str, Json]]:
    parts = (step.observation if isinstance(step.observation, dict) else {"observation": step.observation}, step.info)
    return [field for part in parts if isinstance(part, dict) for field in part.items()]
