"""Turning a recorded session into a task."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from workbench.documents.config import CONFIG_NAME
from workbench.documents.files import all_or_nothing, write_file
from workbench.documents.yaml import dump_yaml, styled
from workbench.frameworks.registry import framework_of
from workbench.llm.asking import pooled
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.action_text import format_action
from workbench.model.errors import InputError
from workbench.model.masks import Masks
from workbench.model.session import Recording, Session
from workbench.model.step import ModelReply, Step
from workbench.model.values import cuts, dumps, is_cut
from workbench.play.arguments import differing
from workbench.play.authorship import played_by_hand
from workbench.play.comparison import Difference
from workbench.play.episode import Plan
from workbench.play.open_target import OpenTarget
from workbench.play.replay import rewind
from workbench.play.replies import stored_replies
from workbench.targets.resolving import home_config_text
from workbench.targets.workspace import TASK_SUFFIX, check_name
from workbench.tasks.effects import effect_of
from workbench.tasks.expectations import ABSENT, observation_digest
from workbench.tasks.file import FORMAT, parse_task, written_replies
from workbench.tasks.played import ALREADY_FRESH, is_fresh
from workbench.tasks.renaming import renamed_task
from workbench.tasks.rows import row_to_pin
from workbench.tasks.runner import TaskResult, run_task
from workbench.tasks.validity import faults_of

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
    max_terms: dict[str, float] = field(default_factory=dict, hash=False)

    @property
    def keeps(self) -> bool:
        return self.min_reward is None and self.max_reward is None and not (self.same_as_fresh or self.max_terms)

    @property
    def shows_fault(self) -> bool:
        """Whether the task would also pass if its actions did nothing."""
        return self.max_reward is not None or self.same_as_fresh or bool(self.max_terms)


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
    invalid: tuple[int, ...] = ()
    """The steps whose actions were invalid. A cheat that is green for that reason has not been played."""

    @property
    def unchecked(self) -> bool:
        """Whether it lacked a model's reply, or could not be played at all."""
        result = self.result
        return not result.failures and (result.unasked or (bool(result.error) and result.error_step is None))

    def lines(self) -> list[str]:
        if self.verdict == "does_not_repeat":
            return [f"Does not repeat: {self.difference}", "Seed what varies, or mask it in environment.toml."]
        if self.verdict == "green":
            invalid = [f"Step {index} is an invalid action, and the task expects that." for index in self.invalid[:3]]
            return ["Green: it passes on today's code.", *(f"It {each}." for each in self.result.ceilings), *invalid]
        if self.unchecked:
            return ["Red: it could not be checked.", *self.result.lines()]
        return ["Red: it fails on today's code, which is right for a fault not yet fixed.", *self.result.lines()]


def default_name(session: Session, kind: str, unique: bool = False) -> str:
    stem = re.sub(r"[^\w.]+", "-", session.scenario or f"seed-{session.seed}").strip("-.")[:60] or "task"
    return stem + ("" if kind == "keep" else f"-{kind}") + (f"-{session.id[:6]}" if unique else "")


def changed_paths(recording: Recording, masks: Masks) -> list[str]:
    """The state paths worth offering to assert: those that the episode changed."""
    final = recording.state_at(len(recording.steps) - 1)
    paths = dict.fromkeys(change.path for step in recording.steps for change in step.changes)
    values = ((path, pointer.lookup(final, path)) for path in paths if not masks.hides_state(path))
    checkable = (path for path, value in values if not (is_cut(value) or (isinstance(value, dict) and "$rng" in value)))
    return list(itertools.islice(checkable, _MOST_PATHS_OFFERED))


def episodes_it_needs(opened: OpenTarget, recording: Recording) -> list[Recording]:
    """The earlier episodes of its instance, if it plays differently without them: that is, after a reset leak."""
    if recording.session.previous is None:
        return []
    fresh = rewind(opened, recording, capture=False, fresh=True)
    fresh.episode.close()
    return [] if fresh.comparison.may_be_same else opened.store.earlier(recording.session)


