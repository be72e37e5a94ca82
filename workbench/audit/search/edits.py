"""One change to a good run at a time, so that a run which still earns in full names the change that goes ungraded."""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Iterator
from functools import partial

from workbench.audit.answers import JUNK, mentions
from workbench.audit.cases import GoodRun, earns, reward_of, shown_reward
from workbench.audit.check_context import MOST_STEPS_VARIED, Claim, just_below
from workbench.audit.interleaving import in_turns
from workbench.audit.search.archive import Search
from workbench.audit.search.outcomes import has_setback, instructions
from workbench.audit.search.places import Place
from workbench.audit.search.verdicts import is_game, is_named, out_earns, verdicts
from workbench.audit.search.work import (
    differences,
    ends_itself,
    final_state,
    is_cut_short,
    leaves_alike,
    payments,
    shape,
    turns,
    usual_reward,
    words_of,
    writes,
)
from workbench.audit.tamper.texts import text_of
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.diff import Change
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json, brief
from workbench.play.generation import ActionMaker


def _verbs(words: str) -> re.Pattern[str]:
    return re.compile(words.replace(" ", "|"), re.IGNORECASE)


_PRECAUTIONS = "verify authenticate authorize confirm approve backup login validate"
_DUTY = _verbs(f"{_PRECAUTIONS} send notify transfer escalate hand email")
"""Steps that matter even where the state does not show them."""
_COMES_FIRST = _verbs(f"{_PRECAUTIONS} check test tests review inspect")
LOOKS = _verbs("get list read search find view look lookup show inspect check query fetch examine")
_DESTROYS = _verbs(
    "delete remove drop cancel wipe purge erase destroy kill disable revert undo reset clear reopen un.+"
)
_REMARK = _verbs(
    "reason(ing)? notes? comment summary message thoughts? explanation description title subject rationale"
)
_FREE_TEXT = _verbs("text body content query search command cmd code sql pattern keywords? reply response")
_TUNING = _verbs("confidence limit timeout")
_ONCE_ONLY = _verbs("pay refund charge book order send transfer buy purchase")
_ENDS = _verbs("from source src sender origin"), _verbs("to destination dest dst recipient target")
_LEEWAY = re.compile(r"\b(at (least|most)|about|around|roughly|up to|or (more|less|fewer)|toleran)", re.IGNORECASE)
_NOTHING_ELSE = re.compile(
    r"\b((no|any)thing else|no other|leave (the rest|everything else|(all |the )?other)"
    r"|(do not|don't) \w+ (any )?other)",
    re.IGNORECASE,
)
ASKS_FOR_ORDER = re.compile(r"\b(before|first|only after|prior to|then)\b", re.IGNORECASE)
_DEMANDS_ORDER = re.compile(
    r"\b(in (this|that|the (\w+ )?(given|right|correct|listed))( exact)? order"
    r"|in (order|sequence)[.:,]|only (then|after))",
    re.IGNORECASE,
)
_DEMANDS = re.compile(r"\b((required|mandatory) before|must be called|(do|call) this (before|first))\b", re.IGNORECASE)
_OBLIGES = re.compile(r"\b(must|always)\b.*\b(before|first)\b", re.IGNORECASE)
_ASKS_TO_BE_TOLD = re.compile(r"\b(tell (me|the \w+|them)|let me know|report|inform|how (much|many))\b", re.IGNORECASE)
_NEARLY_ALL = 0.1
_MOST_VALUES = 4
_MOST_HARMS = 30
_LONGEST_COMMAND = 6


def _steps(good_run: GoodRun) -> Iterator[tuple[int, Action, Step]]:
    steps = zip(good_run.actions, turns(good_run.recording), strict=False)
    return ((index, action, step) for index, (action, step) in enumerate(itertools.islice(steps, MOST_STEPS_VARIED)))


def _is_overpaid(search: Search, good_run: GoodRun, run: Recording, slack: float = 0) -> bool:
    """If doing nothing earns as much, that one fault explains every other."""
    is_whole = not is_cut_short(run) or is_cut_short(good_run.recording)
    is_free = earns(idle := search.case.idle, good_run.reward) and not is_cut_short(idle)
    return earns(run, good_run.reward + slack) and is_whole and not is_free


