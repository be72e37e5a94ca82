"""The task file. docs/reference/formats.md describes it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, StrictBool

from workbench.documents.yaml import Document, parse_yaml, styled
from workbench.model import pointer, schema
from workbench.model.action import Action
from workbench.model.action_text import parse_action, read_script
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.step import ModelReply
from workbench.model.text import read_text
from workbench.model.values import WrittenNumber, tag_numbers
from workbench.targets.workspace import TASK_SUFFIX

FORMAT = 2

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)")
_NEARLY_SUFFIX = re.compile(r"\.tasks?\.ya?ml(\.txt)?$", re.IGNORECASE)
_ACTION_KEYS = ("tool", "say", "calls", "finish", "op", "args", "raw", "seat", "secrets")
_MARKS = ("invalid", "mistyped")
"""The second is the name that format 1 had for it."""
_TEXT_KEYS = (
    "environment",
    "description",
    "scenario",
    "fingerprint",
    "observation_digest",
    "question",
    "model",
    "term",
    "text",
    "say",
    "tool",
    "raw",
    "python",
)


def _checked_action(value: Any) -> Any:
    try:
        if isinstance(value, str):
            if len(read_script(value, "")) != 1:
                raise InputError("write one action here.")
        elif not isinstance(value, dict):
            raise InputError(f"{value!r:.40} is not an action.", "Write, for example: say TEXT, or: tool key=value")
        elif " " in (key := next(iter(value), "")):
            raise InputError(f"YAML splits this action at the colon after '{key:.40}'.", "Put it all in quotes.")
        elif value.keys() & set(_MARKS):
            raise InputError("the mark is not part of an action.", "Write {do: ACTION, invalid: true}.")
        elif beside := sorted(value.keys() & Expectations.model_fields.keys()):
            raise InputError(f"'{beside[0]}' is not part of an action.", "In `steps`, it stands beside `do: ACTION`.")
        else:
            Action.from_json(value)
    except InputError as error:
        raise ValueError(f"{error.message.removeprefix(', line 1: ')}\n{error.hint}") from None
    return value


def _checked_pointer(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"'{path}' is not a JSON Pointer.\nWrite /{path}")
    return path


def _read_number(value: Any) -> Any:
    """Where the format wants a number, `.5` and `+1` are numbers."""
    return float(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value


WrittenAction = Annotated[Any, BeforeValidator(_checked_action)]
"""A line in the short form, or the JSON form as a mapping."""
Number = Annotated[float, Field(allow_inf_nan=False, strict=True), BeforeValidator(_read_number)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @pydantic.field_validator(
        "min", "max", "outcome", "terminated", "truncated", "observation_digest", mode="before", check_fields=False
    )
    @classmethod
    def _is_filled(cls, value: Any) -> Any:
        if value in (None, ""):
            raise ValueError("it is empty, so it would check nothing.\nGive it a value, or remove it.")
        return value

    def has(self, field: str) -> bool:
        """Whether the file gave this field. `observation: null` is an expectation; leaving it out is none."""
        return field in self.model_fields_set


class Bounds(_Part):
    """A bare number in the file stands for both bounds."""

    min: Number | None = None
    max: Number | None = None
    _is_pinned: bool = PrivateAttr(default=False)

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _from_number(cls, value: Any, validate: Callable[[Any], Bounds]) -> Bounds:
        bounds = validate(value if isinstance(value, dict) else {"min": value, "max": value})
        bounds._is_pinned = not isinstance(value, dict)
        return bounds

    @pydantic.model_validator(mode="after")
    def _can_be_met(self) -> Bounds:
        if self.min is None and self.max is None:
            raise ValueError("give a number, or min, max or both.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}).")
        return self

    @property
    def exact(self) -> bool:
        return self.min == self.max

    @property
    def is_pinned(self) -> bool:
        """Whether it is a bare number. `{min: 0, max: 0}` asks for the same, but is never to be rewritten."""
        return self._is_pinned


class Expectations(_Part):
    """What must hold after a step."""

    observation: Any = None
    observation_digest: str = ""
    reward: Bounds = Field(default=None)  # type: ignore[assignment]
    terms: dict[str, Bounds] = {}
    state: dict[Annotated[str, BeforeValidator(_checked_pointer)], Any] = {}

    @property
    def pins_observation(self) -> bool:
        return self.has("observation") or self.has("observation_digest")

    @property
    def expects_something(self) -> bool:
        return self.pins_observation or self.has("reward") or bool(self.terms or self.state)


class Move(_Part):
    """An action. `invalid` says that it is meant to be invalid, and may list what is wrong with it."""

    do: WrittenAction
    invalid: StrictBool | list[str] = Field(default=False, validation_alias=AliasChoices(*_MARKS))
    seen: Any = None
    """The observation before it, as recorded. It is not checked: it tells which masked ids the actions name."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_bare_action(cls, value: Any) -> Any:
        if isinstance(value, dict) and ("do" in value or not any(" " in key or key in _ACTION_KEYS for key in value)):
            return value
        return {"do": value}


