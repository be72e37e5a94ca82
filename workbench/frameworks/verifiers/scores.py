"""What one reward function did, as a term."""

from __future__ import annotations

import contextlib
import inspect
import math
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.frameworks.verifiers import judges
from workbench.model.description import TermSpec
from workbench.model.failure import describe_failure, source_of
from workbench.model.model_calls import not_sent
from workbench.model.step import Step, StepError, Term
from workbench.worker.model_calls import guard


@dataclass
class Outcome:
    value: Any = None
    failure: Exception | None = None
    withheld: str = ""
    """Why its judge was not called."""
    exchanges: list[str] = field(default_factory=list)
    """What it asked its judges, and what they answered."""

    @contextlib.contextmanager
    def watching(self, function: Any) -> Iterator[None]:
        refused = len(guard.refused)
        try:
            with judges.scoring(getattr(function, "__name__", ""), self.exchanges):
                yield
        except Exception as failure:
            self.failure = failure
            raise
        finally:
            self.withheld = next(map(not_sent, guard.refused[refused:]), "")


def spec_of(name: str, function: Any, weight: float) -> TermSpec:
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return TermSpec(name, float(weight), description=summary, source=source_of(function))


def distinct(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}#{number}"
    return candidate


def term_of(spec: TermSpec, outcome: Outcome | None) -> Term:
    blank = Term(spec.name, None, spec.weight, "not_evaluated", source=spec.source)
    if outcome is None or outcome.withheld:
        return replace(blank, reason=outcome.withheld if outcome else "verifiers did not call it.")
    if outcome.failure is not None:
        error = describe_failure(outcome.failure, "grader")
        error = replace(error, source=error.source or spec.source)
    elif (score := _finite(outcome.value)) is None:
        error = StepError("grader", f"It returned {outcome.value!r:.60}, not a finite number.", source=spec.source)
    else:
        return replace(
            blank, score=score, status="ok", contribution=score * spec.weight, reason="\n".join(outcome.exchanges)
        )
    return replace(blank, status="error", reason="\n".join([error.message, *outcome.exchanges]), error=error)


def graded(step: Step, terms: list[Term], reward: Any) -> Step:
    """A grader's error outranks a tool's on the same step."""
    error = next((term.error for term in terms if term.error), step.error)
    return replace(step, terms=tuple(terms), reward=_finite(reward), error=error)


def _finite(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None