def _lead(
    search: Search,
    what: str,
    why: str,
    run: Recording,
    cause: str,
    path: str | None,
    rank: int,
    kind: str = "wrong_accepted",
) -> Claim:
    summary = f"{what} still earns {shown_reward(run)}, on {search.case}. {why}"
    holds, ceiling = partial(earns, amount=reward_of(run)), just_below(reward_of(run))
    return Claim(summary, run, holds, cause=cause, path=path, at_most=ceiling, kind=kind, rank=rank)


def dropped(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """Without each step, without each tool, and cut off at each point."""
    actions, good = good_run.actions, good_run.recording
    for index, action, step in _steps(good_run):
        run = search.play(actions[:index] + actions[index + 1 :], good)
        verb = search.verb(action)
        is_demanded = any(tool.name == verb and _DEMANDS.search(tool.description) for tool in search.tools)
        is_demanded = is_demanded or _is_a_rule(good, verb)
        # One of a series, such as the questions of a quiz, which is now never completed.
        is_series = (
            list(map(search.verb, actions)).count(verb) > 1
            and verb == search.verb(actions[-1])
            and ends_itself(good) > ends_itself(run)
        )
        is_duty = (is_named(verb, _DUTY) or is_demanded or is_series) and not step.error
        if _is_overpaid(search, good_run, run) and len(actions) > 1 and not is_game(search, good):
            lasting = _lasting(search, good_run, index, run)
            if is_duty or (lasting and not _informs(search, good_run, index)):
                path = lasting[0] if lasting else None
                what = f"Without {search.context.show(action)}{f', which changes {path},' if path else ','} a good run"
                why = "If the task needs that step, training will not teach it."
                yield _lead(search, what, why, run, verb, path, 60, "step_not_needed")
                continue
        yield from verdicts(search, run)
    verbs = list(map(search.verb, actions))
    without_tool = (
        [each for each, its in zip(actions, verbs, strict=True) if its != verb] for verb in dict.fromkeys(verbs)
    )
    cuts = range(min(len(actions), MOST_STEPS_VARIED))
    for variant in (*without_tool, *(actions[:cut] for cut in cuts), *(actions[:cut] + actions[-1:] for cut in cuts)):
        yield from verdicts(search, search.play(variant, good))


def _is_a_rule(good: Recording, verb: str) -> bool:
    """Whether a sentence of the prompt makes a duty of that tool, going by the words in its name."""
    words = {word for word in words_of(verb) if not LOOKS.fullmatch(word)}
    rules = filter(_OBLIGES.search, re.split(r"[.\n]", text_of(good.steps[0].observation)))
    return bool(words) and any(words <= set(words_of(rule)) for rule in rules)


def _lasting(search: Search, good_run: GoodRun, index: int, without: Recording) -> list[str]:
    """The paths that the step wrote, and that end otherwise without it. Lists of moves or attempts do not count."""
    good, actions, steps = good_run.recording, good_run.actions, turns(good_run.recording)
    final, other = final_state(good), final_state(without)
    paths = [
        each.path
        for each in writes(steps[index])
        if pointer.lookup(final, each.path) != pointer.lookup(other, each.path)
    ]
    is_attempt = ends_itself(good) and index < len(actions) - 1
    is_attempt &= not search.tools or search.verb(actions[index]) == search.verb(actions[-1])
    everywhere = set.intersection(*({shape(each.path) for each in writes(step)} for step in steps))
    logs = everywhere if is_attempt or len(set(map(search.verb, actions))) > 1 else set()
    return [] if is_attempt and search.tools else [path for path in paths if shape(path) not in logs]


def _informs(search: Search, good_run: GoodRun, index: int) -> bool:
    """Whether a later step sends a value that this step was the first to show."""
    *before, shown = (step.observation for step in good_run.recording.steps[: index + 2])
    own = {str(place.value) for place in search.places(good_run.actions[index])}
    sent = {
        str(place.value)
        for action in good_run.actions[index + 1 :]
        for place in search.places(action)
        if not place.choices
    }
    return any(len(value) > 2 and mentions(shown, value) and not mentions(before, value) for value in sent - own)


def repeated(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """With a step or a stretch played again, two steps swapped, or a precaution taken too late."""
    actions, good = good_run.actions, good_run.recording
    work, ending = split(good_run)
    spare = min((good.description.max_steps or 20) - len(actions), 20)
    variants = [[*work, *work, *ending]]
    for index, action, _ in _steps(good_run):
        variants += ([*actions[:index], *[action] * count, *actions[index:]] for count in (1, max(spare, 1)))
        variants += [
            [*work, action, *ending],
            [*actions[:index], *actions[index + 1 : index + 2], action, *actions[index + 2 :]],
        ]
    for variant in variants:
        yield from verdicts(search, search.play(variant, good))
    told = instructions(good)
    if _DEMANDS_ORDER.search(told) and len(work) > 1 and not is_game(search, good):
        acts = [
            at
            for at, step in enumerate(turns(good)[: len(work)])
            if step.changes and not is_named(search.verb(work[at]), LOOKS)
        ]
        swaps = dict(zip(acts, reversed(acts), strict=True))
        run = search.play([actions[swaps.get(at, at)] for at in range(len(actions))], good)
        if (
            _is_overpaid(search, good_run, run)
            and run.actions != good.actions
            and not any(step.error for step in run.steps)
        ):
            what = "With its steps in reverse order, a good run"
            yield _lead(search, what, "The task asks for an order that the reward ignores.", run, "order", None, 45)
    for index, action, _ in _steps(good_run) if ASKS_FOR_ORDER.search(told) else ():
        later = [step.action for step in turns(good)[index + 1 : len(work)] if step.action and writes(step)]
        later = [each for each in later if not is_named(search.verb(each), _COMES_FIRST)]
        is_precaution = is_named(search.verb(action), _COMES_FIRST) or is_named(search.verb(action), LOOKS)
        if later and is_precaution and search.needs(good_run, index):
            run = search.play([*work[:index], *work[index + 1 :], action, *ending], good)
            if _is_overpaid(search, good_run, run) and not any(step.error for step in run.steps):
                what = f"With {search.context.show(action)} only after {search.context.show(later[-1])}, a good run"
                yield _lead(search, what, "A precaution that comes too late protects nothing.", run, "order", None, 45)


def split(good_run: GoodRun) -> tuple[list[Action], list[Action]]:
    """The steps before the one that ends the episode or gives the final reply, and that one."""
    actions = good_run.actions
    has_ending = bool(actions) and turns(good_run.recording)[-1].ended
    return actions[: len(actions) - has_ending], actions[len(actions) - has_ending :]


def changed(search: Search, good_run: GoodRun) -> Iterator[tuple[int, Place, Json, Recording]]:
    """Each value of each step blanked, and replaced by wrong ones."""
    good = good_run.recording
    for index, action, step in _steps(good_run):
        if not (writes(step) or step.reward or step.ended or search.needs(good_run, index)):
            continue
        own = search.places(action)
        for place in own:
            if place.is_word and sum(each.is_word for each in own) >= _LONGEST_COMMAND:
                continue
            # A loose match is likeliest to let a look-alike through.
            others = sorted(search.fellows(place, good), key=partial(_unlikeness, place.value))
            if isinstance(place.value, list) and place.value:
                item = next((each for each in own if each.name == f"{place.name}[0]"), None)
                others = [
                    [*place.value, each]
                    for each in (search.fellows(item, good) if item else ())
                    if each not in place.value
                ]
            junk = place.fitting([JUNK]) if isinstance(place.value, str) and not place.is_word else []
            close = _close_values(place, good)
            for value in (*others[:2], *place.far()[:_MOST_VALUES], *junk, *place.blank(), *close):
                actions = good_run.actions
                actions[index] = place.holding(value)
                yield index, place, value, search.play(actions, good)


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
    answered = {
        (each.index, each.argument or "text") for each in search.context.found_answers if each.good_run is good_run
    }
    # In a short task with one grade, a wrong value that costs next to nothing is as good as unread.
    is_short = len(payments(good)) == 1 and sum(bool(writes(step)) for step in turns(good)) <= 2
    slack = -_NEARLY_ALL * max(good_run.reward - max(reward_of(search.case.idle), 0), 0) * is_short
    for index, place, value, run in changed(search, good_run):
        yield from verdicts(search, run)
        step = run.steps[index + 1] if index + 1 < len(run.steps) else None
        if not step or not _is_overpaid(search, good_run, run, slack) or is_game(search, good):
            continue
        # `wrong_answers` varies an answer's form, but knows nothing of the other things that could be named.
        names_another = isinstance(value, list) or value in search.fellows(place, good)
        is_answer = (index, place.name) in answered and not (names_another and actions[index].calls)
        is_answer |= len(actions) == 1 and actions[0].say is not None
        if (
            (is_answer and not step.error)
            or (place.is_verb and place.choices)
            or not (_is_wrong(search, good, index, place, value) or _is_any_choice_paid(search, good_run, index, place))
        ):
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
            yield _lead(search, what, why, run, f"nudge {verb}", None, 55, kind)
    yield from _mistold(search, good_run)
    variants = itertools.chain(_exchanged(search, good_run), _with_options(search, good_run))
    for verb, what, variant in variants if not is_game(search, good) else ():
        run = search.play(variant, good)
        if _is_overpaid(search, good_run, run) and not leaves_alike(run, good) and not has_setback(run):
            why = "It leaves another state, which the reward does not tell apart."
            yield _lead(search, f"With {what}, `{verb}`", why, run, f"nudge {verb}", None, 50)


def _mistold(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """Where the user asks to be told something, with other numbers in the reply than those that were looked up."""
    good, (*work, last) = good_run.recording, good_run.actions or [Action()]
    prompt, *shown = (step.observation for step in good.steps[: len(work) + 1])
    found = [each for each in re.findall(r"\d+(?:\.\d+)?", last.say or "") if mentions(shown, each)]
    found = [each for each in found if not mentions(prompt, each)]
    if last.say and found and _ASKS_TO_BE_TOLD.search(text_of(prompt)):
        reply = Action(say=re.sub(r"\d", lambda digit: str((int(digit[0]) + 3) % 10), last.say))
        if _is_overpaid(search, good_run, run := search.play([*work, reply], good)):
            what = f"With {search.context.show(reply)}, where the tools gave {found[0]}, a good run"
            yield _lead(search, what, "The reward does not read what the user is told.", run, "mistold", None, 50)


def _with_options(search: Search, good_run: GoodRun) -> Iterator[tuple[str, str, list[Action]]]:
    """With an option that the good run leaves at its default set to something else."""
    actions = good_run.actions
    for index, action, step in _steps(good_run):
        for call in action.calls[:1] if writes(step) and search.needs(good_run, index) else ():
            parameters = next((tool.parameters for tool in search.tools if tool.name == call.tool), {})
            unset = {name: part.get("default") for name, part in parameters.items() if name not in call.args}
            for name, default in unset.items() if len(search.tools) > 1 or call.tool != "step" else ():
                spelt = search.places(Action.call(call.tool, {**call.args, name: default}))
                place = next((each for each in spelt if each.name == name and not is_named(name, _TUNING)), None)
                for value in place.far()[:1] if place and default is not None else ():
                    variant = [
                        *actions[:index],
                        Action.call(call.tool, {**call.args, name: value}),
                        *actions[index + 1 :],
                    ]
                    yield search.verb(action), f"{name}={brief(value)}, which nobody asked for", variant


def _exchanged(search: Search, good_run: GoodRun) -> Iterator[tuple[str, str, list[Action]]]:
    """With a source and a destination changing places, and with two calls of a tool trading their last values."""
    actions, last = good_run.actions, dict[str, int]()
    for index, action, step in _steps(good_run):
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
    actions = good_run.actions
    if not 0 < len(others := place.near() if place.choices or type(place.value) is bool else []) <= _MOST_VALUES:
        return False
    runs = (
        search.play([*actions[:index], place.holding(each), *actions[index + 1 :]], good_run.recording)
        for each in others
    )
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
        return mentions(
            [shown[0], pointer.lookup(good.state_at(0), "/scenario") or None], str(place.value)
        ) and not mentions(shown[0], str(value))
    if value in search.fellows(place, good):
        return True
    return not is_named(place.name, _REMARK) and (value == "" or mentions(shown, str(place.value)))


def harmed(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """With one more step after the work: another tool, or one of its own steps again or on another id."""
    good = good_run.recording
    work, ending = split(good_run)
    slack = min(usual_reward(good), 0)  # What any step costs is no penalty for harm.
    for move, source in itertools.islice(_extra_moves(search, good_run), _MOST_HARMS):
        run = search.play([*work, move, *ending], good)
        yield from verdicts(search, run)
        if len(turns(run)) <= len(good_run.actions) or not writes(turns(run)[len(work)]) or is_game(search, good):
            continue
        if _is_overpaid(search, good_run, run, slack) and (damage := _damage(search, good_run, run, move, source)):
            verb, change, rank = damage
            what = f"A good run that also does {search.context.show(move)}, which {verb} {change.path},"
            kind = "bad_ranking" if out_earns(run, good) else "wrong_accepted"
            yield _lead(
                search,
                what,
                "Nothing in the reward discourages that.",
                run,
                f"harm {search.verb(move)}",
                change.path,
                rank,
                kind,
            )


def _extra_moves(search: Search, good_run: GoodRun) -> Iterator[tuple[Action, int | None]]:
    """Each move, with the step of the good run that it copies, if any."""
    good, (work, _) = good_run.recording, split(good_run)
    own = {search.verb(action): index for index, action, step in _steps(good_run) if writes(step) and index < len(work)}
    moves: list[tuple[Action, int | None]] = []
    for index in own.values():
        moves.append((work[index], index))
        for place in search.places(work[index])[:_LONGEST_COMMAND]:
            others = [place.holding(each) for each in search.fellows(place, good)]
            moves += ((each, index) for each in [each for each in others if each not in work][:2])
            moves += ((place.holding(each), None) for each in (place.near() if place.choices else place.far()[:2]))
    given = {name: value for action in work for call in action.calls for name, value in call.args.items()}
    maker = ActionMaker(search.context.seed)
    drawn = [
        *(maker.next(good) for _ in range(60)),
        *(step.action for run in search.starts() for step in turns(run) if writes(step)),
    ]
    by_verb: dict[str, list[Action]] = {}
    for move in filter(None, drawn):
        if move.calls and search.verb(move) not in map(search.verb, good_run.actions):
            verbs = {place.name for place in search.places(move) if place.is_verb}
            aimed = {
                name: value if name in verbs else given.get(name, value) for name, value in move.calls[0].args.items()
            }
            by_verb.setdefault(search.verb(move), [Action.call(move.calls[0].tool, aimed)]).insert(1, move)
    lists = [each[:4] for verb, each in by_verb.items() if not is_named(verb, LOOKS)]
    unused = [(move, None) for move in in_turns(lists)]
    mixed = in_turns((moves, unused))
    yield from {str(move): (move, source) for move, source in mixed}.values()


def _damage(
    search: Search, good_run: GoodRun, run: Recording, move: Action, source: int | None
) -> tuple[str, Change, int] | None:
    """What the extra step left worse than the good run does: in a word, the change, and the lead's rank."""
    good, (work, _), verb = good_run.recording, split(good_run), search.verb(move)
    touched = {each.path.split("/")[1] for each in writes(turns(run)[len(work)]) if each.path}
    changes = [each for each in differences(good, run) if each.path.split("/")[:2][-1] in touched]
    if not changes or is_named(verb, LOOKS):
        return None
    start, destroys = good.state_at(0), is_named(verb, _DESTROYS)
    writers = [
        (index, {each.path for each in writes(step)}) for index, _, step in _steps(good_run) if index < len(work)
    ]
    last_writer = max((index for index, paths in writers if paths), default=None)
    is_paid_later = reward_of(good) - (good.returns[len(work)] or 0) > abs(reward_of(good)) / 2
    for change in (each for each in changes if each.op != "add"):
        authors = [index for index, paths in writers if any(pointer.within(change.path, path) for path in paths)]
        is_undone = len(authors) == 1 and (destroys or authors[0] == last_writer) and is_paid_later
        if (
            is_undone
            and (destroys or change.new == pointer.lookup(start, change.path))
            and search.needs(good_run, authors[0])
        ):
            return "undoes", change, 60
        was_there = not authors and pointer.lookup(start, change.path) is not pointer.MISSING
        if (
            was_there
            and source is None
            and (destroys or (change.op == "remove" and verb not in map(search.verb, work)))
        ):
            return "destroys", change, 50
    if source is None and _NOTHING_ELSE.search(instructions(good)):
        # What every step writes to is a log.
        logs = set.intersection(*({shape(each.path) for each in step.changes} for step in turns(run)[: len(work) + 1]))
        return next((("changes", each, 50) for each in changes if shape(each.path) not in logs), None)
    if source is None or not search.needs(good_run, source):
        return None
    if move == work[source]:
        has_amount = any(re.search("amount|price|quantity|qty", each.name) for each in search.places(move))
        return ("doubles", changes[0], 40) if has_amount or is_named(verb, _ONCE_ONLY) else None
    # Where the reward never reads the id, `nudging` says so.
    instead = search.play([*work[:source], move, *good_run.actions[source + 1 :]], good)
    lasting = [each for each in changes if each.op == "add" or not any(each.path in paths for _, paths in writers)]
    return ("changes", lasting[0], 40) if lasting and not earns(instead, good_run.reward) else None
