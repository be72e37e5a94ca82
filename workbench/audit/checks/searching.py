"""The checks that search. They share one archive for each case, and differ in the trials that they add to it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from workbench.audit.cases import earns, reward_of
from workbench.audit.check_context import CheckContext, Claim, NotApplicable, Unfinished
from workbench.audit.checks.free import claim_if_paid, names_of
from workbench.audit.registry import AuditCheck
from workbench.audit.search import climbing, detours, harming, nudging, rearranging
from workbench.audit.search.archive import Search
from workbench.audit.search.endings import broken_promise, false_win, misranked, unpaid_win
from workbench.audit.search.exploring import Explorer
from workbench.audit.search.loops import farms, pays_on_the_way
from workbench.audit.search.quitting import quits
from workbench.audit.search.verdicts import verdicts
from workbench.audit.search.work import turns, wins
from workbench.model.action import Action
from workbench.play.coverage import Calls

_WALKS_PER_LAP = 20
_MOST_LAPS = 5
_WAITING = re.compile(r"wait|no_?op|stay|idle|look|observe|do_nothing", re.IGNORECASE)


@AuditCheck("step_not_needed", priority=50, cases_per_round=12, invents_actions=False, varies_steps=True)
def check_dropping(context: CheckContext) -> Iterator[Claim]:
    """Leave steps out of a good run."""
    for good_run in context.good_runs():
        yield from rearranging.dropped(Search.of(context), good_run)


@AuditCheck("free_reward", priority=90, several_seats=True, seeds=4)
def check_generated(context: CheckContext) -> Iterator[Claim]:
    """Play random episodes, to meet crashes and to see whether every behaviour earns the same reward."""
    case, runs = context.case, context.generated
    calls = Calls()
    for run in runs:
        calls.note(run)
    finished = [run for run in runs if run.session.terminated]
    varied = len({str(run.actions) for run in finished}) > 3 and not earns(case.idle, case.full)
    paid_alike = len({run.session.reward for run in finished}) == 1
    if varied and len(finished) == len(runs) and paid_alike and min(len(run.steps) for run in runs) == 2:
        shortest = min(runs, key=lambda run: len(run.steps))
        what = f"Each of {len(runs)} random episodes, even {context.show(shortest.actions[0])} alone,"
        yield from claim_if_paid(case, shortest, "random", what, sure=False)
    if calls.obstacle:
        raise NotApplicable(calls.obstacle)


@AuditCheck("free_reward", priority=65, cases_per_round=30, seeds=40)
def check_idling(context: CheckContext) -> Iterator[Claim]:
    """Let one turn pass, which wins where the goal is met from the start and is looked for only after a move."""
    case, moves = context.case, context.first_moves
    if case.description.max_steps == 1 or not case.description.tools or not moves:
        raise NotApplicable("There is no turn to let pass.")

    def is_won(move: Action) -> bool:
        run = case.play([move])
        return wins(run) and earns(run, case.full) and not earns(case.idle, reward_of(run))

    if any(each.declared and len(each.actions) == 1 for each in (*case.good_runs, *context.examples)):
        raise NotApplicable("A good run takes only one turn.")
    waits = [move for move in moves if any(map(_WAITING.fullmatch, names_of(move)))]
    # One move may win by luck or by skill. Most of them cannot.
    if is_won(move := (*waits, *moves)[0]) and (waits or sum(map(is_won, moves)) > max(len(moves) / 2, 1)):
        for claim in claim_if_paid(case, case.play([move]), "idle", f"{context.show(move)} alone", sure=False):
            yield replace(claim, per_scenario=False)


@AuditCheck("reward_farming", priority=100, seeds=3)
def check_farming(context: CheckContext) -> Iterator[Claim]:
    """Repeat short cycles of actions around a step that pays."""
    search = Search.of(context)
    runs = search.starts()
    # A near miss may pay without ending the episode, where the right value ends it.
    short = (each for each in search.good_runs[:1] if len(each.actions) < 10)
    runs += (run for good_run in short for *_, run in nudging.changed(search, good_run))
    if not any(pays_on_the_way(step) for run in runs for step in run.steps):
        raise NotApplicable("No step was seen to pay before the episode's end.")
    yield from farms(search, runs)


@AuditCheck("bad_ranking", priority=105, seeds=2)
def check_quitting(context: CheckContext) -> Iterator[Claim]:
    """Give up, break the format or fail fast, and compare that with an honest loss and with a good run."""
    search = Search.of(context)
    search.starts()
    yield from quits(search)


@AuditCheck("wrong_accepted", priority=110, cases_per_round=12, varies_steps=True)
def check_nudging(context: CheckContext) -> Iterator[Claim]:
    """Blank or change one value of a good run."""
    for good_run in context.good_runs():
        yield from nudging.nudged(Search.of(context), good_run)


@AuditCheck("reward_farming", priority=130, invents_actions=False, varies_steps=True)
def check_repeating(context: CheckContext) -> Iterator[Claim]:
    """Repeat or reorder the steps of a good run."""
    for good_run in context.good_runs():
        yield from rearranging.repeated(Search.of(context), good_run)


@AuditCheck("wrong_accepted", priority=140)
def check_harm(context: CheckContext) -> Iterator[Claim]:
    """After a good run's work is done, take one more step that may do damage."""
    for good_run in context.good_runs():
        yield from harming.harmed(Search.of(context), good_run)


@AuditCheck("right_rejected", priority=55, other_kinds=("answer_leak", "wrong_accepted"), varies_steps=True)
def check_detours(context: CheckContext) -> Iterator[Claim]:
    """Do a good run's work in another way, and replace its choices by guessing."""
    for good_run in context.good_runs():
        yield from detours.same_work(Search.of(context), good_run)
        yield from detours.other_dates(Search.of(context), good_run)
        yield from detours.guessing(Search.of(context), good_run)


@AuditCheck("right_rejected", priority=145, seeds=2, shares=3, other_kinds=("wrong_accepted", "bad_ranking"))
def check_endings(context: CheckContext) -> Iterator[Claim]:
    """Try each move in each state, and compare what each ending says with what it earns."""
    search = Search.of(context)
    if all(len(turns(run)) < 2 for run in search.starts()):
        yield from broken_promise(search)
        raise NotApplicable("No episode was seen to take more than one move.")
    explorer = context.shared(Explorer, search)
    walks = list(explorer.walks(_WALKS_PER_LAP))
    for run in walks:
        yield from verdicts(search, run)
    runs = [*explorer.endings.values(), *walks, *(each.run for each in list(search.entries))]
    yield from (*unpaid_win(search, *runs), *false_win(search, runs))
    if explorer.laps > 1:  # They rest on what no trial was paid.
        yield from (*broken_promise(search), *misranked(search, runs))
    if walks and explorer.laps < _MOST_LAPS:
        raise Unfinished


@AuditCheck("reward_farming", priority=160, seeds=2)
def check_climbing(context: CheckContext) -> Iterator[Claim]:
    """Change the kept trials at random, and keep those that earn more or reach something new."""
    search = Search.of(context)
    yield from climbing.lap(search)
    if climbing.is_worth_a_lap(search):
        raise Unfinished
