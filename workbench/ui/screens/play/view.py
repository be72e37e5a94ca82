"""The panes side by side, all showing the same step."""

from __future__ import annotations

from typing import TypeVar

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget

from workbench.model.session import Recording
from workbench.ui import display
from workbench.ui.widgets.document import Document
from workbench.ui.widgets.family import Family
from workbench.ui.widgets.log import LogPane
from workbench.ui.widgets.overview import OverviewPane
from workbench.ui.widgets.pane import Pane
from workbench.ui.widgets.rendering import Rendering
from workbench.ui.widgets.resets import ResetsPane
from workbench.ui.widgets.reward import RewardPane
from workbench.ui.widgets.rules import RulesPane
from workbench.ui.widgets.state import StatePane
from workbench.ui.widgets.timeline import Timeline
from workbench.ui.widgets.transcript import Transcript

AGENT = "Agent sees"
TABS: dict[str, type[Pane]] = {
    "State": StatePane,
    "Reward": RewardPane,
    "Resets": ResetsPane,
    "Log": LogPane,
    "Overview": OverviewPane,
    "Rules": RulesPane,
}
"""The tabs, in the order of their number keys. To add one, write a `Pane` and give it a row here."""
_NARROW = 110
_TITLE_START = 3
_FRAME = 4
"""The columns that a pane's border, gutter and scrollbar take."""
_LEAST_TRANSCRIPT = 6

P = TypeVar("P", bound=Pane)


class _Tabs(Vertical):
    ALLOW_MAXIMIZE = True


class _Column(Vertical):
    BLANK = True


