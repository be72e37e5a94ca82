"""A v1 episode's rewards and metrics as terms."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from workbench.frameworks.verifiers.scores import Outcome, distinct, spec_of, term_of
from workbench.frameworks.verifiers.v1_stage import Run
from workbench.model.description import TermSpec
from workbench.model.step import Term

_DISCARDED = "Not counted: verifiers drops the rewards when one of them fails."


def specs_of(task: Any) -> list[TermSpec]:
    rewards = [spec_of(each.__name__, each, getattr(each, "_vf_weight", 1.0)) for each in task.hooks("reward")]
    judges = [spec_of(each.reward_name, each.score, each.config.weight) for each in task.plugged_judges()]
    return [*rewards, *judges, *(spec_of(each.__name__, each, 0.0) for each in task.hooks("metric"))]


def terms_of(runs: list[Run], seat: str | None) -> list[Term]:
    """A role that ran several times is paid their mean."""
    terms: dict[str, Term] = {}
    for run in runs:
        for term in _terms_of_run(run):
            name = distinct(term.name, terms)
            share = None if term.contribution is None else term.contribution / len(runs)
            terms[name] = replace(term, name=name, seat=seat, contribution=share)
    return list(terms.values())


def _terms_of_run(run: Run) -> Iterator[Term]:
    """The trace has the last word on numbers: an Env may add to it, or overwrite what a function gave."""
    rewards, metrics = dict(run.trace.rewards), dict(run.trace.metrics)
    for spec, outcome in _called(run):
        is_metric = spec.name in metrics and (spec.name not in rewards or not spec.weight)
        kept = (metrics if is_metric else rewards).pop(spec.name, None)
        if kept is None:
            term = term_of(spec, outcome)
            is_dropped = term.status == "ok" and run.failure is not None
            reason = _DISCARDED if is_dropped else "Not counted: its name was used again or removed."
            yield replace(term, contribution=0.0, reason=reason) if term.status == "ok" else term
        else:
            score, weight = (kept, 0.0) if is_metric else (kept.score, kept.weight)
            yield term_of(replace(spec, weight=weight), replace(outcome or Outcome(), value=score))
    added = [(name, each.score, each.weight) for name, each in rewards.items() if each is not None]
    for name, score, weight in (*added, *((name, each, 0.0) for name, each in metrics.items() if each is not None)):
        yield term_of(TermSpec(name, weight, source=run.recorded_at.get(name)), Outcome(score))


def _called(run: Run) -> Iterator[tuple[TermSpec, Outcome | None]]:
    if run.task is None or run.task.scoring_deferred:
        return
    outcomes = {_name_of(function): outcome for function, outcome in run.outcomes.items()}
    for spec in specs_of(run.task):
        outcome = outcomes.get(spec.name)
        if outcome is not None and isinstance(outcome.value, Mapping):
            for key, value in outcome.value.items():
                yield replace(spec, name=str(key)), replace(outcome, value=value)
        else:
            yield spec, outcome


def _name_of(function: Any) -> str:
    judge = getattr(function, "__self__", None)
    name: str = getattr(judge, "reward_name", function.__name__) if function.__name__ == "score" else function.__name__
    return name
