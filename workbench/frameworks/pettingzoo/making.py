"""From a module's name, a class or a function to the game that a trainer would get."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
from pathlib import Path
from typing import Any

import pettingzoo
from pettingzoo import AECEnv, ParallelEnv

from workbench.frameworks.shared.arguments import check_arguments
from workbench.model.errors import InputError, suggest

GAMES = (AECEnv, ParallelEnv)


def stock_modules() -> list[str]:
    """PettingZoo's own games, such as classic.tictactoe_v3."""
    files = Path(pettingzoo.__file__).parent.glob("*/*_v[0-9]*.py")
    return sorted(f"{file.parent.name}.{file.stem}" for file in files)


def factory_named(location: str) -> Any:
    """For `MODULE[:FUNCTION]`."""
    name, _, chosen = location.partition(":")
    name, stock = name.removeprefix("pettingzoo."), stock_modules()
    if name not in stock and not _exists(name):
        hint = f"{suggest(name, stock)} For a game in another package, add --with PACKAGE."
        raise InputError(f"There is no PettingZoo module '{name}'.", hint)
    module = importlib.import_module(f"pettingzoo.{name}" if name in stock else name)
    offered = [each for each in ("env", "parallel_env", "raw_env") if callable(getattr(module, each, None))]
    chosen = chosen or next(iter(offered), "env")
    if not callable(factory := getattr(module, chosen, None)):
        hint = f"It has {', '.join(offered)}." if offered else f"Name what makes the game: pettingzoo:{name}:NAME"
        raise InputError(f"{name} has no function '{chosen}'.", hint)
    return factory


def _exists(name: str) -> bool:
    parts = name.split(".")
    try:
        return all(importlib.util.find_spec(".".join(parts[: end + 1])) for end in range(len(parts)))
    except (ValueError, ModuleNotFoundError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name != name:
            raise  # A package on the way lacks something of its own.
        return False


def usual_factory(game: type) -> Any:
    """By PettingZoo's convention, a function beside the class adds the wrappers that it is trained with."""
    factory = vars(sys.modules[game.__module__]).get("env" if issubclass(game, AECEnv) else "parallel_env")
    return factory if inspect.isfunction(factory) and factory.__module__ == game.__module__ else game


def make(factory: Any, arguments: dict[str, Any]) -> Any:
    if isinstance(factory, GAMES):
        return factory
    check_arguments(factory, arguments)
    # The usual env(**kwargs) passes everything on to raw_env.
    raw = getattr(factory, "__globals__", {}).get("raw_env")
    if raw is not None and factory.__module__.startswith("pettingzoo."):
        check_arguments(raw, arguments)
    return factory(**arguments)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and last the game."""
    inner = next((each for name in ("env", "aec_env") if isinstance(each := vars(env).get(name), GAMES)), None)
    return [env] if inner is None or env is env.unwrapped else [env, *layers(inner)]
