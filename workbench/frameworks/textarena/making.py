"""Building a game with the wrappers and arguments that it is registered with."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import textarena
from textarena.envs.registration import ENV_REGISTRY

from workbench.frameworks.shared.arguments import check_arguments
from workbench.frameworks.shared.text_turns import parameters_of
from workbench.model.errors import InputError, RunError, suggest
from workbench.model.failure import is_user_code
from workbench.worker.state.objects import attributes

PLAYERS = "num_players"
_MODEL_CALLS = "allow_model_calls"
_OURS = (PLAYERS, _MODEL_CALLS)
_MODEL_MODULES = ("textarena.agents.", "textarena.envs.utils.jury")
_CONSENT = f"--arg {_MODEL_CALLS}=true"


def spec_of(name: str) -> Any:
    if name not in ENV_REGISTRY:
        raise InputError(f"TextArena has no game '{name}'.", suggest(name, ENV_REGISTRY))
    return ENV_REGISTRY[name]


def class_of(spec: Any) -> Any:
    if not isinstance(spec.entry_point, str):
        return spec.entry_point
    module, _, name = spec.entry_point.partition(":")
    try:
        return getattr(importlib.import_module(module), name)
    except SyntaxError as error:
        # TextArena installs on 3.10, but Chess and several others nest quotes in f-strings.
        if sys.version_info >= (3, 12) or "f-string" not in error.msg or is_user_code(error.filename or ""):
            raise
        hint = "Add --python PATH --with textarena, where PATH is such a Python."
        raise RunError(f"{spec.id} is written for Python 3.12 or later.", hint) from None


def make(candidate: Any, arguments: dict[str, Any]) -> Any:
    if isinstance(candidate, textarena.Env):
        check_arguments(lambda: None, arguments, _OURS)
        return candidate
    spec = spec_of(candidate) if isinstance(candidate, str) else _registration_of(candidate)
    creator = candidate if spec is None else class_of(spec)
    passed = {key: value for key, value in arguments.items() if key not in _OURS or key in parameters_of(creator)}
    check_arguments(creator, passed if spec is None else {**spec.kwargs, **passed}, _OURS)
    try:
        env = creator(**passed) if spec is None else textarena.make(spec.id, **passed)
    except ValueError as error:
        if "API key not found" not in str(error):
            raise
        raise RunError(f"This game calls a paid model. {error}", f"Then add {_CONSENT}.") from None
    if not isinstance(env, textarena.Env):
        raise InputError(f"'{creator.__name__}' returned {type(env).__name__}, not an environment.")
    return env


def _registration_of(game: Any) -> Any:
    """A class is trained through make(), and its first id is the one with the default wrappers."""
    path = f"{game.__module__}:{game.__name__}"
    return next((spec for spec in ENV_REGISTRY.values() if spec.entry_point in (game, path)), None)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the game."""
    return [env, *layers(env.env)] if isinstance(env, textarena.Wrapper) else [env]


def models_of(game: Any, arguments: dict[str, Any]) -> tuple[str, ...]:
    """The attributes that hold one of TextArena's model agents or juries, which need the user's say-so."""
    held = attributes(game).items()
    names = tuple(name for name, value in held if str(type(value).__module__).startswith(_MODEL_MODULES))
    if names and arguments.get(_MODEL_CALLS) is not True:
        raise InputError(
            f"This game's {names[0]} calls a paid model.",
            f"Add {_CONSENT} to agree.",
        )
    return names
