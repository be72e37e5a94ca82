"""A model's verdict as a check's score."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workbench.model.action import Action
from workbench.model.errors import WorkbenchError
from workbench.model.judging import Misread, read_verdict, rubric_request

AskModel = Callable[..., str]
"""Takes `model`, `request` (chat-completions fields) and `term` by keyword, and returns the reply's text."""


class JudgeError(Exception):
    """The judge gave no verdict."""


def judge_for(
    term: str, ask: AskModel | None, turns: list[tuple[Action | None, Any]]
) -> Callable[[str, str, Any], tuple[float, str]]:
    """What `episode.judge` does while that term is scored. A turn is an action and its observation."""

    def judge(rubric: str, model: str, show: Any) -> tuple[float, str]:
        from pydantic_core import to_jsonable_python

        for name, text in (("rubric", rubric), ("model", model)):
            if not isinstance(text, str) or not text.strip():
                raise ValueError(f"The judge's {name} must be some text, not {text!r:.40}.")
        if ask is None:
            raise JudgeError("This runtime was given no way to ask a model.")
        if show is ...:
            shown = [({"agent": action.to_json()} if action else {}) | {"observation": seen} for action, seen in turns]
        else:
            shown = to_jsonable_python(show, bytes_mode="base64", fallback=_text_of)
        try:
            verdict = read_verdict(ask(model=model, request=rubric_request(rubric, shown), term=term))
        except Misread as misread:
            raise JudgeError(str(misread)) from None
        except WorkbenchError as error:
            raise JudgeError(f"{error.message} {error.hint}".strip()) from None
        return verdict.score, verdict.reason

    return judge


def _text_of(value: Any) -> str:
    kind: Any = type(value)
    if kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__:
        # Its text would be its address, which tells a judge nothing and differs on every replay.
        raise TypeError(f"A {kind.__name__} cannot be shown to a judge. Pass text, plain data or a dataclass.")
    return str(value)
