"""A final grader, whose score is shown beside the steps' rewards and never added to them."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from workbench.frameworks.plain.project import Project
from workbench.frameworks.plain.rewards import Ambiguous, is_number, terms_of, total_of
from workbench.frameworks.plain.sending import as_sent
from workbench.frameworks.shared.manifest import Reference
from workbench.frameworks.shared.text_turns import parameters_of
from workbench.model.description import TermSpec
from workbench.model.failure import describe_failure, source_of
from workbench.model.step import Term
from workbench.model.text import read_start

GRADE = "grade"
APART = "It is not part of the return."
_METHOD = re.compile(
    r"((get|compute|calculate|run)_)?((final|episode|task|grader)_)*(grade|grader|score)(_episode|_task)?"
)
_ENVIRONMENT, _STATE = ("env", "environment"), ("state", "env_state", "final_state", "episode_state")
_TASK = ("task_id", "task_name")
_OF_TASK = re.compile(r"task|config|difficulty|level|scenario")


@dataclass(frozen=True)
class Grader:
    label: str
    function: Callable[..., Any]
    """It takes the environment, its state or the task's id."""

    def spec(self) -> TermSpec:
        about = f"What {self.label} gives when the episode ends. {APART}"
        return TermSpec(GRADE, 0.0, description=about, source=source_of(self.function))

    def term(self, subject: Any, task: Any, call: Callable[..., Any]) -> Term:
        """A failure leaves the steps' rewards standing: no trainer's number depends on this call."""
        source = source_of(self.function)
        try:
            given = {name: _argument(name, subject, task, call) for name in _inputs(self.function) or ()}
            result = as_sent(call(self.function, *([given.pop("self")] if "self" in given else []), **given), True)
            result = result[0] if isinstance(result, tuple) and sum(map(is_number, result)) == 1 else result
            total = result[total_of(result, self.label, "", _usual)] if isinstance(result, dict) else result
            term = terms_of(total, self.label, result, {}, source)[0]
            score, reason = term.score, term.reason
        except Ambiguous:
            score, reason = None, f"{self.label} returned no one score: {result!r:.300}."
        except Exception as failure:
            score, reason = None, f"{self.label} raised {describe_failure(failure).message}."
        status = "not_evaluated" if score is None else "ok"
        return Term(GRADE, score, 0.0, status, reason=f"{reason} {APART}", source=source)  # type: ignore[arg-type]


def own_grader(kind: type) -> Grader | None:
    """A method such as `grade()` that needs no arguments."""
    names = sorted(filter(_METHOD.fullmatch, dir(kind)), key=lambda name: ("grade" not in name, "final" not in name))
    for name in names:
        if inspect.isfunction(method := getattr(kind, name, None)) and _inputs(method) == ["self"]:
            return Grader(f"{name}()", method)
    return None


def named_grader(reference: Reference, project: Project) -> Grader | None:
    """The manifest's grader, if it takes the environment or its state. Others need the author's own records."""
    for each in reference.readings():
        base = project.manifest.folder.joinpath(*each.module.split("."))
        text = "".join(
            read_start(path) for path in (base.parent / f"{base.name}.py", base / "__init__.py") if path.is_file()
        )
        # Read first, so that no file is imported for nothing.
        if each.name and re.search(rf"def {re.escape(each.name)}\([^)]*\b({'|'.join(_ENVIRONMENT + _STATE)})\b", text):
            function = getattr(project.imported(each.module), each.name, None)
            names = set(_inputs(function) or ()) if inspect.isfunction(function) else set()
            if function and names - set(_TASK):
                return Grader(f"{each.module}.{each.name}()", function)
    return None


def _inputs(function: Any) -> list[str] | None:
    """The parameters to fill. None if one that we cannot fill is required, or may say which task is graded."""
    every = parameters_of(function).values()
    named = [each for each in every if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
    is_method = bool(named) and named[0].name == "self"
    known = [each for each in named if each.name in ("self", *_ENVIRONMENT, *_STATE, *_TASK)]
    if is_method:  # It knows its own state and task.
        known = [each for each in known if each.default is each.empty]
    for each in named:
        if each not in known and (each.default is each.empty or (not is_method and _OF_TASK.search(each.name))):
            return None
    return [each.name for each in known]


def _argument(name: str, subject: Any, task: Any, call: Callable[..., Any]) -> Any:
    if name in _STATE:
        state = subject.state if hasattr(subject, "state") else subject.get_state
        return call(state) if callable(state) else state
    return task if name in _TASK else subject


def _usual() -> tuple[str, ...]:
    return ("score",)
