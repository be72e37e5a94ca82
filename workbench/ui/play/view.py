"""The panes side by side, all showing the same step."""

from __future__ import annotations

from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widget import Widget

from workbench.model.session import Recording
from workbench.ui import display
from workbench.ui.panes.family import Family
from workbench.ui.panes.log import LogPane
from workbench.ui.panes.overview import OverviewPane
from workbench.ui.panes.rendering import Rendering
from workbench.ui.panes.resets import ResetsPane
from workbench.ui.panes.reward import RewardPane
from workbench.ui.panes.rules import RulesPane
from workbench.ui.panes.state import StatePane
from workbench.ui.panes.timeline import Timeline
from workbench.ui.panes.transcript import Transcript

AGENT = "Agent sees"
_NARROW = 110
_TITLE_START = 3


class _Tabs(Vertical):
    ALLOW_MAXIMIZE = True


class _Column(Vertical):
    BLANK = True


class RecordingView(Horizontal):
    """Where there is no room for three columns, the agent's view becomes one of the tabs."""

    BLANK = True  # Its children cover it, and Textual would draw it under them in every frame.
    DEFAULT_CSS = """
    RecordingView {
        height: 1fr;
        #left { width: 22%; min-width: 22; max-width: 40; }
        #middle { width: 1fr; }
        #side { width: 42%; min-width: 50; }
        &.narrow #side { width: 1fr; min-width: 0; }
        &.narrow #left { width: 22; }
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
        self.state, self.reward, self.resets, self.output = StatePane(), RewardPane(), ResetsPane(), LogPane()
        self.overview, self.rules = OverviewPane(), RulesPane()
        self.panes: dict[str, StatePane | RewardPane | ResetsPane | LogPane | OverviewPane | RulesPane] = {
            "State": self.state,
            "Reward": self.reward,
            "Resets": self.resets,
            "Log": self.output,
            "Overview": self.overview,
            "Rules": self.rules,
        }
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
        self._tab_places: list[tuple[range, str]] = []
        self._drawn_tabs: tuple[object, ...] = ()
        self.timeline.border_title = "Timeline"
        for frame in (self.timeline, self.transcript, self._side, self._small, self._large):
            frame.add_class("framed")

    def compose(self) -> ComposeResult:
        yield from (self._left, self._middle, self._side)

    def on_mount(self) -> None:
        self.redraw()

    def on_resize(self) -> None:
        if self.has_class("narrow") != self._narrow:
            self.redraw()

    @property
    def _narrow(self) -> bool:
        return self.app.size.width < _NARROW

    @property
    def front(self) -> str:
        """The tab that is lit."""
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
        self._small.display, self._large.display = self._draws and narrow, self._draws and not narrow
        for name, pane in self.panes.items():
            pane.display = name == self.tab
        self._draw_tabs()
        if self._shown is None:
            return
        recording, index, family = self._shown
        self.timeline.show(recording, index, family)
        if self._middle.display:
            self.transcript.show(recording, index)
        if self._side.display:
            self.panes[self.tab].show(recording, index)
        if self._draws:
            (self._small if narrow else self._large).show(recording.steps[index])

    def open_tab(self, name: str, focus: bool = False) -> None:
        had_focus = self._side.has_focus_within or (self._narrow and self.transcript.has_focus)
        self._agent_in_front = name == AGENT
        self.tab = self.tab if name == AGENT else name
        if self.tab not in self._opened:
            self._opened.add(self.tab)
            self._side.mount(self.panes[self.tab])
        self.redraw()
        if focus or had_focus:
            pane = self.panes.get(name, self.transcript)
            self.screen.set_focus(pane.nodes if isinstance(pane, StatePane) else pane)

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
        has_rules = self.tab == "Rules" or (self._shown is not None and self._shown[0].steps[0].rules is not None)
        names = [name for name in self.panes if has_rules or name != "Rules"]
        return [AGENT, *names] if self._narrow else names

    def _draw_tabs(self) -> None:
        title, self._tab_places = Content(), []
        names = self._tab_names
        gap = display.plain("·" if len(names) > len(self.panes) else "  ", display.MUTED)
        for name in names:
            label = display.plain(name, f"bold underline {display.ACCENT}" if name == self.front else display.MUTED)
            title += gap if title else ""
            start = _TITLE_START + title.cell_length
            title += label + self._alarm(name)
            self._tab_places.append((range(start, _TITLE_START + title.cell_length), name))
        # Setting a title repaints its whole frame.
        if (title.plain, title.spans, self._narrow) != self._drawn_tabs:
            self._drawn_tabs = (title.plain, title.spans, self._narrow)
            self._side.border_title = title
            self.transcript.border_title = title if self._narrow else AGENT

    def _alarm(self, name: str) -> Content:
        """A mark on a tab that holds something the user has reason to look at."""
        if name == "Resets" and (level := self.resets.alarm):
            return display.symbol(level)
        if name == "Log" and self._shown and self._shown[0].steps[self._shown[1]].log:
            return display.plain("•", display.WARN)
        return Content()

    def on_click(self, event: events.Click) -> None:
        frame = self.transcript if self.front == AGENT else self._side
        x, y = event.screen_offset - frame.region.offset
        for columns, name in self._tab_places:
            if y == 0 and x in columns:
                self.open_tab(name)
