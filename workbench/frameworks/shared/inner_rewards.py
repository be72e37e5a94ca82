"""What the environment inside the wrappers paid during one step of the outermost."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy

_MOST_LISTED = 8


def number_in(reward: Any) -> float | None:
    values = numpy.asarray(reward)
    is_number = values.size == 1 and values.dtype.kind in "biuf" and math.isfinite(values.item())
    return float(values.item()) if is_number else None


@contextlib.contextmanager
def inner_rewards(subject: Any, is_wrapped: bool) -> Iterator[list[Any]]:
    """Changes the class and not the object, whose attributes are the state and may be copied by a wrapper."""
    if not is_wrapped:
        yield []
        return
    kind, paid, depth = type(subject), [], 0
    own, method = vars(kind).get("step"), kind.step

    def step(self: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal depth
        depth += 1
        try:
            result = method(self, *args, **kwargs)
        finally:
            depth -= 1
        if self is subject and not depth and isinstance(result, tuple) and len(result) > 1:
            paid.append(result[1])
        return result

    kind.step = step
    try:
        yield paid
    finally:
        if own is None:
            del kind.step
        else:
            kind.step = own


def reason_for(subject: Any, paid: Sequence[Any], outer: float) -> str:
    """Empty unless the wrappers changed the reward."""
    numbers = [number for number in map(number_in, paid) if number is not None]
    if not numbers or len(numbers) < len(paid) or math.isclose(sum(numbers), outer, rel_tol=1e-6):
        return ""
    listed = ", ".join(f"{each:g}" for each in numbers[:_MOST_LISTED]) + ", …" * (len(numbers) > _MOST_LISTED)
    parts = f" over {len(numbers)} steps ({listed})" if len(numbers) > 1 else ""
    return f"{type(subject).__name__} paid {sum(numbers):g}{parts}, and a wrapper made that {outer:g}."
