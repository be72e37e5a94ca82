"""Reward checks as terms, and terms as a step's reward."""

from __future__ import annotations

import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from workbench.model.description import TermSpec
from workbench.model.failure import Interruption, describe_failure, source_of
from workbench.model.record import replace
from workbench.model.step import StepError, Term, TermStatus
from workbench.model.text import clip
from workbench.sdk.declarations import CheckDeclaration
from workbench.sdk.judge import JudgeError


class MethodCheck:
    def __init__(self, name: str, method: Callable[..., Any], declaration: CheckDeclaration) -> None:
        self._method = method
        self.spec = TermSpec(
            name=name,
            weight=declaration.weight,
            kind=declaration.kind,
            every_step=declaration.every_step,
            description=inspect.getdoc(method) or "",
            source=source_of(method),
        )
        self.unscored = Term(name, None, self.spec.weight, "not_evaluated", self.spec.kind, source=self.spec.source)

    def score(self, call: Callable[..., Any]) -> Term:
        try:
            result = call(self._method)
        except (Exception, Interruption, SystemExit) as failure:
            error = describe_failure(failure, "grader")
            if isinstance(failure, JudgeError):  # The author's code is not at fault, so its traceback is no help.
                error = replace(error, message=clip(str(failure), 2000), traceback="")
            status: TermStatus = "timeout" if error.kind == "timeout" else "error"
            return replace(self.unscored, status=status, reason=error.message, error=error)
        value, reason = result if isinstance(result, tuple) and len(result) == 2 else (result, "")
        score = _finite_number(value)
        if score is None or (self.spec.kind == "gate" and score not in (0, 1)):
            wanted = "True or False" if self.spec.kind == "gate" else "a finite number or a bool"
            message = f"{self.spec.name} returned {value!r:.60}; it must return {wanted}."
            error = StepError("grader", message, source=self.spec.source)
            return replace(self.unscored, status="error", reason=message, error=error)
        contribution = score * self.spec.weight + 0.0
        return replace(self.unscored, status="ok", score=score, reason=str(reason or ""), contribution=contribution)


def _finite_number(value: Any) -> float | None:
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        value = value.item()
    if not isinstance(value, (numbers.Real, Decimal)):
        return None
    try:
        return float(value) if math.isfinite(value) else None
    except OverflowError:
        return None


def gate_failed(term: Term) -> bool:
    return term.kind == "gate" and term.score == 0


def settle(terms: Sequence[Term], paid: float, failed_reward: float) -> tuple[tuple[Term, ...], float | None]:
    """The terms and the step's reward, given what earlier steps paid. A failed gate takes back the excess."""
    if any(term.crashed for term in terms):
        return tuple(terms), None
    earned = math.fsum(term.contribution or 0.0 for term in terms)
    failed = next(filter(gate_failed, terms), None)
    if failed is None or paid + earned <= failed_reward:
        return tuple(terms), earned
    reward = failed_reward - paid
    return tuple(replace(term, contribution=reward - earned) if term is failed else term for term in terms), reward
