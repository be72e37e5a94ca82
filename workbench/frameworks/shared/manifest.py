"""What an openenv.yaml says. OpenEnv fixes only a few of its keys, so authors spell the rest in many ways."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.model import limits
from workbench.model.errors import InputError
from workbench.model.project import MANIFEST, manifest_folder
from workbench.model.text import read_bytes

_ENTRY_KEY = re.compile(r"(env(ironment)?_?)?(entry_?point|class(_?(name|path))?|module)?|app|server|runtime|main")
_NAME_KEYS = ("class", "class_name", "function", "callable", "object", "attribute")
_PLACE_KEYS = ("module", "file", "path", "script")
_ID_KEYS = ("id", "task_id", "name", "task_name", "task", "difficulty")
_REFERENCE = re.compile(r"(?:\./)?([A-Za-z_][\w./-]*?)(\.py)?(?:::?([A-Za-z_][\w.]*)(?:\(\))?)?")

Ask = Callable[..., Any]
"""`Context.ask`. The app parses the YAML, so that the environment's interpreter needs no library for it."""


@dataclass(frozen=True)
class Reference:
    """Code that the manifest names. It may well not exist."""

    module: str
    """Dotted, from the manifest's folder. Empty where only a name was given."""
    name: str = ""

    def readings(self) -> list[Reference]:
        """`a.b.C` is a module, or a member of one."""
        module, _, last = self.module.rpartition(".")
        return [self] if self.name else [self, Reference(module, last)]


@dataclass(frozen=True)
class Task:
    id: str
    """The scenario's id."""
    value: Any
    """The id as it was written, which may be an integer."""
    row: dict[str, Any]
    """All that the manifest says about the task. A bare id gives `{"id": ID}`."""
    grader: Reference | None = None
    """Its own, or else the one for all tasks."""

    @property
    def summary(self) -> str:
        texts = (self.row.get(key) for key in ("description", "title", "name"))
        return next((" ".join(text.split()) for text in texts if isinstance(text, str) and text != self.id), "")


@dataclass(frozen=True)
class Manifest:
    folder: Path
    data: dict[str, Any] = field(default_factory=dict)
    """Empty where the folder has no manifest."""
    problem: str = ""
    """Why it could not be read. The code runs without it, so that is a note and not an error."""

    @property
    def name(self) -> str:
        return str(self.data.get("name") or "")

    @property
    def summary(self) -> str:
        return str(self.data.get("description") or "").strip()

    @property
    def entry_points(self) -> list[Reference]:
        """The classes, apps and modules that it names as the environment."""
        return list(dict.fromkeys(_entry_points(self.data)))

    @property
    def action(self) -> Reference | None:
        """The action's class."""
        return _first_reference(self._setting(key) for key in ("action", "action_type", "action_model", "action_class"))

    @property
    def grader(self) -> Reference | None:
        """The one for all tasks."""
        return _grader(self.data)

    @property
    def config_file(self) -> Path | None:
        """The file of settings for the constructor, if it names one that is there."""
        names = (self._setting(key) for key in ("config", "config_file", "config_path"))
        paths = (self.folder / name for name in names if isinstance(name, str) and len(name) < 200)
        return next((path for path in paths if path.is_file()), None)

    def config(self, ask: Ask) -> dict[str, Any] | None:
        """The settings in `config_file`, or those written in place under `config:`."""
        value = _read_yaml(self.config_file, ask) if self.config_file else self._setting("config")
        return value if isinstance(value, dict) else None

    @property
    def tasks(self) -> list[Task]:
        """In the manifest's order, and each id once."""
        listed = self._setting("tasks")
        if isinstance(listed, dict):
            is_by_id = all(isinstance(row, (dict, str, type(None))) for row in listed.values())
            listed = [{key: row} for key, row in listed.items()] if is_by_id else None
        found: dict[str, Task] = {}
        for row in map(_task_row, listed if isinstance(listed, list) else ()):
            value = next((row[key] for key in _ID_KEYS if type(row.get(key)) in (str, int)), "")
            if value != "":
                found.setdefault(str(value), Task(str(value), value, row, _grader(row) or self.grader))
        return list(found.values())

    def _setting(self, key: str) -> Any:
        """At the top, or in a section such as `environment:`."""
        sections = (self.data, *(self.data.get(name) for name in ("environment", "env", "spec", "metadata")))
        return next((each[key] for each in sections if isinstance(each, dict) and each.get(key) is not None), None)


def read_manifest(folder: Path, ask: Ask) -> Manifest:
    path = folder / MANIFEST
    try:
        data = (_read_yaml(path, ask) if path.is_file() else None) or {}
    except InputError as error:
        return Manifest(folder, problem=f"{error.message} So its tasks are not scenarios.")
    return Manifest(folder, data) if isinstance(data, dict) else Manifest(folder, problem=f"{path} is not a mapping.")


def manifest_above(file: Path, ask: Ask) -> Manifest:
    """That of the project which holds the file. An empty one if there is none."""
    return read_manifest(manifest_folder(file.parent) or file.parent, ask)


def _read_yaml(path: Path, ask: Ask) -> Any:
    text = read_bytes(path, limits.YAML).decode("utf-8", "replace")
    return json.loads(ask("yaml", text=text, name=str(path), is_ours=False))


def _task_row(entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        return {"id": entry}
    if len(entry) != 1 or next(iter(entry)) in _ID_KEYS:
        return entry
    [(key, row)] = entry.items()  # As in `easy: {…}` or `easy: What to do`.
    return {"id": key, **(row if isinstance(row, dict) else {"description": row} if row else {})}


def _entry_points(section: dict[str, Any]) -> Iterator[Reference]:
    if whole := _reference({key: value for key, value in section.items() if key in ("module", "class", "class_name")}):
        yield whole
    for key, value in section.items():
        if key and _ENTRY_KEY.fullmatch(str(key).lower().replace("-", "_")):
            if reference := _reference(value):
                yield reference
            if isinstance(value, dict):
                yield from _entry_points(value)
            elif isinstance(value, (str, list)):  # A command, as in `uvicorn app:app`.
                words = value.split() if isinstance(value, str) else map(str, value)
                yield from filter(None, (_reference(word) for word in words if ":" in word or word.endswith(".py")))


def _grader(section: dict[str, Any]) -> Reference | None:
    """A bare word, as in `grader: programmatic`, is a remark and not code."""
    reference = _first_reference(section.get(key) for key in ("grader", "grader_fn", "grader_function"))
    return reference if reference and (reference.name or "." in reference.module) else None


def _first_reference(values: Iterator[Any]) -> Reference | None:
    return next(filter(None, map(_reference, values)), None)


def _reference(value: Any) -> Reference | None:
    if isinstance(value, dict):
        place = _first_reference(value.get(key) for key in (*_PLACE_KEYS, "entry_point", "entrypoint"))
        name = next((value[key] for key in _NAME_KEYS if isinstance(value.get(key), str)), "")
        if not name.isidentifier():
            return _reference(name) or place
        return Reference(place.module if place else "", name)
    if not isinstance(value, str) or len(value) > 300 or not (match := _REFERENCE.fullmatch(value.strip())):
        return None
    return Reference(match[1].replace("/", ".").strip("."), match[3] or "")
