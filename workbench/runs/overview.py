"""A run at a glance: how its rewards are spread, which groups teach nothing, and the notes."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

from workbench.agents.statistics import percent
from workbench.model.text import counted
from workbench.runs.notes import Note, behaviour_notes
from workbench.runs.sample import Sample, load
from workbench.runs.trends import trend_notes
from workbench.store.keys import Sql
from workbench.store.queries import Selection, counted_once, run, selected
from workbench.store.sessions import Store

FEWEST_ROLLOUTS = 30
MOST_READ = 4000
_MOST_RUNS = 4
_MOST_NOTES, _MOST_WEAK = 8, 3
_BINS = 20
_TIES = """
    SELECT count(*), total(high - low < 1e-12) FROM (
        SELECT min(reward) AS low, max(reward) AS high FROM sessions
        WHERE {} AND outcome = 'graded' AND coalesce("group", scenario) NOT NULL
        GROUP BY run, target, train_step, coalesce("group", scenario),
            iif(origin = 'import', 0, json_array(seed, options, fingerprint))
        HAVING count(*) > 1
    )"""


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    count: int


@dataclass(frozen=True)
class Overview:
    graded: int
    spread: list[Bin]
    groups: int
    """Sets of two or more rollouts that share a training step and a group, or else a problem and the code."""
    tied: int
    notes: list[Note]
    read: int
    """How many rollouts the notes rest on."""

    @property
    def ties(self) -> str:
        if not self.groups:
            return "No two rollouts share a group or a scenario."
        share = percent(self.tied / self.groups)
        return f"All rollouts tie in {self.tied:,} of {counted(self.groups, 'group')} ({share})."

    @property
    def extent(self) -> str:
        if not self.read:
            return f"Notes need {FEWEST_ROLLOUTS} graded rollouts of one run."
        found = "" if any(note.strength == "strong" for note in self.notes) else " None is strong."
        return f"The notes rest on {self.read:,} of {counted(self.graded, 'graded rollout')}.{found}"


def overview(store: Store, selection: Selection) -> Overview:
    where = counted_once(selected(store, selection))
    spread, ties = _spread(store, where), run(store, Sql.of(_TIES, where))
    groups, tied = ties[0] if ties else (0, 0)
    # Each run is compared only with itself.
    sql = f"""
        SELECT coalesce(run, target) FROM sessions WHERE {{}} AND outcome = 'graded'
        GROUP BY 1 HAVING count(*) >= {FEWEST_ROLLOUTS} ORDER BY max(number) DESC LIMIT {_MOST_RUNS}"""
    notes, read = list[Note](), 0
    for (name,) in run(store, Sql.of(sql, where)):
        rollouts = load(store, Sql.of("{} AND coalesce(run, target) = {}", where, Sql("?", (name,))), MOST_READ)
        if len(rollouts) >= FEWEST_ROLLOUTS:
            read, sample = read + len(rollouts), Sample(rollouts)
            found = (*itertools.islice(behaviour_notes(sample), _MOST_NOTES), *trend_notes(sample))
            most = min(_MOST_NOTES, sum(note.strength == "strong" for note in found) + _MOST_WEAK)
            notes += (replace(note, run=name) for note in sorted(found, key=_rank)[:most])
    return Overview(sum(each.count for each in spread), spread, groups, int(tied), sorted(notes, key=_rank), read)


def _rank(note: Note) -> tuple[bool, float]:
    return note.strength != "strong", -note.score


def _spread(store: Store, where: Sql) -> list[Bin]:
    sql = Sql.of("SELECT reward FROM sessions WHERE {} AND outcome = 'graded' AND reward NOT NULL", where)
    rewards = [reward for (reward,) in run(store, sql)]
    if not rewards or (low := min(rewards)) == (high := max(rewards)):
        return [Bin(reward, reward, len(rewards)) for reward in rewards[:1]]
    width, counts = high / _BINS - low / _BINS, [0] * _BINS
    for reward in rewards:
        counts[min(_BINS - 1, int(reward / width - low / width + 1e-9))] += 1
    return [Bin(low + at * width, low + (at + 1) * width, count) for at, count in enumerate(counts)]
