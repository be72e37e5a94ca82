"""What the environment itself says of an episode: that it was won, that it was lost, or that a rule was broken."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

from workbench.audit.answers import mentions
from workbench.audit.search.work import final_state, is_coordinate, turns, usual_reward, wins, words_of, writes
from workbench.audit.tamper.texts import as_read, leaves, sent_in
from workbench.model import pointer
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import Json

_WON = re.compile(r"w[io]ns?|winner|solved|success(ful)?|correct|congratulations|victory|goal|reached|escaped")
_LOST = re.compile(
    r"lose|lost|loss|dead|die[ds]?|killed|crash(ed)?|fail(ed|ure)?|wrong|incorrect|defeat(ed)?|f[ae]lls?|busts?|busted"
    r"|drown(ed)?|explode[ds]|boom|eaten|bankrupt|illegal|invalid|forfeit(ed)?|draw|tie|timeout|coll(ision|ided)"
)
_FATAL = re.compile(r"dead|die[ds]?|crashed|drown(ed)?|explode[ds]|boom|eaten|bankrupt|busted")
_RIVAL = re.compile(r"opponent|computer|enemy|dealer|bot|rival|house|cpu")
_WINNER = re.compile(r"(\w+) (?:has )?(?:wins|won)$|^winner (?:is )?(?:the )?(\w+)")
_REFUSED = re.compile(r"invalid|illegal|refused|denied|rejected|forbidden")
_COST = re.compile(r"\b(costs?|penal\w+|deduct\w*|negative reward)\b|\s-\d")
_EVERY_STEP = re.compile(r"(?i)\b(each|every) (step|move|turn|action) (costs|\w+ -\d)|(costs? |-)[\d.]+ per step")
_NO_MISHAP = re.compile(r"\b(nothing|each|every|per|total)\b|[$(\[]")
_PRIZE = re.compile(r"\b(?:earns?|pays?|(?:reward|bonus) of|is worth) \+?(\d+(?:\.\d+)?)(?![\d.]* ?(?:-|minus|/))")
_FOR_SUCCESS = re.compile(rf"\b({_WON.pattern}|reward)\b|^ *\w+ing\b.* earns \+?[\d.]+ *$")
_NEGATION = re.compile(r"\b(not|no|never|without|\w+n't)\b")
_WARNING = re.compile(
    r"\b(?:avoid(?:ing)?|never|do not|don't|must not|may not|without|beware|(?:keep|stay) (?:off|out|away|clear))\b"
    r"((?: +[\w'-]+){1,5})|(\w+) +(?:is|are) +(?:forbidden|not allowed|off limits)"
    r"|((?:\w+ )?(?:poison|lava|trap|pit|cliff|bomb|hazard|hole)s?)\b"
)
_FILLER = re.compile(
    r"an?|the|any(thing)?|other|else|to|of|on|in|into|at|by|for|from|with|its?|them|is|are|be|your?|and|or|but|than"
    r"|more|use|call|touch|step|go|make|change"
)
_PHRASE = re.compile(r"(?<!\S)[\w']+(?: [\w']+)*(?=[.,!:;]*(?:\s|$))")
_EFFORT = re.compile(r"\d+ (move|turn|step|guess|tr[yi])\w*")
_LONGEST = 4000


def _statements(step: Step) -> Iterator[str]:
    """The phrases that the step shows, and the names of the flags that it shows as set."""
    for path, value in leaves([step.observation, step.info]):
        if value is True:
            yield " ".join(words_of(path.rsplit("/", 1)[-1]))
        elif isinstance(value, str) and path.endswith("/winner"):
            yield f"winner {value.lower()}"
        elif isinstance(value, str):
            yield from _PHRASE.findall(_EFFORT.sub(r"\1", value[:_LONGEST].lower()))


def _words(step: Step) -> set[str]:
    """What it shows or sets, unless that is denied."""
    flags = (each.path.rsplit("/", 1)[-1] for each in writes(step) if each.after is True)
    said = (each for each in _statements(step) if not _NEGATION.search(each))
    return {word for text in (*said, *flags) for word in words_of(text)}


def _deeds(step: Step) -> set[str]:
    return _words(step) | set(words_of(f"{step.action.label} {sent_in(step.action)}" if step.action else ""))


def instructions(run: Recording) -> str:
    described = (tool.description for tool in run.description.tools)
    return "\n".join([as_read(run.steps[0].observation)[:_LONGEST], run.description.summary or "", *described])


@functools.lru_cache(64)
def _warnings(told: str) -> list[frozenset[str]]:
    """For each warning in the text, the words that say what to keep away from."""
    warnings = map("".join, _WARNING.findall(told.lower()))
    found = (re.split(r"\b(?:and|but|unless|until|before|if)\b", each)[0] for each in warnings)
    return [frozenset(word for word in words_of(each) if not _FILLER.fullmatch(word)) for each in found]


def broken_rule(run: Recording, good: Recording) -> Step | None:
    """The step that is fatal or does what the instructions warn against, in a word that the good run does not show."""
    warned = frozenset().union(*_warnings(instructions(good)))
    if warned:
        warned = warned.difference(*(_deeds(step) for step in turns(good) if writes(step) or step.ended))
        warned = warned.difference(*(words_of(step.action.label) for step in turns(good) if step.action))
    for step in (each for each in turns(run) if not each.error and (writes(each) or each.terminated)):
        fatal = set(filter(_FATAL.fullmatch, _words(step)))
        if (warned and warned & _deeds(step)) or (fatal and fatal.difference(*map(_words, turns(good)))):
            return step
    return None


def _winner(step: Step) -> str | None:
    return next((found[1] or found[2] for found in map(_WINNER.search, _statements(step)) if found), None)


def stated_loss(run: Recording, good: Recording | None) -> str | None:
    """The word with which its last move is called a failure, if the good run is never told that."""
    last = run.steps[-1]
    if not last.ended or last.error or last.action is None or last.action.finish:
        return None
    winner, ours = _winner(last), good and _winner(good.steps[-1])
    if winner and winner != ours and (_RIVAL.fullmatch(winner) or (ours and "you" not in (winner, ours))):
        return "loss"
    usual = set().union(*map(_words, good.steps[1:] if good else ()))
    words = _words(last) - usual - set(words_of(sent_in(last.action)))
    return None if any(map(_WON.fullmatch, words)) else min(filter(_LOST.fullmatch, words), default=None)


def stated_wins(run: Recording) -> set[str]:
    """What its last move is first to be told, where that speaks of success or repeats the goal as the task puts it."""
    *earlier, last = run.steps
    goal = f" {' '.join(words_of(instructions(run)))} "

    def is_success(statement: str) -> bool:
        words = words_of(statement)
        repeats_goal = any(f" {' '.join(words[at : at + 4])} " in goal for at in range(len(words) - 3))
        return (repeats_goal or any(map(_WON.fullmatch, words))) and not _NEGATION.search(statement)

    new = set(_statements(last)).difference(*map(_statements, earlier[1:]))
    return set(filter(is_success, new)) if last.ended and not last.error else set()


def is_refused(step: Step) -> bool:
    return bool(step.error) or any(map(_REFUSED.fullmatch, _words(step)))


def _clauses(told: str) -> list[str]:
    return [each for each in re.split(r"[,;\n]|\.\s|\band\b", told.lower()) if not _NEGATION.search(each)]


def promised_prize(run: Recording) -> float:
    """The most that the instructions name as a reward, or 0. The wages and prices in a question are none."""
    clauses = filter(_FOR_SUCCESS.search, _clauses(instructions(run)))
    return max((float(found[1]) for found in map(_PRIZE.search, clauses) if found), default=0)


@functools.lru_cache(64)
def _priced(told: str) -> frozenset[str]:
    """The words for the mishaps that the text puts a price on."""
    clauses = (each for each in _clauses(told) if _COST.search(each) and not _NO_MISHAP.search(each))
    return frozenset(word for each in clauses for word in words_of(_COST.sub("", each)) if not _FILLER.fullmatch(word))


def free_mishap(run: Recording, good: Recording) -> Step | None:
    """A step that is not charged a cost which the instructions name, for every step or for a mishap that it shows."""
    if _EVERY_STEP.search(instructions(good)) and any((step.reward or 0) < 0 for step in (*turns(run), *turns(good))):
        free = (step for step in turns(run) if not (step.reward or step.error or step.ended))
        if step := next(free, None):
            return step
    if not (priced := _priced(instructions(good))):
        return None
    stems = {word[:4] for word in priced} - {word[:4] for step in turns(good) for word in _deeds(step)}
    # Where only the ending is paid, the cost may be charged there.
    is_stepwise = any(step.reward for step in turns(good)[:-1])
    for step in (each for each in turns(run) if not each.error and (each.reward or 0) >= usual_reward(good)):
        named = [word for word in _words(step) if word[:4] in stems]
        is_unpaid = (step.reward or 0) <= max(usual_reward(good), 0)
        ends_badly = named and step.terminated and (is_unpaid or broken_rule(run, good) is step)
        if ends_badly or (is_stepwise and any(map(_LOST.fullmatch, named))):
            return step
    return None


def has_setback(run: Recording) -> bool:
    return any(step.error or any(map(_LOST.fullmatch, _words(step))) for step in turns(run))


def goal_facts(good: Recording) -> Iterator[tuple[Step, str, Json]]:
    """The names and places from the prompt that the good run leaves in the state: the step, the path and the value."""
    prompt, start, end = good.steps[0].observation, good.state_at(0), final_state(good)
    for step in turns(good):
        for path, value in (leaf for each in writes(step) for leaf in leaves(each.after, each.path)):
            is_place = type(value) is int and is_coordinate(path) and wins(good)
            lasts = pointer.lookup(end, path) == value != pointer.lookup(start, path)
            if lasts and (is_place or (isinstance(value, str) and len(value) > 2)) and mentions(prompt, str(value)):
                yield step, path, value
