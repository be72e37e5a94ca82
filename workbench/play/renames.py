"""Recorded actions under today's names, by the `[renamed]` table of environment.toml, and entries to propose for it."""

from __future__ import annotations

import contextlib
import difflib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from workbench.documents.config import CONFIG_NAME, rename_entry
from workbench.model.action import Action, Call
from workbench.model.description import Description, Tool
from workbench.model.errors import InputError
from workbench.model.record import replace
from workbench.model.session import Recording
from workbench.model.values import Json

_MOST_ALTERNATIVES = 3
_WORD = re.compile(r"\w+")


class Renames:
    def __init__(self, table: Mapping[str, str], today: Iterable[Tool], then: Iterable[Tool] = ()) -> None:
        """`then` has the tools that the actions were recorded with, where those are known."""
        self._table = table
        self._today, self._then = ({tool.name: tool for tool in tools} for tools in (today, then))

    def tool(self, name: str) -> str:
        return _follow(name, self._table, self._today, self._then)

    def arguments(self, tool: str, names: Collection[str]) -> dict[str, str]:
        """Today's name for each of these arguments of a call to `tool`."""
        new_tool, table = self.tool(tool), dict[str, str]()
        # An entry may use any name that the tool has had. The one in the call decides between entries.
        others = (each for each in self._table if new_tool in _chain(each, self._table))
        for prefix in (f"{each}." for each in (new_tool, *others, tool)):
            table |= {
                old.removeprefix(prefix): new.removeprefix(f"{new_tool}.")
                for old, new in self._table.items()
                if old.startswith(prefix)
            }
        today = self._today[new_tool].parameters if new_tool in self._today else {}
        then = self._then[tool].parameters if tool in self._then else {}
        renamed = {name: _follow(name, table, today, then, f"{tool}.") for name in names}
        for old, new in renamed.items():
            # A tool that takes any keyword would drop it in silence.
            if old != new and today and new not in today:
                message = f"[renamed] in {CONFIG_NAME} leads from '{tool}.{old}' to '{new}', which {new_tool} lacks."
                raise InputError(message, f"It takes: {', '.join(today)}.")
            if old != new and list(renamed.values()).count(new) > 1:
                message = f"With [renamed] in {CONFIG_NAME}, a call of {tool} gives the argument '{new}' twice."
                raise InputError(message, f"Correct the entry for '{tool}.{old}'.")
        return renamed

    def tools(self, tools: Iterable[Tool]) -> Iterator[Tool]:
        """These, and each under today's names as well."""
        for tool in tools:
            yield tool
            with contextlib.suppress(InputError):
                names = self.arguments(tool.name, tool.parameters)
                parts = {names[name]: part for name, part in tool.parameters.items()}
                yield Tool(self.tool(tool.name), tool.description, {"properties": parts})

    def action(self, action: Action) -> Action:
        if action.op == "neighbour" and (inner := _of_neighbour(action)):
            renamed = self.action(inner)
            return action if renamed == inner else replace(action, args=action.args | {"action": renamed.to_json()})
        return replace(action, calls=tuple(map(self._call, action.calls)))

    def _call(self, call: Call) -> Call:
        given = _arguments_of(call)
        names = self.arguments(call.tool, given)
        args = {names[name]: value for name, value in given.items()}
        if call.raw is None:
            return Call(self.tool(call.tool), args)
        return Call(self.tool(call.tool), raw=call.raw if list(args) == list(given) else json.dumps(args))


def _chain(name: str, table: Mapping[str, str]) -> list[str]:
    chain = [name]
    while chain[-1] in table and table[chain[-1]] not in chain:
        chain.append(table[chain[-1]])
    return chain


def last_name(name: str, table: Mapping[str, str], today: Collection[str] = ()) -> str:
    """The last along its chain of entries, of those that exist today if any does."""
    chain = _chain(name, table)
    return ([each for each in chain if each in today] or chain)[-1]


def with_last_names(told: Json, table: Mapping[str, str]) -> Json:
    """What is told of a tool, in a form that is equal before and after the table's renames."""
    words = {old.rpartition(".")[2]: new.rpartition(".")[2] for old, new in table.items()}

    def renamed(value: Json) -> Json:
        if isinstance(value, dict):
            return {renamed(key): renamed(part) for key, part in value.items()}
        if isinstance(value, list):
            return list(map(renamed, value))
        if isinstance(value, str):
            return last_name(value, words) if value in words else _WORD.sub(lambda m: last_name(m[0], words), value)
        return value

    return renamed(without_titles(told)) if table else told


def without_titles(schema: Json) -> Json:
    """Frameworks make a schema's titles from its names."""
    if isinstance(schema, dict):
        return {k: without_titles(part) for k, part in schema.items() if not (k == "title" and isinstance(part, str))}
    return list(map(without_titles, schema)) if isinstance(schema, list) else schema


