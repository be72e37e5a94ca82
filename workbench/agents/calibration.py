"""How far a reward or a judge agrees with labels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from workbench.agents.labels import Label
from workbench.agents.statistics import Estimate, kappa, proportion, reaches


@dataclass(frozen=True)
class Case:
    session: str
    good: bool
    by: str
    score: float | None


@dataclass(frozen=True)
class Calibration:
    """Precision and recall are of passing: how many passes were good, and how many good sessions passed."""

    grader: str
    threshold: float
    false_passes: list[Case]
    false_failures: list[Case]
    unscored: list[Case]
    """Counted in none of the figures."""
    true_passes: int
    true_failures: int
    labels: dict[str, int]
    """How many of the scored sessions a person labelled, and how many a model."""
    false_pass_rate: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    kappa: Estimate | None


def calibrate(
    grader: str, labels: Mapping[str, Label], scores: Mapping[str, float | None], threshold: float
) -> Calibration:
    cases = [Case(session, label.good, label.by, scores.get(session)) for session, label in labels.items()]
    scored = sorted((case for case in cases if case.score is not None), key=lambda case: -(case.score or 0))

    def those(good: bool, passed: bool) -> list[Case]:
        return [case for case in scored if (case.good, reaches(case.score, threshold)) == (good, passed)]

    hits, false_passes = len(those(good=True, passed=True)), len(those(good=False, passed=True))
    misses, rejections = len(those(good=True, passed=False)), len(those(good=False, passed=False))
    return Calibration(
        grader,
        threshold,
        those(good=False, passed=True),
        those(good=True, passed=False),
        [case for case in cases if case.score is None],
        hits,
        rejections,
        {kind: sum(case.by == kind for case in scored) for kind in ("person", "model")},
        proportion(false_passes, false_passes + rejections),
        proportion(hits, hits + false_passes),
        proportion(hits, hits + misses),
        kappa(hits, false_passes, misses, rejections),
    )
