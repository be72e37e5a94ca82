"""The environment's own drawing or picture of a step."""

from __future__ import annotations

import base64
import re
import zlib
from collections import Counter

from rich.ansi import AnsiDecoder
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from workbench.model.step import Picture, Step
from workbench.ui import display

_COLOUR = re.compile(r"(\x1b\[[0-9;]{0,60}m)")
_LONGEST_DRAWING = 100_000
_MOST_PIXELS = 4_000_000
_SAMPLES = 4
_LARGEST_CELL = 3
_WORD_OR_NUMBER = re.compile(r"[a-z]{2}|\d\d|[A-Za-z] [A-Za-z]")


def drawing_lines(drawing: str) -> list[Text]:
    """Colour sequences are honoured, and every other control is shown as an escape."""
    parts = _COLOUR.split(drawing[:_LONGEST_DRAWING].replace("\r\n", "\n"))
    safe = "".join(part if odd % 2 else display.printable(part) for odd, part in enumerate(parts))
    decoder = AnsiDecoder()
    return [decoder.decode_line(line) for line in safe.rstrip("\n").split("\n")]


def enlarged(lines: list[Text], room: Size) -> list[Text]:
    """A grid of one character to a square, with squares as large as fit. Any other drawing is left as it is."""
    width = Counter(len(line) for line in lines if line).most_common(1)[0][0] if any(lines) else 0
    grid = [len(line) == width and line.plain.isascii() and not _WORD_OR_NUMBER.search(line.plain) for line in lines]
    rows, captions = sum(grid), len(lines) - sum(grid)
    if rows < 3 or sum(map(bool, lines)) - rows > 1:
        return lines
    size = min(_LARGEST_CELL, (room.width // width - 1) // 2, (room.height - captions) // rows)
    if size < 1:
        return lines

    def square(cell: Text, middle: bool) -> Text:
        mark = cell.plain if middle or cell.plain == "|" else " "
        text = Text(mark.center(2 * size + 1, "-" if mark == "-" else " "))
        for span in cell.spans:
            text.stylize(span.style)
        return text

    return [
        Text().join(square(line[at], part == (size - 1) // 2) for at in range(width)) if in_grid else line
        for line, in_grid in zip(lines, grid, strict=True)
        for part in range(size if in_grid else 1)
    ]


def picture_strips(picture: Picture, room: Size) -> list[Strip]:
    """Two pixels to a cell, as large as fits. Raises ValueError if the data is not such a picture."""
    size = picture.width * picture.height * 3
    if picture.width <= 0 or not 0 < size <= _MOST_PIXELS * 3:
        raise ValueError("its size is out of range")
    try:
        data = zlib.decompressobj().decompress(base64.b64decode(picture.rgb), size)
    except zlib.error:
        data = b""
    if len(data) != size:
        raise ValueError("its data is damaged")
    scale = max(picture.width / room.width, picture.height / (room.height * 2))
    stride = 3 * max(1, round(scale / _SAMPLES))

    def span(cell: int, limit: int) -> tuple[int, int]:
        start = min(int(cell * scale), limit - 1)
        return start, min(limit, max(start + 1, int((cell + 1) * scale)))

    def colour(x: int, y: int) -> Color:
        # An average, because picking one pixel would lose a pole or a rope.
        (left, right), (top, bottom) = span(x, picture.width), span(y, picture.height)
        starts = range(top * picture.width * 3, bottom * picture.width * 3, picture.width * stride)
        channels = (b"".join(data[at + left * 3 + c : at + right * 3 : stride] for at in starts) for c in range(3))
        return Color.from_rgb(*(sum(values) / len(values) for values in channels))

    columns, rows = max(1, round(picture.width / scale)), max(1, round(picture.height / scale / 2))
    return [
        Strip([Segment("▀", Style.from_color(colour(x, 2 * y), colour(x, 2 * y + 1))) for x in range(columns)], columns)
        for y in range(rows)
    ]


class Rendering(Widget, can_focus=True):
    ALLOW_MAXIMIZE = True
    DEFAULT_CSS = "Rendering { height: auto; max-height: 60%; } Rendering.-maximized { max-height: 100%; }"

    def __init__(self, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self.border_title = "Rendering"
        self.most_rows = 0
        """How many rows a small drawing may be enlarged to."""
        self._picture: Picture | None = None
        self._lines: list[Text] = []
        self._strips: list[Strip] = []
        self._drawn_for: Size | None = None

    def show(self, step: Step) -> None:
        lines = drawing_lines(step.drawing) if step.drawing else []
        # Never shrinking keeps the other panes still when a caption comes and goes.
        lines += [Text()] * (len(self._lines) - len(lines))
        resized = len(lines) != len(self._lines) or (step.picture is None) != (self._picture is None)
        self._lines, self._picture, self._drawn_for = lines, step.picture, None
        self.refresh(layout=resized)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        if self._picture is not None:
            return max(1, round(width * self._picture.height / max(1, self._picture.width) / 2))
        return max(1, len(enlarged(self._lines, Size(width, self.most_rows))))

    def _draw(self, room: Size) -> list[Strip]:
        if self._picture is not None:
            try:
                return picture_strips(self._picture, room)
            except ValueError as error:
                return [Strip([Segment(f"No picture: {error}.")])]
        if not any(self._lines):
            return [Strip([Segment("None for this step.")])]
        strips = [Strip(line.render(self.app.console)) for line in enlarged(self._lines, room)]
        return strips if len(strips) <= room.height else [*strips[: room.height - 1], Strip([Segment("… z enlarges")])]

    def render_line(self, y: int) -> Strip:
        room = self.size
        if self._drawn_for != room and room.area:
            self._strips, self._drawn_for = self._draw(room), room
        if y >= len(self._strips):
            return Strip.blank(room.width, self.rich_style)
        margin = max(0, room.width - max(strip.cell_length for strip in self._strips)) // 2
        line = Strip.join([Strip.blank(margin), self._strips[y]])
        return line.apply_style(self.rich_style).crop_extend(0, room.width, self.rich_style)
