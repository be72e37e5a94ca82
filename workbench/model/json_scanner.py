"""JSON values from a file that is too large to hold. ijson would do this, but it rejects NaN and huge integers."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

_SPACE = re.compile(r"[ \t\r\n]*")
_LONGEST_LITERAL = 32


class JsonScanner:
    def __init__(self, read: Callable[[int], str], strict: bool = True) -> None:
        """`read` is told how many unparsed characters are held. It returns more text, or "" at the end.

        It should return at least as much as is held, so that a huge value is parsed only a few times.
        """
        self._read, self._decode = read, json.JSONDecoder(strict=strict).raw_decode
        self.text, self.at, self.line = "", 0, 1
        """The text in memory, the position in it, and that position's line in the file."""

    def line_at(self, position: int) -> int:
        return self.line + self.text.count("\n", self.at, position)

    def move_to(self, position: int) -> None:
        self.line, self.at = self.line_at(position), position

    def skip(self, gap: re.Pattern[str]) -> None:
        self.move_to(self._after(gap))

    def next_character(self) -> str:
        """Passes over spaces. Empty at the end of the file."""
        self.skip(_SPACE)
        while self.at == len(self.text) and self._read_more():
            self.skip(_SPACE)
        return self.text[self.at : self.at + 1]

    def value(self, gap: re.Pattern[str] = _SPACE) -> tuple[Any, str]:
        """The value that follows the gap, and its text. Raises what `json` does, with positions in `self.text`."""
        while True:
            start = self._after(gap)
            try:
                value, end = self._decode(self.text, start)
            except json.JSONDecodeError as error:
                if (error.msg.startswith("Unterminated") or self._is_near_end(error.pos)) and self._read_more():
                    continue
                raise
            if not (self._is_near_end(end) and self._read_more()):  # A number may go on in the next block.
                self.move_to(end)
                return value, self.text[start:end]

    def _after(self, gap: re.Pattern[str]) -> int:
        return match.end() if (match := gap.match(self.text, self.at)) else self.at

    def _is_near_end(self, position: int) -> bool:
        return len(self.text) - position < _LONGEST_LITERAL

    def _read_more(self) -> bool:
        if more := self._read(len(self.text) - self.at):
            self.text, self.at = self.text[self.at :] + more, 0
        return bool(more)
