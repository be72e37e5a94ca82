"""Finding the replies that judges have already given."""

from __future__ import annotations

import contextlib

from workbench.llm.asking import pooled
from workbench.model.errors import InputError
from workbench.model.model_calls import not_sent
from workbench.model.session import Recording
from workbench.model.step import ModelReply
from workbench.store.sessions import Store

HOW_TO_ASK = "Add --ask-judges to call the model."


def stored_replies(store: Store, recording: Recording, inherited: bool = True) -> tuple[ModelReply, ...]:
    """Its own; then those that were asked for on a later replay; then those of the sessions that it came from."""
    groups, seen = [recording.replies], {recording.session.id}
    while True:
        groups += _from_grades(store, recording.session.id)
        parent = recording.session.parent
        if not inherited or parent is None or parent in seen or not (found := store.load_needed(parent)):
            return pooled(groups)
        seen.add(parent)
        recording = found
        groups.append(recording.replies)


def _from_grades(store: Store, session: str) -> list[tuple[ModelReply, ...]]:
    groups = []
    for grade in store.grades(session):
        written = grade.detail.get("replies") if isinstance(grade.detail, dict) else None
        if grade.grader == "environment" and isinstance(written, list):
            with contextlib.suppress(InputError):  # An imported grade may hold anything.
                groups.append(tuple(map(ModelReply.from_json, written)))
    return groups


def unasked_line(recording: Recording) -> str | None:
    """Says which term first went without a reply, if any did."""
    for step in recording.steps:
        if step.unsent:
            return f"step {step.index}: the reward is unknown. {not_sent(step.unsent[0])}"
        for reply in (each for each in step.replies or () if each.text is None):
            who = reply.term or "the grader"
            return f"step {step.index}: {who} is not scored: no stored reply fits its question to {reply.model}."
    return None
