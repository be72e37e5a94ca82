"""What an instance has printed in each step: the start and the end of it, however much there is."""

from __future__ import annotations

import os
import select
from collections import deque

_END_SIZE = 32 * 1024
_END_OF_STEP = b"\xff\x00step\x00\xfe"


def mark_end_of_step(output: int) -> None:
    """For an instance that plays on before the parent has read what the last step printed."""
    while True:
        try:
            os.write(output, _END_OF_STEP)
            return
        except BlockingIOError:  # Some programs make the output that they inherit non-blocking.
            select.select([], [output], [])


class Log:
    def __init__(self) -> None:
        self._ended: deque[str] = deque()
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        # A mark may have begun in the data before.
        *ended, rest = (self._kept[-len(_END_OF_STEP) :] + data).split(_END_OF_STEP)
        del self._kept[-len(_END_OF_STEP) :]
        for part in ended:
            self._keep(part)
            self._ended.append(self._take_kept())
        self._keep(rest)

    @property
    def has_whole_step(self) -> bool:
        return bool(self._ended)

    def take(self) -> str:
        """The text up to the next mark, or else all that there is."""
        return self._ended.popleft() if self._ended else self._take_kept()

    def _keep(self, data: bytearray) -> None:
        self._kept += data
        if (excess := len(self._kept) - 2 * _END_SIZE) > 0:
            del self._kept[_END_SIZE : _END_SIZE + excess]
            self._dropped += excess

    def _take_kept(self) -> str:
        if not self._kept:
            return ""
        if self._dropped:
            self._kept[_END_SIZE:_END_SIZE] = f"\n… {self._dropped:,} bytes left out …\n".encode()
        text = self._kept.decode("utf-8", "backslashreplace")
        self._kept, self._dropped = bytearray(), 0
        return text
