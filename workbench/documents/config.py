"""environment.toml: an environment's target, options and masks."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from workbench.documents.files import write_file
from workbench.frameworks.registry import FRAMEWORKS
from workbench.model.errors import InputError, suggest
from workbench.model.finding import Waiver
from workbench.model.json_text import line_slip
from workbench.model.masks import Masks
from workbench.model.target import Options
from workbench.model.text import read_text
from workbench.model.values import tag_numbers

CONFIG_NAME = "environment.toml"
FORMAT = 1

# Checked by hand: nearly every command reads this file, and importing pydantic would add half to its start-up.
_KEYS: dict[str, tuple[Any, str]] = {
    "format": (int, "a whole number"),
    "target": (str, "text"),
    "description": (str, "text"),
    "python": (str, "text"),
    "with": (list, "a list of text"),
    "sandbox": (str, "text"),
    "launch": (str, "text"),
    "timeout": ((int, float), "a number of seconds"),
    "args": (dict, "a table"),
    "args_json": (str, "text"),
    "headers": (dict, "a table"),
    "masks": (dict, "a table"),
    "renamed": (dict, "a table"),
    **{each.table: (dict, "a table") for each in FRAMEWORKS if each.table},
    "acts_on_host": (bool, "true or false"),
    "waivers": (object, "tables, each under [[waivers]]"),
}
_WAIVER_KEYS: dict[str, tuple[Any, str]] = dict.fromkeys(("kind", "reason", "scenario", "path"), (str, "text"))
_HOST_TABLES = [each.table for each in FRAMEWORKS if each.table]
_RENAME_HINT = 'Write old_tool = "new_tool", or "old_tool.old_argument" = "new_argument".'
_MASK_KEYS: dict[str, tuple[Any, str]] = dict.fromkeys(("state", "observation", "patterns"), (list, "a list of text"))


@dataclass(frozen=True)
class Config:
    target: str | None = None
    description: str = ""
    options: Options = field(default_factory=Options)
    masks: Masks = field(default_factory=Masks)
    settings: dict[str, Any] = field(default_factory=dict)
    waivers: tuple[Waiver, ...] = ()
    acts_on_host: bool = False
    renamed: dict[str, str] = field(default_factory=dict)
    """The new name of each `TOOL` or `TOOL.ARGUMENT`."""

    def with_declarations_of(self, other: Config) -> Config:
        """What either says of the environment holds, whichever folder it was opened through."""
        return replace(
            self,
            masks=self.masks | other.masks,
            waivers=(*self.waivers, *other.waivers),
            acts_on_host=self.acts_on_host or other.acts_on_host,
            renamed=other.renamed | self.renamed,
        )


def read_config(folder: Path) -> Config:
    """The folder's settings, which are all defaults if it has no environment.toml."""
    path = folder / CONFIG_NAME
    if not path.is_file():
        return Config()
    try:
        return _read_config(path)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply.", "Flatten it.") from None


