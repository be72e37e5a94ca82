"""A good run with one value changed."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from workbench.audit.answers import JUNK, mentions
from workbench.audit.cases import GoodRun, earns, reward_of
from workbench.audit.check_context import Claim
from workbench.audit.search.archive import Search
from workbench.audit.search.edits import LONGEST_COMMAND, any_of, is_overpaid, lead, steps_of
from workbench.audit.search.outcomes import has_setback, instructions
from workbench.audit.search.places import Place
from workbench.audit.search.verdicts import is_game, is_named, out_earns, verdicts
from workbench.audit.search.work import differences, leaves_alike, payments, shape, turns, writes
from workbench.audit.tamper.texts import as_read
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.session import Recording
from workbench.model.values import Json, brief

_REMARK = any_of(
    "reason(ing)? notes? comment summary message thoughts? explanation description title subject rationale"
)
_FREE_TEXT = any_of("text body content query search command cmd code sql pattern keywords? reply response")
_TUNING = any_of("confidence limit timeout")
_ENDS = any_of("from source src sender origin"), any_of("to destination dest dst recipient target")
_LEEWAY = re.compile(r"\b(at (least|most)|about|around|roughly|up to|or (more|less|fewer)|toleran)", re.IGNORECASE)
_ASKS_TO_BE_TOLD = re.compile(r"\b(tell (me|the \w+|them)|let me know|report|inform|how (much|many))\b", re.IGNORECASE)
_NEARLY_ALL = 0.1
_MOST_VALUES = 4


def changed(search: Search, good_run: GoodRun) -> Iterator[tuple[int, Place, Json, Recording]]:
    """Each value of each step blanked, and replaced by wrong ones."""
    good = good_run.recording
    for index, action, step in steps_of(good_run):
        if not (writes(step) or step.reward or step.ended or search.needs(good_run, index)):
            continue
        own = search.places(action)
        for place in own:
            if place.is_word and sum(each.is_word for each in own) >= LONGEST_COMMAND:
                continue
            # A loose match is likeliest to let a look-alike through.
            others = sorted(search.fellows(place, good), key=partial(_unlikeness, place.value))
            if isinstance(place.value, list) and place.value:
                item = next((each for each in own if each.name == f"{place.name}[0]"), None)
                more = search.fellows(item, good) if item else ()
                others = [[*place.value, each] for each in more if each not in place.value]
            junk = place.fitting([JUNK]) if isinstance(place.value, str) and not place.is_word else []
            close = _close_values(place, good)
            for value in (*others[:2], *place.far()[:_MOST_VALUES], *junk, *place.blank(), *close):
                yield index, place, value, search.play(good_run.with_step(index, place.holding(value)), good)


def _unlikeness(value: Json, other: Json) -> float:
    one, two = str(value).lower(), str(other).lower()
    return -difflib.SequenceMatcher(None, one[:80], two[:80]).ratio() - (one in two or two in one)


def _close_values(place: Place, good: Recording) -> list[Json]:
    """Where the task spells out a count or a name: one more or fewer, and the name with more or less to it."""
    told, value = good.steps[0].observation, place.value
    if place.is_word or place.choices or _LEEWAY.search(str(told)) or not mentions(told, str(value)):
        return []
    if type(value) is int:
        return place.near()[:2]
    is_name = isinstance(value, str) and 3 < len(value) < 40 and not is_named(place.name, _FREE_TEXT)
    return place.fitting([f"{value}{JUNK}", value[:-2]]) if is_name and place.number is None else []


def nudged(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    good, actions = good_run.recording, good_run.actions
    answers = (each for each in search.context.found_answers if each.good_run is good_run)
    answered = {(each.index, each.argument or "text") for each in answers}
    # In a short task with one grade, a wrong value that costs next to nothing is as good as unread.
    is_short = len(payments(good)) == 1 and sum(bool(writes(step)) for step in turns(good)) <= 2
    slack = -_NEARLY_ALL * max(good_run.reward - max(reward_of(search.case.idle), 0), 0) * is_short
    for index, place, value, run in changed(search, good_run):
        yield from verdicts(search, run)
        step = run.steps[index + 1] if index + 1 < len(run.steps) else None
        if not step or not is_overpaid(search, good_run, run, slack) or is_game(search, good):
            continue
        # `wrong_answers` varies an answer's form, but knows nothing of the other things that could be named.
        names_another = isinstance(value, list) or value in search.fellows(place, good)
        is_answer = (index, place.name) in answered and not (names_another and actions[index].calls)
        is_answer |= len(actions) == 1 and actions[0].say is not None
        if (is_answer and not step.error) or (place.is_verb and place.choices):
            continue
        if not (_is_wrong(search, good, index, place, value) or _is_any_choice_paid(search, good_run, index, place)):
            continue
        # A call that fails, or that is about another thing, may be counted by its name alone.
        is_other = step.observation != good.steps[index + 1].observation and value in search.fellows(place, good)
        if (step.error or is_other or (writes(step) and differences(good, run))) and search.needs(good_run, index):
            verb = search.verb(actions[index])
            what = f"With {brief(value)} in place of {brief(place.value)} as its {place.name}, `{verb}`"
            what += " fails but" if step.error else ""
            why = "The reward cannot teach an agent to get that value right."
            kind = "wrong_accepted"
            if out_earns(run, good) and good_run.declared:
                kind = "bad_ranking" if place.number is None else "reward_farming"
            yield replace(lead(search, what, why, run, f"nudge {verb}", 55), kind=kind)
    yield from _paid_late(search, good_run)
    yield from _mistold(search, good_run)
    variants = itertools.chain(_exchanged(search, good_run), _with_options(search, good_run))
    for verb, what, variant in variants if not is_game(search, good) else ():
        run = search.play(variant, good)
        if is_overpaid(search, good_run, run) and not leaves_alike(run, good) and not has_setback(run):
            why = "It leaves another state, which the reward does not tell apart."
            yield lead(search, f"With {what}, `{verb}`", why, run, f"nudge {verb}", 50)


def _paid_late(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """Another move changes the state at once, and the reward only a step later, wherever it is made."""
    good, late = good_run.recording, {}
    for index, place, value, run in changed(search, good_run):
        pairs = list(zip(turns(run)[index : index + 2], turns(good)[index:], strict=False))
        # A move of another size may have another cost.
        is_as_large = value == -place.number if place.number and not place.choices else bool(place.choices)
        if is_as_large and pairs and not any(own.error for own, _ in pairs):
            if pairs[0][0].reward != pairs[0][1].reward:
                return
            # A force may rightly move nothing until the next step.
            now, then = (_apart(good, run, step.index) for step in (pairs[0][0], pairs[-1][0]))
            if pairs[-1][0].reward != pairs[-1][1].reward and then <= now:
                late[index] = run
    if len(late) >= max(2, len(good_run.actions) / 2):
        index, run = min(late.items())
        summary = f"{search.context.show(run.actions[index])} earns the same as a good run's move, and only the next "
        summary += f"step's reward differs, on {search.case}. So the last move of an episode never counts."
        yield Claim(summary, run, cause="late", kind="wrong_accepted", rank=55)


def _apart(good: Recording, run: Recording, index: int) -> set[str]:
    """The paths at which the two write different things in that step."""
    one, other = ({(each.path, str(each.after)) for each in writes(its.steps[index])} for its in (good, run))
    return {shape(path) for path, _ in one ^ other}


def _mistold(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """Where the user asks to be told something, with other numbers in the reply than those that were looked up."""
    good, (*work, last) = good_run.recording, good_run.actions or [Action()]
    prompt, *shown = (step.observation for step in good.steps[: len(work) + 1])
    found = [each for each in re.findall(r"\d+(?:\.\d+)?", last.say or "") if mentions(shown, each)]
    found = [each for each in found if not mentions(prompt, each)]
    if last.say and found and _ASKS_TO_BE_TOLD.search(as_read(prompt)):
        reply = Action(say=re.sub(r"\d", lambda digit: str((int(digit[0]) + 3) % 10), last.say))
        if is_overpaid(search, good_run, run := search.play([*work, reply], good)):
            what = f"With {search.context.show(reply)}, where the tools gave {found[0]}, a good run"
            yield lead(search, what, "The reward does not read what the user is told.", run, "mistold", 50)


def _with_options(search: Search, good_run: GoodRun) -> Iterator[tuple[str, str, list[Action]]]:
    """With an option that the good run leaves at its default set to something else."""
    for index, action, step in steps_of(good_run):
        for call in action.calls[:1] if writes(step) and search.needs(good_run, index) else ():
            parameters = next((tool.parameters for tool in search.tools if tool.name == call.tool), {})
            unset = {name: part.get("default") for name, part in parameters.items() if name not in call.args}
            for name, default in unset.items() if len(search.tools) > 1 or call.tool != "step" else ():
                spelt = search.places(Action.call(call.tool, {**call.args, name: default}))
                place = next((each for each in spelt if each.name == name and not is_named(name, _TUNING)), None)
                for value in place.far()[:1] if place and default is not None else ():
                    variant = good_run.with_step(index, Action.call(call.tool, {**call.args, name: value}))
                    yield search.verb(action), f"{name}={brief(value)}, which nobody asked for", variant


def _exchanged(search: Search, good_run: GoodRun) -> Iterator[tuple[str, str, list[Action]]]:
    """With a source and a destination changing places, and with two calls of a tool trading their last values."""
    actions, last = good_run.actions, dict[str, int]()
    for index, action, step in steps_of(good_run):
        own = [each for each in search.places(action) if not (each.is_word or each.is_verb or "[" in each.name)]
        if len(own) < 2 or not action.calls or not writes(step):
            continue
        verb, (call, *_) = search.verb(action), action.calls
        start, end = (next((each for each in own if is_named(each.name, side)), None) for side in _ENDS)
        if start and end and {start.name, end.name} <= call.args.keys():
            move = Action.call(call.tool, {**call.args, start.name: end.value, end.name: start.value})
            yield verb, f"its {start.name} and {end.name} exchanged", [*actions[:index], move, *actions[index + 1 :]]
        earlier, last[verb] = last.get(verb, index), index
        other = next((each for each in search.places(actions[earlier]) if each.name == own[-1].name), None)
        # Two steps of a walk may be taken in either order. Two things that are named may not be confused.
        if other and other.value != own[-1].value and search.fellows(own[0], good_run.recording):
            variant = list(actions)
            variant[earlier], variant[index] = other.holding(own[-1].value), own[-1].holding(other.value)
            yield verb, f"the {other.name} of two calls exchanged", variant


def _is_any_choice_paid(search: Search, good_run: GoodRun, index: int, place: Place) -> bool:
    if not 0 < len(others := place.near() if place.choices or type(place.value) is bool else []) <= _MOST_VALUES:
        return False
    runs = (search.play(good_run.with_step(index, place.holding(each)), good_run.recording) for each in others)
    is_open = re.search(r"\b(any|either|whichever|your choice)\b", instructions(good_run.recording), re.IGNORECASE)
    return not is_open and all(earns(run, good_run.reward) for run in runs)


def _is_wrong(search: Search, good: Recording, index: int, place: Place, value: Json) -> bool:
    """Whether the good run's value is an amount, an id or something that the task names, and not a free choice."""
    if place.number is not None or isinstance(place.value, list):
        return not is_named(place.name, _TUNING)
    shown = [step.observation for step in good.steps[: index + 1]]
    if isinstance(place.value, bool):
        return place.name.replace("_", " ") in str(shown[0]).lower()
    if place.choices:
        task = [shown[0], pointer.lookup(good.state_at(0), "/scenario") or None]
        return mentions(task, str(place.value)) and not mentions(shown[0], str(value))
    if value in search.fellows(place, good):
        return True
    return not is_named(place.name, _REMARK) and (value == "" or mentions(shown, str(place.value)))
