"""The formats of rollouts. To add one, write its module and give it a row here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from workbench.formats.rollouts import agentenv, art, harbor, inspect_log, nemo_gym, plain_chat, trl, verifiers, verl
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
    Format(inspect_log.is_log, lambda row, _: inspect_log.samples_in(row)),
    Format(
        harbor.is_trial, lambda row, at: [partial(harbor.read_trial, row, at)], lambda file: {"folder": file.parent}
    ),
    Format(harbor.is_trajectory, lambda row, _: [partial(harbor.read_trajectory, row)]),
    Format(nemo_gym.is_rollout, lambda row, _: [partial(nemo_gym.read_rollout, row)]),
    Format(verl.is_dump, lambda row, _: [partial(verl.read_dump, row)]),
    Format(trl.is_completion, lambda row, run: [partial(trl.read_completion, row, run)], trl.run_of),
    Format(verifiers.is_episode, lambda row, at: [partial(verifiers.read_episode, row, at)], verifiers.part_of_run),
    Format(verifiers.is_result, lambda row, run: [partial(verifiers.read_result, row, run)], verifiers.run_of),
    Format(plain_chat.is_chat, lambda row, _: [partial(plain_chat.read_chat, row)]),
)
"""The first that recognises a row reads it."""
