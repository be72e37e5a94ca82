"""An observation laid out to be read: prose, code, a conversation, tables or JSON."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from textual.content import Content

from workbench.formats.conversation import read_conversation
from workbench.model import pointer
from workbench.model.step import Step
from workbench.model.values import Json, is_leaf
from workbench.ui import display
from workbench.ui.widgets.document import Block, Code, text_blocks
from workbench.ui.widgets.json_lines import json_lines, json_start, to_json

_MOST_ROWS = 500
_WIDEST_COLUMN = 60


@dataclass(frozen=True)
class Observed:
    """A part of one step's observation."""

    step: int
    path: str


def observation_blocks(step: Step, width: int, limit: int | None) -> Iterator[Block]:
    """Of a value with more than `limit` characters, no more is laid out than passes the limit."""
    value, whole = step.observation, Observed(step.index, "")
    calls = step.action.calls if step.action and step.error is None else ()
    paths = [each for call in calls for each in call.args.values()]
    if isinstance(value, str):
        yield from text_blocks(value, paths, item=whole)
    elif messages := read_conversation(value):
        for position, message in enumerate(messages):
            yield Block(message.role, f"bold {display.PRIMARY}", item=Observed(step.index, f"/{position}"))
            for path, text in message.parts:
                yield from text_blocks(text, indent=2, item=Observed(step.index, path))
    elif limit is not None and len(start := json_start(value, limit + 1)) > limit:
        yield Block(start, item=whole)
    elif table := _table(value):
        yield from _table_blocks(*table, step.index, "")
    elif isinstance(value, dict) and (fields := list(_fields(value, paths, step.index, width))):
        yield from fields
    else:
        yield from (Block(text, item=Observed(step.index, path)) for text, path in json_lines(value, width))


def _fields(value: dict[str, Json], paths: Sequence[Json], step: int, width: int) -> Iterator[Block]:
    """Field by field, where one holds a table or several lines of text. Nothing otherwise."""
    tables = {key: table for key, item in value.items() if (table := _table(item, value.get("columns")))}
    texts = {key for key, item in value.items() if isinstance(item, str) and "\n" in item.strip()}
    if not tables and not texts:
        return
    for key, item in value.items():
        path = pointer.child("", key)
        if key in tables or key in texts:
            yield Block(f"{key}:", display.MUTED, item=Observed(step, path))
        if key in tables:
            yield from _table_blocks(*tables[key], step, path)
        elif key in texts:
            yield from text_blocks(item, paths, item=Observed(step, path))
        elif key != "columns" or all(names is not item for names, _ in tables.values()):
            lines = json_lines(item, width, path, f"{key}: ")
            yield from (Block(text[1:], item=Observed(step, inner)) for text, inner in lines)


def _table(value: Json, columns: Json = None) -> tuple[list[str], list[list[Json]]] | None:
    """Several records with the same plain fields, or rows that fit the column names beside them."""
    if not isinstance(value, list) or not 0 < len(value) <= _MOST_ROWS:
        return None
    if isinstance(columns, list) and all(isinstance(row, list) and len(row) == len(columns) for row in value):
        rows = value
    elif len(value) > 1 and all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value):
        columns, rows = list(value[0]), [[row[name] for name in value[0]] for row in value]
    else:
        return None
    is_plain = all(is_leaf(cell) and len(to_json(cell)) <= _WIDEST_COLUMN for row in rows for cell in row)
    return (columns, rows) if is_plain and len(columns) > 0 and all(isinstance(n, str) for n in columns) else None


def _table_blocks(columns: list[str], rows: list[list[Json]], step: int, path: str) -> Iterator[Block]:
    # Text keeps its quotes, because "7" and 7, or "a" and "a ", are often the point.
    cells = [[display.line(to_json(cell), display.MUTED if cell is None else "") for cell in row] for row in rows]
    names = [display.line(name, f"bold {display.PRIMARY}") for name in columns]
    widths = [max(cell.cell_length for cell in column) for column in zip(names, *cells, strict=True)]
    for position, row in enumerate([names, *cells], -1):
        line = Content("  ").join(cell.truncate(width, pad=True) for cell, width in zip(row, widths, strict=True))
        yield Code(line.rstrip(), item=Observed(step, f"{path}/{position}" if position >= 0 else path))
