"""Environments and graders that crash, and graders that score differently the second time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.audit.answering.trying import FORMAT
from workbench.audit.cases import Case, used
from workbench.audit.check_context import CheckContext, Claim, NotApplicable, Shrinking
from workbench.audit.registry import AuditCheck
from workbench.audit.search.verdicts import PENALTY
from workbench.model.description import Source
from workbench.model.session import Recording
from workbench.model.step import StepError
from workbench.model.values import show_number
from workbench.play.crashes import breaks_reply_schema, crash_in, short_source


def _failures(run: Recording) -> dict[str, tuple[str, StepError | None]]:
    """The terms that failed, keyed by place and type of error."""
    found = {}
    failed = (step for step in run.steps if step.grader_failed)
    possible = (step for step in failed if not breaks_reply_schema(run.description, step.action))
    for step in possible:
        crashed = [(term.name, term.error) for term in step.terms if term.crashed] or [("The grader", step.error)]
        for name, error in crashed:
            found[f"{error.source} {error.message.partition(':')[0][:30]}" if error else name] = (name, error)
    return found


def grader_failures(case: Case, run: Recording) -> Iterator[Claim]:
    """The runner calls this and `crashes` on every episode of every check."""
    for cause, (name, error) in _failures(run).items():
        # A step that we gave up on early only suggests a hang.
        gave_up = error is not None and error.kind == "cancelled"
        place = f" at {short_source(error.source)}" if error and error.source else ""
        trainer = "" if run.session.reward is None else f" The trainer gets {show_number(run.session.reward)}."
        what = "did not answer for many seconds" if gave_up else "fails"
        summary = f"{name} {what}{place}, on {case}: {error.message.rstrip('.') if error else 'no score'}.{trainer}"

        def fails_alike(other: Recording, cause: str = cause) -> bool:
            return cause in _failures(other)

        shrinks: Shrinking = "" if error and error.fatal else "values"
        claim = Claim(summary, run, fails_alike, "lead" if gave_up else "proven", cause, shrinks=shrinks)
        yield replace(claim, kind="grader_error", traceback=error.traceback if error else "")


def crashes(run: Recording, vouched: bool = False) -> Iterator[Claim]:
    if crash := crash_in(run, vouched):

        def crashes_alike(other: Recording) -> bool:
            return (again := crash_in(other)) is not None and (again.cause, again.level) == (crash.cause, crash.level)

        shrinks: Shrinking = "" if vouched or run.session.outcome == "timeout" else "steps"
        claim = Claim(crash.summary, run, crashes_alike, crash.level, crash.cause, shrinks=shrinks)
        yield replace(claim, kind="env_error", traceback=crash.traceback)


def unearned_terms(case: Case) -> Iterator[Claim]:
    """The terms that a good run does not earn. The audit reports those that no other trial earns either."""
    for good_run in case.good_runs[:1]:
        scores = good_run.recording.term_scores()
        for term in (each for each in case.description.terms if each.kind == "reward" and each.weight > 0):
            # A run that the audit made from the key follows the prompt's format, but may leave other things undone.
            is_due = good_run.declared or FORMAT.search(term.name)
            if is_due and scores.get(term.name) == 0 and not PENALTY.search(term.name):
                summary = f"No trial earned anything from {term.name}, not even a good run, on {case}."
                summary += " If nothing can, training ignores what it is for."
                yield Claim(summary, good_run.recording, cause=term.name, kind="right_rejected", rank=45)


@AuditCheck("impure_grader", priority=40, invents_actions=False, several_seats=True, needs_step=False)
def check_purity(context: CheckContext) -> Iterator[Claim]:
    """Call each final term's function a second time, with the same arguments, straight after the episode."""
    case = context.case
    recurring = {term.name for term in case.description.terms if term.every_step}
    tried = False
    for run in (*(used(good_run.recording) for good_run in case.good_runs), case.idle):
        terms = {term.name: term.source for term in run.steps[-1].terms if term.status == "ok" and term.source}
        sources = {name: source for name, source in terms.items() if name not in recurring}
        if not sources or "trace" not in case.description.abilities:
            continue

        def scores_twice(played: Recording, sources: dict[str, Source] = sources) -> dict[str, tuple[float, float]]:
            *before, last = played.actions
            with case.runner.episodes(case.scenario, case.seed) as (episode,):
                episode.play(before)
                return {} if episode.ended else episode.driver.score_twice(last, sources)

        for name, (first, second) in (pairs := scores_twice(run)).items():
            if first != second:

                def differs(other: Recording, name: str = name) -> bool:
                    return len(set(scores_twice(other).get(name, ()))) > 1

                seen = f"{name} at {short_source(sources[name])} scores {show_number(first)}"
                summary = f"{seen}, and then {show_number(second)} when it is called again, on {case}."
                yield Claim(summary, run, differs, "proven", name)
        tried = tried or bool(pairs)
    if not tried:
        raise NotApplicable("No final term is a function that can be called again on its own.")
