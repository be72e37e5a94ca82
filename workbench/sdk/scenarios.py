"""An environment's scenarios: rows with ids, and the typed copy that `reset` receives."""

from __future__ import annotations

import contextlib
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

_read_ahead: dict[object, dict[str, Any]] = {}


def load_scenarios(environment: Environment, parse_yaml: YamlParser) -> dict[str, Any]:
    """The rows by id. A row without an `id` is known by its position, from 0."""
    source = environment.scenarios() if callable(environment.scenarios) else environment.scenarios
    if not isinstance(source, (str, Path)):
        return _by_id(source, f"{type(environment).__name__}.scenarios")
    path = folder_of(type(environment), "scenarios") / source
    scenarios = _read_ahead.pop(_version_of(path), None) or _of_file(path, parse_yaml)
    if environment.artifact is not None:
        for name, row in scenarios.items():
            if artifact := field_of(row, "artifact"):
                _check_artifact(environment, str(artifact), f"{path}: scenario '{name}'")
    return scenarios


def read_ahead(kind: type[Environment], parse_yaml: YamlParser) -> None:
    """Read the file that the class names, for the first of its objects that asks for it."""
    if isinstance(source := inspect.getattr_static(kind, "scenarios"), (str, Path)):
        path = folder_of(kind, "scenarios") / source
        with contextlib.suppress(InputError):  # The constructor may write the file, or choose another.
            version = _version_of(path)
            _read_ahead[version] = _of_file(path, parse_yaml)


def _version_of(path: Path) -> object:
    with contextlib.suppress(OSError, ValueError):
        status = path.stat()
        return path, status.st_ino, status.st_size, status.st_ctime_ns
    return None


def _of_file(path: Path, parse_yaml: YamlParser) -> dict[str, Any]:
    if not (rows := read_rows(path, parse_yaml)):
        raise InputError(f"{path} holds no scenarios.", "Add a row, or remove `scenarios` from the class.")
    return _by_id(rows, str(path))


def _by_id(source: Any, origin: str) -> dict[str, Any]:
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
        scenarios[name] = row
    return scenarios


def _check_artifact(environment: Environment, name: str, place: str) -> None:
    """Data may come from anyone, so it chooses only among the files where the code keeps its own."""
    folder = folder_of(type(environment), "artifact")
    homes = (os.path.realpath(each) for each in (folder, (folder / str(environment.artifact)).parent))
    if "\0" in name or not any(map(Path(os.path.realpath(folder / name)).is_relative_to, homes)):
        raise InputError(f"{place} names the artifact {name!r}, which is outside {folder}.", "Move it there.")


def folder_of(kind: type[Environment], setting: str) -> Path:
    """The folder of the class that gives the setting, where a path in it starts."""
    owner = next(cls for cls in kind.__mro__ if setting in vars(cls))
    return Path(inspect.getfile(kind if owner is Environment else owner)).parent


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
