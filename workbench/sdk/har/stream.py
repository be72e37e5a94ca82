"""One array of a large JSON file, an item at a time."""

from __future__ import annotations

import codecs
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from workbench.model import limits
from workbench.model.errors import InputError
from workbench.model.json_scanner import JsonScanner
from workbench.model.json_text import json_slip

_BLOCK = 1 << 20


class JsonStream:
    def __init__(self, path: Path, on_bytes: Callable[[int], None] = lambda count: None) -> None:
        self.fields: dict[str, Any] = {}
        """The members passed on the way to the array, and after it."""
        self.found = False
        self._path, self._on_bytes = path, on_bytes
        self._scanner, self._size = JsonScanner(self._read, strict=False), 0

    def items(self, *keys: str) -> Iterator[tuple[Any, str]]:
        """Each item of the array under those keys, and its text."""
        try:
            limits.CAPTURE.check(self._path.stat().st_size, self._path)
            with self._path.open("rb") as file:
                self._start(file)
                if self._scanner.next_character() != "{":
                    hint = json_slip(self._scanner.text, self._scanner.at) or "Check that it is the file you meant."
                    raise InputError(f"{self._path} is not a JSON object.", hint)
                yield from self._descend(keys)
                if self._scanner.next_character():
                    raise self._error("more follows the end of the document", self._scanner.at)
        except OSError as error:
            raise InputError(f"Cannot read {self._path}: {error.strerror}.", "Check the path.") from None
        except RecursionError:
            raise self._error("nested too deeply", self._scanner.at) from None

    def _start(self, file: BinaryIO) -> None:
        self._file, head = file, file.read(4)
        if not head:
            raise InputError(f"{self._path} is empty.", "Save it again.")
        if head.startswith((b"\x1f\x8b", b"PK")):
            raise InputError(f"{self._path} is compressed.", "Unpack it first.")
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))()
        self._scanner.text = self._decoded(head)

    def _descend(self, keys: tuple[str, ...]) -> Iterator[tuple[Any, str]]:
        if self._scanner.next_character() != ("{" if keys else "["):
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
        self._scanner.at += 1
        if self._scanner.next_character() != closing:
            yield
            while self._scanner.next_character() != closing:
                self._expect(",")
                yield
        self._scanner.at += 1

    def _expect(self, character: str) -> None:
        if (found := self._scanner.next_character()) != character:
            raise self._error(f"expected '{character}'" if found else "the file is cut short", self._scanner.at)
        self._scanner.at += 1

    def _value(self) -> tuple[Any, str]:
        self._scanner.next_character()
        try:
            return self._scanner.value()
        except json.JSONDecodeError as error:
            cut_short = error.msg.startswith("Unterminated") or error.pos >= len(self._scanner.text)
            raise self._error("the file is cut short" if cut_short else error.msg, error.pos) from None
        except ValueError:
            raise self._error("a number is too long", self._scanner.at) from None

    def _read(self, held: int) -> str:
        while block := self._file.read(max(_BLOCK, min(held, limits.CAPTURE_ENTRY.most - held))):
            limits.CAPTURE_ENTRY.check(held, f"{self._path}, line {self._scanner.line}: the entry")
            if text := self._decoded(block):  # A block may hold only part of a character.
                return text
        return ""

    def _decoded(self, block: bytes) -> str:
        self._size += len(block)
        limits.CAPTURE.check(self._size, self._path)
        self._on_bytes(len(block))
        try:
            return self._decoder.decode(block)
        except UnicodeDecodeError as error:
            line = self._scanner.line_at(len(self._scanner.text)) + block.count(b"\n", 0, error.start)
            message = f"{self._path}, line {line}: this is not {error.encoding.upper()} text."
            raise InputError(message, "Save the file as UTF-8.") from None

    def _error(self, problem: str, position: int) -> InputError:
        line = self._scanner.line_at(position)
        hint = json_slip(self._scanner.text, position) or "Mend it, or save it again."
        return InputError(f"{self._path}, line {line}: not valid JSON ({problem}).", hint)
