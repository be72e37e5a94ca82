"""The rows of a JSONL, JSON or Parquet file, one at a time."""

from __future__ import annotations

import contextlib
import gzip
import importlib
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from workbench.model.errors import InputError
from workbench.model.json_text import json_slip

_CHUNK = 1 << 16
_LINES_SAMPLED = 5
_UNDECODED = re.compile("[\udc80-\udcff]")
_BETWEEN_ROWS = re.compile(r'(?:[\s,\]\ufeff]|\[(?!\s*\{\s*"(?:role|content)"))*')
"""Lists are opened, so that their items stream. A list of messages is one row."""
_NOT_UTF8 = "It is not UTF-8 text. Save the file as UTF-8."


@dataclass(frozen=True)
class Row:
    line: int
    """Where it starts. In Parquet, the row's number."""
    value: Any = None
    problem: str = ""


def read_rows(path: Path) -> Iterator[Row]:
    try:
        if _first_bytes(path) == b"PAR1":
            yield from _parquet_rows(path)
            return
        with _open_text(path) as text:
            one_to_a_line = _is_jsonl(text)
        with _open_text(path) as text:
            yield from _line_rows(text) if one_to_a_line else _document_rows(text)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.", "Check the path.") from None
    except (EOFError, UnicodeError, zlib.error) as error:
        raise InputError(f"Cannot read all of {path}: {error}.", "It may be cut short; copy it again.") from None


def opening_text(path: Path) -> str:
    """Empty where it cannot be read, which `read_rows` explains."""
    with contextlib.suppress(OSError, EOFError, UnicodeError, zlib.error), _open_text(path) as text:
        return text.read(200)
    return ""


def _first_bytes(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file.", "Save it to a file, and import that.")
    with path.open("rb") as file:
        return file.read(4)


def _open_text(path: Path) -> TextIO:
    file = gzip.GzipFile(path) if _first_bytes(path)[:2] == b"\x1f\x8b" else path.open("rb")
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "surrogateescape")


def _is_jsonl(text: TextIO) -> bool:
    """Judged by several lines, since the first may be the bad one."""
    start = text.read(_CHUNK).lstrip()
    if start[:1] == "[" or start.partition("\n")[0].strip() == "{":
        return False
    lines = (start + text.readline()).split("\n")
    filled = filter(str.strip, itertools.chain(lines, text))
    return any(
        not _parsed(0, line).problem and line[0] == "{" for line in itertools.islice(filled, _LINES_SAMPLED)
    ) or (len(lines) > 1 and all(line[:1] not in (" ", "\t") for line in lines[1:_LINES_SAMPLED]))


def _line_rows(text: TextIO) -> Iterator[Row]:
    for number, line in enumerate(text, 1):
        if content := line.strip().lstrip("\ufeff"):
            yield _parsed(number, content)


def _parsed(number: int, line: str) -> Row:
    if not line.isascii() and _UNDECODED.search(line):
        return Row(number, problem=_NOT_UTF8)
    try:
        return Row(number, json.loads(line))
    except json.JSONDecodeError as error:
        problem = f"It is not JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
        return Row(number, problem=f"{problem} {json_slip(line, error.pos)}".strip())
    except (ValueError, RecursionError) as error:
        return Row(number, problem=f"It cannot be read: {error}.")


def _document_rows(text: TextIO) -> Iterator[Row]:
    """Values that span lines or sit in a list. After a mistake there is no telling where the next one starts."""
    decode, buffer, at, line, exhausted = json.JSONDecoder().raw_decode, "", 0, 1, False
    while True:
        gap = _BETWEEN_ROWS.match(buffer, at)
        start = gap.end() if gap else at
        try:
            value, end = decode(buffer, start)
        except json.JSONDecodeError as error:
            if not exhausted:
                more = text.read(max(_CHUNK, len(buffer) - at))
                buffer, at, exhausted = buffer[at:] + more, 0, not more
                continue
            if start < len(buffer):
                problem = f"It is not JSON: {error.msg.removesuffix(' at')}. Nothing after it was read."
                problem = f"{problem} {json_slip(buffer, error.pos)}".strip()
                yield Row(line + buffer.count("\n", at, error.pos), problem=problem)
            return
        except (ValueError, RecursionError) as error:
            yield Row(line, problem=f"It cannot be read: {error}. Nothing after it was read.")
            return
        line += buffer.count("\n", at, start)
        yield Row(line, problem=_NOT_UTF8) if _UNDECODED.search(buffer, start, end) else Row(line, value)
        line, at = line + buffer.count("\n", start, end), end


def _parquet_rows(path: Path) -> Iterator[Row]:
    try:
        arrow, parquet = map(importlib.import_module, ("pyarrow", "pyarrow.parquet"))
    except ImportError:
        raise InputError(
            f"{path} is Parquet, and reading that needs pyarrow.",
            "Install it beside env-workbench: pip install pyarrow",
        ) from None
    try:
        with parquet.ParquetFile(path) as file:
            values = (value for batch in file.iter_batches(64) for value in batch.to_pylist())
            yield from itertools.starmap(Row, enumerate(values, 1))
    except arrow.ArrowException as error:
        raise InputError(f"Cannot read all of {path}: {error}", "It may be cut short; copy it again.") from None
