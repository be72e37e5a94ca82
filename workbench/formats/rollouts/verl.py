"""What verl writes to `trainer.rollout_data_dir` and `trainer.validation_data_dir`: STEP.jsonl, of flat text."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from workbench.formats.rollouts.flat_text import prompt_messages, reply_messages, tools_in
from workbench.formats.rollouts.labels import GROUP_KEYS, STEP_KEYS, model_of, place_of, scores_as_terms, short_digest
from workbench.formats.rollouts.messages import chat_messages
from workbench.formats.rollouts.rollout import Rollout, ended, number_of, steps_of, tools_of

_NOT_SCORES = ("score", "gts", "pred", "index", "request_id", *STEP_KEYS, *GROUP_KEYS)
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
    terms, scenario, place = scores_as_terms(extras), short_digest(row["input"]), place_of(row)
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
