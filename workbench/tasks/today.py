"""What stored sessions earn on today's code, as far as a regrade has shown. Reading it runs nothing.

Each regrade leaves its results in the user's cache, with the files that they rest on. They count until a file changes.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from workbench.model.errors import WorkbenchError
from workbench.model.session import Grade
from workbench.model.values import show_number
from workbench.targets.user_folders import cache_folder
from workbench.targets.workspace import Workspace

if TYPE_CHECKING:
    from workbench.tasks.freshness import Inputs


@dataclass(frozen=True)
class Today:
    reward: float | None
    verdict: str
    created_at: str
    """That of its grade. A later grade may have had other arguments."""

    @property
    def is_comparable(self) -> bool:
        """Whether the world behaved as recorded, so that only the reward can differ."""
        return self.verdict in ("same", "reward_changed")

    def __str__(self) -> str:
        return show_number(self.reward) if self.is_comparable else self.verdict


def rewards_today(workspace: Workspace) -> dict[str, Today]:
    """By session. One is absent if it was not regraded since its environment last changed."""
    return {session: today for _, results in _current(workspace) for session, today in results.items()}


def grade_title(grade: Grade, today: Today | None) -> str:
    """The grader's name, or what the regrade was of."""
    if grade.grader != "environment":
        return grade.grader
    detail = grade.detail if isinstance(grade.detail, dict) else {}
    code = f"code {grade.fingerprint[:6]}" if grade.fingerprint else "code that did not load"
    when = "today's" if today and today.created_at == grade.created_at else "may be out of date"
    return f"regrade on {code} ({when}), {str(detail.get('verdict', '')).replace('_', ' ')}".rstrip(", ")


def save_results(workspace: Workspace, inputs: Inputs, results: dict[str, Today]) -> None:
    """Never fails: without the file, a list only lacks today's rewards."""
    from workbench.documents.files import write_file

    kept = [(old, {k: v for k, v in each.items() if k not in results}) for old, each in _current(workspace)]
    regrades = [
        {"inputs": used.to_json(), "sessions": {session: vars(today) for session, today in each.items()}}
        for used, each in (*kept, (inputs, results))
        if each
    ]
    with contextlib.suppress(WorkbenchError, OSError):
        write_file(_path(workspace), json.dumps(regrades), replace=True)


def _current(workspace: Workspace) -> Iterator[tuple[Inputs, dict[str, Today]]]:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        for regrade in json.loads(_path(workspace).read_bytes()):
            from workbench.tasks.freshness import Inputs  # Slow to import, and a list often has no use for it.

            if not (inputs := Inputs.from_json(regrade["inputs"])).changed():
                yield inputs, {session: Today(**today) for session, today in regrade["sessions"].items()}


def _path(workspace: Workspace) -> Path:
    name = hashlib.sha256(os.fsencode(workspace.database)).hexdigest()[:24]
    return cache_folder() / "regrades" / f"{name}.json"
