"""The rows of a JSONL, JSON or Parquet file, or of an Inspect log, one at a time."""

from __future__ import annotations

import contextlib
import gzip
import importlib
import io
import itertools
import json
import re
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from workbench.model import limits
from workbench.model.errors import InputError
from workbench.model.json_scanner import JsonScanner
from workbench.model.json_text import json_slip

FILE_LIMIT = limits.Limit("a file of rollouts", 16 * limits.GB, "Split it into several files.")
ROW_LIMIT = limits.Limit("one row of rollouts", 128 * limits.MB, "Leave out its largest parts, or split the group.")

_CHUNK = 1 << 16
_LINES_SAMPLED = 5
_MOST_VALUES = 20_000_000
_MOST_BLANK_LINES = 1_000_000
_STRUCTURE = re.compile(r'\\.?|["\[\]{}]', re.DOTALL)
_UNDECODED = re.compile("[\udc80-\udcff]")
_BETWEEN_ROWS = re.compile(r'(?:[\s,\]\ufeff]++|\[(?!\s*\{\s*"(?:role|content)"))*+')
"""Lists are opened, so that their items stream. A list of messages is one row."""
_LFS_POINTER = "version https://git-lfs"
_OTHER_COMPRESSION = (b"BZh", b"\xfd7zX", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")
_NOT_UTF8 = "It is not UTF-8 text. Save the file as UTF-8."


@dataclass(frozen=True)
class Row:
    line: int
    """Where it starts. In Parquet, the row's number."""
    value: Any = None
    problem: str = ""


class _RowTooLarge(Exception):
    pass


def read_rows(path: Path) -> Iterator[Row]:
    try:
        if opening_text(path).startswith(_LFS_POINTER):
            raise InputError(f"{path} is a Git LFS pointer, not the file itself.", "Fetch the file: git lfs pull")
        if path.suffix.lower() == ".eval" and _first_bytes(path).startswith(b"PK"):
            yield from _sample_rows(path)
            return
        if _first_bytes(path).startswith(_OTHER_COMPRESSION):
            raise InputError(f"{path} is compressed, and not with gzip.", "Unpack it, and import what it holds.")
        FILE_LIMIT.check(path.stat().st_size, path)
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


def opening_text(path: Path, length: int = 200) -> str:
    """Empty where it cannot be read, which `read_rows` explains."""
    with contextlib.suppress(OSError, EOFError, UnicodeError, zlib.error), _open_text(path) as text:
        return text.read(length)
    return ""


def _first_bytes(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file.", "Save it to a file, and import that.")
    with path.open("rb") as file:
        return file.read(4)


class _Unpacked(gzip.GzipFile):
    def read1(self, size: int = -1) -> bytes:
        data = super().read1(size)
        FILE_LIMIT.check(self.tell(), self.name)
        return data


def _open_text(path: Path) -> TextIO:
    file = _Unpacked(path) if _first_bytes(path)[:2] == b"\x1f\x8b" else path.open("rb")
    return io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "surrogateescape")


def _size_problem(size: int, text: str = "") -> str:
    """Why a row is too large, if it is. Small values take far more memory than text, so they are counted too."""
    try:
        ROW_LIMIT.check(size, "It")
    except InputError as error:
        return f"{error.message} {error.hint}"
    if len(text) > _MOST_VALUES and sum(map(text.count, ",[{")) > _MOST_VALUES:
        return f"It has over {_MOST_VALUES:,} commas and brackets, the limit for one row. {ROW_LIMIT.hint}"
    return ""


def _is_jsonl(text: TextIO) -> bool:
    """Judged by several lines, since the first may be the bad one."""
    start = text.read(_CHUNK).lstrip()
    if start[:1] == "[" or start.partition("\n")[0].strip() == "{":
        return False
    text.seek(0)
    indented = []
    for row in itertools.islice(_lines(text), _LINES_SAMPLED):
        if row.problem or (row.value[0] == "{" and not _parsed(0, row.value).problem):
            return True
        indented.append(row.value[0] in " \t")
    return not any(indented[1:])


def _lines(text: TextIO) -> Iterator[Row]:
    """The text of each line that is not blank. A line over the limit is never held in memory whole."""
    last_filled = 0
    for number in itertools.count(1):
        if not (line := text.readline(ROW_LIMIT.most + 1)):
            return
        if problem := _size_problem(len(line), line):
            yield Row(number, problem=problem)
            while line and not line.endswith("\n"):
                line = text.readline(limits.MB)
        elif not line.isspace():
            last_filled = number
            yield Row(number, line)
        elif number - last_filled > _MOST_BLANK_LINES:
            yield Row(number, problem=f"It follows {_MOST_BLANK_LINES:,} blank lines. Nothing after it was read.")
            return


def _line_rows(text: TextIO) -> Iterator[Row]:
    for row in _lines(text):
        if row.problem:
            yield row
        elif content := row.value.strip().lstrip("\ufeff"):
            yield _parsed(row.line, content)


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

    def read(held: int) -> str:
        if problem := _size_problem(held, scanner.text):
            raise _RowTooLarge(problem)
        return text.read(min(max(_CHUNK, held), ROW_LIMIT.most + 1 - held))

    scanner = JsonScanner(read)
    while True:
        try:
            value, source = scanner.value(_BETWEEN_ROWS)
        except _RowTooLarge as too_large:
            scanner.skip(_BETWEEN_ROWS)
            yield Row(scanner.line, problem=str(too_large))
            scanner.text, lines = _after_value(scanner.text[scanner.at :], text)
            scanner.at, scanner.line = 0, scanner.line + lines
        except json.JSONDecodeError as error:
            scanner.skip(_BETWEEN_ROWS)
            if scanner.at < len(scanner.text):
                problem = f"It is not JSON: {error.msg.removesuffix(' at')}. Nothing after it was read."
                problem = f"{problem} {json_slip(scanner.text, error.pos)}".strip()
                yield Row(scanner.line_at(error.pos), problem=problem)
            return
        except (ValueError, RecursionError) as error:
            yield Row(scanner.line, problem=f"It cannot be read: {error}. Nothing after it was read.")
            return
        else:
            line = scanner.line - source.count("\n")
            yield Row(line, problem=_NOT_UTF8) if _UNDECODED.search(source) else Row(line, value)


def _after_value(chunk: str, text: TextIO) -> tuple[str, int]:
    """Passes over the value that the chunk starts. Gives the text that was read beyond it, and the lines passed."""
    depth, lines, quoted, at = 0, 0, False, 0
    while chunk:
        token = ""
        for match in _STRUCTURE.finditer(chunk, at) if any(each in chunk for each in '\\"[]{}') else ():
            token = match[0]
            if token == '"':
                quoted = not quoted
            elif not quoted:
                depth += (token in "[{") - (token in "]}")
            if depth <= 0 and not quoted:
                return chunk[match.end() :], lines + chunk.count("\n", 0, match.end())
        lines += chunk.count("\n")
        at = int(token == "\\")  # The character that it escapes starts the next chunk.
        chunk = text.read(limits.MB)
    return "", lines


def _sample_rows(path: Path) -> Iterator[Row]:
    """Each sample of Inspect's zip file, as a log of its own. Before Python 3.14, zipfile lacks Zstandard."""
    names = (
        ("zipfile", "compression.zstd") if sys.version_info >= (3, 14) else ("backports.zstd.zipfile", "backports.zstd")
    )
    try:
        zipfile, zstd = map(importlib.import_module, names)
    except ImportError:
        raise InputError(
            f"{path} is an Inspect log, and reading that needs Zstandard.",
            "Install the extra: pip install 'env-workbench[inspect]'",
        ) from None

    def read(number: int, name: str) -> Row:
        if problem := _size_problem(log.getinfo(name).file_size):
            return Row(number, problem=problem)
        return _parsed(number, log.read(name).decode(errors="surrogateescape"))

    try:
        with zipfile.ZipFile(path) as log:
            members = dict.fromkeys(log.namelist())  # A sample that was tried again is there twice.
            FILE_LIMIT.check(sum(each.file_size for each in log.infolist()), path)
            # A log gets its header when the task ends.
            header = read(1, "header.json" if "header.json" in members else "_journal/start.json")
            samples = [name for name in members if name.startswith("samples/") and name.endswith(".json")]
            if not samples or not isinstance(header.value, dict):
                yield header
                return
            for row in itertools.starmap(read, enumerate(samples, 1)):
                yield row if row.problem else Row(row.line, {**header.value, "samples": [row.value]})
    except (zipfile.BadZipFile, zstd.ZstdError, KeyError, RuntimeError) as error:
        raise InputError(f"Cannot read all of {path}: {error}.", "It may be cut short; copy it again.") from None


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
            first = 1
            for index in range(file.num_row_groups):
                group = file.metadata.row_group(index)
                FILE_LIMIT.check(group.total_byte_size, path)
                if problem := _size_problem(group.total_byte_size // max(1, group.num_rows)):
                    yield from (Row(first + at, problem=problem) for at in range(group.num_rows))
                else:
                    for number, batch in enumerate(file.iter_batches(1, [index]), first):
                        problem = _size_problem(batch.nbytes)
                        yield Row(number, None if problem else batch.to_pylist()[0], problem)
                first += group.num_rows
    except arrow.ArrowException as error:
        raise InputError(f"Cannot read all of {path}: {error}", "It may be cut short; copy it again.") from None
