"""Noticing that a cheat has stopped paying only because its actions now mean something else.

A fix changes what a step does too, so that alone shows nothing. The effect is therefore compared only once a tool that
the task calls is named or described differently, or a call is refused.
"""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from workbench.model import pointer
from workbench.model.description import Tool
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, brief, is_cut
from workbench.play.comparison import contrast
from workbench.play.open_target import OpenTarget
from workbench.play.renames import Renames, last_name, tools_of, uses_of, without_titles
from workbench.tasks.expectations import Failure
from workbench.tasks.file import Effect
from workbench.tasks.new_errors import is_refused
from workbench.tasks.rows import pinned

_MOST_STEPS = 20
_MOST_PATHS = 6
_HAS_TWIN = "+"
"""After a digest that another tool has too, and so cannot tell which of them a new name stands for."""
_OF_THE_REWARD = re.compile(r"reward|score", re.IGNORECASE)
_NO_SUCH_ACTION = re.compile(r"(?i)\b(unknown|unrecogni[sz]ed|no such) (action|command|tool|operation)")
_REMEDY = "Correct that, or if the task still plays its fault, write `effect: {}` and run --accept."


def effect_of(opened: OpenTarget, recording: Recording, earlier: Sequence[Recording] = ()) -> dict[str, Any]:
    """The value of a task's `effect`. Empty if it calls no tool."""
    tools = {tool.name: tool for tool in tools_of(recording)}
    called = (use.tool for each in (*earlier, recording) for action in each.actions for use in uses_of(action))
    signatures = {
        f"{name}({' '.join(tools[name].parameters)})": _digest(tools[name], list(tools.values()))
        for name in dict.fromkeys(called)
        if name in tools
    }
    calls = [step for step in recording.steps if step.action and step.action.calls]
    kept = calls if len(calls) <= _MOST_STEPS else calls[: _MOST_STEPS // 2] + calls[-_MOST_STEPS // 2 :]
    steps = {
        str(step.index): {path: _value_at(opened, recording, step.index, path) for path in paths}
        for step in (recording.steps[0], *kept)
        if (paths := _paths_to_keep(opened, recording, step))
    }
    return {"tools": signatures, "steps": steps} if signatures else {}


def check_effect(
    wanted: Effect, opened: OpenTarget, recording: Recording, again: Callable[[], Recording]
) -> Iterator[Failure]:
    """`again` plays the task once more, with its state."""
    if not wanted.tools:
        today = effect_of(opened, again())
        note = "Keep it with --accept." if today else "The task calls no tool. Remove `effect`."
        yield Failure(0, "/effect", "what the steps do", "nothing kept", "/effect", today or pointer.MISSING, note)
        return
    changed, doubtful = _changed_tools(wanted, opened, tools_of(recording))
    if not changed:
        yield from _refused_from_another_start(wanted, opened, recording, again)
        return
    first, second = again(), None
    for index, path, value in _differences(wanted, opened, first, changed, doubtful):
        second, actual = second or again(), _value_at(opened, first, index, path)
        if index < len(second.steps) and actual == _value_at(opened, second, index, path):  # Or it is a time or an id.
            how = "[renamed] may lead to the wrong name" if doubtful else "the actions may mean something else"
            note = f"{', '.join(sorted(doubtful or changed))} is not the tool that it was, so {how}. {_REMEDY}"
            expected, got = contrast(value, actual)
            yield Failure(index, path, f"{expected} as when it was promoted", got, "/effect", note=note)
            return


def is_outdated(wanted: Effect, opened: OpenTarget, recording: Recording) -> bool:
    return bool(_changed_tools(wanted, opened, tools_of(recording))[0])


def _refused_from_another_start(
    wanted: Effect, opened: OpenTarget, recording: Recording, again: Callable[[], Recording]
) -> Iterator[Failure]:
    """A refusal is a fix only if the call meets the world that it met before, and not, say, a smaller stock."""
    answers = ((step, wanted.steps.get(step.index, {}).get("/observation")) for step in recording.steps[1:])
    refused = (
        step.index
        for step, before in answers
        if step.index in wanted.steps
        and is_refused(step, before)
        and _value_at(opened, recording, step.index, "/observation") != before
    )
    if (index := next(refused, None)) is None:
        return
    step = recording.steps[index]
    if _NO_SUCH_ACTION.search(answer := brief(step.error.message if step.error else step.observation, 400)):
        note = f"The environment no longer knows this action: {answer}. {_REMEDY}"
        yield Failure(index, "/action", "the cheat's own action", "an unknown one", "/effect", note=note)
        return
    if not (start := wanted.steps.get(0)):
        return
    first, second = again(), again()
    for path, value in start.items():
        actual = _value_at(opened, first, 0, path)
        if type(actual) in (int, float) and value != actual == _value_at(opened, second, 0, path):
            note = f"Step {index} is now refused, perhaps for that reason alone. {_REMEDY}"
            yield Failure(0, path, f"{value} as when it was promoted", str(actual), "/effect", note=note)
            return


def _digest(tool: Tool, tools: Sequence[Tool]) -> str:
    """Of what the agent is told of it, without its own name and those of its arguments."""

    def told(each: Tool) -> str:
        nested = each.input_schema.get("$defs")
        return json.dumps([each.description, without_titles([*each.parameters.values(), nested])], sort_keys=True)

    has_twin = any(each.name != tool.name and told(each) == told(tool) for each in tools)
    return hashlib.sha256(told(tool).encode()).hexdigest()[:8] + _HAS_TWIN * has_twin


def _changed_tools(wanted: Effect, opened: OpenTarget, tools: Sequence[Tool]) -> tuple[set[str], set[str]]:
    """By today's names: those that differ, and those of them whose entry under [renamed] might be wrong."""
    renames, by_name = Renames(opened.renamed_names, tools), {tool.name: tool for tool in tools}
    changed, doubtful = set[str](), set[str]()
    for signature, digest in wanted.tools.items():
        old, _, listed = signature.removesuffix(")").rpartition("(")
        name = last_name(old, opened.renamed_names, by_name)
        try:
            arguments = renames.arguments(old, listed.split())
        except InputError:  # As when an entry leads to an argument that the tool already had.
            doubtful.add(name)
            continue
        if name not in by_name:
            continue
        today, parameters = _digest(by_name[name], tools), list(by_name[name].parameters)
        is_moved = (a != b and parameters[at : at + 1] != [b] for at, (a, b) in enumerate(arguments.items()))
        if any(is_moved) or (name != old and (today != digest or digest.endswith(_HAS_TWIN))):
            doubtful.add(name)
        elif today.rstrip(_HAS_TWIN) != digest.rstrip(_HAS_TWIN) or parameters != list(arguments):
            changed.add(name)
    return changed | doubtful, doubtful


def _differences(
    wanted: Effect, opened: OpenTarget, recording: Recording, changed: set[str], doubtful: set[str]
) -> Iterator[tuple[int, str, Json]]:
    """In the calls of changed tools, and then at the start. They end at a refusal, which is what a fix may do."""
    for index in sorted(wanted.steps, key=lambda index: (index == 0, index)):
        if index >= len(recording.steps):
            continue
        step, values = recording.steps[index], wanted.steps[index]
        differing = [path for path, value in values.items() if _value_at(opened, recording, index, path) != value]
        called = {call.tool for call in step.action.calls} if step.action else set()
        wrote = any(path.startswith("/state") for path in values)
        # An answer in numbers cannot decline, so there a call that writes nothing has become another move.
        declined = wrote and not step.changes and not isinstance(step.observation, (int, float, list))
        refused = called and (is_refused(step, values.get("/observation")) or declined)
        if differing and refused and not called & doubtful:
            return
        if index == 0 or called & changed:
            yield from ((index, path, values[path]) for path in differing)


def _paths_to_keep(opened: OpenTarget, recording: Recording, step: Step) -> list[str]:
    """What a call answered and wrote. Of the start, the numbers that a new unit would change."""
    state = recording.state_at(step.index)
    if step.index:
        paths = [change.path for change in step.changes if change.op != "reorder"]
    else:
        holders = ((path, pointer.lookup(state, path)) for path in ("", "/scenario"))
        fields = ((path, *field) for path, each in holders if isinstance(each, dict) for field in each.items())
        paths = [pointer.child(path, key) for path, key, value in fields if type(value) in (int, float) and value]
    own = (path for path in paths if not (opened.masks.hides_state(path) or _OF_THE_REWARD.search(path)))
    visible = (f"/state{path}" for path in dict.fromkeys(own) if not is_cut(pointer.lookup(state, path)))
    return ["/observation"] * bool(step.index) + list(itertools.islice(visible, _MOST_PATHS))


def _value_at(opened: OpenTarget, recording: Recording, index: int, path: str) -> Json:
    if path == "/observation":
        return pinned(opened.masks.observed(recording.steps[index].observation), opened)
    value = pointer.lookup(recording.state_at(index), path.removeprefix("/state"))
    return brief(value) if value is pointer.MISSING else pinned(value, opened)
