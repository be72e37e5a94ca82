"""Builds a v1 environment through verifiers' own loader, with every role in our harness and on this machine."""

from __future__ import annotations

import inspect
import sys
from types import ModuleType
from typing import Any

import pydantic
import verifiers.v1 as vf
from verifiers.v1.configs.agent import agent_config_fields
from verifiers.v1.configs.harness import HarnessConfig
from verifiers.v1.configs.retries import RetryConfig
from verifiers.v1.runtimes import SubprocessConfig
from verifiers.v1.utils import loaders

from workbench.frameworks.verifiers.v1_harness import SeatHarness
from workbench.model.errors import InputError, suggest

_HARNESS = "workbench_seat"


def load(taskset: Any, arguments: dict[str, Any]) -> tuple[Any, set[str]]:
    """The environment, and the ids of the harnesses that its roles would have had."""
    _plugin(_HARNESS, [SeatHarness])
    identifier = _identifier(taskset)
    settings = _nested(arguments)
    data = settings.pop("env") if isinstance(settings.get("env"), dict) else {}
    try:
        config = loaders.resolve_env_config({**data, "taskset": {**settings, "id": identifier}})
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        path = ".".join(map(str, ("env", *problem["loc"]))).removeprefix("env.taskset.")
        if problem["type"] == "extra_forbidden":
            known = [name for name in loaders.taskset_config_type(identifier).model_fields if name != "id"]
            hint = f"{suggest(path, known)} The Env's own settings start with 'env.'."
            raise InputError(f"{taskset.__name__} takes no argument '{path}'.", hint) from None
        raise InputError(f"The argument '{path}': {problem['msg']}.", f"Write --arg {path}=VALUE.") from None
    # An export's harness is the environment itself, and starts no program.
    kept = any(getattr(each, "RUNS_IN_WORKBENCH", False) for each in _members(sys.modules[identifier]))
    replaced = set() if kept else {harness.id for harness in config.agent_harnesses().values()}
    harness = HarnessConfig(id=identifier if kept else _HARNESS)
    # A retry would hide the failure that the person came to see.
    local = {"harness": harness, "runtime": SubprocessConfig(), "retries": RetryConfig()}
    roles = {name: role.model_copy(update=local) for name, role in agent_config_fields(config).items()}
    env = loaders.load_environment(config.model_copy(update=roles))
    env._requires_tunnel = _never
    return env, replaced


def _never(shared: Any) -> bool:
    return False


def _nested(arguments: dict[str, Any]) -> dict[str, Any]:
    """Dotted keys are paths, as they are in vf-eval's flags."""
    tree: dict[str, Any] = {}
    for key, value in arguments.items():
        *parents, last = key.replace("-", "_").split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
            if not isinstance(branch, dict):
                raise InputError(f"The arguments '{key}' and '{parent}' set the same thing.", "Give one of them.")
        branch[last] = value
    return tree


def _identifier(taskset: Any) -> str:
    """The loader takes only the name of a module that exports the taskset, so one is made where there is none."""
    parts = taskset.__module__.split(".")
    homes = [sys.modules[".".join(parts[:length])] for length in range(1, len(parts) + 1)]
    exporter = next((home for home in homes if _exports(home, taskset)), None)
    if exporter is not None and exporter.__name__.isidentifier() and exporter.__name__.islower():
        return exporter.__name__
    home = exporter or homes[-1]
    members = [getattr(home, name, None) for name in getattr(home, "__all__", list(vars(home)))]
    envs = [each for each in members if inspect.isclass(each) and issubclass(each, vf.Env)]
    envs = [each for each in envs if exporter or each.__module__ == home.__name__]
    leaves = [each for each in envs if not any(each in other.__mro__[1:] for other in envs)]
    if len(leaves) > 1:
        names = ", ".join(each.__name__ for each in leaves)
        raise InputError(f"{home.__name__} has several Envs: {names}.", "List one in __all__, beside the taskset.")
    return _plugin(f"workbench_{taskset.__name__.lower()}", [taskset, *leaves])


def _members(module: ModuleType) -> list[Any]:
    return [getattr(module, name, None) for name in getattr(module, "__all__", ())]


def _exports(module: ModuleType, taskset: Any) -> bool:
    members = _members(module)
    return [each for each in members if inspect.isclass(each) and issubclass(each, vf.Taskset)] == [taskset]


def _plugin(name: str, classes: list[Any]) -> str:
    module = sys.modules[name] = ModuleType(name)
    vars(module).update({each.__name__: each for each in classes}, __all__=[each.__name__ for each in classes])
    return name
