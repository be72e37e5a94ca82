"""Predictions that a data file already holds, each in the record of its sample."""

from __future__ import annotations

import contextlib
import csv
import json
from collections import defaultdict

from workbench.audit.tamper.texts import leaves
from workbench.model.values import Json

_FEWEST_SAMPLES = 4
_MOST_SAMPLES = 200


def field_holding(predictions: str, data: str) -> str | None:
    """The field of `data` that gives every sample its prediction. Both are JSON, JSON Lines or CSV."""
    handed_in, columns = _columns(predictions), _columns(data)
    for samples in (each for each in handed_in.values() if len(set(each.values())) == len(each) >= _FEWEST_SAMPLES):
        for key, ids in columns.items():
            rows = {value: row for row, value in ids.items()}
            if not rows.keys() >= set(samples.values()):
                continue
            # Predictions may repeat some fields of their samples, so all of their columns must be there.
            others = [each for each in handed_in.values() if each is not samples]
            fields = [_matching(columns, {rows[samples[row]]: each.get(row) for row in samples}) for each in others]
            if fields and all(fields) and key not in fields:
                return fields[-1]
    return None


def _matching(columns: dict[str, dict[int, str]], wanted: dict[int, str | None]) -> str | None:
    if len(set(wanted.values())) < 2:
        return None
    return next((name for name, column in columns.items() if wanted.items() <= column.items()), None)


def _columns(text: str) -> dict[str, dict[int, str]]:
    """Each field's values, by the number of their record."""
    columns: dict[str, dict[int, str]] = defaultdict(dict)
    for row, record in enumerate(_records(text)[:_MOST_SAMPLES]):
        for path, value in leaves(record):
            columns[path][row] = str(value)
    return columns


def _records(text: str) -> list[Json]:
    for form in (text, f"[{','.join(text.strip().splitlines())}]"):
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(form), dict):
                return [{"key": key, "value": item} for key, item in value.items()]
            return value if isinstance(value, list) else []
    try:
        header, *rows = csv.reader(text.splitlines())
    except (csv.Error, ValueError):
        return []
    return [dict(zip(header, row, strict=False)) for row in rows]
