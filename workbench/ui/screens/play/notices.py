"""The texts of the banner and the status line."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from textual.content import Content

from workbench.model.description import Source
from workbench.model.errors import WorkbenchError
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import show_number
from workbench.play.arguments import changed_arguments
from workbench.play.comparison import Comparison
from workbench.play.replay import WithoutEarlier, repeated_failure
from workbench.ui import display
from workbench.ui.screens.play.banner import Notice

_PLACE = re.compile(r"(/.+?)(?::|, line )(\d+)[:,] ")
_TONES = {"same": "good", "reward_changed": "warn", "tools_changed": "warn", "skipped": "warn"}
_MOST_LINES = 1000
_WAYS_AROUND = "`F6` next tab · `^↑` `^↓` steps · `^s` score now"
_NEXT_STEPS = {
    "crash": "Fix it and save: the episode is replayed.",
    "grader": "Fix it and save: the episode is scored again. `w` traces it.",
    "timeout": "Give a longer --timeout, or fix it and save.",
    "cancelled": "`^r` resets. To go on, select the step before and send an action.",
}


def told(text: str, advice: str = "") -> Notice:
    return Notice("plain", display.plain(text), advice=advice)


def failure(doing: str, error: WorkbenchError, advice: str, root: Path) -> Notice:
    message = error.message.removeprefix(f"{root}/")
    place = _PLACE.match(error.message)
    source = Source(place[1], int(place[2])) if place else None
    return Notice(
        "bad",
        Content.assemble(display.plain(f"✗ {doing} failed. ", f"bold {display.BAD}"), display.plain(message)),
        (display.plain(error.hint),) if error.hint else (),
        f"{advice} `E` opens the line.".strip() if source else advice,
        error.detail,
        source,
    )


def step_failure(step: Step | None) -> Notice | None:
    """For a step that failed or was cancelled. A refusal is normal play, and gets no notice."""
    if step is None:
        return None
    error = step.error or next((term.error for term in step.terms if term.error), None)
    if error is None or error.kind not in _NEXT_STEPS:
        return None
    return Notice(
        "warn" if error.kind == "cancelled" else "bad",
        Content.assemble(
            display.badge(error.kind).stylize("bold"), f" on step {step.index}: ", display.plain(error.message)
        ),
        (display.line(f"at {error.source}"),) if error.source else (),
        _NEXT_STEPS[error.kind] + (" `E` opens the line." if error.source else ""),
        error.traceback or step.log,
        error.source,
    )


def replayed(done: str, comparison: Comparison, notes: Sequence[str] = ()) -> Notice:
    """Only a replay that matches its record in every way is reported as a success."""
    verdict: str = comparison.verdict
    left, right = comparison.left, comparison.right
    differences = [*comparison.lines(), *map(str, comparison.tool_changes)]
    lines = [*(notes or changed_arguments(left.session, right.session)), *differences[:_MOST_LINES]]
    state = [f"hidden state, {difference}" for difference in comparison.state_differences]
    summary = {
        "same": "The replay has the recorded observations and rewards.",
        "reward_changed": _returns(left, right),
        "diverged": "The replay differs from the record.",
        "error": "The replay failed.",
        "skipped": "Part of an observation cannot be compared.",
    }[verdict]
    if comparison.only_unasked:
        verdict, summary = "skipped", "A judge has no stored reply for this, so the reward is unknown."
    elif isinstance(comparison, WithoutEarlier):
        summary = "The replay differs from the record, but lacks an earlier episode."
    elif again := repeated_failure(comparison):
        verdict, summary, lines = again[0], "The replay fails as the record did.", [again[1], *lines]
    elif comparison.only_tools_differ:
        verdict, summary = "tools_changed", "The observations and rewards are as recorded."
    error = right.steps[-1].error if verdict == "error" else None
    advice = {
        "diverged": "You are on the replay; `m` masks an id or a time, `C` compares.",
        "error": "Fix it and save." + (" `E` opens the line." if error and error.source else ""),
    }
    return Notice(
        "warn" if verdict == "same" and (lines or state) else _TONES.get(verdict, "bad"),
        Content.assemble(display.plain(f"{done} ", "bold"), display.badge(verdict), ". ", display.plain(summary)),
        (*map(display.line, lines), *(display.line(each, display.MUTED) for each in state)),
        advice.get(verdict, ""),
        error.traceback if error else "",
        error.source if error else None,
    )


def edited(index: int, comparison: Comparison) -> Notice:
    """The comparison covers only the steps before the edit. Those after it are meant to differ."""
    done = f"Edited step {index} in a branch."
    notice = replayed(done, comparison)
    if comparison.verdict != "same":
        return notice
    before, after = (show_number(side.returns[-1]) for side in (comparison.left, comparison.right))
    headline = Content.assemble(display.plain(done, "bold"), f" Return {before} → {after}")
    return Notice("warn" if notice.lines else "plain", headline, notice.lines, "`C` compares the two.")


def _returns(left: Recording, right: Recording) -> str:
    index = min(len(left.steps), len(right.steps)) - 1
    if left.actions[:index] != right.actions[:index]:
        return "The steps before the branch score differently now."
    return f"Return at step {index}: {show_number(left.returns[index])} → {show_number(right.returns[index])}"


def standing(recording: Recording, index: int, live: bool) -> Content:
    """What is odd about the selected step, and what an action sent now would do."""
    step, last = recording.steps[index], len(recording.steps) - 1
    trouble = None
    if step.error is not None and step.error.kind in ("refusal", "invalid"):
        trouble = Content.assemble(display.badge(step.error.kind), " ", display.line(step.error.message, limit=300))
    elif step.breaches:
        trouble = display.line(f"! Broken contract: {step.breaches[0].message}", display.WARN, 300)
    if step.ended:
        how = "Terminated" if step.terminated else "Truncated" if step.truncated else "Stopped"
        advice = f"{how}. `^r` resets, `F9` promotes, `^↑` goes back a step."
    elif index < last:
        advice = f"An action sent now starts a branch from step {index}. `^↓` goes forward."
    elif not live and recording.session.outcome == "running":
        advice = "Following it as it is played. An action sent now starts a branch of your own."
    elif not live:
        advice = "A stored session. An action sent now resumes it, as a branch."
    else:
        advice = f"Seat {step.seat} is to move." if step.seat else "" if trouble else _WAYS_AROUND
    is_urgent = step.breaches or (index == last and not step.ended)
    parts = (trouble, display.hint(advice)) if is_urgent else (display.hint(advice), trouble)
    return display.joined(*parts, separator="  ")
