"""An environment's scenarios: rows with ids, and the typed copy that `reset` receives."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import os
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from workbench.model.errors import InputError
from workbench.sdk.environment import Environment
from workbench.sdk.rows import YamlParser, read_rows
from workbench.sdk.typed_rows import typed_row


def load_scenarios(environment: Environment, parse_yaml: YamlParser) -> dict[str, Any]:
    """The rows by id. A row without an `id` is known by its position, from 0."""
    source = environment.scenarios() if callable(environment.scenarios) else environment.scenarios
    origin = f"{type(environment).__name__}.scenarios"
    if from_file := isinstance(source, (str, Path)):
        path = folder_of(environment, "scenarios") / source
        source, origin = read_rows(path, parse_yaml), str(path)
        if not source:
            raise InputError(f"{origin} holds no scenarios.", "Add a row, or remove `scenarios` from the class.")
    if isinstance(source, Mapping):
        source = [{"id": name, **_mapping(row, f"'{name}'", origin)} for name, row in source.items()]
    scenarios: dict[str, Any] = {}
    for position, row in enumerate(source):
        if not isinstance(row, pydantic.BaseModel) and not dataclasses.is_dataclass(row):
            _mapping(row, f"number {position + 1}", origin)
        given = field_of(row, "id")
        name = str(position if given in (None, "") else given)
        if name in scenarios:
            raise InputError(f"{origin}: two scenarios have the id '{name}'.", "Give each its own id.")
        if from_file and environment.artifact is not None and (artifact := field_of(row, "artifact")):
            _check_artifact(environment, str(artifact), f"{origin}: scenario '{name}'")
        scenarios[name] = row
    return scenarios


def _check_artifact(environment: Environment, name: str, place: str) -> None:
    """Data may come from anyone, so it chooses only among the files where the code keeps its own."""
    folder = folder_of(environment, "artifact")
    homes = (os.path.realpath(each) for each in (folder, (folder / str(environment.artifact)).parent))
    if "\0" in name or not any(map(Path(os.path.realpath(folder / name)).is_relative_to, homes)):
        raise InputError(f"{place} names the artifact {name!r}, which is outside {folder}.", "Move it there.")


def folder_of(environment: Environment, setting: str) -> Path:
    """The folder of the class that gives the setting, where a path in it starts."""
    owner = next(cls for cls in type(environment).__mro__ if setting in vars(cls))
    return Path(inspect.getfile(type(environment) if owner is Environment else owner)).parent


def _mapping(row: Any, label: str, origin: str) -> Mapping[str, Any]:
    if not isinstance(row, Mapping):
        raise InputError(
            f"{origin}: scenario {label} is a {type(row).__name__}, not a set of fields.",
            "Write a list of rows, each with fields such as `id` and `prompt`.",
        )
    return row


def field_of(row: Any, name: str) -> Any:
    return row.get(name) if isinstance(row, Mapping) else getattr(row, name, None)


def typed_copy(wanted: type | None, name: str | None, row: Any) -> Any:
    """A copy of the row that the episode may change, as the type that `reset` asks for."""
    row = copy.deepcopy(row)
    return row if wanted is None or not isinstance(row, Mapping) else typed_row(row, wanted, f"Scenario '{name}'")


def scenario_type(environment: Environment) -> type | None:
    parameter = next(iter(inspect.signature(environment.reset).parameters), None)
    hint = typing.get_type_hints(environment.reset).get(parameter or "")
    if not isinstance(hint, type) or typing.get_origin(hint) is not None:
        return None
    structured = dataclasses.is_dataclass(hint) or issubclass(hint, pydantic.BaseModel)
    return hint if structured else None
