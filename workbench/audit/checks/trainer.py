"""Scores that change when episodes are graded as a trainer grades them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from workbench.audit.cases import Case, earns, falls_short, reward_of, shown_reward, turns_of, used
from workbench.audit.check_context import CheckContext, Claim, NotApplicable
from workbench.audit.registry import AuditCheck
from workbench.model.cancellation import Cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.finding import Level
from workbench.model.grading import Manner, ScoreChange
from workbench.model.session import Recording
from workbench.model.values import show_number
from workbench.play.episode import Plan
from workbench.play.reference import NoReference, answer_action
from workbench.play.trials import Condition, Inconclusive, Run

_MANNERS: dict[Manner, tuple[str, str]] = {
    # How it was graded, and why that matters if it is only a lead.
    "own_thread": ("because the grader sets an alarm off the main thread, and swallows the error", ""),
    "thread": ("off the main thread", "Trainers and servers that grade in a pool of threads would get that."),
    "threads": (
        "when {} episodes are graded at once in threads",
        "Trainers that grade in a pool of threads would mix up scores.",
    ),
    "gathered": ("when {} episodes are graded at once on one event loop", ""),
    "batch": ("in a batch of {}", "Unless it is meant to compare completions, one episode's reward depends on others."),
    "order": ("in a batch of {}, depending on its place there", ""),
}


@AuditCheck("right_rejected", priority=15, cases_per_round=1, seeds=1, other_kinds=("wrong_accepted", "grader_error"))
def check_trainer(context: CheckContext) -> Iterator[Claim]:
    """Grade right and wrong answers off the main thread, many at once, in batches, and on a reused instance."""
    case = context.case
    rights = [used(each.recording) for each in case.good_runs[:1]] or _guesses(context)
    if any(run.replies for run in rights):
        raise NotApplicable("The reward asks a judge.")
    if not rights:
        raise NotApplicable("There is no good run to start from. Solve it once with `workbench play`.")
    for right in rights:
        runs = [right, *_others(context, right)] if case.good_runs else [right]
        if claims := [*_in_process(context, runs)] or [*_reused(case, runs)]:
            yield from claims
            return


def _guesses(context: CheckContext) -> list[Recording]:
    """Where no right answer is paid, the grader's own threads may be why."""
    case = context.case
    guesses = case.sessions[:1]
    for path, value in context.references[:1]:
        with contextlib.suppress(NoReference):
            guesses.append(case.play([answer_action(case.idle, value, path.rpartition("/")[2])[0]]))
    return guesses


def _others(context: CheckContext, right: Recording) -> list[Recording]:
    """A wrong answer to the same case, and episodes of other cases."""
    case, turns = context.case, turns_of(right)
    wrong = [each.play(case, each.wrong_token) for each in context.found_answers]
    wrong = wrong or [case.play(turns[:-1], right)]
    peers = context.others[:2] if Run.of(right).is_quick else []
    others = [other.good_runs[0].recording if other.good_runs else other.play(turns) for other in peers]
    return [run for run in (*wrong, *others) if run.session.outcome == "graded" and not run.replies]


def _reused(case: Case, runs: list[Recording]) -> Iterator[Claim]:
    """A grader that remembers by the problem, or by the answer, gives one episode the score of another."""

    def after(earlier: Recording, run: Recording) -> Run | None:
        try:
            played = case.runner.again(Run.of(run), Condition(earlier=(Plan.of(earlier),)))
        except Inconclusive:
            return None
        again = played.recording
        # If the episode itself went otherwise, the reset checks say why.
        is_alike = [step.observation for step in again.steps[:-1]] == [step.observation for step in run.steps[:-1]]
        is_changed = falls_short(again, reward_of(run)) or falls_short(run, reward_of(again))
        return played if is_alike and is_changed and again.session.outcome == "graded" else None

    right, *others = runs
    own = [run for run in others if case.has(run)]
    for earlier, run in (*((right, each) for each in own), *((each, right) for each in others)):
        if after(earlier, run) and _repeats(case, run) and (played := after(earlier, run)):
            again, fresh = played.recording, reward_of(run)
            summary = f"An episode earns {shown_reward(again)} instead of {shown_reward(run)} on an instance that has "
            summary += f"graded another, which earned {shown_reward(earlier)}, on {case}."
            claim = Claim(summary, again, lambda _: True, "proven", "reused", earlier=played.earlier)
            is_more = earns(again, fresh)
            yield replace(claim, kind="wrong_accepted", at_most=fresh) if is_more else replace(claim, at_least=fresh)
            return


def _repeats(case: Case, run: Recording) -> bool:
    """A reward that is random differs on any instance."""
    return all(reward_of(case.play_afresh(turns_of(run), run)) == reward_of(run) for _ in range(4))


def _in_process(context: CheckContext, runs: list[Recording]) -> Iterator[Claim]:
    case, right = context.case, runs[0]
    if "trace" not in case.description.abilities:
        return
    recurring = {term.name for term in case.description.terms if term.every_step}
    terms = (term for term in right.steps[-1].terms if term.status == "ok" and term.name not in recurring)
    sources = {term.name: term.source for term in terms if term.source and case.good_runs}
    plans = [(run.session.scenario, run.session.seed, run.actions) for run in runs]
    bursts = case.learnt("bursts", list[str]())  # One may take seconds, and would show the same on every case.
    bursts += [str(case)] * (burst := bool(sources) and not bursts)

    def trial() -> list[ScoreChange]:
        with case.runner.episodes(case.scenario, case.seed) as (episode,):
            try:
                return episode.driver.grade_as_trainer(plans, sources, burst)
            except Cancelled:
                raise
            except WorkbenchError as error:
                raise NotApplicable(f"It could not be graded as a trainer does: {error.message}") from None

    for change in trial()[:1]:
        if _repeats(case, right):

            def holds(_: Recording, change: ScoreChange = change) -> bool:
                return any((each.manner, each.term) == (change.manner, change.term) for each in trial())

            yield _claim(case, right, change, holds)


def _claim(case: Case, right: Recording, change: ScoreChange, holds: Callable[[Recording], bool]) -> Claim:
    how, why = _MANNERS[change.manner]
    # A wrong score that raises no error harms any trainer that meets it, and nobody would notice.
    is_silent = change.after is not None and change.manner == "thread"
    is_broken = change.after is None and change.manner == "batch"
    level: Level = "proven" if not why or is_silent or is_broken else "lead"
    if change.after is None:
        kind, what = "grader_error", "fails"
    else:
        kind = "right_rejected" if change.after < change.before else "wrong_accepted"
        what = f"is {show_number(change.after)} instead of {show_number(change.before)}"
    error = f" ({change.error})" if change.error else ""
    summary = f"{change.term} {what} {how.format(change.together)}{error}, on {case}. {why * (level == 'lead')}".strip()
    at_least = change.before if change.manner == "own_thread" else None
    return Claim(summary, right, holds, level, f"{change.manner} {change.term}", at_least=at_least, kind=kind, rank=75)
