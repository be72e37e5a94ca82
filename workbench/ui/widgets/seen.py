"""The values that the agent has been shown or has sent, for completion. It never looks at the hidden state."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from functools import cached_property

from workbench.model.session import Recording
from workbench.model.values import Json, entries, is_leaf
from workbench.ui.widgets.seats import mover, seat_to_move

_STEPS_READ = 50
_MOST_IN_A_STEP = 500
_CHARACTERS_READ = 10_000
_LONGEST = 80
_WORD = re.compile(r"[\w@+][\w./@+-]*\w")
_ID = re.compile(r"(?=.*[^\W\d_])\S*[\d_./@]\S*")
_FILE = re.compile(r"[\w./-]*\w\.[A-Za-z][A-Za-z0-9]{0,4}|[\w.-]*/[\w./-]+")
_FILE_ARGUMENT = re.compile(r"(^|_)(path|file|filename|filepath)(_|$)")


def names_a_file(argument: str) -> bool:
    return _FILE_ARGUMENT.search(argument.lower()) is not None and "text" not in argument


class Seen:
    """As of one step, for the seat that is to move. The steps are read on first use, newest first."""

    def __init__(self, recording: Recording | None = None, index: int = 0) -> None:
        self._recording, self._index = recording, index

    @cached_property
    def _found(self) -> list[tuple[str | None, Json]]:
        """Each value with the key that it stood under. A word of a longer text has None."""
        recording, found = self._recording, list[tuple[str | None, Json]]()
        if recording is None:
            return found
        seat = seat_to_move(recording, self._index)
        for step in reversed(recording.steps[max(0, self._index - _STEPS_READ) : self._index + 1]):
            if step.action is not None and not step.is_turn:
                continue  # What a tester's operation answers is not shown to the agent.
            shown = [step.observation] if seat is None or step.seat in (None, seat) else []
            if step.action and step.error is None and mover(recording, step.index) == seat:
                shown += [call.args for call in step.action.calls]
            found += itertools.islice(_scalars("", shown), _MOST_IN_A_STEP)
        return list(dict.fromkeys(found))

    def values(self, argument: str, types: set[str]) -> list[Json]:
        """Those that suit the argument: first what stood under a like name, then ids or file names."""
        kinds = {"string": (str,), "integer": (int,), "number": (int, float)}
        wanted = {kind for name in types or kinds for kind in kinds.get(name, ())}
        fitting = [(key, value) for key, value in self._found if type(value) in wanted]
        shape = _FILE if names_a_file(argument) else _ID
        named = (value for key, value in fitting if key and _alike(key, argument))
        shaped = (value for _, value in fitting if isinstance(value, str) and shape.fullmatch(value))
        return list(dict.fromkeys([*named, *shaped]))

    @property
    def words(self) -> list[str]:
        """For free text, such as the names of tables and columns in a query."""
        return list(dict.fromkeys(each for _, each in self._found if isinstance(each, str) and " " not in each))


def _alike(key: str, argument: str) -> bool:
    """`order_id` is like `order`, `orders` and `id`, but not like `customer_id`."""
    ours, theirs = ({word.removesuffix("s") for word in name.lower().split("_")} for name in (key, argument))
    return ours <= theirs or theirs <= ours


def _scalars(key: str, value: Json) -> Iterator[tuple[str | None, Json]]:
    if isinstance(value, list):
        for item in value:
            yield from _scalars(key, item)
    elif not is_leaf(value):
        for name, item in entries(value):
            if isinstance(item, dict):
                yield None, name
            yield from _scalars(name, item)
    elif type(value) in (int, float):
        yield key, value
    elif isinstance(value, str):
        if 0 < len(value) <= _LONGEST and value.isprintable() and (key or " " not in value):
            yield key, value
        words = dict.fromkeys(_WORD.findall(value[:_CHARACTERS_READ]))
        yield from ((None, word) for word in words if len(word) <= _LONGEST and word != value)
