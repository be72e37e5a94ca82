"""A template's second half, run by HUD's own runner, as a step with terms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from hud import Grade

from workbench.model.description import Source
from workbench.model.failure import describe_failure, source_of
from workbench.model.step import Step, StepError, Term
from workbench.worker.host import observed

_ROUNDING = 1e-9


class _Watched:
    """Stands in for the runner's generator, to see what the runner hides: that it ended without a grade."""

    def __init__(self, generator: Any) -> None:
        self._generator, self.aclose, self.ran_out = generator, generator.aclose, False

    async def asend(self, answer: Any) -> Any:
        try:
            return await self._generator.asend(answer)
        except StopAsyncIteration:
            self.ran_out = True
            raise


async def grade(runner: Any, answer: Any) -> tuple[Step, dict[str, Any]]:
    """The last step, and the grade as HUD would hand it to a verifier task."""
    name, source = runner.task.id, source_of(runner.task.func)
    watched = runner._gen = _Watched(runner._gen)
    try:
        result = Grade.from_dict(await runner.grade({"answer": answer}))
    except Exception as failure:
        error = describe_failure(failure, "grader")
        return failed(name, source, error), {"score": 0.0, "answer": answer, "content": error.message, "isError": True}
    if watched.ran_out:
        message = f"The template '{name}' ended without yielding a grade. HUD scores that 0.0 and reports no error."
        return failed(name, source, StepError("grader", message, source=source)), result.raw
    if result.is_error:
        error = StepError("grader", result.content or "The grade has isError set.", source=source)
        return failed(name, source, error, result.reward), result.raw
    terms = list(_terms(result.raw.get("subscores") or (), source))
    rest = result.reward - sum(term.contribution or 0 for term in terms)
    if not terms:
        terms = [Term(name, rest, reason=result.content or "", contribution=rest, source=source)]
    elif abs(rest) > _ROUNDING:
        reason = "The part of the reward that its subscores do not add up to."
        terms.append(Term(name, rest, reason=reason, contribution=rest, source=source))
    info = {key: value for key, value in result.raw.items() if value and key not in ("score", "subscores", "done")}
    return Step(reward=result.reward, terminated=True, terms=tuple(terms), info=observed(info) or None), result.raw


def failed(name: str, source: Source | None, error: StepError, reward: float = 0.0) -> Step:
    term = Term(name, None, status="error", contribution=reward, source=source, error=error)
    return Step(reward=reward, terminated=True, terms=(term,))


def _terms(subscores: Any, source: Source | None, parent: str = "") -> Iterator[Term]:
    """Children explain their parent, and add nothing themselves."""
    names: list[str] = []
    for each in subscores:
        names.append(each["name"])
        repeat = names.count(each["name"])
        name = parent + each["name"] + (f"-{repeat}" if repeat > 1 else "")
        score, weight = float(each["value"]), 0.0 if parent else float(each.get("weight", 1.0))
        details = each.get("info") or {}
        reason = ", ".join(f"{key}: {value}" for key, value in details.items() if not key.startswith("_"))
        yield Term(name, score, weight, reason=reason[:2000], contribution=score * weight, source=source)
        yield from _terms(each.get("children") or (), source, f"{name}/")
