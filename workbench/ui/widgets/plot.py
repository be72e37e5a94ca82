"""Bars that grow up or down from a drawn zero line."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from textual.content import Content

from workbench.model.values import show_number
from workbench.ui import display

_WIDEST_BAR = 3


class Plot(NamedTuple):
    rows: list[Content]
    margin: int
    values_per_bar: int
    pitch: int

    def pointing_at(self, selected: int) -> list[Content]:
        column = self.margin + selected // self.values_per_bar * self.pitch
        return [*self.rows, display.plain(" " * column + "▲", display.ACCENT)]


def plot(values: Sequence[float | None], unknown: Sequence[bool], width: int, height: int) -> Plot:
    """One bar for each value, or for each run of values where they outnumber the columns.

    Both sides share one scale, a run shows its extremes, and whatever is not zero shows as at least half a cell.
    `None` draws nothing, unless it is `unknown`: that puts a question mark on the line.
    """
    known = [value for value in values if value is not None and math.isfinite(value)]
    top, bottom = max([0.0, *known]), min([0.0, *known])
    unit = (top / height - bottom / height) or 1.0
    above, below = (max(1, round(abs(extreme) / unit)) if extreme else 0 for extreme in (top, bottom))
    unit = max(top / (above or 1), -bottom / (below or 1)) or 1.0
    labels = {0: "0"} | ({above: show_number(top)} if above else {}) | ({-below: show_number(bottom)} if below else {})
    margin = max(map(len, labels.values()))
    room = max(1, width - margin - 2)
    run = math.ceil(len(values) / room)
    pitch = max(1, min(_WIDEST_BAR, room // len(values)))
    starts = range(0, len(values), run)
    runs = [[0.0, *(v for v in values[start : start + run] if v is not None and math.isfinite(v))] for start in starts]

    def bars(level: int) -> Content:
        extreme, half, style = (max, "▄", display.GOOD) if level > 0 else (min, "▀", display.BAD)
        cells = ""
        for value in map(extreme, runs):
            halves = (max(1, round(2 * (abs(value) / unit))) if value else 0) - 2 * (abs(level) - 1)
            cells += (("█" if halves > 1 else half if halves == 1 else " ") * max(1, pitch - 1)).ljust(pitch)
        return display.plain(cells, style)

    zero = Content("").join(
        display.plain("?".ljust(pitch, "─"), display.WARN)
        if any(unknown[start : start + run])
        else display.plain("─" * pitch, display.MUTED)
        for start in starts
    )
    rows = [
        display.plain(f"{labels.get(level, ''):>{margin}} {'┤' if level else '┼'}", display.MUTED)
        + (bars(level) if level else zero)
        for level in range(above, -below - 1, -1)
    ]
    return Plot(rows, margin + 2, run, pitch)
