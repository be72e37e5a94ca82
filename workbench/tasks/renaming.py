"""A task under today's names. Only the names change, so each action keeps the form that its author gave it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from workbench.documents.config import rename_entry
from workbench.documents.yaml import edit_yaml, styled
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.action_text import format_action, parse_action
from workbench.model.description import Tool
from workbench.model.errors import InputError
from workbench.play.open_target import OpenTarget
from workbench.play.renames import Renames, Use, proposed_entries, uses_of
from workbench.tasks.file import Move, Task, action_of, parse_task

_CALL = re.compile(r"\s*(?::call\s+|(?!(?:say|finish)(?:\s|$)))([^\s{:]\S*)")
_ARGUMENT = re.compile(r"""\s+(?=\S)(?:([^\s="'\[\]{}]+)=)?(?:'[^']*'|(?:"(?:\\.|[^"\\])*"|[,:]\s+(?=["\d\[{])|\S)*)""")


def renamed_task(task: Task, opened: OpenTarget) -> Task:
    """The task as `test --accept` would write it, or the task itself if it has today's names."""
    return _under(task, opened.renamed_names, opened.description.tools) if opened.renamed_names else task


def other_readings(task: Task, opened: OpenTarget) -> Iterator[tuple[str, Task]]:
    """Each entry that might stand in place of one that the task needs, with the task under that entry."""
    table, tools = opened.renamed_names, opened.description.tools
    renames, by_name = Renames(table, tools), {tool.name: tool for tool in tools}
    others: dict[tuple[str, str], None] = {}
    for use in (use for _, move in _moves(task) if not move.invalid for use in _uses(move.do)):
        if (name := renames.tool(use.tool)) != use.tool:
            others |= dict.fromkeys((use.tool, tool.name) for tool in tools if tool.name != name and use.fits(tool))
        for old, new in renames.arguments(use.tool, use.named).items():
            free = by_name[name].parameters if old != new and name in by_name else ()
            others |= dict.fromkeys((f"{use.tool}.{old}", each) for each in free if each != new)
    for old, new in others:
        with contextlib.suppress(InputError):
            yield rename_entry(old, new), _under(task, table | {old: new}, tools)


def _under(task: Task, table: Mapping[str, str], tools: Sequence[Tool]) -> Task:
    renames, edits = Renames(table, tools), dict[str, Any]()
    for where, move in _moves(task):
        written = pointer.lookup(task.document.value, where)
        try:
            action = _renamed(move.do, renames, tools)
            marks = (
                [_renamed_mark(each, move, renames) for each in move.invalid] if type(move.invalid) is list else None
            )
        except InputError as error:
            raise task.document.error(where, error.message, error.hint) from None
        if action != move.do:
            edits[f"{where}/do" if isinstance(written, dict) and "do" in written else where] = action
        if marks and marks != move.invalid:
            edits[f"{where}/{'invalid' if 'invalid' in written else 'mistyped'}"] = marks
    if not edits:
        return task
    return parse_task(edit_yaml(task.document.text, lambda data: put_values(data, edits)), task.path)


def put_values(data: Any, values: dict[str, Any]) -> None:
    """Write each value at its JSON Pointer in a task's YAML."""
    for where, value in values.items():
        holder, (*parents, key) = data, pointer.split(where)
        for parent in parents:
            holder = holder[int(parent) if isinstance(holder, list) else parent]
        holder[int(key) if isinstance(holder, list) else key] = styled(value)


def entries_for(task: Task, tools: Iterable[Tool]) -> list[str]:
    """The entries for `[renamed]` that might make its actions valid."""
    return proposed_entries([use for _, move in _moves(task) if not move.invalid for use in _uses(move.do)], tools)


def _moves(task: Task) -> Iterator[tuple[str, Move]]:
    file = task.file
    lists: list[tuple[str, Sequence[Move]]] = [("/setup", file.setup), ("/steps", file.steps)]
    lists += ((f"/earlier/{number}/actions", each.actions) for number, each in enumerate(file.earlier))
    return ((f"{where}/{index}", move) for where, moves in lists for index, move in enumerate(moves))


def _short_call(written: Any) -> tuple[re.Match[str], list[re.Match[str]]] | None:
    """The tool and the arguments of a call in the short form, which cannot be parsed once its tool is gone."""
    head = _CALL.match(written) if isinstance(written, str) else None
    return (head, list(_ARGUMENT.finditer(written, head.end()))) if head else None


def _uses(written: Any) -> list[Use]:
    if call := _short_call(written):
        named = tuple(each[1] for each in call[1] if each[1])
        return [Use(call[0][1], named, len(call[1]) - len(named))]
    with contextlib.suppress(InputError):
        return uses_of(action_of(written, (), ()))
    return []


def _renamed(written: Any, renames: Renames, tools: Sequence[Tool]) -> Any:
    if call := _short_call(written):
        return _renamed_line(written, *call, renames, tools)
    try:
        action = action_of(written, (), ())
    except InputError:  # An operation whose arguments have no names.
        return written
    if (renamed := renames.action(action)) == action:
        return written
    # Read again with its schema, which tells whether 1.10 is text.
    renamed = action_of(renamed.to_json(), tools, ())
    return format_action(renamed, tools) if isinstance(written, str) and not action.secrets else renamed.to_json()


def _renamed_line(
    line: str, head: re.Match[str], arguments: list[re.Match[str]], renames: Renames, tools: Sequence[Tool]
) -> str:
    tool, keys = renames.tool(head[1]), [each for each in arguments if each[1]]
    escape = ":call " if tool in ("say", "finish") and ":call" not in head[0] else ""
    start, rest = line[: head.start(1)] + escape + tool, line[head.end() :]
    names = renames.arguments(head[1], [each[1] for each in keys])
    if all(old == new for old, new in names.items()):
        return start + rest
    for key in reversed(keys):
        line = line[: key.start(1)] + names[key[1]] + line[key.end(1) :]
    renamed = start + line[head.end() :]
    with contextlib.suppress(InputError):
        action: Action = parse_action(renamed, tools)
        values = action.calls[0].args.values() if action.calls else ()
        if line[head.end() :].strip() in values:  # The rest of the line is one text, so it holds no names.
            return start + rest
    return renamed


def _renamed_mark(mark: str, move: Move, renames: Renames) -> str:
    """A mark is TOOL, TOOL.ARGUMENT, or a path below that."""
    for tool in (use.tool for use in _uses(move.do)):
        if mark == tool:
            return renames.tool(tool)
        if mark.startswith(f"{tool}."):
            argument, dot, below = mark.removeprefix(f"{tool}.").partition(".")
            return f"{renames.tool(tool)}.{renames.arguments(tool, [argument])[argument]}{dot}{below}"
    return mark