def draft_task(
    opened: OpenTarget, recording: Recording, promotion: Promotion, earlier: Sequence[Recording] = ()
) -> Draft:
    """The file that would be written. Plays nothing, so it is quick enough for a live preview."""
    path = (
        opened.resolved.home / "tasks" / (check_name(promotion.name.removesuffix(TASK_SUFFIX), "a task") + TASK_SUFFIX)
    )
    session, start = recording.session, promotion.from_step
    steps = recording.steps[: len(Plan.of(recording).actions) + 1]
    _check(promotion, recording, len(steps) - 1)
    if promotion.same_as_fresh and is_fresh(recording, earlier):
        raise InputError(f"Session {session.id} {ALREADY_FRESH}.", "Promote it without --same-as-fresh.")
    named = _steps_with_ids_in_use(steps, opened.masks)
    data = {
        "format": FORMAT,
        "environment": styled(opened.resolved.name),
        "description": styled(promotion.description) or None,
        "scenario": styled(session.scenario),
        "row": styled(row_to_pin(opened, recording, promotion.shows_fault)) or None,
        "seed": session.seed,
        "hash_seed": session.hash_seed or None,
        **_own_options(opened),
        "fingerprint": styled(session.fingerprint),
        "earlier": [_earlier_episode(opened, each) for each in earlier] or None,
        "setup": [_preparation(recording, step, named) for step in steps[1 : start + 1]] or None,
        "start": _step_expectations(steps[start], promotion, opened.masks, named, with_reward=False) or None,
        "steps": [_task_step(recording, step, promotion, opened.masks, named) for step in steps[start + 1 :]],
        "expect": _ending(recording, promotion),
        "effect": (styled(effect_of(opened, recording, earlier)) or None) if promotion.shows_fault else None,
        "replies": written_replies(_replies(opened, recording, earlier)) or None,
    }
    text = dump_yaml({key: value for key, value in data.items() if value is not None})
    return Draft(path, renamed_task(parse_task(text, path), opened).document.text if opened.renamed_names else text)


def try_draft(opened: OpenTarget, recording: Recording, draft: Draft) -> Trial:
    """Play the draft, and find out whether the session repeats. Raises if the environment cannot be loaded."""
    task = parse_task(draft.text, draft.path)
    fresh = not task.file.earlier
    first = rewind(opened, recording, capture=False, fresh=fresh)
    first.episode.close()
    comparison = first.comparison
    session = recording.session
    arguments_changed = differing(session.options.args, opened.resolved.options.args)
    if comparison.verdict != "same" and (arguments_changed or session.fingerprint != opened.description.fingerprint):
        # The code or its arguments have changed since, so only today's code can be compared with itself.
        again = first.episode.recording
        again.session = recording.session
        second = rewind(opened, again, capture=False, fresh=fresh)
        second.episode.close()
        comparison = second.comparison
    result = run_task(task, opened, by_hand=played_by_hand(opened.store, session))
    if not comparison.may_be_same:
        return Trial("does_not_repeat", result, comparison.earliest_difference)
    invalid = tuple(step.index for step in recording.steps if step.error and step.error.kind == "invalid")
    return Trial("green" if result.status == "passed" else "red", result, invalid=invalid)


def draft_and_try(
    opened: OpenTarget, recording: Recording, promotion: Promotion
) -> tuple[Draft, Trial, list[Recording]]:
    """Also gives the earlier episodes that the draft plays first."""
    earlier = opened.store.earlier(recording.session) if promotion.same_as_fresh else []
    draft = draft_task(opened, recording, promotion, earlier)  # A bad name is reported before any replay.
    if not promotion.same_as_fresh and (earlier := episodes_it_needs(opened, recording)):
        draft = draft_task(opened, recording, promotion, earlier)
    return draft, try_draft(opened, recording, draft), earlier


@all_or_nothing()
def save_draft(opened: OpenTarget, draft: Draft, replace: bool = False) -> None:
    """Raises documents.files.AlreadyExists unless `replace`. An outside target gets its environment.toml first."""
    if config := home_config_text(opened.workspace, opened.resolved):
        write_file(opened.resolved.home / CONFIG_NAME, config)
    write_file(draft.path, draft.text, replace)


def _replies(opened: OpenTarget, recording: Recording, earlier: Sequence[Recording]) -> tuple[ModelReply, ...]:
    """With those asked for on later replays, since they are the ones that fit today's code."""
    return pooled(stored_replies(opened.store, each, inherited=False) for each in (recording, *earlier))


def _check(promotion: Promotion, recording: Recording, last: int) -> None:
    low, high = promotion.min_reward, promotion.max_reward
    if not 0 <= promotion.from_step <= last:
        raise InputError(f"The session has no step {promotion.from_step}.", f"Start from a step between 0 and {last}.")
    if any(bound is not None and not math.isfinite(bound) for bound in (low, high, *promotion.max_terms.values())):
        raise InputError("A bound on the reward must be a finite number.")
    if low is not None and high is not None and low > high:
        raise InputError(f"No reward is both at least {low:g} and at most {high:g}.", "Swap the bounds, or drop one.")
    for name in (*(promotion.terms or ()), *promotion.max_terms):
        if recording.term_scores().get(name) is None:
            raise InputError(f"The session has no score for '{name}'.", f"It has: {', '.join(recording.term_scores())}")
    for path in promotion.state_paths:
        states = (recording.state_at(index) for index in range(last, -1, -1))
        if all(pointer.lookup(state, path) is pointer.MISSING for state in states):
            raise InputError(f"The session's state never holds {path}.", "See its paths: workbench sessions show ID")


