"""A document as one web page. It has no script, and its policy forbids loading anything."""

from __future__ import annotations

import html
import re
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from workbench.model.errors import InputError
from workbench.model.text import read_start
from workbench.reports.blocks import RAN, Block, Code, Paragraph, Section, Table, Verbatim

_START = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="env-workbench">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
"""
_TONES = {
    "good": r"graded|passed|\+[\d.]+",
    "bad": r"proven|failed|\w*error|timeout|-[\d.]+",
    "warn": r"lead|partial|skipped|interrupted|ungraded|running",
}


def check_replaceable(path: Path) -> None:
    """Before a long audit: only an earlier report may be written over."""
    if path.is_file() and path.stat().st_size and not read_start(path).startswith(_START):
        raise InputError(f"{path} exists, and is not a report of the workbench.", "Choose another name.")


def html_of(document: Section, clean: Callable[[str], str]) -> str:
    writer, style = _Writer(clean), resources.files(__package__).joinpath("page.css").read_text("utf-8")
    head = f"<title>{writer.text(document.title)}</title>\n<style>\n{style}</style>\n"
    return f"{_START}{head}<main>\n{writer.block(document, 1)}\n</main>\n</html>\n"


class _Writer:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean

    def text(self, text: str) -> str:
        return html.escape(self._clean(text))

    def block(self, block: Block, level: int) -> str:
        match block:
            case Section():
                badge = block.status and f' <span class="status {_tone(block.status)}">{self.text(block.status)}</span>'
                title = f"<h{min(level, 6)}>{self.text(block.title)}{badge}</h{min(level, 6)}>"
                body = "\n".join(self.block(inner, level + 1) for inner in block.blocks)
                if block.is_folded:
                    return f"<details><summary>{title}</summary>\n{body}\n</details>"
                return f'<section class="{"step" * block.is_step}">{title}\n{body}\n</section>'
            case Paragraph():
                return f'<p class="{"muted" * block.is_muted}">{self.text(block.text)}</p>'
            case Verbatim():
                kind = "error" if block.is_error else "agent" if block.label.startswith(("agent", "seat")) else ""
                caption = block.label and f"<figcaption>{self.text(block.label)}</figcaption>"
                return f'<figure class="{kind}">{caption}<pre>\n{self.text(block.text)}</pre></figure>'
            case Table():
                return self._table(block)
            case Code():
                return self._code(block)

    def _table(self, table: Table) -> str:
        def cell(position: int, text: str) -> str:
            return f'<td class="{"name" if position in table.names else _tone(text)}">{self.text(text)}</td>'

        header = "".join(f"<th>{self.text(each)}</th>" for each in table.header)
        rows = "\n".join(f"<tr>{''.join(cell(*each) for each in enumerate(row))}</tr>" for row in table.rows)
        return f'<div class="wide"><table><tr>{header}</tr>\n{rows}</table></div>'

    def _code(self, code: Code) -> str:
        from pygments import highlight
        from pygments.formatters.html import HtmlFormatter
        from pygments.lexers.python import PythonLexer

        source = "".join(self._clean(line.text).replace("\n", " ") + "\n" for line in code.lines)
        coloured = highlight(source, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True)).split("\n")
        rows = "\n".join(
            f'<tr class="{"ran" if line.mark == RAN else "skipped"}"><td>{line.number} {line.mark}</td>'
            f"<td>{text}{line.values and f'<mark>{self.text(line.values)}</mark>'}</td></tr>"
            for line, text in zip(code.lines, coloured, strict=False)
        )
        title, result = (text and f"<figcaption>{self.text(text)}</figcaption>" for text in (code.title, code.result))
        return f'<figure class="code">{title}<table>{rows}</table>{result}</figure>'


def _tone(word: str) -> str:
    return next((tone for tone, words in _TONES.items() if re.fullmatch(words, word)), "")
