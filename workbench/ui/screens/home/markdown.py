"""Markdown laid out by Rich. Only text and emphasis are kept, so no link or control character reaches the terminal."""

from __future__ import annotations

import itertools

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import Markdown, TableElement
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from textual.content import Content

from workbench.ui import display

_COLOURS = {"cyan": display.ACCENT, "magenta": display.PRIMARY, "blue": display.PRIMARY}


class _FoldingTable(TableElement):
    """Rich would cut off a word that is wider than its column."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements = {**Markdown.elements, "table_open": _FoldingTable}


def markdown_lines(text: str, width: int) -> list[Content]:
    markdown = _Markdown("", code_theme="ansi_dark", hyperlinks=False)
    # Rich's own parser takes a tag such as <answer> for HTML, and leaves it out.
    markdown.parsed = MarkdownIt("js-default").parse(display.plain(text).plain)
    rendered = Console(width=width).render_lines(markdown, pad=False)
    lines = [Content().join(map(_styled, line)).rstrip() for line in rendered]
    return [line for before, line in itertools.pairwise([Content(), *lines]) if before or line]


def _styled(segment: Segment) -> Content:
    style = segment.style or Style()
    emphasis = [name for name in ("bold", "italic", "strike", "dim") if getattr(style, name)]
    return display.plain(segment.text, " ".join([*emphasis, _COLOURS.get(style.color.name, "") if style.color else ""]))
