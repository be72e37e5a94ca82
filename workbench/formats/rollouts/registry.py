"""The formats of rollouts. To add one, write its module and give it a row here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from workbench.formats.rollouts import agentenv, art, plain_chat, verifiers
from workbench.formats.rollouts.rollout import Rollout

Fields = dict[str, Any]


class Collector(Protocol):
    """Builds one rollout from several rows."""

    def is_ended_by(self, row: Fields) -> bool: ...
    def add(self, row: Fields) -> None: ...
    def rollout(self) -> Rollout: ...


@dataclass(frozen=True)
class Format:
    """Give `readers` if a row holds whole rollouts, or `collector` if a rollout takes several rows."""

    recognises: Callable[[Fields], bool]
    readers: Callable[[Fields, Fields], Iterable[Callable[[], Rollout]]] = lambda row, metadata: ()
    """Given the row and its file's metadata, a reader for each rollout, so that a bad one does not cost the rest."""
    metadata: Callable[[Path], Fields] = lambda file: {}
    """What the trainer saved beside the file. It is read once."""
    collector: Callable[[], Collector] | None = None


FORMATS = (
    Format(agentenv.is_event, collector=agentenv.Events),
    Format(art.is_art, lambda row, _: art.rollouts_in(row)),
    Format(verifiers.is_episode, lambda row, _: [partial(verifiers.read_episode, row)]),
    Format(verifiers.is_result, lambda row, run: [partial(verifiers.read_result, row, run)], verifiers.run_of),
    Format(plain_chat.is_chat, lambda row, _: [partial(plain_chat.read_chat, row)]),
)
"""The first that recognises a row reads it."""
