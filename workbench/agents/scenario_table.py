"""What each policy and agent earned on each scenario, with the suspect rows first."""

from __future__ import annotations

import functools
import json
import math
import statistics
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, NamedTuple

from workbench.agents.standings import agent_of, is_compared, problem_name, with_old_policy
from workbench.model.description import Description
from workbench.model.finding import Coverage
from workbench.model.full_reward import TOLERANCE
from workbench.model.session import Session
from workbench.model.text import counted
from workbench.model.values import show_number
from workbench.play.arguments import with_old_arguments
from workbench.play.open_target import OpenTarget
from workbench.play.reads import file_digest
from workbench.play.spellings import Spellings
from workbench.store.results import heading, results
from workbench.tasks.opening import tasks_by_scenario

REASONS = {
    "nothing_pays": "doing nothing pays",
    "reference_fails": "the reference falls short",
    "grader_crashed": "the grader crashed",
    "environment_failed": "the environment failed",
    "no_reward": "it gave no reward",
    "no_reference": "its reference is missing",
    "policy_fails": "a policy that solves the rest falls short",
    "all_tie": "all tie",
}
"""Why a row is suspect, worst first."""

_BUILT_IN = ("nothing", "random", "reference")
_FAILURES = {"grader_error": "grader_crashed", "env_error": "environment_failed", "timeout": "environment_failed"}
_SHOWS = {**_FAILURES, "ungraded": "no_reward"}
_UNSCORED = {"no_reference": "no reference", "policy_error": "policy error", "timeout": "timed out"}
_UNSCORED |= {"grader_error": "crashed", "env_error": "crashed"}
_RANKS = {reason: rank for rank, reason in enumerate(REASONS)}
_PAGE = 5000


class Result(NamedTuple):
    session: str
    outcome: str
    reward: float | None


@dataclass(slots=True)
class Cell:
    """One agent's episodes on one problem. The numbers are of those that were scored on the current code."""

    episodes: int = 0
    scored: int = 0
    total: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf
    stopped: int = 0
    """How many of them the agent could not play to their end."""
    outdated: int = 0
    """How many more were played before the code, data, arguments or policy changed."""
    listed: tuple[tuple[str, str], ...] = ()
    """Outcomes, or why the agent stopped, each with its sessions as the database lists them."""

    @property
    def reward(self) -> float | None:
        return self.total / self.scored if self.scored else None

    @property
    def ties(self) -> bool:
        return self.scored > 1 and self.highest - self.lowest <= TOLERANCE

    def results(self) -> list[Result]:
        found = []
        for outcome, text in self.listed:
            words = text.split()
            for session, reward in zip(words[::2], words[1::2], strict=True):
                is_scored = outcome == "graded" and reward != "NULL"
                found.append(Result(session, outcome, float(reward) if is_scored else None))
        return found

    def text(self) -> str:
        if not self.episodes:
            return "outdated" if self.outdated else "—"
        if not self.scored:
            return next((_UNSCORED[outcome] for outcome, _ in self.listed if outcome in _UNSCORED), "unscored")
        unscored = self.episodes - self.scored
        return show_number(self.reward) + f" +{unscored:,} unscored" * bool(unscored)

    def to_json(self) -> dict[str, Any]:
        sessions = [each.session for each in self.results()]
        return {"reward": self.reward, "scored": self.scored, "sessions": sessions, "outdated": self.outdated}


@dataclass(slots=True)
class Row:
    """A problem: a scenario or task, with its seed and arguments."""

    name: str
    scenario: str | None
    seed: int = 0
    cells: dict[str, Cell] = field(default_factory=dict)
    suspect: dict[str, str] = field(default_factory=dict)
    """The keys of REASONS that apply, each with the agent whose episode shows it."""

    @property
    def is_played(self) -> bool:
        return any(cell.episodes > cell.stopped for cell in self.cells.values())

    @property
    def why(self) -> str:
        return ", ".join(REASONS[reason] for reason in self.suspect)

    def episode(self, agent: str) -> Result | None:
        """The one of the agent's episodes that shows best what is wrong, or else its worst."""
        found = self.cells[agent].results() if agent in self.cells else []
        reason = next((reason for reason, shown_by in self.suspect.items() if shown_by == agent), "")
        if failed := [each for each in found if _SHOWS.get(each.outcome) == reason]:
            return failed[-1]
        sign = -1 if reason == "nothing_pays" else 1
        return min(found, key=lambda each: math.inf if each.reward is None else sign * each.reward, default=None)

    def contrast(self) -> tuple[str, str] | None:
        """The two sessions whose returns lie furthest apart, by different agents if there are several."""
        groups = [cell.results() for cell in self.cells.values() if cell.episodes]
        scored = [[each for each in group if each.reward is not None] for group in groups]
        # An unscored episode is not the worst one. It is shown only where there is no pair of returns.
        if sum(map(len, scored)) > 1:
            groups = list(filter(None, scored))
        ranked = [sorted(group, key=_rank) for group in groups]
        pairs = [(one[-1], other[0]) for one in ranked for other in ranked if one is not other or len(ranked) == 1]
        best, worst = max(pairs, key=lambda pair: _rank(pair[0]) - _rank(pair[1]), default=(None, None))
        return (best.session, worst.session) if best and worst and best is not worst else None


