"""Many whole episodes, played straight on the environment, in search of a breach that comes late or seldom."""

from __future__ import annotations

import copy
import itertools
import random
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy
from gymnasium import spaces

from workbench.frameworks.shared.returned import check_result, numbers_of
from workbench.model.offers import OFFERS
from workbench.worker.contract import Contract

_EPISODES = 200
_LONGEST = 1200
_SECONDS = 0.8
_STICKINESS = (1.0, 1.0, 0.0, 0.9, 1.0, 0.97, 0.0, 0.6, 1.0)
"""The chance of repeating the last move. A random walk seldom gets as far as a bound."""


def walk(contract: Contract, env: Any, seed: int) -> Iterator[list[Any]]:
    """Yields the moves that lead to a breach or a crash on that seed. What shows only on other seeds is reported."""
    deadline, known = time.process_time() + _SECONDS, set()
    for number in range(_EPISODES):
        # Each style is played on the given seed first, where a session can show the result.
        own_seed = seed + (number // len(_STICKINESS) % 2) * number
        watch, moves = Contract(), list[Any]()
        try:
            for _ in _episode(watch, env, own_seed, number, moves):
                for breach in (each for each in watch.taken() if each.rule not in known):
                    known.add(breach.rule)
                    if own_seed == seed:
                        yield list(moves)
                    message = f"On seed {own_seed}, at step {len(moves)} of random play: {breach.message}"
                    contract.report(breach.rule, message, breach.certain)
                if time.process_time() > deadline:
                    return
        except Exception as error:
            if moves and _has_mask_method(env):
                message = f"action_masks() offered the move {moves[-1]} at step {len(moves)}, but it fails"
                contract.report("illegal_move_offered", f"{message}: {error!r:.200}.")
            elif own_seed == seed:
                yield moves
            return


def _episode(watch: Contract, env: Any, seed: int, number: int, moves: list[Any]) -> Iterator[None]:
    space, rng, stickiness = (
        copy.deepcopy(env.action_space),
        random.Random(number),
        _STICKINESS[number % len(_STICKINESS)],
    )
    space.seed(number)
    move, has_method = _opening(space, number), _has_mask_method(env)
    check_result(watch, env.observation_space, result := env.reset(seed=seed), is_reset=True)
    yield
    for _ in range(_LONGEST):
        shown = {"action_mask": env.get_wrapper_attr("action_masks")()} if has_method else result[-1]
        if (legal := _legal(space, shown, result[0])) == []:
            return
        if rng.random() >= stickiness or (legal and move not in legal):
            move = rng.choice(legal) if legal else space.sample()
        watch.step = len(moves)
        moves.append(move := int(move) if isinstance(space, spaces.Discrete) else move)
        check_result(watch, env.observation_space, result := env.step(copy.deepcopy(move)), is_reset=False)
        yield
        if result[2] or result[3]:
            return


def _opening(space: Any, number: int) -> Any:
    """Each numbered action in turn, or a corner of a box."""
    if numbers := numbers_of(space):
        return numbers[(number + number // len(_STICKINESS)) % len(numbers)]
    if isinstance(space, spaces.Box) and space.is_bounded():
        is_high = space.np_random.random(space.shape) < 0.5 if number > 1 else not number
        return numpy.where(is_high, space.high, space.low)
    return space.sample()


def _has_mask_method(env: Any) -> bool:
    """`action_masks()` is how MaskablePPO asks for the legal moves."""
    return isinstance(env.action_space, spaces.Discrete) and callable(getattr(env.unwrapped, "action_masks", None))


def _legal(space: Any, *shown: Any) -> list[Any] | None:
    for holder, name in itertools.product(shown, OFFERS):
        if isinstance(holder, Mapping) and name in holder:
            if "mask" not in name:
                return list(holder[name])
            return list(itertools.compress(numbers_of(space) or (), holder[name]))
    return None
