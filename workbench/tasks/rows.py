"""Pinning the row behind a scenario, which can become another under the same id."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator

from workbench.drivers.rows import row_of
from workbench.model import pointer
from workbench.model.errors import InputError
from workbench.model.session import Recording
from workbench.model.values import Json, brief, tag_numbers
from workbench.play.open_target import OpenTarget
from workbench.tasks.expectations import Failure

_POSITION = re.compile(r"(?i)(.*[/:]|(q|p|id|row|item|task|case|question|problem|example|sample)[_ -]?)?\d+")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_LONGEST_INLINE = 60
_REMEDY = "The scenario has become another row. Correct `scenario`, or write `row: {}` and run --accept to pin this."


def is_position(scenario: str | None) -> bool:
    return scenario is not None and _POSITION.fullmatch(scenario) is not None


def row_to_pin(opened: OpenTarget, recording: Recording, is_cheat: bool = False) -> dict[str, Json]:
    """The fields that are the same on each reading. Of a scenario with a name, only those that a cheat rests on."""
    is_whole = is_position(recording.session.scenario)
    if not (is_whole or (is_cheat and recording.session.scenario)):
        return {}
    first, second = _fields(opened, recording), _fields(opened, recording)
    sent = [value for action in recording.actions for call in action.calls for value in call.args.values()]
    row = {
        key: value
        for key, value in first.items()
        if second.get(key, pointer.MISSING) == value and (is_whole or type(value) in (int, float) or value in sent)
    }
    recorded = pointer.lookup(recording.state_at(0), "/scenario")
    if isinstance(recorded, dict) and recording.session.fingerprint != opened.description.fingerprint:
        # The row was read from today's data, which may already differ from the session's.
        plain = {key: pinned(value, opened) for key, value in recorded.items() if isinstance(value, (str, int))}
        row |= {key: value for key, value in plain.items() if type(row.get(key)) is type(value)}
    return row


def check_row(wanted: dict[str, Json], opened: OpenTarget, recording: Recording) -> Iterator[Failure]:
    """A field that was added since is no difference, as data often gains a column."""
    row = _fields(opened, recording)
    if not wanted:
        note = "Pin it with --accept." if row else "The scenario has no row to pin. Remove `row`."
        yield Failure(0, "/row", "a pinned row", brief(row), "/row", row or pointer.MISSING, note)
    for key, value in wanted.items():
        if (actual := row.get(key, pointer.MISSING)) != value:
            yield Failure(0, pointer.child("/row", key), brief(value), brief(actual), "/row", note=_REMEDY)
            return


def _fields(opened: OpenTarget, recording: Recording) -> dict[str, Json]:
    try:
        row = row_of(recording, lambda: opened.instance(capture=False, by_hand=opened.loads_by_hand)[0])
    except InputError:  # Not every framework shows its rows, but each sums them up.
        name = recording.session.scenario
        listed = recording.description.scenarios
        found = [each for each in listed if each.id == name] or opened.scenarios(f"{name} ")
        summary = next((each.summary for each in found if each.id == name), "")
        row = {"summary": summary} if summary else {}
    return {str(key): pinned(value, opened) for key, value in row.items()}


def pinned(value: object, opened: OpenTarget) -> Json:
    """A short value as it is, and any other as a digest that leaves out what differs between machines."""
    if isinstance(value, list):  # A system prompt is the environment's, though frameworks copy it into each row.
        value = [item for item in value if not (isinstance(item, dict) and item.get("role") == "system")]
    text = json.dumps(value, default=_as_json)
    for folder in (opened.resolved.launch.root, str(opened.workspace.root)):
        text = text.replace(json.dumps(folder)[1:-1] + "/", "")
    plain = opened.masks.without_patterns(tag_numbers(json.loads(_ADDRESS.sub("", text))))
    text = json.dumps(plain, sort_keys=True)
    if len(text) <= _LONGEST_INLINE and not isinstance(plain, (dict, list)):
        return plain
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()[:12]


def _as_json(value: object) -> object:
    return sorted(map(repr, value)) if isinstance(value, (set, frozenset)) else repr(value)
