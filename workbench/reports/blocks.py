"""The parts of a document. They hold plain text only, which each writer escapes in its own way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Paragraph:
    text: str
    is_muted: bool = False


@dataclass(frozen=True)
class Verbatim:
    """Text whose lines and spaces matter, such as an observation or a traceback."""

    label: str
    text: str
    is_error: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: tuple[int, ...] = ()
    """The columns that hold identifiers."""


@dataclass(frozen=True)
class CodeLine:
    number: int
    text: str
    mark: str
    """Says whether the line ran in this call, in another, or not at all."""
    values: str


@dataclass(frozen=True)
class Code:
    title: str
    lines: Sequence[CodeLine]
    result: str

    def text_of(self, line: CodeLine) -> str:
        digits = len(str(self.lines[-1].number))
        return f"{line.number:>{digits}} {line.mark} {line.text}{line.values and f'  ◂ {line.values}'}".rstrip()


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    status: str = ""
    """A word or a number beside the title, such as an outcome or a step's reward."""
    is_folded: bool = False
    is_step: bool = False


Block = Paragraph | Verbatim | Table | Code | Section
RAN, RAN_ELSEWHERE = "▶", "▷"
