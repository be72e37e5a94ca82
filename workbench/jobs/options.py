"""Where a run's jobs go, and how many run at once."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from workbench.jobs.journal import Journal


@dataclass(frozen=True)
class JobOptions:
    jobs: int | None = None
    """How many at once. By default one for each core, of this machine or of the cluster."""
    ray: str | None = None
    """A cluster's address."""
    journal: Journal | None = None
    always_processes: bool = False
    """Use processes even for a short run. For tests and benchmarks."""


LOCALLY = JobOptions()
