"""What an instance has printed: the start and the end of it, however much there is."""

from __future__ import annotations

_END_SIZE = 32 * 1024


class Log:
    def __init__(self) -> None:
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - 2 * _END_SIZE) > 0:
            del self._kept[_END_SIZE : _END_SIZE + excess]
            self._dropped += excess

    def take(self) -> str:
        if not self._kept:
            return ""
        if self._dropped:
            self._kept[_END_SIZE:_END_SIZE] = f"\n… {self._dropped:,} bytes left out …\n".encode()
        text = self._kept.decode("utf-8", "backslashreplace")
        self._kept, self._dropped = bytearray(), 0
        return text
