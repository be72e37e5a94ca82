"""The manifest's tasks as scenarios, and what the class calls each of them, which is often not the manifest's id."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from workbench.frameworks.plain import hints
from workbench.frameworks.plain.inputs import Input
from workbench.frameworks.plain.project import Project
from workbench.frameworks.plain.sending import as_sent
from workbench.frameworks.plain.usage import Usage
from workbench.frameworks.shared.manifest import Task
from workbench.model.description import Scenario
from workbench.model.errors import InputError, suggest
from workbench.model.text import clip

_TABLE = re.compile(r"_?(ALL_)?(TASKS|SCENARIOS|TASK_(CONFIGS?|REGISTRY|MAP|DEFINITIONS))")
_TASK_FILES = r"\w*(tasks?|scenarios?|registry|configs?)\w*"


class Tasks:
    """There are none unless the class has an input for them, since choosing one would then change nothing."""

    def __init__(self, inputs: list[Input], project: Project, usage: Usage) -> None:
        self.inputs = inputs
        listed = project.manifest.tasks if inputs else []
        if inputs and not listed:
            listed = [Task(str(each), each, {"id": each}) for each in _choices(inputs[0], project)]
            listed.sort(key=lambda task: task.value != as_sent(inputs[0].default))
        self._values = [_values(each, listed, project, usage) for each in inputs] if listed else []
        self.listed = listed if all(self._values) else []

    def scenarios(self) -> list[Scenario]:
        found = []
        for index, task in enumerate(self.listed):
            value = as_sent(self._values[0][index])
            differs = type(value) in (str, int) and str(value) != task.id
            found.append(Scenario(task.id, clip(f"({self.inputs[0].name}={value!r}) " * differs + task.summary, 200)))
        return found

    def named(self, scenario: str | None) -> Task | None:
        if scenario is None:
            return next(iter(self.listed), None)
        if task := next((each for each in self.listed if each.id == scenario), None):
            return task
        hint = f"Name a task with --arg {self.inputs[0].name}=…" if self.inputs else "Vary it with --seed or --arg."
        ids = [each.id for each in self.listed]
        raise InputError(f"There is no scenario '{scenario}'.", suggest(scenario, ids) if ids else hint)

    def values(self, task: Task | None) -> list[tuple[Input, Any]]:
        if task is None:
            return []
        return [(each, values[self.listed.index(task)]) for each, values in zip(self.inputs, self._values, strict=True)]


def _choices(taker: Input, project: Project) -> list[Any]:
    """Where no manifest lists the tasks: those of the input's type, or the keys of a table such as TASKS."""
    if listed := hints.choices_of(taker.hint):
        return listed
    for name, table in (member for module in project.modules() for member in list(vars(module).items())):
        is_table = _TABLE.fullmatch(name) and type(table) is dict and set(map(type, table)) in ({str}, {int})
        if is_table and (taker.is_required or taker.default in list(table)):
            return list(table)
    return []


def _values(taker: Input, tasks: list[Task], project: Project, usage: Usage) -> list[Any]:
    """What to give the input for each task: the spelling that its type, its default or the author's files bear out.

    Nothing, where none is borne out and the input's name leaves open whether it takes a task at all.
    """
    options = hints.options_of(taker.hint)
    spellings = list(_spellings(taker, tasks))
    is_whole = all(hints.has_fields(each) or hints.is_mapping(each) for each in options)
    if is_whole or (options == [Any] and taker.is_required and (usage.keys or usage.attributes)):
        return _objects(spellings, options, usage, project) or [task.row for task in tasks] * taker.is_required
    if options == [str]:
        spellings = [[str(each) for each in spelling] for spelling in spellings]
    elif options == [int]:
        spellings = [each for each in spellings if type(each[0]) is int]
    choices, default = hints.choices_of(taker.hint), as_sent(taker.default)
    for spelling in spellings:
        if all(each in choices for each in spelling) if choices else default in spelling:
            return [hints.build(taker.hint, each, taker.name) for each in spelling] if choices else spelling
    code, first = project.code(), spellings[0]
    borne_out = [each for each in spellings if type(each[0]) is str and _all_in(each, code)]
    if "task" not in taker.name and not (taker.is_required or taker.is_chosen):
        is_listed = all(task.row.get(taker.name) == value for task, value in zip(tasks, first, strict=True))
        return first if is_listed else borne_out[0] if borne_out and taker.name != "mode" else []
    if type(first[0]) is str and borne_out and not _all_in(list(map(str, first)), code + project.data()):
        return borne_out[0]
    return first


def _spellings(taker: Input, tasks: list[Task]) -> Iterator[list[Any]]:
    """The ways in which a class might name the tasks, the likeliest first."""

    def column(key: str) -> list[Any]:
        return [task.row.get(key) for task in tasks]

    # Several tasks may share a difficulty, so only an input of that name may be given one that repeats.
    for own in map(column, (taker.name, *(word for word in ("difficulty", "level") if word in taker.name))):
        if all(type(each) in (str, int) for each in own):
            yield own
    words = [re.split(r"[-_ ]", task.id) for task in tasks]
    starts = (0, 1) if "index" in taker.name or "idx" in taker.name else (1, 0)
    for spelling in (
        [task.value for task in tasks],
        *map(column, ("task_id", "task_name", "name", "difficulty", "level")),
        [re.sub(r"^task[-_ ]?(\d+[-_ ])?|[-_ ]task$", "", task.id) for task in tasks],
        *map(list, zip(*words, strict=False)),
        [int(found[0]) if (found := re.search(r"\d{1,9}", task.id)) else None for task in tasks],
        *(list(range(start, start + len(tasks))) for start in starts),
    ):
        if {type(each) for each in spelling} <= {str, int} and len(set(spelling)) == len(tasks):
            yield spelling


def _all_in(names: list[Any], text: str) -> bool:
    """Whether each stands there in quotes, or as a key or a value in a data file."""
    return all(
        re.search(rf"""(?m)["']{name}["']|^[ -]*(\w+: )?{name}(:|,|$)""", text) for name in map(re.escape, names)
    )


def _objects(spellings: list[list[Any]], options: list[Any], usage: Usage, project: Project) -> list[Any]:
    """For a class that takes a whole task: those in the project's own table of tasks."""

    def fits(task: Any) -> bool:
        if classes := tuple(filter(hints.has_fields, options)):
            return isinstance(task, classes)
        if isinstance(task, dict):
            return not usage.keys or not task.keys().isdisjoint(usage.keys)
        return bool(usage.attributes) and all(hasattr(task, name) for name in usage.attributes)

    for member in project.members(_TASK_FILES):
        table = member
        if type(member) in (list, tuple) and len(member) < 1000:
            table = {_id_of(each): each for each in member}
        for spelling in spellings if type(table) is dict else ():
            if all(fits(table.get(each)) for each in spelling):
                return [table[each] for each in spelling]
    return []


def _id_of(task: Any) -> Any:
    fields = task if isinstance(task, dict) else getattr(task, "__dict__", {})
    return next((fields[key] for key in ("id", "task_id", "name") if type(fields.get(key)) in (str, int)), None)
