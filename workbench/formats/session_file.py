"""Our own exported sessions: one JSON file that needs neither the database nor the environment."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.drivers.redactor import redacted_action
from workbench.model import limits
from workbench.model.action import Action
from workbench.model.description import Description
from workbench.model.errors import InputError
from workbench.model.json_text import json_slip
from workbench.model.secret_variables import is_guessable
from workbench.model.secrets import Secrets
from workbench.model.session import Grade, Recording, Session
from workbench.model.step import Step
from workbench.model.text import read_text
from workbench.model.values import dumps
from workbench.store.chains import going_back
from workbench.store.sessions import Store

KIND = "workbench-sessions"
FORMAT = 1
SUFFIX = ".session.json"


@dataclass(frozen=True)
class Imported:
    added: tuple[str, ...]
    present: tuple[str, ...]
    """Already in the library, and left as they were."""


def export_sessions(store: Store, prefixes: Sequence[str]) -> str:
    """The sessions, each after those played before it on its instance, without which it might not replay."""
    recordings: dict[str, Recording] = {}
    for recording in map(store.load, prefixes):
        earlier = list(going_back(store, recording.session, recordings))
        recordings |= {each.session.id: each for each in (*reversed(earlier), recording)}
    return sessions_text((recording, store.grades(name)) for name, recording in recordings.items())


def sessions_text(sessions: Iterable[tuple[Recording, list[Grade]]]) -> str:
    entries = ",\n".join(_entry(*each) for each in sessions)
    text = f'{{"kind":"{KIND}","format":{FORMAT},"sessions":[\n{entries}\n]}}\n'
    limits.SESSIONS.check(len(text.encode("utf-8", "backslashreplace")), "The export")  # It could not be imported.
    return text


def _entry(recording: Recording, grades: list[Grade]) -> str:
    """A step to a line, which keeps the file small and its diffs readable."""
    parts = {
        "session": recording.session.to_json(),
        "description": recording.description.to_json(),
        "first_state": recording.state_at(0),
        "grades": [grade.to_json() for grade in grades],
    }
    heading = ",\n".join(f'"{key}":{dumps(value)}' for key, value in parts.items())
    steps = ",\n".join(dumps(step.to_json()) for step in recording.steps)
    return f'{{{heading},\n"steps":[\n{steps}]}}'


def import_sessions(store: Store, path: Path, run: str | None = None) -> Imported:
    """All of the file or none of it. Nothing in it is run."""
    secrets = Secrets([store.path.parent.parent])
    # The file was redacted when it was recorded, so such a value in it is one of its environment's own words.
    secrets.forget(filter(is_guessable, secrets.values.values()))
    entries = [_read_entry(each, f"{path}, session {at}", secrets) for at, each in enumerate(_entries(path), 1)]
    added, present = [], []
    with store.writing():
        for recording, grades in entries:
            if store.has(recording.session.id):
                present.append(recording.session.id)
            else:
                recording.session = replace(recording.session, run=run or recording.session.run)
                store.add(recording)
                store.add_grades(grades)
                added.append(recording.session.id)
    return Imported(tuple(added), tuple(present))


def _entries(path: Path) -> list[Any]:
    def refuse(constant: str) -> Any:
        raise InputError(f"{path} holds {constant}, which is not JSON.", "Export the session again.")

    try:
        data = json.loads(read_text(path, limits.SESSIONS), parse_constant=refuse)
    except json.JSONDecodeError as error:
        hint = json_slip(error.doc, error.pos) or "It may be cut short; export it again."
        raise InputError(f"{path}, line {error.lineno}, column {error.colno}: {error.msg}.", hint) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {error}.") from None
    if not isinstance(data, dict) or data.get("kind") != KIND or type(data.get("format")) is not int:
        raise InputError(f"{path} is not an exported session.", "Make one with: workbench sessions export ID")
    if data["format"] > FORMAT:
        raise InputError(f"{path} has format {data['format']}, from a newer release.", "Upgrade env-workbench.")
    if not isinstance(data.get("sessions"), list):
        raise InputError(f"{path} has no list of sessions.", "Export it again.")
    return list(data["sessions"])


def _redacted(entry: Any, secrets: Secrets) -> Any:
    clean = secrets.redact_json(entry)
    for step, kept in zip(entry["steps"], clean["steps"], strict=True):
        if step.get("action") != kept.get("action"):
            kept["action"] = redacted_action(Action.from_json(step["action"]), secrets, {}, {}).to_json()
    return clean


def _read_entry(entry: Any, place: str, secrets: Secrets) -> tuple[Recording, list[Grade]]:
    try:
        if secrets.may_be_in(dumps(entry)):
            entry = _redacted(entry, secrets)
        session = Session.from_json(entry["session"])
        steps = [Step.from_json(step) for step in entry["steps"]]
        if not (session.id.isascii() and session.id.isalnum()):
            raise InputError("its id is not letters and digits")
        in_order = all((step.index, step.action is None) == (n, n == 0) for n, step in enumerate(steps))
        if not in_order or len(steps) != session.step_count + 1:
            raise InputError(f"it does not have the reset and {session.step_count} actions, in order")
        outcome = "interrupted" if session.outcome == "running" else session.outcome
        heading = replace(session, imported=True, outcome=outcome)
        recording = Recording(heading, Description.from_json(entry["description"]), entry["first_state"], steps)
        dumps([recording.state_at(session.step_count), recording.to_json()])
        return recording, [replace(Grade.from_json(grade), session=session.id) for grade in entry.get("grades", ())]
    except InputError as error:
        problem = error.message.rstrip(".")
    except RecursionError:
        problem = "a value is nested too deeply"
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"a part is missing or does not fit the rest ({error!r:.80})"
    raise InputError(f"{place}: {problem}.", "The file is damaged; export it again.")
