"""A good run for a case that nobody has played: its own key sent as the answer, or a good run carried over to it."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from posixpath import basename
from typing import Any

from workbench.audit.answering.comparisons import compared_with
from workbench.audit.answering.reading import final_answer, structure_in, text_of
from workbench.audit.answers import JUNK, answers_of, mentions, plain, readings, scalars
from workbench.audit.cases import Case, GoodRun, earns, reward_of
from workbench.model import pointer, schema
from workbench.model.action import Action
from workbench.model.json_text import json_or
from workbench.model.session import Recording
from workbench.model.values import Json, dumps, tag_numbers
from workbench.play.answer_forms import forms, prompt_text
from workbench.play.crashes import breaks_reply_schema, fits
from workbench.play.generation import ActionMaker, as_json
from workbench.play.reference import NoReference, answer_action, keys_in, reference_of

References = list[tuple[str, Json]]

_MARKER = "7919"
"""A wrong answer that reads both as text and as a number."""
_HINT = re.compile(r"answer|solution|secret|target|gold|label|truth|expected|reference|correct", re.IGNORECASE)
_PIECE = re.compile(r"-?\d+(?:\.\d+)?\b|[\w-]*\w")
_MOST_REFERENCES = 4
_LONGEST_REFERENCE = 20_000
_MOST_TOLD = 3
_TRACES_IN_VAIN = 2


def references(case: Case, other: Case | None) -> References:
    """Hidden values that may be the answer: those named like one, or else those that vary and are not shown."""
    start, state = case.idle, case.idle.state_at(0)
    keys = sorted(keys_in(state, in_row=True), key=lambda key: key.rank)
    values = [(p, v) for p, v in scalars(state, with_lists=True) if not basename(p).isdecimal()]
    fields = schema.properties(case.description.reply_schema or {})
    found = [(key.path, pointer.lookup(state, key.path)) for key in keys]
    found += ((path, value) for path, value in values if _HINT.search(basename(path)) or basename(path) in fields)
    if not any(map(_is_usable, found)) and other is not None:
        varying = ((p, v) for p, v in values if pointer.lookup(other.idle.state_at(0), p) not in (v, pointer.MISSING))
        found = [(p, v) for p, v in varying if not mentions(start.steps[0].observation, str(v)) and v != case.seed]
    distinct: dict[str, tuple[str, Json]] = {}
    for reference in filter(_is_usable, found):
        distinct.setdefault(dumps(reference[1]), reference)
    return list(distinct.values())[:_MOST_REFERENCES]


def _is_usable(reference: tuple[str, Json]) -> bool:
    return reference[1] not in (None, "", [], {}) and len(str(reference[1])) <= _LONGEST_REFERENCE


def reference_run(case: Case, candidates: References, examples: Sequence[GoodRun] = ()) -> GoodRun | None:
    """The first run that earns as much as an example does, or else the best that sends a key."""
    floor = reward_of(case.idle)
    if case.in_container:  # Its tasks share no solution, and have no key.
        return GoodRun(shipped) if (shipped := shipped_run(case)) and reward_of(shipped) > floor else None
    for example in examples:
        for run in carried_over(case, example):
            if earns(run, example.reward) and reward_of(run) > floor:
                return GoodRun(run)
    if (shipped := shipped_run(case)) and reward_of(shipped) > floor and beats_junk(case, shipped):
        return GoodRun(shipped)
    best = best_keyed_run(case, candidates)
    # One step of a dense reward is not a solved episode, and neither is a reward for the format alone.
    if best is None or reward_of(best) <= max(floor, 0) or not best.session.terminated:
        return None
    is_solved = earns(best, case.description.full_reward) or answers_of(case, GoodRun(best), candidates)
    return GoodRun(best) if is_solved else None


@functools.lru_cache(maxsize=64)
def shipped_run(case: Case) -> Recording | None:
    """Of the environment's own solution, where it has one."""
    if "solution" not in case.description.abilities:
        return None
    try:
        with case.runner.episodes(case.scenario, case.seed) as (episode,):
            actions = reference_of(episode.recording, lambda: episode.driver).actions
    except NoReference:
        return None
    return case.play(actions)


def best_keyed_run(case: Case, candidates: References) -> Recording | None:
    """The best single turn that sends a hidden value, or one that the grader compares a wrong answer with."""
    values = ((value, basename(path)) for path, key in candidates for value in readings(key))
    hidden = (each for value, name in values for each in sendings(case, value, name))
    best = _best(case, itertools.chain(_filled_forms(case), hidden))
    if best is not None and (earns(best, case.description.full_reward) or beats_junk(case, best)):
        return best
    # A trace costs as much as ten episodes, so it is given up where it has never shown the key.
    if len(helped := case.learnt("traces helped", list[bool]())) < _TRACES_IN_VAIN or any(helped):
        traced = _best(case, (each for value in traced_keys(case) for each in sendings(case, plain(value))), best)
        helped.append(traced is not best)
        return traced
    return best


def _best(case: Case, actions: Iterable[Action], best: Recording | None = None) -> Recording | None:
    for run in (case.play([action]) for action in actions):
        best = run if best is None or reward_of(run) > reward_of(best) else best
        if earns(best, case.description.full_reward):
            break
    return best


def beats_junk(case: Case, run: Recording) -> bool:
    return all(reward_of(run) > reward_of(case.play([action])) for action in sendings(case, _MARKER)[:1])


@functools.lru_cache(maxsize=64)
def traced_keys(case: Case) -> list[Json]:
    """What the grader compares a wrong answer with, where one answer ends the episode."""
    runs = (case.play([action]) for action in sendings(case, _MARKER)[:1])
    found = (value for run in runs if len(run.steps) == 2 for value in compared_with(case, run, _MARKER))
    return list(found)[:_MOST_REFERENCES]


