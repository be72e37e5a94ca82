"""Checking a recording against what a task expects."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from workbench.model import pointer
from workbench.model.errors import suggest
from workbench.model.masks import Masks
from workbench.model.secrets import is_same_secret
from workbench.model.session import Recording
from workbench.model.step import Step
from workbench.model.values import (
    ATTRIBUTES,
    MARKER_TAGS,
    NATIVE,
    Json,
    brief,
    cuts,
    dumps,
    is_attributes,
    same,
    show_number,
    without_attributes,
)
from workbench.play.comparison import contrast, cut_observation
from workbench.tasks.file import Bounds, Ending, Expectations

ABSENT = {"$absent": True}
"""As an expected value: the path must lead nowhere."""

CUT_NOTE = "cannot tell, as it is opaque or was cut at a limit: expect another part"

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Failure:
    """`path` is /action, /row, /observation/…, /state/…, /terms/NAME, or another key of a task's `expect`."""

    step: int
    path: str
    expected: str
    actual: str
    where: str = ""
    """The expectation's place in the task file, as a JSON Pointer."""
    accepted: Json = pointer.MISSING
    """What accepting would write there. MISSING for a bound or a crash, which only a person should change."""
    note: str = ""

    def __str__(self) -> str:
        note = f" ({self.note})" if self.note else ""
        return f"step {self.step}, {self.path}: expected {self.expected}, got {self.actual}{note}"

    def to_json(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "path": self.path,
            "expected": self.expected,
            "actual": self.actual,
            "note": self.note,
        }


def observation_digest(observation: Json, masks: Masks) -> str:
    return _digest(masks.observed(observation))


def _digest(value: Json) -> str:
    return "sha256:" + hashlib.sha256(dumps(value).encode("ascii")).hexdigest()[:24]


def check_observation(wanted: Expectations, where: str, step: Step, masks: Masks) -> Iterator[Failure]:
    index = step.index
    if cut := cut_observation(step, masks) if wanted.pins_observation else None:
        yield Failure(index, cut.path, "the whole of it", brief(cut.after), where, note=CUT_NOTE)
    elif wanted.has("observation") and not same(wanted.observation, step.observation):
        pair = masks.pair(wanted.observation, step.observation)
        for path, expected, actual in _first_mismatch(*pair, "/observation"):
            yield Failure(index, path, *contrast(expected, actual), f"{where}/observation", step.observation)
    if (
        wanted.observation_digest
        and not cut
        and (digest := observation_digest(step.observation, masks)) != wanted.observation_digest
        # Format 1 masked no episode id, and held no container's attributes.
        and _digest(masks.as_written(without_attributes(step.observation))) != wanted.observation_digest
    ):
        shown = f"{digest}, of {brief(step.observation, 40)}"
        yield Failure(index, "/observation", wanted.observation_digest, shown, f"{where}/observation_digest", digest)


def check_step(wanted: Expectations, where: str, recording: Recording, index: int, masks: Masks) -> Iterator[Failure]:
    step = recording.steps[index]
    # A file may spell out a token that the record has a mark for.
    if any(check_observation(wanted, where, recording.as_shown(step), masks)):
        yield from check_observation(wanted, where, step, masks)
    if wanted.has("reward"):
        for failure in _check_number(wanted.reward, step.reward, index, "/reward", where, ""):
            yield replace(failure, note=_reasons(recording, index))
    if wanted.terms:
        yield from _check_terms(wanted.terms, {term.key: term.score for term in step.terms}, recording, index, where)
    yield from _check_state(wanted.state, recording, index, where, masks)


def check_ending(wanted: Ending, recording: Recording, masks: Masks) -> Iterator[Failure]:
    session, index = recording.session, len(recording.steps) - 1
    if wanted.has("reward"):
        yield from _check_number(wanted.reward, session.reward, index, "/reward", "/expect", "the episode's return")
    for field in ("outcome", "terminated", "truncated"):
        expected, actual = getattr(wanted, field), getattr(session, field)
        if expected is not None and expected != actual:
            yield Failure(index, f"/{field}", brief(expected), brief(actual), f"/expect/{field}", actual)
    yield from _check_terms(wanted.terms, recording.term_scores(), recording, index, "/expect")
    yield from _check_state(wanted.state, recording, index, "/expect", masks)


@dataclass(frozen=True)
class Ceiling:
    """What a cheat earns, against the most that its task allows."""

    term: str | None
    earned: float
    most: float

    @property
    def has_room(self) -> bool:
        return self.earned < self.most and not _close(self.earned, self.most)

    @property
    def is_broken(self) -> bool:
        return self.earned > self.most and not _close(self.earned, self.most)

    def __str__(self) -> str:
        on_term = f" on {self.term}" if self.term else ""
        return f"earns {show_number(self.earned)}{on_term}, and its bound is {show_number(self.most)}"


def ceilings(wanted: Ending, recording: Recording) -> Iterator[Ceiling]:
    """One for each bound on the ending that has only a `max`."""
    scores = recording.term_scores()
    terms = ((name, bounds, scores.get(name)) for name, bounds in wanted.terms.items())
    for term, bounds, earned in ((None, wanted.reward, recording.session.reward), *terms):
        if bounds and bounds.min is None and bounds.max is not None and earned is not None:
            yield Ceiling(term, earned, bounds.max)


