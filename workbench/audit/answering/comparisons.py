"""What the grader compares an answer with, as its trace shows."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from workbench.audit.answering.reading import text_of
from workbench.audit.cases import Case
from workbench.model.cancellation import raise_if_cancelled
from workbench.model.errors import WorkbenchError
from workbench.model.json_text import json_or
from workbench.model.session import Recording
from workbench.model.trace import Note, Series
from workbench.play.scratch import explain

_COMPARISON = re.compile(r"(.+?) (==|!=|not in|in) (.+) → (?:True|False)")
_MOST_TERMS = 3


def compared_with(case: Case, run: Recording, sent: str) -> list[Any]:
    """The values that the last step's terms test `sent` against, for equality or membership."""
    found: list[Any] = []
    last = run.steps[-1]
    if "trace" not in case.description.abilities or last.error or last.replies:
        return found
    for term in [term for term in last.terms if term.source][:_MOST_TERMS]:
        try:
            trace = explain(case.runner.opened, run, last.index, term.key).trace
        except WorkbenchError:
            raise_if_cancelled()
            continue
        found += (value for note in _notes(trace.calls) for value in _other_side(note, sent.casefold()))
    return list({text_of(value): value for value in found if value not in (None, "", [], {})}.values())


def _notes(calls: Iterable[Series]) -> Iterator[Note]:
    for run in (run for series in calls for run in series.runs):
        yield from run.notes
        yield from _notes(run.inner)


def _other_side(note: Note, sent: str) -> Iterator[Any]:
    if note.sign or not (found := _COMPARISON.fullmatch(note.text)):
        return
    in_full = (value.content for value in note.values)
    left, right = (next(in_full, None) if text.endswith("…") else json_or(text) for text in found.group(1, 3))
    is_left, is_right = (sent in text_of(side).casefold() for side in (left, right))
    if is_left != is_right:
        ours, other = (left, right) if is_left else (right, left)
        # A match may be compared as a list of one.
        is_one_of = found[2].endswith("in") or (isinstance(ours, list) and len(ours) == 1)
        yield from other if is_one_of and isinstance(other, list) else [other]