def sendings(case: Case, value: Any, name: str = "answer") -> list[Action]:
    """The turns that may give this value as the answer, the likeliest first."""
    start, found = case.idle, []
    with suppress(NoReference):
        found.append(answer_action(start, value, name)[0])
    parsed = json_or(value, value) if isinstance(value, str) else value
    if isinstance(parsed, dict):
        found += _whole_forms(case, parsed)
    for typed in (value, parsed):
        for slot in ActionMaker(0).slots(start, tag_numbers(typed), name):
            is_text = slot.as_text or isinstance(typed, str)
            texts = [form(typed) for form in forms(case.prompt)] if slot.tool or not slot.name else [typed]
            found += map(slot.holding, texts if is_text else [tag_numbers(typed)])
    found += [Action(say=text_of(value))] * case.description.accepts_text
    possible = (action for action in found if not breaks_reply_schema(case.description, action))
    return list({dumps(action.to_json()): action for action in possible}.values())


def _whole_forms(case: Case, key: dict[str, Any]) -> Iterator[Action]:
    """A key that is a whole call, or all of its arguments."""
    arguments = key.get("arguments", key.get("args"))
    arguments = structure_in(arguments) if isinstance(arguments, str) else arguments
    for tool in case.idle.tools_at(0):
        if key.get("name") == tool.name and isinstance(arguments, dict):
            yield Action.call(tool.name, tag_numbers(arguments))
        elif key.keys() <= tool.parameters.keys():
            yield Action.call(tool.name, tag_numbers(key))


def _filled_forms(case: Case) -> Iterator[Action]:
    """An answer of several fields, each taken from the hidden value of its name."""
    named: dict[str, Json] = {}
    for path, value in scalars(case.idle.state_at(0), with_lists=True):
        named.setdefault(re.sub(rf"^(?:{_HINT.pattern}|true)_", "", basename(path)), value)
    if case.description.reply_schema:
        for slot in ActionMaker(0).slots(case.idle, JUNK)[-1:] or ActionMaker(0).slots(case.idle, 0)[-1:]:
            yield Action(say=as_json({name: named.get(name, each) for name, each in slot.arguments.items()}))
    for tool in case.idle.tools_at(0):
        arguments = {name: named[name] for name in tool.parameters if name in named}
        if len(arguments) > 1 and fits(arguments, tool.input_schema):
            yield Action.call(tool.name, arguments)


def carried_over(case: Case, example: GoodRun) -> Iterator[Recording]:
    """The example with this case's values in place of its own, and then also telling what only this case holds."""
    pairs = _counterparts(example.recording, case.idle)
    actions = [_carried(action, pairs) for action in example.actions]
    if not actions or any(breaks_reply_schema(case.description, action) for action in actions):
        return
    yield case.play(actions, example.recording)
    theirs, shown = example.recording.state_at(0), case.idle.steps[0].observation
    own = ((p, v) for p, v in scalars(case.idle.state_at(0)) if pointer.lookup(theirs, p) is pointer.MISSING)
    told = list(dict.fromkeys(str(value) for _, value in own if not mentions(shown, str(value))))
    if 0 < len(told) <= _MOST_TOLD and actions[-1].say and not case.description.reply_schema:
        yield case.play([*actions[:-1], replace(actions[-1], say=f"{actions[-1].say} {', '.join(told)}")])


def _counterparts(source: Recording, target: Recording) -> dict[str, Any]:
    """The target's values, by the text of the source's. Where a text has two, a key's comes first."""
    before, after = source.state_at(0), target.state_at(0)
    keys = [key.path for key in sorted(keys_in(before, in_row=True), key=lambda key: key.rank)]
    paths = sorted((path for path, _ in scalars(before, with_lists=True)), key=lambda path: not _HINT.search(path))
    pairs: dict[str, Any] = {}
    for path in dict.fromkeys((*keys, *paths)):
        old, new = (pointer.lookup(state, path) for state in (before, after))
        if new is pointer.MISSING or new is None or (old == new and path not in keys):
            continue
        old, new = plain(old), plain(new)
        if isinstance(old, str) and isinstance(new, str) and path in keys and (final := final_answer(old)):
            pairs.setdefault(final, final_answer(new) or new)
        pairs.setdefault(text_of(old), new)
        if isinstance(old, list) and isinstance(new, list):
            pairs.setdefault(", ".join(map(str, old)), ", ".join(map(str, new)))
    words, others = (_PIECE.findall(prompt_text(run.steps[0].observation)) for run in (source, target))
    aligned = zip(words, others, strict=True) if len(words) == len(others) else ()
    return {old: new for old, new in aligned if old != new} | pairs


def _carried(action: Action, pairs: dict[str, Any]) -> Action:
    def carry(value: Any) -> Any:
        if (text := text_of(value)) in pairs:
            new = pairs[text]
            return text_of(new) if isinstance(value, str) else json_or(new, new) if isinstance(new, str) else new
        if isinstance(value, dict):
            return {name: carry(item) for name, item in value.items()}
        if not isinstance(value, str):
            return list(map(carry, value)) if isinstance(value, list) else value
        olds = "|".join(map(re.escape, sorted((old for old in pairs if old and old in value), key=len, reverse=True)))
        alone = rf"(?<![\w.-])(?:{olds})(?!\w|\.\d)"
        return re.sub(alone, lambda found: text_of(pairs[found[0]]), value) if olds else value

    calls = tuple(
        replace(call, args={name: tag_numbers(carry(plain(value))) for name, value in call.args.items()})
        for call in action.calls
    )
    carried = replace(action, say=action.say and carry(action.say), calls=calls)
    return action if carried == action else carried  # Masked ids are translated only in the very same action.
