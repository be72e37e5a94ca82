"""Two sessions set side by side, which may have taken different actions."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import Any

from workbench.model.errors import WorkbenchError
from workbench.model.masks import Masks
from workbench.model.session import Recording
from workbench.model.target import Options
from workbench.play.comparison import (
    Comparison,
    Difference,
    Uncompared,
    compare,
    either_cuts,
    is_unknown,
    state_changes,
)
from workbench.targets.resolving import resolve
from workbench.targets.workspace import Workspace

_MOST_DIFFERENCES = 200


@dataclass(frozen=True)
class SideBySide:
    comparison: Comparison
    terms: dict[str, tuple[float | None, float | None]]
    """Each term's total on the left and on the right."""
    final_state: tuple[Difference, ...]
    uncompared: tuple[Uncompared, ...]
    """The first observation that cannot be compared, and the same parts of the final state."""

    def to_json(self) -> dict[str, Any]:
        sessions = self.comparison.left.session, self.comparison.right.session
        difference = self.comparison.earliest_difference
        return {
            "sessions": [{"session": each.id, "outcome": each.outcome, "reward": each.reward} for each in sessions],
            "first_difference": difference and difference.to_json(),
            "terms": [{"name": name, "left": left, "right": right} for name, (left, right) in self.terms.items()],
            "state_differences": [each.to_json() for each in self.final_state],
            "cannot_tell": [{"step": each.step, "path": each.path} for each in self.uncompared],
        }


def masks_of(workspace: Workspace, recording: Recording) -> Masks:
    """The masks of the session's environment, or none if it is not here. Runs nothing."""
    try:
        return resolve(workspace, recording.session.target, Options(), workspace.root).config.masks
    except WorkbenchError:
        return Masks()


def side_by_side(workspace: Workspace, left: Recording, right: Recording) -> SideBySide:
    masks = masks_of(workspace, left)
    scores = left.term_scores(), right.term_scores()
    terms = {name: (scores[0].get(name), scores[1].get(name)) for name in {**scores[0], **scores[1]}}
    states = left.state_at(len(left.steps) - 1), right.state_at(len(right.steps) - 1)
    changes = itertools.filterfalse(is_unknown, state_changes(*states, masks))
    final = (Difference(len(right.steps) - 1, change.path, change.old, change.new) for change in changes)
    comparison, last = compare(left, right, masks), len(right.steps) - 1
    cut = (Uncompared(last, path, mark, mark) for path, mark in either_cuts(*states, masks))
    uncompared = (*filter(None, [comparison.cut_observation]), *itertools.islice(cut, _MOST_DIFFERENCES))
    return SideBySide(comparison, terms, tuple(itertools.islice(final, _MOST_DIFFERENCES)), uncompared)
