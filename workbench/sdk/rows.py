"""Rows of data from YAML, JSON, JSONL and CSV files, as people and spreadsheets save them."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from workbench.model import limits
from workbench.model.errors import InputError
from workbench.model.json_text import parse_json, parse_jsonl
from workbench.model.text import decode_text, read_bytes, read_text
from workbench.model.values import number_as_written
from workbench.sdk.csv_rows import csv_rows

YamlParser = Callable[[str, str], Any]
"""Parses text, given the file's name. The app lends its own, so an environment's interpreter needs none."""

DATA_SUFFIXES = (".json", ".yaml", ".yml", ".jsonl", ".ndjson", ".csv", ".tsv")


def read_data(path: Path, parse_yaml: YamlParser) -> Any:
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        return csv_rows(decode_text(read_bytes(path, limits.DATA), str(path), keep_line_endings=True), path)
    text = read_text(path, limits.YAML if suffix in (".yaml", ".yml") else limits.DATA)
    if suffix in (".jsonl", ".ndjson"):
        return [row for _, row in parse_jsonl(text, path, number_as_written)]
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