class TaskStep(Move, Expectations):
    """An action of the task proper."""


class Ending(_Part):
    """What must hold of the whole episode. `reward` is its return, and `terms` are totals."""

    reward: Bounds = Field(default=None)  # type: ignore[assignment]
    outcome: Literal["graded", "ungraded"] | None = None
    terminated: bool | None = None
    truncated: bool | None = None
    terms: dict[str, Bounds] = {}
    state: dict[Annotated[str, BeforeValidator(_checked_pointer)], Any] = {}
    same_as_fresh: bool = False


class EarlierEpisode(_Part):
    scenario: str | None = None
    row: dict[str, Any] | None = None
    seed: int = Field(default=0, ge=0)
    actions: list[Move] = []


class StoredReply(_Part):
    term: str | None = None
    model: str
    question: str
    text: str


class Effect(_Part):
    """What a cheat's calls did when it was promoted. workbench/tasks/effects.py says when that is compared."""

    tools: dict[str, str] = {}
    steps: dict[Annotated[int, Field(ge=0)], dict[str, Any]] = {}


class TaskFile(_Part):
    format: Literal[1, 2]
    environment: str
    description: str = ""
    scenario: str | None = None
    row: dict[str, Any] | None = None
    seed: int = Field(default=0, ge=0)
    hash_seed: int = Field(default=0, ge=0, lt=2**32)
    args: dict[str, Any] | None = None
    own_args: dict[str, Any] = {}
    python: str | None = None
    requirements: list[str] = Field(default=[], alias="with")
    sandbox: str | None = None
    launch: str | None = None
    timeout: Number | None = Field(default=None, gt=0)
    fingerprint: str = ""
    earlier: list[EarlierEpisode] = []
    setup: list[Move] = []
    start: Expectations = Expectations()
    steps: list[TaskStep] = []
    expect: Ending = Ending()
    effect: Effect | None = None
    replies: list[StoredReply] = []

    def arguments(self, configured: dict[str, Any]) -> dict[str, Any]:
        """Those that it is played with, where environment.toml gives `configured`."""
        return (configured if self.args is None else self.args) | self.own_args


@dataclass(frozen=True)
class Task:
    path: Path
    file: TaskFile
    document: Document

    @property
    def name(self) -> str:
        return self.path.name.removesuffix(TASK_SUFFIX)

    @property
    def replies(self) -> tuple[ModelReply, ...]:
        return tuple(ModelReply(each.question, each.model, each.text, each.term) for each in self.file.replies)


def written_replies(replies: Iterable[ModelReply]) -> list[Any]:
    """The value of a task's `replies`."""
    fields = ({name: getattr(reply, name) for name in StoredReply.model_fields} for reply in replies)
    return [styled({k: v for k, v in each.items() if v is not None}, inline=False) for each in fields]


def read_task(path: Path) -> Task:
    if path.is_symlink() and not os.path.exists(path):
        raise InputError(f"{path} is a link to {os.readlink(path)}, which is not there.", "Correct it, or remove it.")
    if not path.name.endswith(TASK_SUFFIX) and _NEARLY_SUFFIX.search(path.name):
        raise InputError(f"{path} is not named as a task.", f"Rename it to end in {TASK_SUFFIX}.")
    return parse_task(read_text(path), path)


def action_of(written: Any, tools: Sequence[Tool], operations: Sequence[Tool]) -> Action:
    """An argument that its tool wants as text is `1.10` where the file says so, and not 1.1."""
    if isinstance(written, str):
        return parse_action(written, tools, operations)
    action, schemas = Action.from_json(written), {tool.name: tool.input_schema for tool in tools}
    for call in action.calls:
        root = schemas.get(call.tool, {})
        call.args.update(_as_text_where_wanted(call.args, root, root))
    return action


