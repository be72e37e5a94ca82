"""Notes on the run as a whole: a term that rises alone or decides the reward, and reward that follows length."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence

from workbench.agents.statistics import percent
from workbench.model.values import show_mean
from workbench.runs.notes import Note, note_on
from workbench.runs.sample import Rollout, Sample

_Measure = Callable[[Rollout], float]
_FEWEST_IN_A_QUARTER = 20


def trend_notes(sample: Sample) -> Iterator[Note]:
    names = sorted({name for each in sample.rollouts for name in each.terms})
    terms: dict[str, _Measure] = {
        name: functools.partial(_score, name)
        for name in names
        if len({_score(name, each) for each in sample.rollouts}) > 1
    }
    early = [each for each in sample.rollouts if sample.stage(each) < 0.25]
    late = [each for each in sample.rollouts if sample.stage(each) > 0.75]
    has_history = min(len(early), len(late)) >= _FEWEST_IN_A_QUARTER
    if len(terms) > 1:
        if has_history:
            yield from _rising_alone(sample, terms, early, late)
        yield from _dominating(sample, terms)
    yield from _following_length(sample, early if has_history else [], late)


def _score(name: str, rollout: Rollout) -> float:
    """What the term added: nothing, where it was not scored."""
    return rollout.terms.get(name) or 0.0


def _correlation(first: Sequence[float], second: Sequence[float]) -> float:
    try:
        return statistics.correlation(first, second)
    except (statistics.StatisticsError, OverflowError):
        return 0.0


def _with_reward(measure: _Measure, rollouts: Sequence[Rollout]) -> float:
    return _correlation(list(map(measure, rollouts)), [each.reward for each in rollouts])


def _rise(measure: _Measure, early: Sequence[Rollout], late: Sequence[Rollout]) -> float:
    """In standard errors."""
    before, after = list(map(measure, early)), list(map(measure, late))
    error = math.hypot(*(statistics.pstdev(side) / math.sqrt(len(side)) for side in (before, after)))
    return (statistics.fmean(after) - statistics.fmean(before)) / (error or 1e-12)


def _highest(sample: Sample, measure: _Measure) -> list[Rollout]:
    """At most a tenth, and none that only ties with the rest."""
    ranked = sorted(sample.rollouts, key=lambda each: (measure(each), each.reward), reverse=True)
    cut = len(ranked) // 10
    return [each for each in ranked[:cut] if measure(each) > measure(ranked[cut])] or ranked[:cut]


def _rising_alone(
    sample: Sample, terms: dict[str, _Measure], early: list[Rollout], late: list[Rollout]
) -> Iterator[Note]:
    rises = {name: _rise(measure, early, late) for name, measure in terms.items()}
    main = max(terms, key=lambda name: _with_reward(terms[name], early))
    if rises[main] > 2:
        return

    def change(name: str) -> str:
        before, after = (statistics.fmean(map(terms[name], side)) for side in (early, late))
        return f"from {show_mean(before)} to {show_mean(after)}"

    for name in (name for name, rise in rises.items() if rise > 4 and _with_reward(terms[name], sample.rollouts) > 0):
        summary = (
            f"The term {name} rises {change(name)} between the first and last quarter of the run. "
            f"The term {main}, which decided the reward at first, goes {change(main)}."
        )
        yield note_on(sample, _highest(sample, terms[name]), "term_rises", summary, rises[main] < -3, 20)


def _dominating(sample: Sample, terms: dict[str, _Measure]) -> Iterator[Note]:
    for name, measure in terms.items():
        if (share := _with_reward(measure, sample.rollouts) ** 2) >= 0.9:
            summary = (
                f"The term {name} explains {percent(share)} of the variance in reward, so the others teach little."
            )
            yield note_on(sample, _highest(sample, measure), "term_dominates", summary, False, 1)
            return


def _following_length(sample: Sample, early: list[Rollout], late: list[Rollout]) -> Iterator[Note]:
    lengths = sample.residuals(lambda each: math.log1p(each.length))
    link = _correlation(list(lengths.values()), [sample.advantage[each] for each in lengths])
    if abs(link) < max(0.3, 4 / math.sqrt(len(lengths))):
        return
    summary = (
        f"On one scenario, {'longer' if link > 0 else 'shorter'} rollouts earn more: the correlation is {link:.2f}."
    )
    growth = 1.0
    if early:
        before, after = (statistics.fmean(each.length for each in side) for side in (early, late))
        growth = ((after + 1) / (before + 1)) ** math.copysign(1, link)
        summary += f" Their length goes from {before:,.0f} to {after:,.0f} characters over the run."
    chosen = _highest(sample, lambda each: math.copysign(each.length, link))
    yield note_on(sample, chosen, "follows_length", summary, abs(link) >= 0.6 and growth >= 2, 25 * abs(link))
