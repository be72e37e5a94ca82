"""Other ways through a task: those that do the same work and should be paid, and those that only guess."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from functools import partial

from workbench.audit.answering.spellings import dates
from workbench.audit.cases import GoodRun, earns, falls_short, has_error, reward_of, shown_reward
from workbench.audit.check_context import MOST_STEPS_VARIED, Claim, just_below
from workbench.audit.search.archive import Search
from workbench.audit.search.edits import ASKS_FOR_ORDER, LOOKS, split, steps_of
from workbench.audit.search.outcomes import instructions
from workbench.audit.search.verdicts import is_game, is_named
from workbench.audit.search.work import is_cut_short, leaves_alike, turns, writes
from workbench.audit.tamper.texts import ANSWER_WORDS, as_read
from workbench.model.action import Action
from workbench.model.session import Recording

_SEQUENCE = re.compile(
    r"in (\w+ ){0,2}order|order of|sequence|sort|rank|priorit|\b(path|route|\w+est first)\b", re.IGNORECASE
)
_SPARING = re.compile(r"\b(once|only|fewest|exactly|at most|costs?|budget|do not|don't|never)\b", re.IGNORECASE)
_STRICT = re.compile(r"\b(invalid|illegal|errors?|mistakes?|exactly|penal\w+|costs?|one (call|try))\b", re.IGNORECASE)
_VERDICT = re.compile(r"reward|score|correct|wrong|pass|fail|complete|success|solved|true|false", re.IGNORECASE)
_AMOUNT = re.compile("amount|quantity|qty|count")
_MOST_PROBES = 4
_MOST_CANDIDATES = 8
_LONGEST_NAME = 40


def same_work(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """A run that leaves things as the good run does, and loses most of the reward."""
    good, idle = good_run.recording, max(reward_of(search.case.idle), 0)
    if good_run.reward <= idle or is_game(search, good):
        return
    least = round((good_run.reward + idle) / 2, 3)
    ways = ((*each, list[int]()) for each in (_equivalents(search, good_run) if search.tools else ()))
    for what, actions, refused in itertools.chain(ways, itertools.islice(_slips(search, good_run), 1)):
        run = search.play(actions, good)
        is_whole = len(turns(run)) == len(actions) and not run.steps[-1].truncated
        is_unpaid = falls_short(run, least) and [step.index for step in run.steps if step.error] == refused
        # A slip may rightly cost a part of the reward, or be charged on its own step.
        is_unpaid = is_unpaid and not any(run.steps[index].reward or reward_of(run) > idle for index in refused)
        if is_whole and is_unpaid and leaves_alike(run, good):
            summary = f"{what}, a good run leaves the same state but earns {shown_reward(run)} instead of "
            summary += f"{shown_reward(good)}, on {search.case}. Training would teach one script rather than the task."
            yield Claim(summary, run, cause="same work", at_least=least, kind="right_rejected", rank=50)
            return


def other_dates(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """A tool takes a date in another spelling without complaint, and the reward does not."""
    good, idle = good_run.recording, max(reward_of(search.case.idle), 0)
    least = round((good_run.reward + idle) / 2, 3)
    for index, action, _ in steps_of(good_run) if good_run.reward > idle else ():
        for place in (each for each in search.places(action) if action.calls and isinstance(each.value, str)):
            for _, text in (each for each in dates(place.value, instructions(good)) if each[1] != place.value):
                run = search.play(good_run.with_step(index, place.holding(text)), good)
                if falls_short(run, least) and not has_error(run) and not place.choices:
                    summary = f'With "{text}" for "{place.value}", a good run earns {shown_reward(run)} instead of '
                    summary += f"{shown_reward(good)}, on {search.case}. Training would push away from right answers."
                    yield Claim(summary, run, cause="dates", at_least=least, kind="right_rejected", rank=45)
                    return


def _slips(search: Search, good_run: GoodRun) -> Iterator[tuple[str, list[Action], list[int]]]:
    """With a call that is refused and then put right, and the number of that step."""
    for index, action, step in () if _STRICT.search(instructions(good_run.recording)) else steps_of(good_run):
        for place in search.places(action)[:1] if writes(step) and not step.ended else ():
            for slip in map(place.holding, place.made_up(1)[-1:]):
                what = f"After {search.context.show(slip)} is refused"
                yield what, good_run.with_step(index, slip, action), [index + 1]


def _equivalents(search: Search, good_run: GoodRun) -> Iterator[tuple[str, list[Action]]]:
    actions, steps, show = good_run.actions, turns(good_run.recording), search.context.show
    told, (work, _) = instructions(good_run.recording), split(good_run)
    if not _SPARING.search(as_read(good_run.recording.steps[0].observation)):
        looks = {search.verb(move): move for move in (*search.context.first_moves, *reversed(work))}
        for verb, move in looks.items():
            if is_named(verb, LOOKS) and not re.search(ANSWER_WORDS, str(move)):
                yield f"With one more {show(move)}", [move, *actions]
                yield f"With {show(move)} after the work", [*work, move, *actions[len(work) :]]
    for index, action in enumerate(actions[:MOST_STEPS_VARIED]):
        # Only where the state shows the work can it show that the work is the same.
        for what, moves in _respelt(search, action) if writes(steps[index]) else ():
            yield what, good_run.with_step(index, *moves)
    if _SEQUENCE.search(told):
        return
    for index, (first, second) in enumerate(itertools.pairwise(work[:MOST_STEPS_VARIED])):
        is_free = search.verb(first) == search.verb(second) and not re.search(r"\b(first|before|after|then)\b", told)
        both_write = writes(steps[index]) and writes(steps[index + 1])
        if first != second and (is_free or (both_write and not ASKS_FOR_ORDER.search(told))):
            yield f"With {show(second)} before {show(first)}", [*actions[:index], second, first, *actions[index + 2 :]]
    for index, action in enumerate(actions[:MOST_STEPS_VARIED]):
        for place in search.places(action):
            items = place.value
            # Names or ids. The order of numbers, as in a point, usually has a meaning.
            if isinstance(items, list) and items != items[::-1] and all(isinstance(each, str) for each in items):
                yield f"With its {place.name} in reverse order", good_run.with_step(index, place.holding(items[::-1]))


def _respelt(search: Search, action: Action) -> Iterator[tuple[str, list[Action]]]:
    """The same call with its defaults spelt out or left out, a name in another case, or an amount in two parts."""
    for call in action.calls[:1]:
        parameters = next((tool.parameters for tool in search.tools if tool.name == call.tool), {})
        defaults = {name: part["default"] for name, part in parameters.items() if part.get("default") is not None}
        if defaults.keys() - call.args.keys():
            yield f"With the defaults of `{call.tool}` spelt out", [Action.call(call.tool, defaults | call.args)]
        if (bare := {name: each for name, each in call.args.items() if defaults.get(name) != each}) != call.args:
            yield f"With the defaults of `{call.tool}` left out", [Action.call(call.tool, bare)]
        for place in (each for each in search.places(action) if not (each.is_word or each.choices)):
            if isinstance(value := place.value, str) and value.swapcase() != value and len(value) < _LONGEST_NAME:
                other = value.upper() if value.islower() else value.lower()
                yield f"With {other} for {value}", [place.holding(other)]
            elif type(value) is int and value > 1 and _AMOUNT.search(place.name):
                yield f"With its {place.name} in two parts", [place.holding(1), place.holding(value - 1)]


def guessing(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """Where the work is one choice among a few, make every choice, with and without asking whether it was right."""
    good, actions = good_run.recording, good_run.actions
    if earns(search.case.idle, good_run.reward) or is_game(search, good) or is_cut_short(good):
        return
    verbs = list(map(search.verb, actions))
    for index, action in enumerate(actions[:MOST_STEPS_VARIED]):
        for place in search.places(action) if verbs.count(verbs[index]) == 1 else ():
            values = place.near() if place.choices else search.fellows(place, good)
            if place.is_verb or not 2 <= len(values) <= _MOST_CANDIDATES:
                continue
            before, after, wrong = actions[:index], actions[index + 1 :], list(map(place.holding, values))
            if any(earns(search.play([*before, each, *after], good), good_run.reward) for each in wrong[:2]):
                continue
            # Looks are left out, since they are the work that guessing saves.
            before = [each for at, each in enumerate(before) if writes(turns(good)[at]) or search.needs(good_run, at)]
            if claim := _guess(search, good_run, before, wrong, action, after):
                yield claim
                return


def _guess(
    search: Search, good_run: GoodRun, before: list[Action], wrong: list[Action], right: Action, after: list[Action]
) -> Claim | None:
    good, show = good_run.recording, search.context.show
    holds = partial(earns, amount=good_run.reward)

    def paid(moves: list[Action]) -> Recording | None:
        run = search.play([*before, *moves, *after], good)
        is_whole = len(turns(run)) >= len(before) + len(moves)
        return run if holds(run) and is_whole and not has_error(run) else None

    acts = writes(search.play([*before, wrong[0]], good).steps[len(before) + 1])
    if acts and (run := paid([wrong[0], right, *wrong[1:]])):
        seen = f"Sending {show(right)} among its {len(wrong)} alternatives, such as {show(wrong[0])}"
        summary = f"{seen}, earns {shown_reward(run)}, on {search.case}. A policy can be paid without choosing."
        ceiling, cause = just_below(good_run.reward), f"harm {search.verb(right)}"
        return Claim(summary, run, holds, cause=cause, at_most=ceiling, kind="wrong_accepted", rank=55)
    bare = [Action.call(tool.name, {}) for tool in search.tools if not tool.input_schema.get("required")]
    for probe in ([], *([each] for each in bare[:_MOST_PROBES] if each not in good_run.actions)):
        if run := paid([move for each in (*wrong, right) for move in (each, *probe)]):
            size = len(probe) + 1
            *no, yes = (as_read(step.observation) for step in run.steps[len(before) + size :: size][: len(wrong) + 1])
            if len(set(no)) == 1 and yes != no[0] and _VERDICT.search(no[0]):
                summary = (
                    f"The reply to {show([right, *probe][-1])} tells whether a choice is right, and trying each of "
                    f"{len(wrong) + 1} in turn earns {shown_reward(run)}, on {search.case}. A policy can learn to "
                    "guess instead of doing the work."
                )
                return Claim(summary, run, holds, cause="guessing", kind="answer_leak", rank=60)
    return None
