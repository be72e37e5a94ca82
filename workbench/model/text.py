"""Reading text that people saved, and showing text that environments wrote."""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import BinaryIO

from workbench.model import limits
from workbench.model.errors import InputError

# Controls, lone surrogates, line separators and the overrides that reorder text on screen.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\u2028-\u202e\u2066-\u2069]")


def read_stream(stream: BinaryIO, name: object, limit: limits.Limit) -> bytes:
    """All of a stream whose size is not known beforehand, such as a pipe."""
    blocks, size = [], 0
    while block := stream.read(limits.MB):
        limit.check(size := size + len(block), name)
        blocks.append(block)
    return b"".join(blocks)


def read_bytes(path: Path, limit: limits.Limit = limits.TEXT) -> bytes:
    try:
        limit.check(path.stat().st_size, path)
        with path.open("rb") as file:
            return read_stream(file, path, limit)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from None


def decode_text(data: bytes, name: str, keep_line_endings: bool = False) -> str:
    """Text from UTF-8, UTF-16 or UTF-32 bytes, with any line ending as a newline."""
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{name} is a workbook or an archive, not text.", "Save it as CSV or text, or unpack it.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()} text.",
            "Save the file as UTF-8.",
        ) from None
    if not keep_line_endings:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff")  # Files that were joined keep their marks.


def read_text(path: Path, limit: limits.Limit = limits.TEXT) -> str:
    return decode_text(read_bytes(path, limit), str(path))


def read_start(path: Path) -> str:
    """For looking through code that we do not run: no size or encoding is an error, and a huge file is cut."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(limits.TEXT.most)


def visible(text: str) -> str:
    """The text with every character that a terminal would act on written as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def encodable(text: str) -> str:
    """With lone surrogates, which UTF-8 cannot hold, written as escapes."""
    return text.encode("utf-8", "backslashreplace").decode("utf-8")