def _as_text_where_wanted(value: Any, wanted: Any, root: Any) -> Any:
    if isinstance(value, WrittenNumber):
        return value.text if schema.types(wanted, root) - {"null"} == {"string"} else value
    shapes = {key: part for each in schema.variants(wanted, root) for key, part in each.items()}
    if isinstance(value, list):
        return [_as_text_where_wanted(item, shapes.get("items"), root) for item in value]
    if isinstance(value, dict):
        parts, others = shapes.get("properties") or {}, shapes.get("additionalProperties")
        return {key: _as_text_where_wanted(item, parts.get(key, others), root) for key, item in value.items()}
    return value


def parse_task(text: str, path: Path) -> Task:
    """Every mistake is an InputError with its line, so no check can silently go missing."""
    document = parse_yaml(text, str(path))
    if not isinstance(document.value, dict):
        raise document.error("", "this is not a task.", "A task starts with `format: 2` and `environment: NAME`.")
    version = document.value.get("format")
    if type(version) is int and version > FORMAT:
        raise document.error("/format", f"format {version} is from a newer release.", "Upgrade env-workbench.")
    try:
        file = TaskFile.model_validate(tag_numbers(_with_text_as_written(document)))
    except pydantic.ValidationError as error:
        problems = error.errors()
        raise _located(document, next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])) from None
    expects_ending = file.expect.model_dump(exclude_defaults=True)
    if not expects_ending and not any(part.expects_something for part in (file.start, *file.steps)):
        raise document.error("/expect", "the task expects nothing.", "Add, for example: expect: {reward: {min: 1}}")
    return Task(path, file, document)


def _with_text_as_written(document: Document) -> Any:
    """Where the format wants text, `scenario: 12` or `say: 1.10` is that text."""
    for path, spelling in document.spellings.items():
        parent, _, key = path.rpartition("/")
        free_form = {"args", "own_args", "state", "observation", "seen", "terms", "row", "effect"} & set(
            parent.split("/")
        )
        if key in _TEXT_KEYS and not free_form and isinstance(pointer.lookup(document.value, path), (int, float)):
            pointer.lookup(document.value, parent)[key] = spelling
    return document.value


def _located(document: Document, problem: Any) -> InputError:
    keys = [str(key) for key in problem["loc"] if key != "[key]"]
    path = ""
    for key in keys:
        path = pointer.child(path, key)
    if problem["type"] == "extra_forbidden":
        return document.error(path, f"there is no key '{keys[-1]}' here.", _key_hint(keys[-1], keys[:-1]))
    if problem["type"] == "missing":
        return document.error(path, f"'{keys[-1]}' is missing.", "docs/reference/formats.md describes task files.")
    message, _, hint = problem["msg"].removeprefix("Value error, ").partition("\n")
    if problem["type"] != "value_error":
        message += f", not {problem['input']!r:.40}."
    return document.error(path, f"{'.'.join(keys)}: {message}", hint)


def _key_hint(key: str, parents: list[str]) -> str:
    sections: dict[str, type[_Part]] = {
        "expect": Ending,
        "steps": TaskStep,
        "start": Expectations,
        "earlier": EarlierEpisode,
        "replies": StoredReply,
        "effect": Effect,
    }
    if parents[:1] == ["setup"] or "actions" in parents:
        if key in Expectations.model_fields:
            return "This takes no expectations. Write the action alone, or {do: ACTION, invalid: true}."
        return suggest(key, [*Move.model_fields, *_ACTION_KEYS])
    part = Bounds if {"reward", "terms"} & {*parents} else sections[parents[0]] if parents else TaskFile
    # A key that is spelled right is more likely indented wrong.
    if part is not TaskFile and key in TaskFile.model_fields:
        return "It belongs at the top level. Check its indentation."
    if home := next((name for name, section in sections.items() if key in section.model_fields), None):
        return f"It belongs directly under `{home}`. Check its indentation."
    keys = [field.alias or name for name, field in part.model_fields.items()]
    return suggest(key, [*keys, *_ACTION_KEYS] if part is TaskStep else keys)
