"""The task file. docs/formats.md describes it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from workbench.documents.yaml import Document, parse_yaml, styled
from workbench.drivers.workspace import TASK_SUFFIX, is_misnamed_task
from workbench.model import pointer, schema
from workbench.model.action import Action
from workbench.model.action_text import parse_action, read_script
from workbench.model.description import Tool
from workbench.model.errors import InputError, suggest
from workbench.model.step import ModelReply
from workbench.model.text import read_text
from workbench.model.values import WrittenNumber, tag_numbers

FORMAT = 1
MISTYPED = "mistyped"
"""The key by which an action of `setup` or `earlier` says that its wrong name is meant."""

_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)")
_ACTION_KEYS = ("tool", "say", "calls", "finish", "op", "args", "raw", "seat")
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
        elif beside := sorted(value.keys() & Expectations.model_fields.keys()):
            raise InputError(f"'{beside[0]}' is not part of an action.", "In `steps`, it stands beside `do: ACTION`.")
        else:
            Action.from_json(value)
    except InputError as error:
        raise ValueError(f"{error.message.removeprefix(', line 1: ')}\n{error.hint}") from None
    return value


def _checked_preparation(value: Any) -> Any:
    if not (isinstance(value, dict) and value.keys() & {"do", MISTYPED}):
        return _checked_action(value)
    if value.keys() != {"do", MISTYPED} or value[MISTYPED] is not True:
        raise ValueError(f"this takes no expectations.\nWrite the action alone, or {{do: ACTION, {MISTYPED}: true}}.")
    return _checked_action(value["do"])


def _checked_pointer(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"'{path}' is not a JSON Pointer.\nWrite /{path}")
    return path


def _read_number(value: Any) -> Any:
    """Where the format wants a number, `.5` and `+1` are numbers."""
    return float(value) if isinstance(value, str) and _NUMBER.fullmatch(value) else value


WrittenAction = Annotated[Any, BeforeValidator(_checked_action)]
"""A line in the short form, or the JSON form as a mapping."""
Preparation = Annotated[Any, BeforeValidator(_checked_preparation)]
"""A written action that comes before the task proper."""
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

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return value if isinstance(value, dict) else {"min": value, "max": value}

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


class Expectations(_Part):
    """What must hold after a step."""

    observation: Any = None
    observation_digest: str = ""
    reward: Bounds = Field(default=None)  # type: ignore[assignment]
    terms: dict[str, Bounds] = {}
    state: dict[Annotated[str, BeforeValidator(_checked_pointer)], Any] = {}

    @property
    def expects_something(self) -> bool:
        return any(map(self.has, ("observation", "observation_digest", "reward"))) or bool(self.terms or self.state)


class TaskStep(Expectations):
    do: WrittenAction

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_bare_action(cls, value: Any) -> Any:
        if isinstance(value, dict) and ("do" in value or not any(" " in key or key in _ACTION_KEYS for key in value)):
            return value
        return {"do": value}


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
    seed: int = Field(default=0, ge=0)
    actions: list[Preparation] = []


class StoredReply(_Part):
    term: str | None = None
    model: str
    question: str
    text: str


class TaskFile(_Part):
    format: Literal[1]
    environment: str
    description: str = ""
    scenario: str | None = None
    seed: int = Field(default=0, ge=0)
    hash_seed: int = Field(default=0, ge=0, lt=2**32)
    args: dict[str, Any] | None = None
    python: str | None = None
    requirements: list[str] = Field(default=[], alias="with")
    sandbox: str | None = None
    launch: str | None = None
    timeout: Number | None = Field(default=None, gt=0)
    fingerprint: str = ""
    earlier: list[EarlierEpisode] = []
    setup: list[Preparation] = []
    start: Expectations = Expectations()
    steps: list[TaskStep] = []
    expect: Ending = Ending()
    replies: list[StoredReply] = []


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
    if is_misnamed_task(path.name):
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
        raise document.error("", "this is not a task.", "A task starts with `format: 1` and `environment: NAME`.")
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
        free_form = {"args", "state", "observation", "terms"} & set(parent.split("/"))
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
        return document.error(path, f"'{keys[-1]}' is missing.", "docs/formats.md describes task files.")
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
    }
    part = Bounds if {"reward", "terms"} & {*parents} else sections[parents[0]] if parents else TaskFile
    # A key that is spelled right is more likely indented wrong.
    if part is not TaskFile and key in TaskFile.model_fields:
        return "It belongs at the top level. Check its indentation."
    if home := next((name for name, section in sections.items() if key in section.model_fields), None):
        return f"It belongs directly under `{home}`. Check its indentation."
    keys = [field.alias or name for name, field in part.model_fields.items()]
    return suggest(key, [*keys, *_ACTION_KEYS] if part is TaskStep else keys)
