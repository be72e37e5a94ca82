"""Rows of data from YAML, JSON, JSONL and CSV files, as people and spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench.model.errors import InputError
from workbench.model.json_text import parse_json
from workbench.model.text import read_text
from workbench.model.values import number_as_written

YamlParser = Callable[[str, str], Any]
"""Parses text, given the file's name. The app lends its own, so an environment's interpreter needs none."""

DATA_SUFFIXES = (".json", ".yaml", ".yml", ".jsonl", ".ndjson", ".csv", ".tsv")

_DELIMITERS = ",;\t|"
_DELIMITER_LINE = re.compile(r'"?sep=(.)"?\n')
_OUR_COLUMNS = ("id", "prompt")
_MOST_TITLE_ROWS = 10


def read_data(path: Path, parse_yaml: YamlParser) -> Any:
    text, suffix = read_text(path), path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return _csv_rows(text, path)
    if suffix in (".jsonl", ".ndjson"):
        lines = enumerate(text.split("\n"), 1)
        return [parse_json(line, path, number, number_as_written) for number, line in lines if line.strip()]
    return parse_json(text, path, 0, number_as_written) if suffix == ".json" else parse_yaml(text, str(path))


def read_rows(path: Path, parse_yaml: YamlParser) -> Any:
    """A list of rows, or a mapping of rows by id. Either may stand under a single key, `scenarios`."""
    if path.suffix.lower() not in DATA_SUFFIXES:
        raise InputError(f"Cannot read scenarios from {path}.", "Use a .yaml, .json, .jsonl or .csv file.")
    data = read_data(path, parse_yaml)
    if isinstance(data, dict) and data.keys() == {"scenarios"}:
        data = data["scenarios"]
    if data is not None and not isinstance(data, (list, dict)):
        raise InputError(f"{path} holds a single value.", "Write a list of rows, each with `id` and `prompt`.")
    return data


def _csv_rows(text: str, path: Path) -> list[dict[str, str]]:
    """Cells stay text; annotating `reset` converts them."""
    delimiters = _DELIMITERS
    if declared := _DELIMITER_LINE.match(text):
        delimiters, text = declared.group(1), text[declared.end() - 1 :]
    elif text.lstrip().partition("\n")[0].strip(' "').lower() in _OUR_COLUMNS:
        delimiters = "\t" if path.suffix.lower() == ".tsv" else ","  # One column: no mark in its cells is a delimiter.
    delimiter = max(delimiters, key=lambda candidate: _regularity(text, candidate, path))
    rows = _split(text, delimiter, path, strict=True)
    if not rows:
        return []
    (header_line, header), *body = rows[_header_position(rows) :]
    # Files that were joined repeat their header.
    body = [(line, cells) for line, cells in body if cells != header or len(header) == 1]
    names = [name.strip().lower() if name.strip().lower() in _OUR_COLUMNS else name.strip() for name in header]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{path}, line {header_line}: the column '{name}' appears twice.", "Rename one.")
    last_named = max(position for position, name in enumerate(names) if name)
    for line, cells in body:
        if len(cells) <= last_named or any(cells[last_named + 1 :]):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {last_named + 1} (line {header_line}).",
                f"Give each row one cell per column, and put quotes around text that holds '{delimiter}'.",
            )
        # An unnamed first column is the index that pandas writes.
        if unnamed := next((n for n, name in enumerate(names[:last_named]) if n and not name and cells[n]), 0):
            raise InputError(
                f"{path}, line {header_line}: column {unnamed + 1} has values but no name.",
                "Put every column's name in one header row.",
            )
    return [
        {name: cell.strip() if name == "id" else cell for name, cell in zip(names, cells, strict=False) if name}
        for _, cells in body
    ]


def _header_position(rows: list[tuple[int, list[str]]]) -> int:
    """The header names our columns, or else is the first row that is no title. A title fills one cell."""
    filled = [[cell.strip().lower() for cell in cells if cell.strip()] for _, cells in rows[:_MOST_TITLE_ROWS]]
    for position, cells in enumerate(filled):
        if {*_OUR_COLUMNS} <= {*cells}:
            return position
    position, width = 0, _usual_width(rows)
    while position < len(filled) - 1 and len(filled[position]) == 1 and filled[position][0] not in _OUR_COLUMNS:
        beside_an_index = width == 2 and not rows[position][1][0]
        # Above a single column, a title can be told only from a header that says `prompt`.
        if beside_an_index or (width == 1 and ["prompt"] not in filled[position + 1 :]):
            break
        position += 1
    return position


def _split(text: str, delimiter: str, path: Path, strict: bool = False) -> list[tuple[int, list[str]]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        return [(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.", "Check the quotes up to that line.") from None


def _usual_width(rows: list[tuple[int, list[str]]]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _regularity(text: str, delimiter: str, path: Path) -> tuple[int, int]:
    """How many rows split into the same number of cells, and that number."""
    rows = _split(text[:65536], delimiter, path)
    width = _usual_width(rows)
    alike = sum(len(cells) == width for _, cells in rows)
    return (alike, width) if width > 1 and alike >= min(2, len(rows)) else (0, 0)