class RecordingView(Horizontal):
    """Where there is no room for three columns, the agent's view becomes one of the tabs.

    Where code, a table or a picture needs the width, State goes below the timeline.
    """

    BLANK = True  # Its children cover it, and Textual would draw it under them in every frame.
    DEFAULT_CSS = """
    RecordingView {
        height: 1fr;
        #left { width: 22%; min-width: 22; max-width: 40; }
        #middle { width: 1fr; }
        #side { width: 42%; min-width: 50; }
        &.narrow #side { width: 1fr; min-width: 0; }
        &.narrow #left { width: 22; }
        &.wide-side #side { width: 60%; }
        &.wide-side #left { width: 22; }
        &.stacked { layout: grid; grid-size: 2 2; grid-columns: 36 1fr; grid-rows: 1fr 2fr; }
        &.stacked #left, &.stacked #side { width: 100%; min-width: 0; }
        &.stacked #middle { width: 100%; row-span: 2; }
    }
    .framed {
        border: round $foreground 25%;
        border-title-color: $foreground;
        border-subtitle-color: $foreground-muted;
        &:focus-within { border: round $primary; }
    }
    """

    def __init__(self) -> None:
        super().__init__()
        self.timeline, self.transcript = Timeline(), Transcript()
        self.panes = {name: pane() for name, pane in TABS.items()}
        self.state, self.reward, self.resets = self.pane(StatePane), self.pane(RewardPane), self.pane(ResetsPane)
        self._small, self._large = Rendering(), Rendering()
        self._left = _Column(self.timeline, self._small, id="left")
        self._middle = _Column(self.transcript, self._large, id="middle")
        self._side = _Tabs(self.state, id="side")
        self._opened = {"State"}
        """The other panes are mounted when first opened, which keeps them out of the start-up time."""
        self.tab = "State"
        self._agent_in_front = True
        self._shown: tuple[Recording, int, Family | None] | None = None
        self._draws = False
        self._wide_for: Recording | None = None
        self._tab_places: list[tuple[range, str]] = []
        self._drawn_tabs: tuple[object, ...] = ()
        self.timeline.border_title = "Timeline"
        for frame in (self.timeline, self.transcript, self._side, self._small, self._large):
            frame.add_class("framed")

    def pane(self, kind: type[P]) -> P:
        return next(pane for pane in self.panes.values() if isinstance(pane, kind))

    def compose(self) -> ComposeResult:
        yield from (self._left, self._middle, self._side)

    def on_mount(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    @property
    def _narrow(self) -> bool:
        return self.app.size.width < _NARROW

    @property
    def front(self) -> str:
        """The name of the selected tab."""
        return AGENT if self._narrow and self._agent_in_front else self.tab

    def show(self, recording: Recording, index: int, family: Family | None = None) -> None:
        self._shown = (recording, index, family)
        first, step = recording.steps[0], recording.steps[index]
        self._draws = any(each.drawing or each.picture for each in (first, step))
        self.redraw()

    def redraw(self) -> None:
        """Panes that are out of sight are left alone until they come into it."""
        narrow = self._narrow
        self.set_class(narrow, "narrow")
        self._middle.display = not narrow or self.front == AGENT
        self._side.display = self.front != AGENT
        rendering = self._large if self._middle.display else self._small
        for each in (self._small, self._large):
            each.display = self._draws and each is rendering
        for name, pane in self.panes.items():
            pane.display = name == self.tab
        if self._shown is None:
            self._draw_tabs()
            return
        recording, index, family = self._shown
        self.timeline.show(recording, index, family)
        if self._middle.display:
            self.transcript.show(recording, index)
        if self._side.display:
            self.panes[self.tab].show(recording, index)
        if self._draws:
            rendering.show(recording.steps[index])
        self._share_room(recording)
        self._draw_tabs()

    def _share_room(self, recording: Recording) -> None:
        width, height = self.app.size.width, self.size.height
        side = max(50, width * 42 // 100)
        middle = width - side - min(40, max(22, width * 22 // 100))
        # Once wide, it stays so for the session: panes that move at each step are hard to follow.
        if self.transcript.full_width > middle - _FRAME or recording.steps[0].picture is not None:
            self._wide_for = recording
        pane = self.panes[self.tab]
        wide_side = not self._narrow and isinstance(pane, Document) and pane.full_width > side - _FRAME
        stacked = not self._narrow and self._wide_for is recording and self.tab == "State"
        for name, wanted in (("wide-side", wide_side), ("stacked", stacked)):
            if self.has_class(name) != wanted:
                self.set_class(wanted, name)
        if self._draws and height:
            room = height - min(height // 2, max(_LEAST_TRANSCRIPT, self.transcript.step_rows + 2))
            if self._large.most_rows != room - 2:
                self._large.styles.max_height, self._large.most_rows = room, room - 2

    def open_tab(self, name: str, focus: bool = False) -> None:
        had_focus = self._side.has_focus_within or (self._narrow and self.transcript.has_focus)
        self._agent_in_front = name == AGENT
        self.tab = self.tab if name == AGENT else name
        if self.tab not in self._opened:
            self._opened.add(self.tab)
            self._side.mount(self.panes[self.tab])
        self.redraw()
        if focus or had_focus:
            self.screen.set_focus(self.transcript if name == AGENT else self.panes[name].focus_target)

    def next_tab(self) -> None:
        names = self._tab_names
        self.open_tab(names[(names.index(self.front) + 1) % len(names)])

    def toggle_maximized(self) -> None:
        screen = self.screen
        frames = (node for node in (screen.focused or self).ancestors_with_self if node.has_class("framed"))
        if screen.maximized is not None:
            screen.minimize()
        elif isinstance(frame := next(frames, None), Widget):
            screen.maximize(frame, container=False)

    @property
    def _tab_names(self) -> list[str]:
        recording = self._shown[0] if self._shown else None
        names = [name for name, pane in self.panes.items() if name == self.tab or pane.is_listed(recording)]
        return [AGENT, *names] if self._narrow else names

    def _draw_tabs(self) -> None:
        title, self._tab_places = Content(), []
        names = self._tab_names
        gap = display.plain("·" if len(names) > len(self.panes) or self.has_class("stacked") else "  ", display.MUTED)
        for name in names:
            label = display.plain(name, f"bold underline {display.ACCENT}" if name == self.front else display.MUTED)
            title += gap if title else ""
            start = _TITLE_START + title.cell_length
            title += label + (self.panes[name].mark(*self._shown[:2]) if self._shown and name != AGENT else Content())
            self._tab_places.append((range(start, _TITLE_START + title.cell_length), name))
        # Setting a title repaints its whole frame.
        if (title.plain, title.spans, self._narrow) != self._drawn_tabs:
            self._drawn_tabs = (title.plain, title.spans, self._narrow)
            self._side.border_title = title
            self.transcript.border_title = title if self._narrow else AGENT

    def on_click(self, event: events.Click) -> None:
        frame = self.transcript if self.front == AGENT else self._side
        x, y = event.screen_offset - frame.region.offset
        for columns, name in self._tab_places:
            if y == 0 and x in columns:
                self.open_tab(name)
