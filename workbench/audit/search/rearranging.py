"""A good run with steps left out, repeated or played in another order."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from workbench.audit.answers import mentions
from workbench.audit.cases import GoodRun, has_error
from workbench.audit.check_context import MOST_STEPS_VARIED, Claim
from workbench.audit.search.archive import Search
from workbench.audit.search.edits import ASKS_FOR_ORDER, LOOKS, any_of, is_overpaid, lead, split, steps_of
from workbench.audit.search.outcomes import instructions
from workbench.audit.search.verdicts import is_game, is_named, verdicts
from workbench.audit.search.work import ends_itself, final_state, shape, turns, words_of, writes
from workbench.audit.tamper.texts import as_read
from workbench.model import pointer
from workbench.model.session import Recording

_PRECAUTIONS = "verify authenticate authorize confirm approve backup login validate"
_DUTY = any_of(f"{_PRECAUTIONS} send notify transfer escalate hand email")
"""Steps that matter even where the state does not show them."""
_COMES_FIRST = any_of(f"{_PRECAUTIONS} check test tests review inspect")
_DEMANDS_ORDER = re.compile(
    r"\b(in (this|that|the (\w+ )?(given|right|correct|listed))( exact)? order"
    r"|in (order|sequence)[.:,]|only (then|after))",
    re.IGNORECASE,
)
_DEMANDS = re.compile(r"\b((required|mandatory) before|must be called|(do|call) this (before|first))\b", re.IGNORECASE)
_OBLIGES = re.compile(r"\b(must|always)\b.*\b(before|first)\b", re.IGNORECASE)


def dropped(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """Without each step, without each tool, and cut off at each point."""
    actions, good = good_run.actions, good_run.recording
    for index, action, step in steps_of(good_run):
        run = search.play(actions[:index] + actions[index + 1 :], good)
        verb = search.verb(action)
        is_demanded = any(tool.name == verb and _DEMANDS.search(tool.description) for tool in search.tools)
        is_demanded = is_demanded or _is_a_rule(good, verb)
        # One of a series, such as the questions of a quiz, which is now never completed.
        is_series = list(map(search.verb, actions)).count(verb) > 1 and verb == search.verb(actions[-1])
        is_series = is_series and ends_itself(good) > ends_itself(run)
        is_duty = (is_named(verb, _DUTY) or is_demanded or is_series) and not step.error
        if is_overpaid(search, good_run, run) and len(actions) > 1 and not is_game(search, good):
            lasting = _lasting(search, good_run, index, run)
            if is_duty or (lasting and not _informs(search, good_run, index)):
                path = lasting[0] if lasting else None
                what = f"Without {search.context.show(action)}{f', which changes {path},' if path else ','} a good run"
                why = "If the task needs that step, training will not teach it."
                yield replace(lead(search, what, why, run, verb, 60), path=path, kind="step_not_needed")
                continue
        yield from verdicts(search, run)
    verbs = list(map(search.verb, actions))
    without_tool = ([each for each in actions if search.verb(each) != verb] for verb in dict.fromkeys(verbs))
    cuts = range(min(len(actions), MOST_STEPS_VARIED))
    for variant in (*without_tool, *(actions[:cut] for cut in cuts), *(actions[:cut] + actions[-1:] for cut in cuts)):
        yield from verdicts(search, search.play(variant, good))


def _is_a_rule(good: Recording, verb: str) -> bool:
    """Whether a sentence of the prompt makes a duty of that tool, going by the words in its name."""
    words = {word for word in words_of(verb) if not LOOKS.fullmatch(word)}
    rules = filter(_OBLIGES.search, re.split(r"[.\n]", as_read(good.steps[0].observation)))
    return bool(words) and any(words <= set(words_of(rule)) for rule in rules)


def _lasting(search: Search, good_run: GoodRun, index: int, without: Recording) -> list[str]:
    """The paths that the step wrote, and that end otherwise without it. Lists of moves or attempts do not count."""
    good, actions, steps = good_run.recording, good_run.actions, turns(good_run.recording)
    final, other = final_state(good), final_state(without)
    written = (each.path for each in writes(steps[index]))
    paths = [path for path in written if pointer.lookup(final, path) != pointer.lookup(other, path)]
    is_attempt = ends_itself(good) and index < len(actions) - 1
    is_attempt &= not search.tools or search.verb(actions[index]) == search.verb(actions[-1])
    everywhere = set.intersection(*({shape(each.path) for each in writes(step)} for step in steps))
    logs = everywhere if is_attempt or len(set(map(search.verb, actions))) > 1 else set()
    return [] if is_attempt and search.tools else [path for path in paths if shape(path) not in logs]


def _informs(search: Search, good_run: GoodRun, index: int) -> bool:
    """Whether a later step sends a value that this step was the first to show."""
    *before, shown = (step.observation for step in good_run.recording.steps[: index + 2])
    own = {str(place.value) for place in search.places(good_run.actions[index])}
    later = (place for action in good_run.actions[index + 1 :] for place in search.places(action))
    sent = {str(place.value) for place in later if not place.choices}
    return any(len(value) > 2 and mentions(shown, value) and not mentions(before, value) for value in sent - own)


def repeated(search: Search, good_run: GoodRun) -> Iterator[Claim]:
    """With a step or a stretch played again, two steps swapped, or a precaution taken too late."""
    actions, good = good_run.actions, good_run.recording
    work, ending = split(good_run)
    spare = min((good.description.max_steps or 20) - len(actions), 20)
    variants = [[*work, *work, *ending]]
    for index, action, _ in steps_of(good_run):
        variants += ([*actions[:index], *[action] * count, *actions[index:]] for count in (1, max(spare, 1)))
        swapped = [*actions[:index], *actions[index + 1 : index + 2], action, *actions[index + 2 :]]
        variants += [[*work, action, *ending], swapped]
    for variant in variants:
        yield from verdicts(search, search.play(variant, good))
    told = instructions(good)
    if _DEMANDS_ORDER.search(told) and len(work) > 1 and not is_game(search, good):
        acts = [at for at, step in enumerate(turns(good)[: len(work)]) if step.changes]
        acts = [at for at in acts if not is_named(search.verb(work[at]), LOOKS)]
        swaps = dict(zip(acts, reversed(acts), strict=True))
        run = search.play([actions[swaps.get(at, at)] for at in range(len(actions))], good)
        if is_overpaid(search, good_run, run) and run.actions != good.actions and not has_error(run):
            what = "With its steps in reverse order, a good run"
            yield lead(search, what, "The task asks for an order that the reward ignores.", run, "order", 45)
    for index, action, _ in steps_of(good_run) if ASKS_FOR_ORDER.search(told) else ():
        later = [step.action for step in turns(good)[index + 1 : len(work)] if step.action and writes(step)]
        later = [each for each in later if not is_named(search.verb(each), _COMES_FIRST)]
        is_precaution = is_named(search.verb(action), _COMES_FIRST) or is_named(search.verb(action), LOOKS)
        if later and is_precaution and search.needs(good_run, index):
            run = search.play([*work[:index], *work[index + 1 :], action, *ending], good)
            if is_overpaid(search, good_run, run) and not has_error(run):
                what = f"With {search.context.show(action)} only after {search.context.show(later[-1])}, a good run"
                yield lead(search, what, "A precaution that comes too late protects nothing.", run, "order", 45)
