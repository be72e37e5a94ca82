"""How the user wants a run spread."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.play.crew.journal import Journal


@dataclass(frozen=True)
class Spread:
    jobs: int | None = None
    """How many at once. By default one for each core, of this machine or of the cluster."""
    ray: str | None = None
    """A cluster's address."""
    journal: Journal | None = None
    always_processes: bool = False
    """Even where they do not pay, which is how they are tested and measured."""


LOCALLY = Spread()
