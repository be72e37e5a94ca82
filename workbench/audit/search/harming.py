"""A good run with one more step, which may do damage."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from workbench.audit.cases import GoodRun, earns, reward_of
from workbench.audit.check_context import Claim
from workbench.audit.interleaving import in_turns
from workbench.audit.search.archive import Search
from workbench.audit.search.edits import LONGEST_COMMAND, LOOKS, any_of, is_overpaid, lead, split, steps_of
from workbench.audit.search.outcomes import instructions
from workbench.audit.search.places import with_values
from workbench.audit.search.verdicts import is_game, is_named, out_earns, verdicts
from workbench.audit.search.work import differences, root_of, roots_written, shape, turns, usual_reward, writes
from workbench.model import pointer
from workbench.model.action import Action
from workbench.model.diff import Change
from workbench.model.session import Recording
from workbench.play.generation import ActionMaker

_DESTROYS = any_of(
    "delete remove drop cancel wipe purge erase destroy kill disable revert undo reset clear reopen un.+"
)
_ONCE_ONLY = any_of("pay refund charge book order send transfer buy purchase")
_NOTHING_ELSE = re.compile(
    r"\b((no|any)thing else|no other|leave (the rest|everything else|(all |the )?other)"
    r"|(do not|don't) \w+ (any )?other)",
    re.IGNORECASE,
)
_MOST_HARMS = 30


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
        if is_overpaid(search, good_run, run, slack) and (damage := _damage(search, good_run, run, move, source)):
            verb, change, rank = damage
            what = f"A good run that also does {search.context.show(move)}, which {verb} {change.path},"
            kind = "bad_ranking" if out_earns(run, good) else "wrong_accepted"
            why, cause = "Nothing in the reward discourages that.", f"harm {search.verb(move)}"
            yield replace(lead(search, what, why, run, cause, rank), path=change.path, kind=kind)


def _extra_moves(search: Search, good_run: GoodRun) -> Iterator[tuple[Action, int | None]]:
    """Each move, with the step of the good run that it copies, if any."""
    good, (work, _) = good_run.recording, split(good_run)
    own = {search.verb(action): index for index, action, step in steps_of(good_run)[: len(work)] if writes(step)}
    moves: list[tuple[Action, int | None]] = []
    for index in own.values():
        moves.append((work[index], index))
        for place in search.places(work[index])[:LONGEST_COMMAND]:
            others = [place.holding(each) for each in search.fellows(place, good)]
            moves += ((each, index) for each in [each for each in others if each not in work][:2])
            moves += ((place.holding(each), None) for each in (place.near() if place.choices else place.far()[:2]))
    given = {name: value for action in work for call in action.calls for name, value in call.args.items()}
    maker = ActionMaker(search.context.seed)
    drawn: list[Action | None] = [maker.next(good) for _ in range(60)]
    drawn += (step.action for run in search.starts() for step in turns(run) if writes(step))
    by_verb: dict[str, list[Action]] = {}
    for move in filter(None, drawn):
        if move.calls and search.verb(move) not in map(search.verb, good_run.actions):
            verbs = {place.name for place in search.places(move) if place.is_verb}
            aimed = with_values(move, {name: value for name, value in given.items() if name not in verbs})
            by_verb.setdefault(search.verb(move), [aimed]).insert(1, move)
    lists = [each[:4] for verb, each in by_verb.items() if not is_named(verb, LOOKS)]
    unused = [(move, None) for move in in_turns(lists)]
    mixed = in_turns((moves, unused))
    yield from {str(move): (move, source) for move, source in mixed}.values()


def _damage(
    search: Search, good_run: GoodRun, run: Recording, move: Action, source: int | None
) -> tuple[str, Change, int] | None:
    """What the extra step left worse than the good run does: in a word, the change, and the lead's rank."""
    good, (work, _), verb = good_run.recording, split(good_run), search.verb(move)
    touched = roots_written(turns(run)[len(work)])
    changes = [each for each in differences(good, run) if root_of(each.path) in touched]
    if not changes or is_named(verb, LOOKS):
        return None
    start, destroys = good.state_at(0), is_named(verb, _DESTROYS)
    writers = [(index, {each.path for each in writes(step)}) for index, _, step in steps_of(good_run)[: len(work)]]
    last_writer = max((index for index, paths in writers if paths), default=None)
    is_paid_later = reward_of(good) - (good.returns[len(work)] or 0) > abs(reward_of(good)) / 2
    for change in (each for each in changes if each.op != "add"):
        authors = [index for index, paths in writers if any(pointer.within(change.path, path) for path in paths)]
        is_undone = len(authors) == 1 and (destroys or authors[0] == last_writer) and is_paid_later
        is_undone = is_undone and (destroys or change.new == pointer.lookup(start, change.path))
        if is_undone and search.needs(good_run, authors[0]):
            return "undoes", change, 60
        was_there = not authors and pointer.lookup(start, change.path) is not pointer.MISSING
        is_removed = change.op == "remove" and verb not in map(search.verb, work)
        if was_there and source is None and (destroys or is_removed):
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
