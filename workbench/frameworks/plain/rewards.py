"""The number in a reward object, and its named parts as terms."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from workbench.frameworks.shared.text_turns import scored_term
from workbench.model.description import Source
from workbench.model.step import Term
from workbench.model.text import clip

REWARD = "reward"
OWN_NUMBER = "__float__"
"""The field for what `float()` makes of a reward object."""
_PLAINEST = ("value", "reward")
_USUAL = (*_PLAINEST, "score", "total")
TOTALS = (
    OWN_NUMBER,
    *_USUAL,
    "step_reward",
    "total_reward",
    "reward_value",
    "final_reward",
    "total_score",
    "final_score",
    "overall",
    "overall_score",
    "net_reward",
    "immediate_reward",
    "immediate",
)
_REASONS = ("reason", "reasoning", "feedback", "explanation", "message", "rationale", "description", "details")
_RUNNING = re.compile(r"cumulative|so_far|^(max|min)_|^(step|steps|step_count|step_number)$")
_BREAKDOWN = re.compile(r"(reward_)?(breakdown|components)|reward_(details|parts|terms)")
_LARGEST_ROUNDING = 1e-3
_MOST_PARTS = 40
_SETTLE = "To say which, put this at the top of the environment.toml in the environment's folder:"


class Ambiguous(Exception):
    """The reward could be read in several ways."""

    @classmethod
    def among(cls, place: str, names: Iterable[str]) -> Ambiguous:
        if not (listed := list(names)):
            return cls(f"{place} holds no number that could be the reward.")
        return cls(f'The reward in {place} could be {" or ".join(listed[:8])}. {_SETTLE} plain.reward = "{listed[0]}"')

    @classmethod
    def order(cls, values: Sequence[Any]) -> Ambiguous:
        kinds = ", ".join("object" if isinstance(each, dict) else type(each).__name__ for each in values)
        example = f"plain.returns = {json.dumps(['?'] * len(values))}"
        words = "Replace each ? with observation, reward, done, truncated or info."
        return cls(f"step() returned ({kinds}), and it is not clear which is the reward. {_SETTLE} {example} {words}")


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def total_of(fields: dict[str, Any], place: str, chosen: str, in_use: Callable[[], Collection[str]]) -> str:
    """The name of the field that is the reward. Between several, only the author's own code decides."""
    for name in (chosen, OWN_NUMBER):
        if name in fields:
            return name
    names = [name for name in TOTALS if name in fields and not isinstance(fields[name], str)]
    if any(name in _PLAINEST for name in names):
        names = [name for name in names if name in _USUAL]
    names = [name for name in names if is_number(fields[name])] or names
    names = names or [name for name, value in fields.items() if is_number(value) and not _RUNNING.search(str(name))]
    is_one = len(names) == 1 or (names and names[0] in TOTALS and all(fields[n] == fields[names[0]] for n in names))
    if not is_one and len(used := [name for name in names if name in TOTALS and name in in_use()]) == 1:
        return used[0]
    if is_one and not chosen:
        return names[0]
    raise Ambiguous.among(place, names)


def terms_of(total: Any, place: str, reward: Any, info: dict[str, Any], source: Source | None) -> tuple[Term, ...]:
    """The reward and then its parts. These share it out if they add up to it, and otherwise have no weight."""
    whole = scored_term(REWARD, total[0] if isinstance(total, list) and len(total) == 1 else total, source, place)
    if (paid := whole.score) is None:
        return (whole,)
    fields = reward if isinstance(reward, dict) else {}
    reason = next((text for name in _REASONS if isinstance(text := fields.get(name), str) and text), "")
    whole = replace(whole, reason=f"{clip(reason, 2000)} (from {place})" if reason else f"From {place}.")
    nested = [*fields.values(), *(value for name, value in info.items() if _BREAKDOWN.fullmatch(str(name)))]
    own = {name: value for name, value in fields.items() if not place.endswith(f".{name}")}
    groups = [_parts(own), *(_parts(each, TOTALS) for each in nested if isinstance(each, dict))]
    parts = {name: score for group in reversed(groups) for name, score in group.items()}
    parts = {name: parts[name] for group in groups for name in group}
    if len(parts) > _MOST_PARTS:
        return (whole,)
    shares = next((each for each in (parts, *groups) if _adds_up(each, parts, paid)), {})
    terms = [
        Term(name, score, contribution=score, source=source)
        if name in shares
        else Term(name, score, 0.0, source=source)
        for name, score in parts.items()
    ]
    if shares and abs(rest := paid - math.fsum(shares.values())) > 1e-12:
        terms.append(Term("rounding", rest, contribution=rest, source=source))
    return (replace(whole, contribution=None) if shares else whole, *terms)


def _parts(fields: dict[Any, Any], totals: Collection[str] = (REWARD,)) -> dict[str, float]:
    return {
        str(name): value + 0.0
        for name, value in fields.items()
        if is_number(value) and abs(value) < 1e300 and name not in totals and not _RUNNING.search(str(name))
    }


def _adds_up(group: dict[str, float], parts: dict[str, float], total: float) -> bool:
    gap = abs(math.fsum(group.values()) - total)
    is_close = gap <= min(_LARGEST_ROUNDING, abs(total) / 100) + 1e-12
    return len(group) > 1 and is_close and group.items() <= parts.items()
