"""How the reward and the ending will be read, in words, before any step has been taken."""

from __future__ import annotations

import typing
from typing import Any

from workbench.frameworks.plain import hints
from workbench.frameworks.plain.results import Reader
from workbench.frameworks.plain.rewards import REWARD, TOTALS, Ambiguous

_REWARD = "The second value that step() returns, or its field `reward`. Each step says where it was."
_ENDING = "step() returns true after the reward, or in its field `done`."


def reading(step: Any, reader: Reader) -> tuple[str, str]:
    """The reader is tried on a made-up value of the declared type. Without one, these are the general rules."""
    sample = _sample(hints.hint_of(step, "return"), iter(range(2, 10**6)), 0)
    sizes = (
        [len(reader.returns)] if reader.returns else [size for size, roles in reader.named.items() if REWARD in roles]
    )
    found = reader.pieces((None,) * sizes[0] if sizes and not isinstance(sample, tuple) else sample)
    flags = " or ".join(each.place for each in (found.done, found.truncated) if each)
    ending = f"{flags} is true." if flags else _ENDING
    if found.reward is None or found.doubt:
        return _REWARD, ending
    try:
        return f"Read from {reader.total(found.reward).place}.", ending
    except Ambiguous as doubt:
        return str(doubt) if found.reward.value else f"Read from {found.reward.place}.", ending


def _sample(hint: Any, numbers: typing.Iterator[int], depth: int) -> Any:
    """Its numbers all differ, as those of a real value may."""
    hint = hints.options_of(hint)[0]
    if typing.get_origin(hint) is tuple:
        return tuple(_sample(each, numbers, depth + 1) for each in typing.get_args(hint))
    if depth < 3 and (hints.is_record(hint) or typing.is_typeddict(hint)):
        names = hints.schema_of(hint, {}).get("properties", {})
        fields = {name: _sample(hints.hint_of(hint, name), numbers, depth + 1) for name in names}
        computed = [name for name in TOTALS if any(name in vars(base) for base in hint.__mro__) and name not in names]
        return fields | {name: float(next(numbers)) for name in computed}
    if hints.is_mapping(hint):
        return {}
    return hint(next(numbers)) if hint in (int, float, bool, str) else None