def _read_config(path: Path) -> Config:
    text = read_text(path)
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}.", _toml_hint(text, str(error))) from None
    except ValueError:
        raise InputError(f"{path} holds a number that is too long.", "Put it in quotes.") from None

    def problem(word: str, message: str, hint: str = "") -> InputError:
        line = next((number for number, line in enumerate(text.split("\n"), 1) if word in line.split("#")[0]), 1)
        return InputError(f"{path}, line {line}: {message}", hint)

    if isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise problem("format", f"format {data['format']} is from a newer release.", "Upgrade env-workbench.")
    waivers = data.get("waivers", [])
    if not isinstance(waivers, list) or not all(isinstance(waiver, dict) for waiver in waivers):
        raise problem("waivers", "each waiver goes under [[waivers]].")
    for table, keys in (
        (data, _KEYS),
        (data.get("masks", {}), _MASK_KEYS),
        *((each, _WAIVER_KEYS) for each in waivers),
    ):
        for key, value in table.items():
            if key not in keys:
                raise problem(key, f"there is no setting '{key}'.", suggest(key, keys))
            kind, wanted = keys[key]
            fits = isinstance(value, kind) and (kind in (bool, object) or not isinstance(value, bool))
            if not fits or (kind is list and not all(isinstance(item, str) for item in value)):
                raise problem(key, f"'{key}' must be {wanted}.")
    for waiver in waivers:
        if not waiver.get("kind"):  # The audit knows the kinds, and refuses a wrong one.
            raise problem("waivers", "a waiver needs a kind of finding.", 'Add kind = "…".')
        if not waiver.get("reason", "").strip():
            raise problem(waiver["kind"], "a waiver needs a reason.", 'Add reason = "…".')
    renamed: dict[str, str] = {}
    for old, new in _dotted(data.get("renamed", {})):
        if not isinstance(new, str) or not new or new != new.strip() or old in renamed:
            message = f"'{old}' in [renamed] needs one new name, as text."
            raise problem(old.rpartition(".")[2], message, _RENAME_HINT)
        renamed[old] = new
    if not 0 < data.get("timeout", 1) < float("inf"):
        raise problem("timeout", "'timeout' must be above zero, and finite.")
    masks = Masks(**{key: tuple(values) for key, values in data.get("masks", {}).items()})
    for mask in (*masks.state, *masks.observation):
        if mask and not mask.startswith("/"):
            raise problem(mask, f"the mask '{mask}' is not a JSON Pointer.", f"Write /{mask}")
    for pattern in masks.patterns:
        try:
            re.compile(pattern)
        except re.error as error:
            raise problem("patterns", f"'{pattern}' is not a regular expression: {error}.") from None
    try:
        args = json.loads(json.dumps(data.get("args", {}), default=str)) | json.loads(data.get("args_json", "{}"))
    except (TypeError, ValueError):
        raise problem("args_json", "'args_json' must hold a JSON object.") from None
    headers = {name: str(value) for name, value in data.get("headers", {}).items()}
    options = Options(tag_numbers(args), data.get("python"), tuple(data.get("with", ())), data.get("timeout"), headers)
    options = replace(options, sandbox=data.get("sandbox"), launch=data.get("launch"))
    settings = json.loads(json.dumps({name: data[name] for name in _HOST_TABLES if name in data}, default=str))
    return Config(
        data.get("target"),
        data.get("description", ""),
        options,
        masks,
        tag_numbers(settings),
        tuple(Waiver(**each) for each in waivers),
        data.get("acts_on_host", False),
        renamed,
    )


def _dotted(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads a key with a dot and no quotes as a table within the table."""
    for key, value in table.items():
        yield from _dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def rename_entry(old: str, new: str) -> str:
    """A line of `[renamed]`."""
    key = old if re.fullmatch(r"[A-Za-z0-9_-]+", old) else json.dumps(old, ensure_ascii=False)
    return f"{key} = {json.dumps(new, ensure_ascii=False)}"


def _toml_hint(text: str, error: str) -> str:
    place = re.search(r"line (\d+)", error)
    number = int(place.group(1)) if place else text.count("\n") + 1
    if re.search(r"Unescaped|hex value", error):
        return "Put text that holds a backslash in 'single quotes'."
    if error.startswith(("Cannot overwrite", "Cannot declare")):
        return 'Write each key and [table] once, and put a key with a dot in quotes: "refund.amount".'
    unquoted = "Put text in quotes." if error.startswith("Invalid value") else "Correct the TOML there."
    return line_slip(text, number) or unquoted


def config_text(target: str | None, options: Options, tables: dict[str, Any] | None = None) -> str:
    import tomlkit

    # TOML has no null.
    in_json = {name: value for name, value in options.args.items() if _holds_null(value)}
    settings = {
        "format": FORMAT,
        "target": target,
        "python": options.python,
        "with": list(options.requirements),
        "sandbox": options.sandbox,
        "launch": options.launch,
        "timeout": options.timeout,
        "args_json": in_json and json.dumps(in_json),
        "args": {name: value for name, value in options.args.items() if name not in in_json},
        "headers": options.headers,
        **(tables or {}),
    }
    return tomlkit.dumps({key: value for key, value in settings.items() if value})


def _holds_null(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_holds_null, items))


def add_masks(path: Path, masks: Masks) -> None:
    """Add to the masks in an environment.toml, keeping its comments."""
    import tomlkit

    document = tomlkit.parse(read_text(path))
    table = document.setdefault("masks", tomlkit.table())
    for key in _MASK_KEYS:
        for mask in getattr(masks, key):
            if mask not in table.setdefault(key, tomlkit.array()):
                table[key].append(tomlkit.string(mask, literal="'" not in mask and mask.isprintable()))
    write_file(path, tomlkit.dumps(document), replace=True)
