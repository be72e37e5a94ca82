"""Whether a replay matches an imported rollout. It compares what the model was sent, which is all that a file holds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from workbench.formats.chat import answers
from workbench.formats.rollouts.blocks import decoded, kind_of
from workbench.formats.rollouts.rollout import text_of
from workbench.model.diff import diff
from workbench.model.masks import Masks
from workbench.model.secrets import Secrets
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, show_number, tag_numbers
from workbench.play.comparison import Difference, Verdict

_INSTRUCTIONS = ("system", "developer")


@dataclass(frozen=True)
class Agreement:
    verdict: Verdict
    first_difference: Difference | None = None
    lines: tuple[str, ...] = ()


def agreement(imported: Recording, replayed: Recording, masks: Masks) -> Agreement:
    divergence = next(_divergences(imported, replayed, masks), None)
    reward, lines = _reward_difference(imported, replayed)
    last, failed = replayed.steps[-1], imported.steps[-1].error
    if last.error and last.error.fatal and not (failed and failed.fatal):
        crash = Difference(last.index, "/error", None, last.error.kind)
        earlier = [str(divergence)] if divergence and divergence.step < last.index else []
        return Agreement("error", crash, (*earlier, f"step {last.index}: {last.error.message}"))
    if not divergence and (imported.session.outcome, replayed.session.outcome) == ("ungraded", "grader_error"):
        crash = Difference(last.index, "/outcome", "ungraded", "grader_error")
        return Agreement("error", crash, (f"The grader crashed in the replay{_cause(replayed)}",))
    if divergence:
        return Agreement("diverged", divergence, (str(divergence), *lines))
    return Agreement("reward_changed" if reward else "same", reward, lines)


def observation_difference(old: Step, new: Step, masks: Masks) -> Difference | None:
    before, after = _sent(old), _sent(new)
    if old.index == 0 and not any(role in _INSTRUCTIONS for role, _ in after):
        before = [each for each in before if each[0] not in _INSTRUCTIONS]  # The agent's own, not the environment's.
    if before == after:
        return None
    clean = Secrets(["."], named=True).redact_json
    left, right = masks.pair(clean(_as_value(before)), clean(_as_value(after)))
    changes = () if left == right else diff(left, right, "/observation")
    return next((Difference(old.index, change.path, change.old, change.new) for change in changes), None)


def _divergences(imported: Recording, replayed: Recording, masks: Masks) -> Iterator[Difference]:
    last = imported.steps[-1]
    for old, new in zip(imported.steps, replayed.steps, strict=False):
        unrecorded = old.observation is None and (old is last or not old.is_turn)
        # Hosts of chat frameworks show nothing after the last turn, since no model is sent it.
        unshown = new.observation is None and new.ended
        if not unrecorded and not unshown and (difference := observation_difference(old, new, masks)):
            if new.error and new.error.kind == "invalid":  # That says more than the observation which it left.
                yield Difference(old.index, "/error", old.error and old.error.message, new.error.message)
            yield difference
        if not old.is_turn and new.error and not old.error:
            yield Difference(old.index, "/error", None, new.error.message)
        if new.ended and old is not last:
            yield Difference(old.index, "/truncated" if new.truncated else "/terminated", False, True)
    ending = replayed.steps[-1].error
    if last.error and last.error.fatal and not (ending and ending.fatal):
        yield Difference(last.index, "/error", last.error.message, None)


def _sent(step: Step) -> list[tuple[str, str]]:
    calls = [""] * len(step.action.calls) if step.action else []
    seen = step.observation
    if isinstance(seen, list) and seen and all(isinstance(each, dict) and "type" in each for each in seen):
        seen = text_of(seen) if all(kind_of(each)[0] == "text" for each in seen) else seen
    return [(each["role"], text_of(each.get("content"))) for each in answers(seen, calls)]


def _as_value(messages: list[tuple[str, str]]) -> Json:
    """Text that holds JSON is compared as JSON, since harnesses differ in their spacing."""
    contents = [tag_numbers(decoded(text)) for _, text in messages]
    return contents[0] if len(contents) == 1 else contents


def _reward_difference(imported: Recording, replayed: Recording) -> tuple[Difference | None, tuple[str, ...]]:
    old, new, last = imported.session, replayed.session, replayed.steps[-1]
    info = imported.steps[-1].info
    metrics = info.get("metrics", {}) if isinstance(info, dict) else {}
    # RULER replaces a reward with its judge's, and keeps the environment's under this name.
    reward = metrics.get("independent_reward", old.reward)
    if old.outcome not in ("graded", "grader_error"):
        return None, ()
    pairs = [("reward", reward, new.reward)]
    if old.rewards and new.rewards:
        pairs = [(f"reward[{seat}]", paid, new.rewards.get(seat)) for seat, paid in old.rewards.items()]
    moved = [pair for pair in pairs if not _close(*pair[1:])]
    crashed = [each.outcome == "grader_error" for each in (old, new)]
    if (not moved and crashed[0] == crashed[1]) or (all(crashed) and reward is None):
        return None, ()
    scores, stated = replayed.term_scores(), {**metrics, **imported.term_scores()}
    terms = [(name, stated[name], scores[name]) for name in scores if name in stated and name != "reward"]
    lines = [
        f"{name}: {_shown(before)} in the file, {_shown(after)} in the replay"
        for name, before, after in (*moved, *terms)
        if not _close(before, after)
    ]
    if crashed[0] != crashed[1]:
        cause = _cause(replayed) if crashed[1] else "."
        lines.insert(0, f"The grader crashed only in the {'replay' if crashed[1] else 'file'}{cause}")
    if moved:
        return Difference(last.index, "/reward", *moved[0][1:]), tuple(lines)
    return Difference(last.index, "/outcome", old.outcome, new.outcome), tuple(lines)


def _cause(replayed: Recording) -> str:
    errors = (term.error for step in replayed.steps for term in step.terms if term.error)
    failure = replayed.steps[-1].error or next(errors, None)
    return f": {failure.message}" if failure else "."


def _shown(number: Json) -> str:
    return show_number(number if isinstance(number, (int, float)) else None)


def _close(left: Json, right: Json) -> bool:
    """Trainers add the same terms in different orders."""
    if isinstance(left, (int, float)) and isinstance(right, (int, float)):
        return math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-12)
    return left is None and right is None
