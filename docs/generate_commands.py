"""Rewrites the generated part of docs/reference/commands.md from the commands' own help. Run it from anywhere."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from workbench.cli import cli, models, options

PAGE = Path(__file__).parent / "reference" / "commands.md"
MARK = "<!-- The rest of this page is written by docs/generate_commands.py. -->\n"
SHARED = {
    "Target options": options.target_options,
    "Model options": models.endpoint_options,
    "Agent options": models.seat_options,
    "Job options": options.ray_options,
}


def _commands(command: click.Command, context: click.Context) -> Iterator[click.Context]:
    if not isinstance(command, click.Group):
        yield context
        return
    for name in command.list_commands(context):
        if child := command.get_command(context, name):
            yield from _commands(child, click.Context(child, context, name))


def _rows(context: click.Context) -> list[str]:
    """A table row for each option but --json, which the page describes once."""
    cells = [
        (f"`{record[0]}`", "Required. " * option.required + (option.help or ""))
        for option in context.command.params
        if isinstance(option, click.Option) and option.name != "as_json" and (record := option.get_help_record(context))
    ]
    return ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in cells]


def _rows_added_by(decorator: Callable[[Any], Any]) -> list[str]:
    return _rows(click.Context(click.command()(decorator(lambda: None))))


def _table(rows: list[str]) -> str:
    return "\n".join(["| Option | Meaning |", "|---|---|", *rows]) if rows else ""


def generate() -> str:
    """The whole page: the text above the mark as it is, and the commands below it."""
    shared: dict[str, list[str]] = {}
    for title, decorator in SHARED.items():
        shared[title] = [row for row in _rows_added_by(decorator) if not any(row in rows for rows in shared.values())]
    parts = ["## Shared options"]
    for title, rows in shared.items():
        parts += [f"### {title}", _table(rows)]
    parts.append("## All commands")
    for context in _commands(cli, click.Context(cli, info_name="workbench")):
        rows = _rows(context)
        groups = [title for title in shared if set(shared[title]) <= set(rows)]
        links = ", ".join(f"[{title.lower()}](#{title.lower().replace(' ', '-')})" for title in groups)
        usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)[1:]])
        parts += [
            f"### {context.command_path.removeprefix('workbench ')}",
            f"`{usage}`",
            " ".join((context.command.help or "").split()),
            _table([row for row in rows if not any(row in shared[title] for title in groups)]),
            f"Also takes: {links}." if links else "",
        ]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(generate())
