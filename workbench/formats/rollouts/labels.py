"""Where in training a rollout came from, and its named scores, under the spellings that people use."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeGuard

from workbench.formats.rollouts.blocks import decoded
from workbench.model.json_text import json_or
from workbench.model.step import Term

Fields = dict[str, Any]

RUN_KEYS = ("run", "run_name", "experiment_name")
STEP_KEYS = ("train_step", "training_step", "global_step", "global_steps", "step", "iteration")
GROUP_KEYS = ("group", "group_id", "group_index", "uid")
_MODEL_KEYS = ("model", "model_name", "agent", "policy")
_TERM_KEYS = ("terms", "reward_terms", "rewards", "reward_components", "reward_breakdown", "scores", "metrics")
_NESTED_KEYS = ("metadata", "meta", "info", "extra_info")
_STEP_IN_FILE = re.compile(r"(?:.*[_.-])?step[_=-]?(\d{1,15})[_.-].*", re.IGNORECASE)
_STEP_IN_FOLDER = re.compile(r"(?:global_|train_)?step[_=-]?(\d{1,15})", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    run: str | None = None
    train_step: int | None = None
    group: str | None = None


def holders_in(*rows: Fields) -> list[Fields]:
    """Each row, and then the objects in it that hold its labels."""
    return [each for row in rows for each in (row, *map(decoded, map(row.get, _NESTED_KEYS))) if isinstance(each, dict)]


def label(value: Any) -> str:
    """pandas writes the whole numbers of a column with gaps as 7.0."""
    if type(value) is float and value.is_integer():
        return str(int(value))
    return str(value) if type(value) in (str, int) else ""


def _labels(holders: list[Fields], keys: tuple[str, ...]) -> Iterator[str]:
    return filter(None, (label(holder[key]).strip() for key in keys for holder in holders if key in holder))


def place_of(*rows: Fields) -> Place:
    holders = holders_in(*rows)
    steps = (int(each) for each in _labels(holders, STEP_KEYS) if each.isdecimal() and len(each) < 16)
    return Place(next(_labels(holders, RUN_KEYS), None), next(steps, None), next(_labels(holders, GROUP_KEYS), None))


def model_of(*rows: Fields) -> str | None:
    return next(_labels(holders_in(*rows), _MODEL_KEYS), None)


def step_in(path: Path) -> int | None:
    """As in step_40.jsonl, or rollouts/step_40/train/all/traces.jsonl."""
    found = (_STEP_IN_FILE.fullmatch(path.name), *map(_STEP_IN_FOLDER.fullmatch, path.absolute().parts[-2:-5:-1]))
    return next((int(each[1]) for each in found if each), None)


def short_digest(value: Any) -> str:
    """A name for what the file does not name, such as a prompt."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:10]


def terms_in(reward: float | None, *rows: Fields) -> list[Term]:
    """Terms have a contribution only if each has a weight, and together they add up to the reward."""
    found: Fields = {}
    for key in _TERM_KEYS:
        for holder in holders_in(*rows):
            listed = decoded(holder.get(key))
            if isinstance(listed, list):
                listed = {str(each["name"]): each for each in listed if isinstance(each, dict) and "name" in each}
            if isinstance(listed, dict):
                found |= {name: _unquoted(value) for name, value in listed.items() if name not in found}
    terms = scores_as_terms(found)
    weights: Fields = {name: each.get("weight") for name, each in found.items() if isinstance(each, dict)}
    weighted = [replace(each, weight=weights[each.name]) for each in terms if is_finite(weights.get(each.name))]
    paid = {
        each.name: replace(each, contribution=each.score * each.weight) for each in weighted if each.score is not None
    }
    if reward is not None and math.isclose(sum(each.contribution or 0 for each in paid.values()), reward, abs_tol=1e-9):
        return [paid.get(each.name, each) for each in terms]
    return terms


def _unquoted(value: Any) -> Any:
    return json_or(value) if isinstance(value, str) else value


def scores_as_terms(scores: Fields) -> list[Term]:
    """With no contribution, since nothing says how they made the reward. What is not a number is left out."""
    values = {
        name: each.get("score", each.get("value")) if isinstance(each, dict) else each for name, each in scores.items()
    }
    return [Term(str(name), float(each)) for name, each in values.items() if is_finite(each)]


def is_finite(value: Any) -> TypeGuard[float]:
    return isinstance(value, (int, float)) and abs(value) < 1e308