def _rank(result: Result) -> float:
    return -1e300 if result.reward is None else result.reward


class ScenarioTable:
    """Read from the stored sessions. It runs nothing."""

    def __init__(
        self,
        opened: OpenTarget,
        agents: Sequence[str] = (),
        today: Description | None = None,
        success: float | None = None,
        only: Container[str] | None = None,
    ) -> None:
        """Of the named agents, or else of all that played alone; `only` names the problems to keep.

        Without the description of `today`, the code of the newest episode counts as the current code.
        """
        store = opened.store
        groups = results(store, Spellings(opened).same(store.targets()))
        newest = {row["kind"]: row["last"] for row in sorted(groups, key=itemgetter("last"))}
        kinds = {kind: heading(store, last) for kind, last in sorted(newest.items(), key=itemgetter(1))}
        kinds = {kind: session for kind, session in kinds.items() if is_compared(session, agents)}
        latest = max(kinds, key=lambda kind: (bool(kinds[kind].fingerprint), newest[kind]), default=None)
        self.description = today or (store.load(kinds[latest].id).description if latest else None)
        self.version = today.fingerprint if today else kinds[latest].fingerprint if latest else ""
        self.rows = self._rows(opened, groups, kinds, only)
        self.policies = {agent_of(each): name for each in kinds.values() if (name := _built_in(each))}
        """By agent: which of the built-in policies it is."""
        self._generators = {agent_of(each) for each in kinds.values() if (each.agent or {}).get("code")}
        present = dict.fromkeys(agent for row in self.rows for agent in row.cells)
        self.agents = sorted(present, key=lambda agent: (*_BUILT_IN, None).index(self.policies.get(agent)))
        self.tasks = tasks_by_scenario(opened, self.description)
        self._judge(success)
        self.suspects = Counter(reason for row in self.rows for reason in row.suspect)
        self.suspect_rows = sum(bool(row.suspect) for row in self.rows)
        self.outdated = sum(cell.outdated for row in self.rows for cell in row.cells.values())
        self.episodes = sum(cell.episodes for row in self.rows for cell in row.cells.values())
        self._played = [row for row in self.rows if row.is_played]
        played = {row.scenario for row in self._played}
        if self.description and not self.description.scenarios:
            self.coverage = Coverage(1, min(1, len(played)))
        else:  # An imported episode may be of no known scenario.
            self.coverage = Coverage(
                self.description.scenario_count if self.description else None, len(played - {None})
            )
        self.notes = self._notes()

    def _rows(
        self, opened: OpenTarget, groups: Sequence[Any], kinds: dict[str, Session], only: Container[str] | None
    ) -> list[Row]:
        newest_first = list(reversed(kinds.values()))
        old = with_old_arguments(opened.workspace, newest_first) | with_old_policy(newest_first)
        facts = {
            kind: (each, agent_of(each), each.fingerprint in ("", self.version) and each.id not in old)
            for kind, each in kinds.items()
        }

        @functools.cache
        def is_unchanged(read: str) -> bool:
            """Of the data files that an episode read, which its fingerprint leaves out."""
            digests = json.loads(read) if read.startswith("{") else {}
            return all(file_digest(opened.workspace.root / path) == digest for path, digest in digests.items())

        rows: dict[str, Row] = {}
        for kind, read, scenario, seed, _, _, count, scored, total, lowest, highest, listed in groups:
            if kind not in facts:
                continue
            session, agent, is_current = facts[kind]
            name = problem_name(session, scenario, seed := int(seed))
            if only is not None and name not in only:
                continue
            row = rows.get(name) or rows.setdefault(name, Row(name, scenario, seed))
            cell = row.cells.get(agent) or row.cells.setdefault(agent, Cell())
            if not is_current or (read and not session.imported and not is_unchanged(str(read))):
                cell.outdated += count
                continue
            cell.episodes += count
            outcome: str = session.outcome
            if outcome == "interrupted":
                outcome, cell.stopped = str((session.agent or {}).get("stop")), cell.stopped + count
            cell.listed += ((outcome, listed),)
            if scored and session.outcome == "graded":  # A crashed grader's zero is no measure of the agent.
                cell.scored, cell.total = cell.scored + scored, cell.total + total
                cell.lowest, cell.highest = min(cell.lowest, lowest), max(cell.highest, highest)
        return list(rows.values())

    def _judge(self, success: float | None) -> None:
        if success is None and self.description:
            # The sum of the weights is only a convention, so it is the mark only if it is the best that was earned.
            best = max((cell.highest for row in self.rows for cell in row.cells.values()), default=0.0)
            success = best if abs(best - self.description.full_reward) <= TOLERANCE else None
        references = [agent for agent, policy in self.policies.items() if policy == "reference"]
        # Where no row has a reference, that says nothing about any one of them.
        solved = {}
        for agent in (*references, *self._generators):
            if returns := [cell.lowest for row in self.rows if (cell := row.cells.get(agent)) and cell.scored]:
                least = _least_usual(returns)
                # A policy that often falls short is a weak player, and no sign of a bad row.
                if agent in references or 3 * sum(each < least for each in returns) <= len(returns):
                    solved[agent] = least
        for row in self.rows:
            if found := dict(self._reasons(row, success, solved)):
                row.suspect = {reason: found[reason] for reason in REASONS if reason in found}
        last = len(_RANKS)
        self.rows.sort(key=lambda row: _RANKS[next(iter(row.suspect))] if row.suspect else last + (not row.is_played))

    def _reasons(self, row: Row, success: float | None, solved: dict[str, float]) -> Iterator[tuple[str, str]]:
        """`solved` gives each reference or solver that was scored anywhere, with the least that it usually earns."""
        policies, scored, idle = self.policies, [], 0.0
        for agent, cell in row.cells.items():
            if cell.scored:
                scored.append((agent, policies.get(agent), cell))
            if cell.scored < cell.episodes:
                yield from ((_FAILURES[outcome], agent) for outcome, _ in cell.listed if outcome in _FAILURES)
                if agent in policies and "ungraded" in dict(cell.listed):
                    yield "no_reward", agent
                if agent in solved and not cell.scored and "no_reference" in dict(cell.listed):
                    yield "no_reference", agent
        for agent, policy, cell in scored:
            if policy == "nothing":
                idle = min(0.0, cell.highest)
                if cell.highest > TOLERANCE:
                    yield "nothing_pays", agent
        for agent, policy, cell in scored:
            if policy == "reference" and (
                cell.lowest <= idle + TOLERANCE or cell.lowest < solved[agent]
                if success is None
                else cell.lowest < success - TOLERANCE
            ):
                yield "reference_fails", agent
        for agent, policy, cell in scored:
            if policy is None and cell.highest < solved.get(agent, -math.inf):
                yield "policy_fails", agent
        cells = [cell for _, _, cell in scored]
        if (
            cells
            and max(each.highest for each in cells) - min(each.lowest for each in cells) <= TOLERANCE
            and _should_differ(scored)
        ):
            yield "all_tie", scored[-1][0]

    @functools.cached_property
    def _shared_arguments(self) -> str:
        endings = {"".join(row.name.partition(" · {")[1:]) for row in self._played}
        return endings.pop() if len(endings) == 1 else ""

    def label(self, row: Row) -> str:
        """Its name, without arguments that every row has."""
        return row.name.removesuffix(self._shared_arguments)

    def unplayed(self, opened: OpenTarget) -> Iterator[Row]:
        """A row for each scenario that has none yet. This loads the environment, and may never end."""
        known, description, offset = {row.scenario for row in self.rows}, opened.description, 0
        page = list(description.scenarios)
        while page:
            yield from (Row(each.id, each.id) for each in page if each.id not in known)
            offset += len(page)
            page = [] if offset == description.scenario_count else opened.scenarios("", offset, _PAGE)

    @property
    def played(self) -> str:
        if self.description and not self.description.scenarios:
            return f"Played {counted(len({row.seed for row in self._played}), 'seed')}."
        return f"Played {self.coverage}."

    def _notes(self) -> list[str]:
        """What the table cannot show, so that a lack of suspects is not taken for more than it is."""
        notes, rows = [], self._played
        for policy in ("nothing", "reference"):
            names = [agent for agent, name in self.policies.items() if name == policy]
            count = sum(any(name in row.cells and row.cells[name].scored for name in names) for row in rows)
            if count < len(rows):
                notes.append(f"The {policy} policy has a return on {count:,} of {counted(len(rows), 'row')}.")
        if self.outdated:
            notes.append(f"Left out as outdated: {counted(self.outdated, 'episode')} on other code or data.")
        return notes

    def to_json(self) -> dict[str, Any]:
        rows = [
            {
                "problem": row.name,
                "scenario": row.scenario,
                "seed": row.seed,
                "suspect": list(row.suspect),
                "tasks": self.tasks[row.scenario],
                "agents": {agent: cell.to_json() for agent, cell in row.cells.items()},
            }
            for row in self.rows
        ]
        counts = {"played": self.coverage.checked, "total": self.coverage.scenarios, "suspect": self.suspect_rows}
        return {"scenarios": rows, "scenario_counts": counts, "fingerprint": self.version or None}


def _least_usual(returns: Sequence[float]) -> float:
    """A cost for length moves every return a little, whereas a term that is lost moves one a long way."""
    usual = statistics.median_high(returns)
    deviation = statistics.median_low(abs(each - usual) for each in returns)
    return usual - max(abs(usual) / 10, 6 * deviation, TOLERANCE)


def _built_in(session: Session) -> str | None:
    policy = (session.agent or {}).get("policy")
    return policy if policy in _BUILT_IN else None


def _should_differ(scored: Sequence[tuple[str, str | None, Cell]]) -> bool:
    """It is no surprise that random play earns what doing nothing does, or that a solution earns what the key does."""
    policies = {policy for _, policy, _ in scored}
    if policies & {"nothing", "random"}:
        return bool(policies & {"reference", None})
    return sum(cell.scored for _, policy, cell in scored if policy is None) > 1
