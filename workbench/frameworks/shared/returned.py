"""Gymnasium's rules for what `reset` and `step` return, which its own checker applies only to the first call."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy
from gymnasium import spaces

from workbench.worker.contract import Contract

_ARRAYS = (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


def check_observation(contract: Contract, space: Any, observation: Any, whose: str = "The observation") -> None:
    for rule, path, how in _misfits(space, observation, ""):
        contract.report(rule, f"{whose}{path} {how}.", certain=rule != "observation_type")


def _misfits(space: Any, value: Any, path: str) -> Iterator[tuple[str, str, str]]:
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping) and value.keys() == space.spaces.keys():
        for key, part in space.spaces.items():
            yield from _misfits(part, value[key], f"{path}[{key!r}]")
    elif isinstance(space, spaces.Tuple) and isinstance(value, (tuple, list)) and len(value) == len(space.spaces):
        for index, part in enumerate(space.spaces):
            yield from _misfits(part, value[index], f"{path}[{index}]")
    elif isinstance(space, spaces.Space):
        if isinstance(space, _ARRAYS) and not isinstance(value, numpy.ndarray):
            if space.shape:
                yield "observation_type", path, f"is a {type(value).__name__}, where its space wants a numpy array"
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                value = numpy.asarray(value, space.dtype if isinstance(space, spaces.Box) else None)
        if not _contains(space, value):
            yield "observation_outside_space", path, f"is outside the observation space: {_why(space, value)}"


def _contains(space: Any, value: Any) -> bool:
    try:
        return bool(space.contains(value))
    except NotImplementedError:
        return True
    except Exception:
        return False


def _why(space: Any, value: Any) -> str:
    if isinstance(space, spaces.Dict) and isinstance(value, Mapping):
        return f"it has the keys {list(value)}, not {list(space.spaces)}"
    if isinstance(space, _ARRAYS) and isinstance(value, numpy.ndarray):
        if value.shape != space.shape:
            return f"its shape is {value.shape}, not {space.shape}"
        if isinstance(space, spaces.Box) and not numpy.can_cast(value.dtype, space.dtype):
            return f"its dtype is {value.dtype}, not {space.dtype}"
        if isinstance(space, spaces.Box):
            at = tuple(map(int, numpy.argwhere(~((value >= space.low) & (value <= space.high)))[0]))
            return f"element {list(at)} is {value[at]!s}, not within {space.low[at]!s} to {space.high[at]!s}"
    return f"{' '.join(repr(value).split()):.80} is not in {space!s:.120}"


def check_result(contract: Contract, space: Any, result: Any, is_reset: bool) -> bool:
    """Returns whether it has the right number of parts."""
    method, parts = ("reset", 2) if is_reset else ("step", 5)
    if not isinstance(result, (tuple, list)) or len(result) != parts:
        got = f"{len(result)} values" if isinstance(result, tuple) else f"a {type(result).__name__}"
        wanted = "(observation, info)" if is_reset else "(observation, reward, terminated, truncated, info)"
        contract.report(f"{method}_result", f"{method}() returned {got}, where Gymnasium wants {wanted}.")
        return False
    observation, *middle, info = result
    check_observation(contract, space, observation)
    if not isinstance(info, dict):
        contract.report("info_type", f"The info of {method}() is {type(info).__name__}, not a dict.")
    contract.handed_out("observation", observation, is_reset)
    contract.handed_out("info", info, is_reset)
    if middle:
        reward, *flags = middle
        if isinstance(reward, (bool, numpy.bool_, numpy.ndarray, list)):
            contract.report("reward_type", f"The reward is a {type(reward).__name__}, not a number.", certain=False)
        for name, flag in zip(("terminated", "truncated"), flags, strict=True):
            if not isinstance(flag, (bool, numpy.bool_)):
                contract.report("flag_type", f"`{name}` is {flag!r:.40}, not True or False.", certain=False)
    return True


def check_reset_takes(contract: Contract, reset: Any, name: str) -> bool:
    parameters = inspect.signature(reset).parameters.values()
    takes = any(each.name == name or each.kind is each.VAR_KEYWORD for each in parameters)
    if not takes:
        message = f"reset() takes no `{name}`, which Gymnasium's wrappers and vector environments pass to it."
        contract.report(f"reset_without_{name}", message)
    return takes


def numbers_of(space: Any) -> range | None:
    """For `Contract.actions`."""
    return range(int(space.start), int(space.start + space.n)) if isinstance(space, spaces.Discrete) else None
