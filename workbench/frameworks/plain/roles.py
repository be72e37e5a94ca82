"""Which of the values that `step` returns is the observation, the reward and the ending."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from workbench.frameworks.plain.rewards import REWARD, TOTALS, is_number

_NAMES = {
    "observation": r"(next_?|new_)?(obs|observation|state)",
    REWARD: r"(step_)?(reward|rew|rwd)",
    "done": r"(is_)?(done|game_?over|terminated|terminal)",
    "truncated": "truncated",
    "info": "info",
}
ROLES = tuple(_NAMES)


def named_roles(returns: Sequence[Sequence[str]]) -> dict[int, tuple[str, ...]]:
    """By the number of values, the role of each. It is "" where the names say nothing, or differ between returns."""

    def role(names: Sequence[str]) -> str:
        plain = [re.sub(r"^_*(get_|compute_|calc_|calculate_)?|_$", "", name.lower()) for name in names]
        found = [each for each, pattern in _NAMES.items() if any(re.fullmatch(pattern, name) for name in plain)]
        return found[0] if len(found) == 1 else ""

    def roles(size: int) -> tuple[str, ...]:
        found = list(map(role, zip(*(names for names in returns if len(names) == size), strict=True)))
        return tuple(each if found.count(each) == 1 else "" for each in found)  # As in `float(done), done`.

    return {size: roles(size) for size in set(map(len, returns))}


def roles_of(values: Sequence[Any], first_has_reward: bool, named: Sequence[str]) -> tuple[str, ...]:
    """The author's own names go before Gym's order."""
    if REWARD in named and named.index(REWARD) != 1:
        roles = list(named)
        free = [index for index, role in enumerate(roles) if not role]
        for role, places in (("done", [at for at in free if type(values[at]) is bool]), ("observation", free)):
            if role not in roles and (unused := [at for at in places if not roles[at]]):
                roles[unused[0]] = role
        return tuple(role or "info" for role in roles)
    usual = _in_gym_order(values, first_has_reward)
    if named and REWARD in usual and named[usual.index(REWARD)] in ("observation", "info"):
        return tuple("info" if role == REWARD else role for role in usual)
    return usual


def _in_gym_order(values: Sequence[Any], first_has_reward: bool) -> tuple[str, ...]:
    """Gym's order, as far as the values' types bear it out. A role that stays in doubt is given to none."""
    roles = ["observation", *["info"] * (len(values) - 1)][: len(values)]
    flags = [index for index, value in enumerate(values) if index and type(value) is bool]
    # A flag that is the last of four values is the ending, since Gym has the info there.
    if (
        len(values) >= 4
        and {1, 2, 3 if len(values) == 4 else 2}.isdisjoint(flags)
        and values[2] in (0, 1, None, [], "")
    ):
        flags.insert(0, 2)  # As from `done = queue and steps > limit`.
    if flags[:2] == [1, 2] and len(values) >= 4 and 3 not in flags:
        flags.pop(0)  # A reward of True or False.
    for index, role in zip(flags, ("done", "truncated"), strict=False):
        if role == "done" or index == flags[0] + 1:
            roles[index] = role
    others = [index for index in range(1, len(values)) if roles[index] == "info"]
    numbers = [index for index in others if is_number(values[index])]
    if roles[1:3] == ["info", "done"] or numbers == [1]:
        # A number before an object may as well be a reward before an observation.
        if not (type(values[0]) is float and isinstance(values[1], dict)):
            roles[1] = REWARD
    elif len(numbers) == 1 and others[0] == numbers[0]:
        roles[numbers[0]] = REWARD
    elif others and not numbers and not first_has_reward and not is_number(values[0]):
        first = values[others[0]]
        if isinstance(first, dict) and not first.keys().isdisjoint(TOTALS):
            roles[others[0]] = REWARD
    return tuple(roles)
