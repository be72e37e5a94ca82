"""Breaking text into rows at the speed of a regular expression, since one observation may be megabytes."""

from __future__ import annotations

import functools
import re

from rich.cells import cell_len, chop_cells

# Compiled on first use: its ranges take as long as a frame.
_WIDE = "[\u1100-\u115f\u231a-\u23f3\u25fd-\u2b55\u2e80-\ud7a3\uf900-\uffe6\U00016fe0-\U0003ffff]"
_MOST_MEASURED = 100_000


@functools.lru_cache(maxsize=32)
def _row_pattern(width: int) -> re.Pattern[str]:
    return re.compile(rf"[^\n]{{0,{width}}}\n|[^\n]{{1,{width}}}\Z|[^\n]{{{width // 3},{width}}} |[^\n]{{{width}}}")


def wrap(text: str, width: int) -> list[str]:
    """Pieces that join to the text again. Each fits the width, but for the space or newline that ends it."""
    width = max(2, width)
    if text.isascii() or not re.search(_WIDE, text):
        return _row_pattern(width).findall(text) or [""]
    if len(text) > _MOST_MEASURED:
        return _row_pattern(width // 2).findall(text)
    return [piece for row in _row_pattern(width).findall(text) for piece in _chopped(row, width)]


def _chopped(row: str, width: int) -> list[str]:
    body = row[:-1] if row[-1] in " \n" else row
    if cell_len(body) <= width:
        return [row]
    *first, last = chop_cells(body, width)
    return [*first, last + row[len(body) :]]
