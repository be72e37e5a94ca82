"""Whole lines from a stream that arrives in pieces."""

from __future__ import annotations


def complete_lines(pending: bytearray, data: bytes) -> list[bytes]:
    """The lines that this piece finishes. What is left over stays in `pending`."""
    finished, newline, rest = data.rpartition(b"\n")
    if not newline:
        pending += data
        return []
    lines = (bytes(pending) + finished).split(b"\n")
    pending[:] = rest
    return lines
