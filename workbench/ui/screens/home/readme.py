"""An environment's README on the home screen."""

from __future__ import annotations

from pathlib import Path

from textual import work
from textual.worker import Worker, get_current_worker

from workbench.model.errors import WorkbenchError
from workbench.model.text import read_text
from workbench.targets.workspace import EnvironmentEntry, Workspace
from workbench.ui import display
from workbench.ui.background import in_thread
from workbench.ui.widgets.document import Block, Document, advice


class ReadmePane(Document):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._entry: EnvironmentEntry | None = None

    def show(self, entry: EnvironmentEntry | None) -> None:
        self._entry, self.display = entry, entry is not None
        if entry is not None:
            place = f"{entry.name} (bundled)" if entry.bundled else self._workspace.shorten(entry.folder)
            self.border_title = display.line(place)
            self.call_after_refresh(self._draw, entry, cursor=0)

    def on_resize(self) -> None:
        if self._entry is not None:
            self.call_after_refresh(self._draw, self._entry, cursor=None)

    @work(exclusive=True)
    async def _draw(self, entry: EnvironmentEntry, cursor: int | None) -> None:
        """After the frame and on a thread, because Rich's Markdown is slow to import."""
        width, worker = self.row_width, get_current_worker()
        try:
            blocks = await in_thread(lambda: _blocks(entry.folder / "README.md", width, worker))
        except WorkbenchError:
            blocks = [Block(entry.summary), Block(), advice("`enter` plays it. A README.md in its folder shows here.")]
        self.set_blocks(blocks, cursor)


def _blocks(readme: Path, width: int, worker: Worker[None]) -> list[Block]:
    from workbench.ui.screens.home.markdown import markdown_lines

    if worker.is_cancelled:  # During the import, usually. Laying it out would hold up the one that is wanted.
        return []
    return [Block(line) for line in markdown_lines(read_text(readme), width)]
