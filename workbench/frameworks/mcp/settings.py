"""The `[mcp]` table of environment.toml: what makes a server an environment."""

from __future__ import annotations

import keyword
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from workbench.model.errors import InputError, suggest
from workbench.model.target import Launch
from workbench.model.values import untag
from workbench.sdk.scenarios import field_of

_CALL = "{ tool = NAME, args = {…} }"


@dataclass(frozen=True)
class Shell:
    command: str


@dataclass(frozen=True)
class ToolUse:
    tool: str
    args: dict[str, Any]


@dataclass(frozen=True)
class Start:
    """What is done before the agent's first turn."""

    files: tuple[Path, ...] = ()
    setup: tuple[Shell | ToolUse, ...] = ()

    def split(self) -> tuple[Start, tuple[Shell | ToolUse, ...]]:
        """The part that comes before the server starts, and the rest, from the first call on."""
        first = next((n for n, entry in enumerate(self.setup) if isinstance(entry, ToolUse)), len(self.setup))
        return Start(self.files, self.setup[:first]), self.setup[first:]


class _Table(BaseModel, strict=True):
    """Each description completes the sentence "KEY must be …"."""

    prompt: str | None = Field(None, description="text")
    scenarios: str | list[Any] | dict[str, Any] | None = Field(
        None, description="a list of tables, or the path of a file of rows"
    )
    files: list[str] = Field([], description="a list of paths")
    setup: list[Any] = Field([], description="a list of commands and calls")
    env: dict[str, str | int | float] = Field({}, description='a table of text, such as { API_KEY = "${API_KEY}" }')
    state: dict[str, Any] = Field({}, description="a table of commands, calls and files by name")
    hide: list[str] = Field([], description="a list of tool names")
    max_steps: int | None = Field(None, gt=0, description="a whole number above zero")
    checks: str | None = Field(None, description="text, such as checks.py or checks.py:Name")


class Settings:
    def __init__(self, launch: Launch) -> None:
        table = _validated(untag(launch.settings.get("mcp", {})))
        if name := next((name for name in table.env if "=" in name), None):
            raise mistake(f"env.{name} is not a variable's name.", 'Write NAME = "value".')
        for name in table.state:
            if not name.isidentifier() or keyword.iskeyword(name):
                raise mistake(f"state.{name} becomes an attribute, so it needs a Python name.", "Use letters and _.")
        self.root = Path(launch.root)
        self.prompt, self.checks, self.hide, self.max_steps = table.prompt, table.checks, table.hide, table.max_steps
        self.scenarios: Any = table.scenarios
        self.start = _start(table, self.root)
        self.env = {name: str(value) for name, value in table.env.items()}
        self.state = {name: _reading(name, entry, self.root) for name, entry in table.state.items()}

    def start_of(self, row: Any) -> Start:
        """A scenario's own `files` and `setup` follow those of the table."""
        own = {key: value for key in ("files", "setup") if (value := field_of(row, key)) not in (None, "")}
        added = _start(_validated(own, "a scenario's "), self.root)
        return Start(self.start.files + added.files, self.start.setup + added.setup)


def mistake(message: str, hint: str = "") -> InputError:
    return InputError(f"environment.toml, [mcp]: {message}", hint)


def existing(root: Path, name: str, key: str) -> Path:
    path = Path(os.path.abspath(root / os.path.expanduser(name)))
    if not path.exists():
        nearby = os.listdir(path.parent) if path.parent.is_dir() else []
        raise mistake(f"'{key}' names {path}, which does not exist.", suggest(path.name, nearby) if nearby else "")
    return path


def _check_keys(table: Mapping[str, Any], known: Any, complaint: str) -> None:
    for key in table:
        if key not in known:
            raise mistake(f"{complaint} '{key}'.", suggest(key, known))


def _validated(table: Mapping[str, Any], owner: str = "") -> _Table:
    _check_keys(table, _Table.model_fields, "there is no setting")
    try:
        return _Table.model_validate(table)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise mistake(f"{owner}'{key}' must be {_Table.model_fields[key].description}.") from None


def _start(table: _Table, root: Path) -> Start:
    files = tuple(existing(root, name, "files") for name in table.files)
    return Start(files, tuple(_command_or_call("setup", entry, _CALL) for entry in table.setup))


def _command_or_call(place: str, entry: Any, tables: str, keys: tuple[str, ...] = ("tool", "args")) -> Shell | ToolUse:
    if isinstance(entry, str):
        return Shell(entry)
    if isinstance(entry, dict):
        _check_keys(entry, keys, f"{place} has no key")
        if isinstance(entry.get("tool"), str) and isinstance(entry.get("args", {}), dict) and "file" not in entry:
            return ToolUse(entry["tool"], entry.get("args", {}))
    raise mistake(f"{place} cannot hold {entry!r:.60}.", f"Write a shell command in quotes, or {tables}")


def _reading(name: str, entry: Any, root: Path) -> Shell | ToolUse | Path:
    if isinstance(entry, dict) and entry.keys() == {"file"} and isinstance(entry["file"], str):
        return root / os.path.expanduser(entry["file"])
    return _command_or_call(f"state.{name}", entry, f"{_CALL}, or {{ file = PATH }}", ("tool", "args", "file"))
