"""Checking the arguments of a constructor, or of a framework's one tool."""

from __future__ import annotations

import inspect
import json
import re
from collections.abc import Callable
from typing import Any

from workbench.model.action import Action, Call
from workbench.model.errors import InputError, suggest
from workbench.model.values import untag

_TEXT_HINT = re.compile(r"str( \| None)?|Optional\[str\]")


def check_arguments(constructor: Callable[..., Any], arguments: dict[str, Any], also: tuple[str, ...] = ()) -> None:
    """Turn a mistyped, missing or misread `--arg` into advice, rather than the constructor's TypeError."""
    try:
        parameters = inspect.signature(constructor).parameters.values()
    except (TypeError, ValueError):
        return
    name = getattr(constructor, "__name__", "The environment")
    named = [each for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    known = [*(each.name for each in named), *also]
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        for key in arguments:
            if key not in known:
                raise InputError(f"{name} takes no argument '{key}'.", suggest(key, known))
    for each in named:
        if each.default is each.empty and each.name not in arguments:
            raise InputError(f"{name} needs the argument '{each.name}'.", f"Add --arg {each.name}=VALUE.")
        # By now 1.10 is 1.1.
        if isinstance(given := arguments.get(each.name), float) and _TEXT_HINT.fullmatch(_hint_of(each)):
            message = f"{name} takes '{each.name}' as text, but was given the number {given}."
            raise InputError(message, f"""Put it in quotes, as in: --arg '{each.name}="1.10"'""")


def _hint_of(parameter: inspect.Parameter) -> str:
    hint = parameter.annotation
    return hint if isinstance(hint, str) else inspect.formatannotation(hint)


def arguments_of(call: Call) -> dict[str, Any]:
    try:
        return {**(untag(call.args) if call.raw is None else json.loads(call.raw))}
    except (TypeError, ValueError):
        raise InputError(f"The arguments of {call.tool} are not a JSON object.") from None


def only_call(action: Action, tool: str, required: tuple[str, ...]) -> dict[str, Any]:
    """The arguments of an action, for a framework whose turn is one call of one tool with exactly these."""
    if len(action.calls) != 1 or action.say:
        raise InputError(f"A turn here is one call of '{tool}', without text.")
    call = action.calls[0]
    if call.tool != tool:
        raise InputError(f"There is no tool '{call.tool}'.", suggest(call.tool, [tool]))
    arguments = arguments_of(call)
    for key in arguments:
        if key not in required:
            raise InputError(f"{tool} has no argument '{key}'.", suggest(key, required))
    for key in required:
        if key not in arguments:
            raise InputError(f"{tool} needs the argument '{key}'.")
    return arguments
