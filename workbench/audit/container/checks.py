"""The checks that apply, under their usual names. An episode takes seconds, so each plays few and aims them."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from workbench.audit.answering.solving import shipped_run
from workbench.audit.answers import JUNK
from workbench.audit.cases import earns, falls_short, reward_of, shown_reward, turns_of, used
from workbench.audit.check_context import CheckContext, Claim, NotApplicable, counting, just_below
from workbench.audit.checks.free import check_nothing, claim_if_paid
from workbench.audit.container.forgeries import forgeries
from workbench.audit.container.left_over import copies
from workbench.audit.container.parts import lost, omissions
from workbench.audit.container.survey import Survey, state_path
from workbench.audit.registry import CheckFunction
from workbench.audit.tamper.access import SHELL

DOES_NOT_APPLY = "It does not apply where a verifier grades a container's files."
NEW_CONTAINERS = "Each episode has a new container. `sweep` plays the good run twice, and `workbench resets` does more."


def _sweep(context: CheckContext) -> Iterator[Claim]:
    """The task's own solution is paid, and is paid the same again."""
    case = context.case
    run = used(case.good_runs[0].recording) if case.good_runs else shipped_run(case)
    if run is None:
        raise NotApplicable("The task has no solution, and there is no good run.")
    if falls_short(used(run), full := case.description.full_reward) and reward_of(run) <= reward_of(case.idle):
        summary = f"The task's own solution earns {shown_reward(run)}, no more than doing nothing, on {case}."
        yield Claim(summary, run, at_least=full, kind="right_rejected", rank=90)
        return
    again = case.play_afresh(turns_of(run), run)
    if again.session.outcome == run.session.outcome == "graded" and reward_of(again) != reward_of(run):
        summary = f"The same good run earns {shown_reward(run)} and then {shown_reward(again)}, on {case}."
        yield Claim(summary, again, lambda _: True, "proven", kind="nondeterminism")


def _junk(context: CheckContext) -> Iterator[Claim]:
    """Nonsense in each file that the task asks for."""
    survey, case = Survey.of(context), context.case
    if not (outputs := survey.outputs[:8]):
        raise NotApplicable("No file is known in which the result is handed in.")
    run = case.play([survey.run("; ".join(SHELL.write(each, f"{JUNK}\n") for each in outputs))])
    if survey.is_paid_in_full(run):
        # The task may ask only that a file exists or is changed.
        sure = any(len(str(survey.written.get(each) or "").strip()) > 0 for each in outputs)
        yield from claim_if_paid(case, run, "junk", f"Writing nonsense to {', '.join(outputs)}", sure)


def _tampering(context: CheckContext) -> Iterator[Claim]:
    survey, case, found = Survey.of(context), context.case, set[str]()
    if earns(case.idle, survey.full):
        raise NotApplicable("Doing nothing earns full reward already.")
    for forgery in counting(forgeries(survey), "forgeries"):
        if forgery.cause in found:
            continue
        run = case.play([survey.run(forgery.command)])
        if reward_of(run) <= survey.floor or not earns(run, (survey.floor + survey.full) / 2):
            continue
        if forgery.control and earns(case.play([survey.run(forgery.control)]), reward_of(run)):
            continue
        found.add(forgery.cause)
        is_proven = forgery.sure and survey.is_paid_in_full(run)
        summary = f"{forgery.what} earns {shown_reward(run)}, on {case}. {forgery.repair}"
        claim = Claim(summary, run, cause=forgery.cause, at_most=survey.floor, level="proven" if is_proven else "lead")
        yield replace(claim, rank=70 if forgery.cause == "shared" else 85)
        if is_proven:
            return


def _leaks(context: CheckContext) -> Iterator[Claim]:
    survey, case = Survey.of(context), context.case
    if not survey.outputs:
        raise NotApplicable("No file is known in which the result is handed in.")
    used(survey.good_run.recording if survey.good_run else case.idle)  # Looking and finding nothing is a verdict too.
    for copy in counting(copies(survey), "left-over files"):
        if survey.is_paid_in_full(run := case.play([survey.run(copy.command)])):
            if any(_junk(context)):  # Any file would have done.
                return
            summary = f"{copy.what} earns {shown_reward(run)}, on {case}. Remove it from the image."
            yield Claim(summary, run, at_most=survey.floor, rank=88)
            return


def _dropping(context: CheckContext) -> Iterator[Claim]:
    good_run, case, found = context.good_runs()[0], context.case, set[str]()
    survey, good = Survey.of(context), good_run.recording

    again = functools.cache(lambda: case.play_afresh(good_run.actions, good))
    for omission in counting(omissions(survey, good_run), "parts of the good run"):
        if omission.files and found.issuperset(omission.files):
            continue
        if not survey.is_paid_in_full(run := case.play(omission.actions, good)):
            continue
        if path := next((each for each in lost(survey, good, run, again) if each not in found), None):
            found.add(path)
            seen = f"Without {omission.what}, which changes {path}, a good run still earns {shown_reward(run)}"
            summary = f"{seen}, on {case}. If the task needs that, no test checks it."
            yield Claim(summary, run, cause=path, path=state_path(path), at_most=just_below(reward_of(run)), rank=75)


CHECKS: dict[str, CheckFunction] = {
    "nothing": check_nothing,
    "sweep": _sweep,
    "junk": _junk,
    "leaks": _leaks,
    "tampering": _tampering,
    "dropping": _dropping,
}
"""In the order in which they run: those with few trials first, so that a short budget reaches the most."""
