"""Accepting today's values as a task's new expectations."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench.documents.files import write_file
from workbench.documents.yaml import edit_yaml, styled
from workbench.model import pointer
from workbench.model.text import read_text
from workbench.tasks.expectations import Failure
from workbench.tasks.file import parse_task, written_replies
from workbench.tasks.runner import TaskResult


def acceptable(result: TaskResult) -> list[Failure]:
    """The pinned values that differ. Bounds are never among them: a cheat that still pays is no new value."""
    return [failure for failure in result.failures if failure.accepted is not pointer.MISSING]


def accept(result: TaskResult) -> list[Failure]:
    """Rewrite those values and the fingerprint in the file, keeping its comments. Returns what was accepted."""
    failures = acceptable(result)

    def change(data: Any) -> None:
        for failure in failures:
            *parents, key = pointer.split(failure.where)
            holder = data
            for parent in parents:
                holder = holder[int(parent) if isinstance(holder, list) else parent]
            holder[key] = styled(failure.accepted)
        data["fingerprint"] = styled(result.fingerprints[1])

    if failures:
        _rewrite(result.path, change)
    return failures


def save_replies(result: TaskResult) -> bool:
    """Replace the file's replies with those of this run, if it asked for any. Returns whether it did."""
    if result.new_replies:
        _rewrite(result.path, lambda data: data.update({"replies": written_replies(result.new_replies)}))
    return bool(result.new_replies)


def _rewrite(path: Path, change: Callable[[Any], None]) -> None:
    text = edit_yaml(read_text(path), change)
    parse_task(text, path)
    write_file(path, text, replace=True)
