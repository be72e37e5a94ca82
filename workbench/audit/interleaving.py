"""Sharing trials between several searches."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def in_turns(searches: Iterable[Iterable[T]]) -> Iterator[T]:
    """Each search has its likeliest trial first, and time may run out."""
    return filter(None, itertools.chain.from_iterable(itertools.zip_longest(*searches)))
