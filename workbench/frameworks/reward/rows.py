"""The rows that a trainer would draw, with the values that `datasets` gives them."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench.model import limits
from workbench.model.errors import InputError, suggest
from workbench.model.json_text import parse_json, parse_jsonl
from workbench.model.text import read_bytes, read_text
from workbench.sdk.rows import YamlParser, read_data

Row = dict[str, Any]

SAVE_ROWS = 'Save the rows as the trainer gets them, with dataset.to_json("rows.jsonl"), and add --data rows.jsonl.'
_WHERE = "Check --data. With --sandbox or --launch, keep the file beside the script or in the workspace."
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
# What pandas, and so `datasets`, reads as an empty cell.
_MISSING = {"", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>"}
_MISSING |= {"N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"}
_TYPES: tuple[tuple[str, Callable[[str], Any]], ...] = (
    (r" *[-+]?[0-9]{1,18} *", int),
    (
        r" *[-+]?([0-9]{1,18}|([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+|(?i:inf(inity)?)) *",
        float,
    ),
    (r"(?i:true|false)", lambda cell: cell.lower() == "true"),
)


class Rows:
    def __init__(self, path: Path, parse_yaml: YamlParser) -> None:
        self.path, suffix = path, path.suffix.lower()
        if not path.is_file():
            near = nearby(path.parent)
            raise InputError(f"There is no file {path}.", suggest(path.name, near) if near else _WHERE)
        if suffix not in _SUFFIXES:
            raise InputError(f"Cannot read rows from {path}.", "Use a .jsonl, .json, .csv or .parquet file.")
        self.is_csv = suffix in (".csv", ".tsv")
        self._rows: Any
        if suffix == ".parquet":
            self._rows = _parquet_table(path)
            self.columns: list[str] = self._rows.column_names
        else:
            self._rows = read_data(path, parse_yaml) if self.is_csv else _json_rows(path)
            self.columns = list(dict.fromkeys(key for row in self._rows for key in row))
        if not len(self):
            raise InputError(f"{path} holds no rows.", SAVE_ROWS)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Row:
        """Every row has every column. Parquet rows are made one at a time, since a file may hold millions."""
        row = self._rows[index] if isinstance(self._rows, list) else self._rows.slice(index, 1).to_pylist()[0]
        return {column: row.get(column) for column in self.columns}

    def type_cells(self) -> dict[str, str]:
        """Read a CSV's cells as pandas does. Returns the name of each column's type."""
        typed = {}
        for column in self.columns:
            cells = [row[column] for row in self._rows if row[column] not in _MISSING]
            fitting = (read for pattern, read in _TYPES if all(re.fullmatch(pattern, cell) for cell in cells))
            read = next(fitting, str)
            read = float if read is int and len(cells) < len(self) else read
            for row in self._rows:
                row[column] = None if row[column] in _MISSING else read(row[column])
            typed[column] = type(read(cells[0])).__name__ if cells else "None"
        return typed


def nearby(folder: Path) -> list[str]:
    return sorted(file.name for file in folder.glob("[!.]*") if file.suffix.lower() in _SUFFIXES)


def _json_rows(path: Path) -> list[Row]:
    text = read_text(path, limits.DATA)
    # Dataset.to_json writes one row to a line, whatever the file is called.
    if text.lstrip().startswith("["):
        rows = [(f"row {number}", row) for number, row in enumerate(parse_json(text, path))]
    else:
        rows = [(f"line {number}", row) for number, row in parse_jsonl(text, path)]
    for place, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"{path}, {place}: A row must be a JSON object.", "Write one object to a line.")
    return [row for _, row in rows]


def _parquet_table(path: Path) -> Any:
    arrow, parquet = map(importlib.import_module, ("pyarrow", "pyarrow.parquet"))
    try:
        # Read by Python, so that the worker sees the file being opened, and watches it.
        file = parquet.ParquetFile(arrow.BufferReader(read_bytes(path, limits.DATA)))
        limits.DATA.check(sum(file.metadata.row_group(n).total_byte_size for n in range(file.num_row_groups)), path)
        return file.read(use_threads=False)
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {error}", "It may be cut short; copy it again.") from None
