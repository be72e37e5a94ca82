"""Intervals and percentiles. Intervals are at 95%. These few formulas are not worth a dependency on scipy."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

from workbench.model.full_reward import TOLERANCE

_Z = NormalDist().inv_cdf(0.975)
_DRAWS = 20_000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def shown(estimate: Estimate | None, as_percent: bool = True) -> str:
    if estimate is None:
        return "—"
    numbers = (estimate.value, estimate.low, estimate.high)
    return "{} ({} to {})".format(*(percent(each) if as_percent else f"{each:.2f}" for each in numbers))


def reaches(score: float | None, threshold: float) -> bool:
    """Weights that add up to the threshold may miss it in the last digit."""
    return score is not None and score >= threshold - TOLERANCE


def proportion(hits: int, trials: int) -> Estimate | None:
    return Estimate(hits / trials, *wilson(hits / trials, trials)) if trials else None


def kappa(both: int, first_only: int, second_only: int, neither: int) -> Estimate | None:
    """Cohen's kappa of two yes-or-no raters. None where chance alone would agree every time.

    The interval is the Jeffreys posterior's, from seeded draws. The textbook one shrinks to a point at full agreement.
    """
    cells = (both, first_only, second_only, neither)
    if max(both, neither) == sum(cells):
        return None
    draw = random.Random(0).gammavariate
    draws = sorted(_kappa(*(draw(count + 0.5, 1) for count in cells)) for _ in range(_DRAWS))
    value, tail = _kappa(*cells), _DRAWS // 40
    return Estimate(value, min(value, draws[tail]), max(value, draws[-1 - tail]))


def _kappa(a: float, b: float, c: float, d: float) -> float:
    return 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))


def wilson(rate: float, trials: float) -> tuple[float, float]:
    """Wilson's score interval, which stays honest for few trials and at 0% and 100%."""
    spread = _Z**2 / trials
    middle = (rate + spread / 2) / (1 + spread)
    half = _Z * math.sqrt(rate * (1 - rate) / trials + spread / (4 * trials)) / (1 + spread)
    return 0.0 if rate == 0 else middle - half, 1.0 if rate == 1 else middle + half


def balanced_mean(groups: Sequence[Sequence[float]]) -> float:
    """Each group counts the same, however many values it has."""
    return math.fsum(math.fsum(group) / len(group) for group in groups) / len(groups)


def effective_size(groups: Sequence[Sequence[object]]) -> float:
    """How many equal trials a balanced mean is worth (Kish). With groups of one size, that is all of them."""
    return len(groups) ** 2 / math.fsum(1 / len(group) for group in groups)


def percentile(values: Sequence[float], rank: int) -> float | None:
    """By nearest rank, so it is always a value that was seen."""
    return sorted(values)[max(1, -(-rank * len(values) // 100)) - 1] if values else None


def percent(rate: float) -> str:
    """Only none and all are shown as 0% and 100%."""
    text = f"{rate:.0%}"
    return {"0%": "<1%", "100%": ">99%"}.get(text, text) if 0 < rate < 1 else text
