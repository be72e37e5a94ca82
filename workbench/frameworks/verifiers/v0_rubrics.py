"""The functions of a v0 rubric, by position, and what each returned or raised while verifiers scored a rollout."""

from __future__ import annotations

import contextvars
import functools
import inspect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import verifiers as vf

from workbench.frameworks.verifiers.scores import Outcome, distinct, spec_of, term_of
from workbench.model.description import TermSpec
from workbench.model.failure import source_of
from workbench.model.step import Term

# Release 0.1.8 brought functions that score a whole group, and renamed the rest.
_HAS_GROUPS = hasattr(vf.Rubric, "_call_group_reward_func")
_SCORING = "score_group" if _HAS_GROUPS else "score_rollout"
_CALLERS = ("_call_individual_reward_func", "_call_group_reward_func") if _HAS_GROUPS else ("call_reward_func",)

Calls = list[tuple[Any, Any, Outcome]]
calls: contextvars.ContextVar[Calls] = contextvars.ContextVar("calls")


@dataclass(frozen=True)
class Part:
    rubric: Any
    function: Any
    spec: TermSpec
    route: str
    """The member of an EnvGroup that it belongs to, as `name/`."""


def rubrics_in(rubric: Any, route: str = "") -> Iterator[tuple[str, Any]]:
    if members := getattr(rubric, "env_map", None):
        for name, member in members.items():
            yield from rubrics_in(member.rubric, f"{route}{name}/")
    elif isinstance(rubric, vf.RubricGroup):
        for child in rubric.rubrics:
            yield from rubrics_in(child, route)
    else:
        yield route, rubric


def weighted(rubric: Any) -> list[tuple[Any, float]]:
    prefix = "" if _HAS_GROUPS else "reward_"
    return list(zip(getattr(rubric, f"{prefix}funcs", ()), getattr(rubric, f"{prefix}weights", ()), strict=False))


def parts_of(root: Any) -> list[Part]:
    parts: dict[str, Part] = {}
    for route, rubric in rubrics_in(root):
        for function, weight in weighted(rubric):
            name = distinct(route + getattr(function, "__name__", type(function).__name__), parts)
            parts[name] = Part(rubric, function, spec_of(name, function, weight), route)
    return list(parts.values())


def terms_of(root: Any, made: Calls, reward: float | None) -> list[Term]:
    terms, left = [], list(made)
    parts = parts_of(root)
    routes = {"", *(part.route for part in parts if any(call[0] is part.rubric for call in made))}
    for part in (part for part in parts if part.route in routes):
        index = next((i for i, call in enumerate(left) if call[0] is part.rubric and call[1] is part.function), None)
        term = term_of(part.spec, None if index is None else left.pop(index)[2])
        if term.status == "ok" and _HAS_GROUPS and part.rubric._is_group_func(part.function):
            term = replace(
                term, reason=f"Scored in a group of one. In a larger group it may differ.\n{term.reason}".strip()
            )
        terms.append(term)
    rest = (reward or 0.0) - sum(term.contribution or 0.0 for term in terms)
    is_complete = not any(call[2].withheld for call in made)
    if reward is not None and is_complete and math.isfinite(rest) and abs(rest) > 1e-9 * max(1.0, abs(reward)):
        usual = getattr(vf.Rubric, _SCORING)
        own = (rubric for _, rubric in rubrics_in(root) if getattr(type(rubric), _SCORING) is not usual)
        source = source_of(getattr(next(own, root), _SCORING))
        reason = "What the rubric's own scoring added to the weighted sum."
        terms.append(Term(_SCORING, rest, reason=reason, contribution=rest, source=source))
    return terms


@functools.cache
def watch() -> None:
    """verifiers turns an exception into 0 and keeps only a line of log, so it is seen on its way there."""
    for method in _CALLERS:
        setattr(vf.Rubric, method, _watching(getattr(vf.Rubric, method), is_group="group" in method))


def _is_filled_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, dict) and len(value) > 0


def _watching(original: Callable[..., Any], is_group: bool) -> Callable[..., Any]:
    async def call(rubric: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        outcome = Outcome()
        calls.get([]).append((rubric, func, outcome))

        @functools.wraps(func)
        async def watched(**objects: Any) -> Any:
            with outcome.watching(func):
                result = func(**objects)
                result = await result if inspect.isawaitable(result) else result
            outcome.value = result[0] if is_group and _is_filled_list(result) else result
            return result

        return await original(rubric, watched, *args, **kwargs)

    return call
