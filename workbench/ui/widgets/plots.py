"""Small plots side by side, drawn with block characters."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from textual.content import Content

from workbench.model.values import show_mean
from workbench.ui import columns, display
from workbench.ui.widgets.rows import Rows, left_and_right

_BLOCKS = " ▁▂▃▄▅▆▇█"
_LEAST_WIDTH = 36
_LEAST_HEIGHT, _MOST_HEIGHT = 3, 9
_AROUND = 3
"""The lines that a plot needs besides its bars: a title, an axis and a gap."""


@dataclass(frozen=True)
class Plot:
    title: str
    points: Sequence[tuple[float, float | None]]
    """In order. A value that is unknown leaves a gap."""
    unit: str = ""
    ends: tuple[float, float] | None = None
    """For counts: the range that the points share out evenly."""

    def lines(self, width: int, height: int) -> list[Content]:
        known = [value for _, value in self.points if value is not None]
        low, high = min([0.0, *known]), max([0.0, *known])
        top, bottom = (f"{each:,.0f}" if self.ends else show_mean(each) for each in (high, low))
        margin = max(len(top), len(bottom))
        room = max(1, width - margin - 1)
        # A count above zero stays visible, however small: the few odd rollouts are the ones that matter.
        levels = [
            0
            if value is None or (self.ends and not value)
            else max(1, round((value - low) / ((high - low) or 1) * height * 8))
            for value in self._columns(room)
        ]
        change = f"{show_mean(known[0])} → {show_mean(known[-1])}" if known and not self.ends else ""
        lines = [left_and_right(display.line(self.title, "bold"), display.line(change, display.MUTED), width)]
        for row in reversed(range(height)):
            label = top if row == height - 1 else bottom if row == 0 else ""
            bars = "".join(_BLOCKS[max(0, min(8, level - row * 8))] for level in levels)
            style = display.ACCENT if self.ends else display.PRIMARY
            lines.append(display.plain(f"{label:>{margin}}│", display.MUTED) + display.plain(bars, style))
        first, last = (
            map(show_mean, self.ends) if self.ends else (f"{self.unit} {self.points[at][0]:,}" for at in (0, -1))
        )
        axis = left_and_right(Content(first), Content(last), room).pad_left(margin + 1).stylize(display.MUTED)
        return [*lines, axis, Content()]

    def _columns(self, count: int) -> list[float | None]:
        """Each column shows the points that fall in it, or else the point before it."""
        first, last = self.points[0][0], self.points[-1][0]
        span = (last - first) * len(self.points) / max(1, len(self.points) - 1) or 1
        placed = itertools.groupby(self.points, lambda point: int((point[0] - first) / span * count + 1e-9))
        combine = max if self.ends else statistics.fmean
        values: dict[int, float | None] = {}
        for column, points in placed:
            known = [value for _, value in points if value is not None]
            values[column] = combine(known) if known else None
        shown = [values[0]]
        for column in range(1, count):
            shown.append(values.get(column, shown[-1]))
        return shown


class Plots(Rows):
    """As many to a row as fit. It scrolls if there are more rows than room."""

    cursor_needs_focus = True

    def __init__(self) -> None:
        super().__init__()
        self._plots: list[Plot] = []
        self._lines: list[Content] = []

    def show(self, plots: list[Plot]) -> None:
        self._plots, self._lines, width = plots, [], self.row_width
        across = max(1, min(len(plots), width // _LEAST_WIDTH))
        across = math.ceil(len(plots) / (down := math.ceil(len(plots) / across) or 1)) or 1
        height = max(_LEAST_HEIGHT, min(_MOST_HEIGHT, (self.scrollable_content_region.height + 1) // down - _AROUND))
        each = (width + 2) // across
        for start in range(0, len(plots), across):
            drawn = (plot.lines(each - 3, height) for plot in plots[start : start + across])
            self._lines += (
                columns.cells(*(columns.left(part, each - 2) for part in parts)) for parts in zip(*drawn, strict=True)
            )
        del self._lines[-1:]
        self.rows_changed()

    def on_resize(self) -> None:
        self.show(self._plots)

    @property
    def row_count(self) -> int:
        return len(self._lines)

    def row(self, index: int, width: int) -> Content:
        return self._lines[index]
