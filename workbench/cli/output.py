"""Writing to the terminal. All text passes through `visible`, since most of it came from an environment."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import click

from workbench.model.errors import WorkbenchError
from workbench.model.text import visible

T = TypeVar("T")

EXIT_CODES = {"grader_error": 1, "env_error": 3, "timeout": 3}
"""By a session's outcome."""

_COLOURS = {
    "green": ("passed", "same", "graded", "green", "ok"),
    "red": (
        "failed",
        "error",
        "diverged",
        "grader_error",
        "env_error",
        "timeout",
        "proven",
        "strong",
        "red",
        "does_not_repeat",
    ),
    "yellow": ("skipped", "partial", "reward_changed", "rose", "fell", "lead", "weak", "interrupted", "running"),
}


def _paint(text: str, **style: Any) -> str:
    return text if os.environ.get("NO_COLOR") else click.style(text, **style)


def say(text: str = "", status: str = "", dim: bool = False) -> None:
    """One line of the result. A `status` word goes first, in its colour."""
    shown = _paint(visible(text), dim=True) if dim else visible(text)
    click.echo(f"{_coloured(status)} {shown}" if status else shown)


def _coloured(word: str) -> str:
    colour = next((colour for colour, words in _COLOURS.items() if word.strip() in words), None)
    return _paint(word, fg=colour) if colour else word


def indented(text: str, dim: bool = False) -> None:
    if lines := indented_lines(text, dim):
        click.echo("\n".join(lines))


def indented_lines(text: str, dim: bool = False) -> list[str]:
    """As they are to be written."""
    lines = [f"    {visible(line)}" for line in text.splitlines()]
    return [_paint(line, dim=True) for line in lines] if dim else lines


def note(text: str) -> None:
    """Progress or a diagnostic, on standard error."""
    click.echo(visible(text), err=True)


def show_status(text: str = "") -> None:
    """Replaces the line of progress on a terminal. With no text, clears it."""
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{visible(text)}", nl=False, err=True)


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, allow_nan=False, indent=2 if sys.stdout.isatty() else None))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    cells = [list(header), *([visible(cell).replace("\n", " ") for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        padded = [cell.ljust(width) for cell, width in zip(row[:-1], widths, strict=False)] + row[-1:]
        line = _paint("  ".join(padded), dim=True) if number == 0 else "  ".join(map(_coloured, padded))
        click.echo(line.rstrip())


def with_progress(items: Iterable[T], total: int, label: str) -> Iterator[T]:
    with click.progressbar(items, total, label, hidden=not sys.stderr.isatty(), show_pos=True, file=sys.stderr) as bar:
        yield from bar


def report_error(error: WorkbenchError, as_json: bool) -> None:
    for text in (error.detail.rstrip(), f"Error: {error}"):
        if text:
            note(text)
    if as_json:
        print_json({"error": error.message, "hint": error.hint})
