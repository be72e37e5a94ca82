"""Turning a recorded session into a task."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from workbench.documents.config import CONFIG_NAME
from workbench.documents.files import write_file
from workbench.documents.yaml import dump_yaml, styled
from workbench.drivers.asking import pooled
from workbench.drivers.targets import home_config_text
from workbench.drivers.workspace import TASK_SUFFIX, check_name
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.action_text import format_action
from workbench.model.errors import InputError
from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.model.step import ModelReply, Step
from workbench.model.values import dumps, is_cut, same
from workbench.play.bench import Bench
from workbench.play.comparison import Difference
from workbench.play.episode import Plan
from workbench.play.replay import rewind
from workbench.play.replies import stored_replies
from workbench.tasks.expectations import ABSENT, mistyped_name, observation_digest
from workbench.tasks.file import FORMAT, MISTYPED, parse_task, written_replies
from workbench.tasks.runner import TaskResult, run_task

_LONGEST_INLINE_OBSERVATION = 4000
_MOST_PATHS_OFFERED = 100


@dataclass(frozen=True)
class Promotion:
    """What to assert. With no bounds and no `same_as_fresh` the session is kept as it is.

    `terms` and `observations` (step numbers) are None for the default: all when keeping, and otherwise none.
    """

    name: str
    description: str = ""
    min_reward: float | None = None
    max_reward: float | None = None
    same_as_fresh: bool = False
    from_step: int = 0
    terms: tuple[str, ...] | None = None
    observations: tuple[int, ...] | None = None
    state_paths: tuple[str, ...] = ()

    @property
    def keeps(self) -> bool:
        return self.min_reward is None and self.max_reward is None and not self.same_as_fresh


@dataclass(frozen=True)
class Draft:
    path: Path
    text: str


@dataclass(frozen=True)
class Trial:
    """How a draft did when it was played."""

    verdict: Literal["green", "red", "does_not_repeat"]
    result: TaskResult
    difference: Difference | None = None
    """Where two runs of the same code parted, if it does not repeat."""

    def lines(self) -> list[str]:
        if self.verdict == "does_not_repeat":
            return [f"Does not repeat: {self.difference}", "Seed what varies, or mask it in environment.toml."]
        if self.verdict == "green":
            return ["Green: it passes on today's code."]
        return ["Red: it fails on today's code, which is right for a fault not yet fixed.", *self.result.lines()]


def changed_paths(recording: Recording, masks: Masks) -> list[str]:
    """The state paths worth offering to assert: those that the episode changed."""
    final = recording.state_at(len(recording.steps) - 1)
    paths = dict.fromkeys(change.path for step in recording.steps for change in step.changes)
    values = ((path, pointer.lookup(final, path)) for path in paths if not masks.hides_state(path))
    checkable = (path for path, value in values if not (is_cut(value) or (isinstance(value, dict) and "$rng" in value)))
    return list(itertools.islice(checkable, _MOST_PATHS_OFFERED))


def episodes_it_needs(bench: Bench, recording: Recording) -> list[Recording]:
    """The earlier episodes of its instance, if it plays differently without them: that is, after a reset leak."""
    earlier = bench.store.earlier(recording.session)
    if not earlier:
        return []
    fresh = rewind(bench, recording, capture=False, fresh=True)
    fresh.episode.close()
    return [] if fresh.comparison.may_be_same else earlier


def draft_task(bench: Bench, recording: Recording, promotion: Promotion, earlier: Sequence[Recording] = ()) -> Draft:
    """The file that would be written. Runs nothing, so it is quick enough for a live preview."""
    path = (
        bench.resolved.home / "tasks" / (check_name(promotion.name.removesuffix(TASK_SUFFIX), "a task") + TASK_SUFFIX)
    )
    session, start = recording.session, promotion.from_step
    steps = recording.steps[: len(Plan.of(recording).actions) + 1]
    _check(promotion, recording, len(steps) - 1)
    data = {
        "format": FORMAT,
        "environment": styled(bench.resolved.name),
        "description": styled(promotion.description) or None,
        "scenario": styled(session.scenario),
        "seed": session.seed,
        "hash_seed": session.hash_seed or None,
        **_own_options(bench),
        "fingerprint": styled(session.fingerprint),
        "earlier": [_earlier_episode(each) for each in earlier] or None,
        "setup": [_preparation(recording, step) for step in steps[1 : start + 1]] or None,
        "start": _step_expectations(steps[start], promotion, bench.masks, with_reward=False) or None,
        "steps": [_task_step(recording, step, promotion, bench.masks) for step in steps[start + 1 :]],
        "expect": _ending(recording, promotion),
        "replies": written_replies(_replies(bench, recording, earlier)) or None,
    }
    return Draft(path, dump_yaml({key: value for key, value in data.items() if value is not None}))


def try_draft(bench: Bench, recording: Recording, draft: Draft) -> Trial:
    """Play the draft, and find out whether the session repeats. Raises if the environment cannot be loaded."""
    first = rewind(bench, recording, capture=False)
    first.episode.close()
    comparison = first.comparison
    if comparison.verdict != "same" and recording.session.fingerprint != bench.description.fingerprint:
        # The code has changed since, so only today's code can be compared with itself.
        again = first.episode.recording
        again.session = recording.session
        second = rewind(bench, again, capture=False)
        second.episode.close()
        comparison = second.comparison
    result = run_task(parse_task(draft.text, draft.path), bench)
    if not comparison.may_be_same:
        return Trial("does_not_repeat", result, comparison.earliest_difference)
    return Trial("green" if result.status == "passed" else "red", result)


def save_draft(bench: Bench, draft: Draft, replace: bool = False) -> None:
    """Raises documents.files.AlreadyExists unless `replace`. An outside target gets its environment.toml first."""
    if config := home_config_text(bench.workspace, bench.resolved):
        write_file(bench.resolved.home / CONFIG_NAME, config)
    write_file(draft.path, draft.text, replace)


def _replies(bench: Bench, recording: Recording, earlier: Sequence[Recording]) -> tuple[ModelReply, ...]:
    """With those asked for on later replays, since they are the ones that fit today's code."""
    return pooled(stored_replies(bench.store, each, inherited=False) for each in (recording, *earlier))