def _follow(name: str, table: Mapping[str, str], today: Collection[str], then: Collection[str], of: str = "") -> str:
    """The one name along the chain of entries that exists today."""
    if then and name not in then:  # It was a wrong name already, and its replay should be just as wrong.
        return name
    chain = _chain(name, table)
    existing = [each for each in chain if each in today]
    if len(existing) < 2:
        return (existing or chain)[-1]
    is_swap = chain[-1] in table
    if then and not is_swap and existing[0] == name and len(existing) == 2:
        # The old name is in use again. A record that has the new name too was made after the rename.
        return name if any(each in then for each in chain[1:]) else existing[1]
    first, second = existing[:2]
    raise InputError(
        f"Cannot tell what '{of}{name}' means: [renamed] in {CONFIG_NAME} leads from '{first}' to '{second}', "
        "and both exist today.",
        "Write today's names into the tasks yourself, and remove the entry.",
    )


def _of_neighbour(action: Action) -> Action | None:
    with contextlib.suppress(InputError):
        return Action.from_json(action.args.get("action"))
    return None


def _arguments_of(call: Call) -> dict[str, object]:
    with contextlib.suppress(ValueError, RecursionError):
        if call.raw is not None and isinstance(parsed := json.loads(call.raw), dict):
            return parsed
    return call.args


def tools_of(recording: Recording) -> list[Tool]:
    """All that it was offered at some step."""
    return [*recording.description.tools, *(tool for step in recording.steps for tool in step.tools or ())]


def renamed_recording(recording: Recording, table: Mapping[str, str], today: Description) -> Recording:
    """A copy whose actions have today's names, or the recording itself if they do already."""
    then = recording.description
    if (recording.session.fingerprint, then.tools) == (today.fingerprint, today.tools):
        return recording
    renames = Renames(table, today.tools, tools_of(recording))
    steps = [replace(step, action=step.action and renames.action(step.action)) for step in recording.steps]
    if [step.action for step in steps[1:]] == recording.actions:
        return recording
    return Recording(recording.session, then, recording.state_at(0), steps)


@dataclass(frozen=True)
class Use:
    """How a call names its tool and arguments."""

    tool: str
    named: tuple[str, ...]
    unnamed: int = 0

    def fits(self, tool: Tool) -> bool:
        """Whether it has neither too many nor too few arguments for the tool."""
        return len(tool.input_schema.get("required", ())) <= len(self.named) + self.unnamed <= len(tool.parameters)


def uses_of(action: Action) -> list[Use]:
    inner = _of_neighbour(action) if action.op == "neighbour" else None
    return [Use(call.tool, tuple(_arguments_of(call))) for call in (inner or action).calls]


def proposed_entries(uses: Sequence[Use], today: Iterable[Tool], then: Iterable[Tool] = ()) -> list[str]:
    """Entries for the names that are gone. Where several new names fit as well, the entry lists the others."""
    tools, old = ({tool.name: tool for tool in each} for each in (today, then))
    taken = {*old, *(use.tool for use in uses)}
    entries: dict[str, list[str]] = {}
    for use in (each for each in dict.fromkeys(uses) if not old or each.tool in old):
        was = old.get(use.tool)
        names = [use.tool]
        if use.tool not in tools:
            likeness = {name: _likeness(use, was, tool) for name, tool in tools.items() if name not in taken}
            names = _best(use.tool, {name: score for name, score in likeness.items() if score is not None})
            entries.setdefault(use.tool, names)
        if len(names) == 1:
            entries |= _argument_entries(use, was, tools[names[0]])
    return [_entry(key, names) for key, names in entries.items() if names]


def _likeness(use: Use, was: Tool | None, tool: Tool) -> tuple[int, ...] | None:
    if not use.fits(tool):
        return None
    shared = set(was.parameters if was else use.named) & set(tool.parameters)
    return bool(was and was.description and was.description == tool.description), len(shared)


def _argument_entries(use: Use, was: Tool | None, tool: Tool) -> Iterator[tuple[str, list[str]]]:
    parameters, before = tool.parameters, was.parameters if was else {}
    new = [name for name in parameters if name not in (*use.named, *before)][0 if was else use.unnamed :]
    for name in (each for each in use.named if each not in parameters and (not was or each in before)):
        place = list(before or use.named).index(name) + use.unnamed
        yield f"{use.tool}.{name}", _best(name, {each: (list(parameters).index(each) == place,) for each in new})


def _best(old: str, scores: Mapping[str, tuple[int, ...]]) -> list[str]:
    best = [name for name, score in scores.items() if score == max(scores.values())]
    return difflib.get_close_matches(old, best, 1 + _MOST_ALTERNATIVES, 0)


def _entry(key: str, names: list[str]) -> str:
    return rename_entry(key, names[0]) + (f"  # or {', '.join(names[1:])}" if names[1:] else "")
