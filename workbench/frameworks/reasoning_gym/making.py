"""Building a dataset from its name or class, the user's arguments and a seed."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import sys
import typing
from typing import Any

from reasoning_gym.composite import CompositeConfig, DatasetSpec
from reasoning_gym.factory import DATASETS

from workbench.frameworks.shared.arguments import check_arguments
from workbench.frameworks.shared.text_turns import parameters_of
from workbench.model.errors import InputError, suggest
from workbench.model.failure import describe_failure

_COMPOSITE = """Write --arg 'datasets=[{"name": "leg_counting", "weight": 1, "config": {}}]'."""


class Maker:
    def __init__(self, candidate: Any, arguments: dict[str, Any]) -> None:
        if isinstance(candidate, str):
            self.name, (self._dataset, self._config) = candidate, _registered(candidate)
        else:
            self.name, self._dataset, self._config = candidate.__name__, candidate, _config_of(candidate)
        if "seed" in arguments:
            raise InputError("The dataset's seed is the episode's.", "Use --seed N in place of --arg seed=N.")
        self._arguments = arguments
        self.takes_seed = "seed" in parameters_of(self._config or self._dataset)

    def make(self, seed: int) -> Any:
        arguments = copy.deepcopy(self._arguments) | ({"seed": seed} if self.takes_seed else {})
        check_arguments(self._config or self._dataset, arguments)
        if self._config is None:
            return self._dataset(**arguments)
        return self._dataset(config=self._configured(arguments))

    def _configured(self, arguments: dict[str, Any]) -> Any:
        for name, parameter in parameters_of(self._config).items():
            if isinstance(parameter.default, tuple) and isinstance(arguments.get(name), list):
                arguments[name] = tuple(arguments[name])
        if self._config is CompositeConfig:
            arguments["datasets"] = _parts(arguments.get("datasets"))
        try:
            config = self._config(**arguments)
            if hasattr(config, "validate"):
                config.validate()
        except (AssertionError, TypeError, ValueError) as failure:
            if not self._arguments:
                raise
            error = describe_failure(failure)
            message = f"{self._config.__name__} refuses these arguments: {error.message}"
            raise InputError(message, "Correct --arg.", error.traceback) from None
        return config


def _registered(name: str) -> Any:
    if name not in DATASETS:
        raise InputError(f"reasoning-gym has no dataset '{name}'.", suggest(name, DATASETS))
    return DATASETS[name]


def _config_of(dataset: Any) -> Any:
    """The config class that it is registered or annotated with, or else its module's only one."""
    if "config" not in parameters_of(dataset):
        return None
    found = [config for registered, config in DATASETS.values() if registered is dataset]
    with contextlib.suppress(NameError, TypeError):
        found.append(typing.get_type_hints(dataset.__init__).get("config"))
    members = vars(sys.modules[dataset.__module__]).values()
    nearby = [each for each in members if _is_config(each) and "seed" in parameters_of(each)]
    if config := next(filter(_is_config, (*found, *(nearby if len(nearby) == 1 else ()))), None):
        return config
    hint = "Annotate the constructor's `config` with its dataclass, or call register_dataset()."
    raise InputError(f"The config class of {dataset.__name__} is not known.", hint)


def _is_config(value: Any) -> bool:
    return isinstance(value, type) and dataclasses.is_dataclass(value)


def _parts(given: Any) -> list[Any]:
    try:
        parts = [DatasetSpec(**{"weight": 1, "config": {}, **part}) for part in given]
    except TypeError:
        raise InputError("A composite needs a list of datasets.", _COMPOSITE) from None
    for part in parts:
        _registered(str(part.name))
    return parts