def _check(promotion: Promotion, recording: Recording, last: int) -> None:
    low, high = promotion.min_reward, promotion.max_reward
    if not 0 <= promotion.from_step <= last:
        raise InputError(f"The session has no step {promotion.from_step}.", f"Start from a step between 0 and {last}.")
    if any(bound is not None and not math.isfinite(bound) for bound in (low, high)):
        raise InputError("A bound on the reward must be a finite number.")
    if low is not None and high is not None and low > high:
        raise InputError(f"No reward is both at least {low:g} and at most {high:g}.", "Swap the bounds, or drop one.")
    for name in promotion.terms or ():
        if recording.term_scores().get(name) is None:
            raise InputError(f"The session has no score for '{name}'.", f"It has: {', '.join(recording.term_scores())}")
    for path in promotion.state_paths:
        states = (recording.state_at(index) for index in range(last, -1, -1))
        if all(pointer.lookup(state, path) is pointer.MISSING for state in states):
            raise InputError(f"The session's state never holds {path}.", "See its paths: workbench sessions show ID")


def _own_options(bench: Bench) -> dict[str, Any]:
    """The options in which the session differs from its environment.toml."""
    resolved = bench.resolved
    if home_config_text(bench.workspace, resolved):
        return {}
    own, shared = resolved.options, resolved.config.options
    return {
        "args": None if same(own.args, shared.args) else styled(own.args),
        "python": bench.workspace.shorten(Path(own.python)) if own.python not in (None, shared.python) else None,
        "with": None if own.requirements in ((), shared.requirements) else styled(list(own.requirements)),
        "sandbox": None if own.sandbox == shared.sandbox else own.sandbox,
        "launch": None if own.launch == shared.launch else own.launch,
        "timeout": None if own.timeout == shared.timeout else own.timeout,
    }