def _own_options(opened: OpenTarget) -> dict[str, Any]:
    """The options in which the session differs from its environment.toml."""
    resolved = opened.resolved
    if home_config_text(opened.workspace, resolved):
        return {}
    own, shared = resolved.options, resolved.config.options
    changed = {name: own.args[name] for name in differing(own.args, shared.args) if name in own.args}
    # Only `args` can leave an argument out, or name a grader's data from the grader's folder.
    is_whole = bool(
        shared.args.keys() - own.args.keys() or (changed and framework_of(resolved.launch.scheme).rows_argument)
    )
    return {
        "args": styled(own.args) if is_whole else None,
        "own_args": styled(changed) if changed and not is_whole else None,
        "python": opened.workspace.shorten(Path(own.python)) if own.python not in (None, shared.python) else None,
        "with": None if own.requirements in ((), shared.requirements) else styled(list(own.requirements)),
        "sandbox": None if own.sandbox == shared.sandbox else own.sandbox,
        "launch": None if own.launch == shared.launch else own.launch,
        "timeout": None if own.timeout == shared.timeout else own.timeout,
    }


def _written(recording: Recording, step: Step) -> Any:
    action: Action = step.action or Action()
    line = format_action(action, recording.tools_at(step.index - 1), recording.description.operations)
    return styled(action.to_json() if line.startswith("{") else line)


def _mark(recording: Recording, step: Step) -> dict[str, Any]:
    """It lists what is wrong, so that the action cannot become invalid in another way unnoticed."""
    names = list(dict.fromkeys(fault.name for fault in faults_of(recording, step.index)))
    return {"invalid": styled(names)} if names else {}


def _preparation(recording: Recording, step: Step, named: set[int]) -> Any:
    written, more = _written(recording, step), _mark(recording, step)
    if step.index - 1 in named:
        more["seen"] = styled(recording.steps[step.index - 1].observation)
    return {"do": written, **more} if more else written


def _earlier_episode(opened: OpenTarget, recording: Recording) -> dict[str, Any]:
    session, steps = recording.session, recording.steps[: len(Plan.of(recording).actions) + 1]
    named = _steps_with_ids_in_use(steps, opened.masks)
    data = {
        "scenario": styled(session.scenario),
        "row": styled(row_to_pin(opened, recording)) or None,
        "seed": session.seed,
        "actions": [_preparation(recording, step, named) for step in steps[1:]],
    }
    return {key: value for key, value in data.items() if value is not None}


def _steps_with_ids_in_use(steps: Sequence[Step], masks: Masks) -> set[int]:
    """Those that first show a masked id that an action names. A replay needs the old id to translate the action."""
    actions, first = dumps([step.action.to_json() for step in steps if step.action]), dict[str, int]()
    for step in steps:
        masks.observed(step.observation, found := list[Any]())
        first |= {each: step.index for each in found if isinstance(each, str) and each not in first}
    return {index for text, index in first.items() if dumps(text)[1:-1] in actions}


def _task_step(recording: Recording, step: Step, promotion: Promotion, masks: Masks, named: set[int]) -> Any:
    action = _written(recording, step)
    expectations = _mark(recording, step) | _step_expectations(
        step, promotion, masks, named, with_reward=promotion.keeps
    )
    return {"do": action, **expectations} if expectations or not isinstance(action, str) else action


def _step_expectations(
    step: Step, promotion: Promotion, masks: Masks, named: set[int], with_reward: bool
) -> dict[str, Any]:
    if step.error and step.error.fatal:
        return {}
    expectations: dict[str, Any] = {}
    chosen = promotion.keeps if promotion.observations is None else step.index in promotion.observations
    # One that is too long to hold is left out. One with an opaque part is pinned, and fails until that is masked.
    too_long = any("$cut" in mark for _, mark in cuts(masks.observed(step.observation)))
    checkable = step.index in (promotion.observations or ()) or not too_long
    if (
        (chosen or step.index in named)
        and checkable
        and (step.observation is not None or (step.action and step.action.calls))
    ):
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
    terms = {name: scores[name] for name in names} | {name: {"max": most} for name, most in promotion.max_terms.items()}
    if terms:
        ending["terms"] = styled(terms, inline=False)
    final = recording.state_at(len(recording.steps) - 1)
    values = {path: pointer.lookup(final, path) for path in promotion.state_paths}
    if values:
        ending["state"] = styled(
            {path: ABSENT if v is pointer.MISSING else v for path, v in values.items()}, inline=False
        )
    return ending
