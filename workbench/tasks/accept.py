"""Accepting today's values as a task's new expectations."""

from __future__ import annotations

from typing import Any

from workbench.documents.files import write_file
from workbench.documents.yaml import edit_yaml, styled
from workbench.model import pointer
from workbench.model.errors import InputError
from workbench.model.text import read_text
from workbench.tasks.expectations import Failure
from workbench.tasks.file import parse_task, written_replies
from workbench.tasks.renaming import put_values
from workbench.tasks.runner import TaskResult


def acceptable(result: TaskResult) -> list[Failure]:
    """The pinned values that differ. Never a bound, or a cheat that still pays would be accepted."""
    return [] if result.not_acceptable else [each for each in result.failures if each.accepted is not pointer.MISSING]


def accept(result: TaskResult) -> list[Failure]:
    """Write those values, today's names, the fingerprint and the judges' new replies. Returns the values accepted."""
    failures = acceptable(result)

    def change(data: Any) -> None:
        put_values(data, {failure.where: failure.accepted for failure in failures})
        # The old fingerprint is all that shows that an unpinned row may have become another.
        if failures and not result.row_unchecked:
            data["fingerprint"] = styled(result.fingerprints[1])
        if result.new_replies:
            data["replies"] = written_replies(result.new_replies)

    if failures or result.new_replies or result.renamed_text:
        text = edit_yaml(result.renamed_text or result.text, change)
        parse_task(text, result.path)
        if read_text(result.path) != result.text:
            raise InputError(f"{result.path} was saved again after it began to run, so nothing was accepted.")
        write_file(result.path, text, replace=True)
    return failures
