"""Telling a rollout that is new from one that the library already has."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from workbench.formats.rollouts.reading import RolloutRecording, folder_in
from workbench.model.session import DELETED, Recording, Session
from workbench.store.sessions import Store

_NEARLY_ALL = 0.9
"""A copy may have been taken while a line was half written."""


def add_new(store: Store, recordings: Sequence[RolloutRecording]) -> list[bool]:
    """Stores those that are new, and says of each whether it was. Each then has its id in the library."""
    added, new = [], dict[str, Recording]()
    with store.writing() as connection:
        for recording in recordings:
            session = recording.session
            name, stored = _find(store, recording, session.run)
            if stored is not None and stored.run is None:  # An earlier release kept no runs.
                sql = 'UPDATE sessions SET run = ?, train_step = ?, "group" = ? WHERE id = ?'
                connection.execute(sql, (session.run, session.train_step, session.group, name))
            if name != session.id:
                recording.session = replace(session, id=name)
            added.append(stored is None and name not in new)
            if added[-1]:
                new[name] = recording
        store.add(*new.values())
    return added


def run_for(store: Store, recordings: Iterable[RolloutRecording], name: str, parent: str) -> str:
    """The run that these are a copy of, a part of, or a longer copy of. Otherwise a name that no run has yet."""
    sizes = dict(map(tuple, store.query("SELECT run, count(*) FROM sessions WHERE run NOT NULL GROUP BY run")))
    # Many trainers call their folder `rollouts`, so an equal name alone does not make it the same run.
    longer = f"{parent}/{name}"
    names = itertools.chain((name, longer), (f"{longer}-{number}" for number in itertools.count(2)))
    namesakes = list(itertools.takewhile(sizes.__contains__, names))
    runs, found, total = list[str](sizes), Counter[str](), 0
    steps, folders = set[int | None](), set[str]()
    in_place = Counter[str]()
    for recording in recordings if runs else ():
        session = recording.session
        # A run that was resumed rewrites its later steps, and leaves the first where it was.
        if len(steps) == 1 and session.train_step not in steps and total in in_place.values():
            return in_place.most_common(1)[0][0]
        holding = {run: stored for run in runs if (stored := _find(store, recording, run)[1]) and stored.run}
        in_place.update(run for run, stored in holding.items() if stored.note == session.note)
        if not (runs := runs if total else list(dict.fromkeys([*namesakes, *holding]))):
            break
        found.update(list(holding))
        total += 1
        steps.add(session.train_step)
        folders.add(folder_in(session.note))
        if mostly_held := [run for run in namesakes if found[run] > sizes[run] / 2]:
            return mostly_held[0]
    joined = (
        run
        for run, count in found.most_common()
        if count >= _NEARLY_ALL * min(total, sizes[run]) or (run in namesakes and count > total / 2)
    )
    continued = (run for run in namesakes if steps and _is_continued(store, run, folders, steps))
    free = (name, longer, f"{longer}-{len(namesakes)}")[min(len(namesakes), 2)]
    return next(itertools.chain(joined, continued), free)


def _is_continued(store: Store, run: str, folders: set[str], steps: set[int | None]) -> bool:
    """Whether these are other training steps from the folder that the run came from."""
    known = store.query("SELECT train_step, note FROM sessions WHERE run = ? GROUP BY train_step", (run,))
    is_here = any(folder_in(note) in folders for _, note in known)
    return is_here and None not in steps and steps.isdisjoint(step for step, _ in known)


def _find(store: Store, recording: RolloutRecording, run: str | None) -> tuple[str, Session | None]:
    """The stored session that it is, or else a free id. Its own id comes from its row alone."""
    session = recording.session
    reading = [session.scenario, session.reward, [action.label for action in recording.actions]]
    # The first is the id that earlier releases gave to the same row of another model.
    variants = ([recording.row_id, session.agent, reading], [session.id, session.agent, run, session.train_step])
    names = [session.id, *(hashlib.sha256(repr(each).encode()).hexdigest()[:12] for each in variants), recording.row_id]
    sql = "SELECT * FROM sessions WHERE id IN (SELECT value FROM json_each(?)) AND origin != ?"
    taken = {row["id"]: store.listed(row) for row in store.query(sql, (json.dumps(names), DELETED))}
    for name, stored in taken.items():
        if name == names[2] or _is_same(stored, session, run):
            return name, stored
    return names[2] if session.id in taken else session.id, None


def _is_same(stored: Session, new: Session, run: str | None) -> bool:
    """A file that was copied without its run's metadata or folders names no model or step."""
    if new.agent and stored.agent and new.agent != stored.agent:
        return False
    return stored.run is None or (stored.run == run and new.train_step in (None, stored.train_step))
