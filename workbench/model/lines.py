"""Whole lines, and server-sent events, from a stream that arrives in pieces."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator


def complete_lines(pending: bytearray, data: bytes) -> list[bytes]:
    """The lines that this piece finishes. What is left over stays in `pending`."""
    finished, newline, rest = data.rpartition(b"\n")
    if not newline:
        pending += data
        return []
    lines = (bytes(pending) + finished).split(b"\n")
    pending[:] = rest
    return lines


def event_data(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The data of each server-sent event. Split as bytes, since text may hold other line separators, like U+2028."""
    pending, data = bytearray(), []
    for chunk in itertools.chain(chunks, [b"\n\n"]):  # A server may leave out the blank line after its last event.
        for line in complete_lines(pending, chunk):
            if line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif not line.strip():
                if any(data):
                    yield b"\n".join(data)
                data = []
