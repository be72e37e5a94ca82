"""How a task's result reads, on the home screen and after a regrade."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from textual.content import Content

from workbench.targets.workspace import TASK_SUFFIX
from workbench.tasks.expectations import Failure
from workbench.tasks.runner import TaskResult
from workbench.ui import display
from workbench.ui.widgets.document import Block


def task_name(path: Path) -> str:
    return path.name.removesuffix(TASK_SUFFIX)


def failure_blocks(failure: Failure) -> list[Block]:
    def part(label: str, text: str, style: str) -> Block:
        return Block(display.line(label.ljust(10), display.MUTED) + display.line(text, style), indent=2)

    place = display.line(f"step {failure.step}  ", "bold") + display.line(failure.path, display.PRIMARY)
    blocks = [
        Block(place),
        part("expected", failure.expected, display.GOOD),
        part("actual", failure.actual, display.BAD),
    ]
    return [*blocks, Block(failure.note, display.MUTED, indent=2)] if failure.note else blocks


def advice_blocks(lines: Sequence[str]) -> list[Block]:
    return [Block(line, display.ACCENT) for line in lines]


def result_blocks(result: TaskResult) -> list[Block]:
    """Whether the code changed, then each failure or the error."""
    blocks = advice_blocks(result.advice)
    if result.status != "passed" and result.fingerprint_changed is not None:
        blocks.append(Block(result.lines()[-1], display.WARN if result.fingerprint_changed else display.MUTED))
    for ceiling in result.ceilings:
        blocks.append(Block(f"It {ceiling}.", display.WARN if ceiling.has_room else display.MUTED))
    if any(ceiling.has_room for ceiling in result.ceilings):
        blocks.append(Block("If it should earn no more, lower max in the task's file.", display.MUTED))
    blocks += (block for failure in result.failures for block in failure_blocks(failure))
    blocks += [Block(result.error, display.BAD)] if result.error else []
    return [*blocks, Block(result.detail, display.MUTED)] if result.detail else blocks


def progress_bar(done: int, total: int, width: int = 20) -> Content:
    filled = width * done // max(1, total)
    return Content.assemble(
        ("━" * filled, display.ACCENT), ("─" * (width - filled), display.MUTED), f" {done:,} of {total:,}"
    )
