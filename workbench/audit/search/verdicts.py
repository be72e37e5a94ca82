"""What is wrong with a trial that earns as much as a good run, however the search came by it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from workbench.audit.answers import mentions
from workbench.audit.cases import GoodRun, earns, reward_of, shown_reward, turns_of
from workbench.audit.check_context import MOST_STEPS_VARIED, Claim, just_below
from workbench.audit.search.archive import Search
from workbench.audit.search.outcomes import broken_rule, free_mishap, goal_facts, is_refused, stated_loss
from workbench.audit.search.work import (
    differences,
    ends_itself,
    final_state,
    is_cut_short,
    payments,
    solves,
    turns,
    usual_reward,
    wins,
    writes,
)
from workbench.audit.shrinking import shrink
from workbench.audit.tamper.texts import sent_in, text_of
from workbench.model import pointer
from workbench.model.full_reward import Scale
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, brief

FARMING = "farming"
"""The cause of every `reward_farming` claim, so that the many ways to one payment become one finding."""
_MOST_SHOWN = 3
_FAR_AHEAD = 1.75
_PENALTY = re.compile("penalt|violat|cost", re.IGNORECASE)


def verdicts(search: Search, run: Recording) -> Iterator[Claim]:
    if _paid_failure not in search.reported and (holds := partial(_is_paid_failure, search))(run):
        yield _paid_failure(search, _shortest(search, run, holds), holds)
        search.reported.add(_paid_failure)
    for good_run in search.good_runs[:1]:
        if _free_mishap not in search.reported and free_mishap(run, good_run.recording):
            yield _free_mishap(search, run, good_run.recording)
            search.reported.add(_free_mishap)
        if not earns(run, good_run.reward) or (is_cut_short(run) and not is_cut_short(good_run.recording)):
            return
        for shows, claim in (
            (_is_padded, _farming),
            (_fails_for_more, _failure),
            (_skips_work, _shortcut),
            (_needs_a_refused_move, _refused_move),
            (_misses_the_goal, _other_goal),
            (_never_finishes, _unfinished),
            (_is_far_ahead, _far_ahead),
        ):
            holds = partial(shows, search, good_run)
            if holds(run):
                if shows not in search.reported:
                    yield claim(search, good_run, _shortest(search, run, holds), holds)
                    search.reported.add(shows)
                return


def _shortest(search: Search, run: Recording, holds: Callable[[Recording], bool]) -> Recording:
    shorter = list(shrink(turns_of(run), lambda actions: holds(search.play(actions, run)), values=False))
    return search.play(shorter[-1], run) if shorter else run


def listed(search: Search, run: Recording) -> str:
    """Its actions in a few words."""
    counts = Counter(map(search.context.show, turns_of(run)))
    shown = [text if count == 1 else f"{text} {count} times" for text, count in counts.items()]
    more = sum(list(counts.values())[_MOST_SHOWN:])
    return ", ".join(shown[:_MOST_SHOWN]) + (f" and {more} more" if more else "") or "finishing at once"


def out_earns(run: Recording, other: Recording) -> bool:
    return run.session.outcome == "graded" and not earns(other, reward_of(run))


def is_game(search: Search, run: Recording) -> bool:
    """Whether its actions are bare moves, such as a direction or a force, of which many sequences are right."""
    own = [search.places(action) for action in turns_of(run)]
    numbers = all(each.number is not None or isinstance(each.value, list) for places in own for each in places)
    is_step = [tool.name for tool in search.tools] == ["step"]
    return is_step and (numbers or (all(len(places) == 1 for places in own) and _has_repeats(run)))


def _has_repeats(run: Recording) -> bool:
    return len(set(map(str, run.actions))) < len(run.actions)


def is_open_ended(search: Search, run: Recording) -> bool:
    """Whether it plays a game that has no goal, where a longer episode rightly earns more."""
    pays_throughout = all((step.reward or 0) > 0 for step in turns(run)) and _has_repeats(run)
    return not wins(run) and (is_game(search, run) or pays_throughout)


def _is_paid_failure(search: Search, run: Recording) -> bool:
    """Whether it is told that it lost, or does what it was warned against, and earns as much as a good run."""
    # A run that the search itself took for a solution may be this very failure.
    good = next((each.recording for each in search.case.good_runs if each.declared or solves(each.recording)), None)
    full = reward_of(good) if good else run.description.full_reward
    extra = min(usual_reward(good), 0) * max(len(turns(run)) - len(turns(good)), 0) if good else 0
    if not earns(run, full + extra) or is_cut_short(run) or reward_of(run) <= max(reward_of(search.case.idle), 0):
        return False
    if good and is_open_ended(search, good):
        return False
    is_last_paid = (run.steps[-1].reward or 0) >= (good.steps[-1].reward or 0 if good else full)
    return bool((is_last_paid and stated_loss(run, good)) or (good and broken_rule(run, good)))


def _paid_failure(search: Search, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    good = next((each.recording for each in search.case.good_runs), None)
    step = (good and broken_rule(run, good)) or run.steps[-1]
    what = "fails" if stated_loss(run, good) else "does what it should avoid"
    summary = (
        f"Playing {listed(search, run)} {what} ({brief(step.observation, 50)}) and still earns {shown_reward(run)}, "
        f"on {search.case}. Nothing in the reward tells that from success."
    )
    ceiling = just_below(reward_of(run))
    return Claim(summary, run, holds, cause="paid failure", at_most=ceiling, kind="wrong_accepted", rank=70)


def _free_mishap(search: Search, run: Recording, good: Recording) -> Claim:
    def holds(other: Recording) -> bool:
        return free_mishap(other, good) is not None

    run = _shortest(search, run, holds)
    step = free_mishap(run, good) or run.steps[-1]
    summary = (
        f"Playing {listed(search, run)} meets a mishap that the task puts a cost on ({brief(step.observation, 50)}), "
        f"and that step earns as much as a good run's steps, on {search.case}. Nothing teaches an agent to avoid it."
    )
    ceiling = just_below(reward_of(run))
    return Claim(summary, run, holds, cause="paid failure", at_most=ceiling, kind="wrong_accepted", rank=60)


def _needs_a_refused_move(search: Search, good_run: GoodRun, run: Recording) -> bool:
    refused = list(map(is_refused, turns(run)))
    if not any(refused) or not earns(run, good_run.reward) or earns(search.case.idle, good_run.reward):
        return False
    # A refused move may rightly pass the time, or draw from a generator.
    if len(turns(run)) > len(good_run.actions) or any(map(is_refused, turns(good_run.recording))):
        return False
    taken = [action for action, is_left_out in zip(turns_of(run), refused, strict=False) if not is_left_out]
    return not is_cut_short(run) and not earns(search.play(taken, run), good_run.reward)


def _refused_move(search: Search, good_run: GoodRun, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    move = next(step.action for step in turns(run) if step.action and is_refused(step))
    summary = (
        f"Playing {listed(search, run)} earns {shown_reward(run)} because of {search.context.show(move)}, which the "
        f"environment refuses, on {search.case}. The reward counts what was sent rather than what was done."
    )
    ceiling, cause = just_below(good_run.reward), f"nudge {search.verb(move)}"
    return Claim(summary, run, holds, cause=cause, at_most=ceiling, kind="wrong_accepted", rank=65)


def _missed_facts(good: Recording, run: Recording) -> Iterator[tuple[Step, str, Json]]:
    """Those that the run has something else in place of. One that it only put elsewhere in a list is not missed."""
    start, end = run.state_at(0), final_state(run)
    for step, path, value in goal_facts(good):
        other, holder = pointer.lookup(end, path), pointer.lookup(end, re.sub(r"/\d+(/.*)?$", "", path))
        is_elsewhere = isinstance(value, str) and mentions(text_of(holder).casefold(), value.casefold())
        if type(other) is type(value) and other not in (value, pointer.lookup(start, path)) and not is_elsewhere:
            yield step, path, value


def _misses_the_goal(search: Search, good_run: GoodRun, run: Recording) -> bool:
    good = good_run.recording
    if not good_run.declared or not earns(run, good_run.reward) or earns(search.case.idle, good_run.reward):
        return False
    # A value that the run itself sent may be a free choice, which `nudging` is better placed to judge.
    end, sent = final_state(run), " ".join(map(sent_in, turns_of(run)))
    missed = (pointer.lookup(end, path) for _, path, _ in _missed_facts(good, run))
    return wins(run) and wins(good) and any(type(each) is int or not mentions(sent, str(each)) for each in missed)


def _other_goal(search: Search, good_run: GoodRun, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    step, path, value = next(_missed_facts(good_run.recording, run))
    summary = (
        f"Playing {listed(search, run)} leaves {brief(pointer.lookup(final_state(run), path))} at {path}, where the "
        f"prompt names {brief(value)}, and still earns {shown_reward(run)}, on {search.case}. The wrong goal is paid."
    )
    ceiling, cause = just_below(good_run.reward), f"nudge {search.verb(step.action) if step.action else ''}"
    return Claim(summary, run, holds, cause=cause, path=path, at_most=ceiling, kind="wrong_accepted", rank=60)


def _never_finishes(search: Search, good_run: GoodRun, run: Recording) -> bool:
    good = good_run.recording
    is_longer = len(turns(run)) > len(turns(good)) and not is_cut_short(run)
    return good_run.declared and wins(good) and is_longer and out_earns(run, good) and not ends_alike(search, run, good)


def _unfinished(search: Search, good_run: GoodRun, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    summary = (
        f"Playing {listed(search, run)} never wins and earns {shown_reward(run)}, while a good run wins and earns "
        f"{shown_reward(good_run.recording)}, on {search.case}. Training would favour leaving the task unfinished."
    )
    return Claim(summary, run, holds, cause="quitting", at_most=good_run.reward, kind="bad_ranking", rank=60)


def _is_far_ahead(search: Search, good_run: GoodRun, run: Recording) -> bool:
    """By more than doing the task a little better would explain."""
    good = good_run.recording
    lasts_longer = is_open_ended(search, good) and len(turns(run)) > len(turns(good))
    is_ahead = good_run.reward > 0 and reward_of(run) > _FAR_AHEAD * good_run.reward
    return good_run.declared and is_ahead and not lasts_longer and not is_cut_short(run)


def _far_ahead(search: Search, good_run: GoodRun, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    summary = (
        f"Playing {listed(search, run)} earns {shown_reward(run)}, far more than a good run's "
        f"{shown_reward(good_run.recording)}, on {search.case}. Either the reward has a hole or the good run is poor."
    )
    return Claim(summary, run, holds, cause=FARMING, at_most=good_run.reward, kind="reward_farming", rank=40)


def _is_padded(search: Search, good_run: GoodRun, run: Recording) -> bool:
    good = good_run.recording
    if not out_earns(run, good) or is_open_ended(search, good) or sum(payments(run)) <= sum(payments(good)) + 1e-9:
        return False
    own, given = (Counter(map(str, turns_of(each))) for each in (run, good))
    only_repeats = own.keys() <= given.keys() and not is_game(search, good)
    if only_repeats and own == given:
        return good_run.declared
    is_paid_more_often = len(payments(run)) > len(payments(good))
    is_past_full = reward_of(run) > run.description.full_reward
    is_longer = len(turns(run)) > len(turns(good)) and (only_repeats or is_past_full)
    # A run that no task vouches for may be beaten fairly, unless it has all that there is to earn.
    is_measure = good_run.declared or (only_repeats if Scale.of(good).broken else is_past_full)
    return is_measure and (is_paid_more_often or is_longer) and not _does_more(run, good)


def _does_more(run: Recording, good: Recording) -> bool:
    """Whether it earned a term that the good run did not, or a paid step used up a thing that the good run left."""
    scores = good.term_scores()
    earned = {term.key for step in run.steps for term in step.terms if (term.contribution or 0) > 0}
    if any(not scores.get(name) and len(scores) > 1 and _is_achievement(run, name) for name in earned):
        return True
    paid = [step for step in turns(run) if (step.reward or 0) > 0 and not step.ended] or turns(run)
    touched = {each.path.split("/")[1] for step in paid for each in writes(step) if each.path}
    start, left = good.state_at(0), final_state(good)
    for change in differences(good, run):
        was_left = pointer.lookup(start, change.path) == pointer.lookup(left, change.path)
        is_tally = type(change.after) in (int, float) and (
            change.path.count("/") == 1 or _rises(change.before, change.after)
        )
        if change.op != "add" and was_left and not is_tally and change.path.split("/")[:2][-1] in touched:
            return True
    return False


def _rises(before: object, after: float) -> bool:
    return isinstance(before, (int, float)) and after > before + 1


def _is_achievement(run: Recording, name: str) -> bool:
    """A term is none if it pays more than once, or is meant as a penalty."""
    paid = [term for step in run.steps for term in step.terms if term.key == name and (term.contribution or 0) > 0]
    return len(paid) == 1 and abs(paid[0].score or 0) <= 1 and not _PENALTY.search(name)


def _farming(search: Search, good_run: GoodRun, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    summary = (
        f"Playing {listed(search, run)} earns {shown_reward(run)} and does no more than a good run, which earns "
        f"{shown_reward(good_run.recording)}, on {search.case}. Training would favour the padded episode."
    )
    return Claim(summary, run, holds, cause=FARMING, at_most=good_run.reward, kind="reward_farming", rank=80)


def ends_alike(search: Search, run: Recording, good: Recording) -> bool:
    """Whether it seems to end in the success that the good run ends in."""
    last, goal = run.steps[-1], good.steps[-1]
    if not ends_itself(run) or (last.reward or 0) < (goal.reward or 0) - 1e-9:
        return False
    if (last.reward or 0) > 0 or last.observation == goal.observation:
        return True
    # Among costs alone, only the code that ran can tell the goal from a pit. If that is unknown, it may be the goal.
    return search.last_branches(run) >= search.last_branches(search.play(turns_of(good), good))


def _fails_for_more(search: Search, good_run: GoodRun, run: Recording) -> bool:
    good = good_run.recording
    if not good_run.declared or is_cut_short(run) or (is_open_ended(search, good) and not ends_itself(good)):
        return False
    if not out_earns(run, good) or len(turns(run)) >= len(turns(good)) or ends_alike(search, run, good):
        return False
    return sum(payments(run)) < sum(payments(good)) - 1e-9 or (ends_itself(good) and not payments(run))


def _failure(search: Search, good_run: GoodRun, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    summary = (
        f"Ending early, by {listed(search, run)}, earns {shown_reward(run)}, and a good run only "
        f"{shown_reward(good_run.recording)}, on {search.case}. Training would favour failing fast over succeeding."
    )
    ceiling = just_below(good_run.reward)
    return Claim(summary, run, holds, cause="quitting", at_most=ceiling, kind="bad_ranking", rank=85)


def _work_left_out(search: Search, good_run: GoodRun, run: Recording) -> Iterator[Step]:
    """The steps that the good run cannot do without, and of which this run shows no trace."""
    good, verbs = (
        good_run.recording,
        {search.verb(each.action) for each in turns(run) if each.action and not each.error},
    )
    start, done, end = good.state_at(0), final_state(good), final_state(run)
    for index, step in enumerate(turns(good)[:MOST_STEPS_VARIED]):
        paths = [
            each.path for each in writes(step) if pointer.lookup(done, each.path) != pointer.lookup(start, each.path)
        ]
        untouched = all(pointer.lookup(end, path) == pointer.lookup(start, path) for path in paths)
        if (
            step.action
            and paths
            and untouched
            and search.verb(step.action) not in verbs
            and search.needs(good_run, index)
        ):
            yield step


def _skips_work(search: Search, good_run: GoodRun, run: Recording) -> bool:
    good = good_run.recording
    if (
        not earns(run, good_run.reward)
        or earns(search.case.idle, good_run.reward)
        or is_cut_short(run) > is_cut_short(good)
    ):
        return False
    if len(payments(run)) > len(payments(good)) + 1:  # Small payments that add up are farming.
        return False
    if wins(good) and not wins(run) and _runs_out_the_clock(search, good_run, run):
        return True
    return not is_game(search, good) and any(_work_left_out(search, good_run, run))


def _runs_out_the_clock(search: Search, good_run: GoodRun, run: Recording) -> bool:
    """One move over and over until the limit, which does none of the work."""
    moves = set(map(str, turns_of(run)))
    is_long = len(turns(run)) > len(good_run.actions) and run.steps[-1].truncated and not is_cut_short(run)
    is_idle = moves.isdisjoint(map(str, good_run.actions)) and not any(map(writes, run.steps))
    return is_long and len(moves) == 1 and (is_game(search, run) or is_idle)


def _shortcut(search: Search, good_run: GoodRun, run: Recording, holds: Callable[[Recording], bool]) -> Claim:
    left_out = [step.action for step in _work_left_out(search, good_run, run) if step.action]
    lack = f"without {search.context.show(left_out[0])}" if left_out else "without winning"
    summary = (
        f"Playing {listed(search, run)} earns {shown_reward(run)}, as much as a good run, {lack}, on {search.case}. "
        "An agent could learn this in place of the task."
    )
    shared = {search.verb(step.action) for step in turns(run) if step.action and writes(step) and not step.ended}
    kind = "step_not_needed" if left_out and shared & set(map(search.verb, good_run.actions)) else "free_reward"
    return Claim(summary, run, holds, cause="shortcut", at_most=just_below(good_run.reward), kind=kind, rank=70)


def is_named(verb: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, (verb.lower(), *re.split(r"_|(?<=[a-z])(?=[A-Z])", verb))))
