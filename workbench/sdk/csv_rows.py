"""Rows from CSV, as programs and spreadsheets save it and as people type it."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from workbench.model.errors import InputError

Line = tuple[int, list[str]]
"""A row's cells, after the number of its last line."""

_DELIMITERS = ",;\t|"
_DELIMITER_LINE = re.compile(r'"?sep=(.)"?(?=[\r\n])')
_LINE_END = re.compile(r"\r\n?|\n")
_OUR_COLUMNS = ("id", "prompt")
_TOTALS = ("total", "totals", "grand total", "sum")
_MOST_TITLE_ROWS = 10
_SAMPLE = 65536


def csv_rows(text: str, path: Path) -> list[dict[str, str]]:
    """Cells stay text; annotating `reset` converts them. The text comes with its own line endings."""
    text, delimiters = _without_converted_endings(text), _DELIMITERS
    if text.lstrip().startswith("```"):
        raise InputError(f"{path} starts with a code fence.", "Remove the lines of ``` around it.")
    if declared := _DELIMITER_LINE.match(text):
        delimiters, text = declared.group(1), text[declared.end() :]
    elif text.lstrip().partition("\n")[0].strip(' "\r').lower() in _OUR_COLUMNS:
        delimiters = "\t" if path.suffix.lower() == ".tsv" else ","  # One column: no mark in its cells is a delimiter.
    # csv.Sniffer fails on a file of one column.
    delimiter = max(delimiters, key=lambda candidate: _regularity(text, candidate, path))
    rows = _split(text, delimiter, path, skip_spaces=True)
    if not rows:
        return []
    header_line = rows[_header_position(rows)][0]
    rows = _split(_without_padding(text, delimiter, header_line, path), delimiter, path, strict=True)
    (header_line, header), *body = [row for row in rows if row[0] >= header_line]
    # Files that were joined repeat their header.
    body = [(line, cells) for line, cells in body if cells != header or len(header) == 1]
    names = [name.strip().lower() if name.strip().lower() in _OUR_COLUMNS else name.strip() for name in header]
    _check_shape(names, header_line, body, delimiter, path)
    _refuse_units_and_totals(names, body, path)
    return [
        {name: cell.strip() if name == "id" else cell for name, cell in zip(names, cells, strict=False) if name}
        for _, cells in body
    ]


def _without_converted_endings(text: str) -> str:
    """An editor or git changes every line ending, inside cells too. Where they differ, a cell's are its own."""
    if "\n" not in text:
        return text.replace("\r", "\n")
    return text.replace("\r\n", "\n") if text.count("\r\n") == text.count("\n") else text


def _check_shape(names: list[str], header_line: int, body: list[Line], delimiter: str, path: Path) -> None:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{path}, line {header_line}: the column '{name}' appears twice.", "Rename one.")
    last_named = max(position for position, name in enumerate(names) if name)
    for line, cells in body:
        if len(cells) <= last_named or "".join(cells[last_named + 1 :]).strip():
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under a header of {last_named + 1} (line {header_line}).",
                f"Give each row one cell per column, and put quotes around text that holds '{delimiter}'.",
            )
        # An unnamed first column is the index that pandas writes.
        if unnamed := next((n for n, name in enumerate(names[:last_named]) if n and not name and cells[n].strip()), 0):
            raise InputError(
                f"{path}, line {header_line}: column {unnamed + 1} has values but no name.",
                "Put every column's name in one header row.",
            )


def _refuse_units_and_totals(names: list[str], body: list[Line], path: Path) -> None:
    """A spreadsheet's first or last row may be no scenario: it alone has no prompt, and it has no id of its own."""
    if "prompt" not in names or len(body) < 3:
        return
    prompt = names.index("prompt")
    empty = [row for row in body if not row[1][prompt].strip()]
    for line, cells in empty if all(row is body[0] or row is body[-1] for row in empty) else ():
        label = cells[names.index("id") if "id" in names else 0].strip(" :").lower()
        if label in _TOTALS or ("id" in names and not label):
            message = f"{path}, line {line}: this row has no prompt, and looks like a row of units or totals."
            raise InputError(message, "Remove it, or give it an id of its own.")


