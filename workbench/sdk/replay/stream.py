"""One array of a large JSON file, an item at a time."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from workbench.model.errors import InputError
from workbench.model.json_text import json_slip

_BLOCK = 1 << 20
_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder(strict=False)
_LONGEST_LITERAL = 16


class JsonStream:
    def __init__(self, path: Path, on_bytes: Callable[[int], None] = lambda count: None) -> None:
        self.fields: dict[str, Any] = {}
        """The members passed on the way to the array, and after it."""
        self.found = False
        self._path, self._on_bytes = path, on_bytes
        self._text, self._at, self._lines_dropped = "", 0, 0

    def items(self, *keys: str) -> Iterator[tuple[Any, str]]:
        """Each item of the array under those keys, and its text."""
        try:
            with self._path.open("rb") as file:
                self._start(file)
                if self._next_character() != "{":
                    hint = json_slip(self._text, self._at) or "Check that it is the file you meant."
                    raise InputError(f"{self._path} is not a JSON object.", hint)
                yield from self._descend(keys)
                if self._next_character():
                    raise self._error("more follows the end of the document", self._at)
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror}.", "Check the path.") from None
        except RecursionError:
            raise self._error("nested too deeply", self._at) from None

    def _start(self, file: BinaryIO) -> None:
        self._file, head = file, file.read(4)
        if not head:
            raise InputError(f"{self._path} is empty.", "Save it again.")
        if head.startswith((b"\x1f\x8b", b"PK")):
            raise InputError(f"{self._path} is compressed.", "Unpack it first.")
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._add(head)

    def _descend(self, keys: tuple[str, ...]) -> Iterator[tuple[Any, str]]:
        if self._next_character() != ("{" if keys else "["):
            self._value()
        elif not keys:
            self.found = True
            for _ in self._members("]"):
                yield self._value()
        else:
            for _ in self._members("}"):
                key = self._value()[0]
                self._expect(":")
                if key == keys[0]:
                    yield from self._descend(keys[1:])
                else:
                    self.fields[str(key)] = self._value()[0]

    def _members(self, closing: str) -> Iterator[None]:
        self._at += 1
        if self._next_character() != closing:
            yield
            while self._next_character() != closing:
                self._expect(",")
                yield
        self._at += 1

    def _expect(self, character: str) -> None:
        if (found := self._next_character()) != character:
            raise self._error(f"expected '{character}'" if found else "the file is cut short", self._at)
        self._at += 1

    def _next_character(self) -> str:
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> tuple[Any, str]:
        self._next_character()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                at_the_edge = error.msg.startswith("Unterminated") or len(self._text) - error.pos < _LONGEST_LITERAL
                if at_the_edge and self._read_more():
                    continue
                cut_short = error.msg.startswith("Unterminated") or error.pos >= len(self._text)
                raise self._error("the file is cut short" if cut_short else error.msg, error.pos) from None
            except ValueError:
                raise self._error("a number is too long", self._at) from None
            # A number near the edge may go on in the next block.
            if len(self._text) - end >= _LONGEST_LITERAL or not self._read_more():
                start, self._at = self._at, end
                return value, self._text[start:end]

    def _read_more(self) -> bool:
        # At least doubling, so that one huge item is parsed only a few times.
        block = self._file.read(max(_BLOCK, len(self._text) - self._at))
        if block:
            self._lines_dropped += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :], 0
            self._add(block)
        return bool(block)

    def _add(self, block: bytes) -> None:
        try:
            self._text += self._decoder.decode(block)
        except UnicodeDecodeError as error:
            line = self._lines_dropped + self._text.count("\n") + block.count(b"\n", 0, error.start) + 1
            message = f"{self._path}, line {line}: this is not {error.encoding.upper()} text."
            raise InputError(message, "Save the file as UTF-8.") from None
        self._on_bytes(len(block))

    def _error(self, problem: str, position: int) -> InputError:
        line = self._lines_dropped + self._text.count("\n", 0, position) + 1
        hint = json_slip(self._text, position) or "Mend it, or save it again."
        return InputError(f"{self._path}, line {line}: not valid JSON ({problem}).", hint)
