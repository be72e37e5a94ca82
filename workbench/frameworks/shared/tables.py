"""A framework's stock environments load whole word lists and puzzle sets, which every session would store again."""

from __future__ import annotations

from typing import Any

from workbench.model.values import dumps
from workbench.worker.state.encoder import Encoder

_MOST_VALUES = 2000
_LONGEST_TEXT = 100_000


def tables_in(attributes: dict[str, Any]) -> tuple[str, ...]:
    """The names of the large ones. Ask before the first reset, when nothing in them belongs to an episode."""
    return tuple(name for name, value in attributes.items() if _is_large(value))


def tables_note(names: tuple[str, ...]) -> str:
    return f"Left out of the state for their size: {', '.join(names)}. The console has them, on `env`."


def _is_large(value: Any) -> bool:
    text = dumps(Encoder(as_state=True, most_nodes=_MOST_VALUES).encode(value))
    return '"$cut"' in text or len(text) > _LONGEST_TEXT
