"""A document as Markdown. Text from an environment never becomes a link, a mention, HTML or another cell."""

from __future__ import annotations

import html
import re
from collections.abc import Callable, Iterator, Sequence

from workbench.reports.blocks import Block, Code, Paragraph, Section, Table, Verbatim

_SYNTAX = re.compile(r"[\\`*_\[\]<>|#!&~$]|:(?=//|\w+:)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )", re.IGNORECASE)


def markdown_of(document: Section, clean: Callable[[str], str]) -> str:
    return "\n\n".join(_Writer(clean).parts(document, 2)) + "\n"


class _Writer:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean

    def parts(self, block: Block, level: int) -> Iterator[str]:
        match block:
            case Section():
                title = " · ".join(filter(None, (block.title, block.status)))
                if block.is_folded:
                    yield f"<details><summary>{_without_mentions(html.escape(self._line(title)))}</summary>"
                else:
                    yield f"{'#' * min(level, 6)} {self._literal(title)}"
                for inner in block.blocks:
                    yield from self.parts(inner, level + 1)
                if block.is_folded:
                    yield "</details>"
            case Paragraph():
                yield self._literal(block.text)
            case Verbatim():
                yield f"{self._literal(block.label)}\n{self._fenced(block.text)}".lstrip()
            case Table():
                rows = (self._row(row, block.names) for row in block.rows)
                yield "\n".join([self._row(block.header), "|---" * len(block.header) + "|", *rows])
            case Code():
                yield self._fenced("\n".join([block.title, *map(block.text_of, block.lines), block.result]).strip())

    def _line(self, text: str) -> str:
        return " ".join(self._clean(text).split())

    def _literal(self, text: str) -> str:
        return _without_mentions(_SYNTAX.sub(lambda found: f"\\{found[0]}", self._line(text)))

    def _fenced(self, text: str) -> str:
        text = self._clean(text)
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        return f"{fence}text\n{text}\n{fence}"

    def _row(self, cells: Sequence[str], names: Sequence[int] = ()) -> str:
        def cell(position: int, text: str) -> str:
            is_plain = position in names and re.fullmatch(r"[^`|\\]+", line := self._line(text))
            return f"`{line}`" if is_plain else self._literal(text)

        return f"| {' | '.join(cell(*each) for each in enumerate(cells))} |"


def _without_mentions(text: str) -> str:
    """An invisible character after the sign keeps a name or an address from being linked."""
    return text.replace("@", "@&#8288;")
