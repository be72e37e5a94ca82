"""An environment's Rubric tree as terms. Rubrics are duck-typed, since some packages ship a lookalike class."""

from __future__ import annotations

import contextlib
import functools
import inspect
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.frameworks.openenv.core import is_stock
from workbench.model.description import Source, TermKind, TermSpec
from workbench.model.failure import describe_failure, source_of
from workbench.model.step import StepError, Term

PLUMBING = ("_rubric_children", "_rubric_list", "_forward_hooks", "_forward_pre_hooks", "last_score", "forward")
_ROOT = "rubric"
_REWARD = "reward"


@dataclass
class _Node:
    rubric: Any
    spec: TermSpec
    children: list[_Node] = field(default_factory=list)

    def walk(self) -> Iterator[_Node]:
        yield self
        for child in self.children:
            yield from child.walk()


class Scores:
    """What each rubric gave on this step. `last_score` will not do: it keeps old values for skipped branches."""

    def __init__(self, environment: Any, step_source: Source | None) -> None:
        self._environment, self._step_source = environment, step_source
        self._watched: dict[int, Any] = {}
        self._scores: dict[int, Any] = {}
        self._failures: dict[int, Exception] = {}
        self._root: _Node | None = None

    def specs(self) -> tuple[TermSpec, ...]:
        tree = self._tree()
        paid = TermSpec(_REWARD, every_step=True, description="The observation's reward.", source=self._step_source)
        return (paid, *(node.spec for node in (tree.walk() if tree else ())))

    def begin(self) -> None:
        """Before each step, since a reset may build another tree."""
        self._scores.clear()
        self._failures.clear()
        self._root = self._tree()
        for node in self._root.walk() if self._root else ():
            if id(node.rubric) not in self._watched:
                self._watched[id(node.rubric)] = node.rubric
                self._watch(node.rubric)

    def raised(self, failure: BaseException) -> bool:
        """Whether a rubric is where this exception began."""
        return any(each is failure or each is failure.__context__ for each in self._failures.values())

    def terms(self, reward: Any) -> tuple[Term, ...]:
        """The reward that step() gave, then the tree. The tree gets the credit only where the two agree."""
        paid = _scored(Term(_REWARD, None, source=self._step_source), reward)
        if reward is None:
            paid = replace(paid, status="not_evaluated", reason="The observation has no reward.", error=None)
        if self._root is None:
            return () if reward is None else (replace(paid, contribution=paid.score),)
        total, shares = self._score(self._root), {}
        if paid.score is not None and total is not None and _same(paid.score, total):
            shares = self._shares(self._root, 1.0)
            paid = replace(paid, reason="The rubric's score.")
        elif paid.score is not None:
            reason = "" if total is None else f"Not the rubric's score, which is {total:g}."
            paid = replace(paid, contribution=paid.score, reason=reason)
        return (paid, *(self._term(node, shares.get(node.spec.name)) for node in self._root.walk()))

    def _watch(self, rubric: Any) -> None:
        def record(rubric: Any, action: Any, observation: Any, score: Any) -> None:
            self._scores[id(rubric)] = score

        if hasattr(rubric, "register_forward_hook"):
            with contextlib.suppress(AttributeError):  # Its __init__ skipped the base's; calling it fails too.
                rubric.register_forward_hook(record)
        if callable(forward := getattr(rubric, "forward", None)):
            with contextlib.suppress(AttributeError):
                object.__setattr__(rubric, "forward", self._guarded(id(rubric), forward))

    def _guarded(self, key: int, forward: Callable[..., Any]) -> Callable[..., Any]:
        """No hook fires for a rubric that raises, and step() may swallow the exception."""

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            try:
                score = self._scores[key] = await forward(*args, **kwargs)
            except Exception as failure:
                self._failures[key] = failure
                raise
            return score

        def called(*args: Any, **kwargs: Any) -> Any:
            try:
                score = self._scores[key] = forward(*args, **kwargs)
            except Exception as failure:
                self._failures[key] = failure
                raise
            return score

        return functools.wraps(forward)(awaited if inspect.iscoroutinefunction(forward) else called)

    def _tree(self) -> _Node | None:
        rubric = getattr(self._environment, "rubric", None)
        if not (hasattr(rubric, "forward") or hasattr(rubric, "named_children")):
            return None
        return self._node(rubric, _ROOT, 1.0, "reward", {_REWARD, _ROOT}, ())

    def _node(
        self, rubric: Any, name: str, weight: float, kind: TermKind, taken: set[str], above: tuple[int, ...]
    ) -> _Node:
        kind = "gate" if _is(rubric, "Gate") else kind
        summary = "" if is_stock(type(rubric)) else inspect.cleandoc(type(rubric).__doc__ or "").partition("\n")[0]
        spec = TermSpec(name, weight, kind, True, summary or type(rubric).__name__, self._source(rubric))
        node, above = _Node(rubric, spec), (*above, id(rubric))
        children = [(key, child) for key, child in _children(rubric) if id(child) not in above]
        weights = list(rubric.weights) if _is(rubric, "WeightedSum") else []
        for position, (key, child) in enumerate(children):
            label = type(child).__name__ if re.fullmatch(r"rubric(_\d+)?", key) else key
            path = first = label if name == _ROOT else f"{name}.{label}"
            number = 1
            while path in taken:
                number += 1
                path = f"{first}_{number}"
            taken.add(path)
            is_gate = _is(rubric, "Sequential") and position < len(children) - 1
            share = weight * float(weights[position]) if position < len(weights) else weight
            node.children.append(self._node(child, path, share, "gate" if is_gate else "reward", taken, above))
        return node

    def _source(self, rubric: Any) -> Source | None:
        """A stock container has no code of the author's, so it is shown through the step that calls it."""
        methods = (getattr(type(rubric), name, None) for name in ("forward", "score_trajectory"))
        return next((source_of(each) for each in methods if each and not is_stock(each)), self._step_source)

    def _score(self, node: _Node) -> float | None:
        return _number(self._scores.get(id(node.rubric)))

    def _shares(self, node: _Node, weight: float) -> dict[str, float]:
        """The node's weighted score, split among the terms below it as far as its rule is known."""
        whole = (self._score(node) or 0.0) * weight
        scored = [child for child in node.children if self._score(child) is not None]
        shares: dict[str, float] = {}
        if _is(node.rubric, "WeightedSum"):
            for child, part in zip(node.children, node.rubric.weights, strict=False):
                shares |= self._shares(child, weight * float(part))
        elif scored and (_is(node.rubric, "Sequential") or _is(node.rubric, "Gate")):
            shares = self._shares(scored[-1], weight)
            if _is(node.rubric, "Gate") and not whole and (lost := sum(shares.values())):
                shares[node.spec.name] = -lost
        return shares if shares and _same(sum(shares.values()), whole) else {node.spec.name: whole}

    def _term(self, node: _Node, share: float | None) -> Term:
        spec, key = node.spec, id(node.rubric)
        term = Term(spec.name, None, spec.weight, "not_evaluated", spec.kind, source=spec.source)
        below = [self._failures[id(each.rubric)] for each in node.walk() if id(each.rubric) in self._failures]
        failure = self._failures.get(key)
        if failure is not None and not any(each is failure for each in below[1:]):
            error = describe_failure(failure, "grader")
            return replace(term, status="error", reason=error.message, error=error)
        if key not in self._scores:
            return replace(term, reason="A rubric inside it raised." if below else "Not reached on this step.")
        reason = f"Needs at least {node.rubric.threshold:g}." if _is(node.rubric, "Gate") else ""
        return _scored(replace(term, contribution=share, reason=reason), self._scores[key])


def _scored(term: Term, value: Any) -> Term:
    if (score := _number(value)) is not None:
        return replace(term, score=score, status="ok")
    message = f"The {'reward' if term.name == _REWARD else 'score'} {value!r:.60} is not a finite number."
    error = StepError("grader", message, source=term.source)
    return replace(term, status="error", reason=message, contribution=None, error=error)


def _number(value: Any) -> float | None:
    try:
        return float(value) if math.isfinite(value) else None
    except (TypeError, ValueError, OverflowError):
        return None


def _same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-12, abs_tol=1e-12)


def _is(rubric: Any, container: str) -> bool:
    return any(base.__name__ == container and is_stock(base) for base in type(rubric).__mro__)


def _children(rubric: Any) -> list[tuple[str, Any]]:
    try:
        return list(rubric.named_children())
    except AttributeError:
        return []
