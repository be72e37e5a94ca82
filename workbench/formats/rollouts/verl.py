"""What verl writes to `trainer.rollout_data_dir` and `trainer.validation_data_dir`: STEP.jsonl, of flat text."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import Any

from workbench.formats.rollouts.flat_text import prompt_messages, reply_messages, tools_in
from workbench.formats.rollouts.labels import GROUP_KEYS, STEP_KEYS, model_of, place_of, scores_as_terms, short_digest
from workbench.formats.rollouts.messages import chat_messages
from workbench.formats.rollouts.rollout import Rollout, ended, number_of, steps_of, tools_of
from workbench.model.json_text import json_or
from workbench.model.step import Term

_NOT_SCORES = ("score", "gts", "pred", "index", "request_id", *STEP_KEYS, *GROUP_KEYS)
_NAMED_AS_A_SCORE = re.compile(r"(?i)(^|[_/])(acc|accuracy|score|reward|penalty|bonus)$")
_ROLLOUT_IN_UID = re.compile(r"_\d+_\d+$")
"""The v1 trainer's uid is PROMPT_ROLLOUT_OUTPUT."""


def is_dump(row: dict[str, Any]) -> bool:
    is_text = isinstance(row.get("input"), str) and isinstance(row.get("output"), str)
    return is_text and "score" in row and "messages" not in row


def read_dump(row: dict[str, Any]) -> Rollout:
    prompt, reward = chat_messages(prompt_messages(row["input"])), number_of(row["score"], "score")
    steps = steps_of(prompt + chat_messages(reply_messages(row["output"])), len(prompt))
    # A validation dump repeats the score as `reward`.
    extras = {key: value for key, value in row.items() if key not in _NOT_SCORES and (key, value) != ("reward", reward)}
    terms, scenario, place = _terms(extras), short_digest(row["input"]), place_of(row)
    read = {"input", "output", "score", "step", *(term.name for term in terms)}
    return Rollout(
        "verl",
        row,
        ended(steps, reward, terms=terms, info={key: value for key, value in row.items() if key not in read}),
        "verl",
        scenario,
        model=model_of(row),
        tools=tools_of(tools_in(row["input"])),
        place=replace(place, group=_ROLLOUT_IN_UID.sub("", place.group or scenario)),
    )


def _terms(extras: dict[str, Any]) -> list[Term]:
    """Text that looks like a number may be an extracted answer, so there the name decides."""
    scores = {
        name: json_or(value) if isinstance(value, str) and _NAMED_AS_A_SCORE.search(name) else value
        for name, value in extras.items()
    }
    unscored = (
        Term(name, None, status="not_evaluated", reason=f"The file gives {value}.")
        for name, value in scores.items()
        if isinstance(value, float) and not math.isfinite(value)
    )
    return [*scores_as_terms(scores), *unscored]
