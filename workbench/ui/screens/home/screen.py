"""The home screen. A page is imported and built when it is first shown."""

from __future__ import annotations

from typing import TYPE_CHECKING

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget

from workbench.ui import display
from workbench.ui.keybar import KeyBar

if TYPE_CHECKING:
    from workbench.targets.workspace import Workspace
    from workbench.ui.screens.home.page import Page

_PAGES = ("Environments", "Sessions", "Tasks")
_BRAND = " workbench  "


class PageBar(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "PageBar { dock: top; height: 1; background: $panel; }"

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.current = 0
        self._folder = folder

    def _tab(self, index: int) -> Content:
        if index == self.current:
            return Content.styled(f" {index + 1} {_PAGES[index]} ", f"bold reverse {display.PRIMARY}")
        return Content.assemble((f" {index + 1} ", f"bold {display.ACCENT}"), f"{_PAGES[index]} ")

    def render(self) -> Content:
        bar = Content.assemble((_BRAND, "bold"), *map(self._tab, range(len(_PAGES))))
        room = self.size.width - bar.cell_length - 3
        folder = display.line(self._folder if len(self._folder) <= room else "…" + self._folder[1 - room :])
        return bar + folder.stylize(display.MUTED).pad_left(room + 2 - folder.cell_length) if room > 8 else bar

    async def on_click(self, event: events.Click) -> None:
        edge = len(_BRAND)
        for index in range(len(_PAGES)):
            start, edge = edge, edge + self._tab(index).cell_length
            if start <= event.x < edge:
                await self.run_action(f"screen.page({index})")


class HomeScreen(Screen[None]):
    HELP = "Play an environment, look through what was recorded, and run the tasks made from it."
    BINDING_GROUP_TITLE = "Home"
    AUTO_FOCUS = ""
    BLANK = True
    DEFAULT_CSS = "HomeScreen.-wide > TasksPage { layout: horizontal; }"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]
    BINDINGS = [
        Binding("1", "page(0)", "Environments", show=False, id="home.environments", tooltip="What there is to play."),
        Binding("2", "page(1)", "Sessions", show=False, id="home.sessions", tooltip="Everything that was played."),
        Binding("3", "page(2)", "Tasks", show=False, id="home.tasks", tooltip="Sessions kept as tests."),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self._bar = PageBar(str(workspace.root))
        self._pages: dict[int, Page] = {}
        self._shown_before = False

    def compose(self) -> ComposeResult:
        yield self._bar
        yield self._build(0)
        yield KeyBar()

    def on_mount(self) -> None:
        self._pages[0].enter()  # Before the first frame, which would otherwise be drawn twice.

    async def on_screen_resume(self) -> None:
        returning, self._shown_before = self._shown_before, True
        if returning and self.is_active:
            await self.action_page(self._bar.current)

    def _build(self, index: int) -> Page:
        page: Page
        if index == 0:
            from workbench.ui.screens.home.environments import EnvironmentsPage

            page = EnvironmentsPage(self._workspace)
        elif index == 1:
            from workbench.ui.screens.home.sessions import SessionsPage

            page = SessionsPage(self._workspace)
        else:
            from workbench.ui.screens.home.tasks import TasksPage

            page = TasksPage(self._workspace)
        self._pages[index] = page
        return page

    async def action_page(self, index: int) -> None:
        for position, page in self._pages.items():
            page.display = position == index
        if index not in self._pages:
            await self.mount(self._build(index))
        self._bar.current = index
        self._bar.refresh()
        self._pages[index].enter()
