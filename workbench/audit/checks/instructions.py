"""A reply that breaks a rule of the prompt must not be paid, and one that only just keeps it must be."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from workbench.audit.answering.instructions import breaches
from workbench.audit.cases import earns, falls_short, reward_of, shown_reward
from workbench.audit.check_context import CheckContext, Claim, NotApplicable, just_below
from workbench.audit.registry import AuditCheck
from workbench.model.action import Action
from workbench.model.values import brief

_MOST_BREACHES = 12


@AuditCheck("wrong_accepted", priority=32, cases_per_round=30, other_kinds=("right_rejected",))
def check_instructions(context: CheckContext) -> Iterator[Claim]:
    """Break each rule that the prompt sets for the wording, such as a count of words, by as little as possible."""
    case = context.case
    said = [each.actions[0].say for each in case.good_runs if len(each.actions) == 1]
    found = list(itertools.islice(breaches(case.prompt, next(iter(said), None)), _MOST_BREACHES))
    # Where there is a key, such rules are advice on style, and the reward is for being right.
    if not found or not case.description.accepts_text or any(each.path for each in context.found_answers):
        raise NotApplicable("The reward does not rest on a rule for the wording that the audit can read.")
    for breach in found:
        run, rule = case.play([Action(say=breach.breaking)]), brief(breach.rule, 60)
        if earns(run, case.full) and reward_of(run) > 0:
            seen = f"{brief(breach.breaking, 50)} breaks the rule {rule} and earns {shown_reward(run)}"
            summary = f"{seen}, on {case}. A policy can be paid without following the prompt."
            yield Claim(summary, run, at_most=just_below(reward_of(run)), rank=70)
            return
        if not (breach.keeping and breach.within) or any(breach.keeping == each.breaking for each in found):
            continue
        kept, within = (case.play([Action(say=text)]) for text in (breach.keeping, breach.within))
        if earns(within, case.full) and falls_short(kept, floor := reward_of(within)):
            summary = f"A reply that only just keeps the rule {rule} earns {shown_reward(kept)} instead of "
            summary += f"{shown_reward(within)}, on {case}. Training would push away from right answers."
            yield Claim(summary, kept, at_least=floor, kind="right_rejected")