@dataclass
class _Cell:
    """As it stands in the file, which the csv module does not tell."""

    before: str
    text: str
    """With its quotes."""
    column: int
    """Where the text starts on its line."""

    def lines_up_with(self, other: _Cell) -> bool:
        return self.column == other.column or self.column + len(self.text) == other.column + len(other.text)


def _without_padding(text: str, delimiter: str, header_line: int, path: Path) -> str:
    """Spaces around cells are layout if the header has one after each delimiter. Otherwise they are the cells' own."""
    if f"{delimiter} " not in text:
        return text
    mark = re.escape(delimiter)
    pattern = re.compile(rf'( *)("[^"]*(?:""[^"]*)*"|(?:[^{mark}\r\n]*[^{mark}\r\n ])?) *({mark}|\r\n?|\n|\Z)')
    rows = (row for row in _written_rows(text, pattern, delimiter) if row[0] >= header_line)
    _, header = next(rows, (0, []))
    names = [cell for cell in header[1:] if cell.text]
    is_padded = bool(names) and all(cell.before for cell in names)

    def refuse(line: int, problem: str, remedy: str) -> NoReturn:
        hint = f"If the spaces are part of a cell, put quotes around both. If not, {remedy}."
        raise InputError(f"{path}, line {line}: {problem}.", hint)

    remove = f"remove those after each '{delimiter}'"
    first_spaced, all_spaced = 0, True
    for line, cells in rows:
        gaps = [cell.before for cell in cells[1:] if cell.text]
        if not is_padded and len(gaps) > 1 and {*gaps} == {" "}:
            refuse(line, f"the row has a space after each '{delimiter}', but the header does not", remove)
        for cell, name in zip(cells[1:], header[1:], strict=False):
            if not cell.text:
                continue
            if is_padded:
                if len(cell.before) > 1 and cell.text[0] != '"' and not cell.lines_up_with(name):
                    refuse(line, f"'{cell.text:.30}' has {len(cell.before)} spaces before it", "leave only one")
            elif cell.before and (name.before or cell.text[0] == '"'):
                refuse(line, f"{cell.text:.30} has a space before it, as only some cells do", remove)
            first_spaced, all_spaced = first_spaced or line, all_spaced and cell.before == " "
    if is_padded:
        return pattern.sub(r"\2\3", text)
    if first_spaced and all_spaced:
        refuse(first_spaced, f"every row has a space after each '{delimiter}', but the header does not", remove)
    return text


def _written_rows(text: str, pattern: re.Pattern[str], delimiter: str) -> Iterator[tuple[int, list[_Cell]]]:
    line, start, cells = 0, 0, []
    for found in pattern.finditer(text):
        cells.append(_Cell(found[1], found[2], found.start(2) - start))
        if found[3] != delimiter:
            line += len(_LINE_END.findall(text, start, found.start(3))) + 1
            yield line, cells
            start, cells = found.end(), []


def _header_position(rows: list[Line]) -> int:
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


def _split(text: str, delimiter: str, path: Path, strict: bool = False, skip_spaces: bool = False) -> list[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=skip_spaces, strict=strict)
    try:
        return [(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}.", "Check the quotes up to that line.") from None


def _usual_width(rows: list[Line]) -> int:
    counts = Counter(len(cells) for _, cells in rows)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def _regularity(text: str, delimiter: str, path: Path) -> tuple[bool, int, int]:
    """Whether all rows split into the same number of cells, how many do, and that number.

    A wrong delimiter can make more rows than there are, out of cells with line breaks.
    """
    rows = _split(text[:_SAMPLE], delimiter, path, skip_spaces=True)
    width = _usual_width(rows)
    alike = sum(len(cells) == width for _, cells in rows)
    return (alike == len(rows), alike, width) if width > 1 and alike >= min(2, len(rows)) else (False, 0, 0)
