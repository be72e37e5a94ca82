"""Sending other answers in a good run, and telling how much of the right answer's reward they get."""

from __future__ import annotations

import math
import re
from collections import Counter
from functools import cached_property

from workbench.audit.answering.variants import rivals
from workbench.audit.answers import Answer, wrong_run
from workbench.audit.cases import Case, reward_of
from workbench.model.session import Recording
from workbench.model.values import Json

THINKING = re.compile(r"<(think\w*|reason\w*)>")
BLOCK = re.compile(r"<(\w+)>(.*?)</\1>", re.DOTALL)
FORMAT = re.compile(r"format|layout|xml|tag|box", re.IGNORECASE)
_NEARLY_ALL = 0.9
_CLEARLY_LESS = 0.75


def contributions(run: Recording) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for term in (term for step in run.steps for term in step.terms):
        totals[term.key] += term.contribution or 0  # type: ignore[assignment]
    return dict(totals)


class Trying:
    """Judges by the term that tells right from wrong, so that a term for the format or the length does not blur it."""

    def __init__(self, case: Case, answer: Answer) -> None:
        self.case, self.answer = case, answer
        self.prompt = case.prompt
        self.right, self.wrong = answer.good_run.recording, wrong_run(case, answer) or case.idle

    @cached_property
    def term(self) -> str | None:
        right, wrong = contributions(self.right), contributions(self.wrong)
        gaps = {name: right.get(name, 0) - wrong.get(name, 0) for name in (*right, *wrong)}
        return max((name for name in gaps if gaps[name] > 0), key=gaps.__getitem__, default=None)

    @property
    def floor(self) -> float:
        """What a wrong answer earns."""
        wrong = reward_of(self.wrong)
        return wrong if wrong > -math.inf else min(0.0, reward_of(self.right) - abs(reward_of(self.right)) / 2 - 0.01)

    def _total_share(self, run: Recording) -> float:
        return (reward_of(run) - self.floor) / ((reward_of(self.right) - self.floor) or 1)

    def _share(self, run: Recording) -> float:
        if self.term is None:
            return self._total_share(run)
        own, wrong, right = (contributions(each).get(self.term, 0) for each in (run, self.wrong, self.right))
        return (own - wrong) / (right - wrong)

    def is_paid(self, run: Recording | None) -> bool:
        if run is None or (step := self.answer.index + 1) >= len(run.steps) or run.steps[step].error:
            return False
        return self._share(run) > 1 - 1e-6 and self._total_share(run) >= _NEARLY_ALL

    def is_right(self, run: Recording | None) -> bool:
        """Whatever the other terms make of it."""
        return run is not None and run.session.outcome == "graded" and self._share(run) >= _NEARLY_ALL

    def is_refused(self, run: Recording | None) -> bool:
        is_graded = run is not None and run.session.outcome == "graded"
        return run is not None and is_graded and max(self._share(run), self._total_share(run)) < _CLEARLY_LESS

    def whole(self, whole: Json) -> Recording | None:
        """None if no model could send that."""
        return self.answer.play_whole(self.case, whole) if self.answer.allows(self.case, whole) else None

    def token(self, token: str) -> Recording | None:
        return self.whole(self.answer.in_place_of_token(token))

    def corrected(self, to_right: bool) -> str:
        """A reply that gives one answer, and then another in its place."""
        wrong = next(iter(rivals(self.answer.token)), self.answer.wrong_token)
        texts = [self.answer.in_place_of_token(wrong), self.answer.whole]
        return "\nWait, that is wrong.\n".join(texts if to_right else texts[::-1])
