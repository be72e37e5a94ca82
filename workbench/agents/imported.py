"""Comparing the models and runs of imported rollouts, by the rewards in their files."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from workbench.agents.standings import Attempt, Standings
from workbench.formats.rollouts.labels import short_digest
from workbench.formats.rollouts.reading import ORIGIN
from workbench.model.errors import InputError, suggest
from workbench.store.sessions import Store

_IMPORTED = f"FROM sessions WHERE origin = '{ORIGIN}'"


def imported_names(store: Store) -> list[str]:
    """The runs and the targets of the imported rollouts."""
    rows = store.query(f"SELECT DISTINCT run, target {_IMPORTED}")
    return list(dict.fromkeys(name for row in rows for name in row if name))


def imported_standings(store: Store, names: Sequence[str], agents: Sequence[str], success: float | None) -> Standings:
    """An agent is a model. Where that would not tell two runs apart, it is the model in one run, or the run."""
    known = imported_names(store)
    if unknown := [name for name in names if name not in known]:
        raise InputError(f"No imported run is named '{unknown[0]}'.", suggest(unknown[0], known))
    chosen = "SELECT value FROM json_each(?1)"
    sql = f"SELECT id {_IMPORTED} AND (run IN ({chosen}) OR target IN ({chosen})) ORDER BY number"
    attempts, runs = [], defaultdict[object, set[str | None]](set)
    for (name,) in store.query(sql, [json.dumps(names)]):
        recording = store.load(name)
        if recording.session.scenario is None:
            recording.session = replace(recording.session, scenario=short_digest(recording.steps[0].observation))
        attempts.append(attempt := Attempt.of(recording))
        runs[attempt.fact("name")].add(attempt.session.run)

    def name_of(attempt: Attempt) -> str:
        model, run = attempt.fact("name"), attempt.session.run or attempt.session.target
        return run if model is None else model if len(runs[model]) == 1 else f"{model} in {run}"

    known = list(dict.fromkeys(map(name_of, attempts)))
    if unknown := [name for name in agents if name not in known]:
        raise InputError(f"No agent '{unknown[0]}' is in these runs.", suggest(unknown[0], known))
    named = [
        replace(each, session=replace(each.session, agent={"name": name_of(each)}))
        for each in attempts
        if name_of(each) in (agents or known)
    ]
    notes = ["The rewards are those in the imported files."]
    if len({each.session.train_step for each in named}) > 1:
        notes.append("All training steps count together. To see each: workbench sessions stats --by train_step")
    return Standings(named, success, notes)
