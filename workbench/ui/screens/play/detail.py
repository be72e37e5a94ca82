"""A banner that was too long for its place."""

from __future__ import annotations

from collections.abc import Iterator

from textual.widget import Widget

from workbench.ui.screens.play.banner import Notice
from workbench.ui.widgets.document import Block, Document
from workbench.ui.widgets.sheet import Sheet


class DetailScreen(Sheet):
    def __init__(self, notice: Notice) -> None:
        super().__init__("Detail")
        self._notice = notice

    def body(self) -> Iterator[Widget]:
        notice = self._notice
        yield Document(map(Block, (notice.headline, *notice.lines, notice.footnote or "", notice.detail)))
