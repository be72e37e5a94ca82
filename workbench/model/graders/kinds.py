"""A grader file, once it has been read."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from workbench.model.graders.formula import Formula

FORMULA_TERM = "calculate_output"


@dataclass(frozen=True)
class Part:
    """A grader that gives one score. Its name is its term's: in a multi grader, its key."""

    name: str
    pass_threshold: float | None
    reads_item: bool


@dataclass(frozen=True)
class StringCheck(Part):
    input: str
    reference: str
    operation: str


@dataclass(frozen=True)
class TextSimilarity(Part):
    input: str
    reference: str
    metric: str


@dataclass(frozen=True)
class PythonCode(Part):
    source: str


@dataclass(frozen=True)
class ModelGrader(Part):
    """With `labels` it is a label_model, and else a score_model."""

    model: str
    messages: list[dict[str, Any]]
    """In the chat-completions form, with their templates unfilled."""
    sampling: dict[str, Any] = field(default_factory=dict)
    range: tuple[float, float] = (0.0, 1.0)
    labels: tuple[str, ...] = ()
    passing_labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Grader:
    name: str
    digest: str
    parts: tuple[Part, ...]
    formula: Formula | None = None
    reply_schema: dict[str, Any] | None = None
    """Of the job's `response_format`, if that is strict."""

    @property
    def weights(self) -> dict[str, float]:
        """By term. A formula that is no weighted sum is a term of its own, which carries the whole reward."""
        if self.formula is None:
            return {self.parts[0].name: 1.0}
        factors = self.formula.weights
        return {part.name: 0.0 for part in self.parts} | ({FORMULA_TERM: 1.0} if factors is None else factors)