def _written(recording: Recording, step: Step) -> Any:
    action: Action = step.action or Action()
    line = format_action(action, recording.tools_at(step.index - 1), recording.description.operations)
    return styled(action.to_json() if line.startswith("{") else line)


def _preparation(recording: Recording, step: Step) -> Any:
    written = _written(recording, step)
    return {"do": written, MISTYPED: True} if mistyped_name(recording, step.index) else written


def _earlier_episode(recording: Recording) -> dict[str, Any]:
    session, steps = recording.session, recording.steps[1 : len(Plan.of(recording).actions) + 1]
    scenario = {} if session.scenario is None else {"scenario": styled(session.scenario)}
    return {**scenario, "seed": session.seed, "actions": [_preparation(recording, step) for step in steps]}


def _task_step(recording: Recording, step: Step, promotion: Promotion, masks: Masks) -> Any:
    action = _written(recording, step)
    if mistyped_name(recording, step.index):  # A pinned observation says that the mistake is meant.
        promotion = dataclasses.replace(promotion, observations=(step.index,))
    expectations = _step_expectations(step, promotion, masks, with_reward=promotion.keeps)
    return {"do": action, **expectations} if expectations or not isinstance(action, str) else action


def _step_expectations(step: Step, promotion: Promotion, masks: Masks, with_reward: bool) -> dict[str, Any]:
    if step.error and step.error.fatal:
        return {}
    expectations: dict[str, Any] = {}
    chosen = promotion.keeps if promotion.observations is None else step.index in promotion.observations
    # Later actions may name an id from this observation, and a replay needs the old one to translate it.
    holds_ids = not same(masks.observed(step.observation), step.observation)
    checkable = step.index in (promotion.observations or ()) or not is_cut(masks.observed(step.observation))
    if (chosen or holds_ids) and checkable and (step.observation is not None or (step.action and step.action.calls)):
        if len(dumps(step.observation)) <= _LONGEST_INLINE_OBSERVATION or is_cut(step.observation):
            expectations["observation"] = styled(step.observation)
        else:
            expectations["observation_digest"] = observation_digest(step.observation, masks)
    if with_reward and step.reward is not None:
        expectations["reward"] = step.reward
    return expectations


def _ending(recording: Recording, promotion: Promotion) -> dict[str, Any]:
    session = recording.session
    complete = session.outcome in ("graded", "ungraded") and not any(step.unasked for step in recording.steps)
    ending: dict[str, Any] = {}
    if not promotion.keeps:
        bounds = {"min": promotion.min_reward, "max": promotion.max_reward}
        if given := {key: bound for key, bound in bounds.items() if bound is not None}:
            ending["reward"] = styled(given)
        if promotion.same_as_fresh:
            ending["same_as_fresh"] = True
    elif complete:
        ending = {"reward": session.reward} if session.reward is not None else {"outcome": "ungraded"}
        ending |= {"terminated": session.terminated, "truncated": session.truncated}
    else:
        ending["outcome"] = "graded" if recording.description.terms else "ungraded"
    scores = {name: score for name, score in recording.term_scores().items() if score is not None}
    names = promotion.terms if promotion.terms is not None else scores if promotion.keeps and complete else ()
    if names:
        ending["terms"] = styled({name: scores[name] for name in names}, inline=False)
    final = recording.state_at(len(recording.steps) - 1)
    values = {path: pointer.lookup(final, path) for path in promotion.state_paths}
    if values:
        ending["state"] = styled(
            {path: ABSENT if v is pointer.MISSING else v for path, v in values.items()}, inline=False
        )
    return ending
