"""Sharing the budget between the checks, by the time that their jobs really take."""

from __future__ import annotations

import statistics
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from workbench.audit.check_runner import Outcome, Start

_SWEEP_TRIALS = 8
_SWEEP_WEIGHT = 3
"""A check that plays at most `_SWEEP_TRIALS` episodes on a case gets this many shares, since it can cover them all."""
_FINDING_WEIGHT = 3
"""For a check whose last round found something new."""
_IDLE_WEIGHT = 0.5
"""For a check that has applied to no case so far."""
_SHORTEST_JOB = 0.001


@dataclass(frozen=True)
class Turn:
    number: int
    start: Start
    lap: int = 0
    """How often the check has had this case before."""


@dataclass
class Queue:
    """The cases that one check has yet to get, and the time that it has in hand."""

    fresh: Iterator[tuple[int, Start]]
    most_at_first: int
    shares: int = 1
    again: deque[Turn] = field(default_factory=deque)
    credit: float = 0.0
    jobs: int = 0
    latest: deque[float] = field(default_factory=lambda: deque(maxlen=9))
    """The seconds that its last jobs took."""
    trials: int = 0
    skips: int = 0
    is_finding: bool = False
    is_drained: bool = False

    @property
    def is_done(self) -> bool:
        return self.is_drained and not self.again

    def take(self, count: int) -> list[Turn]:
        """New cases alternate with those on which the check asked to go on."""
        turns: list[Turn] = []
        while len(turns) < count and not self.is_done:
            if self.again and (self.is_drained or (self.jobs + len(turns)) % 2):
                turns.append(self.again.popleft())
            elif following := next(self.fresh, None):
                turns.append(Turn(*following))
            else:
                self.is_drained = True
        return turns

    def round(self, share: float) -> list[Turn]:
        """As many turns as its share of seconds pays for. A check that overspent sits rounds out."""
        is_sweep = 0 < self.trials <= _SWEEP_TRIALS * self.jobs
        weight: float = max(_SWEEP_WEIGHT * is_sweep, _FINDING_WEIGHT * self.is_finding, self.shares)
        weight = weight if self.skips < self.jobs else _IDLE_WEIGHT
        self.credit = min(self.credit, 0) + share * weight
        if self.credit <= 0:
            return []
        self.is_finding = False
        # The first job in each process is slow, and would spoil a mean.
        affordable = self.credit / max(statistics.median_low(self.latest or [0]), _SHORTEST_JOB)
        # A few quick skips say little of what the next cases cost.
        return self.take(max(1, min(int(affordable), max(self.most_at_first, 4 * self.jobs))))

    def note(self, outcome: Outcome, turn: Turn, is_news: bool) -> None:
        self.jobs += 1
        self.skips += bool(outcome.skip)
        self.latest.append(outcome.seconds)
        self.trials += outcome.trials
        # The first job also pays for the episodes that all checks share.
        self.credit -= outcome.seconds if self.jobs > 1 else 0
        self.is_finding |= is_news or outcome.goes_on
        if outcome.goes_on:
            self.again.append(Turn(turn.number, turn.start, turn.lap + 1))
