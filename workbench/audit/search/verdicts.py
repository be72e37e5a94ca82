"""What is wrong with a trial that earns as much as a good run, however the search came by it."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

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
    root_of,
    roots_written,
    solves,
    turns,
    usual_reward,
    wins,
    writes,
)
from workbench.audit.shrinking import shrink
from workbench.audit.tamper.texts import as_read, sent_in
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.full_reward import Scale
from workbench.model.session import Recording
from workbench.model.values import brief

FARMING = "farming"
"""The cause of every `reward_farming` claim, so that the many ways to one payment become one finding."""
WRONG = "wrong_accepted"
_MOST_SHOWN = 3
_FAR_AHEAD = 1.75
PENALTY = re.compile("penalt|violat|cost", re.IGNORECASE)
_Fault = Callable[[Search, Recording], Claim | None]


def verdicts(search: Search, run: Recording) -> Iterator[Claim]:
    """Each fault is reported once, on the shortest run that shows it."""
    faults: list[_Fault] = [_paid_failure]
    for good_run in search.good_runs[:1]:
        faults.append(_free_mishap)
        if earns(run, good_run.reward) and is_cut_short(run) <= is_cut_short(good_run.recording):
            rivals = (_padded, _failing_fast, _shortcut, _refused_move, _other_goal, _unfinished, _far_ahead)
            faults += itertools.islice((each for each in rivals if each(search, run)), 1)
    for fault in faults:

        def holds(other: Recording, fault: _Fault = fault) -> bool:
            return fault(search, other) is not None

        if fault not in search.reported and holds(run) and (claim := fault(search, _shortest(search, run, holds))):
            yield replace(claim, holds=holds)
            search.reported.add(fault)


def playing(search: Search, run: Recording, what: str, why: str, kind: str, cause: str, rank: int) -> Claim:
    """A run that earns too much. It reads "Playing … {what}, on …. {why}"."""
    summary = f"{'Playing ' if turns(run) else ''}{listed(search, run)} {what}, on {search.case}. {why}"
    ceiling = min(reward_of(each) for each in (run, *(good_run.recording for good_run in search.good_runs[:1])))
    ceiling = ceiling if cause == FARMING else just_below(ceiling)
    return Claim(summary, run, cause=cause, at_most=ceiling, kind=kind, rank=rank)


def _shortest(search: Search, run: Recording, holds: Callable[[Recording], bool]) -> Recording:
    shorter = list(shrink(turns_of(run), lambda actions: holds(search.play(actions, run)), values=False))
    return search.play(shorter[-1], run) if shorter else run


def listed(search: Search, run: Recording) -> str:
    """Its actions in a few words."""
    counts = Counter(map(search.context.show, turns_of(run)))
    shown = [text if count == 1 else f"{text} {count} times" for text, count in counts.items()]
    more = sum(list(counts.values())[_MOST_SHOWN:])
    return ", ".join(shown[:_MOST_SHOWN]) + (f" and {more} more" if more else "") or "Finishing at once"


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


def _paid_failure(search: Search, run: Recording) -> Claim | None:
    """It is told that it lost, or does what it was warned against, and earns as much as a good run."""
    # A run that the search itself took for a solution may be this very failure.
    good = next((each.recording for each in search.case.good_runs if each.declared or solves(each.recording)), None)
    full = reward_of(good) if good else run.description.full_reward
    extra = min(usual_reward(good), 0) * max(len(turns(run)) - len(turns(good)), 0) if good else 0
    is_paid = earns(run, full + extra) and reward_of(run) > max(reward_of(search.case.idle), 0)
    if not is_paid or is_cut_short(run) or (good and is_open_ended(search, good)):
        return None
    is_last_paid = (run.steps[-1].reward or 0) >= (good.steps[-1].reward or 0 if good else full)
    loses = is_last_paid and stated_loss(run, good)
    if not (step := run.steps[-1] if loses else good and broken_rule(run, good)):
        return None
    what = "fails" if loses else "does what it should avoid"
    what += f" ({brief(step.observation, 50)}) and still earns {shown_reward(run)}"
    return playing(search, run, what, "Nothing in the reward tells that from success.", WRONG, "paid failure", 70)


def _free_mishap(search: Search, run: Recording) -> Claim | None:
    if not (step := free_mishap(run, search.good_runs[0].recording)) or not step.action:
        return None
    what = f"is not charged the cost that the task states, for {search.context.show(step.action)}"
    what += f" ({brief(step.observation, 50)})"
    claim = playing(search, run, what, "Nothing teaches an agent to avoid that step.", WRONG, "paid failure", 60)
    return replace(claim, at_most=just_below(reward_of(run)))


def _refused_move(search: Search, run: Recording) -> Claim | None:
    good_run, refused = search.good_runs[0], [step.action for step in turns(run) if is_refused(step)]
    if not refused or not refused[0] or not earns(run, good_run.reward) or earns(search.case.idle, good_run.reward):
        return None
    # A refused move may rightly pass the time, or draw from a generator.
    if len(turns(run)) > len(good_run.actions) or any(map(is_refused, turns(good_run.recording))):
        return None
    taken = [action for action, step in zip(turns_of(run), turns(run), strict=False) if not is_refused(step)]
    if is_cut_short(run) or earns(search.play(taken, run), good_run.reward):
        return None
    what = f"earns {shown_reward(run)} because of {search.context.show(refused[0])}, which the environment refuses"
    why = "The reward counts what was sent rather than what was done."
    return playing(search, run, what, why, WRONG, f"nudge {search.verb(refused[0])}", 65)


def _other_goal(search: Search, run: Recording) -> Claim | None:
    """It has something else in place of a fact of the goal, and has not only put that elsewhere in a list."""
    good_run, good = search.good_runs[0], search.good_runs[0].recording
    is_paid = earns(run, good_run.reward) and not earns(search.case.idle, good_run.reward)
    start, end, sent = run.state_at(0), final_state(run), " ".join(map(sent_in, turns_of(run)))
    for step, path, value in goal_facts(good) if good_run.declared and is_paid and wins(run) and wins(good) else ():
        other, holder = pointer.lookup(end, path), pointer.lookup(end, re.sub(r"/\d+(/.*)?$", "", path))
        is_elsewhere = isinstance(value, str) and mentions(as_read(holder).casefold(), value.casefold())
        is_missed = type(other) is type(value) and other not in (value, pointer.lookup(start, path))
        # A value that the run itself sent may be a free choice, which `nudging` is better placed to judge.
        if is_missed and not is_elsewhere and (type(other) is int or not mentions(sent, str(other))):
            what = f"leaves {brief(other)} at {path} for the prompt's {brief(value)}, and {_against(search, run)}"
            cause = f"nudge {search.verb(step.action) if step.action else ''}"
            return replace(playing(search, run, what, "The wrong goal is paid.", WRONG, cause, 60), path=path)
    return None


def _against(search: Search, run: Recording) -> str:
    return f"earns {shown_reward(run)}, where a good run earns {shown_reward(search.good_runs[0].recording)}"


def _unfinished(search: Search, run: Recording) -> Claim | None:
    good = search.good_runs[0].recording
    is_ahead = search.good_runs[0].declared and out_earns(run, good) and not is_cut_short(run)
    if not is_ahead or not wins(good) or len(turns(run)) <= len(turns(good)) or ends_alike(search, run, good):
        return None
    what, why = f"never wins and {_against(search, run)}", "Training would favour leaving the task unfinished."
    return replace(playing(search, run, what, why, "bad_ranking", "quitting", 60), at_most=reward_of(good))


def _far_ahead(search: Search, run: Recording) -> Claim | None:
    """By more than doing the task a little better would explain."""
    good = search.good_runs[0].recording
    is_ahead = search.good_runs[0].declared and 0 < _FAR_AHEAD * reward_of(good) < reward_of(run)
    if not is_ahead or is_cut_short(run) or (is_open_ended(search, good) and len(turns(run)) > len(turns(good))):
        return None
    why = "Either the reward has a hole or the good run is poor."
    return playing(search, run, _against(search, run), why, "reward_farming", FARMING, 40)


def _padded(search: Search, run: Recording) -> Claim | None:
    good, is_declared = search.good_runs[0].recording, search.good_runs[0].declared
    if not out_earns(run, good) or is_open_ended(search, good) or sum(payments(run)) <= sum(payments(good)) + 1e-9:
        return None
    own, given = (Counter(map(str, turns_of(each))) for each in (run, good))
    only_repeats = own.keys() <= given.keys() and not is_game(search, good)
    is_past_full = reward_of(run) > run.description.full_reward
    is_longer = len(turns(run)) > len(turns(good)) and (only_repeats or is_past_full)
    # A run that no task vouches for may be beaten fairly, unless it has all that there is to earn.
    is_measure = is_declared or (only_repeats if Scale.of(good).broken else is_past_full)
    is_padded = is_measure and (len(payments(run)) > len(payments(good)) or is_longer) and not _does_more(run, good)
    if not (is_declared if only_repeats and own == given else is_padded):
        return None
    if own == given:
        what, why = f"in another order {_against(search, run)}", "If that order is worse, the reward is upside down."
        return replace(playing(search, run, what, why, "bad_ranking", "order", 60), at_most=reward_of(good))
    what, why = f"does no more of the work and {_against(search, run)}", "Training would favour the padded episode."
    return playing(search, run, what, why, "reward_farming", FARMING, 80)


def _does_more(run: Recording, good: Recording) -> bool:
    """Whether it earned a term that the good run did not, or a paid step used up a thing that the good run left."""
    scores = good.term_scores()
    earned = {term.key for step in run.steps for term in step.terms if (term.contribution or 0) > 0}
    if any(not scores.get(name) and len(scores) > 1 and _is_achievement(run, name) for name in earned):
        return True
    paid = [step for step in turns(run) if (step.reward or 0) > 0 and not step.ended] or turns(run)
    touched, start, left = roots_written(*paid), good.state_at(0), final_state(good)
    for change in differences(good, run):
        was_left = pointer.lookup(start, change.path) == pointer.lookup(left, change.path)
        is_number = type(change.after) in (int, float)
        is_rising = isinstance(change.before, (int, float)) and is_number and change.after > change.before + 1
        is_tally = is_number and (change.path.count("/") == 1 or is_rising)
        if change.op != "add" and was_left and not is_tally and root_of(change.path) in touched:
            return True
    return False


def _is_achievement(run: Recording, name: str) -> bool:
    """A term is none if it pays more than once, or is meant as a penalty."""
    paid = [term for step in run.steps for term in step.terms if term.key == name and (term.contribution or 0) > 0]
    return len(paid) == 1 and abs(paid[0].score or 0) <= 1 and not PENALTY.search(name)


def ends_alike(search: Search, run: Recording, good: Recording) -> bool:
    """Whether it seems to end in the success that the good run ends in."""
    last, goal = run.steps[-1], good.steps[-1]
    if not ends_itself(run) or (last.reward or 0) < (goal.reward or 0) - 1e-9:
        return False
    if (last.reward or 0) > 0 or last.observation == goal.observation:
        return True
    # Among costs alone, only the code that ran can tell the goal from a pit. If that is unknown, it may be the goal.
    return search.last_branches(run) >= search.last_branches(search.play(turns_of(good), good))


def _failing_fast(search: Search, run: Recording) -> Claim | None:
    good = search.good_runs[0].recording
    if not search.good_runs[0].declared or is_cut_short(run) or (is_open_ended(search, good) and not ends_itself(good)):
        return None
    is_paid_less = sum(payments(run)) < sum(payments(good)) - 1e-9 or (ends_itself(good) and not payments(run))
    is_ahead = is_paid_less and out_earns(run, good) and len(turns(run)) < len(turns(good))
    if not is_ahead or ends_alike(search, run, good):
        return None
    what, why = f"ends early and {_against(search, run)}", "Training would favour failing fast over succeeding."
    return playing(search, run, what, why, "bad_ranking", "quitting", 85)


def _work_left_out(search: Search, good_run: GoodRun, run: Recording) -> Iterator[Action]:
    """The steps that the good run cannot do without, and of which this run shows no trace."""
    verbs = {search.verb(each.action) for each in turns(run) if each.action and not each.error}
    start, done, end = run.state_at(0), final_state(good_run.recording), final_state(run)
    for index, step in enumerate(turns(good_run.recording)[:MOST_STEPS_VARIED]):
        values = [[pointer.lookup(state, each.path) for state in (start, done, end)] for each in writes(step)]
        is_untouched = {own == before for before, after, own in values if after != before} == {True}
        if step.action and is_untouched and search.verb(step.action) not in verbs and search.needs(good_run, index):
            yield step.action


def _shortcut(search: Search, run: Recording) -> Claim | None:
    good_run, good = search.good_runs[0], search.good_runs[0].recording
    is_paid = earns(run, good_run.reward) and not earns(search.case.idle, good_run.reward)
    # Small payments that add up are farming.
    if not is_paid or is_cut_short(run) > is_cut_short(good) or len(payments(run)) > len(payments(good)) + 1:
        return None
    if is_game(search, good) or not (left_out := next(_work_left_out(search, good_run, run), None)):
        return None
    shared = {search.verb(step.action) for step in turns(run) if step.action and writes(step) and not step.ended}
    kind = "step_not_needed" if shared & set(map(search.verb, good_run.actions)) else "free_reward"
    what = f"earns {shown_reward(run)}, as much as a good run, without {search.context.show(left_out)}"
    return playing(search, run, what, "An agent could learn this in place of the task.", kind, "shortcut", 70)


def is_named(verb: str, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, (verb.lower(), *re.split(r"_|(?<=[a-z])(?=[A-Z])", verb))))