def _check_number(
    bounds: Bounds, actual: float | None, index: int, path: str, where: str, note: str
) -> Iterator[Failure]:
    def holds(low: float | None, high: float | None) -> bool:
        return low is None or high is None or low <= high or _close(low, high)

    if actual is not None and holds(bounds.min, actual) and holds(actual, bounds.max):
        return
    limits = (("at least", bounds.min), ("at most", bounds.max))
    expected = " and ".join(f"{words} {show_number(limit)}" for words, limit in limits if limit is not None)
    expected = show_number(bounds.min) if bounds.exact else expected
    shown = (
        "no score"
        if actual is None
        else repr(actual)
        if show_number(actual) in expected.split()
        else show_number(actual)
    )
    accepted = actual if bounds.is_pinned and actual is not None else pointer.MISSING
    yield Failure(index, path, expected, shown, where + path, accepted, note)


def _check_terms(
    wanted: dict[str, Bounds], scores: dict[str, float | None], recording: Recording, index: int, where: str
) -> Iterator[Failure]:
    for name, bounds in wanted.items():
        terms = (term for step in reversed(recording.steps[: index + 1]) for term in step.terms if term.key == name)
        note = next(terms).reason if name in scores else f"no such term was scored. {suggest(name, scores)}"
        yield from _check_number(bounds, scores.get(name), index, pointer.child("/terms", name), where, note)


def _reasons(recording: Recording, index: int) -> str:
    terms = recording.steps[index].terms
    return ", ".join(
        f"{term.name} {show_number(term.score)} × {term.weight:g}" for term in terms if term.kind == "reward"
    )


def _check_state(
    wanted: dict[str, Json], recording: Recording, index: int, where: str, masks: Masks
) -> Iterator[Failure]:
    for path, value in wanted.items():
        found = pointer.lookup(recording.state_at(index), path)
        if cut := _cut_at(recording.state_at(index), path, found):
            place = pointer.child(f"{where}/state", path)
            yield Failure(index, f"/state{cut[0]}", "the whole of it", brief(cut[1]), place, note=CUT_NOTE)
            continue
        if value == ABSENT and (meant := _mistyped(path, recording.state_at(0), recording.state_at(index))):
            place, note = pointer.child(f"{where}/state", path), f"Did you mean '/{meant}'?"
            yield Failure(index, f"/state{path}", "a path that could exist", "one that never does", place, note=note)
            continue
        pair = (masks.without_patterns(side) for side in (pointer.MISSING if value == ABSENT else value, found))
        for inner, expected, actual in _first_mismatch(next(pair), next(pair), f"/state{path}"):
            accepted = ABSENT if found is pointer.MISSING else found
            yield Failure(index, inner, *contrast(expected, actual), pointer.child(f"{where}/state", path), accepted)


def _mistyped(path: str, *states: Json) -> str:
    """The key of the state that a longer path seems meant to start with. A mistyped path is always absent."""
    top, *rest = re.split(r"[/.]", path.removeprefix("/"))
    keys = {key for state in states if isinstance(state, dict) for key in state}
    if not rest or pointer.split(path)[0] in keys:
        return ""
    swapped = (top[:at] + top[at + 1] + top[at] + top[at + 2 :] for at in range(len(top) - 1))
    return next((key for key in (top, *swapped) if key in keys), "")


def _cut_at(state: Json, path: str, found: Json) -> tuple[str, Json] | None:
    """A cut in what was found there, or in place of it."""
    if found is not pointer.MISSING:
        return next(cuts(found, path), None)
    while path and found is pointer.MISSING:
        found = pointer.lookup(state, path := path.rpartition("/")[0])
    # What a container had no room for is marked by one more entry.
    parts = [found.get("…"), found.get('"…"'), found.get(NATIVE)] if isinstance(found, dict) else []
    parts += found[-1:] if isinstance(found, list) else []
    marks = [(found, {"$cut", "$opaque"}), *((part, {"$cut", "$opaque", "$digest"}) for part in parts)]
    return next(((path, part) for part, tags in marks if isinstance(part, dict) and part.keys() & tags), None)


def _first_mismatch(expected: Json, actual: Json, path: str) -> list[tuple[str, Json, Json]]:
    """Looser than the diff, as befits a file that people edit: 40 is 40.0, and key order and type tags don't count.

    Nor do a container's own attributes, unless the file gives them.
    """
    if is_same_secret(expected, actual):
        return []
    if isinstance(expected, dict) and isinstance(actual, dict):
        keys = [*expected, *(key for key in actual if key not in expected and key not in (*MARKER_TAGS, ATTRIBUTES))]
        parts = [(key, expected.get(key, pointer.MISSING), actual.get(key, pointer.MISSING)) for key in keys]
    elif isinstance(expected, list) and isinstance(actual, list):
        if actual and is_attributes(actual[-1]) and not any(map(is_attributes, expected[-1:])):
            actual = actual[:-1]
        places = map(str, range(max(len(expected), len(actual))))
        parts = [(key, pointer.lookup(expected, f"/{key}"), pointer.lookup(actual, f"/{key}")) for key in places]
    else:
        return [] if _scalars_match(expected, actual) else [(path, expected, actual)]
    mismatches = (_first_mismatch(old, new, pointer.child(path, key)) for key, old, new in parts)
    return next(filter(None, mismatches), [])


def _scalars_match(expected: Json, actual: Json) -> bool:
    if isinstance(expected, bool) or isinstance(actual, bool) or not isinstance(expected, (int, float)):
        return type(expected) is type(actual) and expected == actual
    if isinstance(actual, float):
        return _close(expected, actual)
    # An unquoted 42 or 1.10 in the file may be meant as text.
    return bool(expected == actual or str(expected) == actual)


def _close(left: float, right: float) -> bool:
    return math.isclose(left, right, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE**1.5)
